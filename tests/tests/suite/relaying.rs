//! What a proxy needs to pass a request and its response on as they came.

use std::sync::mpsc;

use moorline::{ResponseExt, Upload};
use moorline_tests::{
    Fetch, Launch, Protocol, Report, Server, builder, echo, last_request, ok, success,
};

fn names(server: &Server) -> Vec<String> {
    let mut names = Vec::from_iter(last_request(server).headers.keys().map(ToString::to_string));
    names.sort();
    names
}

#[test]
fn without_the_standard_headers_a_request_has_only_what_was_set() {
    let server = echo();
    let client =
        builder().standard_headers(false).lane("usual", |it| it.standard_headers(true)).launch();
    client.get(server.url("/")).succeed();
    assert_eq!(names(&server), ["host"]);
    client.post(server.url("/")).header("accept", "text/csv").body("rope").succeed();
    assert_eq!(names(&server), ["accept", "content-length", "host"]);
    client.lane("usual").get(server.url("/")).succeed();
    assert_eq!(last_request(&server).header("accept"), Some("*/*"));
}

#[test]
fn a_lane_without_the_standard_headers_keeps_those_that_its_client_has_set() {
    let server = echo();
    let client =
        builder().user_agent("hop/1").lane("bare", |it| it.standard_headers(false)).launch();
    client.lane("bare").get(server.url("/")).succeed();
    assert_eq!(names(&server), ["host", "user-agent"]);
}

#[test]
fn early_hints_can_be_read_before_the_response() {
    let link = "</style.css>; rel=preload";
    let server = Server::replying(move |_| ok("page").after_hints(&[("Link", link)]));
    let (sender, receiver) = mpsc::channel();
    let client = builder()
        .on_interim(move |_, head| {
            _ = sender.send((head.status().as_u16(), head.header("link").map(<[u8]>::to_vec)));
        })
        .launch();
    let response = client.get(server.url("/")).fetch();
    assert_eq!(Report(receiver).get(), (103, Some(link.into())));
    assert!(!response.headers().contains_key("link"));
    assert_eq!(response.reason(), Protocol::either(Some(&b"OK"[..]), None));
}

mod http1 {
    use super::*;

    #[test]
    fn names_can_go_out_in_title_case_and_nothing_else_changes() {
        let server = Server::start(|mut peer| {
            let request = peer.head()?;
            let mut rest = Vec::new();
            while !rest.ends_with(b"\r\n\r\n") {
                let mut byte = [0];
                std::io::Read::read_exact(&mut peer, &mut byte)?;
                rest.extend(byte);
            }
            peer.ok([request.head.as_bytes(), &rest].concat())
        });
        let client = builder()
            .title_case_headers(true)
            .standard_headers(false)
            .default_header("x-by-default", "a-b: c")
            .launch();
        let (sender, upload) = Upload::channel(None);
        let pending = client.post(server.url("/a-b")).header("soapaction", "d").body(upload).send();
        let trailer = ("x-check-sum".parse().unwrap(), "e-f".parse().unwrap());
        sender.finish_with_trailers(http::HeaderMap::from_iter([trailer]));

        let expected = format!(
            "POST /a-b HTTP/1.1\r\nHost: {}\r\nX-By-Default: a-b: c\r\nSoapaction: d\r\n\
             Transfer-Encoding: chunked\r\n\r\n0\r\nX-Check-Sum: e-f\r\n\r\n",
            server.address()
        );
        assert_eq!(success(pending).text().unwrap(), expected);
    }

    #[test]
    fn a_proxy_is_asked_for_a_tunnel_in_title_case_too() {
        let proxy = moorline_tests::proxy();
        let through = moorline::Proxy::all(&proxy.url("")).unwrap();
        let client = builder().title_case_headers(true).proxy(through).launch();
        client.get("https://origin.test/").succeed();
        assert!(proxy.requests()[0].head.contains("\r\nUser-Agent: "));
    }

    #[test]
    fn the_reason_phrase_is_the_one_that_came() {
        let cases: [(&[u8], &[u8]); 8] = [
            (b"HTTP/1.1 200 OK\r", b"OK"),
            (b"HTTP/1.1 200 OK, but late\r", b"OK, but late"),
            (b"HTTP/1.1 404 Not Found\r", b"Not Found"),
            (b"HTTP/1.0 404 N\xe3o encontrado\r", b"N\xe3o encontrado"),
            (b"HTTP/1.1 200 \r", b""),
            (b"HTTP/1.1 200", b""),
            (b"\r\nHTTP/1.1  599  Own  Words\r", b"Own  Words"),
            (b"HTTP/1.1 599\r", b""),
        ];
        let server = Server::replying(move |request| {
            let (line, _) = cases[request.target[1..].parse::<usize>().unwrap()];
            [line, b"\nContent-Length: 0\r\n\r\n"].concat()
        });
        let (sender, receiver) = mpsc::channel();
        let client =
            builder().on_head(move |_, it| _ = sender.send(it.reason().map(Vec::from))).launch();
        for (index, (_, reason)) in cases.into_iter().enumerate() {
            let request = || client.get(server.url(&format!("/{index}")));
            assert_eq!(request().fetch().reason(), Some(reason));
            assert_eq!(success(request().send_streaming()).reason(), Some(reason));
            assert_eq!(Vec::from_iter(receiver.try_iter().flatten()), [reason; 2]);
        }
    }
}
