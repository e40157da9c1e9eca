//! A connection whose peer is being probed serves nobody, and costs a dial only if that lasts.

use moorline_pool::{CloseReason, ConnectionId, Demand, Entry};

use crate::sim::Answer::*;
use crate::sim::*;

#[test]
fn a_probe_that_is_answered_costs_no_dial() {
    for neighbours in [0, 1] {
        let (mut sim, id) = probed(neighbours);
        sim.configure(SHARED, None, 1);
        let waiters = sim.ask_many::<2>(SHARED);
        sim.advance(ms(300));
        assert_eq!(sim.answers(waiters), [Waiting, Waiting]);
        sim.answer_probe(id);
        assert_eq!(sim.answers(waiters), [Granted(id), Granted(id)]);
        assert_eq!(sim.stats().counters.dials, 1);
    }
}

#[test]
fn a_waiter_hopes_for_the_answer_for_350_ms_or_a_quarter_of_its_time() {
    for (time, hope) in [(None, 350), (Some(secs(9)), 350), (Some(ms(100)), 25)] {
        let (mut sim, _) = probed(0);
        let waiter = sim.ask_for(SHARED, Demand { deadline: time.map(|it| sim.now + it), ..PLAIN });
        sim.advance(ms(hope - 1));
        assert_eq!(sim.dialing(), []);
        sim.advance(ms(1));
        let new = sim.connect();
        assert_eq!(sim.answer(waiter), Granted(new));
    }
}

#[test]
fn a_replay_dials_at_once_and_so_does_everyone_once_the_connection_is_retired() {
    let (mut sim, _) = probed(0);
    sim.ask_for(SHARED, entering(Entry::Replay));
    assert_eq!(sim.dialing(), [SHARED]);

    let (mut sim, id) = probed(1);
    sim.ask(SHARED);
    sim.retire(id, CloseReason::PresumedDead);
    assert_eq!(sim.dialing(), [SHARED]);
}

#[test]
fn a_withheld_connection_gives_up_the_routes_last_slot() {
    let (mut sim, _) = probed(0);
    sim.set_limits(200, 1);
    let waiter = sim.ask(SHARED);
    sim.advance(ms(350));
    let new = sim.connect();
    assert_eq!(sim.answer(waiter), Granted(new));
}

#[test]
fn a_caller_that_leaves_before_an_answer_is_due_delays_nobody() {
    let (mut sim, id) = answered(0);
    assert_eq!(sim.take(SHARED, PLAIN), id);
    sim.advance(ms(1));
    sim.probe(id);
    assert_eq!(sim.take(SHARED, PLAIN), id);
}

/// One connection that has answered in 10 ms, and has this many leases.
fn answered(leases: usize) -> (Sim, ConnectionId) {
    let mut sim = Sim::new(200, 50);
    sim.capacity = 4;
    let [id] = sim.leased(SHARED);
    sim.advance(ms(10));
    sim.release(id);
    (0..leases).for_each(|_| assert_eq!(sim.take(SHARED, PLAIN), id));
    (sim, id)
}

/// One connection on which a request has just timed out beside this many others.
fn probed(neighbours: usize) -> (Sim, ConnectionId) {
    let (mut sim, id) = answered(1 + neighbours);
    sim.advance(ms(200));
    sim.probe(id);
    sim.time_out(id);
    sim.hand_back(id, ms(0));
    (sim, id)
}
