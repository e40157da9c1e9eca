//! A base URL, and what a path can and cannot do to it.

use http::HeaderValue;
use moorline::{Client, Delivery, ErrorKind, Url};
use moorline_tests::{
    Audited, Fetch, Server, block_on, builder, echo_target, last_request, success, text,
};

fn based_on(server: &Server, path: &str) -> Audited {
    Audited::new(builder().base_url(server.url(path)))
}

#[test]
fn a_path_is_added_to_the_whole_of_the_base() {
    let server = Server::start(echo_target);
    for (base, path, target) in [
        ("/v2/", "orders?id=7", "/v2/orders?id=7"),
        ("/v2", "orders", "/v2/orders"),
        ("/v2/", "/orders", "/v2/orders"),
        ("/v2", "./orders/", "/v2/orders/"),
        ("", "orders", "/orders"),
        ("/v2", "", "/v2"),
        ("/v2", "/", "/v2/"),
        ("/v2", "?id=7#top", "/v2?id=7"),
        ("/v2?key=k", "orders?id=7", "/v2/orders?key=k&id=7"),
        ("/v2/?key=k#top", "orders", "/v2/orders?key=k"),
        ("/v2?", "a?b", "/v2/a?b"),
        ("/v2/", " a b/é?q=<é>\n", "/v2/a%20b/%C3%A9?q=%3C%C3%A9%3E"),
        ("/v2/", "a%2Fb//c/.../..d/.e?up=../..", "/v2/a%2Fb//c/.../..d/.e?up=../.."),
    ] {
        assert_eq!(text(based_on(&server, base).get(path).send()), target, "{base} and {path}");
    }
    let client = based_on(&server, "/v2?key=k");
    assert_eq!(text(client.get("a?b=1").query([("c", "2")]).send()), "/v2/a?key=k&b=1&c=2");
}

#[test]
fn a_path_that_looks_like_a_host_stays_a_path() {
    let (server, other) = (Server::start(echo_target), Server::start(echo_target));
    let (client, host) = (based_on(&server, ""), other.address());
    for path in [
        "orders:batch".to_owned(),
        format!("@{host}/"),
        format!(":pw@{host}"),
        format!("{host}/a"),
        format!("http:{host}"),
        format!("http:/{host}"),
        format!("http:\\\\{host}"),
        format!("\\{host}"),
        format!("go?to=http://{host}/"),
    ] {
        assert_eq!(text(client.get(&path).send()), format!("/{path}"));
    }
    assert_eq!(other.accepts(), 0);
}

#[test]
fn text_that_would_leave_the_base_is_refused_by_every_call() {
    let (server, other) = (Server::start(echo_target), Server::start(echo_target));
    let (client, own, host) = (based_on(&server, "/v2/"), server.address(), other.address());
    let hosts =
        ["//", "\\\\", "/\\", "\\/", " //", "http://", " HTTP://"].map(|it| format!("{it}{host}/"));
    let lookalikes = [format!("http://{own}@{host}/"), format!("https://{own}/")];
    let climbs =
        ["..", "../a", "a/../b", "/..?q", "a/%2e%2E/b", ".%2e", "..%2fa", "a\\..\\b", "..;/a"];
    for path in hosts.into_iter().chain(lookalikes).chain(climbs.map(String::from)) {
        for error in [
            client.get(&path).fail(),
            block_on(client.warm_up(&path, 1)).unwrap_err(),
            block_on(client.lease(&path).acquire()).unwrap_err(),
        ] {
            let found = (error.kind(), error.setting(), error.delivery());
            assert_eq!(
                found,
                (ErrorKind::InvalidUrl, Some("base_url"), Delivery::NotSent),
                "{path}"
            );
        }
    }
    for path in ["a\r\nHost: b".to_owned(), "/\t/a".to_owned(), "a".repeat(Url::MAX_BYTES)] {
        assert_eq!(client.get(path).fail().kind(), ErrorKind::InvalidUrl);
    }
    assert_eq!(server.accepts() + other.accepts(), 0);
}

#[test]
fn default_secrets_go_only_to_the_bases_server() {
    let (server, other) = (Server::start(echo_target), Server::start(echo_target));
    let mut key = HeaderValue::from_static("hush");
    key.set_sensitive(true);
    let settings = builder().base_url(format!("http://ann:pw@{}/v2", server.address()));
    let settings = settings.default_header("x-key", key).default_header("cookie", "a=hush");
    let client =
        Audited::new(settings.default_header("host", "virtual").default_header("x-plain", "1"));
    let sent = |to: &Server| {
        let request = last_request(to);
        let names = ["authorization", "x-key", "cookie", "x-plain"];
        (
            names.map(|name| request.header(name).is_some()),
            request.header("host") == Some("virtual"),
        )
    };

    for own in ["orders".to_owned(), server.url("/next-page")] {
        client.get(own).succeed();
        assert_eq!(sent(&server), ([true; 4], true));
    }
    assert_eq!(last_request(&server).header("authorization"), Some("Basic YW5uOnB3"));

    let elsewhere: Url = other.url("/").parse().unwrap();
    client.get(&elsewhere).succeed();
    assert_eq!(sent(&other), ([false, false, false, true], false));
    client.get(&elsewhere).bearer_auth("its own").succeed();
    assert_eq!(sent(&other), ([true, false, false, true], false));

    let lane = client.lane_with("other", |it| it.base_url(&elsewhere).default_header("x-key", "k"));
    lane.unwrap().get("a").succeed();
    assert_eq!(sent(&other), ([false, true, false, true], false));
    client.lane_with("same", |it| it.base_url(server.url("/v3"))).unwrap().get("a").succeed();
    assert_eq!((sent(&server), &*last_request(&server).target), (([true; 4], true), "/v3/a"));
}

#[test]
fn settings_leases_and_prepared_requests_take_a_path() {
    let (server, other) = (Server::start(echo_target), Server::start(echo_target));
    let settings = builder().route_limit("/", 3).route_limit(other.url("/"), 4);
    let client = Audited::new(settings.base_url(server.url("/v2")));
    assert_eq!(
        [String::new(), other.url("/")].map(|it| client.route_stats(it).unwrap().max),
        [3, 4]
    );

    let lease = success(client.lane("a").lease("").acquire());
    assert_eq!(text(lease.get("begin").send()), "/v2/begin");
    let prepared = |uri: &str| client.prepare(http::Request::get(uri).body("").unwrap());
    assert_eq!(text(prepared("/orders?id=7").send()), "/v2/orders?id=7");
    assert_eq!(text(prepared("orders").send()), "/v2/orders");
    for uri in [other.url("/"), format!("//{}/", other.address())] {
        assert_eq!(prepared(&uri).fail().setting(), Some("base_url"));
    }
}

#[cfg(feature = "tower")]
#[test]
fn the_tower_service_takes_a_path() {
    let server = Server::start(echo_target);
    let (client, request) = (based_on(&server, "/v2"), http::Request::get("/orders").body(""));
    success(tower_service::Service::call(&mut client.clone(), request.unwrap()));
    assert_eq!(server.targets(), ["/v2/orders"]);
}

#[test]
fn a_base_that_cannot_work_is_refused_at_the_start() {
    let plain = Client::builder().base_url("http://origin.test").https_only(true);
    for settings in [builder().base_url("origin.test/v2"), plain] {
        assert_eq!(settings.build().unwrap_err().setting(), Some("base_url"));
    }
}
