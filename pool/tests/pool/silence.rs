//! Idle connections that have died without a word, and servers that are merely slow.

use std::collections::HashSet;

use moorline_pool::{CloseReason, ConnectionId, Limits, ReuseOrder};

use crate::sim::Answer::*;
use crate::sim::*;

#[test]
fn fifty_dead_connections_cost_three_requests() {
    for order in [ReuseOrder::NewestFirst, ReuseOrder::OldestFirst] {
        for is_reset in [false, true] {
            let (mut sim, dead) = warm(order);
            let mut failures = 0;
            for _ in 0..20 {
                let id = lease(&mut sim);
                failures += usize::from(dead.contains(&id));
                match (dead.contains(&id), is_reset) {
                    (true, true) => sim.remove(id, CloseReason::FoundDead),
                    (true, false) => time_out(&mut sim, id),
                    (false, _) => sim.release(id),
                }
            }
            let stats = sim.stats();
            assert_eq!((failures, stats.available, stats.counters.silent_drops), (3, 1, 1));
        }
    }
}

#[test]
fn a_slow_server_costs_only_the_connections_that_timed_out() {
    for slow_requests in 1..=10 {
        let (mut sim, _) = warm(ReuseOrder::default());
        for _ in 0..slow_requests {
            let id = lease(&mut sim);
            time_out(&mut sim, id);
        }
        for _ in 0..20 {
            let id = lease(&mut sim);
            sim.release(id);
        }
        let stats = sim.stats();
        assert!(stats.available >= 50 - slow_requests, "{stats:?}");
        assert_eq!(stats.counters.silent_drops, 0);
    }
}

#[test]
fn a_connection_that_was_used_lately_neither_vouches_for_the_old_ones_nor_goes_with_them() {
    let (mut sim, _) = warm(ReuseOrder::default());
    let alive = lease(&mut sim);
    sim.release(alive);
    for _ in 0..2 {
        assert_eq!(lease(&mut sim), alive);
        let dead = lease(&mut sim);
        sim.release(alive);
        time_out(&mut sim, dead);
    }
    let control = lease(&mut sim);
    sim.release(control);
    let trial = lease(&mut sim);
    time_out(&mut sim, trial);
    assert_eq!(sim.stats().available, 2);
}

/// Fifty connections that have been idle for ten seconds.
fn warm(order: ReuseOrder) -> (Sim, HashSet<ConnectionId>) {
    let mut sim = Sim::with(Limits { max_total: 200, max_per_route: 50, max_pending: 9000 }, order);
    let ids = sim.leased::<50>(A);
    sim.advance(ms(1));
    ids.into_iter().for_each(|id| sim.release(id));
    sim.advance(secs(10));
    (sim, ids.into())
}

fn lease(sim: &mut Sim) -> ConnectionId {
    sim.advance(ms(1));
    let ticket = sim.ask(A);
    sim.connect_remaining();
    let Granted(id) = sim.answer(ticket) else { panic!("the request got no connection") };
    sim.advance(ms(1));
    id
}

fn time_out(sim: &mut Sim, id: ConnectionId) {
    sim.advance(ms(200));
    sim.time_out(id);
    sim.remove(id, CloseReason::Abandoned);
}
