//! The rules for a host with several addresses. `outcomes` judges what comes of them.

use std::net::SocketAddr;

use moorline_pool::{AddressState, Aim, CloseReason, ConnectionId, Demand, Outcome};

use crate::sim::Answer::*;
use crate::sim::*;

/// A route with an idle connection at each of two addresses, of which the first is failing.
fn with_a_sick_address(max_total: usize, max_per_route: usize) -> (Sim, [ConnectionId; 2]) {
    let mut sim = Sim::new(max_total, max_per_route);
    sim.addresses = vec![address(0), address(1)];
    let [sick, well] = sim.idle(A);
    (0..3).for_each(|_| sim.sample(sick, Outcome::Failed));
    assert_eq!(states(&sim), [AddressState::Failing, AddressState::Unjudged]);
    (sim, [sick, well])
}

fn states(sim: &Sim) -> Vec<AddressState> {
    sim.pool.route_stats(&A, sim.now).addresses.iter().map(|it| it.state).collect()
}

fn avoiding(peer: SocketAddr) -> Demand<char> {
    Demand { avoid: Some(peer), ..PLAIN }
}

fn next_aim(sim: &Sim) -> &Aim {
    &sim.aims[&sim.dials[0].0]
}

#[test]
fn only_a_host_with_several_addresses_is_steered() {
    for (count, is_steered) in [(1, false), (2, true)] {
        let mut sim = Sim::new(9, 9);
        sim.addresses = (0..count).map(address).collect();
        sim.leased::<1>(A);
        assert_eq!(sim.last_grant.unwrap().is_steered, is_steered);
    }
}

#[test]
fn at_either_limit_a_sick_connection_makes_room_for_a_dial_elsewhere() {
    for (max_total, max_per_route) in [(2, 9), (9, 2)] {
        let (mut sim, [sick, well]) = with_a_sick_address(max_total, max_per_route);
        assert_eq!(sim.take(A, PLAIN), well);
        let waiter = sim.ask(A);
        assert_eq!(sim.closed, [(sick, CloseReason::MadeRoom)]);
        assert_eq!(next_aim(&sim), &Aim::AnyBefore(vec![address(0)]));
        let new = sim.connect();
        assert_eq!(sim.answer(waiter), Granted(new));
    }
}

#[test]
fn a_waiter_takes_the_sick_connection_when_its_dial_is_late_or_fails() {
    for (timeout, wait) in [(Some(ms(100)), ms(50)), (None, ms(350))] {
        let (mut sim, [sick, _]) = with_a_sick_address(9, 9);
        sim.take(A, PLAIN);
        let waiter = sim.ask_for(A, Demand { deadline: timeout.map(|it| sim.now + it), ..PLAIN });
        sim.advance(wait - ms(1));
        assert_eq!(sim.answer(waiter), Waiting);
        sim.advance(ms(1));
        assert_eq!(sim.answer(waiter), Granted(sick));
    }

    let (mut sim, [sick, _]) = with_a_sick_address(9, 9);
    let [_, waiter] = sim.ask_many(A);
    sim.refuse();
    assert_eq!(sim.answer(waiter), Granted(sick));
}

#[test]
fn a_demand_avoids_an_address_unless_that_would_cost_a_healthy_connection() {
    for limit in [1, 2] {
        let mut sim = Sim::new(9, limit);
        sim.addresses = vec![address(0), address(1)];
        let [first] = sim.idle(A);
        let retry = sim.ask_for(A, avoiding(address(0)));
        if limit == 1 {
            assert_eq!(sim.answer(retry), Granted(first));
            continue;
        }
        assert_eq!(next_aim(&sim), &Aim::AnyBefore(vec![address(0)]));
        let second = sim.connect();
        assert_eq!(sim.answer(retry), Granted(second));
    }
}

#[test]
fn a_demand_prefers_the_address_that_it_avoids_to_a_sick_one() {
    let (mut sim, [_, well]) = with_a_sick_address(9, 9);
    assert_eq!(sim.take(A, avoiding(address(1))), well);
}

#[test]
fn a_route_of_explicit_leases_alone_probes_too_but_seldom() {
    let (mut sim, [sick, _]) = with_a_sick_address(9, 9);
    let start = sim.now;
    loop {
        sim.advance(ms(100));
        let taken = sim.take(A, EXCLUSIVE);
        sim.release(taken);
        if taken == sick || sim.now > start + secs(60) {
            break;
        }
    }
    assert_eq!(sim.now - start, secs(30));
}

#[test]
fn a_scout_covers_no_waiter_and_its_failure_is_not_the_routes() {
    let mut sim = Sim::new(9, 9);
    sim.addresses = vec![address(0), address(1)];
    let [only] = sim.idle(A);
    while sim.dials.is_empty() {
        sim.advance(ms(10));
        sim.take(A, PLAIN);
        sim.release(only);
    }
    assert_eq!(next_aim(&sim), &Aim::Only(address(1)));
    let [_, waiter] = sim.ask_many(A);
    assert_eq!(sim.dials.len(), 2);

    sim.refuse();
    assert_eq!((sim.answer(waiter), states(&sim)[1]), (Waiting, AddressState::Unreachable));
    let stats = sim.pool.route_stats(&A, sim.now);
    assert_eq!((stats.unreachable_for, stats.counters.failed_dials), (None, 0));
}

#[test]
fn a_light_load_is_not_spread_while_other_routes_fill_half_of_the_pool() {
    let mut sim = Sim::new(8, 8);
    sim.addresses = vec![address(0), address(1)];
    let ([only], _others) = (sim.idle(A), sim.idle::<4>(B));
    for _ in 0..100 {
        sim.advance(ms(10));
        sim.take(A, PLAIN);
        sim.release(only);
    }
    assert_eq!(sim.dialing(), []);
}

#[test]
fn the_table_stays_small_however_many_addresses_come_and_go() {
    let mut sim = Sim::new(9, 9);
    for round in 0..20 {
        sim.addresses = (round * 50..round * 50 + 200).map(address).collect();
        for id in sim.leased::<5>(A) {
            assert!(states(&sim).len() <= 32 + 5);
            sim.remove(id, CloseReason::Failed);
        }
    }
}

#[test]
fn a_waiter_passes_the_sick_address_over_while_a_healthy_connection_owes_a_ping() {
    for is_alive in [true, false] {
        let mut sim = Sim::new(9, 9);
        sim.addresses = vec![address(0), address(1)];
        let [sick, well] = sim.idle(A);
        for id in [sick, well] {
            sim.set_capacity(id, 100);
        }
        (0..3).for_each(|_| sim.sample(sick, Outcome::Failed));
        assert_eq!(sim.take(A, PLAIN), well);
        sim.advance(ms(100));
        sim.probe(well);
        sim.hand_back(well, ms(0));

        let waiter = sim.ask_for(A, Demand { deadline: Some(sim.now + ms(400)), ..PLAIN });
        assert_eq!((sim.answer(waiter), sim.dialing()), (Waiting, vec![]));
        let healthy = if is_alive {
            sim.answer_probe(well);
            well
        } else {
            sim.advance(ms(100));
            sim.connect()
        };
        assert_eq!(sim.answer(waiter), Granted(healthy));
    }
}
