//! A header that is set when the request has one of its name already.

use http::{HeaderMap, HeaderValue};
use moorline::RequestBuilder;
use moorline_tests::{
    Fetch, Launch, Server, builder, client, echo, last_request, redirect_as_asked,
};

/// The lines of the header `name` with which `request` reaches `server`.
fn sent(request: RequestBuilder, server: &Server, name: &str) -> Vec<HeaderValue> {
    request.fetch();
    last_request(server).headers.get_all(name).iter().cloned().collect()
}

#[test]
fn a_field_that_may_occur_once_is_replaced() {
    let (server, client) = (echo(), client());
    for name in [
        "Authorization",
        "Proxy-Authorization",
        "Host",
        "User-Agent",
        "Referer",
        "Origin",
        "Date",
        "Range",
        "If-Range",
        "If-Modified-Since",
        "Content-Type",
        "Content-Range",
        "Idempotency-Key",
        "traceparent",
        "X-Api-Key",
    ] {
        let original = client.post(server.url("/")).header(name, "old");
        let copy = || original.try_clone().unwrap();
        assert_eq!(sent(copy().header(name, "new"), &server, name), ["new"], "{name}");
        assert_eq!(sent(copy().secret_header(name, "new"), &server, name), ["new"], "{name}");
        assert_eq!(sent(original, &server, name), ["old"], "{name}");

        let defaults = builder().default_header(name, "old").default_header(name, "new");
        let request = defaults.launch().post(server.url("/"));
        assert_eq!(sent(request, &server, name), ["new"], "{name}");
    }
}

#[test]
fn a_copy_can_be_given_a_new_token_and_a_new_length() {
    let server = echo();
    let original = client().post(server.url("/")).bearer_auth("old").header("content-length", 1);
    let copy = original.try_clone().unwrap().header("authorization", "Bearer new");
    let copy = copy.header("content-length", 4).body("four");
    assert_eq!(sent(copy, &server, "authorization"), ["Bearer new"]);
    assert_eq!(last_request(&server).header("content-length"), Some("4"));
}

#[test]
fn a_list_or_an_unknown_field_gains_a_value() {
    let (server, client) = (echo(), client());
    for name in ["Accept", "Cache-Control", "If-None-Match", "Via", "X-Forwarded-For", "X-Tag"] {
        let request = client.get(server.url("/")).header(name, "a").header(name, "b");
        assert_eq!(sent(request, &server, name), ["a", "b"], "{name}");
    }
}

#[test]
fn cookies_share_one_line_and_each_replaces_the_one_of_its_name() {
    let server = echo();
    let request = client().get(server.url("/")).header("cookie", "session=old; theme=dark;");
    let request = request.header("cookie", "cart=1").header("cookie", "session=new==");
    assert_eq!(sent(request, &server, "cookie"), ["theme=dark; cart=1; session=new=="]);
}

#[test]
fn a_value_that_replaces_a_secret_does_not_follow_a_redirect_to_another_origin() {
    let (first, second) = (Server::replying(redirect_as_asked), echo());
    let url = first.url(&format!("/302?{}", second.url("/")));
    let mut secret = HeaderValue::from_static("old");
    secret.set_sensitive(true);
    for name in ["x-api-key", "x-our-own-key"] {
        let own = || client().get(&url).secret_header(name, "old");
        let by_default = || builder().default_header(name, secret.clone());
        let map = HeaderMap::from_iter([(name.parse().unwrap(), "new".parse().unwrap())]);
        for request in [
            own().header(name, "new"),
            own().headers(map),
            by_default().default_header(name, "new").launch().get(&url),
            by_default().launch().get(&url).header(name, "new"),
        ] {
            assert_eq!(sent(request, &second, name), [""; 0], "{name}");
            assert!(last_request(&first).headers.get_all(name).iter().any(|it| it == "new"));
        }
    }
}
