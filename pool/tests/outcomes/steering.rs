//! A host has several addresses, and some of them sicken.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use moorline_pool::AddressState;

use crate::callers::{Caller, Pace, Request};
use crate::replicas::{Ailment, Replica};
use crate::seeded::for_each_seed;
use crate::servers::{AnswerTime, FOR_EVER, Server};
use crate::world::{World, any_size, ms, secs};

/// One route under some load, with answers of about 2 ms.
struct Scene {
    replicas: Vec<Replica>,
    answer_time: AnswerTime,
    is_shared: bool,
    limit: usize,
    callers: Vec<Caller>,
}

impl Scene {
    /// An open or a closed loop, from one request at a time to more than the limit allows.
    fn any(addresses: usize, rng: &mut Rng) -> Self {
        let (callers, limit) = match rng.u8(..4) {
            0 => (vec![open_loop(any_size(rng, 200..=2000))], 50),
            1 => (closed_loop(1, Duration::ZERO), 50),
            2 => (closed_loop(rng.usize(2..12), ms(2)), 50),
            _ => (closed_loop(rng.usize(8..16), Duration::ZERO), 6),
        };
        let (replicas, answer_time) = (Replica::several(addresses), AnswerTime::Fixed(ms(2)));
        Self { replicas, answer_time, is_shared: rng.bool(), limit, callers }
    }

    fn sicken(mut self, replica: usize, ailment: Ailment, time: Range<Duration>) -> Self {
        self.replicas[replica].spells.push((time, ailment));
        self
    }

    fn run(self, end: Duration, rng: &mut Rng) -> World {
        let (callers, pace) = (self.callers.len(), self.callers[0].pace);
        println!("{callers} × {pace:?}, limit {}, shared: {}", self.limit, self.is_shared);
        let mut world = World::new(200, self.limit, rng);
        let width = self.replicas.len().min(8);
        let (replicas, answer_time) = (self.replicas, self.answer_time);
        let server = Server { replicas, answer_time, width, ..Server::answering_in(ms(2)) };
        world.add_server(if self.is_shared { server.negotiating(100) } else { server });
        self.callers.into_iter().for_each(|caller| world.add_caller(caller));
        world.run_until(end);
        world
    }
}

fn open_loop(rate: usize) -> Caller {
    Caller::new(0, Pace::Rate(rate as f64)).timeout(secs(1))
}

fn closed_loop(callers: usize, pause: Duration) -> Vec<Caller> {
    vec![Caller::new(0, Pace::Pause(pause)).timeout(secs(1)); callers]
}

/// The part of the requests of this time for which `counts` holds.
fn part(world: &World, time: Range<Duration>, counts: impl Fn(&Request) -> bool) -> f64 {
    let requests = Vec::from_iter(world.requests_to(0).filter(|it| time.contains(&it.began)));
    assert!(!requests.is_empty());
    requests.iter().filter(|it| counts(it)).count() as f64 / requests.len() as f64
}

fn share(world: &World, replica: usize, time: Range<Duration>) -> f64 {
    part(world, time, |request| request.replica == Some(replica))
}

fn dials(world: &World, time: Range<Duration>) -> usize {
    world.dials.iter().filter(|(at, _)| time.contains(at)).count()
}

fn states(world: &World) -> Vec<AddressState> {
    world.stats(0).addresses.iter().map(|address| address.state).collect()
}

#[test]
fn a_sick_address_gets_few_requests_and_then_its_share_back() {
    let cases = [
        (Ailment::Unavailable(1.0), 0.01),
        (Ailment::Unavailable(0.5), 0.02),
        (Ailment::Resetting, 0.01),
        (Ailment::Refusing, 0.01),
        (Ailment::Hanging, 0.02),
        (Ailment::Slow(30), 0.01),
    ];
    for (ailment, most) in cases {
        for_each_seed(12, |rng| {
            let (from, sick) = (secs(rng.u64(..2)), rng.usize(..3));
            let until = from + secs(10) + ms(rng.u64(..5000));
            let world =
                Scene::any(3, rng).sicken(sick, ailment, from..until).run(until + secs(10), rng);

            let during = share(&world, sick, from..until);
            assert!(during < most, "{ailment:?}: {during}");
            let after = share(&world, sick, until + secs(8)..until + secs(10));
            assert!((0.25..0.42).contains(&after), "{ailment:?}: {after} afterwards");
            let is_lost_elsewhere = |it: &Request| it.has_failed() && it.replica != Some(sick);
            assert_eq!(part(&world, from..until, is_lost_elsewhere), 0.0, "{ailment:?}");
            let dials = dials(&world, from + secs(4)..until);
            assert!(dials <= 12, "{ailment:?}: {dials} dials");
        });
    }
}

#[test]
fn a_first_connection_that_is_slow_does_not_carry_everything_for_long() {
    for_each_seed(8, |rng| {
        let scene = Scene {
            callers: vec![open_loop(1000)],
            is_shared: true,
            limit: 200,
            ..Scene::any(3, rng)
        };
        let world = scene.sicken(0, Ailment::Slow(30), Duration::ZERO..FOR_EVER).run(secs(6), rng);
        assert!(share(&world, 0, Duration::ZERO..secs(6)) < 0.01);
    });
}

#[test]
fn one_sick_address_is_found_among_two_or_sixteen() {
    for_each_seed(16, |rng| {
        let addresses = [2, 16][rng.usize(..2)];
        let ailment = [Ailment::Unavailable(1.0), Ailment::Slow(30)][rng.usize(..2)];
        let mut scene = Scene::any(addresses, rng).sicken(0, ailment, Duration::ZERO..FOR_EVER);
        scene.answer_time = AnswerTime::Random(ms(2));
        let world = scene.run(secs(20), rng);
        let share = share(&world, 0, secs(10)..secs(20));
        assert!(share < 0.005, "{ailment:?} of {addresses}: {share}");
    });
}

#[test]
fn two_sick_addresses_of_three_leave_the_load_to_the_third() {
    for_each_seed(12, |rng| {
        let ailments = [Ailment::Unavailable(1.0), Ailment::Slow(30), Ailment::Refusing];
        let scene = (0..2).fold(Scene::any(3, rng), |scene, replica| {
            scene.sicken(replica, ailments[rng.usize(..3)], Duration::ZERO..FOR_EVER)
        });
        assert!(share(&scene.run(secs(10), rng), 2, secs(3)..secs(10)) > 0.99);
    });
}

#[test]
fn a_quiet_route_loses_few_requests_to_probes_and_takes_the_address_back() {
    for_each_seed(20, |rng| {
        let rate = [2, 10, 30][rng.usize(..3)];
        let period = secs(1000 / rate as u64);
        let scene = Scene { callers: vec![open_loop(rate)], limit: 50, ..Scene::any(3, rng) };
        let world =
            scene.sicken(0, Ailment::Unavailable(1.0), Duration::ZERO..period).run(period * 2, rng);
        let during = share(&world, 0, Duration::ZERO..period);
        assert!(during < 0.03, "{during}");
        let after = share(&world, 0, period + period / 4..period * 2);
        assert!(after > 0.25, "{after}");
    });
}

#[test]
fn when_all_are_sick_all_are_used() {
    for_each_seed(16, |rng| {
        let ailment = [Ailment::Unavailable(1.0), Ailment::Slow(30)][rng.usize(..2)];
        let mut scene = (0..3).fold(Scene::any(3, rng), |scene, replica| {
            scene.sicken(replica, ailment, secs(2)..secs(8))
        });
        // A closed loop on servers that answer at once would take the simulation very long.
        scene.callers = vec![open_loop(if scene.limit < 50 { 50 } else { 500 })];
        let world = scene.run(secs(12), rng);
        for replica in 0..3 {
            for time in [secs(3)..secs(8), secs(10)..secs(12)] {
                let share = share(&world, replica, time.clone());
                assert!(share > 0.2, "{ailment:?}: {share} in {time:?}");
            }
        }
        assert_eq!(part(&world, Duration::ZERO..secs(11), |it| it.sent.is_none()), 0.0);
    });
}

#[test]
fn failures_that_all_addresses_have_keep_none_out_for_long() {
    for_each_seed(8, |rng| {
        let ailment = Ailment::Unavailable([0.01, 0.03, 0.1, 0.3][rng.usize(..4)]);
        let scene = Scene { callers: vec![open_loop(500)], ..Scene::any(3, rng) };
        let scene = (0..3).fold(scene, |scene, it| scene.sicken(it, ailment, secs(1)..FOR_EVER));
        let world = scene.run(secs(40), rng);
        for replica in 0..3 {
            let share = share(&world, replica, secs(1)..secs(40));
            assert!(share > 0.25, "{ailment:?}: {share}");
        }
    });
}

#[test]
fn uneven_endpoints_long_polls_and_cancels_make_no_address_sick() {
    for_each_seed(40, |rng| {
        let mut scene = Scene { limit: 50, ..Scene::any(rng.usize(2..6), rng) };
        scene.answer_time = [AnswerTime::Random(ms(5)), AnswerTime::Mixed(ms(2))][rng.usize(..2)];
        let other = |endpoint, time, timeout| Caller {
            endpoint,
            answer_time: Some(time),
            ..Caller::new(0, Pace::Pause(Duration::ZERO)).timeout(timeout).starting(ms(200))
        };
        scene.callers.extend([
            other(1, ms(300), secs(1)),
            other(2, secs(30), ms(500)),
            Caller { cancels: true, ..other(3, secs(30), ms(200)) },
            Caller { cancels: true, pace: Pace::Rate(20.0), ..other(0, ms(2), ms(1)) },
        ]);
        assert_eq!(scene.run(secs(10), rng).stats(0).counters.sick_addresses, 0);
    });
}

#[test]
fn healthy_addresses_cause_no_churn_once_the_load_is_spread() {
    for_each_seed(16, |rng| {
        let mut scene = Scene::any(any_size(rng, 2..=40), rng);
        if let Pace::Rate(_) = scene.callers[0].pace {
            scene.callers = closed_loop(1, ms(any_size(rng, 10..=5000) as u64));
        }
        let end = if scene.callers.len() == 1 { secs(100) } else { secs(10) };
        let world = scene.run(end, rng);
        // A load that is barely enough for a further address may reach it late, and then keeps it.
        let (late, closes) = (dials(&world, end / 2..end), world.stats(0).counters.closes.total());
        assert!(late == 0 || (late == 1 && closes == 0), "{late} late dials, {closes} closes");
    });
}

#[test]
fn a_request_takes_a_sick_connection_sooner_than_miss_its_deadline() {
    for_each_seed(20, |rng| {
        let callers = vec![
            open_loop(100).timeout(ms(200)),
            open_loop(1000).timeout(ms(200)).starting(secs(4)),
        ];
        let scene = Scene { callers, is_shared: true, limit: 200, ..Scene::any(2, rng) }
            .sicken(0, Ailment::Slow(30), Duration::ZERO..FOR_EVER)
            .sicken(1, Ailment::Backlogged, secs(3)..FOR_EVER);
        // The healthy address's connection comes to its end, and no other can be opened.
        let mut world = scene.run(secs(3), rng);
        assert_eq!(states(&world), [AddressState::Slow, AddressState::Healthy]);
        world.retire_connections_at(1);
        world.run_until(secs(8));
        assert_eq!(part(&world, Duration::ZERO..secs(8), Request::has_failed), 0.0);
    });
}

#[test]
fn an_address_that_takes_no_dials_delays_only_the_first() {
    for_each_seed(12, |rng| {
        let scene = Scene::any(3, rng).sicken(1, Ailment::Backlogged, Duration::ZERO..secs(20));
        let mut world = scene.run(secs(20), rng);
        assert_eq!(states(&world)[1], AddressState::Unreachable);
        let is_late = |it: &Request| it.sent.is_none_or(|sent| sent > it.began + ms(20));
        assert_eq!(part(&world, secs(1)..secs(19), is_late), 0.0);
        world.run_until(secs(30));
        assert!(share(&world, 1, secs(28)..secs(30)) > 0.25);
    });
}

#[test]
fn one_failed_connect_does_not_keep_an_address_from_taking_over_later() {
    for_each_seed(8, |rng| {
        let steady = Caller { stops: secs(1), ..closed_loop(1, ms(1))[0].clone() };
        let callers =
            [vec![steady], vec![Caller::new(0, Pace::Once).starting(ms(1100)); 4]].concat();
        let scene = Scene { callers, is_shared: false, limit: 50, ..Scene::any(2, rng) }
            .sicken(1, Ailment::Backlogged, secs(1)..secs(2))
            .sicken(0, Ailment::Unavailable(1.0), secs(6)..FOR_EVER);
        let mut world = scene.run(secs(2), rng);
        assert_ne!(world.stats(0).addresses[1].failed_connects, 0);
        world.add_caller(open_loop(100).starting(secs(2)));
        world.run_until(secs(12));
        assert!(share(&world, 0, secs(7)..secs(12)) < 0.01);
    });
}

#[test]
fn the_other_ip_family_is_dialled_only_when_this_one_is_sick() {
    for_each_seed(8, |rng| {
        let mut scene = Scene { callers: closed_loop(1, ms(5)), ..Scene::any(1, rng) };
        scene.replicas.push(Replica::ipv6());
        let ailment = [Ailment::Refusing, Ailment::Unavailable(1.0)][rng.usize(..2)];
        let from = if ailment == Ailment::Refusing { Duration::ZERO } else { secs(10) };
        let world = scene.sicken(1, ailment, from..FOR_EVER).run(secs(20), rng);
        assert_eq!(dials(&world, Duration::ZERO..secs(10)), 1);
        assert!(share(&world, 0, secs(10)..secs(20)) > 0.99);
    });
}

#[test]
fn addresses_that_leave_the_name_are_forgotten_and_new_ones_are_used() {
    for_each_seed(8, |rng| {
        let mut scene = Scene::any(5, rng).sicken(1, Ailment::Unavailable(1.0), secs(3)..FOR_EVER);
        let times = [0..2, 2..12, 2..12, 2..12, 12..100];
        for (replica, time) in scene.replicas.iter_mut().zip(times) {
            replica.listed = secs(time.start)..secs(time.end);
        }
        let is_trio = scene.callers.len() == 3;
        let mut world = scene.run(Duration::ZERO, rng);
        world.ttl = secs(3);
        world.run_until(secs(26));
        // Of three callers, two may stay with one address.
        let least = if is_trio { 0.3 } else { 0.4 };
        assert!([2, 3].iter().all(|&replica| share(&world, replica, secs(9)..secs(12)) > least));
        assert_eq!(share(&world, 4, secs(16)..secs(25)), 1.0);
        assert_eq!(states(&world), [AddressState::Unjudged], "one address is not watched");
    });
}

#[test]
fn a_flapping_address_is_probed_ever_less() {
    for_each_seed(8, |rng| {
        let scene = (0..100).fold(Scene::any(3, rng), |scene, spell| {
            scene.sicken(0, Ailment::Unavailable(1.0), ms(300) * spell..ms(300) * spell + ms(150))
        });
        let world = scene.run(secs(30), rng);
        assert!(part(&world, secs(10)..secs(30), Request::has_failed) < 0.005);
        assert!(world.stats(0).counters.sick_addresses <= 9);
    });
}

#[test]
fn a_route_that_empties_after_each_request_remembers_its_sick_address() {
    for_each_seed(8, |rng| {
        let mut replicas = Replica::several(3);
        replicas[0].spells.push((Duration::ZERO..secs(10), Ailment::Unavailable(1.0)));
        let mut world = World::new(200, 50, rng);
        world.add_server(Server {
            replicas,
            requests_per_connection: 1,
            ..Server::answering_in(ms(2))
        });
        world.add_caller(Caller::new(0, Pace::Pause(ms(5))));
        world.run_until(secs(20));
        assert!(share(&world, 0, Duration::ZERO..secs(10)) < 0.01);
        assert!(share(&world, 0, secs(18)..secs(20)) > 0.25);
    });
}
