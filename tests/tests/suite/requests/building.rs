//! Headers, queries, forms and credentials.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderValue};
use moorline::{Delivery, ErrorKind, Upload};
use moorline_tests::{Fetch, Launch, Server, builder, client, echo, last_request, settled};

fn values(server: &Server, name: &str) -> Vec<HeaderValue> {
    last_request(server).headers.get_all(name).iter().cloned().collect()
}

#[test]
fn the_user_agent_is_ours_the_clients_or_the_requests() {
    let server = echo();
    client().get(server.url("/")).fetch();
    assert_eq!(values(&server, "user-agent"), [concat!("moorline/", env!("CARGO_PKG_VERSION"))]);

    let client = builder().user_agent("first").user_agent("billing/2").launch();
    client.get(server.url("/")).fetch();
    assert_eq!(values(&server, "user-agent"), ["billing/2"]);
    client.get(server.url("/")).header("User-Agent", "probe").fetch();
    assert_eq!(values(&server, "user-agent"), ["probe"]);
}

#[test]
fn a_requests_header_takes_the_place_of_every_default_of_its_name() {
    let server = echo();
    let more = HeaderMap::from_iter([("x-team".parse().unwrap(), 7.into())]);
    let client = builder().default_header("X-Tag", "a").default_header("X-Tag", "b");
    let client = client.default_headers(more).launch();
    client.get(server.url("/")).fetch();
    assert_eq!(values(&server, "x-tag"), ["a", "b"]);

    client.get(server.url("/")).header("x-tag", "c").header("X-TAG", "d").fetch();
    assert_eq!(values(&server, "x-tag"), ["c", "d"]);
    assert_eq!(values(&server, "x-team"), ["7"]);
}

#[test]
fn a_header_map_replaces_earlier_values_of_its_names() {
    let server = echo();
    let map = HeaderMap::from_iter([1, 2].map(|n| ("x-tag".parse().unwrap(), n.into())));
    client().get(server.url("/")).header("X-Tag", "old").header("X-Kept", "k").headers(map).fetch();
    assert_eq!(values(&server, "x-tag"), ["1", "2"]);
    assert_eq!(values(&server, "x-kept"), ["k"]);
}

#[test]
fn a_header_that_would_break_the_request_is_refused_and_not_quoted() {
    let (server, client) = (echo(), client());
    for (name, value) in [
        ("X-Key", "hunter2\r\nX-Injected: 1"),
        ("X-Key: hunter2", "v"),
        ("", "hunter2"),
        ("Content-Length", "3"),
    ] {
        let error = client.post(server.url("/")).header(name, value).body("four").fail();
        assert_eq!(
            (error.kind(), error.delivery()),
            (ErrorKind::InvalidRequest, Delivery::NotSent)
        );
        assert!(!format!("{error} {error:?}").contains("hunter2"));
        assert!(builder().default_header(name, value).build().is_err());
    }
    assert_eq!(server.accepts(), 0);
}

#[test]
fn query_pairs_are_encoded_and_added_to_what_is_there() {
    let (server, client) = (echo(), client());
    for (typed, sent) in
        [("", "/?"), ("/p?", "/p?"), ("/p?x=%2f#top", "/p?x=%2f&"), ("/p?x&", "/p?x&")]
    {
        let owned = BTreeMap::from([("page".to_owned(), 2.to_string())]);
        client.get(server.url(typed)).query([("q", "a b&c=é+#"), ("q", "")]).query(owned).fetch();
        assert_eq!(
            last_request(&server).target,
            format!("{sent}q=a+b%26c%3D%C3%A9%2B%23&q=&page=2")
        );
    }
    client.get(server.url("/p")).query(Vec::<(&str, &str)>::new()).fetch();
    assert_eq!(last_request(&server).target, "/p");
}

#[test]
fn a_form_has_its_content_type_unless_the_request_sets_one() {
    let (server, pairs) = (echo(), [("name", "Zoë & co"), ("lines", "a\r\nb")]);
    let client = builder().default_header("Content-Type", "application/json").launch();
    let response = client.post(server.url("/")).form(pairs).fetch();
    assert_eq!(response.body(), "name=Zo%C3%AB+%26+co&lines=a%0D%0Ab");
    assert_eq!(values(&server, "content-type"), ["application/x-www-form-urlencoded"]);

    client.post(server.url("/")).form(pairs).header("Content-Type", "text/x-own").fetch();
    assert_eq!(values(&server, "content-type"), ["text/x-own"]);
}

#[test]
fn the_last_credentials_are_the_only_ones() {
    let server = echo();
    let client = builder().default_header("Authorization", "Bearer default").launch();
    let get = || client.get(server.url("/"));
    for (request, expected) in [
        (get(), "Bearer default"),
        (get().basic_auth("zoë", "a:b"), "Basic em/DqzphOmI="),
        (get().basic_auth("key", ""), "Basic a2V5Og=="),
        (get().basic_auth("a", "b").bearer_auth("from-a-file\r\n"), "Bearer from-a-file"),
    ] {
        request.fetch();
        assert_eq!(values(&server, "authorization"), [expected]);
    }
    assert_eq!(get().basic_auth("a:b", "c").fail().kind(), ErrorKind::InvalidRequest);
}

#[test]
fn a_copy_of_a_request_says_the_same_and_has_the_same_settings() {
    let (server, client) = (echo(), client());
    let request = client.post(server.url_at("me:pw@127.0.0.1", "/a")).form([("k", "v")]);
    let request = request.header("X-Tag", "1").max_body_size(3);
    for request in [request.try_clone().unwrap(), request.try_clone().unwrap()] {
        assert_eq!(request.fetch().body(), "k=v");
    }
    let too_long = request.try_clone().unwrap().body("four");
    request.fetch();
    assert!(server.requests().is_sorted_by(|one, next| one.head == next.head));
    assert_eq!(too_long.fail().kind(), ErrorKind::BodyTooLarge);

    assert!(client.post(server.url("/")).body(Upload::channel(None).1).try_clone().is_none());
    assert_eq!(client.get("").try_clone().unwrap().fail().kind(), ErrorKind::InvalidUrl);
}

#[test]
fn a_borrowed_body_need_not_outlive_the_call() {
    let (server, client, mut text) = (echo(), client(), String::from("before"));
    let post = || client.post(server.url("/"));
    let requests = [post().body(&text), post().body(text.as_str()), post().body(text.as_bytes())];
    text.replace_range(.., "after!");
    assert_eq!(requests.map(|request| request.fetch().into_body()), ["before"; 3]);
}

mod http1 {
    use super::*;

    #[test]
    fn an_http_request_is_sent_as_it_is_and_can_be_added_to() {
        let server = echo();
        let request = http::Request::patch(server.url("/item?v=1")).header("If-Match", "7");
        let request = client().prepare(request.body("change").unwrap()).query([("dry", "1")]);
        assert_eq!(request.fetch().body(), "change");
        assert!(last_request(&server).head.starts_with("PATCH /item?v=1&dry=1 HTTP/1.1\r\n"));
        assert_eq!(values(&server, "if-match"), ["7"]);
    }

    #[test]
    fn the_standard_headers_are_sent_unless_they_are_set() {
        let server = echo();
        client().get(server.url("/")).fetch();
        assert_eq!(values(&server, "accept"), ["*/*"]);
        assert_eq!(values(&server, "connection"), ["keep-alive"]);

        let client = builder().default_header("Accept", "text/csv").launch();
        client.get(server.url("/")).header("Connection", "close").fetch();
        assert_eq!(values(&server, "accept"), ["text/csv"]);
        assert_eq!(values(&server, "connection"), ["close"]);
        assert_eq!(settled(&client).available, 0);
    }
}
