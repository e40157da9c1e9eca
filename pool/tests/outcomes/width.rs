//! A shared route spreads a sustained load over its width, and nothing else.

use std::time::Duration;

use fastrand::Rng;

use crate::callers::{Caller, Pace};
use crate::seeded::for_each_seed;
use crate::servers::{AnswerTime, Server};
use crate::world::{World, any_size, ms, secs};

#[test]
fn a_sustained_load_is_spread_over_the_width_and_no_request_waits_for_that() {
    for_each_seed(10, |rng| {
        let (mut world, width) = wide_world(ms(rng.u64(1..150)), rng);
        add_callers(&mut world, 40, secs(4), rng);
        world.run_until(secs(4));

        assert_eq!(world.dials.len(), width);
        assert_spread(&world, width, secs(3));
        assert!(world.requests[40..].iter().all(|it| it.sent == Some(it.began)));
    });
}

#[test]
fn a_route_that_is_always_at_its_limit_is_widened_too() {
    for_each_seed(5, |rng| {
        let (mut world, width) = wide_world(ms(rng.u64(1..150)), rng);
        add_callers(&mut world, rng.usize(60..200), secs(3), rng);
        world.run_until(secs(3));

        assert_eq!(world.dials.len(), width);
        assert_spread(&world, width, secs(2));
    });
}

#[test]
fn a_few_long_streams_are_spread_too_but_not_a_batch_that_nothing_follows() {
    for_each_seed(10, |rng| {
        let width = rng.usize(2..=4);
        let server = Server { width, ..Server::answering_in(secs(2)).negotiating(100) };
        let mut world = World::new(200, 50, rng);
        world.add_server(Server { answer_time: AnswerTime::Random(secs(2)), ..server.clone() });
        add_callers(&mut world, 4, secs(100), rng);
        world.run_until(secs(100));
        assert_eq!(world.dials.len(), width);
        assert_spread(&world, width, secs(10));

        let mut world = World::new(200, 50, rng);
        world.add_server(server);
        (0..20).for_each(|_| world.add_caller(Caller::new(0, Pace::Once)));
        world.run_until(secs(5));
        assert_eq!(world.dials.len(), 1);
    });
}

#[test]
fn the_further_connections_age_out_under_light_traffic() {
    for_each_seed(5, |rng| {
        let (mut world, width) = wide_world(ms(2), rng);
        add_callers(&mut world, 20, secs(2), rng);
        world.add_caller(Caller { stays_near: rng.bool(), ..Caller::new(0, Pace::Pause(ms(50))) });
        world.run_until(secs(2));
        assert_eq!(world.open_connections(), width);
        world.run_until(secs(23));
        assert_eq!(world.open_connections(), 1);
    });
}

#[test]
fn bursts_and_light_traffic_stay_on_one_connection() {
    for_each_seed(20, |rng| {
        let (mut world, _) = wide_world(ms(2), rng);
        for starts in (0..10).map(secs) {
            let caller = Caller::new(0, Pace::Once).starting(starts);
            (0..any_size(rng, 1..=4000)).for_each(|_| world.add_caller(caller.clone()));
        }
        world.run_until(secs(12));
        assert_eq!(world.dials.len(), 1);

        let (mut world, _) = wide_world(ms(2), rng);
        world.add_caller(Caller::new(0, Pace::Rate(rng.u32(1..60).into())));
        world.run_until(secs(60));
        assert_eq!(world.dials.len(), 1);
    });
}

#[test]
fn a_server_that_turns_connections_over_keeps_the_width_and_fails_no_request() {
    for_each_seed(5, |rng| {
        let mut world = World::new(200, 50, rng);
        let server = Server::answering_in(ms(10)).negotiating(100);
        world.add_server(Server { width: 3, requests_per_connection: 1000, ..server });
        add_callers(&mut world, 30, secs(5), rng);
        let samples = (10..50).map(|tenths| {
            world.run_until(ms(100) * tenths);
            world.open_connections()
        });
        let mean_open = samples.sum::<usize>() as f64 / 40.0;

        assert!(world.requests.iter().all(|it| !it.has_failed()));
        let needed = world.requests.len() / 1000;
        assert!((needed + 1..=needed + 4).contains(&world.dials.len()));
        assert!(mean_open > 2.5, "{mean_open}");
    });
}

/// A world with one server, which is route 0, and that server's width.
fn wide_world(dial_time: Duration, rng: &mut Rng) -> (World, usize) {
    let (mut world, width) = (World::new(200, 50, rng), rng.usize(2..=8));
    world.owners = rng.usize(1..=width);
    let server = Server::answering_in(ms(10)).negotiating(100);
    let answer_time = AnswerTime::Random(ms(10));
    world.add_server(Server { dial_time, answer_time, width, ..server });
    (world, width)
}

/// Either all of them send from callbacks, or none does.
fn add_callers(world: &mut World, count: usize, stops: Duration, rng: &mut Rng) {
    let caller = Caller::new(0, Pace::Pause(Duration::ZERO));
    let caller = Caller { stops, stays_near: rng.bool(), ..caller };
    (0..count).for_each(|_| world.add_caller(caller.clone()));
}

/// Each connection has carried at least half of an even share `since` then.
#[track_caller]
fn assert_spread(world: &World, width: usize, since: Duration) {
    let mut carried = vec![0; width];
    for request in world.requests.iter().filter(|it| it.sent > Some(since)) {
        carried[request.connection as usize - 1] += 1;
    }
    let all: usize = carried.iter().sum();
    assert!(carried.iter().all(|count| count * width * 2 > all), "{carried:?}");
}
