//! A server that answers once on a connection, and then closes it with a 408 or without a word.

use http::Method;
use moorline::{CloseReason, ErrorKind, Replay, ResponseExt, Upload};
use moorline_tests::{Fetch, Server, client, ok, redirect_as_asked, response};

/// Answers a connection's first request as asked, and its second with `parting` and a close.
fn serving_once(parting: &'static str) -> Server {
    Server::start(move |mut peer| {
        let first = peer.request()?;
        peer.send(redirect_as_asked(&first))?;
        peer.request()?;
        peer.send(parting)
    })
}

#[test]
fn each_hop_has_its_own_replay() {
    let (server, client) = (serving_once(""), client());
    client.get(server.url("/")).fetch();
    let response = client.get(server.url("/302?/next")).fetch();
    assert_eq!((response.info().redirects, response.info().attempts), (1, 2));
    assert_eq!(server.targets(), ["/", "/302?/next", "/302?/next", "/next", "/next"]);
}

const PARTING: &str = "HTTP/1.1 408 Timeout\r\nConnection: close\r\nContent-Length: 3\r\n\r\nbye";

#[test]
fn a_parting_408_is_a_stale_connection() {
    for parting in [
        PARTING,
        "HTTP/1.0 408 Timeout\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.1 408 Timeout\r\n\r\n<html>",
    ] {
        let (server, client) = (serving_once(parting), client());
        client.get(server.url("/")).fetch();
        let response = client.get(server.url("/")).fetch();
        assert_eq!((&response.body()[..], response.info().attempts), (&b"arrived"[..], 2));
        let counters = client.stats().counters;
        assert_eq!((counters.replays, counters.closes.get(CloseReason::FoundDead)), (1, 1));
    }
}

#[test]
fn a_parting_408_is_the_response_to_a_request_that_may_not_be_replayed() {
    for (method, policy, status) in [
        (Method::POST, Replay::Idempotent, 408),
        (Method::GET, Replay::Never, 408),
        (Method::POST, Replay::Always, 200),
    ] {
        let (server, client) = (serving_once(PARTING), client());
        client.get(server.url("/")).fetch();
        assert_eq!(client.request(method, server.url("/")).replay(policy).fetch().status(), status);
        assert_eq!(server.requests().len(), if status == 200 { 3 } else { 2 });
    }
}

#[test]
fn a_408_that_answers_this_request_is_the_response() {
    let kept_open = response(408, &[], "").http1();
    let after_hints = ["HTTP/1.1 103 Early Hints\r\n\r\n", PARTING].concat().into_bytes();
    for (answer, is_reused) in [(PARTING.into(), false), (kept_open, true), (after_hints, true)] {
        let server = Server::replying(move |request| match &*request.target {
            "/warm" => ok("").http1(),
            _ => answer.clone(),
        });
        let client = client();
        if is_reused {
            client.get(server.url("/warm")).fetch();
        }
        let response = client.get(server.url("/")).fetch();
        assert_eq!((response.status().as_u16(), response.info().attempts), (408, 1));
    }
}

#[test]
fn a_stale_connection_names_replay_only_if_that_would_have_helped() {
    let spent = Upload::from_reader(&b"order"[..], None);
    for (body, setting) in [(spent, None), ("order".into(), Some("replay"))] {
        let (server, client) = (serving_once(""), client());
        client.get(server.url("/")).fetch();
        let error = client.post(server.url("/")).body(body).fail();
        assert_eq!((error.kind(), error.setting()), (ErrorKind::ConnectionClosed, setting));
    }
}
