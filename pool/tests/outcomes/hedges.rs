//! Hedges cut the tail, and cost neither connections nor another request's turn.

use std::time::Duration;

use fastrand::Rng;
use moorline_pool::CloseReason;

use crate::callers::{Caller, Pace};
use crate::seeded::for_each_seed;
use crate::servers::{AnswerTime, Server};
use crate::world::{World, any_size, ms, secs};

#[test]
fn hedges_cut_the_tail_to_a_tenth_and_lose_no_connection() {
    for_each_seed(10, |rng| {
        let rate = any_size(rng, 100..=3000) as f64;
        let server = Server { answer_time: AnswerTime::Tail(ms(2)), ..Server::answering_in(ms(2)) };
        let server = if rng.bool() { server.negotiating(100) } else { server };
        let time = secs(20_000).div_f64(rate);
        let [plain, hedged] = [None, Some(ms(3))].map(|hedge| {
            let caller = Caller { hedge, ..Caller::new(0, Pace::Rate(rate)) };
            run(&server, 50, &[caller], time, rng)
        });

        assert!(tail(&hedged) * 10 <= tail(&plain), "{:?}", [&hedged, &plain].map(tail));
        let counters = hedged.stats(0).counters;
        assert!(counters.hedges * 50 <= counters.requests, "{counters:?}");
        assert_eq!(counters.closes.total(), counters.closes.get(CloseReason::IdleTimeout));
        // The two runs meet different bursts, and a copy needs a second connection.
        let dials = [&hedged, &plain].map(|world| world.dials.len());
        assert!(dials[0] <= dials[1] * 3 / 2 + 1, "{dials:?}");
    });
}

#[test]
fn a_route_that_has_become_slow_gets_only_the_copies_of_its_budget() {
    for_each_seed(10, |rng| {
        let caller = Caller { hedge: Some(ms(1)), ..Caller::new(0, Pace::Rate(500.0)) };
        let world = run(&Server::answering_in(ms(rng.u64(5..50))), 200, &[caller], secs(4), rng);
        let counters = world.stats(0).counters;
        let share = counters.hedges as f64 / counters.requests as f64;
        assert!((0.1..0.16).contains(&share), "{share}");
    });
}

#[test]
fn while_requests_queue_no_copy_is_sent() {
    for_each_seed(10, |rng| {
        let (limit, server) = (rng.usize(1..20), Server::answering_in(ms(10)));
        let server = if rng.bool() { server.negotiating(4) } else { server };
        let caller = Caller { hedge: Some(ms(1)), ..Caller::new(0, Pace::Pause(Duration::ZERO)) };
        let world = run(&server, limit, &vec![caller; limit * 2 + 1], secs(1), rng);
        let counters = world.stats(0).counters;
        assert!(counters.requests > 90 * limit as u64 && counters.hedges == 0, "{counters:?}");
    });
}

fn run(server: &Server, limit: usize, callers: &[Caller], time: Duration, rng: &mut Rng) -> World {
    let mut world = World::new(200, limit, rng);
    world.add_server(server.clone());
    callers.iter().for_each(|caller| world.add_caller(caller.clone()));
    world.run_until(time);
    world
}

/// The 99.9th percentile.
fn tail(world: &World) -> Duration {
    let times = world.requests_to(0).filter_map(|it| Some(it.succeeded_at()? - it.began));
    let mut times = Vec::from_iter(times);
    times.sort();
    times[times.len() * 999 / 1000]
}
