//! Counters, ages and the table of routes, and what the pool leaves for the driver to drop.

use std::rc::Rc;

use moorline_pool::{
    CloseReason, Demand, Entry, Leased, Limits, Page, Pool, ReuseOrder, RouteReport, Types,
};

use crate::sim::*;

#[test]
fn counters_tell_what_happened_on_a_route_and_in_total() {
    let mut sim = Sim::new(9, 1);
    sim.idle::<1>(B);
    let before = sim.stats().counters;

    let [id] = sim.leased(A);
    sim.ask_for(A, within(ms(5)));
    sim.advance(ms(10));
    sim.release(id);
    sim.advance(ms(300));
    sim.take(A, entering(Entry::FollowUp));
    sim.advance(ms(2));
    sim.remove(id, CloseReason::FoundDead);
    sim.ask_for(A, entering(Entry::Replay));
    sim.ask_for(A, entering(Entry::Requeue));
    sim.refuse();

    let count = sim.pool.route_stats(&A, sim.now).counters;
    assert_eq!([count.requests, count.reuses, count.replays, count.releases], [3, 1, 1, 2]);
    assert_eq!([count.dials, count.failed_dials, count.lease_timeouts], [2, 1, 1]);
    assert_eq!([count.lease_time, count.idle_before_found_dead], [ms(12), ms(300)]);
    assert_eq!(count.closes.iter().collect::<Vec<_>>(), [(CloseReason::FoundDead, 1)]);
    assert_eq!(sim.stats().counters.since(&before), count);
}

#[test]
fn ages_are_those_of_the_oldest_lease_and_the_oldest_waiter() {
    let mut sim = Sim::new(9, 1);
    let ages = |sim: &Sim| {
        [sim.stats(), sim.pool.route_stats(&B, sim.now)].map(|stats| {
            [stats.oldest_lease, stats.oldest_waiter].map(|age| age.map(|age| age.as_secs()))
        })
    };
    assert_eq!(ages(&sim), [[None; 2]; 2]);
    for route in [A, B] {
        sim.leased::<1>(route);
        sim.advance(secs(1));
        sim.ask(route);
        sim.advance(secs(1));
    }
    assert_eq!(ages(&sim), [[Some(4), Some(3)], [Some(2), Some(1)]]);
}

#[test]
fn no_route_reports_an_older_waiter_than_the_whole_pool() {
    let mut sim = Sim::new(9, 1);
    let overtaken = sim.ask(A);
    sim.advance(secs(1));
    sim.ask(B);
    sim.ask_for(A, entering(Entry::Requeue));
    sim.cancel(overtaken);
    assert_eq!(sim.stats().oldest_waiter, sim.pool.route_stats(&A, sim.now).oldest_waiter);
}

#[test]
fn an_empty_route_is_deleted_unless_it_has_settings() {
    let mut sim = Sim::new(9, 9);
    sim.configure(A, Some(3), 0);
    for route in [A, B] {
        let [id] = sim.leased(route);
        sim.remove(id, CloseReason::ServerDeclined);
    }
    assert_eq!(sim.pool.route_count(), 1);
    sim.configure(A, None, 0);
    assert_eq!(sim.pool.route_count(), 0);
}

#[test]
fn a_route_that_is_deleted_after_every_request_keeps_its_counters() {
    let mut sim = Sim::new(9, 9);
    for _ in 0..3 {
        let [id] = sim.leased(A);
        sim.remove(id, CloseReason::ServerDeclined);
    }
    let [report] = &reports(&sim)[..] else { panic!("there was one route") };
    assert_eq!((report.route, report.stats.counters.closes.total()), (A, 3));
}

#[test]
fn the_pages_of_a_report_hold_every_route_once() {
    let mut sim = Sim::new(200, 9);
    (0..100).for_each(|route| _ = sim.ask(route));
    let seen = reports(&sim).into_iter().map(|report| (report.route, counts(&report.stats)));
    assert!(seen.eq((0..100).map(|route| (route, [0, 0, 1, 1]))));
}

#[test]
fn the_route_table_does_not_grow_over_100_000_distinct_routes() {
    let mut sim = Sim::new(20, 5);
    for route in 0..100_000 {
        let [id] = sim.leased(route);
        sim.release(id);
        assert!(sim.pool.route_count() <= 20);
    }
    assert_eq!(reports(&sim).len(), 20 + 64);
}

#[test]
fn the_last_copy_of_a_route_or_an_error_is_never_dropped_inside_a_call() {
    #[derive(Debug)]
    struct Shared;
    impl Types for Shared {
        type Route = Rc<usize>;
        type Tag = ();
        type Waiter = ();
        type Handle = ();
        type Error = Rc<usize>;
    }

    let limits = Limits { max_total: 9, max_per_route: 9, max_pending: 9 };
    let (mut pool, now) = (Pool::<Shared>::new(limits, ReuseOrder::default()), epoch());
    let Demand { near, entry, lease_timeout, deadline, .. } = PLAIN;
    let demand = Demand {
        tag: None,
        avoid: None,
        earns_budget: false,
        exclusive: false,
        near,
        entry,
        lease_timeout,
        deadline,
    };
    let mut watched = Vec::new();
    for number in 0..100 {
        let (route, error, mut actions) = (Rc::new(number), Rc::new(number), Vec::new());
        watched.extend([&route, &error].map(Rc::downgrade));
        let Leased::Queued(waiter) = pool.lease(&route, demand.clone(), (), now, &mut actions)
        else {
            panic!("nothing is idle")
        };
        let Some(&moorline_pool::Action::Dial(dial, _, _)) = actions.first() else {
            panic!("no dial")
        };
        actions.clear();
        pool.cancel(waiter, now, &mut actions);
        drop(route);
        pool.handle_dial_failed(dial, error, now, &mut actions);
        assert!(watched.iter().all(|copy| copy.strong_count() > 0));
        drop(actions);
        watched.retain(|copy| copy.strong_count() > 0);
    }
    assert_eq!(watched.len(), 64, "only the routes whose counters are remembered are left");
}

fn reports(sim: &Sim) -> Vec<RouteReport<Route>> {
    let (mut reports, mut next) = (Vec::new(), Some(Page::default()));
    while let Some(page) = next {
        next = sim.pool.report_routes(page, sim.now, &mut reports);
    }
    reports
}
