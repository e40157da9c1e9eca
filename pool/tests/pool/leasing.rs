//! Which waiter gets which connection, and how waiters leave without one.

use moorline_pool::{
    Bottleneck, CloseReason, Demand, Entry, Failure, IdleTerms, Limits, Pool, Refusal, ReuseOrder,
};

use crate::sim::Answer::*;
use crate::sim::*;

#[test]
fn a_warm_lease_and_its_release_ask_nothing_of_the_driver() {
    let mut sim = Sim::new(4, 4);
    let [id] = sim.idle(A);
    sim.advance(secs(7));
    assert_eq!(sim.take(A, within(secs(1))), id);
    assert_eq!(sim.last_grant.unwrap().idle_for, Some(secs(7)));
    sim.release(id);
    assert_eq!((sim.dialing(), sim.closed.len(), sim.timer), (vec![], 0, None));
    assert_eq!(sim.counts(), [0, 1, 0, 0]);
}

#[test]
fn a_connection_serves_only_its_own_route() {
    let mut sim = Sim::new(4, 4);
    sim.idle::<1>(A);
    let other = sim.ask(B);
    assert_eq!((sim.answer(other), sim.dialing()), (Waiting, vec![B]));
}

#[test]
fn waiters_of_a_route_are_served_first_in_first_out() {
    let mut sim = Sim::new(4, 1);
    let [id] = sim.leased(A);
    for ticket in sim.ask_many::<5>(A) {
        assert_eq!(sim.answer(ticket), Waiting);
        sim.release(id);
        assert_eq!(sim.answer(ticket), Granted(id));
    }
}

#[test]
fn the_newest_idle_connection_is_reused_by_default() {
    let mut sim = Sim::new(4, 4);
    let [old, middle, new] = sim.idle(A);
    assert_eq!([(); 3].map(|()| sim.take(A, PLAIN)), [new, middle, old]);
}

#[test]
fn oldest_first_rotates_over_the_connections_of_every_owner() {
    let limits = Limits { max_total: 4, max_per_route: 4, max_pending: 4 };
    let mut sim = Sim::with(limits, ReuseOrder::OldestFirst);
    let ids = [0, 1, 0].map(|owner| {
        sim.owner = owner;
        sim.leased::<1>(A)[0]
    });
    for (turn, id) in ids.into_iter().cycle().take(9).enumerate() {
        if turn >= ids.len() {
            assert_eq!(sim.take(A, Demand { near: Some(0), ..PLAIN }), id);
        }
        sim.advance(ms(1));
        sim.release(id);
    }
}

#[test]
fn a_demand_from_an_owner_prefers_its_connections_and_then_takes_any() {
    let mut sim = Sim::new(4, 4);
    let [near] = sim.leased(A);
    sim.owner = 1;
    let [far] = sim.idle(A);
    sim.advance(ms(1));
    sim.release(near);
    let from = |owner| Demand { near: Some(owner), ..PLAIN };
    assert_eq!(sim.take(A, from(1)), far);
    assert_eq!(sim.take(A, from(7)), near);
    assert_eq!(sim.last_grant.unwrap().home.owner, 0);
}

#[test]
fn a_tag_takes_its_own_connection_or_else_tags_an_untagged_one() {
    let mut sim = Sim::new(4, 4);
    let [old, new] = sim.idle(A);
    assert_eq!([sim.take(A, PLAIN), sim.take(A, tagged('x'))], [new, old]);
    sim.release(old);
    sim.advance(ms(1));
    sim.release(new);
    assert_eq!([sim.take(A, tagged('x')), sim.take(A, tagged('x'))], [old, new]);
}

#[test]
fn a_tagged_connection_goes_to_no_demand_without_that_tag() {
    let mut sim = Sim::new(4, 4);
    sim.ask_for(A, tagged('x'));
    let id = sim.connect();
    let before = [sim.ask(A), sim.ask_for(A, tagged('y'))];
    sim.release(id);
    let after = sim.ask(A);
    assert_eq!(sim.answers([before[0], before[1], after]), [Waiting, Waiting, Waiting]);
    assert_eq!(sim.counts(), [0, 1, 3, 3]);
}

#[test]
fn a_route_full_of_one_tag_closes_one_connection_and_opens_one_for_another() {
    let mut sim = Sim::new(9, 2);
    let ids = [(); 2].map(|()| sim.ask_for(A, tagged('x'))).map(|_| sim.connect());
    ids.into_iter().for_each(|id| sim.release(id));
    let other = sim.ask_for(A, tagged('y'));
    assert_eq!(sim.closed, [(ids[0], CloseReason::MadeRoom)]);
    let new = sim.connect();
    assert_eq!((sim.answer(other), sim.counts()), (Granted(new), [1, 1, 0, 0]));
}

#[test]
fn a_replay_fails_with_its_dial_although_a_connection_is_open() {
    let mut sim = Sim::new(9, 9);
    sim.leased::<1>(A);
    let (replay, other) = (sim.ask_for(A, entering(Entry::Replay)), sim.ask(A));
    sim.refuse();
    sim.refuse();
    assert_eq!(sim.answers([replay, other]), [Failed(Failure::Dial(REFUSED)), Waiting]);
}

#[test]
fn a_replay_goes_first_and_takes_only_a_new_connection() {
    let mut sim = Sim::new(4, 2);
    let [dead, used] = sim.leased(A);
    let earlier = sim.ask(A);
    sim.remove(dead, CloseReason::FoundDead);
    let replay = sim.ask_for(A, entering(Entry::Replay));
    let new = sim.connect();
    assert_eq!(sim.answers([replay, earlier]), [Granted(new), Waiting]);
    assert_eq!(sim.last_grant.unwrap().idle_for, None);

    sim.release(used);
    sim.release(used);
    let replay = sim.ask_for(A, entering(Entry::Replay));
    assert_eq!(sim.closed, [(used, CloseReason::MadeRoom)]);
    assert_eq!((sim.answer(replay), sim.dialing()), (Waiting, vec![A]));
}

#[test]
fn a_waiter_whose_grant_was_lost_goes_first_and_a_follow_up_last() {
    let mut sim = Sim::new(4, 1);
    let [id] = sim.leased(A);
    let [new, follow_up, again] =
        [Entry::New, Entry::FollowUp, Entry::Requeue].map(|entry| sim.ask_for(A, entering(entry)));
    for ticket in [again, new, follow_up] {
        sim.release(id);
        assert_eq!(sim.answer(ticket), Granted(id));
    }
}

#[test]
fn a_cancelled_waiter_leaves_at_once_and_the_rest_keep_their_order() {
    let mut sim = Sim::new(4, 1);
    let [id] = sim.leased(A);
    let tickets = sim.ask_many::<3>(A);
    assert!(sim.cancel(tickets[0]));
    assert_eq!(sim.counts(), [1, 0, 2, 0]);
    sim.release(id);
    assert_eq!(sim.answers(tickets), [Cancelled, Granted(id), Waiting]);
}

#[test]
fn a_stale_waiter_id_does_not_reach_the_next_holder_of_its_place() {
    let mut sim = Sim::new(4, 1);
    let granted = sim.ask(A);
    sim.connect();
    let next = sim.ask(A);
    assert!(!sim.cancel(granted));
    assert_eq!(sim.answer(next), Waiting);
}

#[test]
fn a_waiter_id_stays_stale_after_a_long_queue_has_given_back_its_memory() {
    let mut sim = Sim::new(1, 1);
    let [first, ..] = sim.ask_many::<2000>(A);
    sim.refuse();
    sim.advance(ms(0));
    let next = sim.ask(A);
    assert!(!sim.cancel(first));
    assert_eq!(sim.answer(next), Waiting);
}

#[test]
fn stale_ids_of_a_connection_and_its_lease_do_not_reach_the_next_holder_of_the_slot() {
    let mut sim = Sim::new(1, 1);
    let [stale] = sim.leased(A);
    let (lease, terms) = (sim.leases[0].lease, IdleTerms { life: secs(1), nearly_spent: false });
    sim.remove(stale, CloseReason::Failed);
    let [next] = sim.leased(A);
    sim.call(|pool, now, actions| pool.release(lease, terms, now, actions));
    sim.retire(stale, CloseReason::Failed);
    sim.set_capacity(stale, 0);
    sim.remove(stale, CloseReason::Failed);
    assert_eq!((stale.serial(), next.serial(), sim.counts()), (1, 2, [1, 0, 0, 0]));
}

#[test]
fn an_evicted_idle_connection_is_never_granted() {
    let mut sim = Sim::new(4, 4);
    let [old, new] = sim.idle(A);
    sim.remove(new, CloseReason::ClosedByPeer);
    assert_eq!((sim.take(A, PLAIN), sim.counts()), (old, [1, 0, 0, 0]));
}

#[test]
fn a_lease_timeout_fires_on_time_and_names_the_limit_that_was_reached() {
    for (route, bottleneck) in [(A, Bottleneck::Route(2)), (B, Bottleneck::Total(3))] {
        let mut sim = Sim::new(3, 2);
        sim.leased::<2>(A);
        sim.leased::<1>(B);
        let ticket = sim.ask_for(route, within(ms(100)));
        sim.advance(ms(99));
        assert_eq!(sim.answer(ticket), Waiting);
        sim.advance(ms(1));
        let timeout = Failure::LeaseTimeout { bottleneck: Some(bottleneck), dial_error: None };
        assert_eq!((sim.answer(ticket), sim.timer), (Failed(timeout), None));
    }
}

#[test]
fn a_whole_queue_expires_in_short_calls() {
    let mut sim = Sim::new(1, 1);
    sim.leased::<1>(A);
    for _ in 0..1000 {
        sim.ask_for(A, within(ms(1)));
    }
    (sim.now, sim.timer) = (sim.now + ms(1), None);
    sim.call(Pool::handle_timeout);
    assert_eq!((sim.stats().pending, sim.timer), (1000 - 256, Some(sim.now)));
    sim.advance(ms(0));
    assert_eq!(sim.stats().pending, 0);
}

#[test]
fn full_capacity_remains_after_cancel_timeout_and_grant_race_in_every_order() {
    let mut sim = Sim::new(1, 1);
    let [id] = sim.leased(A);
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    for order in orders.into_iter().cycle().take(10_000) {
        let ticket = sim.ask_for(A, within(ms(1)));
        for step in order {
            match step {
                0 => _ = sim.cancel(ticket),
                1 => sim.advance(ms(1)),
                _ => sim.release(id),
            }
        }
        match (order[0], sim.answer(ticket)) {
            (0, Cancelled) | (1, Failed(_)) => assert_eq!(sim.take(A, PLAIN), id),
            (2, Granted(_)) => {}
            (_, other) => panic!("{order:?} ended in {other:?}"),
        }
        assert_eq!(sim.counts(), [1, 0, 0, 0]);
    }
}

#[test]
fn a_long_queue_is_closed_in_short_calls() {
    let mut sim = Sim::new(1, 1);
    sim.ask_many::<600>(A);
    assert_eq!([(); 3].map(|()| sim.call(Pool::close)), [false, false, true]);
    assert_eq!(sim.stats().pending, 0);
}

#[test]
fn closing_fails_waiters_refuses_new_ones_and_closes_whatever_comes_back() {
    let mut sim = Sim::new(9, 2);
    let ([leased], [idle]) = (sim.leased(A), sim.idle(B));
    let waiting = [sim.ask(A), sim.warm_up(A, 2)];
    assert!(sim.call(Pool::close));
    assert_eq!(sim.answers(waiting), [Failed(Failure::Closed), Failed(Failure::Closed)]);
    let late = [sim.ask_for(A, entering(Entry::Requeue)), sim.warm_up(A, 1)];
    assert_eq!(sim.answers(late), [Refused(Refusal::Closed), Refused(Refusal::Closed)]);
    sim.release(leased);
    let dialled = sim.connect();
    assert_eq!(sim.closed, [idle, leased, dialled].map(|id| (id, CloseReason::Shutdown)));
    assert_eq!((sim.counts(), sim.pool.route_count()), ([0; 4], 0));
}
