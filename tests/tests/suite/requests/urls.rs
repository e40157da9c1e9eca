//! URLs as people type them, and the bytes that they come to.

use http::Uri;
use moorline::{Delivery, ErrorKind, Phase, ResponseExt, Url};
use moorline_tests::{Fetch, Server, client, echo, http_and_https, last_request, ok, response};

#[test]
fn what_may_have_been_signed_goes_out_untouched() {
    let (server, client) = (echo(), client());
    for target in [
        "/a%2fb%2Fc/%7Euser/%41",
        "//double//slash/./dot/../dots",
        "/Mixed/CASE;v=1,2/@:!$&'()*+=~",
        "/?b=2&a=1&a=&flag&&sig=x%2By+z%3D==",
        "/?",
        "/?next=http://user@other.test/?a=b",
        "/{index}/a|b?filter[name]=x^y",
    ] {
        let url = server.url(target);
        client.get(&url).fetch();
        client.get(url.parse::<Url>().unwrap()).fetch();
        client.get(url.parse::<Uri>().unwrap()).fetch();
        assert!(server.targets().iter().rev().take(3).all(|sent| sent == target), "{target}");
    }
}

#[test]
fn an_ipv6_literal_is_dialled_with_and_without_tls() {
    for server in http_and_https() {
        let server = server.at("[::1]:0".parse().unwrap()).replying(|_| ok(""));
        client().get(server.url("")).fetch();
        assert_eq!(
            last_request(&server).header("host"),
            Some(&*format!("[::1]:{}", server.port()))
        );
    }
}

#[test]
fn a_user_and_password_become_basic_authentication_and_are_never_shown() {
    let (server, client) = (Server::replying(|_| response(401, &[], "")), client());
    let url = server.url_at("me%40corp:hunter2%2F@127.0.0.1", "/");
    let request = client.get(&url);
    let mut shown = format!("{request:?}");
    let answer = request.fetch();
    assert_eq!(
        last_request(&server).header("authorization"),
        Some("Basic bWVAY29ycDpodW50ZXIyLw==")
    );
    assert_eq!(answer.info().url.as_ref().unwrap().as_str(), server.url("/"));

    shown += &format!("{answer:?} {:?}", answer.info());
    let error = answer.error_for_status().unwrap_err();
    shown += &format!("{error} {error:?} {:?}", client.snapshot());
    assert!(!shown.contains("hunter2") && !shown.contains("bWVAY29y"), "{shown}");

    client.get(&url).bearer_auth("wins").fetch();
    assert_eq!(
        Vec::from_iter(last_request(&server).headers.get_all("authorization")),
        ["Bearer wins"]
    );
}

#[test]
fn a_bad_url_is_refused_at_send_with_its_reason() {
    let (server, client) = (echo(), client());
    for (typed, reason) in [
        (format!("{}/path", server.address()), "no scheme"),
        #[cfg(not(feature = "idna"))]
        (server.url_at("bücher.test", "/"), "`idna` feature"),
        (server.url("/a HTTP/1.1\r\nX-Injected: 1"), "control character"),
    ] {
        let error = client.get(typed).send_then(|_| panic!("it was admitted")).unwrap_err();
        assert_eq!(
            (error.kind(), error.phase(), error.delivery()),
            (ErrorKind::InvalidUrl, Phase::Prepare, Delivery::NotSent)
        );
        assert!(error.to_string().contains(reason), "{error}");
    }
    assert_eq!(client.stats().counters.dials, 0);
}

mod http1 {
    use super::*;

    fn request_line(server: &Server) -> String {
        last_request(server).head.lines().next().unwrap().to_owned()
    }

    #[test]
    fn what_cannot_be_sent_is_encoded_or_dropped() {
        let (server, client) = (echo(), client());
        for (typed, sent) in [
            ("", "/"),
            ("?q=1", "/?q=1"),
            ("#top", "/"),
            ("/page?q=1#top?not=query", "/page?q=1"),
            ("/my file.txt?name=a b", "/my%20file.txt?name=a%20b"),
            ("/café/日本?q=ü🦀", "/caf%C3%A9/%E6%97%A5%E6%9C%AC?q=%C3%BC%F0%9F%A6%80"),
            ("/100%?off=5%&x=%zz", "/100%25?off=5%25&x=%25zz"),
            ("/<a>?q=\"b\"", "/%3Ca%3E?q=%22b%22"),
            ("/half%20done yet", "/half%20done%20yet"),
        ] {
            client.get(server.url(typed)).fetch();
            assert_eq!(request_line(&server), format!("GET {sent} HTTP/1.1"));
        }
    }

    #[test]
    fn white_space_and_letter_case_make_no_new_route() {
        let (server, client) = (echo(), client());
        let port = server.port();
        for typed in [
            format!("http://origin.test:{port}/Path"),
            format!(" \thttp://origin.test:{port}/Path\r\n"),
            format!("\u{a0}HTTP://ORIGIN.Test:{port}/Path "),
        ] {
            client.get(typed).fetch();
            assert_eq!(request_line(&server), "GET /Path HTTP/1.1");
            assert_eq!(last_request(&server).header("host"), Some(&*format!("origin.test:{port}")));
        }
        assert_eq!(server.accepts(), 1);
    }
}

#[test]
#[cfg(feature = "url")]
fn a_url_of_the_url_crate_is_taken_whole_with_its_login() {
    use moorline_tests::{Launch, builder};

    let (server, base) = (echo(), echo());
    let mut url = url::Url::parse(&server.url("/a b?q#fragment")).unwrap();
    url.set_username("me").and(url.set_password(Some("p@ss/word"))).unwrap();
    let client = builder().base_url(base.url("/v2/")).launch();
    client.get(&url).fetch();
    client.get(url).fetch();
    assert_eq!(server.targets(), ["/a%20b?q"; 2]);
    let login = server.requests()[0].header("authorization").map(str::to_owned);
    assert_eq!(login.unwrap(), "Basic bWU6cEBzcy93b3Jk");
}
