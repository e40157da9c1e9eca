//! When dials start, and who hears of their end.

use moorline_pool::{Bottleneck, CloseReason, Demand, Entry, Failure, Pool};

use crate::sim::Answer::*;
use crate::sim::*;

const DIAL_FAILED: Answer = Failed(Failure::Dial(REFUSED));

#[test]
fn a_dial_starts_only_while_waiters_outnumber_dials() {
    let mut sim = Sim::new(9, 9);
    let [first, _] = sim.ask_many(A);
    sim.cancel(first);
    sim.ask(A);
    assert_eq!(sim.dialing(), [A, A]);
    sim.ask(A);
    assert_eq!(sim.dialing(), [A, A, A]);
}

#[test]
fn a_waiter_takes_whichever_connection_comes_first_and_its_dial_joins_the_pool() {
    let mut sim = Sim::new(9, 9);
    let [released] = sim.leased(A);
    let ticket = sim.ask(A);
    sim.release(released);
    assert_eq!(sim.answer(ticket), Granted(released));
    let dialled = sim.connect();
    assert_eq!(sim.take(A, PLAIN), dialled);
}

#[test]
fn a_covered_waiter_outlasts_its_lease_timeout_and_reports_the_dials_error() {
    let mut sim = Sim::new(9, 1);
    let tickets = [(); 2].map(|()| sim.ask_for(A, within(ms(10))));
    sim.advance(secs(5));
    let bottleneck = Some(Bottleneck::Route(1));
    let timeout = Failed(Failure::LeaseTimeout { bottleneck, dial_error: None });
    assert_eq!(sim.answers(tickets), [Waiting, timeout]);
    sim.refuse();
    assert_eq!(sim.answer(tickets[0]), DIAL_FAILED);
}

#[test]
fn one_dial_covers_only_one_replay() {
    let mut sim = Sim::new(9, 1);
    let replay = Demand { entry: Entry::Replay, ..within(ms(10)) };
    let tickets = [(); 2].map(|()| sim.ask_for(A, replay.clone()));
    sim.advance(ms(10));
    assert!(matches!(sim.answers(tickets), [Waiting, Failed(Failure::LeaseTimeout { .. })]));
}

#[test]
fn an_overdue_waiter_times_out_once_another_takes_its_dial() {
    let mut sim = Sim::new(9, 1);
    let overdue = sim.ask_for(A, within(ms(10)));
    sim.advance(ms(20));
    sim.ask_for(A, entering(Entry::Requeue));
    sim.advance(ms(0));
    assert!(matches!(sim.answer(overdue), Failed(Failure::LeaseTimeout { .. })));
}

#[test]
fn a_deadline_ends_a_covered_wait_and_names_the_dial() {
    let mut sim = Sim::new(9, 1);
    let demand = Demand { deadline: Some(sim.now + ms(50)), ..within(ms(10)) };
    let ticket = sim.ask_for(A, demand);
    sim.advance(ms(49));
    assert_eq!(sim.answer(ticket), Waiting);
    sim.advance(ms(1));
    let dial = Some(sim.dials[0].0);
    assert_eq!(sim.answer(ticket), Failed(Failure::Deadline { dial, dial_error: None }));
}

#[test]
fn with_nothing_open_a_failed_dial_fails_the_oldest_waiter_and_the_last_fails_all() {
    let mut sim = Sim::new(9, 2);
    let tickets = sim.ask_many(A);
    sim.refuse();
    assert_eq!(sim.answers(tickets), [DIAL_FAILED, Waiting, Waiting, Waiting]);
    sim.refuse();
    assert_eq!(sim.answers(tickets), [DIAL_FAILED; 4]);
    assert_eq!((sim.counts(), sim.pool.route_count()), ([0; 4], 0));
}

#[test]
fn with_a_connection_open_a_failed_dial_fails_nobody_and_explains_later_timeouts() {
    let mut sim = Sim::new(9, 9);
    sim.leased::<1>(A);
    let ticket = sim.ask_for(A, within(ms(30)));
    sim.refuse();
    assert_eq!((sim.answer(ticket), sim.dialing()), (Waiting, vec![]));
    sim.advance(ms(30));
    let timeout = Failure::LeaseTimeout { bottleneck: None, dial_error: Some(REFUSED) };
    assert_eq!(sim.answer(ticket), Failed(timeout));
}

#[test]
fn a_failing_route_backs_off_and_probes_with_one_dial_until_one_succeeds() {
    let mut sim = Sim::new(9, 9);
    sim.leased::<1>(A);
    sim.ask_many::<3>(A);
    sim.refuse();
    sim.refuse();
    for delay in [50, 100, 200, 200, 200] {
        sim.refuse();
        sim.advance(ms(delay - 1));
        assert_eq!(sim.dialing(), []);
        sim.advance(ms(1));
        assert_eq!(sim.dialing(), [A]);
    }
    sim.connect();
    assert_eq!(sim.dialing(), [A, A]);
}

#[test]
fn backoff_does_not_hold_up_a_waiter_with_nothing_open_to_wait_for() {
    let mut sim = Sim::new(9, 9);
    let [last] = sim.leased(A);
    sim.ask(A);
    sim.refuse();
    sim.remove(last, CloseReason::Failed);
    assert_eq!(sim.dialing(), [A]);
}

#[test]
fn dials_into_a_black_hole_stay_capped_under_100_000_short_waiters() {
    let mut sim = Sim::new(200, 5);
    let patient = sim.ask(A);
    for _ in 0..10_000 {
        for _ in 0..10 {
            sim.ask_for(A, Demand { deadline: Some(sim.now + ms(1)), ..PLAIN });
        }
        sim.advance(ms(1));
        assert_eq!(sim.counts(), [0, 0, 1, 5]);
    }
    // One of the five is started afresh every 350 ms.
    assert_eq!((sim.answer(patient), sim.stats().counters.dials), (Waiting, 5 + 28));
}

#[test]
fn a_slow_first_contact_is_left_alone_while_its_callers_are_content() {
    let mut sim = Sim::new(9, 9);
    let tickets = sim.ask_many::<3>(A);
    sim.advance(secs(5));
    sim.connect_remaining();
    assert!(sim.answers(tickets).iter().all(|answer| matches!(answer, Granted(_))));
    assert_eq!(sim.stats().counters.dials, 3);
}

#[test]
fn a_connection_whose_dial_was_aborted_meanwhile_is_closed() {
    let mut sim = Sim::new(2, 2);
    sim.ask_many::<2>(A);
    let late = sim.dials[1];
    sim.ask(B);
    assert_eq!((sim.dialing(), &sim.aborted), (vec![A, B], &vec![late.0]));
    sim.dials.push_front(late);
    sim.connect();
    assert_eq!((sim.counts(), sim.closed), ([0, 0, 3, 2], vec![(late.0, CloseReason::MadeRoom)]));
}

#[test]
fn a_failed_dial_fails_a_long_queue_in_short_calls_and_spares_those_who_come_later() {
    let mut sim = Sim::new(1, 1);
    let doomed = Vec::from_iter((0..9000).map(|_| sim.ask(A)));
    sim.refuse();
    assert_eq!(sim.stats().pending, 9000 - 256);
    let later = sim.ask(A);
    sim.call(Pool::handle_timeout);
    assert!(sim.stats().pending > 8000);
    sim.advance(ms(0));
    assert!(doomed.into_iter().all(|ticket| sim.answer(ticket) == DIAL_FAILED));
    assert_eq!((sim.answer(later), sim.dialing()), (Waiting, vec![A]));
}

#[test]
fn after_many_refusals_requests_fail_at_once_but_never_on_old_news() {
    let mut sim = Sim::new(9, 9);
    for _ in 0..16 {
        sim.ask(A);
        sim.advance(ms(1));
        sim.refuse();
    }
    sim.advance(ms(99));
    let early = sim.ask(A);
    assert_eq!((sim.answer(early), sim.dialing()), (DIAL_FAILED, vec![]));
    sim.advance(ms(1));
    let later = sim.ask(A);
    let id = sim.connect();
    assert_eq!(sim.answer(later), Granted(id));
}

#[test]
fn without_descriptors_one_idle_connection_at_a_time_makes_room() {
    let mut sim = Sim::new(9, 9);
    let [oldest, _] = sim.idle(B);
    let tickets = sim.ask_many::<3>(A);
    (0..3).for_each(|_| sim.starve());
    assert_eq!((sim.dialing(), &sim.closed), (vec![A], &vec![(oldest, CloseReason::MadeRoom)]));
    sim.starve();
    assert_eq!(sim.answers(tickets), [Waiting, Waiting, Waiting]);
    sim.starve();
    assert_eq!(sim.answers(tickets), [DIAL_FAILED; 3]);
}

#[test]
fn a_handshake_slower_than_every_deadline_still_serves_later_requests() {
    let mut sim = Sim::new(9, 9);
    for _ in 0..10 {
        sim.ask_for(A, Demand { deadline: Some(sim.now + ms(20)), ..PLAIN });
        sim.advance(ms(10));
    }
    assert_eq!(sim.counts(), [0, 0, 1, 2]);
    let [_, spare] = [sim.connect(), sim.connect()];
    assert_eq!(sim.take(A, PLAIN), spare);
}

#[test]
fn no_waiter_hangs_on_a_probe_from_the_outage_once_an_older_dial_has_got_through() {
    let mut sim = Sim::new(4, 4);
    let first = sim.ask(A);
    sim.cancel(first);
    sim.ask(A);
    sim.advance(ms(1000));
    let (probe, _) = sim.dials[1];
    sim.connect();
    sim.ask(A);
    assert!(sim.dials.iter().any(|&(dial, _)| dial != probe));
}

#[test]
fn a_failed_dial_fails_a_long_queue_a_page_at_a_time_and_in_order() {
    let mut sim = Sim::new(9, 1);
    let tickets = sim.ask_many::<1000>(A);
    sim.refuse();
    for told in [256, 512, 768] {
        let answers = sim.answers(tickets);
        assert!(answers[..told].iter().all(|answer| *answer == DIAL_FAILED));
        assert!(answers[told..].iter().all(|answer| *answer == Waiting));
        assert_eq!((sim.timer.take(), sim.dialing()), (Some(sim.now), vec![]));
        sim.call(Pool::handle_timeout);
    }
    assert!(sim.answers(tickets).iter().all(|answer| *answer == DIAL_FAILED));
}
