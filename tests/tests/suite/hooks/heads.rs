//! The hooks that see response heads, and decide redirects.

use moorline::{ErrorKind, Redirect, Retry};
use moorline_tests::{
    Fetch, Launch, Server, builder, https, ok, redirect, redirect_as_asked, response,
};

use super::{Log, numbering};

#[test]
fn a_hook_sees_each_head_with_the_attempt_that_it_answers() {
    let server = Server::replying(|request| match request.header("x-attempt") {
        Some("0") => redirect(303, "/next"),
        Some("1") => response(401, &[], ""),
        Some("2") => response(503, &[], ""),
        _ => ok("").after(103),
    });
    let log = Log::default();
    let seen = log.clone();
    let client = numbering()
        .on_head(move |it, head| {
            let (path, number) =
                (it.url().path_and_query(), it.headers()["x-attempt"].to_str().unwrap());
            seen.add(format!("{number:?} {} {path} {}", it.method(), head.status().as_u16()));
        })
        .on_unauthorized(|_, _, refresh| refresh.bearer_auth("good"))
        .retry(Retry::times(1))
        .launch();
    client.post(server.url("/")).succeed();
    let heads = [r#""0" POST / 303"#, r#""1" GET /next 401"#, r#""2" GET /next 503"#];
    assert_eq!(log.lines(), [&heads[..], &[r#""3" GET /next 200"#]].concat());
}

#[test]
fn a_panic_in_a_hook_for_responses_fails_only_its_request() {
    let server = Server::replying(|request| redirect_as_asked(request).after(103));
    let trip = |place, attempt: &moorline::AttemptHead| {
        assert_ne!(attempt.extensions().get::<&str>(), Some(&place), "as planned");
    };
    let client = builder()
        .on_interim(move |attempt, _| trip("on_interim", attempt))
        .on_head(move |attempt, _| trip("on_head", attempt))
        .on_redirect(move |attempt, _, _| {
            trip("on_redirect", attempt);
            Ok(Redirect::Follow)
        })
        .launch();
    for place in ["on_interim", "on_head", "on_redirect"] {
        let error = client.get(server.url("/302?/")).extension(place).fail();
        assert_eq!((error.kind(), error.setting()), (ErrorKind::Panicked, Some(place)));
        assert_eq!(client.get(server.url("/302?/")).fetch().body(), "arrived");
    }
}

#[test]
fn a_hook_follows_returns_or_fails_a_redirect() {
    let server = Server::replying(redirect_as_asked);
    let client = builder()
        .on_redirect(|_, _, _| Ok(Redirect::Follow))
        .on_redirect(|_, head, target| match (head.status().as_u16(), target.path_and_query()) {
            (307, "/login") => Ok(Redirect::Return),
            (_, "/admin") => Err("not there".into()),
            _ => Ok(Redirect::Follow),
        })
        .launch();
    assert_eq!(client.get(server.url("/307?/fine")).fetch().body(), "arrived");
    let returned = client.get(server.url("/307?login")).fetch();
    assert_eq!((returned.status().as_u16(), &returned.body()[..]), (307, &b"moved"[..]));
    let error = client.get(server.url("/302?/admin")).fail();
    assert_eq!((error.kind(), error.setting()), (ErrorKind::Hook, Some("on_redirect")));
    assert_eq!(server.targets(), ["/307?/fine", "/fine", "/307?login", "/302?/admin"]);
}

#[test]
fn a_hook_that_follows_every_redirect_switches_no_rule_off() {
    let (plain, secure) =
        (Server::replying(redirect_as_asked), https().replying(redirect_as_asked));
    let looping = Server::replying(|_| redirect(302, "/"));
    let client = builder().on_redirect(|_, _, _| Ok(Redirect::Follow)).launch();
    let downgrade = secure.url(&format!("/302?{}", plain.url("/")));
    assert_eq!(client.get(&downgrade).fail().kind(), ErrorKind::Redirect);
    assert_eq!(client.get(looping.url("/")).fail().setting(), Some("max_redirects"));
    client.get(plain.url(&format!("/302?{}", secure.url("/")))).bearer_auth("secret").succeed();
    assert_eq!(super::values(&secure, "authorization"), ["", ""]);

    // What the rules refuse to follow can still be the response.
    let client = builder().on_redirect(|_, _, _| Ok(Redirect::Return)).launch();
    assert_eq!(client.get(&downgrade).fetch().status(), 302);
}
