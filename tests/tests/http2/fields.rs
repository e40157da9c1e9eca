//! The fields of requests and responses.

use http::{HeaderMap, HeaderValue, Method};
use moorline::CloseReason;
use moorline_tests::{closes, eventually, read_all, success};

use crate::mock::Script;
use crate::mock::frame::ENABLE_PUSH;
use crate::rig::{Rig, knowing};

#[test]
fn the_url_becomes_pseudo_fields_and_push_is_off() {
    for (script, scheme) in [(Script::default(), "http"), (Script::secure(), "https")] {
        let rig = Rig::scripted(script);
        let _pending = rig.client.get(rig.origin.url("/a b?c=d#fragment")).send();
        let stream = rig.origin.take("/a%20b?c=d");
        let head = stream.record().head;
        assert_eq!(head.get(":scheme"), Some(scheme));
        assert_eq!(head.get(":authority"), Some(&*rig.origin.address().to_string()));
        assert_eq!(head.get("content-length"), None);
        assert_eq!(stream.link.with(|session| session.theirs[&ENABLE_PUSH]), 0);
    }
}

#[test]
fn a_host_header_becomes_the_authority() {
    let rig = Rig::with(knowing().default_header("host", "default.test"), Script::default());
    assert_eq!(rig.get().record().head.get(":authority"), Some("default.test"));
    let call = rig.open(Method::GET, |request| request.header("Host", "own.test:81"));
    assert_eq!(call.record().head.get(":authority"), Some("own.test:81"));
}

/// The mock server itself fails on `connection`, `keep-alive` and their like.
#[test]
fn fields_of_one_connection_are_left_out() {
    let rig = Rig::with(knowing().default_header("keep-alive", "timeout=5"), Script::default());
    let call = rig.open(Method::GET, |request| {
        let request = request.header("connection", "keep-alive, X-Hop").header("x-hop", "1");
        request.header("proxy-connection", "keep-alive").header("X-Kept", "1")
    });
    let head = call.record().head;
    assert_eq!((head.get("x-hop"), head.get("x-kept")), (None, Some("1")));
    call.serve();
}

#[test]
fn te_is_sent_only_as_trailers() {
    let rig = Rig::new();
    for (given, sent) in
        [("trailers", Some("trailers")), ("gzip, Trailers", Some("trailers")), ("gzip", None)]
    {
        let call = rig.open(Method::GET, |request| request.header("te", given));
        assert_eq!(call.record().head.get("te"), sent);
    }
}

#[test]
fn connection_close_retires_the_connection_and_spares_its_other_streams() {
    let rig = Rig::new();
    let neighbour = rig.get();
    rig.open(Method::GET, |request| request.header("connection", "close")).serve();
    assert_ne!(rig.warm(), neighbour.link);
    neighbour.serve();
    eventually(|| closes(&rig.client) == [(CloseReason::ClientDeclined, 1)]);
}

#[test]
fn secrets_are_never_indexed() {
    let mut secret = HeaderValue::from_static("default");
    secret.set_sensitive(true);
    let client = knowing()
        .default_header("x-default", secret.clone())
        .default_header("x-replaced", secret)
        .default_header("cookie", "id=1");
    let rig = Rig::with(client, Script::default());
    // The table comes to hold this very field, while it is not yet a secret.
    rig.open(Method::GET, |request| request.header("x-key", "k")).serve();

    for replaces_a_default in [false, true, false, true] {
        let call = rig.open(Method::GET, |request| {
            let request =
                request.bearer_auth("t").secret_header("x-key", "k").header("x-open", "o");
            let request = request.header("proxy-authorization", "Basic cDpw");
            if replaces_a_default { request.header("x-replaced", "own") } else { request }
        });
        let mut marked = call.record().head.never_indexed;
        marked.sort_unstable();
        assert_eq!(
            marked,
            ["authorization", "cookie", "proxy-authorization", "x-default", "x-key", "x-replaced"]
        );
        call.serve();
    }
}

#[test]
fn a_repeated_head_is_compressed() {
    let rig = Rig::new();
    let [first, second] = [(); 2].map(|()| {
        rig.open(Method::GET, |request| request.header("x-tenant", "t".repeat(200))).record().head
    });
    assert!(first.encoded.len() > 100 && second.encoded.len() < 30, "{second:?}");
}

#[test]
fn response_fields_and_trailers_keep_their_values_and_order() {
    let rig = Rig::new();
    let (pending, stream) = rig.open_by(Method::GET, |request| request.send_streaming());
    stream.head(
        200,
        &[("set-cookie", "a=1"), ("x-empty", ""), ("set-cookie", "b=2"), ("x-text", "é")],
    );
    stream.data("body");
    stream.trailers(&[("grpc-status", "0"), ("x-list", "1"), ("x-list", "2")]);

    let (head, mut body) = success(pending).into_parts();
    assert_eq!(Vec::from_iter(head.headers.get_all("set-cookie")), ["a=1", "b=2"]);
    assert_eq!((head.headers.len(), head.headers["x-text"].as_bytes()), (4, "é".as_bytes()));
    assert_eq!(head.headers["x-empty"], "");
    assert_eq!(read_all(&mut body).0, b"body");
    let trailers: &HeaderMap = body.trailers().unwrap();
    assert_eq!(trailers["grpc-status"], "0");
    assert_eq!(Vec::from_iter(trailers.get_all("x-list")), ["1", "2"]);
}

#[test]
fn trailers_end_a_collected_response_and_stay_out_of_its_head() {
    let rig = Rig::new();
    for body in ["", "message"] {
        let call = rig.post(5);
        call.head(200, &[("content-length", &body.len().to_string())]);
        call.data(body);
        call.link.sync();
        call.trailers(&[("grpc-status", "0")]);
        let response = rig.succeeds(call);
        assert!(!response.headers().contains_key("grpc-status"));
    }
}
