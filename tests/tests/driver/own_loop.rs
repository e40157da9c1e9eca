//! A loop of the user's own, on `prepare_to_sleep` and the descriptor.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use moorline::{AddressState, Driver, ErrorKind, Hedge, Retry};
use moorline_tests::{
    Gate, MIB, Outcome, Progress, ROOMY, SHORT, Server, builder, eventually, holding_for_ever, ms,
    noise, ok, response,
};
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::rig::{
    Log, NOW, body, bounded, driven, driven_with, kind, mirror, turn_while_waiting_for,
};

#[test]
fn no_send_from_another_thread_is_lost_under_either_trigger() {
    under_either_trigger(|trigger| {
        let (server, (client, driver)) = (mirror(), driven());
        thread::scope(|scope| {
            for _ in 0..3 {
                let (client, url) = (client.clone(), server.url("/a"));
                scope.spawn(move || {
                    for _ in 0..200 {
                        assert_eq!(body(client.get(&url).send().wait()), "/a");
                    }
                });
            }
            drop(client);
            let mut own = OwnLoop::new(driver, trigger);
            while own.round() {}
        });
    });
}

#[test]
fn whatever_the_drivers_thread_does_after_preparing_to_sleep_makes_the_descriptor_readable() {
    bounded(|| {
        let (server, (client, mut driver)) = (holding_for_ever(), driven());
        let lease = client.lease(server.url("/")).acquire().wait().unwrap();
        let held = client.get(server.url("/held")).send();
        turn_while_waiting_for(&mut driver, || server.requests().len() == 1);
        client.get(server.url("/")).send().wait().unwrap();
        let acts: [&dyn Fn(); 4] = [
            &|| _ = client.get(server.url("/held")).send_then(drop).unwrap(),
            &|| _ = lease.get(server.url("/held")).send_then(drop).unwrap(),
            &|| held.handle().unwrap().cancel(),
            &|| client.spawn_local(async {}).unwrap(),
        ];
        for act in acts {
            settle(&mut driver);
            act();
            assert!(is_readable(&driver));
        }
    });
}

#[test]
fn a_send_before_preparing_to_sleep_makes_the_limit_zero() {
    bounded(|| {
        let (server, (client, mut driver)) = (mirror(), driven());
        let send = || client.get(server.url("/")).send();
        send().wait().unwrap();
        for is_from_elsewhere in [false, true] {
            settle(&mut driver);
            driver.end_sleep();
            let pending = match is_from_elsewhere {
                true => thread::scope(|scope| scope.spawn(send).join().unwrap()),
                false => send(),
            };
            assert!(!is_readable(&driver), "a driver that is awake was woken");
            assert_eq!(driver.prepare_to_sleep(), NOW);
            pending.wait().unwrap();
        }
    });
}

#[test]
fn an_idle_driver_sleeps_until_its_next_timer_or_without_limit() {
    bounded(|| {
        let (server, (client, mut driver)) = (mirror(), driven());
        assert_eq!(settle(&mut driver), None);
        client.get(server.url("/")).send().wait().unwrap();
        assert!(settle(&mut driver).is_some_and(|limit| limit <= Duration::from_secs(20)));
    });
}

#[test]
fn the_sleep_limit_brings_a_timeout() {
    under_either_trigger(|trigger| {
        let (server, log, (client, driver)) = (holding_for_ever(), Log::default(), driven());
        client.get(server.url("/held")).timeout(SHORT).send_then_local(log.noting(kind)).unwrap();
        OwnLoop::new(driver, trigger).run_until(|| log.len() > 0);
        assert_eq!(log.take(), [Some(ErrorKind::Timeout)]);
    });
}

#[test]
fn a_loop_sleeps_through_a_backoff_and_a_hedges_delay_and_no_longer() {
    under_either_trigger(|trigger| {
        let attempts = Arc::new(AtomicUsize::new(0));
        let server = Server::start(move |mut peer| {
            loop {
                peer.request()?;
                match attempts.fetch_add(1, SeqCst) {
                    0 => peer.send(response(503, &[], ""))?,
                    1 => {}
                    _ => peer.send(ok("the copy of the retry"))?,
                }
            }
        });
        let (log, (client, driver)) = (Log::default(), driven());
        let request = client.get(server.url("/")).retry(Retry::times(1).backoff(SHORT, SHORT));
        request.hedge(Hedge::after(ROOMY)).send_then_local(log.noting(body)).unwrap();

        let mut own = OwnLoop::new(driver, trigger);
        let rounds = (0..100).take_while(|_| own.round() && log.len() == 0).count();
        assert_eq!(log.take(), ["the copy of the retry"], "after {rounds} rounds");
    });
}

/// Time between turns is the client's own lag, unless the loop spends it asleep on the descriptor.
#[test]
fn a_slow_address_is_noticed_while_the_loop_sleeps_on_the_descriptor() {
    bounded(|| {
        let slow = Server::start(|mut peer| {
            loop {
                peer.request()?;
                peer.delay(ms(50))?;
                peer.ok("")?;
            }
        });
        let quick = mirror();
        let addresses = [quick.address(), slow.address()];
        let (client, driver) = driven_with(builder().resolve_to_addrs("service.test", addresses));
        let (log, mut own) = (Log::default(), OwnLoop::new(driver, EventFlags::empty()));
        let state_of_slow = || {
            let addresses = client.route_stats("http://service.test").unwrap().addresses;
            addresses.iter().find(|it| it.address == slow.address()).map(|it| it.state)
        };
        while state_of_slow() != Some(AddressState::Slow) {
            client.get("http://service.test/").send_then_local(log.noting(body)).unwrap();
            own.run_until(|| !log.take().is_empty());
        }
    });
}

#[test]
fn a_body_larger_than_a_turns_budget_arrives_under_either_trigger() {
    under_either_trigger(|trigger| {
        let server = Server::replying(|_| ok(noise(8 * MIB)));
        let (log, (client, driver)) = (Log::default(), driven());
        let length = log.noting(|outcome: Outcome| outcome.unwrap().body().len());
        client.get(server.url("/")).send_then_local(length).unwrap();
        OwnLoop::new(driver, trigger).run_until(|| log.len() > 0);
        assert_eq!(log.take(), [8 * MIB]);
    });
}

/// One poll takes 256 events, and those that it leaves raise no new edge.
#[test]
fn more_events_than_one_poll_takes_are_all_handled_under_an_edge_trigger() {
    const COUNT: usize = 280;
    bounded(|| {
        let (may_answer, answered) = (Gate::new(), Progress::default());
        let (gate, count) = (may_answer.clone(), answered.clone());
        let server = Server::start(move |mut peer| {
            peer.request()?;
            gate.wait();
            peer.ok("")?;
            count.add(1);
            peer.wait_for_close()
        });
        let settings = builder().max_per_route(COUNT).max_total(COUNT).idle_timeout(Duration::MAX);
        let (log, (client, mut driver)) = (Log::default(), driven_with(settings));
        for _ in 0..COUNT {
            client.get(server.url("/")).send_then_local(log.noting(kind)).unwrap();
        }
        turn_while_waiting_for(&mut driver, || server.requests().len() == COUNT);
        settle(&mut driver);
        may_answer.open();
        eventually(|| answered.now() == COUNT);
        OwnLoop::new(driver, EventFlags::ET).run_until(|| log.len() == COUNT);
        assert_eq!(log.take(), [None; COUNT]);
    });
}

#[test]
fn a_loop_learns_of_a_stop_that_came_in_a_blocking_call_and_keeps_its_descriptor() {
    under_either_trigger(|trigger| {
        let (server, (client, driver)) = (mirror(), driven());
        let (descriptor, mut own) = (driver.as_raw_fd(), OwnLoop::new(driver, trigger));
        client.get(server.url("/")).send().wait().unwrap();
        client.shutdown(Duration::ZERO).unwrap();
        assert!(!own.round());
        assert_eq!(own.driver.prepare_to_sleep(), None);
        assert_eq!(own.driver.as_raw_fd(), descriptor);
        assert!(!is_readable(&own.driver));
    });
}

fn under_either_trigger(test: fn(EventFlags)) {
    for trigger in [EventFlags::empty(), EventFlags::ET] {
        bounded(move || test(trigger));
    }
}

struct OwnLoop {
    epoll: OwnedFd,
    driver: Driver,
}

impl OwnLoop {
    fn new(driver: Driver, trigger: EventFlags) -> Self {
        let epoll = epoll::create(CreateFlags::CLOEXEC).unwrap();
        epoll::add(&epoll, &driver, EventData::new_u64(0), EventFlags::IN | trigger).unwrap();
        Self { epoll, driver }
    }

    /// Sleeps for as long as the driver allows, and turns it.
    fn round(&mut self) -> bool {
        let limit = self.driver.prepare_to_sleep().map(|it| Timespec::try_from(it).unwrap());
        let mut events = Vec::with_capacity(1);
        epoll::wait(&self.epoll, rustix::buffer::spare_capacity(&mut events), limit.as_ref())
            .unwrap();
        self.driver.turn(NOW)
    }

    fn run_until(&mut self, is_done: impl Fn() -> bool) {
        while !is_done() {
            assert!(self.round());
        }
    }
}

/// Turns until none is due, and leaves the driver prepared to sleep. Returns its limit.
fn settle(driver: &mut Driver) -> Option<Duration> {
    loop {
        driver.turn(NOW);
        let limit = driver.prepare_to_sleep();
        if limit != NOW && !is_readable(driver) {
            return limit;
        }
    }
}

fn is_readable(driver: &Driver) -> bool {
    let mut watched = [PollFd::from_borrowed_fd(driver.as_fd(), PollFlags::IN)];
    poll(&mut watched, Some(&Timespec::default())).unwrap() > 0
}
