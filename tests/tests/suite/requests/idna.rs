//! Host names that are not ASCII, wherever one can be named.

use moorline::{ClientBuilder, ErrorKind, Proxy, ResponseExt};
use moorline_tests::{
    AUTHORITY, Fetch, Launch, Server, builder, echo, ip, last_request, proxy, redirect, success,
};

const NAME: &str = "bücher.test";
const PUNYCODE: &str = "xn--bcher-kva.test";

fn resolving() -> ClientBuilder {
    builder().resolve("BÜCHER.test", [ip(1)])
}

#[test]
fn the_resolver_tls_and_the_server_see_punycode() {
    let tls = AUTHORITY.server_named(&[PUNYCODE]).tls();
    let server = Server::builder().tls(tls).replying(|_| moorline_tests::ok(""));
    let resolver = |name: &str| Ok(Vec::from_iter((name == PUNYCODE).then_some(ip(1))));
    builder().resolver(resolver).launch().get(server.url_at(NAME, "/")).succeed();

    let request = last_request(&server);
    assert_eq!(request.header("host").unwrap(), format!("{PUNYCODE}:{}", server.port()));
    assert_eq!(request.tls.unwrap().server_name.unwrap(), PUNYCODE);
}

#[test]
fn a_location_may_have_the_name_raw_or_percent_encoded() {
    let (target, client) = (echo(), resolving().launch());
    for start in ["http://bücher.test", "http://b%C3%BCcher.test", "//bücher.test"] {
        let location = format!("{start}:{}/ü", target.port());
        let first = Server::replying(move |_| redirect(302, &location));
        let response = client.get(first.url("/")).fetch();
        assert_eq!(response.info().url.as_ref().unwrap().host(), PUNYCODE);
    }
    assert_eq!(target.targets(), ["/%C3%BC"; 3]);
}

#[test]
fn a_location_that_would_map_to_an_address_is_not_followed() {
    let target = echo();
    let location = target.url_at("１２７.０.０.１", "/");
    let first = Server::replying(move |_| redirect(302, &location));
    assert_eq!(resolving().launch().get(first.url("/")).fail().kind(), ErrorKind::Redirect);
    assert_eq!(target.accepts(), 0);
}

#[test]
fn both_spellings_are_one_route_and_one_origin() {
    let server = echo();
    let (typed, encoded) = (server.url_at(NAME, "/"), server.url_at(PUNYCODE, "/"));
    let client = resolving().base_url(&typed).route_limit(&typed, 1).launch();
    success(client.warm_up(&typed, 1));
    let sent = ["path", &typed, &encoded].map(|url| client.get(url).send());
    moorline_tests::finish(sent.into());
    assert_eq!(server.accepts(), 1);
}

#[test]
fn a_fixed_address_for_a_bad_name_says_what_is_wrong() {
    let error = builder().resolve("bücher.test：80", [ip(1)]).build().unwrap_err();
    assert_eq!(error.setting(), Some("resolve"));
    assert!(error.to_string().contains("character"), "{error}");
}

mod http1 {
    use super::*;

    #[test]
    fn a_proxy_and_its_exceptions_may_have_such_names() {
        let (proxy, server) = (proxy(), echo());
        for (exceptions, is_direct) in [
            ("Bücher.test", true),
            (".bücher.test", true),
            ("*.bücher.test", true),
            ("www.bücher.*", true),
            ("bucher.test", false),
            ("＊", false),
        ] {
            let setting = Proxy::all(&proxy.url_at(NAME, "")).unwrap().except(exceptions);
            let client = resolving().resolve("www.bücher.test", [ip(1)]).proxy(setting).launch();
            let response = client.get(server.url_at("www.bücher.test", "/")).fetch();
            assert_eq!(response.body() != "arrived", is_direct, "{exceptions}");
        }
        assert_eq!(last_request(&proxy).target, server.url_at("www.xn--bcher-kva.test", "/"));
    }
}

#[test]
fn the_target_of_a_connect_is_mapped_too() {
    let gateway = moorline_tests::Protocol::Http1.server().replying(|_| moorline_tests::ok(""));
    let client = builder().launch();
    success(client.connect(gateway.url("/"), &format!("{NAME}:5432")).send_upgrade());
    assert_eq!(gateway.targets(), [format!("{PUNYCODE}:5432")]);
}
