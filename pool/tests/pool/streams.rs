//! Leases that share a connection.

use moorline_pool::{Bottleneck, CloseReason, Demand, Entry, Failure};

use crate::sim::Answer::*;
use crate::sim::*;

/// A pool whose dials find `capacity`.
fn sharing(max_total: usize, max_per_route: usize, capacity: u32) -> Sim {
    let mut sim = Sim::new(max_total, max_per_route);
    sim.capacity = capacity;
    sim
}

#[test]
fn a_dial_is_started_for_as_many_waiters_as_it_is_expected_to_carry() {
    let mut sim = sharing(50, 50, 4);
    sim.ask_many::<9>(SHARED);
    let loads = [(); 3].map(|()| sim.connect()).map(|id| sim.load(id));
    assert_eq!((loads, sim.counts(), sim.stats().connections), ([4, 4, 1], [9, 0, 0, 0], 3));
}

#[test]
fn each_lease_counts_against_the_limits_and_no_dial_is_started_for_those_beyond() {
    let mut sim = sharing(5, 3, 4);
    sim.ask_many::<20>(SHARED);
    sim.ask_many::<20>(UNKNOWN);
    let [first, second] = [(); 2].map(|()| sim.connect());
    assert_eq!((sim.load(first), sim.load(second), sim.counts()), (3, 2, [5, 0, 35, 0]));
}

#[test]
fn a_waiter_beyond_the_limit_is_not_covered_by_a_dial() {
    let mut sim = Sim::new(50, 2);
    let tickets = [(); 3].map(|()| sim.ask_for(UNKNOWN, within(ms(10))));
    sim.advance(ms(10));
    assert!(matches!(
        sim.answers(tickets),
        [Waiting, Waiting, Failed(Failure::LeaseTimeout { .. })]
    ));
}

#[test]
fn a_full_route_names_its_limit_although_its_connection_has_room() {
    let mut sim = sharing(50, 2, 100);
    sim.ask_many::<2>(UNKNOWN);
    sim.connect();
    let late = sim.ask_for(UNKNOWN, within(ms(10)));
    sim.advance(ms(10));
    let bottleneck = Some(Bottleneck::Route(2));
    assert_eq!(sim.answer(late), Failed(Failure::LeaseTimeout { bottleneck, dial_error: None }));
}

#[test]
fn an_unknown_capacity_is_learnt_from_one_dial_and_outlasts_the_route() {
    let mut sim = Sim::new(50, 50);
    sim.ask_many::<5>(UNKNOWN);
    assert_eq!(sim.dials.len(), 1);
    sim.connect();
    assert_eq!(sim.dials.len(), 4);
    sim.connect_remaining();
    for grant in sim.leases.clone() {
        sim.remove(grant.connection, CloseReason::Failed);
    }
    assert_eq!(sim.pool.route_count(), 0);
    sim.ask_many::<5>(UNKNOWN);
    assert_eq!(sim.dials.len(), 5);
}

#[test]
fn a_queue_that_shares_a_dial_fails_only_with_the_second() {
    let mut sim = Sim::new(50, 50);
    let tickets = sim.ask_many::<3>(UNKNOWN);
    sim.refuse();
    assert_eq!((sim.answers(tickets), sim.dials.len()), ([Waiting, Waiting, Waiting], 1));
    sim.refuse();
    assert_eq!(sim.answers(tickets), [(); 3].map(|()| Failed(Failure::Dial(REFUSED))));
}

#[test]
fn an_overdue_shared_dial_gets_a_second_beside_it_and_its_timeout_is_not_waited_for_twice() {
    let mut sim = Sim::new(50, 50);
    let tickets = sim.ask_many::<3>(UNKNOWN);
    sim.advance(secs(10));
    assert_eq!((sim.dials.len(), sim.aborted.len()), (2, 0));
    sim.refuse();
    assert_eq!(sim.answers(tickets), [(); 3].map(|()| Failed(Failure::Dial(REFUSED))));
}

#[test]
fn an_idle_connection_is_chosen_first_then_a_near_one_then_the_lightest() {
    let mut sim = sharing(50, 50, 10);
    sim.warm_up(SHARED, 2);
    let far = sim.connect();
    sim.owner = 1;
    let near = sim.connect();
    let from_near = Demand { near: Some(1), ..PLAIN };
    let taken = [(); 4].map(|()| sim.take(SHARED, from_near.clone()));
    assert_eq!((taken, sim.take(SHARED, PLAIN)), ([near, far, near, near], far));
}

#[test]
fn only_equal_tags_share_and_an_exclusive_lease_shares_with_none() {
    let mut sim = sharing(50, 50, 4);
    let demands = [EXCLUSIVE, tagged('x'), PLAIN, tagged('x'), PLAIN];
    let tickets = demands.map(|demand| sim.ask_for(SHARED, demand));
    let [alone, with_tag, plain] = [(); 3].map(|()| sim.connect());
    assert_eq!(sim.answers(tickets), [alone, with_tag, plain, with_tag, plain].map(Granted));
    assert_eq!(sim.stats().counters.dials, 3);
}

#[test]
fn streams_do_not_starve_an_exclusive_waiter_and_are_not_held_up_by_its_dial() {
    let mut sim = sharing(50, 3, 4);
    sim.ask_many::<3>(SHARED);
    let shared = sim.connect();
    let tickets = [EXCLUSIVE, PLAIN].map(|demand| sim.ask_for(SHARED, demand));
    sim.release(shared);
    assert_eq!((sim.answers(tickets), sim.dials.len()), ([Waiting, Waiting], 1));
    sim.release(shared);
    assert_eq!(sim.answers(tickets), [Waiting, Granted(shared)]);
}

#[test]
fn the_replays_of_a_dead_connection_share_one_that_opens_after_them() {
    let mut sim = sharing(50, 50, 4);
    sim.ask_many::<5>(SHARED);
    let [dead, old] = [(); 2].map(|()| sim.connect());
    sim.remove(dead, CloseReason::FoundDead);
    let replays = [(); 4].map(|()| sim.ask_for(SHARED, entering(Entry::Replay)));
    assert_eq!((sim.load(old), sim.dials.len(), sim.stats().counters.releases), (1, 1, 4));
    let new = sim.connect();
    assert_eq!(sim.answers(replays), [new; 4].map(Granted));
}

#[test]
fn a_retired_connection_gets_no_lease_and_closes_after_its_last() {
    let mut sim = sharing(50, 50, 4);
    sim.ask_many::<2>(SHARED);
    let id = sim.connect();
    sim.retire(id, CloseReason::ServerDeclined);
    let next = sim.ask(SHARED);
    sim.release(id);
    assert_eq!((sim.answer(next), sim.dials.len(), sim.closed.len()), (Waiting, 1, 0));
    sim.release(id);
    assert_eq!(sim.closed, [(id, CloseReason::ServerDeclined)]);
}

#[test]
fn a_retired_connection_is_no_reason_to_wait_once_a_dial_has_failed() {
    let mut sim = sharing(50, 50, 4);
    let [id] = sim.leased(SHARED);
    sim.retire(id, CloseReason::ServerDeclined);
    let next = sim.ask(SHARED);
    sim.refuse();
    assert_eq!(sim.answer(next), Failed(Failure::Dial(REFUSED)));
}

#[test]
fn a_changed_capacity_leaves_leases_alone_and_applies_to_the_next() {
    let mut sim = sharing(50, 50, 4);
    sim.ask_many::<3>(SHARED);
    let id = sim.connect();
    sim.set_capacity(id, 2);
    let next = sim.ask(SHARED);
    assert_eq!((sim.answer(next), sim.load(id), sim.dials.len()), (Waiting, 3, 1));
    sim.set_capacity(id, 4);
    assert_eq!(sim.answer(next), Granted(id));
}

#[test]
fn a_pause_is_waited_out_with_no_dial() {
    let mut sim = sharing(50, 50, 0);
    let tickets = sim.ask_many::<3>(SHARED);
    let id = sim.connect();
    sim.advance(secs(60));
    assert_eq!((sim.counts(), sim.stats().counters.dials), ([0, 1, 3, 0], 1));
    sim.set_capacity(id, 4);
    assert_eq!(sim.answers(tickets), [id; 3].map(Granted));
}

#[test]
fn a_server_that_pauses_and_closes_each_connection_is_not_dialled_in_a_loop() {
    let mut sim = sharing(50, 50, 0);
    sim.ask(SHARED);
    for _ in 0..1000 {
        while !sim.dials.is_empty() {
            let id = sim.connect();
            sim.remove(id, CloseReason::ClosedByPeer);
            assert!(sim.dials.is_empty());
        }
        sim.advance(ms(10));
    }
    assert!((4..12).contains(&sim.stats().counters.dials));
}

#[test]
fn a_pause_ends_with_its_connections_ttl() {
    let mut sim = sharing(50, 50, 4);
    sim.ttl = secs(10);
    let [id] = sim.leased(SHARED);
    sim.set_capacity(id, 0);
    sim.ask(SHARED);
    sim.advance(ms(9999));
    assert_eq!(sim.dials.len(), 0);
    sim.advance(ms(1));
    assert!(!sim.dials.is_empty());
}

#[test]
fn no_stream_starts_past_the_ttl_even_if_the_timer_is_late() {
    let mut sim = sharing(50, 50, 4);
    sim.ttl = secs(10);
    let [id] = sim.leased(SHARED);
    sim.now += secs(10);
    let next = sim.ask(SHARED);
    sim.release(id);
    assert_eq!((sim.answer(next), sim.closed), (Waiting, vec![(id, CloseReason::Ttl)]));
}

#[test]
fn a_shared_connection_counts_towards_min_idle_until_it_is_full_or_old() {
    let mut sim = sharing(50, 50, 4);
    sim.ttl = secs(8);
    sim.configure(SHARED, None, 1);
    let id = sim.connect();
    sim.ask_many::<3>(SHARED);
    sim.advance(ms(5999));
    assert_eq!((sim.load(id), sim.dials.len()), (3, 0));
    sim.advance(ms(1));
    let next = sim.connect();
    sim.ask_many::<4>(SHARED);
    assert_eq!((sim.load(next), sim.dials.len()), (4, 1));
}

#[test]
fn a_server_that_refuses_a_second_connection_is_seldom_asked_and_fails_no_request() {
    let mut sim = Sim::new(99, 99);
    (sim.capacity, sim.width) = (100, 2);
    sim.ask_many::<10>(UNKNOWN);
    let only = sim.connect();
    for _ in 0..2000 {
        sim.advance(ms(5));
        sim.release(only);
        assert_eq!(sim.take(UNKNOWN, PLAIN), only);
        if !sim.dials.is_empty() {
            sim.refuse();
        }
    }
    let refused = sim.stats().counters.failed_dials;
    assert!((2..=10).contains(&refused), "{refused} in ten seconds");
}
