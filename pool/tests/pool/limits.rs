//! The limits, their overrides, and changes to them while the pool runs.

use moorline_pool::{CloseReason, Entry, Limits, Page, Refusal, ReuseOrder};

use crate::sim::Answer::*;
use crate::sim::*;

#[test]
fn leased_idle_and_connecting_all_count_against_both_limits() {
    let mut sim = Sim::new(5, 3);
    sim.leased::<1>(A);
    sim.ask_many::<9>(A);
    sim.warm_up(B, 1);
    sim.dials.rotate_right(1);
    sim.connect();
    sim.warm_up(C, 3);
    assert_eq!((sim.counts(), sim.dialing()), ([1, 1, 10, 3], vec![A, A, C]));
}

#[test]
fn an_override_raises_or_lowers_the_limit_of_one_route() {
    let mut sim = Sim::new(9, 2);
    sim.configure(A, Some(3), 0);
    sim.configure(B, Some(1), 0);
    for route in [A, B, C] {
        sim.ask_many::<5>(route);
    }
    assert_eq!(sim.dialing(), [A, A, A, B, C, C]);
    assert_eq!([A, B, C].map(|route| sim.pool.route_stats(&route, sim.now).max), [3, 1, 2]);
}

#[test]
fn raising_any_limit_starts_waiters_at_once() {
    let mut sim = Sim::new(2, 1);
    sim.ask_many::<9>(A);
    sim.set_limits(2, 4);
    assert_eq!(sim.dials.len(), 2);
    sim.set_limits(9, 4);
    assert_eq!(sim.dials.len(), 4);
    sim.configure(A, Some(6), 0);
    assert_eq!(sim.dials.len(), 6);
}

#[test]
fn lowering_any_limit_closes_idle_connections_now_and_leased_ones_on_release() {
    let changes: [fn(&mut Sim); 3] = [
        |sim| sim.set_limits(1, 9),
        |sim| sim.set_limits(9, 1),
        |sim| sim.configure(A, Some(1), 0),
    ];
    for lower in changes {
        let mut sim = Sim::new(9, 9);
        let ([first, second], [idle]) = (sim.leased(A), sim.idle(A));
        lower(&mut sim);
        let ticket = sim.ask(A);
        sim.release(first);
        assert_eq!(sim.closed, [idle, first].map(|id| (id, CloseReason::OverLimit)));
        sim.release(second);
        assert_eq!((sim.answer(ticket), sim.counts()), (Granted(second), [1, 0, 0, 0]));
    }
}

#[test]
fn a_change_of_limits_reaches_many_routes_a_page_at_a_time() {
    let mut sim = Sim::new(1000, 1);
    for route in 0..100 {
        sim.ask_many::<2>(route);
    }
    let limits = Limits { max_per_route: 2, ..sim.pool.limits() };
    sim.call(|pool, now, actions| pool.set_limits(limits, now, actions));
    let mut next = Some(Page::default());
    while let Some(page) = next {
        let before = sim.dials.len();
        next = sim.call(|pool, now, actions| pool.apply_limits(page, now, actions));
        assert!(sim.dials.len() - before <= 32);
    }
    assert_eq!(sim.dials.len(), 200);
}

#[test]
fn a_lowered_limit_holds_on_a_route_that_its_page_has_not_reached() {
    let mut sim = Sim::new(2, 2);
    let (_, [other]) = (sim.leased::<1>(A), sim.leased(B));
    sim.ask(A);
    let limits = Limits { max_per_route: 1, ..sim.pool.limits() };
    sim.call(|pool, now, actions| pool.set_limits(limits, now, actions));
    sim.remove(other, CloseReason::Failed);
    assert_eq!(sim.dialing(), []);
}

#[test]
fn a_full_queue_refuses_new_demands_but_not_work_that_was_admitted_before() {
    let limits = Limits { max_total: 9, max_per_route: 1, max_pending: 2 };
    let mut sim = Sim::with(limits, ReuseOrder::default());
    let [idle] = sim.idle(B);
    let tickets = sim.ask_many(A);
    assert_eq!(sim.answers(tickets), [Waiting, Waiting, Refused(Refusal::QueueFull(2))]);
    let admitted = [Entry::FollowUp, Entry::Requeue, Entry::Replay];
    let tickets = admitted.map(|entry| sim.ask_for(A, entering(entry)));
    assert_eq!(sim.answers(tickets), [Waiting, Waiting, Waiting]);
    assert_eq!(sim.take(B, PLAIN), idle);
}
