//! Opting in to replay, and out of it.

use http::Method;
use moorline::{Client, Delivery, ErrorKind, Replay, RequestBuilder};
use moorline_tests::{Backend, Fetch, Launch, builder};

/// A request that its reused connection will die under.
fn doomed(default: Replay, method: Method) -> (Backend, Client, RequestBuilder) {
    let (backend, client) = (Backend::start(), builder().replay(default).launch());
    client.get(backend.url("/")).succeed();
    let request = client.request(method, backend.url("/stale")).body("payload");
    (backend, client, request)
}

#[test]
fn a_post_is_replayed_whole_if_it_or_its_client_opts_in() {
    for (default, own) in [(Replay::Never, Some(Replay::Always)), (Replay::Always, None)] {
        let (backend, client, request) = doomed(default, Method::POST);
        let info = own.into_iter().fold(request, RequestBuilder::replay).succeed();
        assert_eq!((info.attempts, info.reused, info.connection_id), (2, false, Some(2)));
        assert_eq!(backend.requests()[2].body, "payload");
        let counters = client.stats().counters;
        assert_eq!((counters.requests, counters.replays), (2, 1));
    }
}

#[test]
fn a_request_that_may_not_be_replayed_is_sent_once_and_its_error_names_the_setting() {
    for (default, own, method) in [
        (Replay::Idempotent, None, Method::POST),
        (Replay::Never, None, Method::PUT),
        (Replay::Always, Some(Replay::Never), Method::PUT),
    ] {
        let (backend, _client, request) = doomed(default, method);
        let error = own.into_iter().fold(request, RequestBuilder::replay).fail();
        assert_eq!(error.kind(), ErrorKind::ConnectionClosed);
        assert_eq!((error.delivery(), error.setting()), (Delivery::MaybeSent, Some("replay")));
        assert_eq!((error.info().attempts, error.info().reused), (1, true));
        assert_eq!(backend.targets(), ["/", "/stale"]);
    }
}

#[test]
fn opting_in_replays_only_once() {
    let (backend, client, _) = doomed(Replay::Always, Method::POST);
    assert_eq!(client.post(backend.url("/cut")).fail().info().attempts, 2);
    assert_eq!(backend.targets(), ["/", "/cut", "/cut"]);
}
