//! Answers after which a request goes again: a redirect, a parting 408 and a 417.

use std::io::Read;

use http::Method;
use moorline::{CloseReason, ErrorKind, Replay, ResponseExt, Upload};
use moorline_tests::{Server, block_on, ok, response};

use crate::support::*;

#[test]
fn under_never_a_redirect_repeats_no_request_that_is_not_idempotent() {
    for (method, status, expected) in [
        (Method::POST, 307, 307),
        (Method::POST, 308, 308),
        (Method::PATCH, 301, 301),
        (Method::PATCH, 302, 302),
        (Method::POST, 302, 200),
        (Method::PATCH, 303, 200),
        (Method::PUT, 307, 200),
    ] {
        let server = Server::replying(redirect_as_asked);
        let request = client().request(method, server.url(&format!("/{status}?/next")));
        assert_eq!(request.body("order").replay(Replay::Never).fetch().status(), expected);
        assert_eq!(server.requests().len(), if expected == 200 { 2 } else { 1 });
    }
}

#[test]
fn every_field_about_a_body_goes_with_it_and_only_then() {
    let names = [
        "content-digest",
        "content-md5",
        "content-range",
        "digest",
        "last-modified",
        "repr-digest",
        "trailer",
        "x-amz-checksum-sha256",
        "x-amz-content-sha256",
    ];
    let server = Server::replying(redirect_as_asked);
    let client = builder().default_header("Content-Profile", "x").build().unwrap();
    for (status, is_kept) in [(302, false), (303, false), (307, true)] {
        let post = client.post(server.url(&format!("/{status}?/next"))).body("order");
        let post = names.iter().fold(post, |post, &name| post.header(name, "x"));
        post.header("Want-Content-Digest", "sha-256=1").fetch();
        let next = last_request(&server);
        for name in names.into_iter().chain(["content-profile"]) {
            assert_eq!(next.header(name).is_some(), is_kept, "{name} after {status}");
        }
        assert!(next.header("want-content-digest").is_some());
    }
}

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
    let kept_open = response(408, &[], "");
    let after_hints = ["HTTP/1.1 103 Early Hints\r\n\r\n", PARTING].concat().into_bytes();
    for (answer, is_reused) in [(PARTING.into(), false), (kept_open, true), (after_hints, true)] {
        let server = Server::replying(move |request| match &*request.target {
            "/warm" => ok(""),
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

/// Refuses any `Expect` at once, and echoes other requests.
fn expecting_nothing() -> Server {
    Server::start(|mut peer| {
        loop {
            let mut request = peer.head()?;
            if request.header("expect").is_some() {
                peer.send(response(417, &[], "no"))?;
                assert_eq!(peer.read(&mut [0])?, 0, "a byte of the body came");
                return Ok(());
            }
            peer.read_body(&mut request)?;
            peer.ok(&request.body)?;
        }
    })
}

#[test]
fn after_a_417_the_request_goes_again_without_expect() {
    let (server, plain) = (expecting_nothing(), client());
    let by_default = builder().default_header("Expect", "100-continue").build().unwrap();
    let url = server.url("/");
    for request in [
        plain.post(&url).expect_continue().body("order").replay(Replay::Never),
        plain.put(&url).expect_continue().body(Upload::from_reader(&b"order"[..], None)),
        by_default.post(&url).body("order"),
    ] {
        let response = request.fetch();
        assert_eq!(response.body(), "order");
        assert_eq!((response.info().attempts, response.info().upload_cut), (2, false));
    }
}

#[test]
fn a_417_to_a_request_without_expect_or_on_a_lease_is_the_response() {
    let server = Server::start(|mut peer| {
        peer.head()?;
        peer.send(response(417, &[], ""))?;
        peer.wait_for_close()
    });
    let client = client();
    let response = client.put(server.url("/")).expect_continue().body("order").fetch();
    assert_eq!((response.status().as_u16(), response.info().attempts), (417, 2));

    let server = expecting_nothing();
    let lease = block_on(client.lease(server.url("/")).acquire()).unwrap();
    assert_eq!(lease.put(server.url("/")).expect_continue().body("order").fetch().status(), 417);
}

#[test]
fn without_a_body_no_expect_is_sent() {
    let (server, plain) = (echo(), client());
    let by_default = builder().default_header("Expect", "100-continue").build().unwrap();
    let url = server.url("/");
    for request in [
        plain.get(&url).expect_continue(),
        plain.post(&url).expect_continue().body(""),
        plain.post(&url).expect_continue().header("Transfer-Encoding", "chunked"),
        by_default.get(&url),
    ] {
        request.fetch();
        assert_eq!(last_request(&server).header("expect"), None);
    }
}

#[test]
fn a_redirect_that_no_limit_would_let_through_names_no_setting() {
    let server = Server::replying(redirect_as_asked);
    for path in ["/302?http:///x", "/302?ftp://127.0.0.1/", "/302?/302?http:///x"] {
        let error = client().get(server.url(path)).max_redirects(1).fail();
        assert_eq!((error.kind(), error.setting()), (ErrorKind::Redirect, None), "{error}");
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
