use moorline_http1::encode::BodyFraming::{self, Chunked, Length};

use super::{Fields, bytes, config, headers, message, stream};
use crate::config::Proxy;
use crate::message::{Error, ErrorKind, Message, Payload};
use crate::policy::request_head::{Asked, DefaultHeaders, finish, write};
use crate::policy::route::Route;

const URL: &str = "http://shop.test/a?b";

fn framing(method: &str, fields: Fields<'_>, body: Payload) -> Result<BodyFraming, Error> {
    let mut message = message(method, URL, fields, body);
    finish(&mut message, &Proxy::none()).map(|()| message.framing)
}

/// The head, from a build that can undo gzip.
pub(super) fn written(mut message: Message, proxy: Proxy, defaults: Fields<'_>) -> (String, Asked) {
    finish(&mut message, &proxy).unwrap();
    let (config, mut out) = (config(proxy), Vec::new());
    let route = Route::new(&message.url, &config.options, &config).unwrap();
    let asked =
        write(&mut out, &message, &route, &DefaultHeaders::new(headers(defaults)), Some("gzip"));
    (String::from_utf8(out).unwrap(), asked)
}

fn get(url: &str, fields: Fields<'_>) -> Message {
    message("GET", url, fields, bytes(""))
}

fn values<'a>(head: &'a str, name: &str) -> Vec<&'a str> {
    head.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).collect()
}

#[test]
fn host_comes_first_and_the_framing_last_and_each_once() {
    let fields = [("content-length", "4"), ("accept", "a/b"), ("host", "virtual.test")];
    let post = message("POST", URL, &fields, bytes("body"));
    assert_eq!(
        written(post, Proxy::none(), &[("host", "default.test"), ("x-team", "7")]).0,
        "POST /a?b HTTP/1.1\r\nhost: virtual.test\r\nx-team: 7\r\naccept: a/b\r\n\
         accept-encoding: gzip\r\ncontent-length: 4\r\n\r\n"
    );
}

#[test]
fn an_empty_body_has_a_length_only_where_servers_expect_one() {
    for method in ["POST", "PUT", "PATCH"] {
        assert_eq!(framing(method, &[], bytes("")).unwrap(), Length(0));
    }
    for method in ["GET", "HEAD", "DELETE", "OPTIONS"] {
        assert_eq!(framing(method, &[], bytes("")).unwrap(), BodyFraming::None);
    }
}

#[test]
fn the_body_gives_the_framing_unless_a_header_does() {
    for (fields, body, expected) in [
        (&[][..], bytes("body"), Length(4)),
        (&[], stream(Some(9)), Length(9)),
        (&[], stream(None), Chunked),
        (&[("content-length", "0")], bytes(""), Length(0)),
        (&[("content-length", "9"), ("content-length", "9")], stream(None), Length(9)),
        (&[("transfer-encoding", " Chunked")], bytes("body"), Chunked),
    ] {
        assert_eq!(framing("DELETE", fields, body).unwrap(), expected);
    }
}

#[test]
fn a_request_that_contradicts_itself_is_refused() {
    for fields in [
        &[("content-length", "5")][..],
        &[("content-length", "-4")],
        &[("content-length", "4, 4")],
        &[("content-length", "4"), ("content-length", "5")],
        &[("content-length", "4"), ("transfer-encoding", "chunked")],
        &[("transfer-encoding", "gzip, chunked")],
        &[("host", "a.test"), ("host", "b.test")],
    ] {
        let error = framing("POST", fields, bytes("body")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidRequest, "{fields:?}");
    }
}

#[test]
fn connect_names_the_host_and_port_alone() {
    let (head, _) = written(message("CONNECT", URL, &[], bytes("")), Proxy::none(), &[]);
    assert!(head.starts_with("CONNECT shop.test:80 HTTP/1.1\r\n"), "{head}");
}

#[test]
fn close_and_continue_are_noticed_in_any_case_and_in_lists() {
    for (field, expected) in [
        (("connection", "TE, Close"), (true, false)),
        (("connection", "closed"), (false, false)),
        (("expect", "100-Continue"), (false, true)),
    ] {
        for (own, defaults) in [(&[field][..], &[][..]), (&[], &[field])] {
            let put = message("PUT", URL, own, bytes("body"));
            let (_, asked) = written(put, Proxy::none(), defaults);
            assert_eq!((asked.close, asked.wait_for_continue), expected);
        }
    }
}

#[test]
fn our_codings_give_way_to_the_callers_and_to_a_range() {
    for (field, expected) in
        [(("accept-encoding", "br"), &["br"][..]), (("range", "bytes=1-"), &[])]
    {
        let (head, _) = written(get(URL, &[field]), Proxy::none(), &[]);
        assert_eq!(values(&head, "accept-encoding"), expected);
    }
}

#[test]
fn off_the_origin_no_default_stands_in_for_a_stripped_credential() {
    let fields = [("authorization", "a"), ("cookie", "b"), ("host", "virtual.test")];
    let message = Message { left_origin: true, ..get(URL, &fields) };
    assert_eq!(
        written(message, Proxy::none(), &fields).0,
        "GET /a?b HTTP/1.1\r\nhost: shop.test\r\naccept-encoding: gzip\r\n\r\n"
    );
}

#[test]
fn a_proxy_gets_one_set_of_credentials_and_a_tunnel_none() {
    for (url, proxy, expected) in [
        (URL, "proxy.test", &["Own"][..]),
        (URL, "a:b@proxy.test", &["Basic YTpi"]),
        ("https://shop.test", "proxy.test", &[]),
        ("https://shop.test", "a:b@proxy.test", &[]),
    ] {
        let request = get(url, &[("proxy-authorization", "Own")]);
        let (head, _) = written(request, Proxy::all(proxy).unwrap(), &[]);
        assert_eq!(values(&head, "proxy-authorization"), expected);
    }
}

#[test]
fn an_origin_that_is_excepted_from_the_proxy_gets_no_proxy_credentials() {
    let proxy = Proxy::all("proxy.test").unwrap().except("shop.test");
    let (head, _) = written(get(URL, &[]), proxy, &[("proxy-authorization", "Own")]);
    assert_eq!(values(&head, "proxy-authorization"), [""; 0]);
}

/// Gateways that check identity read it, and are origins to us.
#[test]
fn with_no_proxy_set_the_callers_proxy_authorization_is_just_a_header() {
    let (head, _) = written(get(URL, &[("proxy-authorization", "Own")]), Proxy::none(), &[]);
    assert_eq!(values(&head, "proxy-authorization"), ["Own"]);
}
