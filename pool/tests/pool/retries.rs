//! The budget, and waiters that sit out a backoff.

use moorline_pool::{CloseReason, Demand, Entry, Failure, Limits, Refusal, ReuseOrder};

use crate::sim::Answer::*;
use crate::sim::*;

#[test]
fn a_parked_waiter_causes_nothing_until_it_is_due() {
    let mut sim = Sim::new(9, 9);
    let parked = sim.park(A, secs(60));
    sim.advance(secs(60) - ms(1));
    assert_eq!((sim.answer(parked), sim.counts()), (Waiting, [0; 4]));
    let stats = sim.pool.route_stats(&A, sim.now);
    assert_eq!((stats.backing_off, stats.oldest_waiter), (1, None));
    sim.advance(ms(1));
    assert_eq!((sim.answer(parked), sim.pool.route_count(), sim.timer), (Due, 0, None));
}

#[test]
fn parked_waiters_are_bounded_and_end_by_a_cancel_or_a_close() {
    let mut sim = with_max_pending(2);
    let [first, second, third] = [(); 3].map(|()| sim.park(A, secs(1)));
    assert!(!pay(&mut sim, 0));
    let queued = sim.ask(A);
    assert!(sim.cancel(first));
    assert!(sim.call(|pool, now, actions| pool.close(now, actions)));
    let closed = Failed(Failure::Closed);
    assert_eq!(
        sim.answers([first, second, third, queued]),
        [Cancelled, closed.clone(), Refused(Refusal::QueueFull(2)), closed]
    );
    assert_eq!(sim.stats().counters.abandoned_waits, 0);
}

#[test]
fn a_full_queue_turns_a_retry_away() {
    let mut sim = with_max_pending(1);
    sim.ask(A);
    let retry = sim.ask_for(A, entering(Entry::Retry));
    assert_eq!(sim.answer(retry), Refused(Refusal::QueueFull(1)));
}

#[test]
fn the_budget_outlives_a_route_that_has_no_connection() {
    let mut sim = Sim::new(9, 9);
    assert_eq!((0..20).filter(|_| pay(&mut sim, 0)).count(), 8);
    assert_eq!(sim.pool.route_count(), 0);
    assert_eq!(sim.pool.route_stats(&A, sim.now).counters.refused_retries, 12);
    assert!(sim.call(|pool, now, actions| pool.pay_for_retry(&B, 0, now, actions)));
}

#[test]
fn only_requests_that_may_have_extra_attempts_earn_them() {
    for (earns_budget, retries) in [(false, 0), (true, 3)] {
        let mut sim = Sim::new(9, 9);
        assert!((0..8).all(|_| pay(&mut sim, 0)));
        for _ in 0..=20 {
            sim.ask_for(A, Demand { earns_budget, ..PLAIN });
            let connection = sim.connect();
            sim.remove(connection, CloseReason::ServerDeclined);
        }
        assert_eq!((0..9).filter(|_| pay(&mut sim, 0)).count(), retries);
    }
}

#[test]
fn requests_that_are_under_way_have_earned_nothing() {
    let mut sim = Sim::new(99, 99);
    let paid = (0..99).filter(|_| {
        sim.ask_for(A, Demand { earns_budget: true, ..PLAIN });
        pay(&mut sim, 1)
    });
    assert_eq!(paid.count(), 8);
}

#[test]
fn a_lone_failure_on_a_quiet_route_gets_every_retry() {
    let mut sim = Sim::new(9, 9);
    for _ in 0..3 {
        assert!((0..30).all(|earlier| pay(&mut sim, earlier)));
        assert!(!pay(&mut sim, 0), "a second request finds the budget spent");
        assert!(!pay(&mut sim, 30), "the first is no longer alone");
        sim.advance(secs(10));
    }
}

fn pay(sim: &mut Sim, earlier: u32) -> bool {
    sim.call(|pool, now, actions| pool.pay_for_retry(&A, earlier, now, actions))
}

fn with_max_pending(max_pending: usize) -> Sim {
    Sim::with(Limits { max_total: 9, max_per_route: 9, max_pending }, ReuseOrder::default())
}
