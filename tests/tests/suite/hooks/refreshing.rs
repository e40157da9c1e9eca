//! The hook that answers a 401: who asks, and who gets the answer.

use std::io::Cursor;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;

use http::HeaderMap;
use moorline::{Client, ErrorKind, Hedge, Refresh, Replay, ResponseExt, Upload};
use moorline_tests::{
    Fetch, Gate, Launch, ROOMY, Server, arrival, builder, eventually, failure, lease, ms, ok,
    response, scenario, success, text,
};

use super::{asking, guard, values, wait_until_parked};

/// As [`guard`], but the answer to `/late` waits for `gate`.
fn slow_guard(gate: &Gate) -> Server {
    let gate = gate.clone();
    Server::start(move |mut peer| {
        loop {
            let request = peer.request()?;
            if request.target == "/late" {
                peer.wait_for(&gate)?;
            }
            peer.send(guard(&request))?;
        }
    })
}

#[test]
fn a_burst_has_one_refresh_however_late_its_401s_come() {
    let (gate, (builder, refreshes)) = (Gate::new(), asking());
    let (server, client) =
        (slow_guard(&gate), builder.default_header("authorization", "old").launch());
    let late = client.post(server.url("/late")).body("late").send();
    arrival(&server, "/late");
    let burst =
        Vec::from_iter((0..20).map(|id| client.post(server.url("/")).body(id.to_string()).send()));
    wait_until_parked(&client, 20);
    eventually(|| client.stats().leased == 1);

    refreshes.get().bearer_auth("good\n");
    for (id, request) in burst.into_iter().enumerate() {
        assert_eq!(text(request), id.to_string());
    }
    gate.open();
    assert_eq!(text(late), "late");
    assert_eq!(client.get(server.url("/")).succeed().attempts, 1);
    assert!(refreshes.0.try_recv().is_err());
    assert_eq!(server.requests().len(), 2 * 21 + 1);
}

#[test]
fn a_late_401_shares_a_failed_refresh_and_the_next_request_asks_anew() {
    let (gate, (builder, refreshes)) = (Gate::new(), asking());
    let (server, client) = (slow_guard(&gate), builder.launch());
    let late = client.get(server.url("/late")).send();
    arrival(&server, "/late");
    let first = client.get(server.url("/")).send();
    refreshes.get().fail("the vault is sealed");
    assert_eq!(failure(first).kind(), ErrorKind::Hook);
    gate.open();
    assert_eq!(failure(late).kind(), ErrorKind::Hook);

    let next = client.get(server.url("/")).send();
    refreshes.get().bearer_auth("good");
    assert_eq!(success(next).status(), 200);
}

#[test]
fn credentials_that_expire_are_refreshed_again_and_bad_ones_only_once_for_a_request() {
    let (valid, issued) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0));
    let wanted = valid.clone();
    let server = Server::replying(move |request| {
        let is_valid = request.header("x-key") == Some(&wanted.load(Relaxed).to_string());
        response(if is_valid { 200 } else { 401 }, &[("WWW-Authenticate", "Key")], "")
    });
    let client = builder()
        .on_unauthorized(move |_, head, refresh| {
            assert_eq!(head.header("www-authenticate"), Some(&b"Key"[..]));
            let key = ("x-key".parse().unwrap(), issued.fetch_add(1, Relaxed).into());
            refresh.headers(HeaderMap::from_iter([key]));
        })
        .launch();
    for (key, status) in [(0, 200), (0, 200), (1, 200), (99, 401)] {
        valid.store(key, Relaxed);
        assert_eq!(client.get(server.url("/")).fetch().status(), status);
    }
    assert_eq!(values(&server, "x-key"), ["", "0", "0", "0", "1", "1", "2"]);
}

#[test]
fn a_refresh_may_leave_the_credentials_to_a_hook_that_signs() {
    let (server, token) = (Server::replying(guard), Arc::new(Mutex::new("Bearer old")));
    let store = token.clone();
    let client = builder()
        .before_attempt(move |it| Ok(it.set_header("authorization", *token.lock().unwrap())?))
        .on_unauthorized(move |_, _, refresh| {
            *store.lock().unwrap() = "Bearer good";
            refresh.headers(HeaderMap::new());
        })
        .launch();
    assert_eq!(client.get(server.url("/")).fetch().status(), 200);
}

#[test]
fn a_request_that_cannot_go_again_gets_its_401_and_the_next_has_new_credentials() {
    let server = Server::replying(guard);
    let makers: [fn(&Client, &Server) -> moorline::RequestBuilder; 3] = [
        |it, server| it.put(server.url("/")).body(Upload::from_reader(Cursor::new("a"), Some(1))),
        |it, server| it.post(server.url("/")).replay(Replay::Never),
        |it, server| lease(it, server).get(server.url("/")),
    ];
    for make in makers {
        let (builder, refreshes) = asking();
        let client = builder.launch();
        assert_eq!(make(&client, &server).fetch().body(), "who are you");
        refreshes.get().bearer_auth("good");
        let response = make(&client, &server).fetch();
        assert_eq!((response.status().as_u16(), response.info().attempts), (200, 1));
    }
}

#[test]
fn a_request_with_its_own_authorization_is_left_alone() {
    let server = Server::replying(guard);
    let client = builder().on_unauthorized(|_, _, it| it.bearer_auth("good")).launch();
    client.get(server.url("/")).succeed();
    assert_eq!(client.get(server.url("/")).bearer_auth("a user's").fetch().status(), 401);
    assert_eq!(values(&server, "authorization"), ["", "Bearer good", "Bearer a user's"]);
}

#[test]
fn lanes_share_credentials_unless_one_has_a_secret_of_its_own() {
    let (server, (builder, refreshes)) = (Server::replying(guard), asking());
    let client = builder.lane("tenant", |it| it.default_header("authorization", "theirs")).launch();
    let first = client.lane("orders").get(server.url("/")).send();
    refreshes.get().bearer_auth("good");
    success(first);
    client.get(server.url("/")).succeed();

    let tenants = client.lane("tenant").get(server.url("/")).send();
    refreshes.get().decline();
    assert_eq!(success(tenants).status(), 401);
    assert_eq!(values(&server, "authorization"), ["", "Bearer good", "Bearer good", "theirs"]);
}

#[test]
fn a_hedged_request_is_refreshed_once() {
    let (gate, (builder, refreshes)) = (Gate::new(), asking());
    let client = builder.hedge(Hedge::after(ms(1))).retry_budget(1.0, 10).launch();
    let server = slow_guard(&gate);
    success(client.warm_up(server.url("/"), 2));
    let request = client.get(server.url("/late")).send();
    eventually(|| server.requests().len() == 2);
    gate.open();
    wait_until_parked(&client, 1);
    refreshes.get().bearer_auth("good");
    assert_eq!(success(request).status(), 200);
    assert!(refreshes.0.try_recv().is_err());
}

#[test]
fn a_refresher_may_use_the_same_client_even_at_its_limit_and_when_its_login_is_refused() {
    fn log_in(refresh: Refresh, url: &str) {
        let login = refresh.client().post(url).send().wait();
        match login.and_then(|response| response.error_for_status()?.text()) {
            Ok(token) => refresh.bearer_auth(token),
            Err(error) => refresh.fail(error),
        }
    }

    scenario(|| {
        let server =
            Server::replying(|it| if it.target == "/login" { ok("good") } else { guard(it) });
        let client = builder()
            .max_total(1)
            .on_unauthorized(|attempt, _, refresh| {
                let url = attempt.extensions().get::<String>().unwrap().clone();
                thread::spawn(move || log_in(refresh, &url));
            })
            .launch();
        let refused = client.get(server.url("/")).extension(server.url("/closed")).fail();
        assert!(refused.to_string().contains("the server answered 401"), "{refused}");
        let response = client.get(server.url("/")).extension(server.url("/login")).fetch();
        assert_eq!(response.status(), 200);
        assert_eq!(server.targets(), ["/", "/closed", "/", "/login", "/"]);
    });
}

#[test]
fn a_refresher_may_use_a_clone_of_the_client_and_if_its_login_waits_for_itself_that_is_bounded() {
    let server = Server::replying(|it| if it.target == "/login" { ok("good") } else { guard(it) });
    let (builder, refreshes) = asking();
    let client = builder.max_total(1).refresh_timeout(ROOMY).launch();
    let (stuck, unanswered) = (client.get(server.url("/")).send(), refreshes.get());
    assert_eq!(client.post(server.url("/closed")).fail().setting(), Some("refresh_timeout"));
    assert_eq!(failure(stuck).setting(), Some("refresh_timeout"));
    drop(unanswered);

    let (request, refresh) = (client.get(server.url("/")).send(), refreshes.get());
    refresh.bearer_auth(text(client.post(server.url("/login")).send()));
    assert_eq!(success(request).status(), 200);
}
