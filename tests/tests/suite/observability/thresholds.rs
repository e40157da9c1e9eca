//! Where the diagnosis draws its lines, on snapshots whose figures are written in.

use std::time::Duration;

use moorline::{FindingKind, Snapshot, Stats};
use moorline_tests::{Launch, builder, ms};

const MINUTE: Duration = Duration::from_secs(60);

/// A route with a limit of 10 whose leases have taken 10 ms each, at two times a minute apart.
fn snapshots(before: impl Fn(&mut Stats), after: impl Fn(&mut Stats)) -> [Snapshot; 2] {
    let mut earlier = builder().route_limit("http://db.test", 10).launch().snapshot();
    serve(&mut earlier.routes[0].stats, 100_000, ms(10));
    let mut later = earlier.clone();
    later.taken_at += MINUTE;
    before(&mut earlier.routes[0].stats);
    after(&mut later.routes[0].stats);
    [earlier, later]
}

fn kinds(before: impl Fn(&mut Stats), after: impl Fn(&mut Stats)) -> Vec<FindingKind> {
    let [earlier, later] = snapshots(before, after);
    later.diagnose(&earlier).iter().map(|finding| finding.kind).collect()
}

fn serve(stats: &mut Stats, requests: u32, each: Duration) {
    stats.counters.requests += u64::from(requests);
    stats.counters.releases += u64::from(requests);
    stats.counters.lease_time += each * requests;
}

fn hold(stats: &mut Stats, leased: usize, oldest: Duration) {
    (stats.leased, stats.oldest_lease) = (leased, Some(oldest));
}

fn queue(stats: &mut Stats, pending: usize, oldest: Duration) {
    hold(stats, 10, ms(10));
    (stats.pending, stats.oldest_waiter) = (pending, Some(oldest));
}

#[test]
fn long_leases_that_nobody_waits_for_are_reported_from_half_the_limit() {
    let holding = |count| kinds(|it| hold(it, count, MINUTE), |it| hold(it, count, MINUTE * 2));
    assert_eq!(holding(4), []);
    assert_eq!(holding(5), [FindingKind::LeasesHeld]);
}

#[test]
fn one_long_download_in_a_busy_pool_is_no_leak_and_eight_are() {
    let beside = |requests| {
        let after = |stats: &mut Stats| {
            serve(stats, requests, ms(10));
            hold(stats, 9, MINUTE * 2);
        };
        kinds(|it| hold(it, 9, MINUTE), after)
    };
    assert_eq!(beside(48_000), []);
    assert_eq!(beside(6_000), [FindingKind::LeasesHeld]);
}

#[test]
fn long_polls_are_no_leak_on_a_route_where_they_are_usual() {
    let polling = |stats: &mut Stats| {
        stats.counters.lease_time = MINUTE * 100_000;
        hold(stats, 9, MINUTE * 2);
    };
    assert_eq!(kinds(polling, polling), []);
}

#[test]
fn a_queue_is_reported_if_it_grows_and_its_wait_is_long() {
    for (before, after, waited, is_reported) in [
        (5, 6, ms(100), true),
        (5, 6, ms(99), false),
        (5, 5, ms(5000), false),
        (0, 500, ms(1000), true),
        (0, 500, ms(999), false),
    ] {
        let busy = |stats: &mut Stats| {
            serve(stats, 60_000, ms(10));
            queue(stats, after, waited);
        };
        let expected = Vec::from_iter(is_reported.then_some(FindingKind::PoolTooSmall));
        assert_eq!(kinds(|it| queue(it, before, ms(1)), busy), expected, "{after}, {waited:?}");
    }
}

#[test]
fn a_queue_that_cannot_grow_because_requests_are_turned_away_is_reported() {
    let losses: [fn(&mut Stats); 2] =
        [|it| it.counters.lease_timeouts += 1, |it| it.counters.queue_full += 1];
    for lose in losses {
        let after = |stats: &mut Stats| {
            queue(stats, 5, ms(1));
            lose(stats);
        };
        assert_eq!(kinds(|it| queue(it, 5, ms(1)), after), [FindingKind::PoolTooSmall]);
    }
}

#[test]
fn a_slow_downstream_is_not_blamed_if_the_pool_would_be_too_small_anyway() {
    for (arrivals, kind) in
        [(50_000, FindingKind::SlowDownstream), (70_000, FindingKind::PoolTooSmall)]
    {
        let after = |stats: &mut Stats| {
            serve(stats, 20_000, ms(30));
            stats.counters.requests += arrivals - 20_000;
            queue(stats, 9_000, ms(5000));
        };
        assert_eq!(kinds(|_| {}, after), [kind]);
    }
}

#[test]
fn a_few_failed_dials_among_many_are_not_reported() {
    let failing =
        |failed| kinds(|_| {}, |it| (it.counters.dials, it.counters.failed_dials) = (20, failed));
    assert_eq!(failing(9), []);
    assert_eq!(failing(10), [FindingKind::DialsFailing]);
}

#[test]
fn snapshots_in_the_wrong_order_or_of_one_moment_give_nothing() {
    let [earlier, later] = snapshots(|it| queue(it, 9, MINUTE), |it| queue(it, 5, MINUTE));
    assert_eq!(earlier.diagnose(&later), []);
    assert_eq!(earlier.diagnose(&earlier), []);
}
