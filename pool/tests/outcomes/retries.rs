//! Retries hide the odd failure, and do not multiply the load of an outage.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use crate::callers::{Caller, Pace};
use crate::replicas::{Ailment, Replica};
use crate::seeded::for_each_seed;
use crate::servers::{FOR_EVER, Server};
use crate::world::{World, any_size, ms, secs};

#[test]
fn an_outage_gets_at_most_a_fifth_more_at_any_rate_and_after_any_healthy_time() {
    for_each_seed(200, |rng| {
        let rate = any_size(rng, 2..=5000) as f64;
        let time_for = |requests| Duration::from_secs_f64(requests as f64 / rate);
        let onset = time_for(rng.usize(..2) * 3000);
        let end = onset + time_for(any_size(rng, 50..=2000));
        let ailment = [Ailment::Unavailable(1.0), Ailment::Resetting][rng.usize(..2)];
        let caller = Caller { stops: end, retries: 5, ..Caller::new(0, Pace::Rate(rate)) };
        let world = run(ailment, onset..FOR_EVER, caller, end + secs(60), rng);

        let offered = world.requests.iter().filter(|request| request.began >= onset).count();
        let retries = world.stats(0).counters.retries as usize;
        assert!(world.requests.iter().all(|request| request.end.is_some()));
        assert!(
            (5..=offered.max(50) / 5).contains(&retries),
            "{retries} for {offered} at {rate} a second"
        );
    });
}

#[test]
fn free_retries_bring_a_host_that_refuses_no_flood_of_dials() {
    for_each_seed(20, |rng| {
        let rate = any_size(rng, 2..=1000) as f64;
        let caller = Caller { retries: 5, ..Caller::new(0, Pace::Rate(rate)) };
        let world = run(Ailment::Refusing, Duration::ZERO..FOR_EVER, caller, secs(15), rng);
        let dials = world.dials.iter().filter(|(at, _)| *at >= secs(5)).count();
        assert!(dials <= 101, "{dials} dials in 10 s at {rate} a second");
    });
}

#[test]
fn a_quiet_caller_gets_every_retry_every_time() {
    for_each_seed(20, |rng| {
        let retries = rng.u32(1..=10);
        let caller = Caller { retries, ..Caller::new(0, Pace::Pause(secs(30))) };
        let world =
            run(Ailment::Unavailable(1.0), Duration::ZERO..FOR_EVER, caller, secs(600), rng);
        let ended = Vec::from_iter(world.requests.iter().filter(|request| request.end.is_some()));
        assert!(ended.len() > 10 && ended.iter().all(|request| request.retries == retries));
    });
}

#[test]
fn retries_hide_nearly_all_failures_of_one_request_in_twenty() {
    for_each_seed(10, |rng| {
        let rate = any_size(rng, 10..=5000) as f64;
        let end = Duration::from_secs_f64(5000.0 / rate);
        let caller = Caller { retries: 3, ..Caller::new(0, Pace::Rate(rate)) };
        let world = run(Ailment::Unavailable(0.05), Duration::ZERO..FOR_EVER, caller, end, rng);
        let failed = world.requests.iter().filter(|request| request.has_failed()).count();
        assert!(failed <= 5, "{failed} of {} failed", world.requests.len());
    });
}

fn run(
    ailment: Ailment,
    spell: Range<Duration>,
    caller: Caller,
    end: Duration,
    rng: &mut Rng,
) -> World {
    let mut replicas = Replica::several(1);
    replicas[0].spells.push((spell, ailment));
    let server = Server { replicas, ..Server::answering_in(ms(2)) };
    let mut world = World::new(200, 50, rng);
    world.add_server(if rng.bool() { server.negotiating(100) } else { server });
    world.add_caller(caller);
    world.run_until(end);
    world
}
