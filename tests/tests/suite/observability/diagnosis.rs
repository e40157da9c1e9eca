//! Each outage is caused, and must get its one finding. Ordinary life must get none.

use std::time::Duration;

use moorline::{Client, ClientBuilder, CloseReason, Finding, FindingKind, Snapshot};
use moorline_tests::{
    Backend, Fetch, Gate, Launch, Refusing, Server, block_on, builder, client, dialing_after,
    eventually, finish, lease, ms, ok, outlast,
};

/// The only finding, whose text must name its route and setting.
#[track_caller]
fn only_finding(client: &Client, earlier: &Snapshot, route: &str) -> Finding {
    let later = client.snapshot();
    let [finding] = &later.diagnose(earlier)[..] else {
        panic!("{:#?} from {earlier:?} and {later:?}", later.diagnose(earlier))
    };
    assert_eq!(finding.route, route);
    assert_says(finding, route);
    assert_says(finding, &format!("`{}`", finding.setting));
    finding.clone()
}

#[track_caller]
fn assert_says(finding: &Finding, words: &str) {
    assert!(finding.to_string().contains(words), "no {words:?} in: {finding}");
}

#[track_caller]
fn assert_healthy(client: &Client, earlier: &Snapshot) {
    assert_eq!(client.snapshot().diagnose(earlier), []);
}

fn wait_until_the_queue_is_old(client: &Client) {
    eventually(|| client.stats().oldest_waiter > Some(ms(1100)));
}

#[test]
fn leaked_leases_are_found() {
    let (backend, client) = (Backend::start(), builder().max_per_route(3).launch());
    client.get(backend.url("/")).succeed();
    let earlier = client.snapshot();
    let _leaked = [(); 3].map(|()| lease(&client, &backend));
    let _waiting = backend.hold(&client, 2);
    wait_until_the_queue_is_old(&client);

    eventually(|| client.stats().oldest_lease > Some(client.stats().counters.lease_time * 10));
    let finding = only_finding(&client, &earlier, &backend.url(""));
    assert_eq!((finding.kind, finding.setting), (FindingKind::LeasesHeld, "timeout"));
    assert_says(&finding, "of 3");
    assert_says(&finding, "2 waiting");
}

#[test]
fn unread_bodies_that_use_up_max_total_are_blamed_and_the_starved_route_is_not() {
    let (bulky, starved) = (Server::replying(|_| ok(vec![0; 8 << 20])), Backend::start());
    let client = builder().max_total(2).launch();
    let _unread = [(); 2].map(|()| block_on(client.get(bulky.url("/")).send_streaming()).unwrap());
    let earlier = client.snapshot();
    let _waiting = starved.hold(&client, 2);
    wait_until_the_queue_is_old(&client);
    assert_eq!(only_finding(&client, &earlier, &bulky.url("")).kind, FindingKind::LeasesHeld);
}

#[test]
fn a_pool_that_is_too_small_is_found_with_the_limit_that_binds() {
    let backend = Backend::start();
    let url = backend.url("/after/200");
    let cases = [
        (builder().max_per_route(2), "max_per_route"),
        (builder().max_total(2), "max_total"),
        (builder().route_limit(&url, 2), "route_limit"),
    ];
    let overloaded = cases.map(|(limited, limit)| {
        let client = limited.launch();
        client.get(&url).succeed();
        let earlier = client.snapshot();
        let requests = Vec::from_iter((0..300).map(|_| client.get(&url).send()));
        (client, earlier, limit, requests)
    });
    for (client, earlier, limit, _) in &overloaded {
        wait_until_the_queue_is_old(client);
        let finding = only_finding(client, earlier, &backend.url(""));
        assert_eq!((finding.kind, finding.setting), (FindingKind::PoolTooSmall, *limit));
        assert_says(&finding, &format!("`{limit}` binds at 2"));
    }
}

#[test]
fn a_slow_downstream_is_told_from_a_small_pool() {
    let (backend, client) = (Backend::start(), builder().max_per_route(2).launch());
    (0..100).for_each(|_| _ = client.get(backend.url("/")).succeed());
    let earlier = client.snapshot();
    let _requests = Vec::from_iter((0..30).map(|_| client.get(backend.url("/after/300")).send()));
    wait_until_the_queue_is_old(&client);

    let finding = only_finding(&client, &earlier, &backend.url(""));
    assert_eq!((finding.kind, finding.setting), (FindingKind::SlowDownstream, "timeout"));
    assert_says(&finding, "`max_per_route` binds at 2");
}

#[test]
fn connections_that_die_while_idle_are_found_with_their_idle_time() {
    let (backend, client) = (Backend::start(), client());
    let earlier = client.snapshot();
    for _ in 0..4 {
        client.get(backend.url("/stale")).succeed();
        outlast(ms(150));
    }
    let finding = only_finding(&client, &earlier, &backend.url(""));
    assert_eq!((finding.kind, finding.setting), (FindingKind::FoundDead, "idle_timeout"));
    let idle = client.stats().counters.idle_before_found_dead / 3;
    assert!(idle >= ms(150));
    assert_says(&finding, &format!("3 of 3, after {idle:.1?} idle"));
}

#[test]
fn failing_dials_are_found_on_their_route_only() {
    let (refusing, backend, client) = (Refusing::new(), Backend::start(), client());
    let earlier = client.snapshot();
    for _ in 0..3 {
        assert_healthy(&client, &earlier);
        client.get(refusing.url("/")).fail();
        client.get(backend.url("/")).succeed();
    }
    let finding = only_finding(&client, &earlier, &refusing.url(""));
    assert_eq!(finding.kind, FindingKind::DialsFailing);
    assert_says(&finding, "3 of 3");

    // What is over is not reported again.
    assert_healthy(&client, &client.snapshot());
}

#[test]
fn steady_load_gets_no_finding_between_any_two_snapshots() {
    let backend = Backend::start();
    let client = builder().connection_ttl(ms(300)).launch();
    let mut snapshots = Vec::new();
    for _ in 0..200 {
        let requests = Vec::from_iter((0..4).map(|_| client.get(backend.url("/after/3")).send()));
        snapshots.push(client.snapshot());
        finish(requests);
    }
    for (index, later) in snapshots.iter().enumerate() {
        snapshots[..index].iter().for_each(|earlier| assert_eq!(later.diagnose(earlier), []));
    }
}

#[test]
fn a_slow_cold_start_gets_no_finding() {
    let (backend, resolved) = (Backend::start(), Gate::new());
    let client = dialing_after(&resolved).max_per_route(20).launch();
    let earlier = client.snapshot();
    let url = backend.url_at("db.test", "/");
    let requests = Vec::from_iter((0..60).map(|_| client.get(&url).send()));
    wait_until_the_queue_is_old(&client);
    assert_healthy(&client, &earlier);
    resolved.open();
    finish(requests);
    assert_healthy(&client, &earlier);
}

#[test]
fn a_short_burst_gets_no_finding_as_it_fills_or_drains_the_queue() {
    let (backend, client) = (Backend::start(), builder().max_per_route(2).launch());
    block_on(client.warm_up(backend.url("/"), 2)).unwrap();
    let (before, requests) = (client.snapshot(), backend.hold(&client, 100));
    let peak = client.snapshot();
    assert_eq!((peak.total.pending, peak.diagnose(&before)), (98, vec![]));
    backend.release();
    for request in requests {
        assert_healthy(&client, &peak);
        block_on(request).unwrap();
    }
    assert_healthy(&client, &before);
}

#[test]
fn the_expiry_of_a_bursts_connections_gets_no_finding() {
    let (backend, client) = (Backend::start(), builder().idle_timeout(ms(30)).launch());
    let (earlier, requests) = (client.snapshot(), backend.hold(&client, 50));
    backend.wait_for_requests(50);
    backend.release();
    finish(requests);
    eventually(|| client.stats().counters.closes.get(CloseReason::IdleTimeout) == 50);
    assert_healthy(&client, &earlier);
}

#[test]
fn renewing_min_idle_and_closing_on_demand_get_no_finding() {
    let backend = Backend::start();
    let client = builder().max_per_route(8).idle_timeout(ms(150)).launch();
    let earlier = client.snapshot();
    for _ in 0..12 {
        client.get(backend.url("/")).succeed();
        client.close_idle(Duration::ZERO);
    }
    assert_healthy(&client, &earlier);

    let earlier = client.snapshot();
    client.set_min_idle(backend.url("/"), 4).unwrap();
    eventually(|| client.stats().counters.closes.get(CloseReason::IdleTimeout) >= 16);
    assert_healthy(&client, &earlier);
}

mod http1 {
    use super::*;

    #[test]
    fn churn_is_found_with_its_leading_reason_and_cure() {
        let narrow = || builder().max_per_route(4);
        let cases: [(ClientBuilder, _, _, _); 6] = [
            (builder(), "/close", CloseReason::ServerDeclined, "min_idle"),
            (builder(), "/keep/max=1", CloseReason::UseLimit, "min_idle"),
            (builder().keep_alive(|_| Some(ms(0))), "/", CloseReason::ClientDeclined, "keep_alive"),
            (narrow().idle_timeout(ms(1)), "/", CloseReason::IdleTimeout, "idle_timeout"),
            (narrow().connection_ttl(ms(1)), "/after/2", CloseReason::Ttl, "connection_ttl"),
            (narrow(), "/last", CloseReason::ClosedByPeer, "min_idle"),
        ];
        for (builder, path, reason, setting) in cases {
            let (backend, client) = (Backend::start(), builder.launch());
            let earlier = client.snapshot();
            for _ in 0..12 {
                client.get(backend.url(path)).succeed();
                eventually(|| client.stats().available == 0);
            }
            client.get(backend.url("/close")).succeed();
            let finding = only_finding(&client, &earlier, &backend.url(""));
            assert_eq!((finding.kind, finding.setting), (FindingKind::Churn(reason), setting));
            assert_says(&finding, "13 were opened");
            assert_says(&finding, &reason.to_string());
        }
    }
}
