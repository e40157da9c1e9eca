//! What is refused inside `build` or `send`, by name and before anything is sent.

use std::time::Duration;

use moorline::{Delivery, Error, ErrorKind, Phase, RequestBuilder};
use moorline_tests::{
    Audited, Fetch, Gate, Server, arrival, audited, builder, echo_target, holding, scenario, text,
};

/// The error with which `request` is refused. Its callback must have been dropped without a call.
#[track_caller]
fn refusal(request: RequestBuilder) -> Error {
    let (sender, receiver) = std::sync::mpsc::channel();
    let error = request.send_then(move |_| sender.send(()).unwrap()).unwrap_err();
    assert_eq!(receiver.try_recv(), Err(std::sync::mpsc::TryRecvError::Disconnected));
    assert_eq!(error.delivery(), Delivery::NotSent);
    error
}

#[track_caller]
fn assert_names(error: &Error, kind: ErrorKind, word: &str) {
    assert_eq!((error.kind(), error.phase()), (kind, Phase::Prepare), "{error}");
    assert!(error.to_string().to_lowercase().contains(word), "{word:?} is not in: {error}");
}

#[test]
fn a_bad_url() {
    scenario(|| {
        let client = audited();
        for (url, word) in [
            ("http://localhost:99999/", "port"),
            ("http://localhost:port/", "port"),
            ("http://:8080/", "host"),
            ("http://", "host"),
            ("gopher://localhost/", "scheme"),
            ("localhost/page", "scheme"),
            ("", "scheme"),
            ("http://localhost/a\r\nInjected: 1", "control character"),
        ] {
            assert_names(&refusal(client.get(url)), ErrorKind::InvalidUrl, word);
        }
        // `Uri` parses this port, and then reports none.
        let uri: http::Uri = "http://localhost:99999/".parse().unwrap();
        assert_names(&client.get(uri).fail(), ErrorKind::InvalidUrl, "port");
        assert_eq!(client.stats().counters.dials, 0);
    });
}

#[test]
fn a_header_that_would_break_the_head() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        for value in ["a\r\nInjected: 1", "a\nb", "a\rb", "a\0b"] {
            let error = refusal(client.get(server.url("/")).header("x-note", value));
            assert_names(&error, ErrorKind::InvalidRequest, "x-note");
        }
        for name in ["a\r\nb", "a b", "a:", ""] {
            let error = refusal(client.get(server.url("/")).header(name, "value"));
            assert_names(&error, ErrorKind::InvalidRequest, "header's name");
        }
        assert_eq!(client.stats().counters.dials, 0);
    });
}

#[test]
fn framing_that_contradicts_the_body_or_itself() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        let post =
            |length| client.post(server.url("/")).header("content-length", length).body("four");
        for request in [
            post("3"),
            post("5"),
            post("four"),
            post("4").header("content-length", "5"),
            post("4").header("transfer-encoding", "chunked"),
        ] {
            assert_names(&refusal(request), ErrorKind::InvalidRequest, "content-length");
        }
        assert_eq!(client.stats().counters.dials, 0);
        assert_eq!(text(post("4").send()), "/");
    });
}

#[test]
fn a_zero_limit_or_timeout() {
    scenario(|| {
        for (builder, setting) in [
            (builder().io_threads(0), "io_threads"),
            (builder().max_total(0), "max_total"),
            (builder().max_per_route(0), "max_per_route"),
            (builder().max_pending(0), "max_pending"),
            (builder().http2_max_streams(0), "http2_max_streams"),
            (builder().lease_timeout(Duration::ZERO), "lease_timeout"),
            (builder().connect_timeout(Duration::ZERO), "connect_timeout"),
            (builder().read_timeout(Duration::ZERO), "read_timeout"),
        ] {
            let error = builder.build().unwrap_err();
            assert_names(&error, ErrorKind::InvalidConfig, setting);
            assert_eq!(error.setting(), Some(setting));
        }
    });
}

#[test]
fn one_request_more_than_max_pending() {
    scenario(|| {
        let gate = Gate::new();
        let server = Server::start(holding(&gate));
        let client = Audited::new(builder().max_per_route(1).max_pending(2));
        let holder = client.get(server.url("/held")).send();
        arrival(&server, "/held");
        let waiting = ["/1", "/2"].map(|target| client.get(server.url(target)).send());

        let error = refusal(client.get(server.url("/3")));
        assert_eq!((error.kind(), error.setting()), (ErrorKind::QueueFull, Some("max_pending")));
        gate.open();
        assert_eq!((text(holder), waiting.map(text)), ("/held".into(), ["/1".into(), "/2".into()]));
        assert_eq!(text(client.get(server.url("/4")).send()), "/4");
    });
}

#[test]
fn a_request_to_any_clone_after_shutdown() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        let clone = client.clone();
        client.shutdown(Duration::ZERO).unwrap();
        assert_eq!(refusal(clone.get(server.url("/"))).kind(), ErrorKind::Shutdown);
        assert_eq!(clone.get(server.url("/")).fail().kind(), ErrorKind::Shutdown);
    });
}

#[test]
fn a_zero_limit_on_one_request() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        let post = || client.post(server.url("/"));
        for (request, setting) in [
            (post().read_timeout(Duration::ZERO), "read_timeout"),
            (post().stall_timeout(Duration::ZERO), "stall_timeout"),
            (post().max_body_size(0), "max_body_size"),
        ] {
            let error = request.send().wait().unwrap_err();
            assert_eq!((error.kind(), error.setting()), (ErrorKind::InvalidConfig, Some(setting)));
        }
        assert_eq!(client.stats().counters.requests, 0);
    });
}
