//! Service resumes within half a second of a server's return.

use fastrand::Rng;

use crate::callers::{Caller, Pace};
use crate::seeded::for_each_seed;
use crate::servers::{Down, FOR_EVER, Server};
use crate::world::{World, any_size, ms, secs};

#[test]
fn service_resumes_within_half_a_second() {
    assert_recovery(100, |server, _| server);
}

#[test]
fn service_resumes_as_soon_where_the_capacity_is_negotiated() {
    assert_recovery(50, |server, rng| server.negotiating([1, 4, 100][rng.usize(..3)]));
}

fn assert_recovery(rounds: u64, adapt: impl Fn(Server, &mut Rng) -> Server) {
    for_each_seed(rounds, |rng| {
        let mut world = World::new(200, 50, rng);
        let mut server =
            Server { dial_time: ms(rng.u64(1..40)), ..Server::answering_in(ms(rng.u64(1..10))) };
        let mut returns = Vec::new();
        let mut from = ms(rng.u64(..2) * 1000);
        for _ in 0..rng.usize(1..=3) {
            let back = from + ms(any_size(rng, 100..=20_000) as u64);
            server = server.down(Down::any(rng), from, back);
            from = back + secs(2);
            returns.push(back);
        }
        let route = world.add_server(adapt(server, rng));
        match rng.u8(..3) {
            0 => world.hold_lease(route),
            1 => world.set_min_idle(route, rng.usize(1..10)),
            _ => {}
        }
        let (pace, callers) = match rng.bool() {
            true => (Pace::Rate(any_size(rng, 100..=300) as f64), 1),
            false => (Pace::Pause(ms(10)), rng.usize(1..5)),
        };
        (0..callers).for_each(|_| world.add_caller(Caller::new(route, pace).timeout(ms(200))));
        for _ in 0..rng.usize(..5) {
            let dead = Server::answering_in(ms(1)).down(Down::Silent, ms(0), FOR_EVER);
            let dead = world.add_server(dead);
            world.add_caller(Caller::new(dead, Pace::Rate(20.0)).timeout(secs(3)));
        }
        world.run_until(from);

        for back in returns {
            let successes = world.requests_to(route).filter_map(|it| it.succeeded_at());
            let first = successes.filter(|&at| at >= back).min().map(|at| at - back);
            assert!(first.is_some_and(|delay| delay <= ms(500)), "after {first:?}, from {back:?}");
            let later = back + ms(500)..back + ms(1700);
            let failure =
                world.requests_to(route).find(|it| later.contains(&it.began) && it.has_failed());
            assert!(failure.is_none(), "{failure:?}, although it was back at {back:?}");
        }
    });
}
