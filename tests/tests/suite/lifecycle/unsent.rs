//! `cancel_if_unsent`, at each place where a request can be.

use std::time::Duration;

use moorline::{Delivery, ErrorKind, Hedge, Pending, Retry};
use moorline_tests::{
    Audited, Fetch, Gate, PATIENCE, Refusing, Server, arrival, audited, block_reactor, builder,
    dialing_after, echo_target, eventually, failure, holding, in_callback, lease, redirect,
    response, success, text,
};

#[track_caller]
fn assert_withdrawn<T>(request: Pending<T>) {
    assert!(request.cancel_if_unsent());
    assert!(request.cancel_if_unsent(), "the answer must not change");
    let error = failure(request);
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Cancelled, Delivery::NotSent));
}

#[test]
fn a_queued_request_is_withdrawn_and_a_written_one_goes_on() {
    let gate = Gate::new();
    let (server, client) =
        (Server::start(holding(&gate)), Audited::new(builder().max_per_route(1)));
    let written = client.post(server.url("/held")).send();
    arrival(&server, "/held");

    assert_withdrawn(client.post(server.url("/queued")).send());
    let handle = written.handle().unwrap();
    assert!(!handle.cancel_if_unsent());
    gate.open();
    assert_eq!(text(written), "/held");
    assert!(!handle.cancel_if_unsent());
    client.get(server.url("/after")).fetch();
    assert_eq!((server.targets(), server.accepts()), (vec!["/held".into(), "/after".into()], 1));
}

#[test]
fn a_request_is_unsent_during_its_dial_and_while_its_grant_is_in_the_mailbox() {
    let (server, dial) = (Server::start(echo_target), Gate::new());
    let client = Audited::new(dialing_after(&dial).io_threads(1));
    let post = |path| client.post(server.url_at("slow.test", path));
    assert_withdrawn(post("/dialing").send());
    dial.open();
    post("/before").fetch();

    let release = block_reactor(&client);
    let granted = post("/granted").send();
    assert_eq!(client.stats().leased, 1);
    assert!(granted.cancel_if_unsent());
    release.open();
    assert_withdrawn(granted);
    post("/after").fetch();
    assert_eq!(server.targets(), ["/before", "/after"]);
}

/// Under HTTP/2 the write would have come at the end of this very turn.
#[test]
fn a_callback_can_withdraw_what_it_has_just_sent() {
    let (server, client) = (Server::start(echo_target), Audited::new(builder().io_threads(1)));
    let next = client.post(server.url("/next"));
    let (_, report) = in_callback(client.get(server.url("/first")), |_| {
        let next = next.send();
        (next.cancel_if_unsent(), next)
    });
    let (is_unsent, next) = report.get();
    assert!(is_unsent);
    assert_withdrawn(next);
    client.get(server.url("/after")).fetch();
    assert_eq!(server.targets(), ["/first", "/after"]);
}

#[test]
fn a_request_in_the_line_of_a_lease_is_unsent_until_its_turn() {
    let gate = Gate::new();
    let (server, client) = (Server::start(holding(&gate)), audited());
    let lease = lease(&client, &server);
    let [first, second, third] =
        ["/held", "/second", "/third"].map(|path| lease.post(server.url(path)).send());
    arrival(&server, "/held");
    // Its timeout shows that those before it have come to the line.
    lease.get(server.url("/late")).timeout(Duration::from_millis(1)).fail();

    assert!(!first.cancel_if_unsent());
    assert_withdrawn(second);
    gate.open();
    assert_eq!([first, third].map(text), ["/held", "/third"]);
    assert_eq!(server.targets(), ["/held", "/third"]);
}

#[test]
fn a_redirected_request_is_sent_although_its_next_hop_is_queued() {
    let (target, client) = (Server::start(echo_target), Audited::new(builder().max_per_route(1)));
    let location = target.url("/moved");
    let origin = Server::replying(move |_| redirect(307, &location));
    let blocker = lease(&client, &target);
    let request = client.post(origin.url("/")).send();
    arrival(&origin, "/");
    eventually(|| client.stats().pending == 1);

    assert!(!request.cancel_if_unsent());
    drop(blocker);
    assert_eq!(text(request), "/moved");
}

#[test]
fn a_retry_in_backoff_is_unsent_only_if_every_attempt_was() {
    let client = Audited::new(builder().retry(Retry::times(1).backoff(2 * PATIENCE, 2 * PATIENCE)));
    let (refusing, busy) = (Refusing::new(), Server::replying(|_| response(503, &[], "")));

    let never_connected = client.post(refusing.url("/")).send();
    eventually(|| client.stats().backing_off == 1);
    assert_withdrawn(never_connected);

    let answered = client.get(busy.url("/")).send();
    eventually(|| client.stats().backing_off == 1);
    assert!(!answered.cancel_if_unsent());
    assert_eq!(client.stats().backing_off, 1);
}

#[test]
fn a_hedged_request_is_sent_and_its_race_goes_on() {
    let gate = Gate::new();
    let (server, client) = (Server::start(holding(&gate)), audited());
    // A connection for each of the two.
    drop([lease(&client, &server), lease(&client, &server)]);
    eventually(|| client.stats().available == 2);
    let request = client.get(server.url("/held")).hedge(Hedge::after(Duration::ZERO)).send();
    eventually(|| server.targets().len() == 2);

    assert!(!request.cancel_if_unsent());
    gate.open();
    assert_eq!(success(request).body(), "/held");
}

#[test]
fn a_request_that_was_refused_or_could_not_connect_is_unsent() {
    let (refusing, client) = (Refusing::new(), audited());
    assert!(client.get("no url").send().cancel_if_unsent());
    let (handle, report) = in_callback(client.post(refusing.url("/")), Result::unwrap_err);
    assert_eq!(report.get().kind(), ErrorKind::Connect);
    assert!(handle.cancel_if_unsent());
}
