//! Counters, ages and snapshots.

use std::thread;
use std::time::{Duration, Instant};

use moorline::{CloseReason, Counters, Stats};
use moorline_tests::{
    Backend, Fetch, Gate, Launch, Refusing, at_rest, builder, client, closes, eventually, finish,
    gauges, lease, ms, outlast,
};

/// `[requests, reuses, dials, failed dials, lease timeouts, queue full, replays]`.
fn counts(Stats { counters: it, .. }: &Stats) -> [u64; 7] {
    [
        it.requests,
        it.reuses,
        it.dials,
        it.failed_dials,
        it.lease_timeouts,
        it.queue_full,
        it.replays,
    ]
}

#[test]
fn each_event_is_counted_on_its_route_and_in_total() {
    let (flaky, crowded, refusing) = (Backend::start(), Backend::start(), Refusing::new());
    let client = builder().max_per_route(1).max_pending(1).launch();

    ["/", "/", "/stale", "/close"].iter().for_each(|it| _ = client.get(flaky.url(it)).succeed());
    client.get(refusing.url("/")).fail();
    let held = lease(&client, &crowded);
    client.get(crowded.url("/")).lease_timeout(ms(1)).fail();
    let waiting = client.get(crowded.url("/")).send();
    client.get(crowded.url("/")).fail();
    drop(held);
    finish(vec![waiting]);

    let of = |url| counts(&client.route_stats(url).unwrap());
    assert_eq!(of(flaky.url("/")), [4, 3, 2, 0, 0, 0, 1]);
    assert_eq!(of(refusing.url("/")), [1, 0, 1, 1, 0, 0, 0]);
    assert_eq!(of(crowded.url("/")), [3, 1, 1, 0, 1, 1, 0]);
    assert_eq!(counts(&client.stats()), [8, 4, 4, 1, 1, 1, 1]);
    assert_eq!(closes(&client), [(CloseReason::FoundDead, 1), (CloseReason::ServerDeclined, 1)]);
}

#[test]
fn the_ages_are_those_of_the_oldest_lease_and_the_oldest_waiter() {
    let (backend, client) = (Backend::start(), builder().max_per_route(2).launch());
    let start = Instant::now();
    let old = lease(&client, &backend);
    outlast(ms(60));
    let young_since = Instant::now();
    let young = lease(&client, &backend);
    let mut waiting = backend.hold(&client, 1);
    outlast(ms(30));
    waiting.extend(backend.hold(&client, 1));

    for stats in [client.stats(), client.route_stats(backend.url("/")).unwrap()] {
        assert!((ms(90)..=start.elapsed()).contains(&stats.oldest_lease.unwrap()));
        assert!((ms(30)..=young_since.elapsed()).contains(&stats.oldest_waiter.unwrap()));
    }
    drop(old);
    backend.wait_for_requests(1);
    assert!(client.stats().oldest_lease.unwrap() <= young_since.elapsed());

    drop(young);
    backend.release();
    finish(waiting);
    at_rest(&client);
    let Stats { oldest_lease, oldest_waiter, counters, .. } = client.stats();
    assert_eq!((oldest_lease, oldest_waiter, counters.releases), (None, None, 4));
    assert!(counters.lease_time >= ms(120));
}

#[test]
fn a_snapshot_lists_each_route_with_its_settings_even_if_it_has_no_connection_left() {
    let (kept, gone) = (Backend::start(), Backend::start());
    let client = builder().route_limit(kept.url("/"), 7).min_idle(kept.url("/"), 2).launch();
    client.get(gone.url_at("user:secret@127.0.0.1", "/close")).succeed();
    eventually(|| client.stats().available == 2);

    let snapshot = client.snapshot();
    let row = |backend: &Backend| {
        let route = snapshot.routes.iter().find(|it| it.name == backend.url("")).unwrap();
        (gauges(&route.stats), route.stats.max, route.has_own_limit, route.min_idle)
    };
    assert_eq!(snapshot.routes.len(), 2);
    assert_eq!(row(&kept), ([0, 2, 0, 0], 7, true, 2));
    assert_eq!(row(&gone), ([0; 4], 50, false, 0));
    assert!(!format!("{snapshot:?}").contains("secret"));
}

#[test]
fn since_gives_what_happened_in_between() {
    let (backend, client) = (Backend::start(), client());
    client.get(backend.url("/close")).succeed();
    let earlier = client.stats().counters;
    client.get(backend.url("/close")).succeed();
    let later = client.stats().counters;
    let change = later.since(&earlier);
    assert_eq!((change.requests, change.dials, change.closes.total()), (1, 1, 1));
    assert_eq!(earlier.since(&later), Counters::default());
}

#[test]
fn stats_can_be_read_while_a_reactor_is_stuck() {
    let (backend, client) = (Backend::start(), builder().io_threads(1).launch());
    let [stuck, unstick, was_read] = [(); 3].map(|()| Gate::new());
    let (entered, leave) = (stuck.clone(), unstick.clone());
    let block = move |_| {
        entered.open();
        leave.opens_within(Duration::from_secs(60));
    };
    client.get(backend.url("/")).send_then(block).unwrap();
    stuck.wait();
    thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(gauges(&client.snapshot().routes[0].stats), [0, 1, 0, 0]);
            was_read.open();
        });
        was_read.wait();
        unstick.open();
    });
}
