//! What a mock answers, and what it records.

use std::io::{Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use std::{fs, io};

use http::{HeaderMap, Version};
use moorline::testing::{self, Gate, Mock, Reply};
use moorline::{Client, Delivery, ErrorKind, Flow, ResponseExt, Upload};
use moorline_tests::{
    Fetch, MIB, block_on, child, consume, eventually, in_callback, noise, read_all, success, text,
    thread_name,
};

use super::{mocked, url};

#[test]
fn a_scripted_reply_comes_by_every_way_to_wait() {
    let (mock, client) = mocked();
    let reply = Reply::new(201).header("x-id", "7").piece("ro").piece("pe").trailer("sum", "4");
    mock.always("GET", "/", reply);
    let get = || client.get(url("/"));

    let waited = get().send().wait().unwrap();
    assert_eq!((waited.status().as_u16(), &waited.body()[..]), (201, &b"rope"[..]));
    assert_eq!(waited.headers()["x-id"], "7");
    assert_eq!(waited.extensions().get::<moorline::Trailers>().unwrap().0["sum"], "4");
    assert_eq!(text(get().send()), "rope");
    let (thread, outcome) = in_callback(get(), |outcome| (thread_name(), outcome)).1.get();
    assert!(thread.starts_with("moorline-io") && outcome.unwrap().body() == "rope");
    assert_eq!(io::read_to_string(get().stream()).unwrap(), "rope");
    assert_eq!(consume(get(), || Flow::Continue).1.get().unwrap().trailers.unwrap()["sum"], "4");
    let lease = success(client.lease(url("/")).acquire());
    assert_eq!(text(lease.get(url("/")).send()), "rope");

    let (client, mut driver) = Client::builder().mock(&mock).build_driven().unwrap();
    let request = client.get(url("/")).send();
    mock.wait_for_requests(7);
    assert_eq!(driver.block_on(request).unwrap().body(), "rope");
}

#[test]
fn a_mocked_client_has_no_socket_lookup_proxy_or_system_root() {
    if !child::is_current() {
        let unusable =
            [("ALL_PROXY", "ftp://"), ("SSL_CERT_FILE", "/none"), ("SSL_CERT_DIR", "/none")];
        return child::rerun(&unusable);
    }
    let sockets = || {
        let links =
            fs::read_dir("/proc/self/fd").unwrap().flatten().map(|it| fs::read_link(it.path()));
        links.flatten().filter(|link| link.to_string_lossy().starts_with("socket:")).count()
    };
    let (before, mock) = (sockets(), Mock::new());
    mock.always("GET", "/", Reply::new(200));
    let no_lookup = |_: &str| -> io::Result<_> { Err(io::ErrorKind::NotFound.into()) };
    let builder = Client::builder().resolver(no_lookup).mock(&mock);
    let client = builder.min_idle("http://idle.test", 2).build().unwrap();
    client.get(url("/")).fetch();
    success(client.warm_up("http://warm.test", 3));
    eventually(|| client.stats().connections >= 6);
    assert_eq!(sockets(), before);
}

#[test]
fn replies_are_chosen_in_order_by_method_and_target() {
    let (mock, client) = mocked();
    let says = |text: &'static str| Reply::new(200).body(text);
    mock.always("GET", "/a", says("outdated")).always("GET", "/a", says("standing"));
    mock.expect("GET", "/a?page=2", says("page"));
    mock.expect("GET", "http://other.test/a", says("other"));
    mock.expect("GET", "/a", says("first")).expect("GET", "/a", says("second"));
    mock.otherwise(|request| Some(Reply::new(200).body(request.body.clone())));

    let get = |url: String| text(client.get(url).send());
    assert_eq!(text(client.post(url("/a")).body("echo").send()), "echo");
    let got = ["/a?page=1", "/a", "/a", "/a?page=2"].map(|path| get(url(path)));
    assert_eq!(got, ["first", "second", "standing", "page"]);
    assert_eq!(get("http://other.test/a".into()), "other");
    mock.verify();
}

#[test]
fn an_unexpected_request_gets_an_error_that_names_it() {
    let (mock, client) = mocked();
    mock.expect("POST", "/orders", Reply::new(201));
    let error = client.get(url("/order?key=hunter2")).bearer_auth("hunter2").fail();
    assert_eq!(error.kind(), ErrorKind::InvalidRequest);
    let message = format!("{error} {:?}", mock.requests());
    let expected =
        "no reply for GET https://shop.test/order?…, and has replies left for POST /orders";
    assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");

    let panic = catch_unwind(AssertUnwindSafe(|| mock.verify())).unwrap_err();
    let message = panic.downcast_ref::<String>().unwrap();
    assert!(message.contains("never requested: POST /orders"), "{message}");
    assert!(message.contains("not expected: GET https://shop.test/order"), "{message}");
}

#[test]
fn a_request_is_recorded_with_its_headers_and_its_streamed_body() {
    let (mock, client) = mocked();
    mock.always("PUT", "/file", Reply::new(204));
    let (mut sender, upload) = Upload::channel(None);
    let request =
        client.put(url("/file")).query([("v", "1")]).header("x-id", "7").body(upload).send();
    sender.send_blocking("ro").unwrap();
    eventually(|| mock.requests().first().is_some_and(|it| it.body == "ro" && !it.is_whole));
    sender.send_blocking("pe").unwrap();
    sender.finish_with_trailers(HeaderMap::from_iter([("sum".parse().unwrap(), 4.into())]));
    success(request);

    let large = noise(3 * MIB);
    let upload = Upload::from_reader(Cursor::new(large.clone()), Some(large.len() as u64));
    client.put(url("/file")).body(upload).expect_continue().fetch();
    let [first, second] = &mock.requests()[..] else { panic!("there were two requests") };
    assert_eq!((first.url.as_str(), &first.body[..]), (&*url("/file?v=1"), &b"rope"[..]));
    assert_eq!([first.header("host"), first.header("x-id")], [Some("shop.test"), Some("7")]);
    assert!(first.header("user-agent").unwrap().starts_with("moorline/"));
    assert_eq!(first.trailers.as_ref().unwrap()["sum"], "4");
    assert_eq!(second.header("content-length"), Some("3145728"));
    assert!(second.is_whole && second.body == large);
}

#[test]
fn a_reply_is_held_before_its_head_and_in_its_body_until_the_test_says() {
    let (mock, client) = mocked();
    let (head, rest) = (Gate::new(), Gate::new());
    mock.expect("GET", "/", Reply::new(200).after(&head).piece("ro").hold(&rest).piece("pe"));
    let mut request = client.get(url("/")).send_streaming();
    mock.wait_for_requests(1);
    assert!(request.wait_timeout(Duration::from_millis(5)).is_none());
    head.open();

    let (mut body, mut buffer) = (success(request).into_body(), [0; 8]);
    assert_eq!(body.read(&mut buffer).unwrap(), 2);
    rest.open();
    assert_eq!(read_all(&mut body).0, b"pe");
}

#[test]
fn an_early_reply_comes_while_the_upload_is_open() {
    let (mock, client) = mocked();
    mock.expect("PUT", "/", Reply::new(413).early());
    let (_sender, upload) = Upload::channel(None);
    let response = block_on(client.put(url("/")).body(upload).send()).unwrap();
    assert!(response.status() == 413 && response.info().upload_cut);
    assert!(!mock.requests()[0].is_whole);
}

#[test]
fn a_scripted_error_has_its_kind_and_delivery_on_any_connection() {
    let (mock, client) = mocked();
    mock.always("GET", "/warm", Reply::new(200));
    for delivery in [Delivery::NotSent, Delivery::MaybeSent, Delivery::ResponseBegun] {
        for kind in [ErrorKind::ConnectionClosed, ErrorKind::Tls] {
            client.get(url("/warm")).fetch();
            mock.expect("GET", "/", Reply::error(testing::error(kind, delivery)));
            let before = mock.requests().len();
            let error = client.get(url("/")).fail();
            assert_eq!((error.kind(), error.delivery()), (kind, delivery));
            assert_eq!(mock.requests().len() - before, usize::from(delivery > Delivery::NotSent));
        }
    }

    let cut = testing::error(ErrorKind::Reset, Delivery::ResponseBegun);
    mock.expect("GET", "/", Reply::new(200).piece("ro").then_fail(cut));
    let (body, end) = read_all(&mut client.get(url("/")).stream());
    assert_eq!((&body[..], end.unwrap_err().kind()), (&b"ro"[..], ErrorKind::Reset));
}

#[test]
fn a_body_is_held_to_the_length_that_its_reply_states() {
    let (mock, client) = mocked();
    let get = |length: u32| {
        let reply = Reply::new(200).header("content-length", length).piece("ro").piece("pe");
        mock.expect("GET", "/", reply);
        client.get(url("/")).send().wait()
    };
    assert_eq!(get(4).unwrap().body(), "rope");
    let error = get(5).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConnectionClosed);
    assert_eq!(error.delivery(), Delivery::ResponseBegun);
    assert_eq!(get(3).unwrap().body(), "rop");
    assert_eq!(get(1).unwrap().body(), "r");
}

#[test]
fn a_request_has_the_fields_of_its_version() {
    let (mock, client) = mocked();
    mock.always("POST", "/", Reply::new(204));
    for version in [Version::HTTP_11, Version::HTTP_2] {
        let body = Upload::from_reader(&b"rope"[..], None);
        client.post(url("/")).version(version).body(body).send().wait().unwrap();
    }
    let requests = mock.requests();
    let fields = |at: usize| ["connection", "transfer-encoding"].map(|it| requests[at].header(it));
    assert_eq!([fields(0), fields(1)], [[Some("keep-alive"), Some("chunked")], [None, None]]);
}

#[test]
fn held_requests_run_side_by_side_under_http2_and_across_set_tls() {
    let trust = || moorline_tests::AUTHORITY.trust();
    let builder = moorline_tests::builder;
    for builder in [builder().http2_prior_knowledge(), builder().tls(trust())] {
        let (mock, gate) = (Mock::new(), Gate::new());
        mock.always("GET", "/", Reply::new(200).after(&gate));
        let client = builder.mock(&mock).build().unwrap();
        let send = || [(); 4].map(|()| client.get(url("/")).send());
        let earlier = send();
        mock.wait_for_requests(4);
        client.set_tls(trust());
        let later = send();
        mock.wait_for_requests(8);
        gate.open();
        for pending in earlier.into_iter().chain(later) {
            assert_eq!(pending.wait().unwrap().status(), 200);
        }
    }
}

#[test]
fn a_body_over_what_a_mock_keeps_fails_its_request() {
    let (mock, client) = mocked();
    mock.always("PUT", "/", Reply::new(204));
    let request = client.put(url("/")).body(vec![0; (1 << 30) + 1]);
    let error = request.send().wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Upload);
    assert!(error.to_string().contains("1024 MiB"), "{error}");
}
