//! An IO reactor on real sockets, turned by hand: reused slots, wake-ups and the budgets of a turn.

mod kit;

use std::io::{Read, Write};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, unbounded};
use moorline_reactor::{Connected, Handler, Input, IoReactor, Reactor, Sender, Token};

use crate::kit::{PATIENCE, connect};

#[test]
fn a_late_message_cannot_reach_the_socket_that_took_over_the_slot() {
    let (mut rig, [(old, mut old_peer), (new, mut new_peer)]) = (Rig::new(), connect());
    let stale = rig.run(|cx| cx.sockets.insert(old, Role::Named("old")).unwrap());
    rig.run(move |cx| replace(cx, stale, new));

    assert!(rig.run(move |cx| cx.sockets.get_mut(stale).is_none()));
    assert!(rig.run(move |cx| cx.close(stale).is_none()));
    assert_eq!(old_peer.read(&mut [0]).unwrap(), 0);
    new_peer.write_all(b"still open").unwrap();
    assert_eq!(rig.next_report(), "new read still open");
}

#[test]
fn an_event_in_hand_cannot_reach_the_socket_that_took_over_the_slot() {
    let (mut rig, [(first, _first_peer), (old, mut old_peer), (new, _new_peer)]) =
        (Rig::new(), connect());
    let old = rig.run(|cx| cx.sockets.insert(old, Role::Named("old")).unwrap());
    rig.run(move |cx| {
        // The next turn has an event for `old`, behind the call that replaces it.
        old_peer.write_all(b"for the old one").unwrap();
        let job = Box::new(move |cx: &mut Context| replace(cx, old, new));
        let first = cx.sockets.insert(first, Role::Once(Some(job))).unwrap();
        cx.schedule.requeue(first);
        cx.schedule.requeue(old);
    });
    assert_eq!(rig.next_report(), "a closed socket was ready");
}

#[test]
fn a_closed_sockets_timer_does_not_fire_for_the_next_in_its_slot() {
    let (mut rig, [(old, _old_peer), (new, _new_peer), (witness, _peer)]) = (Rig::new(), connect());
    rig.run(|cx| {
        let (old, now) = (cx.sockets.insert(old, Role::Named("old")).unwrap(), Instant::now());
        let witness = cx.sockets.insert(witness, Role::Named("witness")).unwrap();
        cx.schedule.timer_by(old, Some(now));
        cx.schedule.timer_by(witness, Some(now + Duration::from_millis(1)));
        replace(cx, old, new);
    });
    assert_eq!(rig.next_report(), "witness timed out");
}

#[test]
fn the_end_of_a_stream_is_seen_when_it_shares_an_event_with_data() {
    let (mut rig, [(socket, mut peer)]) = (Rig::new(), connect());
    peer.write_all(b"last words").unwrap();
    drop(peer);
    rig.run(|cx| cx.sockets.insert(socket, Role::Named("it")).unwrap());
    assert_eq!([rig.next_report(), rig.next_report()], ["it read last words", "it ended"]);
}

/// Each sender waits for its answer, so the reactor is always about to sleep when the next comes.
#[test]
fn every_message_wakes_a_reactor_that_has_nothing_else_to_do() {
    let Rig { mut reactor, mailbox, .. } = Rig::new();
    let send = || {
        for round in 0..1_000 {
            let (reply, result) = unbounded();
            mailbox.send(Box::new(move |_| reply.send(round).unwrap()));
            assert_eq!(result.recv_timeout(PATIENCE), Ok(round));
        }
    };
    thread::scope(|scope| {
        let senders = [scope.spawn(send), scope.spawn(send)];
        scope.spawn(|| {
            let results = senders.map(|sender| sender.join());
            mailbox.send(Box::new(Context::stop));
            assert!(results.iter().all(Result::is_ok));
        });
        // The limit ends the test if even the stop wakes nothing, and is beyond the senders' own.
        while reactor.turn(Some(2 * PATIENCE)) {}
    });
}

#[test]
fn messages_beyond_a_turns_budget_come_in_order_without_another_wake_up() {
    let (mut rig, (numbers, received)) = (Rig::new(), unbounded());
    for (number, numbers) in std::iter::repeat_n(numbers, 2_000).enumerate() {
        rig.mailbox.send(Box::new(move |_| numbers.send(number).unwrap()));
    }
    rig.turn_without_sleeping();
    assert!((1..2_000).contains(&received.len()));
    while received.len() < 2_000 {
        rig.turn_without_sleeping();
    }
    assert!(received.try_iter().eq(0..2_000));
}

#[test]
fn a_turn_with_nothing_to_do_lasts_for_its_timeout_and_not_until_a_later_timer() {
    for busy_poll in [Duration::ZERO, 2 * PATIENCE] {
        let (mut rig, [(socket, _peer)]) = (Rig::with_busy_poll(busy_poll), connect());
        rig.run(|cx| {
            let token = cx.sockets.insert(socket, Role::Named("it")).unwrap();
            cx.schedule.timer_by(token, Some(Instant::now() + PATIENCE));
        });
        // This turn takes the new socket's first event.
        assert!(rig.reactor.turn(Some(Duration::ZERO)));

        for timeout in [Duration::ZERO, Duration::from_millis(5)] {
            let start = Instant::now();
            assert!(rig.reactor.turn(Some(timeout)));
            assert!(start.elapsed() >= timeout);
            assert!(rig.reports.is_empty());
        }
    }
}

#[test]
fn a_timer_ends_a_turn_that_has_no_limit() {
    for timeout in [None, Some(Duration::MAX)] {
        let (mut rig, [(socket, _peer)]) = (Rig::new(), connect());
        rig.run(|cx| {
            let token = cx.sockets.insert(socket, Role::Named("it")).unwrap();
            cx.schedule.timer_by(token, Some(Instant::now() + Duration::from_millis(5)));
        });
        while rig.reports.is_empty() {
            assert!(rig.reactor.turn(timeout));
        }
        assert_eq!(rig.next_report(), "it timed out");
    }
}

#[test]
fn a_stopped_reactor_does_nothing_more() {
    let (mut rig, (reply, replies)) = (Rig::new(), unbounded());
    rig.mailbox.send(Box::new(Context::stop));
    assert!(!rig.reactor.turn(None));
    rig.mailbox.send(Box::new(move |_| reply.send(()).unwrap()));
    assert!(!rig.reactor.turn(None));
    assert!(replies.is_empty());
}

#[test]
fn a_socket_that_is_always_ready_starves_no_timer_message_or_socket() {
    let (mut rig, [(busy, _busy_peer), (other, mut other_peer)]) = (Rig::new(), connect());
    rig.run(|cx| cx.sockets.insert(busy, Role::Busy).unwrap());
    rig.run(|cx| {
        let other = cx.sockets.insert(other, Role::Named("other")).unwrap();
        cx.schedule.timer_by(other, Some(Instant::now() + Duration::from_millis(5)));
    });
    assert_eq!(rig.next_report(), "other timed out");
    other_peer.write_all(b"news").unwrap();
    assert_eq!(rig.next_report(), "other read news");
}

#[test]
fn a_message_to_a_reactor_that_has_ended_is_dropped() {
    let (mailbox, cargo) = (Rig::new().mailbox.clone(), Arc::new(()));
    let sent = cargo.clone();
    mailbox.send(Box::new(move |_| drop(sent)));
    assert_eq!(Arc::strong_count(&cargo), 1);
}

/// Closes `old`, and puts `new` in the slot that this frees.
fn replace(cx: &mut Context, old: Token, new: Connected) {
    assert!(cx.close(old).is_some());
    cx.sockets.insert(new, Role::Named("new")).unwrap();
}

type Context = moorline_reactor::Context<Role>;
type Job = kit::Job<Role>;

/// What a socket does when it is ready.
enum Role {
    /// It reports what it reads.
    Named(&'static str),
    Once(Option<Job>),
    /// It asks for another turn.
    Busy,
}

/// Runs the jobs that it is sent, and reports what happens to its sockets.
struct Reporter(crossbeam_channel::Sender<String>);

impl Handler for Reporter {
    type Message = Job;
    type State = Role;

    fn handle_ready(&mut self, cx: &mut Context, token: Token) {
        match cx.sockets.get_mut(token) {
            None => _ = self.0.send("a closed socket was ready".into()),
            Some((_, Role::Busy)) => cx.schedule.requeue(token),
            Some((_, Role::Once(job))) => {
                if let Some(job) = job.take() {
                    job(cx);
                }
            }
            Some((transport, Role::Named(name))) => {
                while transport.is_readable() {
                    match transport.read(&mut cx.buffer).unwrap() {
                        Input::Bytes([]) => {}
                        Input::Bytes(bytes) => {
                            _ = self.0.send(format!("{name} read {}", bytes.escape_ascii()));
                        }
                        Input::End => {
                            _ = self.0.send(format!("{name} ended"));
                            break;
                        }
                    }
                }
            }
        }
    }

    fn handle_timer(&mut self, cx: &mut Context, token: Token, _: Instant) {
        if let Some((_, Role::Named(name))) = cx.sockets.get_mut(token) {
            _ = self.0.send(format!("{name} timed out"));
        }
    }

    fn handle_message(&mut self, cx: &mut Context, job: Job) {
        job(cx);
    }

    fn end_turn(&mut self, _: &mut Context) -> bool {
        false
    }
}

struct Rig {
    reactor: Reactor<Reporter>,
    mailbox: Sender<Job>,
    reports: Receiver<String>,
}

impl Rig {
    fn new() -> Self {
        Self::with_busy_poll(Duration::ZERO)
    }

    fn with_busy_poll(busy_poll: Duration) -> Self {
        let (reactor, mailbox) = IoReactor::new().unwrap();
        let (reporter, reports) = unbounded();
        Self { reactor: reactor.with_handler(Reporter(reporter), busy_poll), mailbox, reports }
    }

    #[track_caller]
    fn run<R: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut Context) -> R + Send + 'static,
    ) -> R {
        kit::run(&mut self.reactor, &self.mailbox, job)
    }

    #[track_caller]
    fn turn_without_sleeping(&mut self) {
        let start = Instant::now();
        self.reactor.turn(Some(PATIENCE));
        assert!(start.elapsed() < PATIENCE, "the reactor slept with work to do");
    }

    #[track_caller]
    fn next_report(&mut self) -> String {
        let start = Instant::now();
        while self.reports.is_empty() {
            self.reactor.turn(Some(PATIENCE));
            assert!(start.elapsed() < PATIENCE, "nothing happened");
        }
        self.reports.try_recv().unwrap()
    }
}
