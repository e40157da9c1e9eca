//! A cancel, a deadline or a shutdown reaches both attempts, and the request completes once.

use moorline::{Client, Delivery, ErrorKind, Handle};
use moorline_tests::{
    Fetch, Launch, PATIENCE, ROOMY, SHORT, background, in_callback, ms, ok, outlast, response,
    settled,
};

use super::{arrivals, client, gated, hedging, slow_once};

/// Has `end` end a request whose two attempts are both under way.
fn ends_in(client: Client, end: impl Fn(&Client, &Handle)) -> (ErrorKind, Delivery) {
    let (server, _gates) = gated([None, None]);
    let (handle, report) = in_callback(client.get(server.url("/")), Result::unwrap_err);
    arrivals(&server, 2);
    end(&client, &handle);
    let error = report.get();
    settled(&client);
    (error.kind(), error.delivery())
}

#[test]
fn a_cancel_ends_both_attempts() {
    let ending = ends_in(client(), |_, handle| handle.cancel());
    assert_eq!(ending, (ErrorKind::Cancelled, Delivery::MaybeSent));
}

#[test]
fn the_deadline_ends_both_attempts() {
    let ending = ends_in(hedging().timeout(ROOMY).launch(), |_, _| {});
    assert_eq!(ending, (ErrorKind::Timeout, Delivery::MaybeSent));
}

#[test]
fn a_shutdown_ends_both_attempts() {
    let ending = ends_in(client(), |client, _| client.shutdown(ms(0)).unwrap());
    assert_eq!(ending, (ErrorKind::Shutdown, Delivery::MaybeSent));
}

#[test]
fn a_dropped_future_frees_both_connections() {
    let (client, (server, _gates)) = (client(), gated([None, None]));
    let pending = client.get(server.url("/")).send();
    arrivals(&server, 2);
    drop(pending);
    settled(&client);
}

#[test]
fn a_cancel_reaches_the_attempt_that_is_left() {
    for (first, reply) in [0, 1].into_iter().flat_map(|it| [(it, None), (it, Some(503))]) {
        let reply = reply.map(|status| response(status, &[], "busy"));
        let (client, (server, gates)) = (client(), gated([reply.clone(), reply]));
        let (handle, report) = in_callback(client.get(server.url("/")), Result::unwrap_err);
        arrivals(&server, 2);
        gates[first].open();
        outlast(SHORT);
        handle.cancel();
        assert_eq!(report.get().kind(), ErrorKind::Cancelled);
        settled(&client);
    }
}

#[test]
fn a_loser_does_not_hold_up_a_shutdown() {
    let client = hedging().read_timeout(PATIENCE * 10).launch();
    let server = slow_once(ok(""));
    assert!(client.get(server.url("/")).succeed().hedge_won);
    background(move || client.shutdown(PATIENCE * 10))().unwrap();
}
