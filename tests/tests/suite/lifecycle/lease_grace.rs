//! A lease that is held when a shutdown begins.

use std::thread;
use std::time::Instant;

use moorline::{Client, ErrorKind};
use moorline_tests::{
    Fetch, PATIENCE, SHORT, Server, audited, block_on, echo_target, eventually, failure, scenario,
    success, text,
};

/// Runs `meanwhile` during a shutdown, which must then end without waiting its grace out.
fn during_shutdown(client: &Client, meanwhile: impl FnOnce()) {
    let (other, start) = (Server::start(echo_target), Instant::now());
    thread::scope(|scope| {
        scope.spawn(|| client.shutdown(PATIENCE).unwrap());
        let refusal = || block_on(client.get(other.url("/")).send()).map_err(|it| it.kind()).err();
        eventually(|| refusal() == Some(ErrorKind::Shutdown));
        meanwhile();
    });
    assert!(start.elapsed() < PATIENCE);
}

#[test]
fn a_held_lease_gets_the_grace_and_its_requests_are_taken() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        let lease = success(client.lease(server.url("/")).acquire());
        assert_eq!(text(lease.post(server.url("/begin")).send()), "/begin");
        during_shutdown(&client, || {
            let another = client.lease(server.url("/")).acquire();
            assert_eq!(failure(another).kind(), ErrorKind::Shutdown);
            assert_eq!(text(lease.post(server.url("/commit")).send()), "/commit");
            drop(lease);
        });
    });
}

#[test]
fn a_lease_that_outlasts_the_grace_is_ended() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        let (lease, start) = (success(client.lease(server.url("/")).acquire()), Instant::now());
        client.shutdown(SHORT).unwrap();
        assert!(start.elapsed() >= SHORT);
        assert_eq!(lease.post(server.url("/")).fail().kind(), ErrorKind::Shutdown);
    });
}

#[test]
fn a_lease_whose_connection_has_closed_does_not_hold_a_shutdown_up() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        let _lease = success(client.lease(server.url("/")).acquire());
        during_shutdown(&client, || drop(server));
    });
}
