//! `Hedge::adaptive` learns a route's pace. Its figures are tested on a simulated clock, beside `Pace`.

use moorline::{Client, Hedge};
use moorline_tests::{
    Fetch, Gate, Launch, ROOMY, Server, block_on, builder, eventually, finish, holding, ms, ok,
    outlast,
};

use super::{hang, scripted, slow_once};

#[test]
fn an_answer_that_is_late_for_its_route_is_hedged() {
    for reply in [ok(""), ok("").closing()] {
        let client = builder().hedge(Hedge::adaptive()).launch();
        let seen = std::sync::Once::new();
        let server = Server::start(move |mut peer| {
            loop {
                let mut is_slow = false;
                if peer.request()?.target == "/slow" {
                    seen.call_once(|| is_slow = true);
                }
                if is_slow { hang(&mut peer)? } else { peer.send(reply.clone())? }
            }
        });
        for _ in 0..100 {
            client.get(server.url("/")).fetch();
        }
        // A route that was not known would wait for longer than this.
        assert!(client.get(server.url("/slow")).timeout(ms(490)).succeed().hedged);
    }
}

#[test]
fn the_first_request_to_a_route_is_hedged_in_the_end() {
    let (client, server) = (builder().hedge(Hedge::adaptive()).launch(), slow_once(ok("")));
    let info = client.get(server.url("/")).succeed();
    assert!(info.hedge_won && info.timings.total() >= ms(500), "{info:?}");
}

#[test]
fn no_jitter_brings_more_than_a_twentieth_more_requests() {
    let client = builder().hedge(Hedge::adaptive()).launch();
    let server = scripted(|arrival, peer| {
        peer.delay(ms(if arrival % 12 == 11 { 100 } else { 0 }))?;
        peer.ok("")
    });
    // Or a copy would have to wait twice its delay for a dial, which on a busy machine is too long.
    block_on(client.warm_up(server.url("/"), 2)).unwrap();
    for _ in 0..600 {
        client.get(server.url("/")).fetch();
    }
    let hedges = client.stats().counters.hedges;
    assert!((1..=30).contains(&hedges), "{hedges} copies");
}

/// A client that knows the pace of `server`, and has a whole allowance and 20 connections.
fn acquainted(server: &Server) -> Client {
    let client = builder().hedge(Hedge::adaptive()).launch();
    for _ in 0..300 {
        client.get(server.url("/")).fetch();
    }
    block_on(client.warm_up(server.url("/"), 20)).unwrap();
    client
}

#[test]
fn a_server_that_answers_nothing_gets_one_copy_until_it_answers_again() {
    let gate = Gate::new();
    let server = Server::start(holding(&gate));
    let client = acquainted(&server);
    let before = client.stats().counters.hedges;
    let copies = || client.stats().counters.hedges - before;

    let held = Vec::from_iter((0..8).map(|_| client.get(server.url("/held")).send()));
    eventually(|| copies() > 0);
    outlast(ROOMY);
    assert_eq!(copies(), 1);

    client.get(server.url("/")).fetch();
    eventually(|| copies() > 2);
    gate.open();
    finish(held);
}

#[test]
fn requests_that_are_all_late_are_hedged_once_a_copy_has_helped() {
    let seen = parking_lot::Mutex::new(std::collections::HashSet::new());
    let server = Server::start(move |mut peer| {
        loop {
            let target = peer.request()?.target;
            let is_slow = target != "/" && seen.lock().insert(target);
            if is_slow { hang(&mut peer)? } else { peer.ok("")? }
        }
    });
    let client = acquainted(&server);
    finish(Vec::from_iter((0..4).map(|it| client.get(server.url(&format!("/{it}"))).send())));
}
