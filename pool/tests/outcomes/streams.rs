//! Shared connections are few, and their routes are served as well as any other.

use std::time::Duration;

use crate::callers::{Caller, Pace};
use crate::dials::assert_few_dials;
use crate::seeded::for_each_seed;
use crate::servers::Server;
use crate::world::{World, any_size, ms, secs};

#[test]
fn a_cold_burst_opens_what_it_needs_within_two_handshakes() {
    for_each_seed(100, |rng| {
        let (burst, limit) = (any_size(rng, 1..=1000), any_size(rng, 10..=200));
        let (capacity, dial_time) = (any_size(rng, 1..=200), ms(rng.u64(1..300)));
        let mut world = World::new(200, limit, rng);
        let server = Server { dial_time, ..Server::answering_in(secs(1)) };
        let route = world.add_server(server.negotiating(capacity as u32));
        (0..burst).for_each(|_| world.add_caller(Caller::new(route, Pace::Once)));
        world.run_until(dial_time * 2);

        let sent = world.requests.iter().filter(|it| it.sent.is_some()).count();
        assert_eq!(sent, burst.min(limit));
        assert_eq!(world.dials.len(), sent.div_ceil(capacity));
    });
}

#[test]
fn turnover_fails_no_request_and_costs_a_dial_for_each_connection() {
    for_each_seed(20, |rng| {
        let mut world = World::new(200, 50, rng);
        let requests_per_connection = any_size(rng, 100..=1000);
        let server = Server { requests_per_connection, ..Server::answering_in(ms(10)) };
        let route = world.add_server(server.negotiating(100));
        world.set_min_idle(route, rng.usize(..2));
        let caller = Caller::new(route, Pace::Pause(ms(1))).timeout(ms(100));
        (0..rng.usize(2..100)).for_each(|_| world.add_caller(caller.clone()));
        world.run_until(secs(3));

        assert!(world.requests.iter().all(|it| !it.has_failed()));
        let needed = world.requests.len() / requests_per_connection + 1;
        assert!(world.dials.len() <= needed + 2, "{} dials for {needed}", world.dials.len());
    });
}

#[test]
fn a_connection_that_is_never_idle_is_replaced_before_its_ttl_and_nobody_waits() {
    for_each_seed(10, |rng| {
        let mut world = World::new(200, 50, rng);
        world.ttl = secs(2);
        let route = world.add_server(Server::answering_in(ms(rng.u64(20..100))).negotiating(100));
        (0..20).for_each(|_| world.add_caller(Caller::new(route, Pace::Pause(ms(1)))));
        world.run_until(secs(20));

        assert!((10..=20).contains(&world.dials.len()), "{} dials", world.dials.len());
        assert!(world.requests[20..].iter().all(|it| it.sent == Some(it.began)));
    });
}

#[test]
fn streams_in_a_full_pool_are_served_and_cost_their_neighbours_few_dials() {
    for_each_seed(10, |rng| {
        let mut world = World::new(100, 100, rng);
        let server = Server::answering_in(ms(10)).negotiating(100);
        let shared = world.add_server(Server { width: rng.usize(1..=8), ..server });
        let rate = rng.u32(200..1000).into();
        world.add_caller(Caller::new(shared, Pace::Rate(rate)).timeout(ms(200)));
        let greedy = world.add_server(Server::answering_in(ms(rng.u64(20..200))));
        (0..300).for_each(|_| world.add_caller(Caller::new(greedy, Pace::Pause(ms(1)))));
        world.run_until(secs(8));

        assert_few_dials(&world, secs(1));
        assert!(world.requests_to(shared).all(|it| it.began < secs(1) || !it.has_failed()));
    });
}

#[test]
fn streams_that_could_fill_the_pool_leave_another_route_its_share() {
    for_each_seed(10, |rng| {
        let mut world = World::new(40, 40, rng);
        let answer_time = ms(rng.u64(10..50));
        let server = Server::answering_in(answer_time);
        let mut servers = [server.clone().negotiating(any_size(rng, 4..=100) as u32), server];
        rng.shuffle(&mut servers);
        for (server, starts) in servers.into_iter().zip([Duration::ZERO, ms(500)]) {
            let caller = Caller::new(world.add_server(server), Pace::Pause(ms(1))).starting(starts);
            (0..100).for_each(|_| world.add_caller(caller.clone()));
        }
        world.run_until(secs(5));

        let served = |route| world.requests_to(route).filter(|it| it.sent > Some(secs(2))).count();
        let (one, other) = (served(0), served(1));
        assert!(one.max(other) * 2 < one.min(other) * 3, "{one} beside {other}");
        assert_few_dials(&world, secs(2));
    });
}
