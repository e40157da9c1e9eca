//! Whether the connection can serve another request, and on what terms (RFC 9112 9.3).

use std::time::Duration;

use moorline_http1::{KeepAlive, NoReuse, RequestKind};

use crate::feed::*;

#[test]
fn http_11_persists_unless_any_connection_option_is_close() {
    for (fields, expected) in [
        ("A: close", KEPT),
        ("Connection: closed, not-close", KEPT),
        ("Connection: close", Err(NoReuse::ConnectionClose)),
        ("connection: Keep-Alive ,, CLOSE", Err(NoReuse::ConnectionClose)),
        ("Connection: close\r\nConnection: keep-alive", Err(NoReuse::ConnectionClose)),
    ] {
        assert_eq!(verdict("1.1 200", fields), expected, "{fields}");
    }
}

#[test]
fn http_10_persists_only_if_it_says_so() {
    assert_eq!(verdict("1.0 200", "Keep-Alive: timeout=5"), Err(NoReuse::Http10));
    assert_eq!(verdict("1.0 200", "Connection: Keep-Alive"), KEPT);
}

#[test]
fn an_error_status_does_not_end_the_connection() {
    assert_eq!(verdict("1.1 500", "A: b"), KEPT);
}

#[test]
fn a_body_that_ends_with_the_stream_ends_the_connection() {
    assert_eq!(head(ok("Connection: keep-alive", "x")).reuse, Err(NoReuse::BodyUntilClose));
}

#[test]
fn a_tunnel_or_another_protocol_is_not_reused() {
    assert_eq!(verdict("1.1 101", "Upgrade: websocket"), Err(NoReuse::LeftHttp));
    let tunnel = accept_for(RequestKind::Connect, ok("A: b", ""));
    assert_eq!(tunnel.head.unwrap().reuse, Err(NoReuse::LeftHttp));
}

#[test]
fn a_response_that_another_reader_might_end_elsewhere_is_read_but_ends_the_connection() {
    let chunks = "2\r\nhi\r\n0\r\n\r\n";
    for (wire, body) in [
        (ok("Content-Length: 3\r\nTransfer-Encoding: chunked", chunks), "hi"),
        (ok("Transfer-Encoding: chunked\r\nContent-Length: junk", chunks), "hi"),
        (ok("Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked", chunks), "hi"),
        (ok("Transfer-Encoding: chunked, Chunked", chunks), "hi"),
        (ok("Transfer-Encoding: identity\r\nContent-Length: 2", "hi"), "hi"),
        (chunked(chunks).replace("1.1 200 OK", "1.0 200 OK\r\nConnection: keep-alive"), "hi"),
        ("HTTP/1.1 204 X\r\nContent-Length: 2\r\n\r\n".into(), ""),
        ("HTTP/1.1 204 X\r\nTransfer-Encoding: chunked\r\n\r\n".into(), ""),
    ] {
        let response = accept(&wire);
        assert_eq!(response.body, body.as_bytes());
        assert_eq!(response.head.unwrap().reuse, Err(NoReuse::AmbiguousFraming), "{wire}");
    }
}

#[test]
fn a_length_that_describes_another_response_does_not_end_the_connection() {
    assert_eq!(verdict("1.1 204", "A: b"), KEPT);
    assert_eq!(head("HTTP/1.1 304 X\r\nContent-Length: 9\r\n\r\n").reuse, KEPT);
    assert_eq!(accept_for(RequestKind::Head, chunked("")).head.unwrap().reuse, KEPT);
}

#[test]
fn keep_alive_terms_are_read_leniently_and_the_lowest_wins() {
    for (value, timeout, max) in [
        ("timeout=5, max=100", Some(5), Some(100)),
        ("MAX = 3;Timeout=\"7\"", Some(7), Some(3)),
        ("timeout=9, max=1, timeout=4\r\nKeep-Alive: timeout=6, max=2", Some(4), Some(1)),
        ("timeout=18446744073709551615", Some(u64::MAX), None),
        ("timeout=18446744073709551616, max=2", None, Some(2)),
        ("timeout=-1, max=+1, timeout=soon, timeout=, timeout=\", max, other=0, 300", None, None),
    ] {
        let terms = KeepAlive { timeout: timeout.map(Duration::from_secs), max };
        assert_eq!(verdict("1.1 200", &format!("Keep-Alive: {value}")), Ok(terms), "{value}");
    }
}

#[test]
fn keep_alive_terms_of_zero_end_the_connection() {
    for field in ["Keep-Alive: timeout=0, max=5", "Keep-Alive: timeout=5, max=0"] {
        assert_eq!(verdict("1.1 200", field), Err(NoReuse::KeepAliveSpent));
    }
}

fn verdict(version_and_status: &str, fields: &str) -> Result<KeepAlive, NoReuse> {
    head(format!("HTTP/{version_and_status} X\r\n{fields}\r\nContent-Length: 0\r\n\r\n")).reuse
}

const KEPT: Result<KeepAlive, NoReuse> = Ok(KeepAlive { timeout: None, max: None });
