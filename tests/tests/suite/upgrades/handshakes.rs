//! What is asked, and which answers are a switch.

use std::io::{Read, Write};
use std::time::Duration;

use http::{Method, Version};
use moorline::{Delivery, ErrorKind, Hedge, ResponseExt, Retry, Upgrade};
use moorline_tests::{
    Launch, MIB, Peer, SHORT, assert_same, builder, client, closes, failure, gauges, last_request,
    ms, noise, redirect, response, settled, success,
};

use super::*;

#[test]
fn the_request_names_the_upgrade_in_connection_once() {
    let (server, client) = (switching(plain(), echo), client());
    for (own, sent) in [
        (None, "Upgrade"),
        (Some("upgrade"), "upgrade"),
        (Some("keep-alive"), "keep-alive, Upgrade"),
    ] {
        let request =
            own.iter().fold(ask(&client, &server), |it, own| it.header("connection", *own));
        assert_echoes(&mut open(request));
        assert_eq!(last_request(&server).header("connection"), Some(sent));
    }
}

#[test]
fn a_switch_has_its_head_and_its_record() {
    let server = switching(plain(), echo);
    let response = success(ask(&client(), &server).send_upgrade()).switched().unwrap();
    assert_eq!(response.status(), 101);
    assert_eq!(response.headers()["upgrade"], "echo");
    assert_eq!(response.info().peer, Some(server.address()));
}

#[test]
fn a_refusal_is_a_response_with_its_body_and_keeps_the_connection() {
    let server = plain().start(|mut peer| {
        for status in [200, 403, 426] {
            peer.request()?;
            peer.send(response(status, &[], "not today"))?;
        }
        peer.request()?;
        peer.send(SWITCH)?;
        echo(peer)
    });
    let client = client();
    for status in [200, 403, 426] {
        let answer = success(ask(&client, &server).send_upgrade());
        let Upgrade::Refused(response) = &answer else { panic!("{answer:?}") };
        assert_eq!((response.status().as_u16(), &response.body()[..]), (status, &b"not today"[..]));
        let error = answer.switched().unwrap_err();
        assert_eq!(
            (error.kind(), error.status().map(u16::from)),
            (ErrorKind::Status, Some(status))
        );
    }
    assert_echoes(&mut open(ask(&client, &server)));
    assert_eq!(server.accepts(), 1);
}

#[test]
fn a_request_that_cannot_be_upgraded_is_not_sent() {
    let (server, client) = (switching(plain(), echo), client());
    let bad_targets = ["db", "db:", ":80", "db:99999", "a b:1", "u@db:1", "db:1/x", "db:1\r\nx: y"];
    let requests = bad_targets.map(|target| client.connect(server.url(""), target)).into_iter();
    for request in requests
        .chain([client.get(server.url("/")), ask(&client, &server).version(Version::HTTP_2)])
    {
        let error = failure(request.send_upgrade());
        assert_eq!(
            (error.kind(), error.delivery()),
            (ErrorKind::InvalidRequest, Delivery::NotSent)
        );
    }
    assert_eq!(server.accepts(), 0);
}

#[test]
fn a_switch_to_a_protocol_that_was_not_offered_is_an_error() {
    let (server, client) = (switching(plain(), echo), client());
    let offer = |protocols| client.get(server.url("/")).header("upgrade", protocols);
    assert_eq!(failure(offer("websocket").send_upgrade()).kind(), ErrorKind::Protocol);
    server.wait_for_break();
    assert_echoes(&mut open(offer("websocket, ECHO/2")));
}

#[test]
fn a_101_that_nobody_asked_for_closes_the_connection() {
    let (server, client) = (switching(plain(), echo), client());
    let response = success(client.get(server.url("/")).version(Version::HTTP_11).send());
    assert_eq!((response.status().as_u16(), response.body().len()), (101, 0));
    server.wait_for_break();

    let answer = success(client.connect(server.url(""), "db.test:1").send_upgrade());
    assert!(matches!(answer, Upgrade::Refused(response) if response.status() == 101));
    server.wait_for_break();
}

#[test]
fn the_handshake_follows_redirects_and_takes_websocket_urls() {
    let end = switching(plain().tls(AUTHORITY.server().tls()), echo);
    let location = end.url("/end").replace("https", "wss");
    let start = plain().replying(move |_| redirect(307, &location));
    let url = start.url("/").replace("http", "WS");
    assert_echoes(&mut open(client().get(url).header("upgrade", "echo")));
    assert_eq!(end.targets(), ["/end"]);
}

#[test]
fn an_ordinary_request_is_not_redirected_to_a_websocket() {
    for scheme in ["ws", "WSS"] {
        let end = plain().replying(|_| response(200, &[], ""));
        let location = end.url("/").replace("http", scheme);
        let start = plain().replying(move |_| redirect(307, &location));
        let error = failure(client().get(start.url("/")).version(Version::HTTP_11).send());
        assert_eq!((error.kind(), end.accepts()), (ErrorKind::Redirect, 0));
    }
}

#[test]
fn https_only_refuses_a_plain_websocket() {
    let (server, client) = (switching(plain(), echo), builder().https_only(true).launch());
    let request = client.get(server.url("/").replace("http", "ws")).header("upgrade", "echo");
    let error = failure(request.send_upgrade());
    assert_eq!((error.kind(), server.accepts()), (ErrorKind::InvalidUrl, 0));
}

#[test]
fn the_handshake_has_the_requests_timeouts() {
    let (server, client) = (plain().start(Peer::stall), client());
    assert_eq!(
        failure(ask(&client, &server).timeout(SHORT).send_upgrade()).kind(),
        ErrorKind::Timeout
    );
}

#[test]
fn a_handshake_is_retried_and_never_hedged() {
    let server = plain().start(|mut peer| {
        peer.request()?;
        peer.send(response(503, &[], ""))?;
        peer.request()?;
        peer.delay(SHORT)?;
        peer.send(SWITCH)?;
        echo(peer)
    });
    let retry = Retry::times(3).backoff(Duration::ZERO, Duration::ZERO);
    let client = builder().retry(retry).hedge(Hedge::after(ms(1))).launch();
    assert_echoes(&mut open(ask(&client, &server)));
    assert_eq!((server.accepts(), server.requests().len()), (1, 2));
}

#[test]
fn the_requests_body_goes_ahead_of_the_stream_even_if_the_switch_comes_first() {
    let server = plain().receive_buffer(64 * KIB).start(|mut peer| {
        let mut request = peer.head()?;
        // In any other answer, this field would cut the upload.
        peer.send(SWITCH.replace("\r\n\r\n", "\r\nGrpc-Status: 0\r\n\r\n"))?;
        peer.read_body(&mut request)?;
        echo(peer)
    });
    let request = client().post(server.url("/")).header("upgrade", "echo").body(noise(8 * MIB));
    assert_echoes(&mut open(request));
    assert_same(&last_request(&server).body, &noise(8 * MIB));
}

#[test]
fn what_the_head_says_of_a_body_does_not_hold_for_the_stream() {
    let server = plain().start(|mut peer| {
        peer.request()?;
        peer.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Encoding: gzip\r\n\r\nhello")?;
        echo(peer)
    });
    let mut stream = open(client().connect(server.url(""), "db.test:1").max_body_size(1));
    let mut greeting = [0; 5];
    stream.read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, b"hello");
    assert_echoes(&mut stream);
}

#[test]
fn a_connect_names_its_target_and_logs_in_to_its_server() {
    let server = plain().start(|mut peer| {
        peer.request()?;
        peer.send("HTTP/1.0 200 Connection established\r\n\r\n")?;
        echo(peer)
    });
    let (client, url) = (client(), format!("http://user:pass@{}", server.address()));
    assert_echoes(&mut open(client.connect(&url, " [::1]:5432\n")));
    let request = last_request(&server);
    assert_eq!((request.method.as_str(), &*request.target), ("CONNECT", "[::1]:5432"));
    assert_eq!(request.header("host"), Some("[::1]:5432"));
    assert_eq!(request.header("proxy-authorization"), Some("Basic dXNlcjpwYXNz"));
    assert_eq!(request.header("authorization"), None);

    open(client.request(Method::CONNECT, server.url("/"))).write_all(b"x").unwrap();
    assert_eq!(last_request(&server).target, server.address().to_string());
}

#[test]
fn a_connect_follows_no_redirect() {
    let server = plain().replying(|_| redirect(303, "/elsewhere"));
    let answer = success(client().connect(server.url(""), "db.test:1").send_upgrade());
    assert!(matches!(answer, Upgrade::Refused(response) if response.status() == 303));
}

mod http1 {
    use moorline::CloseReason;
    use moorline_tests::{Fetch, eventually, lease};

    use super::*;

    fn echo_or_ok() -> Server {
        plain().start(|mut peer| {
            while peer.request()?.header("upgrade").is_none() {
                peer.ok("plain")?;
            }
            peer.send(SWITCH)?;
            echo(peer)
        })
    }

    #[test]
    fn an_upgraded_connection_frees_its_slot() {
        let (server, client) = (echo_or_ok(), builder().max_per_route(1).max_total(1).launch());
        let mut streams = Vec::from_iter((0..30).map(|_| open(ask(&client, &server))));
        let stats = settled(&client);
        assert_eq!((gauges(&stats), stats.connections), ([0; 4], 0));
        assert_eq!(client.get(server.url("/")).fetch().body(), "plain");
        streams.iter_mut().for_each(assert_echoes);
        drop(streams);
        eventually(|| server.open() == 1);
        assert_eq!(closes(&client), [(CloseReason::Upgraded, 30)]);
    }

    #[test]
    fn an_upgrade_on_a_lease_takes_its_connection_and_ends_it() {
        let (server, client) = (echo_or_ok(), client());
        let lease = lease(&client, &server);
        lease.get(server.url("/login")).fetch();
        let mut stream = open(lease.get(server.url("/")).header("upgrade", "echo"));
        assert_eq!(lease.get(server.url("/")).fail().kind(), ErrorKind::ConnectionClosed);
        assert_eq!(lease.close_reason(), Some(CloseReason::Upgraded));
        drop(lease);
        assert_echoes(&mut stream);
        assert_eq!((server.accepts(), settled(&client).available), (1, 0));
    }
}
