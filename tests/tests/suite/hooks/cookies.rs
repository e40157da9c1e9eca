//! The cookie store, on a client and its lanes.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use http::HeaderValue;
use moorline::cookies::{CookieStore, Jar};
use moorline::{Client, ErrorKind, ResponseExt, Retry, Url};
use moorline_tests::{AUTHORITY, Fetch, Launch, Reply, Request, Server, builder, ip, response};

use super::{Log, values};

/// Sets the cookie in the query, if there is one, and answers with those that it got.
fn setting(request: &Request) -> Reply {
    let cookie = request.target.split_once('?').map(|(_, cookie)| ("Set-Cookie", cookie));
    response(200, cookie.as_slice(), request.header("cookie").unwrap_or_default())
}

fn sent(client: &Client, url: String) -> String {
    String::from_utf8(client.get(url).fetch().body().to_vec()).unwrap()
}

#[test]
fn cookies_are_kept_only_if_the_last_setting_says_so() {
    let server = Server::replying(setting);
    for (settings, expected) in [
        (builder(), ""),
        (builder().cookie_store(true), "a=1"),
        (builder().cookie_store(true).cookie_store(true), "a=1"),
        (builder().cookie_store(true).cookie_store(false), ""),
    ] {
        let client = settings.launch();
        sent(&client, server.url("/?a=1"));
        assert_eq!(sent(&client, server.url("/")), expected);
    }
}

#[test]
fn a_response_tells_its_cookies_without_a_store() {
    let lines = ["token=a=b; Path=/api", "stolen=1; Domain=other.test", "old=; Max-Age=0"];
    let server = Server::replying(move |_| response(200, &lines.map(|it| ("Set-Cookie", it)), ""));
    let cookies = builder().launch().get(server.url("/")).fetch().cookies();
    let [token, old] = &cookies[..] else { panic!("{cookies:?}") };
    assert_eq!((&*token.name(), token.value().as_bytes()), ("token", &b"a=b"[..]));
    assert_eq!((token.path(), token.expires()), ("/api", None));
    assert!(old.name() == "old" && old.expires().unwrap() <= SystemTime::now());
}

#[test]
fn a_cookie_that_expired_before_1970_can_be_written_out() {
    let line = ("Set-Cookie", "a=; Expires=Wed, 31 Dec 1969 23:59:59 GMT");
    let server = Server::replying(move |_| response(200, &[line], ""));
    let (text, _) = builder().launch().get(server.url("/")).fetch().cookies()[0].to_set_cookie();
    assert_eq!(text, b"a=; Expires=Thu, 01 Jan 1970 00:00:00 GMT");
}

#[test]
fn the_cookies_of_a_redirect_a_401_and_a_retried_head_reach_the_next_attempt() {
    let count = AtomicUsize::new(0);
    let server = Server::replying(move |_| match count.fetch_add(1, Relaxed) {
        0 => response(302, &[("Location", "/"), ("Set-Cookie", "a=1"), ("set-cookie", "b=2")], ""),
        1 => response(401, &[("Set-Cookie", "a=3")], ""),
        2 => response(503, &[("Set-Cookie", "b=; Max-Age=0")], ""),
        _ => response(200, &[], ""),
    });
    let settings = builder().cookie_store(true).retry(Retry::times(1));
    let client = settings.on_unauthorized(|_, _, refresh| refresh.bearer_auth("new")).launch();
    assert_eq!(client.get(server.url("/")).fetch().status(), 200);
    assert_eq!(values(&server, "cookie"), ["", "a=1; b=2", "a=3; b=2", "a=3"]);
}

#[test]
fn each_hop_has_the_cookies_of_its_own_host_and_the_callers_stay_at_home() {
    let other = Server::replying(setting);
    let away = other.url_at("other.test", "/?theirs=2");
    let home = Server::replying(move |_| {
        response(302, &[("Location", &away), ("Set-Cookie", "ours=1")], "")
    });
    let client = builder().resolve("other.test", [ip(1)]).cookie_store(true).launch();
    for _ in 0..2 {
        client.get(home.url_at("origin.test", "/")).header("cookie", "own=0").succeed();
    }
    assert_eq!(values(&home, "cookie"), ["own=0", "ours=1; own=0"]);
    assert_eq!(values(&other, "cookie"), ["", "theirs=2"]);
}

#[test]
fn a_callers_cookie_replaces_the_stored_one_of_its_name_for_that_request() {
    let (server, client) = (Server::replying(setting), builder().cookie_store(true).launch());
    for target in ["/?a=1", "/?b=2"] {
        sent(&client, server.url(target));
    }
    assert_eq!(client.get(server.url("/")).header("cookie", "a=own").fetch().body(), "b=2; a=own");
    assert_eq!(sent(&client, server.url("/")), "a=1; b=2");
}

#[test]
fn a_secure_cookie_goes_only_over_tls() {
    let tls = AUTHORITY.server_named(&["origin.test"]).tls();
    let (plain, secure) = (Server::replying(setting), Server::builder().tls(tls).replying(setting));
    let client = builder().cookie_store(true).launch();
    sent(&client, secure.url_at("origin.test", "/?a=1;Secure"));
    sent(&client, plain.url_at("origin.test", "/?b=2;Secure"));
    assert_eq!(sent(&client, plain.url_at("origin.test", "/")), "");
    assert_eq!(sent(&client, secure.url_at("origin.test", "/")), "a=1");
}

#[test]
fn clients_share_a_jar_that_the_user_seeds_and_reads() {
    let (server, jar) = (Server::replying(setting), Arc::new(Jar::new()));
    let url = server.url("/").parse().unwrap();
    jar.add("seed=0", &url).unwrap();
    let [first, second] = [(); 2].map(|()| builder().cookie_provider(jar.clone()).launch());
    sent(&first, server.url("/?a=1"));
    assert_eq!(jar.get("a", &url).unwrap().value(), "1");
    assert_eq!(sent(&second, server.url("/")), "seed=0; a=1");
    jar.clear();
    assert_eq!(sent(&second, server.url("/")), "");
}

#[test]
fn the_users_hooks_run_after_the_store_whenever_they_were_added() {
    let (server, jar, log) = (Server::replying(setting), Arc::new(Jar::new()), Log::default());
    let (before, after, stored) = (log.clone(), log.clone(), jar.clone());
    let client = builder()
        .before_attempt(move |attempt| {
            before.add(format!("{:?}", attempt.headers().get("cookie")));
            Ok(attempt.remove_header("cookie")?)
        })
        .on_head(move |_, _| after.add(stored.all().len()))
        .cookie_provider(jar)
        .launch();
    sent(&client, server.url("/?a=1"));
    assert_eq!(sent(&client, server.url("/")), "");
    assert_eq!(log.lines(), ["None", "1", "Some(Sensitive)", "1"]);
}

#[test]
fn a_lane_shares_its_clients_cookies_unless_it_is_somebody_else() {
    let (server, jar) = (Server::replying(setting), Arc::new(Jar::new()));
    let client = builder()
        .cookie_provider(jar.clone())
        .lane("plain", |lane| lane.max_per_route(2))
        .lane("own", |lane| lane.cookie_store(true))
        .lane("off", |lane| lane.cookie_store(false))
        .lane("tenant", |lane| lane.default_header("authorization", "Bearer t"))
        .lane("login", |lane| lane.on_unauthorized(|_, _, refresh| refresh.decline()))
        .lane("told", |lane| lane.default_header("authorization", "Bearer t").cookie_provider(jar))
        .launch();
    sent(&client, server.url("/?client=1"));
    for (name, expected) in [
        ("own", "own=1"),
        ("off", ""),
        ("tenant", "tenant=1"),
        ("login", "login=1"),
        ("plain", "client=1; plain=1"),
        ("told", "client=1; plain=1; told=1"),
        ("new", "client=1; plain=1; told=1; new=1"),
    ] {
        sent(&client.lane(name), server.url(&format!("/?{name}=1")));
        assert_eq!(sent(&client.lane(name), server.url("/")), expected);
    }
}

#[test]
fn a_store_of_the_users_own_is_asked_for_each_url_and_its_panic_fails_one_request() {
    struct Own(Log);

    impl CookieStore for Own {
        fn set_cookies(&self, values: &mut dyn Iterator<Item = &[u8]>, url: &Url) {
            assert!(!url.as_str().ends_with("late"), "as planned");
            self.0.add(values.count());
        }

        fn cookies(&self, url: &Url) -> Option<HeaderValue> {
            assert!(!url.as_str().ends_with("early"), "as planned");
            format!("at={}", url.path_and_query()).try_into().ok()
        }
    }

    let (server, log) = (Server::replying(setting), Log::default());
    let store: Arc<dyn CookieStore> = Arc::new(Own(log.clone()));
    let client = builder().cookie_provider(store).launch();
    for target in ["/early", "/?a=late"] {
        let error = client.get(server.url(target)).fail();
        assert_eq!((error.kind(), error.setting()), (ErrorKind::Panicked, Some("cookie_provider")));
    }
    assert_eq!(sent(&client, server.url("/?a=1")), "at=/?a=1");
    assert_eq!(sent(&client, server.url("/none")), "at=/none");
    assert_eq!(log.lines(), ["1"]);
}
