//! Which requests get a copy, when, and where it goes.

use std::fs::File;
use std::io::Cursor;

use moorline::{Hedge, Replay, RequestBuilder, ResponseExt, Upload};
use moorline_tests::{
    Fetch, Gate, Launch, SHORT, Scratch, Server, arrival, block_on, builder, echo_target,
    eventually, finish, holding, lease, loopback, ms, ok, outlast, success, text,
};

use super::{arrivals, client, counts, gated, hedging, slow_once};

#[test]
fn a_lone_request_on_a_fresh_client_is_answered_by_its_copy() {
    let (client, server) = (client(), slow_once(ok("copy")));
    let response = client.put(server.url("/a?b")).header("x-key", "c").body("d").fetch();
    let info = response.info();
    assert_eq!(response.body(), "copy");
    assert_eq!((info.hedged, info.hedge_won, info.attempts), (true, true, 2));
    assert!(info.timings.total() >= ms(5), "{info:?}");
    assert_eq!((counts(&client), server.accepts()), ([1, 1, 1], 2));
    for request in server.requests() {
        assert_eq!((&*request.target, request.header("x-key")), ("/a?b", Some("c")));
        assert_eq!(request.body, "d");
    }
}

#[test]
fn an_answer_in_time_needs_no_copy() {
    let server = Server::start(echo_target);
    for delay in [ms(60_000), std::time::Duration::MAX] {
        let client = builder().hedge(Hedge::after(delay)).launch();
        let info = client.get(server.url("/")).succeed();
        assert_eq!((info.hedged, info.hedge_won, info.attempts), (false, false, 1));
        assert_eq!((counts(&client), client.stats().counters.dials), ([1, 0, 0], 1));
    }
}

#[test]
fn a_request_can_ask_for_a_hedge_that_its_client_does_not() {
    let (client, server) = (moorline_tests::client(), slow_once(ok("")));
    assert!(client.get(server.url("/")).hedge(Hedge::after(ms(0))).succeed().hedge_won);
}

#[test]
fn only_what_is_safe_to_repeat_is_hedged() {
    let (client, gate) = (client(), Gate::new());
    let server = Server::start(holding(&gate));
    let (url, lease) = (server.url("/held"), lease(&client, &server));
    let once = || Upload::from_reader(Cursor::new("body"), Some(4));
    let requests = [
        client.post(&url).body("order"),
        client.patch(&url),
        client.put(&url).body(once()),
        client.post(&url).body(once()).replay(Replay::Always),
        client.get(&url).hedge(None),
        lease.get(&url),
    ];
    let pending = Vec::from(requests.map(RequestBuilder::send));
    arrivals(&server, 6);
    outlast(SHORT);
    gate.open();
    finish(pending);
    assert_eq!((server.requests().len(), client.stats().counters.hedges), (6, 0));
}

#[test]
fn a_post_that_is_declared_safe_is_hedged_with_its_file() {
    let (client, server, scratch) = (client(), slow_once(ok("")), Scratch::new());
    let body =
        Upload::from_file(File::open(scratch.write("body", "from a file")).unwrap()).unwrap();
    assert!(client.post(server.url("/")).body(body).replay(Replay::Always).succeed().hedge_won);
    // The loser may have been cut off before its body.
    let copy = server.requests().into_iter().find(|request| request.connection == 1).unwrap();
    assert_eq!(copy.body, "from a file");
}

#[test]
fn the_clock_starts_when_the_request_is_written() {
    let client = builder().max_per_route(2).hedge(Hedge::after(SHORT * 4)).launch();
    let server = super::scripted(|_, peer| peer.delay(ms(10)).and_then(|()| peer.ok("")));
    let leases = [lease(&client, &server), lease(&client, &server)];
    let queued = client.get(server.url("/")).send();
    outlast(SHORT * 5);
    drop(leases);
    assert!(!success(queued).info().hedged);
}

#[test]
fn a_copy_never_queues_and_goes_once_there_is_room() {
    let (client, gate) = (hedging().max_per_route(2).launch(), Gate::new());
    let held = gate.clone();
    let server = super::scripted(move |arrival, peer| match arrival {
        0 => peer.wait_for(&held).and_then(|()| peer.ok("")),
        1 => super::hang(peer),
        _ => peer.ok(""),
    });
    let blocker = client.post(server.url("/blocker")).send();
    arrival(&server, "/blocker");
    let late = client.get(server.url("/late")).send();
    arrival(&server, "/late");
    outlast(SHORT);
    assert_eq!((client.stats().pending, counts(&client)), (0, [2, 0, 0]));

    let waiters = Vec::from_iter((0..3).map(|_| client.post(server.url("/waiter")).send()));
    gate.open();
    assert!(success(late).info().hedge_won);
    finish(waiters);
    success(blocker);
    assert_eq!(server.targets()[2..], ["/waiter", "/waiter", "/waiter", "/late"]);
}

#[test]
fn the_budget_bounds_the_copies() {
    let (client, gate) = (hedging().retry_budget(0.0, 3).launch(), Gate::new());
    let server = Server::start(holding(&gate));
    let pending = Vec::from_iter((0..10).map(|_| client.get(server.url("/held")).send()));
    arrivals(&server, 13);
    outlast(SHORT);
    assert_eq!((server.requests().len(), client.stats().counters.hedges), (13, 3));
    assert!(server.accepts() <= 14, "{} connections", server.accepts());
    gate.open();
    finish(pending);
}

#[test]
fn a_request_has_one_copy_however_long_both_take() {
    let (client, (server, gates)) = (client(), gated([Some(ok("original")), None]));
    let pending = client.get(server.url("/")).send();
    arrivals(&server, 2);
    outlast(SHORT);
    gates[0].open();
    assert_eq!((text(pending), server.requests().len()), ("original".to_owned(), 2));
}

#[test]
fn the_copy_goes_to_another_address() {
    let gate = Gate::new();
    let first = Server::start(holding(&gate));
    let second = Server::builder().at(loopback(2, first.port())).start(holding(&gate));
    let addresses = [first.address().ip(), second.address().ip()];
    for warm in [0, 1, 4] {
        let client = hedging().resolve("two.test", addresses).launch();
        block_on(client.warm_up(first.url_at("two.test", "/"), warm)).unwrap();
        let target = format!("/held/{warm}");
        let _pending = client.get(first.url_at("two.test", &target)).send();
        arrival(&first, &target);
        arrival(&second, &target);
    }
}

#[test]
fn steering_learns_from_the_losers_that_an_address_is_slow() {
    let quick = super::scripted(|_, peer| peer.delay(ms(20)).and_then(|()| peer.ok("")));
    let slow = Server::builder().at(loopback(2, quick.port())).start(|mut peer| {
        loop {
            peer.request()?;
            peer.delay(ms(200))?;
            peer.ok("")?;
        }
    });
    // A loser has waited for less than the five times as long that would prove it slow by itself.
    let client = builder().hedge(Hedge::after(ms(30))).retry_budget(1.0, 8);
    let client = client.resolve("two.test", [quick.address().ip(), slow.address().ip()]);
    let client = client.launch();
    eventually(|| {
        client.get(quick.url_at("two.test", "/")).fetch();
        client.stats().counters.sick_addresses == 1
    });
}

#[test]
fn a_copy_keeps_to_its_state_token() {
    let (client, server) = (client(), slow_once(ok("")));
    let copy = client.get(server.url("/")).state_token("alice").succeed().connection_id;
    assert_ne!(client.post(server.url("/")).succeed().connection_id, copy);
}
