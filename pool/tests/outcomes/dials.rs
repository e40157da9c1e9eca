//! Dials stay a small share of requests. So do lookups, since only a dial makes one.

use std::time::Duration;

use crate::callers::{Caller, Pace};
use crate::seeded::for_each_seed;
use crate::servers::{Down, FOR_EVER, Server};
use crate::world::{World, any_size, ms, secs};

#[test]
fn more_busy_routes_than_slots_are_all_served_with_few_dials() {
    for_each_seed(12, |rng| {
        let max_total = any_size(rng, 2..=200);
        let routes = max_total + any_size(rng, 1..=4 * max_total);
        crowd(max_total, routes, rng);
    });
}

#[test]
fn ten_thousand_busy_routes_are_all_served_with_few_dials() {
    for_each_seed(1, |rng| crowd(rng.usize(8000..9500), 10_000, rng));
}

#[test]
fn a_caller_that_goes_round_a_few_too_many_routes_seldom_dials_and_never_waits() {
    for_each_seed(10, |rng| {
        let max_total = any_size(rng, 100..=400);
        let routes = max_total + max_total / 25;
        let mut world = World::new(max_total, 50, rng);
        (0..routes).for_each(|_| _ = world.add_server(Server::answering_in(ms(1))));
        let pause = ms(rng.u64(1..20));
        world.add_caller(Caller { routes: 0..routes, ..Caller::new(0, Pace::Pause(pause)) });
        world.run_until((pause + ms(1)) * 12 * routes as u32);

        assert_few_dials(&world, world.requests[3 * routes].began);
        assert!(world.requests.iter().all(|it| it.sent.is_none_or(|at| at <= it.began + ms(2))));
    });
}

#[test]
fn a_dead_route_is_probed_and_not_stormed() {
    for_each_seed(10, |rng| {
        let mut world = World::new(200, 50, rng);
        for _ in 0..any_size(rng, 1..=10) {
            let kind = Down::any(rng);
            let server = Server::answering_in(ms(5)).down(kind, ms(rng.u64(..2) * 500), FOR_EVER);
            let route = world.add_server(server);
            world.add_caller(Caller::new(route, Pace::Rate(400.0)).timeout(ms(200)));
        }
        world.run_until(secs(12));
        assert_few_dials(&world, secs(2));
    });
}

#[test]
fn a_light_route_keeps_its_connection_beside_routes_that_fill_the_pool() {
    for_each_seed(10, |rng| {
        let mut world = World::new(200, 50, rng);
        let light = world.add_server(Server::answering_in(ms(1)));
        world.add_caller(Caller::new(light, Pace::Pause(ms(rng.u64(5..300)))));
        for _ in 0..rng.usize(4..9) {
            let route =
                world.add_server(Server::answering_in(ms(any_size(rng, 200..=5000) as u64)));
            (0..60).for_each(|_| {
                world.add_caller(Caller::new(route, Pace::Pause(ms(1))).starting(secs(1)))
            });
        }
        world.run_until(secs(12));
        let dials = world.dials.iter().filter(|&&(_, route)| route == light).count();
        assert!(dials * 20 < world.requests_to(light).count(), "{dials} dials");
    });
}

fn crowd(max_total: usize, routes: usize, rng: &mut fastrand::Rng) {
    let mut world = World::new(max_total, 50, rng);
    let (answer_time, callers) = (ms(rng.u64(1..20)), rng.usize(1..=3));
    // A callback sends its next request at once, and a thread when it next gets a core.
    let pause = Duration::from_micros(any_size(rng, 5..=5000) as u64);
    for _ in 0..routes {
        let route = world.add_server(Server::answering_in(answer_time));
        (0..callers).for_each(|_| world.add_caller(Caller::new(route, Pace::Pause(pause))));
    }
    // Enough for each route that is left out to have a turn of fifty requests.
    let rounds = 10 + 50 * (routes - max_total + 10) / max_total;
    let start = (answer_time + pause) * 4 + ms(10);
    world.run_until(start + (answer_time + pause) * rounds as u32);

    assert_few_dials(&world, start);
    let mut is_served = vec![false; routes];
    for request in &world.requests {
        assert!(!request.has_failed(), "{request:?}");
        is_served[request.route] |= request.end.is_some();
    }
    assert_eq!(is_served.iter().filter(|&&is_served| !is_served).count(), 0, "of {routes} routes");
}

#[track_caller]
pub(crate) fn assert_few_dials(world: &World, from: Duration) {
    let dials = world.dials.iter().filter(|&&(at, _)| at >= from).count();
    let requests = world.requests.iter().filter(|request| request.began >= from).count();
    assert!(dials * 20 < requests, "{dials} dials for {requests} requests");
}
