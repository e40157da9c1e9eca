use crate::config::coding::ACCEPT_ENCODING;
use crate::config::{Asked, Config, DefaultHeaders, Proxy};
use crate::message::Message;
use crate::policy::draft::Draft;
use crate::policy::fields::RequestHead;
use crate::policy::history::Withheld;
use crate::policy::route::Route;
use crate::policy::tests::{Fields, bytes, config, headers, message};
use crate::wire::http1::head::{encode, encode_defaults};

const URL: &str = "http://shop.test/a?b";

fn written(message: Message, proxy: Proxy, defaults: Fields<'_>) -> (String, Asked) {
    written_without(Withheld::default(), message, proxy, defaults)
}

fn written_without(
    withheld: Withheld,
    message: Message,
    proxy: Proxy,
    defaults: Fields<'_>,
) -> (String, Asked) {
    let mut draft = Draft::new(message);
    draft.finish().unwrap();
    let headers = DefaultHeaders::new(headers(defaults)).into();
    let config = Config { headers, ..config(proxy) };
    let route = Route::new(&draft.message.url, &config.options, &config).unwrap();
    let head = RequestHead::new(&draft.message, withheld, &config.options, &route, &config);
    let mut out = Vec::new();
    let asked = encode(&mut out, &head, &encode_defaults(&config.headers));
    (String::from_utf8(out).unwrap(), asked)
}

/// The line that asks for what this build can decompress.
fn our_codings() -> String {
    ACCEPT_ENCODING.map(|codings| format!("accept-encoding: {codings}\r\n")).unwrap_or_default()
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
        format!(
            "POST /a?b HTTP/1.1\r\nhost: virtual.test\r\nx-team: 7\r\naccept: a/b\r\n\
         {}content-length: 4\r\n\r\n",
            our_codings()
        )
    );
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
    let withheld = Withheld { credentials: true, ..Withheld::default() };
    assert_eq!(
        written_without(withheld, get(URL, &fields), Proxy::none(), &fields).0,
        format!("GET /a?b HTTP/1.1\r\nhost: shop.test\r\n{}\r\n", our_codings())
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
