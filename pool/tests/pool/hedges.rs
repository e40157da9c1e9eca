//! Leases for copies of late requests, and the losers that wait for their answers.

use moorline_pool::{ConnectionId, HedgeTerms};

use crate::sim::Answer::*;
use crate::sim::*;

const DIALING: HedgeTerms = HedgeTerms { may_dial: true, spares_retries: false };
const NOT_DIALING: HedgeTerms = HedgeTerms { may_dial: false, ..DIALING };

#[test]
fn a_copy_takes_an_idle_connection_and_is_no_request() {
    let mut sim = Sim::new(9, 9);
    let [late, other] = sim.leased(A);
    sim.release(other);
    assert_eq!(sim.hedge(late, NOT_DIALING), Some(other));
    let won = sim.leases[1].lease;
    sim.pool.handle_hedge_won(won);
    let counters = sim.pool.route_stats(&A, sim.now).counters;
    assert_eq!([counters.requests, counters.hedges, counters.hedges_won], [2, 1, 1]);
}

#[test]
fn copies_have_one_connection_opened_at_a_time_and_never_wait() {
    let mut sim = Sim::new(9, 9);
    let [first, second] = sim.leased(A);
    assert_eq!((sim.hedge(first, NOT_DIALING), sim.dialing()), (None, vec![]));
    for late in [first, second, first] {
        assert_eq!(sim.hedge(late, DIALING), None);
    }
    assert_eq!(sim.counts(), [2, 0, 0, 1]);
    let opened = sim.connect();
    assert_eq!(sim.hedge(second, DIALING), Some(opened));
}

#[test]
fn a_waiter_has_the_connection_that_was_opened_for_a_copy() {
    let mut sim = Sim::new(9, 2);
    let [late] = sim.leased(A);
    sim.hedge(late, DIALING);
    let waiter = sim.ask(A);
    let opened = sim.connect();
    assert_eq!((sim.answer(waiter), sim.hedge(late, DIALING)), (Granted(opened), None));
}

#[test]
fn a_copy_takes_no_slot_from_another_route() {
    let mut sim = Sim::new(2, 9);
    sim.idle::<1>(B);
    let [late] = sim.leased(A);
    assert_eq!(sim.hedge(late, DIALING), None);
    assert_eq!((sim.counts(), sim.closed.len()), ([1, 1, 0, 0], 0));
}

#[test]
fn a_host_that_refuses_is_not_dialled_for_each_asking() {
    let mut sim = Sim::new(9, 9);
    let [late] = sim.leased(A);
    for _ in 0..1000 {
        sim.hedge(late, DIALING);
        if !sim.dials.is_empty() {
            sim.refuse();
        }
        sim.advance(ms(1));
    }
    assert!((1..10).contains(&sim.stats().counters.failed_dials), "{:?}", sim.stats());
}

#[test]
fn a_copy_shares_any_connection_but_that_of_its_original() {
    let mut sim = Sim::new(9, 9);
    sim.capacity = 4;
    let [late] = sim.leased(SHARED);
    assert_eq!(sim.hedge(late, DIALING), None);
    let other = sim.connect();
    let copies: [_; 5] = std::array::from_fn(|_| sim.hedge(late, NOT_DIALING));
    assert_eq!(copies, [Some(other), Some(other), Some(other), Some(other), None]);
}

#[test]
fn a_spent_budget_allows_neither_a_copy_nor_a_dial() {
    let mut sim = Sim::new(99, 99);
    let [late, other] = sim.leased(A);
    sim.release(other);
    let mut copies = 0;
    while let Some(copy) = sim.hedge(late, DIALING) {
        sim.release(copy);
        copies += 1;
    }
    assert_eq!(copies, moorline_pool::BudgetSettings::default().reserve);
    sim.take(A, PLAIN);
    assert_eq!((sim.hedge(late, DIALING), sim.dialing()), (None, vec![]));
    assert!(!sim.call(|pool, now, actions| pool.pay_for_retry(&A, 0, now, actions)));
}

#[test]
fn losers_stay_below_half_of_each_limit() {
    let mut sim = Sim::new(10, 8);
    let (on_a, on_b) = (sim.leased::<5>(A), sim.leased::<2>(B));
    let linger = |sim: &mut Sim, id: ConnectionId| {
        let lease = sim.leases.iter().find(|grant| grant.connection == id).unwrap().lease;
        sim.pool.let_loser_linger(lease)
    };
    assert_eq!(on_a.map(|id| linger(&mut sim, id)), [true, true, true, false, false]);
    assert_eq!(on_b.map(|id| linger(&mut sim, id)), [true, false]);
    sim.release(on_a[0]);
    assert!(linger(&mut sim, on_a[4]));
}
