//! `Connection`, `Keep-Alive` and the keep-alive strategy: how long a connection is kept.

use std::time::{Duration, Instant};

use moorline::{CloseReason, ResponseHead};
use moorline_tests::{
    Backend, Fetch, Gate, Launch, Server, at_rest, audited, builder, client, closes, connection_of,
    echo_target, eventually, finish, lease, ms, outlast, response, scenario,
};

#[test]
fn a_connection_is_retired_before_the_servers_keep_alive_timeout() {
    let (backend, client) = (Backend::start(), client());
    let url = backend.url("/keep/timeout=2");
    client.get(&url).succeed();
    outlast(ms(100));
    let start = Instant::now();
    assert!(client.get(&url).succeed().reused);
    let answered = Instant::now();

    // A request that comes as the margin begins must not get it, even if the timer is late.
    eventually(|| backend.open() == 0 || answered.elapsed() >= ms(1500));
    assert!(start.elapsed() >= ms(1500), "retired after only {:?}", start.elapsed());
    assert!(!client.get(&url).succeed().reused);
    assert_eq!(closes(&client), [(CloseReason::IdleTimeout, 1)]);
}

/// How many POSTs each connection carries to a server that closes silently after its third.
fn uses_of_each_connection(advertise: fn(usize) -> usize) -> Vec<usize> {
    let server = Server::start(move |mut peer| {
        for earlier in 0..3 {
            peer.request()?;
            let terms = format!("timeout=60, max={}", advertise(earlier));
            peer.send(response(200, &[("Keep-Alive", &terms)], ""))?;
        }
        peer.request().map(|_| panic!("a fourth request came"))
    });
    let client = client();
    let ids = Vec::from_iter((0..6).map(|_| connection_of(client.post(server.url("/")))));
    assert!(closes(&client).iter().all(|&(reason, _)| reason == CloseReason::UseLimit));
    ids.chunk_by(|one, next| one == next).map(<[_]>::len).collect()
}

#[test]
fn a_constant_keep_alive_max_is_used_up_and_never_passed() {
    assert_eq!(uses_of_each_connection(|_| 3), [3, 3]);
}

#[test]
fn a_keep_alive_max_that_counts_down_is_never_passed() {
    assert_eq!(uses_of_each_connection(|earlier| 3 - earlier), [3, 3]);
    // Here the first `max` leaves its own request out. A client cannot tell, and stops one early.
    assert_eq!(uses_of_each_connection(|earlier| 2 - earlier), [2, 2, 2]);
}

#[test]
fn keep_alive_terms_of_zero_forbid_reuse_and_junk_is_ignored() {
    let backend = Backend::start();
    for (terms, reused) in [
        ("timeout=0", false),
        ("max=0", false),
        ("timeout=soon,max=many", true),
        ("timeout=-1,max=-1", true),
        ("timeout=,=,max", true),
        ("timeout=18446744073709551615,max=18446744073709551615", true),
        ("timeout=99999999999999999999999,max=99999999999999999999999", true),
    ] {
        let (client, url) = (client(), backend.url(&format!("/keep/{terms}")));
        client.get(&url).succeed();
        assert_eq!(client.get(&url).succeed().reused, reused, "{terms}");
    }
}

#[test]
fn idle_timeout_closes_by_its_own_timer_and_caps_a_longer_keep_alive() {
    for path in ["/", "/keep/timeout=3600"] {
        let (backend, client) = (Backend::start(), builder().idle_timeout(ms(80)).launch());
        let start = Instant::now();
        client.get(backend.url(path)).succeed();
        eventually(|| backend.open() == 0);
        assert!(start.elapsed() >= ms(80));
        assert_eq!(closes(&client), [(CloseReason::IdleTimeout, 1)]);
    }
}

/// Takes the idle life, in milliseconds, from `Keep-Alive: life=N`.
fn life_from_header(head: &ResponseHead<'_>) -> Option<Duration> {
    let terms = str::from_utf8(head.header("keep-alive")?).ok()?;
    Some(ms(terms.strip_prefix("life=")?.parse().ok()?))
}

#[test]
fn a_strategy_can_shorten_the_idle_life_or_end_it() {
    for (life, reason) in [(0, CloseReason::ClientDeclined), (30, CloseReason::IdleTimeout)] {
        let backend = Backend::start();
        let client = builder().idle_timeout(Duration::MAX).keep_alive(life_from_header).launch();
        client.get(backend.url(&format!("/keep/life={life}"))).succeed();
        eventually(|| backend.open() == 0);
        assert_eq!(closes(&client), [(reason, 1)]);
    }
}

#[test]
fn a_strategy_can_lengthen_the_idle_life_or_leave_it_to_idle_timeout() {
    let (kept, left) = (Backend::start(), Backend::start());
    let client = builder().idle_timeout(ms(50)).keep_alive(life_from_header).launch();
    client.get(kept.url("/keep/life=60000")).succeed();
    client.get(left.url("/")).succeed();
    eventually(|| left.open() == 0);
    assert!(client.get(kept.url("/")).succeed().reused);
}

#[test]
fn a_strategy_cannot_keep_what_the_server_closes() {
    let backend = Backend::start();
    let client = builder().keep_alive(|_| Some(Duration::MAX)).launch();
    client.get(backend.url("/close")).succeed();
    assert_eq!(closes(&client), [(CloseReason::ServerDeclined, 1)]);
}

#[test]
fn close_expired_does_the_work_of_a_timer_that_is_late() {
    let backend = Backend::start();
    let client = builder().io_threads(1).keep_alive(life_from_header).launch();
    let lasting = backend.hold(&client, 1);
    backend.wait_for_requests(1);
    let brief = lease(&client, &backend);
    backend.release();
    finish(lasting);
    drop(brief);
    eventually(|| client.stats().available == 2);
    assert_eq!(client.close_expired(), 0);

    // The reactor, and with it the timer, is stuck in this callback.
    let unstick = Gate::new();
    let stuck = unstick.clone();
    client.get(backend.url("/keep/life=200")).send_then(move |_| stuck.wait()).unwrap();
    eventually(|| client.close_expired() == 1);
    unstick.open();

    eventually(|| backend.open() == 1);
    assert_eq!(closes(&client), [(CloseReason::IdleTimeout, 1)]);
    at_rest(&client);
}

#[test]
fn a_replacement_is_open_before_keep_alive_retires_an_idle_connection() {
    let (backend, client) = (Backend::start(), client());
    client.get(backend.url("/keep/timeout=2")).succeed();
    client.set_min_idle(backend.url("/"), 1).unwrap();
    eventually(|| {
        let stats = client.stats();
        assert!(stats.available >= 1, "the route went cold: {stats:?}");
        stats.counters.closes.get(CloseReason::IdleTimeout) == 1
    });
}

#[test]
fn a_replacement_is_open_before_keep_alive_max_retires_a_connection() {
    let (backend, client) = (Backend::start(), client());
    client.set_min_idle(backend.url("/"), 1).unwrap();
    for _ in 0..9 {
        at_rest(&client);
        let info = client.get(backend.url("/keep/max=3")).succeed();
        assert!(info.reused && client.stats().available + client.stats().connecting >= 1);
    }
    assert!(client.stats().counters.closes.get(CloseReason::UseLimit) >= 2);
}

#[test]
fn a_request_that_asks_to_close_gets_its_wish() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        client.get(server.url("/")).header("connection", "close").fetch();
        assert_eq!(closes(&client), [(CloseReason::ClientDeclined, 1)]);
        eventually(|| server.open() == 0);
    });
}
