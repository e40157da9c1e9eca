//! Idle life and time to live.

use std::time::Duration;

use moorline_pool::{CloseReason, IdleTerms, Pool};

use crate::sim::Answer::*;
use crate::sim::*;

#[test]
fn an_idle_connection_closes_by_its_own_timer_counted_from_its_last_release() {
    let mut sim = Sim::new(4, 4);
    sim.idle_life = secs(1);
    let [id] = sim.idle(A);
    sim.advance(ms(999));
    assert_eq!(sim.take(A, PLAIN), id);
    sim.advance(secs(5));
    sim.release(id);
    sim.advance(ms(999));
    assert_eq!(sim.closed, []);
    sim.advance(ms(1));
    assert_eq!(sim.closed, [(id, CloseReason::IdleTimeout)]);
    assert_eq!((sim.counts(), sim.pool.route_count()), ([0; 4], 0));
}

#[test]
fn a_connection_that_served_nothing_gets_the_idle_life_last_seen_on_its_route() {
    let mut sim = Sim::new(4, 4);
    let [used] = sim.leased(A);
    sim.ask(A);
    sim.release_on(used, IdleTerms { life: secs(2), nearly_spent: false });
    let unused = sim.connect();
    sim.advance(secs(2));
    assert_eq!(sim.closed, [(unused, CloseReason::IdleTimeout)]);
}

#[test]
fn a_connection_that_is_handed_back_keeps_only_the_rest_of_its_idle_life() {
    let mut sim = Sim::new(4, 4);
    sim.idle_life = secs(10);
    let [quiet, _] = sim.leased(A);
    sim.hand_back(quiet, secs(7));
    sim.warm_up(A, 3);
    let new = sim.connect();
    sim.advance(ms(2999));
    assert_eq!(sim.closed, []);
    sim.advance(ms(1));
    assert_eq!(sim.closed, [(quiet, CloseReason::IdleTimeout)]);
    assert_eq!(sim.take(A, PLAIN), new, "the rest of one life is not the route's idle life");
}

#[test]
fn a_connection_that_is_handed_back_after_its_routes_idle_life_serves_nobody() {
    let mut sim = Sim::new(4, 2);
    let [quiet, other] = sim.leased(A);
    let tickets = sim.ask_many(A);
    sim.release_on(other, IdleTerms { life: secs(2), nearly_spent: false });
    sim.hand_back(quiet, secs(2));
    assert_eq!(sim.answers(tickets), [Granted(other), Waiting]);
    assert_eq!((sim.dialing(), sim.closed), (vec![A], vec![(quiet, CloseReason::IdleTimeout)]));
}

#[test]
fn the_ttl_closes_an_idle_connection_on_time_and_a_leased_one_on_release() {
    let mut sim = Sim::new(4, 2);
    sim.ttl = secs(10);
    let [idle, leased] = sim.leased(A);
    sim.release(idle);
    sim.advance(ms(9999));
    assert_eq!(sim.closed, []);
    sim.advance(ms(1));
    let ticket = sim.ask(A);
    sim.release(leased);
    assert_eq!(sim.closed, [idle, leased].map(|id| (id, CloseReason::Ttl)));
    assert_eq!(sim.answer(ticket), Waiting);
}

#[test]
fn an_expired_connection_is_not_granted_when_its_timer_is_late() {
    let mut sim = Sim::new(1, 1);
    sim.idle_life = secs(1);
    for round in 0..100 {
        let [id] = sim.leased(A);
        assert_eq!(sim.closed.len(), round);
        sim.release(id);
        sim.now += secs(1);
    }
    assert_eq!(sim.stats().counters.closes.get(CloseReason::IdleTimeout), 99);
}

#[test]
fn the_longest_durations_mean_never() {
    let mut sim = Sim::new(4, 1);
    let (_, [idle]) = (sim.leased::<1>(A), sim.idle(B));
    let ticket = sim.ask_for(A, within(Duration::MAX));
    sim.advance(secs(1 << 32));
    assert_eq!((sim.answer(ticket), sim.take(B, PLAIN), sim.timer), (Waiting, idle, None));
}

#[test]
fn close_idle_closes_what_has_been_idle_that_long_on_every_route() {
    let mut sim = Sim::new(9, 9);
    sim.leased::<1>(A);
    let ([a], [b, _]) = (sim.idle(A), sim.idle(B));
    assert_eq!(sim.call(|pool, now, actions| pool.close_idle(None, ms(1), now, actions)), 2);
    assert_eq!(sim.closed, [a, b].map(|id| (id, CloseReason::OnDemand)));
    assert_eq!(sim.counts(), [1, 1, 0, 0]);
}

#[test]
fn close_expired_closes_what_is_past_its_idle_life_or_ttl() {
    let mut sim = Sim::new(9, 9);
    sim.idle::<1>(A);
    sim.ttl = secs(1);
    let [old] = sim.idle(B);
    (sim.ttl, sim.idle_life) = (Duration::MAX, secs(1));
    let [stale] = sim.idle(C);
    sim.now += secs(1);
    assert_eq!(sim.call(Pool::close_expired), 2);
    assert_eq!(sim.closed, [(old, CloseReason::Ttl), (stale, CloseReason::IdleTimeout)]);
    assert_eq!(sim.pool.route_count(), 1);
}
