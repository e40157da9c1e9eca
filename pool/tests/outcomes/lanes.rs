//! What a lane's `min_idle` keeps is there for it, whatever the rest of the pool does.

use crate::callers::{Caller, Pace};
use crate::seeded::for_each_seed;
use crate::servers::Server;
use crate::world::{World, any_size, ms, secs};

#[test]
fn a_lane_never_waits_for_a_connection_in_a_pool_that_others_fill() {
    for_each_seed(8, |rng| {
        let max_total = any_size(rng, 6..=40);
        let mut world = World::new(max_total, max_total, rng);
        world.ttl = secs(8);
        let capacity = [1, 100][rng.usize(..2)];
        let quick = Server { dial_time: ms(30), ..Server::answering_in(ms(1)) };
        let cancels = world.add_server_in_lane(quick.negotiating(capacity));
        world.set_min_idle(cancels, rng.usize(1..=3));
        world.add_caller(Caller::new(cancels, Pace::Pause(ms(200))).starting(secs(1)));
        // More routes than slots, so that many have none and take whatever they may.
        for _ in 0..rng.usize(1..2 * max_total) {
            let slow = Server::answering_in(ms(rng.u64(100..1000))).negotiating(capacity);
            let route = world.add_server(slow);
            (0..8).for_each(|_| world.add_caller(Caller::new(route, Pace::Pause(ms(1)))));
        }
        world.run_until(secs(30));
        let requests = Vec::from_iter(world.requests_to(cancels));
        let waited = Vec::from_iter(requests.iter().filter(|it| it.sent != Some(it.began)));
        assert!(requests.len() > 50 && waited.is_empty(), "of {}: {waited:?}", requests.len());
    });
}
