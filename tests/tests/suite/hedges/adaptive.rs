//! `Hedge::adaptive` learns a route's pace. Its figures are tested on a simulated clock, beside `Pace`.

use moorline::Hedge;
use moorline_tests::{Fetch, Launch, builder, ms, ok};

use super::{hang, scripted, slow_once};

#[test]
fn an_answer_that_is_late_for_its_route_is_hedged() {
    for reply in [ok(""), ok("").closing()] {
        let client = builder().hedge(Hedge::adaptive()).launch();
        let seen = std::sync::Once::new();
        let server = moorline_tests::Server::start(move |mut peer| {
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
        peer.delay(ms(if arrival % 12 == 11 { 50 } else { 0 }))?;
        peer.ok("")
    });
    for _ in 0..600 {
        client.get(server.url("/")).fetch();
    }
    let hedges = client.stats().counters.hedges;
    assert!((1..=30).contains(&hedges), "{hedges} copies");
}
