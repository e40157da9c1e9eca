//! Waits with a timeout, and asking a lease whether it has closed.

use std::time::{Duration, Instant};

use moorline::{CloseReason, ErrorKind};
use moorline_tests::{
    Fetch, Gate, PATIENCE, Server, audited, client, echo_target, eventually, holding, in_callback,
    lease, ms, ok, text,
};

#[test]
fn a_wait_that_times_out_loses_neither_the_request_nor_its_result() {
    let gate = Gate::new();
    let (server, client) = (Server::start(holding(&gate)), audited());
    let [mut waited, mut awaited] = [(); 2].map(|()| client.get(server.url("/held")).send());
    let start = Instant::now();
    assert!(waited.wait_timeout(ms(20)).is_none());
    assert!(start.elapsed() >= ms(20));
    assert!(awaited.wait_timeout(Duration::ZERO).is_none());

    gate.open();
    assert_eq!(waited.wait_timeout(Duration::MAX).unwrap().unwrap().body(), "/held");
    assert_eq!(text(awaited), "/held");
    assert_eq!(server.targets().len(), 2);
    let refused = client.get("no url").send().wait_timeout(Duration::ZERO);
    assert_eq!(refused.unwrap().unwrap_err().kind(), ErrorKind::InvalidUrl);
}

#[test]
fn on_a_reactor_only_a_wait_of_no_time_is_allowed() {
    let gate = Gate::new();
    let (server, client) = (Server::start(holding(&gate)), audited());
    let [mut looked_at, mut waited] = [(); 2].map(|()| client.get(server.url("/held")).send());
    let (_, report) = in_callback(client.get(server.url("/")), move |_| {
        let is_ready = looked_at.wait_timeout(Duration::ZERO).is_some();
        (is_ready, looked_at, waited.wait_timeout(PATIENCE).unwrap().unwrap_err().kind())
    });
    let (is_ready, looked_at, kind) = report.get();
    assert_eq!((is_ready, kind), (false, ErrorKind::BlockingOnReactor));
    gate.open();
    assert_eq!(text(looked_at), "/held");
}

#[test]
fn an_idle_lease_tells_that_its_server_has_closed() {
    let gate = Gate::new();
    let closes = gate.clone();
    let server = Server::start(move |mut peer| {
        peer.request()?;
        peer.ok("")?;
        peer.wait_for(&closes)?;
        peer.close()
    });
    let client = audited();
    let lease = lease(&client, &server);
    lease.get(server.url("/")).fetch();
    assert_eq!(lease.close_reason(), None);

    gate.open();
    eventually(|| lease.close_reason().is_some());
    assert_eq!(lease.close_reason(), Some(CloseReason::ClosedByPeer));
    assert_eq!(lease.get(server.url("/")).fail().kind(), ErrorKind::ConnectionClosed);
}

#[test]
fn a_lease_has_its_reason_before_a_request_fails_for_it() {
    let (server, client) = (Server::replying(|_| ok("").closing()), audited());
    let lease = lease(&client, &server);
    lease.get(server.url("/")).fetch();
    lease.get(server.url("/")).fail();
    assert!(lease.close_reason().is_some());

    let lease = moorline_tests::lease(&client, &server);
    lease.get(server.url("/")).closing().fetch();
    assert_eq!(lease.close_reason(), Some(CloseReason::ClientDeclined));
}

#[test]
fn a_lease_that_a_shutdown_has_closed_says_so() {
    let (server, client) = (Server::start(echo_target), client());
    let lease = lease(&client, &server);
    client.shutdown(Duration::ZERO).unwrap();
    assert_eq!(lease.close_reason(), Some(CloseReason::Shutdown));
}
