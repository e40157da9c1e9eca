//! What a redirect may take to another origin.

use http::HeaderValue;
use moorline::RequestBuilder;
use moorline_tests::{
    Fetch, Launch, Request, Server, builder, client, last_request, redirect_as_asked, scenario,
};

const SECRETS: [&str; 5] = ["authorization", "cookie", "x-api-key", "x-marked", "x-default-key"];

/// A request for the first URL, which redirects to the second, and so on. It has all of `SECRETS`.
fn chain(urls: &[String]) -> RequestBuilder {
    let mut marked = HeaderValue::from_static("dummy");
    marked.set_sensitive(true);
    let client = builder().default_header("X-Default-Key", &marked).launch();
    client
        .get(urls.join("?"))
        .header("Authorization", "Custom dummy")
        .header("Cookie", "session=dummy")
        .secret_header("X-Api-Key", "dummy")
        .header("X-Marked", marked)
        .header("X-Trace", "7")
}

/// How many of the secrets each request had.
fn secrets_seen(server: &Server) -> Vec<usize> {
    let count = |request: &Request| {
        assert_eq!(request.header("x-trace"), Some("7"));
        SECRETS.iter().filter(|name| request.header(name).is_some()).count()
    };
    server.requests().iter().map(count).collect()
}

fn two_servers() -> [Server; 2] {
    [(); 2].map(|()| Server::replying(redirect_as_asked))
}

#[test]
fn within_the_origin_everything_is_kept() {
    let server = Server::replying(redirect_as_asked);
    chain(&[server.url("/302"), "/307".into(), server.url("/end")]).fetch();
    assert_eq!(secrets_seen(&server), [5, 5, 5]);
}

#[test]
fn secrets_stay_stripped_on_the_other_origins_own_redirects() {
    scenario(|| {
        let [a, b] = two_servers();
        chain(&[a.url("/302"), b.url("/302"), b.url("/end")]).fetch();
        assert_eq!((secrets_seen(&a), secrets_seen(&b)), (vec![5], vec![0, 0]));
    });
}

#[test]
fn secrets_stay_stripped_on_the_way_back() {
    scenario(|| {
        let [a, b] = two_servers();
        chain(&[a.url("/307"), b.url("/307"), a.url("/end")]).fetch();
        assert_eq!((secrets_seen(&a), secrets_seen(&b)), (vec![5, 0], vec![0]));
    });
}

#[test]
fn another_name_for_the_same_server_is_another_origin() {
    let server = Server::replying(redirect_as_asked);
    chain(&[server.url("/302"), server.url_at("origin.test", "/end")]).fetch();
    assert_eq!(secrets_seen(&server), [5, 0]);
}

#[test]
fn a_password_in_the_url_and_a_chosen_host_stay_at_the_origin() {
    let [a, b] = two_servers();
    let url = a.url_at("user:pass@127.0.0.1", &format!("/302?/302?{}", b.url("/end")));
    client().get(url).header("Host", "virtual.test").fetch();

    let [at_a, at_b] = [&a, &b].map(last_request);
    assert_eq!(at_a.header("authorization"), Some("Basic dXNlcjpwYXNz"));
    assert_eq!(at_a.header("host"), Some("virtual.test"));
    assert_eq!(at_b.header("authorization"), None);
    assert_eq!(at_b.header("host"), Some(&*b.address().to_string()));
}

#[test]
fn a_password_in_a_location_is_not_used() {
    let [a, b] = two_servers();
    client().get(a.url(&format!("/302?{}", b.url_at("user:pass@127.0.0.1", "/end")))).fetch();
    assert_eq!(last_request(&b).header("authorization"), None);
}

#[test]
fn a_secret_default_header_of_a_client_or_a_lane_stays_on_its_origin() {
    let [a, b] = two_servers();
    let client = builder()
        .default_header("X-Trace", "7")
        .secret_default_header("X-Default-Key", "dummy")
        .lane("own", |lane| lane.secret_default_header("X-Api-Key", "dummy"))
        .launch();
    let url = [a.url("/302"), b.url("/end")].join("?");
    client.get(&url).fetch();
    client.lane("own").get(&url).fetch();
    assert_eq!((secrets_seen(&a), secrets_seen(&b)), (vec![1, 2], vec![0, 0]));

    let error = builder().secret_default_header("X-Key", "hunter2\n").build().unwrap_err();
    let shown = format!("{error} {error:?}");
    assert!(shown.contains("`x-key`") && !shown.contains("hunter2"), "{shown}");
}
