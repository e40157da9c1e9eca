//! Which redirects are followed, and with what.

use http::Method;
use moorline::{Delivery, ErrorKind, Replay, ResponseExt, Upload};
use moorline_tests::{
    Fetch, KIB, Launch, MIB, Refusing, Server, assert_same, beginning, block_on, builder, client,
    echo, https, last_request, ms, noise, ok, read_all, redirect, redirect_as_asked, response,
    scenario, settled,
};

fn server() -> Server {
    Server::replying(redirect_as_asked)
}

#[test]
fn each_status_keeps_or_drops_the_method_and_the_body() {
    let (server, client) = (server(), client());
    for (status, sent, expected) in [
        (301, Method::POST, Method::GET),
        (302, Method::POST, Method::GET),
        (303, Method::POST, Method::GET),
        (303, Method::PUT, Method::GET),
        (301, Method::PUT, Method::PUT),
        (302, Method::DELETE, Method::DELETE),
        (307, Method::POST, Method::POST),
        (308, Method::PATCH, Method::PATCH),
    ] {
        let request = client.request(sent, server.url(&format!("/{status}?/end")));
        assert_eq!(request.header("X-Trace", "7").form([("a", "b")]).fetch().body(), "arrived");

        let (last, kept) = (last_request(&server), expected != Method::GET);
        assert_eq!((&last.method, last.header("x-trace")), (&expected, Some("7")), "{status}");
        assert_eq!(last.body, if kept { "a=b" } else { "" });
        for name in ["content-type", "content-length"] {
            assert_eq!(last.header(name).is_some(), kept, "{name} after {status}");
        }
    }
    assert_eq!(server.accepts(), 1, "a redirect's body is drained");
}

#[test]
fn a_default_content_type_goes_with_the_body_too() {
    let server = server();
    let client = builder().default_header("Content-Encoding", "gzip");
    let client = client.default_header("Content-Type", "application/json").launch();
    client.post(server.url("/303?/end")).body("{}").fetch();
    let last = last_request(&server);
    assert_eq!((last.header("content-type"), last.header("content-encoding")), (None, None));
}

#[test]
fn a_streamed_response_is_the_last_one_and_tells_its_url() {
    let (first, second) = (server(), server());
    let url = first.url(&format!("/301?//{}/end", second.address()));
    let mut response = block_on(client().get(url).send_streaming()).unwrap();
    assert_eq!(response.info().url.as_ref().unwrap().as_str(), second.url("/end"));
    assert_eq!(read_all(response.body_mut()).0, b"arrived");
}

#[test]
fn redirects_can_be_turned_off_and_on_again_for_one_request() {
    let (server, client) = (server(), builder().max_redirects(0).launch());
    let response = client.get(server.url("/302?/end")).fetch();
    assert_eq!((response.status().as_u16(), &response.body()[..]), (302, &b"moved"[..]));
    assert_eq!(response.headers()["location"], "/end");
    assert_eq!(client.get(server.url("/302?/end")).max_redirects(1).fetch().body(), "arrived");
}

#[test]
fn ten_redirects_are_followed_and_an_eleventh_is_an_error() {
    let (server, client) = (server(), builder().max_total(1).launch());
    let chain = |hops| server.url(&("/302?".repeat(hops) + "/end"));
    assert_eq!(client.get(chain(10)).fetch().info().redirects, 10);

    let error = client.get(chain(11)).fail();
    assert_eq!((error.kind(), error.setting()), (ErrorKind::Redirect, Some("max_redirects")));
    assert_eq!(server.requests().len(), 22);
    settled(&client);
}

#[test]
fn other_statuses_and_a_missing_location_are_the_response() {
    let (server, client) = (server(), client());
    for status in [201, 300, 305, 401] {
        assert_eq!(client.get(server.url(&format!("/{status}?/end"))).fetch().status(), status);
    }
    let nowhere = Server::replying(|_| response(301, &[], "wrong region"));
    assert_eq!(client.get(nowhere.url("/")).fetch().body(), "wrong region");
}

#[test]
fn a_location_that_is_not_http_is_an_error() {
    let (server, target) = (server(), echo());
    let error = client().get(server.url(&format!("/302?ftp://{}/", target.address()))).fail();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Redirect, Delivery::ResponseBegun));
    assert_eq!(target.accepts(), 0);
}

#[test]
fn a_redirect_may_lead_to_https_and_never_back() {
    let plain = server();
    let secure = https().replying(redirect_as_asked);
    let upgrade = plain.url(&format!("/301?{}", secure.url("/end")));
    assert_eq!(client().get(upgrade).fetch().body(), "arrived");

    let downgrade = secure.url(&format!("/301?{}", plain.url("/end")));
    assert_eq!(client().get(downgrade).fail().kind(), ErrorKind::Redirect);
    assert_eq!(plain.requests().len(), 1);
}

#[test]
fn a_redirect_that_needs_a_spent_body_is_the_response() {
    let (server, client) = (server(), client());
    let post = |path| client.post(server.url(path)).body(Upload::from_reader(&b"once"[..], None));
    let response = post("/307?/end").fetch();
    assert_eq!((response.status().as_u16(), &response.body()[..]), (307, &b"moved"[..]));
    assert_eq!(post("/303?/end").fetch().body(), "arrived");
    assert_eq!(last_request(&server).header("transfer-encoding"), None);
}

/// This is how object stores send an upload to the right node.
#[test]
fn a_stream_that_expect_held_back_follows_a_307() {
    let server = Server::start(|mut peer| {
        let mut request = peer.head()?;
        if request.target == "/" {
            return peer.send(redirect(307, "/node"));
        }
        peer.interim(100)?;
        peer.read_body(&mut request)?;
        peer.ok(&request.body)
    });
    let upload = Upload::from_reader(&b"once"[..], Some(4));
    assert_eq!(client().put(server.url("/")).expect_continue().body(upload).fetch().body(), "once");
}

#[test]
fn a_large_body_that_is_redirected_half_way_is_sent_again_whole() {
    let target = echo();
    let location = target.url("/");
    let first = Server::builder().receive_buffer(64 * KIB).start(move |mut peer| {
        peer.head()?;
        peer.send(redirect(308, &location))?;
        peer.stall()
    });
    let client = builder().send_buffer_size(64 * KIB).launch();
    assert_same(client.put(first.url("/")).body(noise(2 * MIB)).fetch().body(), &noise(2 * MIB));
}

#[test]
fn all_hops_share_one_deadline() {
    scenario(|| {
        let server = Server::start(|mut peer| {
            loop {
                peer.request()?;
                peer.delay(ms(100))?;
                peer.send(redirect(302, "/again"))?;
            }
        });
        let client = client();
        assert_eq!(client.get(server.url("/")).timeout(ms(350)).fail().kind(), ErrorKind::Timeout);
        assert!(server.requests().len() <= 4);
        settled(&client);
    });
}

#[test]
fn a_post_whose_redirect_is_refused_was_sent() {
    scenario(|| {
        let (server, refusing, client) = (server(), Refusing::new(), client());
        let url = server.url(&format!("/303?{}", refusing.url("/receipt")));
        let error = client.post(url).body("pay").fail();
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::Connect, Delivery::ResponseBegun));
        assert_eq!(error.info().url.as_ref().unwrap().as_str(), refusing.url("/receipt"));
        settled(&client);
    });
}

#[test]
fn under_never_a_redirect_repeats_no_request_that_is_not_idempotent() {
    for (method, status, expected) in [
        (Method::POST, 307, 307),
        (Method::POST, 308, 308),
        (Method::PATCH, 301, 301),
        (Method::PATCH, 302, 302),
        (Method::POST, 302, 200),
        (Method::PATCH, 303, 200),
        (Method::PUT, 307, 200),
    ] {
        let server = Server::replying(redirect_as_asked);
        let request = client().request(method, server.url(&format!("/{status}?/next")));
        assert_eq!(request.body("order").replay(Replay::Never).fetch().status(), expected);
        assert_eq!(server.requests().len(), if expected == 200 { 2 } else { 1 });
    }
}

#[test]
fn every_field_about_a_body_goes_with_it_and_only_then() {
    let names = [
        "content-digest",
        "content-md5",
        "content-range",
        "digest",
        "last-modified",
        "repr-digest",
        "trailer",
        "x-amz-checksum-sha256",
        "x-amz-checksum-sha512",
        "x-amz-content-sha256",
        "x-checksum-sha1",
        "x-goog-content-sha256",
    ];
    let server = Server::replying(redirect_as_asked);
    let client = builder().default_header("Content-Profile", "x").launch();
    for (status, is_kept) in [(302, false), (303, false), (307, true)] {
        let post = client.post(server.url(&format!("/{status}?/next"))).body("order");
        let post = names.iter().fold(post, |post, &name| post.header(name, "x"));
        post.header("Want-Content-Digest", "sha-256=1")
            .header("x-amz-checksum-mode", "ENABLED")
            .fetch();
        let next = last_request(&server);
        for name in names.into_iter().chain(["content-profile"]) {
            assert_eq!(next.header(name).is_some(), is_kept, "{name} after {status}");
        }
        assert!(next.header("want-content-digest").is_some());
        assert!(next.header("x-amz-checksum-mode").is_some());
    }
}

#[test]
fn a_redirect_that_no_limit_would_let_through_names_no_setting() {
    let server = Server::replying(redirect_as_asked);
    for path in ["/302?http:///x", "/302?ftp://127.0.0.1/", "/302?/302?http:///x"] {
        let error = client().get(server.url(path)).max_redirects(1).fail();
        assert_eq!((error.kind(), error.setting()), (ErrorKind::Redirect, None), "{error}");
    }
}

mod http1 {
    use super::*;

    #[test]
    fn head_stays_head() {
        let server = Server::replying(|request| match &*request.target {
            "/" => "HTTP/1.1 303 See Other\r\nLocation: /end\r\nContent-Length: 5\r\n\r\n".into(),
            _ => beginning(99, "").http1(),
        });
        assert_eq!(client().head(server.url("/")).fetch().headers()["content-length"], "99");
        assert_eq!(last_request(&server).method, Method::HEAD);
    }

    #[test]
    fn a_location_is_resolved_against_the_url_that_sent_it() {
        let client = client();
        for (location, expected) in [
            (&b"next"[..], "/a/b/next"),
            (b"../up?x=1#part", "/a/up?x=1"),
            (b"?page=2", "/a/b/start?page=2"),
            (b"/with space/caf\xc3\xa9", "/with%20space/caf%C3%A9"),
            (b"/latin/caf\xe9", "/latin/caf%E9"),
            (b"/signed%2fkey?sig=a%2Bb%3d&list[]=1|2", "/signed%2fkey?sig=a%2Bb%3d&list[]=1|2"),
        ] {
            let server = Server::replying(move |request| match request.earlier {
                0 => [
                    b"HTTP/1.1 302 Found\r\nlocation: ",
                    location,
                    b"\r\nContent-Length: 0\r\n\r\n",
                ]
                .concat(),
                _ => ok("").http1(),
            });
            let response = client.get(server.url("/a/b/start?old")).fetch();
            assert_eq!(last_request(&server).target, expected);
            let info = response.info();
            assert_eq!(
                (info.url.as_ref().unwrap().as_str(), info.redirects),
                (&*server.url(expected), 1)
            );
        }
    }

    #[test]
    fn a_redirects_own_body_cannot_fail_or_hold_up_the_request() {
        for (rest, closes) in [
            ("Content-Length: 9\r\n\r\ncut", true),
            ("Content-Length: 9\r\n\r\nstuck", false),
            ("Content-Length: 999999999\r\n\r\n", false),
            ("Content-Length: 20\r\n\r\nlonger than the limit", true),
            ("Transfer-Encoding: chunked\r\n\r\nnot a chunk\r\n", false),
            ("Content-Encoding: gzip\r\nContent-Length: 4\r\n\r\njunk", true),
            ("\r\nuntil a close that never comes", false),
        ] {
            let server = Server::start(move |mut peer| {
                if peer.request()?.target == "/end" {
                    return peer.ok("arrived");
                }
                peer.send(format!("HTTP/1.1 302 Found\r\nLocation: /end\r\n{rest}"))?;
                if closes { Ok(()) } else { peer.stall() }
            });
            assert_eq!(
                client().get(server.url("/")).max_body_size(7).fetch().body(),
                "arrived",
                "{rest}"
            );
        }
    }
}
