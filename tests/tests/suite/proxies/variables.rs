//! The proxy variables, in a process that has them set.

use std::env;

use moorline::{Client, Delivery, ErrorKind, Proxy};
use moorline_tests::{
    AUTHORITY, Fetch, Launch, Server, builder, builder_with_environment, child, ok, proxy, trusting,
};

/// Runs `test` in a child, with these variables and the URLs of an origin by HTTP and by HTTPS.
///
/// `PROXY` in a value stands for the address of a [`proxy`].
fn with_variables(variables: &[(&str, &str)], test: impl FnOnce(Client, [String; 2])) {
    if child::is_current() {
        // Each process has an authority of its own, and the servers have the parent's.
        let tls = trusting(&AUTHORITY).add_roots_pem(env::var("ROOT").unwrap()).build().unwrap();
        let client = builder_with_environment().tls(tls).launch();
        return test(client, ["PLAIN", "SECURE"].map(|name| env::var(name).unwrap()));
    }
    let tls = AUTHORITY.server_named(&["origin.test"]).tls();
    let origins = [Server::builder(), Server::builder().tls(tls)];
    let (origins, proxy) = (origins.map(|origin| origin.replying(|_| ok(DIRECT))), proxy());
    let [plain, secure] = origins.each_ref().map(|origin| origin.url_at("origin.test", "/"));

    let address = proxy.address().to_string();
    let mut all = vec![("PLAIN", plain), ("SECURE", secure), ("ROOT", AUTHORITY.pem())];
    all.extend(variables.iter().map(|&(name, value)| (name, value.replace("PROXY", &address))));
    child::rerun(&Vec::from_iter(all.iter().map(|(name, value)| (*name, value.as_str()))));
}

/// Checks who answers by HTTP, and who by HTTPS.
fn assert_routes(variables: &[(&str, &str)], expected: [&str; 2]) {
    with_variables(variables, |client, urls| {
        assert_eq!(urls.map(|url| client.get(url).fetch().into_body()), expected);
    });
}

const DIRECT: &str = "direct";
const PROXIED: &str = "arrived";

#[test]
fn http_proxy_is_for_plain_requests() {
    assert_routes(&[("http_proxy", "http://PROXY/")], [PROXIED, DIRECT]);
}

#[test]
fn upper_case_counts_too() {
    assert_routes(&[("HTTP_PROXY", "PROXY"), ("HTTPS_PROXY", "PROXY")], [PROXIED, PROXIED]);
}

#[test]
fn under_cgi_a_requests_proxy_header_is_not_obeyed() {
    let variables = [("REQUEST_METHOD", "GET"), ("HTTP_PROXY", "PROXY"), ("HTTPS_PROXY", "PROXY")];
    assert_routes(&variables, [DIRECT, PROXIED]);
}

#[test]
fn a_password_in_a_variable_needs_no_escapes() {
    assert_routes(&[("all_proxy", r"http://corp\me:p@ssword/x@PROXY")], [PROXIED, PROXIED]);
}

#[test]
fn no_proxy_takes_wildcards() {
    assert_routes(&[("all_proxy", "PROXY"), ("no_proxy", "other.test,*.test")], [DIRECT, DIRECT]);
}

#[test]
fn a_requests_proxy_for_one_scheme_leaves_the_other_to_the_variables() {
    with_variables(&[("all_proxy", "PROXY")], |client, [_, secure]| {
        let unused = Proxy::http("unused.test").unwrap();
        assert_eq!(client.get(secure).proxy(unused).fetch().body(), PROXIED);
    });
}

#[test]
fn all_proxy_is_for_both() {
    assert_routes(&[("all_proxy", "PROXY")], [PROXIED, PROXIED]);
}

#[test]
fn no_proxy_covers_subdomains() {
    assert_routes(&[("all_proxy", "PROXY"), ("NO_PROXY", "other.test, .test")], [DIRECT, DIRECT]);
}

#[test]
fn a_loopback_host_is_reached_directly() {
    with_variables(&[("all_proxy", "PROXY")], |client, [plain, _]| {
        assert_eq!(client.get(plain.replace("origin.test", "127.0.0.1")).fetch().body(), DIRECT);
    });
}

#[test]
fn the_variables_can_be_turned_off() {
    with_variables(&[("all_proxy", "PROXY")], |client, [plain, _]| {
        assert_eq!(client.get(&plain).proxy(Proxy::none()).fetch().body(), DIRECT);
        assert_eq!(builder().launch().get(&plain).fetch().body(), DIRECT);
    });
}

#[test]
fn an_unsupported_scheme_fails_its_requests_by_name_and_dials_nothing() {
    with_variables(&[("https_proxy", "quic://me:hunter2@PROXY")], |client, [plain, secure]| {
        let error = client.get(secure).fail();
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::Proxy, Delivery::NotSent));
        let text = error.to_string();
        assert!(text.contains("https_proxy") && text.contains("scheme"), "{text}");
        assert!(!text.contains("hunter2"), "{text}");
        assert_eq!(client.stats().counters.dials, 0);

        assert_eq!(client.get(plain).fetch().body(), DIRECT);
    });
}
