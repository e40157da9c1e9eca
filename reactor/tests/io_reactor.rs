//! An IO reactor on real sockets: reused slots, wake-ups and the budgets of a turn.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, unbounded};
use moorline_reactor::{
    Connected, Deadline, DialConfig, DialError, DialHandler, Dialer, Handler, Input, IoReactor,
    Order, Sender, SocketOptions, SystemResolver, Target, Token,
};

#[test]
fn a_late_message_cannot_reach_the_socket_that_took_over_the_slot() {
    let (reactor, [(old, mut old_peer), (new, mut new_peer)]) = (Reactor::start(), connect());
    let stale = reactor.run(|cx| cx.sockets.insert(old, Role::Named("old")).unwrap());
    reactor.run(move |cx| replace(cx, stale, new));

    assert!(reactor.run(move |cx| cx.sockets.get_mut(stale).is_none()));
    assert!(reactor.run(move |cx| cx.close(stale).is_none()));
    assert_eq!(old_peer.read(&mut [0]).unwrap(), 0);
    new_peer.write_all(b"still open").unwrap();
    assert_eq!(reactor.next_report(), "new read still open");
}

#[test]
fn an_event_in_hand_cannot_reach_the_socket_that_took_over_the_slot() {
    let (reactor, [(first, _first_peer), (old, mut old_peer), (new, _new_peer)]) =
        (Reactor::start(), connect());
    let old = reactor.run(|cx| cx.sockets.insert(old, Role::Named("old")).unwrap());
    reactor.run(move |cx| {
        // The next turn has an event for `old`, behind the call that replaces it.
        old_peer.write_all(b"for the old one").unwrap();
        let job = Box::new(move |cx: &mut Context| replace(cx, old, new));
        let first = cx.sockets.insert(first, Role::Once(Some(job))).unwrap();
        cx.schedule.requeue(first);
        cx.schedule.requeue(old);
    });
    assert_eq!(reactor.next_report(), "a closed socket was ready");
}

#[test]
fn a_closed_sockets_timer_does_not_fire_for_the_next_in_its_slot() {
    let (reactor, [(old, _old_peer), (new, _new_peer), (witness, _peer)]) =
        (Reactor::start(), connect());
    reactor.run(|cx| {
        let (old, now) = (cx.sockets.insert(old, Role::Named("old")).unwrap(), Instant::now());
        let witness = cx.sockets.insert(witness, Role::Named("witness")).unwrap();
        cx.schedule.timer_by(old, Some(now));
        cx.schedule.timer_by(witness, Some(now + Duration::from_millis(1)));
        replace(cx, old, new);
    });
    assert_eq!(reactor.next_report(), "witness timed out");
}

#[test]
fn the_end_of_a_stream_is_seen_when_it_shares_an_event_with_data() {
    let (reactor, [(socket, mut peer)]) = (Reactor::start(), connect());
    peer.write_all(b"last words").unwrap();
    drop(peer);
    reactor.run(|cx| cx.sockets.insert(socket, Role::Named("it")).unwrap());
    assert_eq!([reactor.next_report(), reactor.next_report()], ["it read last words", "it ended"]);
}

/// Each sender waits for its answer, so the reactor is always about to sleep when the next comes.
#[test]
fn every_message_wakes_a_reactor_that_has_nothing_else_to_do() {
    let reactor = Reactor::start();
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                (0..1_000).for_each(|round| assert_eq!(reactor.run(move |_| round), round))
            });
        }
    });
}

#[test]
fn messages_beyond_a_turns_budget_come_in_order_without_another_wake_up() {
    let (reactor, (numbers, received)) = (Reactor::start(), unbounded());
    let mailbox = reactor.mailbox.clone();
    reactor.run(move |_| {
        for (number, numbers) in std::iter::repeat_n(numbers, 2_000).enumerate() {
            mailbox.send(Box::new(move |_| numbers.send(number).unwrap()));
        }
    });
    assert!(std::iter::from_fn(|| received.recv_timeout(PATIENCE).ok()).eq(0..2_000));
}

#[test]
fn a_socket_that_is_always_ready_starves_no_timer_message_or_socket() {
    let (reactor, [(busy, _busy_peer), (other, mut other_peer)]) = (Reactor::start(), connect());
    reactor.run(|cx| cx.sockets.insert(busy, Role::Busy).unwrap());
    reactor.run(|cx| {
        let other = cx.sockets.insert(other, Role::Named("other")).unwrap();
        cx.schedule.timer_by(other, Some(Instant::now() + Duration::from_millis(5)));
    });
    assert_eq!(reactor.next_report(), "other timed out");
    other_peer.write_all(b"news").unwrap();
    assert_eq!(reactor.next_report(), "other read news");
}

#[test]
fn a_message_to_a_reactor_that_has_ended_is_dropped() {
    let (mailbox, cargo) = (Reactor::start().mailbox.clone(), Arc::new(()));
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
type Job = Box<dyn FnOnce(&mut Context) + Send>;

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
            Some((_, Role::Once(job))) => job.take().into_iter().for_each(|job| job(cx)),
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

struct Reactor {
    mailbox: Sender<Job>,
    reports: Receiver<String>,
    thread: Option<JoinHandle<()>>,
}

impl Reactor {
    fn start() -> Self {
        let ((reactor, mailbox), (reporter, reports)) = (IoReactor::new().unwrap(), unbounded());
        let thread = reactor.spawn(0, Duration::ZERO, || Reporter(reporter)).unwrap();
        Self { mailbox, reports, thread: Some(thread) }
    }

    #[track_caller]
    fn run<R: Send + 'static>(&self, job: impl FnOnce(&mut Context) -> R + Send + 'static) -> R {
        let (reply, result) = unbounded();
        self.mailbox.send(Box::new(move |cx| _ = reply.send(job(cx))));
        result.recv_timeout(PATIENCE).expect("the reactor did not run the job")
    }

    #[track_caller]
    fn next_report(&self) -> String {
        self.reports.recv_timeout(PATIENCE).expect("nothing happened")
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take().filter(|_| !thread::panicking()) {
            self.run(Context::stop);
            thread.join().unwrap();
        }
    }
}

/// Loopback connections: the end for a reactor, and its peer.
fn connect<const N: usize>() -> [(Connected, TcpStream); N] {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let ((dialer, orders), (deliver, sockets)) = (Dialer::new().unwrap(), unbounded());
    let config = DialConfig {
        resolver: Arc::new(SystemResolver),
        overrides: HashMap::new(),
        cache_time: Duration::ZERO,
        socket: SocketOptions::default(),
    };
    dialer.spawn(config, 1, Deliver(deliver)).unwrap();
    let pairs = std::array::from_fn(|_| {
        let target = Target::Tcp { host: "127.0.0.1".into(), port };
        let deadline = Deadline::new(Instant::now(), PATIENCE);
        orders.dial((), Order { target, deadline, needs_opening: false });
        let socket = sockets.recv_timeout(PATIENCE).expect("the dial did not end").unwrap();
        let (peer, _) = listener.accept().unwrap();
        peer.set_read_timeout(Some(PATIENCE)).unwrap();
        (socket, peer)
    });
    orders.stop();
    pairs
}

struct Deliver(crossbeam_channel::Sender<Result<Connected, DialError>>);

impl DialHandler for Deliver {
    type Id = ();

    fn handle_resolved(&mut self, (): (), _: Instant) {}

    fn handle_connected(&mut self, (): (), socket: Connected, _: usize) {
        _ = self.0.send(Ok(socket));
    }

    fn handle_failed(&mut self, (): (), error: DialError) {
        _ = self.0.send(Err(error));
    }

    fn handle_timer(&mut self, _: Instant) {}
}

const PATIENCE: Duration = Duration::from_secs(20);
