//! Where what hooks add may go.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use moorline::{AttemptHead, Proxy, Refresh, ResponseHead, Url};
use moorline_tests::{
    Fetch, Launch, Server, builder, echo, last_request, proxy, redirect, redirect_as_asked,
    response,
};

use super::{asking, guard, values};

fn sign_and_trace(attempt: &mut AttemptHead) -> Result<(), moorline::Error> {
    attempt.for_any_origin(|attempt| attempt.set_header("x-trace", "7"))?;
    attempt.set_header("x-signature", "hunter2")?;
    attempt.add_header("authorization", "hunter2")?;
    assert!(attempt.headers().get("x-signature").is_none_or(|it| it.is_sensitive()));
    attempt.add_query([("key", "hunter2")])
}

#[test]
fn what_a_hook_adds_stays_at_the_requests_origin_unless_it_is_for_any() {
    let back = Arc::new(Mutex::new(String::new()));
    let target = back.clone();
    let other = Server::replying(move |_| redirect(307, &target.lock().unwrap()));
    let away = other.url("/");
    let home = Server::replying(move |request| match request.target.split('?').next() {
        Some("/first") => redirect(307, "/second"),
        Some("/second") => redirect(307, &away),
        _ => response(200, &[], ""),
    });
    *back.lock().unwrap() = home.url("/back");
    let client = builder().before_attempt(|it| Ok(sign_and_trace(it)?)).launch();
    client.get(home.url("/first")).succeed();

    assert!(!last_request(&other).head.contains("hunter2"));
    assert_eq!(values(&other, "x-trace"), ["7"]);
    assert_eq!(home.targets(), ["/first?key=hunter2", "/second?key=hunter2", "/back"]);
    assert_eq!(values(&home, "x-signature"), ["hunter2", "hunter2", ""]);
}

#[test]
fn what_a_hook_adds_stays_at_the_base_url() {
    let (home, other) = (echo(), echo());
    let client =
        builder().base_url(home.url("/")).before_attempt(|it| Ok(sign_and_trace(it)?)).launch();
    client.get("orders").succeed();
    client.get(other.url("/").parse::<Url>().unwrap()).succeed();
    assert_eq!(values(&home, "x-signature"), ["hunter2"]);
    assert!(!last_request(&other).head.contains("hunter2"));
}

#[test]
fn a_lane_on_another_server_than_its_clients_base_url_gets_no_secret_of_the_clients_hooks() {
    let (home, other) = (echo(), Server::replying(guard));
    let base = other.url("/");
    let client = builder()
        .base_url(home.url("/"))
        .before_attempt(|it| Ok(sign_and_trace(it)?))
        .on_unauthorized(|_, _, refresh| refresh.bearer_auth("hunter2"))
        .lane("other", |it| it.base_url(base).before_attempt(|it| Ok(it.set_header("x-own", 1)?)))
        .launch();
    assert_eq!(client.lane("other").get("orders").fetch().status(), 401);
    assert!(!last_request(&other).head.contains("hunter2"));
    assert_eq!([values(&other, "x-trace"), values(&other, "x-own")], [["7"], ["1"]]);
}

#[test]
fn a_cookie_jar_made_of_hooks_gives_each_origin_its_own() {
    let setting = |cookie: &'static str| {
        Server::replying(move |request| match request.target.split_once("/to?") {
            Some((_, to)) => response(302, &[("Location", to), ("Set-Cookie", cookie)], ""),
            None => response(200, &[("Set-Cookie", cookie)], ""),
        })
    };
    let (first, second) = (setting("first=1"), setting("second=2"));
    let jar = Arc::new(Mutex::new(HashMap::new()));
    let store = jar.clone();
    let client = builder()
        .on_head(move |attempt, head| {
            let cookie = head.header("set-cookie").unwrap().to_vec();
            store.lock().unwrap().insert(attempt.url().port(), cookie);
        })
        .before_attempt(move |attempt| match jar.lock().unwrap().get(&attempt.url().port()) {
            Some(cookie) => Ok(attempt.for_any_origin(|it| it.add_header("cookie", &cookie[..]))?),
            None => Ok(()),
        })
        .launch();
    for _ in 0..2 {
        client
            .get(first.url(&format!("/to?{}", second.url("/"))))
            .header("cookie", "own=0")
            .succeed();
    }
    assert_eq!(values(&first, "cookie"), ["own=0", "own=0; first=1"]);
    assert_eq!(values(&second, "cookie"), ["", "second=2"]);
}

#[test]
fn credentials_go_only_to_the_origin_that_asked_and_a_redirects_target_cannot_ask() {
    let (guarded, other) = (Server::replying(guard), Server::replying(redirect_as_asked));
    let (builder, refreshes) = asking();
    let client = builder.launch();
    let detour = other.url(&format!("/302?{}", guarded.url("/")));
    assert_eq!(client.get(&detour).fetch().status(), 401);
    assert!(refreshes.0.try_recv().is_err());

    let direct = client.get(guarded.url("/")).send();
    refreshes.get().bearer_auth("good");
    assert_eq!(moorline_tests::success(direct).status(), 200);
    assert_eq!(client.get(&detour).fetch().status(), 401);
    assert_eq!(values(&other, "authorization"), ["", ""]);
}

mod http1 {
    use super::*;

    #[test]
    fn a_hook_neither_sees_a_proxys_login_nor_sends_one_through_a_tunnel() {
        let proxy = proxy();
        let login = Proxy::all(&proxy.url("")).unwrap().basic_auth("me", "pw").unwrap();
        let hook = |attempt: &mut AttemptHead| {
            assert!(!attempt.headers().contains_key("proxy-authorization"));
            Ok(attempt.set_header("proxy-authorization", "of the hook")?)
        };
        let client = builder().proxy(login).before_attempt(hook).launch();
        client.get("http://origin.test/").succeed();
        client.get("https://origin.test/").succeed();
        let ours = "Basic bWU6cHc=";
        assert_eq!(values(&proxy, "proxy-authorization"), [ours, ours, ""]);
    }
}

#[test]
fn a_login_goes_to_the_base_url_of_the_client_or_lane_that_its_hook_was_set_on() {
    fn log_in(_: &AttemptHead, _: &ResponseHead<'_>, refresh: Refresh) {
        _ = refresh.client().post("login").send_then(|_| refresh.bearer_auth("good"));
    }

    let [ours, theirs] = [(); 2].map(|()| Server::replying(guard));
    let client = builder().base_url(ours.url("/")).on_unauthorized(log_in).launch();
    let partner = client
        .lane_with("partner", |lane| lane.base_url(theirs.url("/")).on_unauthorized(log_in))
        .unwrap();
    assert_eq!(partner.get("orders").fetch().status(), 200);
    assert_eq!(theirs.targets(), ["/orders", "/login", "/orders"]);

    let inheriting = client.lane_with("v2", |lane| lane.base_url(ours.url("/v2/"))).unwrap();
    assert_eq!(inheriting.get("orders").fetch().status(), 200);
    assert_eq!(ours.targets(), ["/v2/orders", "/login", "/v2/orders"]);
}
