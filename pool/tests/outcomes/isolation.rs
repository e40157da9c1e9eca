//! A healthy route with a modest load is served within about one dial time, whatever the others do.

use std::time::Duration;

use fastrand::Rng;

use crate::callers::{Caller, Pace};
use crate::seeded::for_each_seed;
use crate::servers::{Down, FOR_EVER, Server};
use crate::world::{World, any_size, ms, secs};

#[test]
fn a_route_in_use_is_served_whatever_the_others_do() {
    for_each_seed(30, |rng| {
        let max_total = any_size(rng, 16..=400);
        let mut world = World::new(max_total, any_size(rng, 8..=max_total), rng);
        world.ttl = [secs(2), secs(300)][rng.usize(..2)];
        let healthy = Healthy::add(&mut world, Duration::ZERO, rng);
        if rng.u8(..3) == 0 {
            world.set_min_idle(healthy.route, rng.usize(1..=4));
        }
        let trouble = ms(500);
        let failing = any_size(rng, 1..=10_000);
        for number in 0..failing {
            // More live routes than slots have to take turns, which `dials` tests.
            let server =
                if number < max_total / 3 { Server::failing(rng) } else { Server::dead(rng) };
            let route = world.add_server(server);
            let rate = (3000.0 / failing as f64).min(250.0);
            world.add_caller(
                Caller::new(route, Pace::Rate(rate)).timeout(ms(200)).starting(trouble),
            );
        }
        for _ in 0..rng.usize(..6) {
            let route =
                world.add_server(Server::answering_in(ms(any_size(rng, 100..=5000) as u64)));
            let caller =
                Caller::new(route, Pace::Pause(ms(1))).starting(trouble + ms(rng.u64(..2000)));
            (0..100).for_each(|_| world.add_caller(caller.clone()));
        }
        world.run_until(secs(6));
        healthy.assert_served(&world);
    });
}

#[test]
fn a_new_route_is_served_among_dead_ones() {
    for_each_seed(20, |rng| {
        let max_total = any_size(rng, 16..=400);
        let mut world = World::new(max_total, any_size(rng, 8..=max_total), rng);
        let dead = any_size(rng, 1..=5 * max_total);
        for _ in 0..dead {
            let server = Server::answering_in(ms(1)).down(Down::Silent, Duration::ZERO, FOR_EVER);
            let route = world.add_server(server);
            let timeout = [ms(200), secs(300)][rng.usize(..2)];
            world.add_caller(Caller::new(route, Pace::Rate(3000.0 / dead as f64)).timeout(timeout));
        }
        // Until each has had one dial, nothing tells a crowd of dead routes from a healthy one.
        let starts = if dead < max_total { ms(rng.u64(..1000)) } else { secs(5) };
        let healthy = Healthy::add(&mut world, starts, rng);
        world.run_until(starts + secs(3));
        healthy.assert_served(&world);
    });
}

#[test]
fn what_min_idle_keeps_outlasts_slow_neighbours_and_the_ttl() {
    for_each_seed(4, |rng| {
        let mut world = World::new(200, 50, rng);
        let quick = world.add_server(Server::answering_in(ms(1)));
        world.set_min_idle(quick, 4);
        world.add_caller(Caller::new(quick, Pace::Rate(0.2)).starting(secs(1)));
        for _ in 0..rng.usize(4..8) {
            let slow = world.add_server(Server::answering_in(secs(5)));
            (0..60).for_each(|_| world.add_caller(Caller::new(slow, Pace::Pause(ms(1)))));
        }
        world.run_until(secs(700));
        let requests = Vec::from_iter(world.requests_to(quick));
        let waited = requests.iter().filter(|it| it.sent.is_none_or(|at| at > it.began + ms(3)));
        assert_eq!(waited.count(), 0, "of {}", requests.len());
    });
}

#[test]
fn newcomers_take_from_busy_neighbours_and_not_what_min_idle_keeps() {
    for_each_seed(4, |rng| {
        let mut world = World::new(40, 40, rng);
        let quick = world.add_server(Server::answering_in(ms(1)));
        world.set_min_idle(quick, 4);
        (0..4).for_each(|_| world.add_caller(Caller::new(quick, Pace::Once).starting(secs(18))));
        let busy = world.add_server(Server::answering_in(ms(rng.u64(20..200))));
        let caller = Caller::new(busy, Pace::Pause(ms(1))).starting(ms(100));
        (0..80).for_each(|_| world.add_caller(caller.clone()));
        for second in [1, 6, 11, 16] {
            let newcomer = world.add_server(Server::answering_in(ms(1)));
            world.add_caller(
                Caller::new(newcomer, Pace::Once).timeout(ms(200)).starting(secs(second)),
            );
        }
        world.run_until(secs(20));
        assert!(!world.requests.iter().any(|it| it.has_failed()));
        let requests = Vec::from_iter(world.requests_to(quick));
        let waited = requests.iter().filter(|it| it.sent.is_none_or(|at| at > it.began + ms(3)));
        assert_eq!(waited.count(), 0, "of {}", requests.len());
    });
}

#[test]
fn hosts_with_slow_handshakes_get_through_a_crowd() {
    for_each_seed(6, |rng| {
        let mut world = World::new(200, 50, rng);
        let slow_share = rng.u8(5..=100);
        for _ in 0..1500 {
            let dial_time = ms(if rng.u8(..100) < slow_share { rng.u64(400..1500) } else { 30 });
            let route = world.add_server(Server { dial_time, ..Server::answering_in(ms(50)) });
            world.add_caller(Caller::new(route, Pace::Once));
        }
        world.run_until(secs(30));
        assert_eq!(world.requests.iter().filter(|it| it.succeeded_at().is_none()).count(), 0);
        assert!(world.dials.len() < 2 * 1500, "{} dials", world.dials.len());
    });
}

struct Healthy {
    route: usize,
    dial_time: Duration,
    answer_time: Duration,
}

impl Healthy {
    /// Its load keeps a tenth of one connection busy, or in a closed loop at most one.
    fn add(world: &mut World, starts: Duration, rng: &mut Rng) -> Self {
        let (dial_time, answer_time) = (ms(rng.u64(1..30)), ms(rng.u64(1..10)));
        let route = world.add_server(Server { dial_time, ..Server::answering_in(answer_time) });
        let pace = match rng.bool() {
            true => Pace::Rate(0.1 / answer_time.as_secs_f64()),
            false => Pace::Pause(ms(rng.u64(1..200))),
        };
        world.add_caller(Caller::new(route, pace).timeout(ms(200)).starting(starts));
        Self { route, dial_time, answer_time }
    }

    /// A request may also find a few of its own route's ahead of it.
    #[track_caller]
    fn assert_served(&self, world: &World) {
        let requests = Vec::from_iter(world.requests_to(self.route).filter(|it| it.end.is_some()));
        assert!(requests.len() >= 8, "the route was hardly used");
        let longest = self.dial_time + 5 * self.answer_time;
        for request in requests {
            let waited = request.sent.map(|sent| sent - request.began);
            assert!(
                !request.has_failed() && waited <= Some(longest),
                "{request:?} waited {waited:?}"
            );
        }
    }
}
