//! Overload costs only the excess, and nothing is shed below capacity.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use fastrand::Rng;

use crate::callers::{Caller, Pace, Request};
use crate::seeded::for_each_seed;
use crate::servers::{AnswerTime, Server};
use crate::world::{World, any_size, ms, secs};

#[test]
fn goodput_stays_near_capacity_up_to_ten_times_overload() {
    assert_goodput_under_overload(30, |server, _| server);
}

#[test]
fn goodput_stays_near_capacity_on_shared_connections() {
    assert_goodput_under_overload(10, |server, rng| {
        server.negotiating(any_size(rng, 2..=200) as u32)
    });
}

fn assert_goodput_under_overload(rounds: u64, adapt: impl Fn(Server, &mut Rng) -> Server) {
    for_each_seed(rounds, |rng| {
        let connections = any_size(rng, 4..=100);
        let (answer_time, timeout) = service(connections, rng);
        let capacity = connections as f64 / answer_time.mean().as_secs_f64();
        let overload = any_size(rng, 12..=100) as f64 / 10.0;

        let mut world = World::new(200, connections, rng);
        let route =
            world.add_server(adapt(Server { answer_time, ..Server::answering_in(ms(1)) }, rng));
        let cancels = rng.u8(..3) == 0;
        let caller = |pace| Caller { cancels, ..Caller::new(route, pace).timeout(timeout) };
        if rng.u8(..3) > 0 {
            world.add_caller(caller(Pace::Rate(capacity * overload)));
        } else {
            // So many that they cannot all be served within their timeout.
            for _ in 0..(capacity * timeout.as_secs_f64() * overload) as usize {
                world.add_caller(caller(Pace::Pause(ms(1))).starting(timeout.mul_f64(rng.f64())));
            }
        }
        // By then the queue stands, even at the least overload.
        let from = timeout * 8;
        let span = (timeout * 4).max(Duration::from_secs_f64(3000.0 / capacity));
        world.run_until(from + span);

        let ended =
            Vec::from_iter(world.requests.iter().filter(|it| it.end >= Some((from, false))));
        let successes = ended.iter().filter(|it| !it.has_failed()).count();
        // By time and not by count, which would depend on the luck of the answer times drawn.
        let useful: Duration =
            ended.iter().filter(|it| !it.has_failed()).map(|it| it.answer_time).sum();
        let goodput = useful.div_duration_f64(span) / connections as f64;
        assert!(goodput >= 0.9, "{goodput:.2} of capacity at {overload} times, {answer_time:?}");
        let wasted = ended.iter().filter(|it| it.has_failed() && it.sent.is_some()).count();
        // With next to no time to spare, even the newest waiter is often too late.
        let is_tight = timeout < answer_time.mean() * 2;
        assert!(
            wasted * if is_tight { 4 } else { 20 } <= successes,
            "{wasted} were sent in vain, beside {successes}"
        );
    });
}

#[test]
fn patient_callers_are_not_starved_by_an_overload_of_hasty_ones() {
    for_each_seed(6, |rng| {
        let mut world = World::new(200, 10, rng);
        let route = world.add_server(Server::answering_in(ms(50)));
        let hasty =
            Caller::new(route, Pace::Rate(200.0 * (2.0 + rng.f64() * 4.0))).timeout(ms(500));
        world.add_caller(Caller { cancels: rng.bool(), ..hasty });
        world.add_caller(Caller::new(route, Pace::Rate(20.0)));
        world.run_until(secs(15));
        for request in world.requests.iter().filter(|it| it.caller == 1 && it.began < secs(12)) {
            assert!(
                request.succeeded_at().is_some_and(|at| at < request.began + secs(2)),
                "{request:?}"
            );
        }
    });
}

#[test]
fn nothing_is_shed_below_capacity_also_with_slow_and_quick_paths() {
    let mut close_calls = 0;
    for_each_seed(150, |rng| {
        let connections = any_size(rng, 1..=30);
        let (quick, slow) = (ms(rng.u64(1..10)), ms(rng.u64(100..1000)));
        let mut world = World::new(200, connections, rng);
        let route = world.add_server(Server::answering_in(quick));
        world.set_min_idle(route, connections);
        let busy = connections as f64 * (0.3 + 0.5 * rng.f64());
        let paths =
            [(quick, 0.1, slow.mul_f64(0.3 + 2.0 * rng.f64())), (slow, 0.9, slow * rng.u32(2..6))];
        for (answer_time, share, timeout) in paths {
            let pace = Pace::Rate(busy * share / answer_time.as_secs_f64());
            let caller = Caller::new(route, pace).timeout(timeout).starting(ms(10));
            world.add_caller(Caller { answer_time: Some(answer_time), ..caller });
        }
        let end = slow * 10;
        world.run_until(end);

        // The load is below capacity for as long as a plain queue would keep up with it.
        let timeout = |request: &Request| paths[request.caller].2;
        let ends = first_in_first_out(&world.requests, connections);
        let late =
            world.requests.iter().zip(&ends).filter(|(it, end)| **end >= it.began + timeout(it));
        let until = late.map(|(it, _)| it.began).min().unwrap_or(end);
        for (request, &end) in world.requests.iter().zip(&ends).filter(|(_, end)| **end < until) {
            assert!(!request.has_failed(), "{request:?} would have been answered at {end:?}");
            close_calls += usize::from(end - request.began > timeout(request) / 2);
        }
    });
    assert!(close_calls > 100, "the queues have become too short to test anything");
}

/// How long answers take, and a timeout that nearly all of them meet.
fn service(connections: usize, rng: &mut Rng) -> (AnswerTime, Duration) {
    let time = ms(any_size(rng, 5..=200) as u64);
    // No order of service keeps a few connections busy if nobody can wait for one.
    let tightest = if connections < 30 { 3.0 } else { 1.3 };
    match rng.u8(..3) {
        0 => (AnswerTime::Fixed(time), time.mul_f64(tightest + 12.0 * rng.f64() * rng.f64())),
        1 => (AnswerTime::Random(time), time * rng.u32(8..16)),
        _ => (AnswerTime::Mixed(time / 4), time * rng.u32(10..20)),
    }
}

/// When each request would end, if `connections` served them in order.
fn first_in_first_out(requests: &[Request], connections: usize) -> Vec<Duration> {
    let mut free_at = BinaryHeap::from(vec![Reverse(Duration::ZERO); connections]);
    Vec::from_iter(requests.iter().map(|request| {
        let Reverse(free) = free_at.pop().expect("there is a connection");
        let end = free.max(request.began) + request.answer_time;
        free_at.push(Reverse(end));
        end
    }))
}
