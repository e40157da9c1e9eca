//! Which of two attempts the caller gets.

use moorline::{Delivery, ErrorKind, Hedge, ResponseExt, Retry};
use moorline_tests::{
    Fetch, Launch, MIB, ROOMY, Reply, SHORT, assert_same, block_on_within, failure, in_pieces, ms,
    noise, ok, outlast, read_all, redirect, response, settled, success,
};

use super::{arrivals, client, counts, gated, hang, hedging, in_pairs, scripted};

fn poor(status: u16, body: &str) -> Option<Reply> {
    Some(response(status, &[("x-from", body)], body))
}

/// Lets the attempts end in the given order, and sees that the first does not end the request.
/// Returns the status, the body, and whether the copy won.
fn one_after_the_other(replies: [Option<Reply>; 2], order: [usize; 2]) -> (u16, String, bool) {
    let (client, (server, gates)) = (client(), gated(replies));
    let mut pending = client.get(server.url("/")).send();
    arrivals(&server, 2);
    gates[order[0]].open();
    assert!(block_on_within(ms(50), &mut pending).is_none(), "the other may still succeed");
    gates[order[1]].open();
    let response = success(pending);
    let (body, won) = (String::from_utf8_lossy(response.body()), response.info().hedge_won);
    assert_eq!(counts(&client), [1, 1, u64::from(won)]);
    settled(&client);
    (response.status().as_u16(), body.into_owned(), won)
}

#[test]
fn any_good_head_wins_at_once() {
    for (winner, status) in [(0, 200), (1, 200), (0, 404), (1, 404)] {
        let reply = Some(response(status, &[], ""));
        let (client, (server, gates)) = (client(), gated([reply.clone(), reply]));
        let pending = client.get(server.url("/")).send();
        arrivals(&server, 2);
        gates[winner].open();
        let response = success(pending);
        let info = response.info();
        assert_eq!(response.status(), status);
        assert_eq!((info.hedged, info.hedge_won, info.attempts), (true, winner == 1, 2));
    }
}

#[test]
fn a_poor_answer_or_an_error_waits_for_the_other_attempt() {
    for bad in [poor(503, "bad"), poor(500, ""), poor(429, "bad"), None] {
        let good = Some(ok("good"));
        let copy_is_good = one_after_the_other([bad.clone(), good.clone()], [0, 1]);
        assert_eq!(copy_is_good, (200, "good".to_owned(), true));
        assert_eq!(one_after_the_other([good, bad], [1, 0]), (200, "good".to_owned(), false));
    }
}

#[test]
fn a_poor_answer_is_preferred_to_an_error() {
    for body in ["busy", ""] {
        for order in [[0, 1], [1, 0]] {
            let of_original = one_after_the_other([poor(503, body), None], order);
            assert_eq!(of_original, (503, body.to_owned(), false));
            let of_copy = one_after_the_other([None, poor(503, body)], order);
            assert_eq!(of_copy, (503, body.to_owned(), true));
        }
    }
}

#[test]
fn of_two_poor_answers_the_caller_gets_one_whole() {
    let (status, body, _) = one_after_the_other([poor(502, "502"), poor(503, "503")], [0, 1]);
    assert_eq!(status.to_string(), body);
}

#[test]
fn a_poor_answer_that_had_to_wait_loses_nothing() {
    let body = noise(3 * MIB);
    let reply = in_pieces(503, &[("x-why", "busy")], [&body]).trailers(&[("x-sum", "7")]);
    let (client, (server, gates)) = (client(), gated([Some(reply), None]));
    let pending = client.get(server.url("/")).send_streaming();
    arrivals(&server, 2);
    gates[0].open();
    outlast(SHORT);
    gates[1].open();
    let mut response = success(pending);
    assert_eq!(response.headers()["x-why"], "busy");
    let (read, end) = read_all(response.body_mut());
    end.unwrap();
    assert_same(&read, &body);
    assert_eq!(response.body().trailers().unwrap()["x-sum"], "7");
}

#[test]
fn a_poor_answer_is_preferred_to_a_timeout() {
    for answered in [0, 1] {
        for client in [hedging().timeout(ROOMY), hedging().read_timeout(ROOMY)] {
            let (server, gates) = gated([poor(503, "busy"), poor(503, "busy")]);
            let pending = client.launch().get(server.url("/")).send();
            arrivals(&server, 2);
            gates[answered].open();
            assert_eq!(success(pending).body(), "busy");
        }
    }
}

#[test]
fn two_errors_are_one_with_the_highest_delivery() {
    for begun in [0, 1] {
        let (client, (server, gates)) = (client(), gated([None, None]));
        let pending = client.get(server.url("/")).timeout(ROOMY).send();
        arrivals(&server, 2);
        gates[begun].open();
        let error = failure(pending);
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::Timeout, Delivery::ResponseBegun));
        assert_eq!((error.info().hedged, error.info().hedge_won), (true, false));
    }
}

#[test]
fn heads_at_the_same_instant_give_one_response_and_keep_both_connections() {
    let client = hedging().hedge(Hedge::after(ms(0))).retry_budget(1.0, 8).launch();
    let server = in_pairs(100, |pair| ok(pair.to_string()));
    for round in 0..100 {
        assert_eq!(client.get(server.url("/")).fetch().body(), &round.to_string());
        settled(&client);
    }
    assert_eq!((server.accepts(), client.stats().counters.hedges), (2, 100));
}

#[test]
fn a_redirect_wins_and_its_next_hop_is_hedged_anew() {
    let target = super::slow_once(ok("arrived"));
    let (client, origin) = (client(), super::slow_once(redirect(307, &target.url("/"))));
    let response = client.get(origin.url("/")).fetch();
    assert_eq!((&response.body()[..], response.info().redirects), (&b"arrived"[..], 1));
    assert_eq!((origin.requests().len(), target.requests().len()), (2, 2));
    assert_eq!(counts(&client), [2, 2, 2]);
}

#[test]
fn a_cancel_reaches_the_copy_of_a_copy() {
    let target = scripted(|_, peer| hang(peer));
    let (client, origin) = (client(), super::slow_once(redirect(307, &target.url("/"))));
    let pending = client.get(origin.url("/")).send();
    arrivals(&target, 2);
    pending.handle().unwrap().cancel();
    assert_eq!(failure(pending).kind(), ErrorKind::Cancelled);
}

#[test]
fn only_the_last_attempt_of_a_race_is_retried() {
    let retry = Retry::times(5);
    for (replies, order) in [
        ([poor(503, ""), poor(503, "")], [0, 1]),
        ([poor(503, "busy"), None], [0, 1]),
        ([None, poor(503, "busy")], [1, 0]),
        ([None, None], [1, 0]),
    ] {
        let (client, (server, gates)) = (client(), gated(replies));
        let pending = client.get(server.url("/")).retry(retry.clone()).send();
        arrivals(&server, 2);
        gates[order[0]].open();
        outlast(SHORT);
        assert_eq!(server.requests().len(), 2, "no retry while the other runs");
        gates[order[1]].open();
        assert_eq!(success(pending).body(), "later");
        assert_eq!(client.stats().counters.retries, 1);
    }
}

#[test]
fn retries_and_hedges_together_are_bounded() {
    let client = hedging().retry(Retry::times(2)).retry_budget(1.0, 100).launch();
    let server = in_pairs(3, |_| response(503, &[], "busy"));
    let response = client.get(server.url("/")).fetch();
    assert_eq!((response.status().as_u16(), response.info().attempts), (503, 6));
    assert_eq!(server.requests().len(), 6);
}
