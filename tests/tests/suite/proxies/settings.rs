//! Several proxy settings together, and the credentials that people put in a proxy's URL.

use moorline::{ErrorKind, Proxy, ResponseExt};
use moorline_tests::{
    Audited, Fetch, Launch, Protocol, Server, block_on, builder, client, echo, echo_target,
    last_login, last_request, proxy, redirect_as_asked, scenario, secure_echo, text,
};

/// The `Proxy-Authorization` of each request that had one.
fn logins(proxy: &Server) -> Vec<String> {
    let requests = proxy.requests();
    let values = requests.iter().filter_map(|request| request.header("proxy-authorization"));
    values.map(str::to_owned).collect()
}

/// A proxy for `http` and one for `https`. Both are `proxy`, and differ in who logs in.
fn one_for_each_scheme(proxy: &Server) -> [Proxy; 2] {
    [(Proxy::http(&proxy.url("")), "plain"), (Proxy::https(&proxy.url("")), "secure")]
        .map(|(settings, login)| settings.unwrap().authorization(login).unwrap())
}

const URLS: [&str; 2] = ["http://other.test/", "https://other.test/"];

#[test]
fn a_proxy_for_each_scheme_both_apply_on_a_client_a_request_and_a_lease() {
    let proxy = proxy();
    let [one, two] = one_for_each_scheme(&proxy);
    for [one, two] in [[&one, &two], [&two, &one]] {
        for url in URLS {
            builder().proxy(one.clone()).proxy(two.clone()).launch().get(url).fetch();
            client().get(url).proxy(one.clone()).proxy(two.clone()).fetch();
            let lease = client().lease(url).proxy(one.clone()).proxy(two.clone());
            block_on(lease.acquire()).unwrap().get(url).fetch();
        }
    }
    assert_eq!(logins(&proxy), [["plain"; 3], ["secure"; 3]].concat().repeat(2));
}

#[test]
fn a_later_setting_replaces_its_own_schemes_with_their_credentials_and_exceptions() {
    let (proxy, origins) = (proxy(), [echo(), secure_echo()]);
    let [plain, _] = one_for_each_scheme(&proxy);
    let all = Proxy::all(&proxy.url("")).unwrap().authorization("all").unwrap().except("127.0.0.1");
    let client = builder().proxy(all).proxy(plain).launch();

    for url in [URLS[0], URLS[1], &origins[0].url("/"), &origins[1].url("/")] {
        client.get(url).fetch();
    }
    assert_eq!(logins(&proxy), ["plain", "all", "plain"]);
    assert_eq!(origins.each_ref().map(Server::accepts), [0, 1]);
}

#[test]
fn none_clears_every_earlier_setting_and_no_later_one() {
    let (proxy, origins) = (proxy(), [echo(), secure_echo()]);
    let [plain, secure] = one_for_each_scheme(&proxy);
    let both = || builder().proxy(plain.clone()).proxy(secure.clone());
    let (cleared, proxied) = (both().proxy(Proxy::none()).launch(), both().launch());
    for origin in &origins {
        cleared.get(origin.url("/")).fetch();
        proxied.get(origin.url("/")).proxy(Proxy::none()).proxy(plain.clone()).fetch();
    }
    assert_eq!(origins.each_ref().map(|origin| origin.requests().len()), [1, 2]);
    assert_eq!(logins(&proxy), ["plain"]);
}

#[test]
fn a_redirect_to_a_scheme_that_the_request_has_no_proxy_for_takes_the_clients() {
    let (own, clients) = (proxy(), proxy());
    let client = builder().proxy(Proxy::all(&clients.url("")).unwrap()).launch();
    let request = client.get("http://other.test/302?https://other.test/end");
    let response = request.proxy(Proxy::http(&own.url("")).unwrap()).fetch();
    assert_eq!(response.info().peer, Some(clients.address()));
    let forwarded = vec!["http://other.test/302?https://other.test/end"];
    let tunnelled = vec!["other.test:80", "/302?https://other.test/end"];
    assert_eq!(own.targets(), Protocol::either(forwarded, tunnelled));
    assert_eq!(clients.targets(), ["other.test:443", "/end"]);
}

/// The client's resolver knows no name, so a request fails if any is looked up.
#[test]
fn a_proxys_user_and_password_are_read_as_typed_and_never_taken_for_its_host() {
    let (proxy, client) = (proxy(), client());
    let as_typed = [
        "me:p@ssword/x",
        "me:p@ssword?x",
        "me:p@ssword#x",
        "me:p@ss.word:81/x",
        "me:1234/x",
        "me:/pw",
        "me:a://b",
        "me:a:b@@",
        "me:100%/%z",
        r"me:a\b",
        "me: two words ",
        "me:pässwörd€",
        r#"me:[a]{b}<c>"|^`+&="#,
        "me:",
        r"corp\me:pw",
        "corp/me:pw",
        "me@corp.test:pw",
    ];
    let escaped = [("corp%5Cme:p%40ss%2f%2541", r"corp\me:p@ss/%41"), ("token", "token:")];
    for (typed, meant) in as_typed.map(|login| (login, login)).into_iter().chain(escaped) {
        for (scheme, end) in [("", ""), ("http://", ""), ("http://", "/"), ("//", "")] {
            let url = format!("{scheme}{typed}@{}{end}", proxy.address());
            let settings = Proxy::all(&url).expect(&url);
            let (user, password) = meant.split_once(':').unwrap();
            let request = client.get("http://other.test/").basic_auth(user, password);
            request.proxy(settings).closing().try_fetch().expect(&url);
            assert_eq!(last_request(&proxy).headers["authorization"], last_login(&proxy), "{url}");
        }
    }
}

#[test]
fn part_of_a_password_in_a_url_or_a_location_is_not_looked_up_or_shown() {
    let (server, client) = (Server::replying(redirect_as_asked), client());
    let url = server.url_at("me:p@hunter2/x@origin.test", "/");
    for (request, kind) in [
        (client.get(&url), ErrorKind::InvalidUrl),
        (client.get(server.url(&format!("/302?{url}"))), ErrorKind::Redirect),
    ] {
        let error = request.fail();
        let shown = format!("{error} {error:?} {:?}", client.snapshot());
        assert_eq!(error.kind(), kind, "{shown}");
        assert!(shown.contains("%2F") && !shown.contains("hunter2"), "{shown}");
    }
    assert_eq!(client.stats().counters.dials, 1);
}

#[test]
fn a_proxy_that_is_not_used_makes_no_new_route() {
    scenario(|| {
        let server = Server::start(echo_target);
        let client = Audited::new(builder().proxy(Proxy::https(&server.url("")).unwrap()));
        text(client.get(server.url("/")).send());
        text(client.get(server.url("/")).proxy(Proxy::none()).send());
        assert_eq!((server.accepts(), client.snapshot().routes.len()), (1, 1));
    });
}
