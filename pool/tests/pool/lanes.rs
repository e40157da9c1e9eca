//! A lane's queue, limits and counters, the slots that are reserved for it, and the renewal of routes.

use moorline_pool::{
    CloseReason, Failure, LaneId, LaneSettings, Limits, Page, Refusal, ReuseOrder,
};

use crate::seeded::for_each_seed;
use crate::sim::Answer::*;
use crate::sim::*;

const CANCELS: Route = in_lane(1, A);

fn with_lane(max_total: usize, max_pending: usize) -> Sim {
    let limits = Limits { max_total, max_per_route: 50, max_pending };
    let mut sim = Sim::with(limits, ReuseOrder::default());
    assert_eq!(sim.pool.add_lane(), LaneId(1));
    sim
}

fn configure_lane(sim: &mut Sim, change: impl FnOnce(&mut LaneSettings)) {
    sim.pool.configure_lane(LaneId(1), change);
    let page = Page::first_of(Some(LaneId(1)));
    assert!(sim.call(|pool, now, out| pool.apply_limits(page, now, out)).is_none());
}

/// `CANCELS` has `count` idle connections, and `A` all other slots and a queue.
fn crowded(max_total: usize, count: usize) -> Sim {
    let mut sim = with_lane(max_total, 100);
    sim.idle_life = secs(20);
    sim.configure(CANCELS, None, count);
    sim.connect_remaining();
    sim.ask_many::<20>(A);
    sim.connect_remaining();
    assert_eq!(of(&sim, A)[0], max_total - count);
    sim
}

fn of(sim: &Sim, route: Route) -> [usize; 4] {
    counts(&sim.pool.route_stats(&route, sim.now))
}

#[test]
fn a_full_queue_neither_refuses_nor_displaces_a_waiter_of_another_lane() {
    let mut sim = with_lane(1, 3);
    let in_lane = sim.ask_many::<4>(CANCELS);
    let outside = sim.ask_many::<4>(A);
    for tickets in [in_lane, outside] {
        assert_eq!(
            sim.answers(tickets),
            [Waiting, Waiting, Waiting, Refused(Refusal::QueueFull(3))]
        );
    }
}

#[test]
fn a_lanes_longest_route_gives_way_within_the_lane() {
    let mut sim = with_lane(1, 100);
    configure_lane(&mut sim, |lane| lane.max_pending = Some(3));
    let outside = sim.ask_many::<5>(A);
    let [.., newest] = sim.ask_many::<3>(CANCELS);
    let other = sim.ask(in_lane(1, B));
    assert_eq!(sim.answers([newest, other]), [Failed(Failure::Displaced(3)), Waiting]);
    assert_eq!(sim.answers(outside), [const { Waiting }; 5]);
}

#[test]
fn each_lane_has_its_own_room_for_retries() {
    let mut sim = with_lane(1, 1);
    let tickets = [A, A, CANCELS, CANCELS].map(|route| sim.park(route, secs(1)));
    let refused = Refused(Refusal::QueueFull(1));
    assert_eq!(sim.answers(tickets), [Waiting, refused.clone(), Waiting, refused]);
}

#[test]
fn a_reserved_connection_does_not_go_to_a_route_that_has_none() {
    let mut sim = crowded(4, 2);
    let starved = sim.ask(B);
    sim.advance(secs(10));
    assert_eq!((sim.answer(starved), of(&sim, CANCELS)), (Waiting, [0, 2, 0, 0]));
}

#[test]
fn the_slot_of_a_reserved_connection_stays_free_while_its_host_refuses() {
    let mut sim = crowded(4, 1);
    let only = sim.take(CANCELS, PLAIN);
    sim.remove(only, CloseReason::FoundDead);
    for _ in 0..5 {
        assert_eq!(sim.dialing(), [CANCELS]);
        sim.refuse();
        assert_eq!(sim.dialing(), []);
        while sim.dials.is_empty() {
            sim.advance(ms(50));
        }
    }
}

#[test]
fn a_reserve_that_begins_in_a_full_pool_takes_idle_slots_and_then_released_ones() {
    let mut sim = with_lane(3, 100);
    let [busy, _] = sim.leased(A);
    let [idle] = sim.idle(B);
    sim.configure(CANCELS, None, 2);
    assert_eq!(
        (&sim.closed[..], sim.dialing()),
        (&[(idle, CloseReason::MadeRoom)][..], vec![CANCELS])
    );
    sim.ask(A);
    sim.release(busy);
    assert_eq!(sim.dialing(), [CANCELS, CANCELS]);
}

#[test]
fn a_reserved_connection_is_replaced_before_it_ends_if_any_lease_is_released() {
    let mut sim = crowded(4, 1);
    sim.advance(secs(16));
    sim.release(sim.leases[0].connection);
    assert_eq!(of(&sim, CANCELS), [0, 1, 0, 1]);
}

#[test]
fn reserved_connections_are_replaced_in_turn_when_no_lease_ends() {
    let mut sim = crowded(5, 3);
    for _ in 0..1000 {
        sim.advance(ms(100));
        assert!(of(&sim, CANCELS)[1] >= 2, "{:?}", of(&sim, CANCELS));
        sim.connect_remaining();
    }
    assert!(sim.closed.len() >= 12, "nothing was replaced");
}

#[test]
fn reserves_leave_one_slot_for_the_rest_and_the_earlier_comes_first() {
    let mut sim = with_lane(4, 100);
    let later = in_lane(1, B);
    sim.configure(CANCELS, None, 2);
    sim.configure(later, None, 5);
    sim.connect_remaining();
    let ticket = sim.ask(A);
    sim.advance(secs(2));
    let opened = sim.connect();
    assert_eq!(sim.answer(ticket), Granted(opened));
    assert_eq!([of(&sim, CANCELS)[1], of(&sim, later)[1]], [2, 1]);
}

#[test]
fn a_lane_that_has_ended_serves_its_waiters_and_then_leaves_nothing() {
    let mut sim = with_lane(4, 100);
    sim.configure(CANCELS, Some(1), 1);
    let [first, second] = sim.ask_many(CANCELS);
    let only = sim.connect();
    configure_lane(&mut sim, |lane| lane.has_ended = true);
    sim.release(only);
    sim.release(only);
    assert_eq!(sim.answers([first, second]), [Granted(only), Granted(only)]);
    assert_eq!((sim.pool.route_count(), sim.counts()), (0, [0; 4]));
    sim.leased::<4>(A);
}

#[test]
fn other_routes_never_have_a_reserved_slot_whatever_happens() {
    for_each_seed(100, |rng| {
        let max_total = rng.usize(2..12);
        let (mut sim, reserve) = (with_lane(max_total, 30), rng.usize(1..max_total));
        (sim.ttl, sim.idle_life) = (ms(rng.u64(300..5000)), ms(rng.u64(300..5000)));
        sim.configure(CANCELS, None, reserve);
        for _ in 0..1000 {
            sim.capacity = [1, 1, 3, 100][rng.usize(..4)];
            let route = [CANCELS, in_lane(1, B), A, B, C, SHARED][rng.usize(..6)];
            match (rng.u8(..100), rng.choice(&sim.leases).copied()) {
                (0..20, Some(grant)) => sim.release(grant.connection),
                (20..35, _) if !sim.dials.is_empty() => _ = sim.connect(),
                (35..50, _) => sim.advance(ms([1, 20, 400][rng.usize(..3)])),
                (50..80, _) => _ = sim.ask_for(route, within(secs(1))),
                (80..84, _) if !sim.dials.is_empty() => sim.refuse(),
                (84..86, _) if !sim.dials.is_empty() => sim.starve(),
                (86..92, Some(grant)) => sim.remove(grant.connection, CloseReason::FoundDead),
                (92..95, Some(grant)) => sim.retire(grant.connection, CloseReason::ServerDeclined),
                (95..97, _) if route != CANCELS && route != in_lane(1, B) => {
                    sim.configure(route, None, rng.usize(..4));
                }
                (97, _) => sim.renew(),
                (98, _) => _ = sim.call(|pool, now, out| pool.close_idle(None, ms(0), now, out)),
                _ => {}
            }
            let slots = |[leased, idle, _, dials]: [usize; 4]| leased + idle + dials;
            let of_others = slots(sim.counts()) - slots(of(&sim, CANCELS));
            assert!(of_others <= max_total - reserve, "{:?}", sim.stats());
        }
    });
}

#[test]
fn a_renewal_replaces_idle_leased_and_opening_connections_and_keeps_the_queue() {
    let mut sim = Sim::new(10, 3);
    let [idle] = sim.idle(B);
    let [busy, _] = sim.leased(A);
    let [first, second] = sim.ask_many(A);
    let dial = sim.dials[0].0;
    sim.renew();
    assert_eq!(
        (&sim.aborted[..], &sim.closed[..]),
        (&[dial][..], &[(idle, CloseReason::TlsReplaced)][..])
    );
    sim.release(busy);
    assert_eq!(sim.closed[1], (busy, CloseReason::TlsReplaced));
    assert_eq!(sim.dialing(), [B, A, A]);
    let [_, one, other] = [(); 3].map(|()| sim.connect());
    assert_eq!(sim.answers([first, second]), [Granted(one), Granted(other)]);
}

#[test]
fn a_renewal_ends_the_failing_of_requests_by_an_earlier_error() {
    let mut sim = Sim::new(10, 3);
    let is_failing_fast = |sim: &mut Sim| {
        sim.ask(A);
        sim.dials.is_empty()
    };
    while !is_failing_fast(&mut sim) {
        sim.refuse();
    }
    sim.renew();
    assert!(!is_failing_fast(&mut sim));
}
