//! Responses that are delivered whole: their limits, and the helpers on them.

use moorline::{Delivery, Error, ErrorKind, ResponseExt};
use moorline_tests::{
    Audited, Fetch, Server, audited, beginning, builder, client, in_pieces, ok, response, scenario,
    text,
};

fn text_of(content_type: &'static str, body: &'static [u8]) -> Result<String, Error> {
    let server = Server::replying(move |_| response(200, &[("Content-Type", content_type)], body));
    client().get(server.url("/")).fetch().text()
}

#[test]
fn a_status_from_400_up_is_an_error_and_only_when_asked() {
    let server =
        Server::replying(|request| response(request.target[1..4].parse().unwrap(), &[], ""));
    let client = client();
    let fetch = |status: u16| client.get(server.url(&format!("/{status}?key=hunter2"))).fetch();
    for status in [200, 304, 399] {
        assert_eq!(fetch(status).error_for_status().unwrap().status(), status);
    }
    for status in [400, 404, 500, 599, 600, 999] {
        let error = fetch(status).error_for_status().unwrap_err();
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::Status, Delivery::ResponseBegun));
        assert_eq!((error.status().unwrap().as_u16(), error.host()), (status, Some("127.0.0.1")));
        let shown = error.to_string();
        assert!(shown.contains(&status.to_string()) && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn text_is_in_the_named_charset_or_else_utf_8() {
    let cases: [(_, &[u8]); 12] = [
        ("text/plain", b"caf\xc3\xa9"),
        ("text/plain", b"\xef\xbb\xbfcaf\xc3\xa9"),
        ("", b"caf\xc3\xa9"),
        ("text/plain; charset=utf8mb4", b"caf\xc3\xa9"),
        ("text/plain; charset=ISO-8859-1", b"caf\xe9"),
        ("text/plain;Charset=\"windows-1252\"", b"caf\xe9"),
        ("text/plain; format=flowed; charset=latin1", b"caf\xe9"),
        ("text/plain; charset=latin1;", b"caf\xe9"),
        // RFC 9110 5.6.6 allows white space on both sides of a semicolon.
        ("text/plain ; charset=latin1", b"caf\xe9"),
        ("text/plain;\tcharset=latin1 ; format=flowed", b"caf\xe9"),
        ("text/plain; charset=utf-16le", b"c\0a\0f\0\xe9\0"),
        ("text/plain; charset=utf-16", b"\xfe\xff\0c\0a\0f\0\xe9"),
    ];
    let is_misread = |&(label, body): &_| !text_of(label, body).is_ok_and(|text| text == "café");
    let misread = Vec::from_iter(cases.into_iter().filter(is_misread).map(|(label, _)| label));
    assert!(misread.is_empty(), "{misread:#?}");
}

#[test]
fn bytes_that_are_not_text_are_an_error() {
    let error = text_of("text/plain", b"caf\xe9").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Decode);
    assert!(error.to_string().contains("UTF-8"), "{error}");
}

#[test]
fn a_coding_that_we_cannot_undo_is_delivered_with_its_header() {
    let server = Server::replying(|_| response(200, &[("Content-Encoding", "compress")], "as is"));
    let response = client().get(server.url("/")).fetch();
    assert_eq!(response.body(), "as is");
    assert_eq!(response.headers()["content-encoding"], "compress");
}

#[test]
fn an_errors_body_can_still_be_read_even_if_it_is_not_valid_text() {
    let server = Server::replying(|_| response(422, &[], b"no caf\xe9"));
    let response = client().get(server.url("/")).fetch();
    assert_eq!(response.error_for_status_ref().unwrap_err().status().unwrap(), 422);
    assert_eq!(response.text_lossy(), "no caf\u{fffd}");
}

#[test]
fn an_error_status_is_a_response_with_all_its_headers() {
    scenario(|| {
        let server = Server::replying(|request| {
            response(
                request.target[1..].parse().unwrap(),
                &[("Via", "one"), ("Via", "two")],
                "sorry",
            )
        });
        let client = audited();
        for status in [404, 503] {
            let answer = client.get(server.url(&format!("/{status}"))).fetch();
            assert_eq!((answer.status().as_u16(), &answer.body()[..]), (status, &b"sorry"[..]));
            assert_eq!(Vec::from_iter(answer.headers().get_all("via")), ["one", "two"]);
        }
    });
}

#[test]
fn a_kept_response_is_not_overwritten_by_later_ones() {
    scenario(|| {
        let server = Server::replying(|it| response(200, &[("Target", &it.target)], &it.target));
        let client = Audited::new(builder().io_threads(1));
        let targets = Vec::from_iter((10..60).map(|number| format!("/{number}")));
        let headers = Vec::from_iter(targets.iter().map(|target| {
            // The rest of the response is dropped, which invites the reuse of its memory.
            client.get(server.url(target)).fetch().headers()["target"].clone()
        }));
        assert_eq!(headers, targets);
    });
}

#[test]
fn a_claimed_length_is_not_allocated() {
    scenario(|| {
        let server = Server::start(|mut peer| {
            peer.request()?;
            peer.send(beginning(1 << 60, "short"))
        });
        let client = audited();
        let by_default = client.get(server.url("/")).fail();
        let unlimited = client.get(server.url("/")).max_body_size(u64::MAX).fail();
        assert_eq!(
            (by_default.kind(), unlimited.kind()),
            (ErrorKind::BodyTooLarge, ErrorKind::ConnectionClosed)
        );
    });
}

#[test]
fn a_body_may_be_as_large_as_its_limit_and_no_larger() {
    scenario(|| {
        for reply in [ok("abcde"), in_pieces(200, &[], ["abc", "de"])] {
            let (server, client) = (Server::replying(move |_| reply.clone()), audited());
            assert_eq!(text(client.get(server.url("/")).max_body_size(5).send()), "abcde");
            let error = client.get(server.url("/")).max_body_size(4).fail();
            assert_eq!(
                (error.kind(), error.setting()),
                (ErrorKind::BodyTooLarge, Some("max_body_size"))
            );
        }
    });
}

mod http1 {
    use super::*;

    #[test]
    fn a_head_may_have_1024_fields_and_256_kib() {
        scenario(|| {
            let fields = |count: usize| response(200, &vec![("A", "b"); count - 1], "");
            let bytes = |size: usize| {
                let padding = size - response(200, &[("A", "")], "").http1().len();
                response(200, &[("A", &"b".repeat(padding))], "")
            };
            for (largest, too_large) in
                [(fields(1024), fields(1025)), (bytes(256 << 10), bytes((256 << 10) + 1))]
            {
                let server = Server::replying(move |it| [&largest, &too_large][it.earlier].clone());
                let client = audited();
                client.get(server.url("/")).fetch();
                assert_eq!(client.get(server.url("/")).fail().kind(), ErrorKind::Protocol);
            }
        });
    }
}
