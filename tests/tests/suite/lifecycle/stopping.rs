//! Shutting down without blocking, and without sending what is queued.

use std::time::Duration;

use moorline::{CloseReason, Delivery, ErrorKind, Pending, Retry};
use moorline_tests::{
    Fetch, Gate, Launch, PATIENCE, Server, arrival, block_on, block_reactor, builder, client,
    echo_target, eventually, failure, gauges, holding, holding_for_ever, in_callback, lease, ms,
    redirect, response, scenario, success, text,
};

#[track_caller]
fn assert_stopped<T>(request: Pending<T>, delivery: Delivery) {
    let error = failure(request);
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Shutdown, delivery));
}

#[test]
fn a_shutdown_that_a_callback_begins_can_be_awaited_and_lets_the_queue_finish() {
    scenario(|| {
        let gate = Gate::new();
        let (server, other) = (Server::start(holding(&gate)), Server::start(echo_target));
        let client = builder().max_per_route(1).launch();
        let requests = ["/held", "/queued"].map(|path| client.get(server.url(path)).send());
        let clone = client.clone();
        let begin = move |_| clone.begin_shutdown(Duration::MAX);
        let mut shutdown = in_callback(client.get(other.url("/")), begin).1.get();

        assert_stopped(client.get(server.url("/late")).send(), Delivery::NotSent);
        assert!(shutdown.wait_timeout(ms(10)).is_none());
        gate.open();
        block_on(&mut shutdown).unwrap();
        assert_eq!(gauges(&client.stats()), [0; 4]);
        for mut request in requests {
            request.wait_timeout(Duration::ZERO).expect("its callback has run").unwrap();
        }
        shutdown.wait_timeout(Duration::ZERO).unwrap().unwrap();
        block_on(client.begin_shutdown(PATIENCE)).unwrap();
    });
}

#[test]
fn the_grace_ends_although_nobody_waits_and_the_shortest_counts() {
    scenario(|| {
        let (server, client) = (holding_for_ever(), builder().max_per_route(1).launch());
        let held = client.get(server.url("/held")).send();
        arrival(&server, "/held");
        // Its timer shares the connecting reactor's with the grace, and fires first.
        let impatient = client.get(server.url("/")).lease_timeout(ms(5)).send();
        let patient = client.begin_shutdown(Duration::MAX);
        client.begin_shutdown(ms(60));
        client.begin_shutdown(2 * PATIENCE);
        assert_eq!(failure(impatient).delivery(), Delivery::NotSent);
        assert_stopped(held, Delivery::MaybeSent);
        patient.wait().unwrap();
    });
}

#[test]
fn after_stop_sending_the_queue_fails_unsent_and_what_was_sent_is_answered() {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) = (Server::start(holding(&gate)), builder().max_per_route(2).launch());
        let lease = lease(&client, &server);
        let pooled = client.post(server.url("/held/pooled")).send();
        arrival(&server, "/held/pooled");
        let leased = lease.post(server.url("/held/leased")).send();
        arrival(&server, "/held/leased");
        let queued = client.post(server.url("/queued")).send();
        let in_line = lease.post(server.url("/in-line")).send();
        let wanted_lease = client.lease(server.url("/")).acquire();

        client.stop_sending();
        for request in [queued, in_line, lease.post(server.url("/late")).send()] {
            assert_stopped(request, Delivery::NotSent);
        }
        assert_stopped(wanted_lease, Delivery::NotSent);
        assert_eq!(lease.close_reason(), Some(CloseReason::Shutdown));
        gate.open();
        assert_eq!([pooled, leased].map(text), ["/held/pooled", "/held/leased"]);
        // The lease is still held, and does not hold the shutdown up.
        block_on(client.begin_shutdown(Duration::MAX)).unwrap();
        assert_eq!(server.targets(), ["/held/pooled", "/held/leased"]);
    });
}

#[test]
fn stop_sending_catches_a_request_that_has_its_connection_and_is_in_the_mailbox() {
    let (server, client) = (Server::start(echo_target), builder().io_threads(1).launch());
    let lease = lease(&client, &server);
    client.get(server.url("/before")).fetch();
    let release = block_reactor(&client);
    let requests = [client.post(server.url("/granted")), lease.post(server.url("/leased"))];
    let requests = requests.map(|request| request.send());
    client.stop_sending();
    release.open();

    requests.into_iter().for_each(|request| assert_stopped(request, Delivery::NotSent));
    client.shutdown(PATIENCE).unwrap();
    assert_eq!(server.targets(), ["/before"]);
}

#[test]
fn after_stop_sending_no_redirect_or_retry_goes_out() {
    let gate = Gate::new();
    let answers = gate.clone();
    let moved = Server::start(move |mut peer| {
        loop {
            peer.request()?;
            peer.wait_for(&answers)?;
            peer.send(redirect(307, "/next"))?;
        }
    });
    let (busy, client) = (Server::replying(|_| response(503, &[], "busy")), client());
    let retry = Retry::times(1).backoff(2 * PATIENCE, 2 * PATIENCE);
    let retried = client.get(busy.url("/")).retry(retry).send();
    let redirected = client.post(moved.url("/first")).send();
    arrival(&moved, "/first");
    eventually(|| client.stats().backing_off == 1);

    client.stop_sending();
    assert_eq!(success(retried).status(), 503);
    gate.open();
    assert_stopped(redirected, Delivery::ResponseBegun);
    assert_eq!((moved.targets().len(), busy.targets().len()), (1, 1));
}
