//! Checks the client's own completion and signalling code under every interleaving that loom finds.
//!
//! `oneshot`, `signals` and the pool are the real ones. `Engine` stands for the code that joins them,
//! whose sockets and channels loom cannot see. Its methods are named after the real ones, and take
//! the same steps under the same locks.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use loom::model;
use loom::sync::Condvar;
use loom::thread::{self, JoinHandle};
use moorline_pool::{
    Action, CloseReason, ConnectionId, Demand, Entry, Grant, Home, IdleTerms, Leased, Limits, Pool,
    ReuseOrder, Types, WaiterId,
};

use crate::signals::{Place, Signal, Signals};
use crate::sync::Mutex;

#[path = "../src/sync/oneshot.rs"]
mod oneshot;
#[path = "../src/engine/signals.rs"]
mod signals;

mod sync {
    /// loom's mutex, with parking_lot's `lock`.
    #[derive(Default)]
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

/// A lost wake-up leaves the waiter asleep for ever, which loom reports as a deadlock.
#[test]
fn a_result_wakes_whoever_polled_last() {
    for earlier_polls in 0..3 {
        model(move || {
            let (sender, receiver) = oneshot::channel();
            thread::spawn(move || sender.send(7));
            let early =
                (0..earlier_polls).map(|_| receiver.poll(Waker::noop())).find(Poll::is_ready);
            let mut polled = early.unwrap_or(Poll::Pending);
            while polled.is_pending() {
                let bell = Arc::new(Bell::default());
                polled = receiver.poll(&bell.clone().into());
                if polled.is_pending() {
                    bell.wait();
                }
            }
            assert_eq!(polled, Poll::Ready(7));
            assert_eq!(receiver.poll(Waker::noop()), Poll::Pending);
        });
    }
}

/// The result may be a lease or a body, which holds a connection until it is dropped.
#[test]
fn a_result_that_nobody_takes_is_dropped_with_its_waker() {
    model(|| {
        let (value, bell) = (Arc::new(()), Arc::new(Bell::default()));
        let ((sender, receiver), sent) = (oneshot::channel(), value.clone());
        let reactor = thread::spawn(move || sender.send(sent));
        drop(receiver.poll(&bell.clone().into()));
        drop(receiver);
        reactor.join().unwrap();
        assert_eq!((Arc::strong_count(&value), Arc::strong_count(&bell)), (1, 1));
    });
}

#[test]
fn a_cancel_a_grant_and_a_timeout_complete_a_request_once() {
    let ends = outcomes(|| {
        let engine = Engine::with_request_queued();
        engine.race(&[
            |engine| engine.raise(Signal::Cancel),
            |engine| engine.release(0),
            Engine::handle_pool_timer,
        ])
    });
    assert_eq!(
        ends,
        [End::CancelledInQueue, End::CancelledAtGrant, End::CancelledInUse, End::TimedOut]
    );
}

#[test]
fn a_cancel_follows_a_request_to_another_connection() {
    let ends = outcomes(|| {
        let engine = Engine::with_request_on(0);
        engine.race(&[
            |engine| engine.raise(Signal::Cancel),
            |engine| engine.break_off(0),
            |engine| engine.release(1),
        ])
    });
    assert_eq!(ends, [End::CancelledInQueue, End::CancelledAtGrant, End::CancelledInUse]);
}

/// The wake-up makes the first connection look told, and the timeout may take the request anywhere
/// on its way.
#[test]
fn a_cancel_behind_a_wake_up_meets_a_move_and_a_timeout() {
    let ends = outcomes(|| {
        let engine = Engine::with_request_on(0);
        engine.race(&[
            |engine| [Signal::Wake, Signal::Cancel].into_iter().for_each(|it| engine.raise(it)),
            |engine| {
                engine.break_off(0);
                engine.release(1);
            },
            Engine::handle_pool_timer,
        ])
    });
    assert_eq!(
        ends,
        [End::CancelledInQueue, End::CancelledAtGrant, End::CancelledInUse, End::TimedOut]
    );
}

#[test]
fn a_request_that_a_cancel_finds_unsent_is_never_written() {
    let verdicts = outcomes(|| {
        let engine = Engine::with_request_queued();
        let reactor = engine.spawn(|engine| engine.release(0));
        engine.raise(Signal::Cancel);
        let may_be_sent = engine.signals.reached_a_connection();
        reactor.join().unwrap();
        assert_eq!(may_be_sent, engine.finish() == End::CancelledInUse);
        may_be_sent
    });
    assert_eq!(verdicts, [false, true]);
}

#[test]
fn a_resume_is_not_lost_behind_a_wake_up_or_a_move() {
    let ends = outcomes(|| {
        let engine = Engine::with_request_on(0);
        let source = engine.spawn(|engine| engine.raise(Signal::Wake));
        engine.break_off(0);
        engine.release(1);
        // Only now has the consumer paused, so only now can it be resumed.
        let reader = engine.spawn(|engine| engine.raise(Signal::Resume));
        engine.turn(1);
        [source, reader].into_iter().for_each(|thread| thread.join().unwrap());
        engine.finish()
    });
    assert_eq!(ends, [End::Resumed]);
}

/// One request, and two reactors with a connection each. The request's consumer is paused from the
/// start, so it ends only if a signal or the pool's timer reaches it.
struct Engine {
    pool: Mutex<Pool<PoolTypes>>,
    reactors: [Reactor; 2],
    signals: Signals<WaiterId, usize>,
    start: Instant,
    /// This and `Reactor::request` have std's mutex, since they add no interleaving of interest.
    ends: std::sync::Mutex<Vec<End>>,
}

struct Reactor {
    mailbox: Mutex<VecDeque<Mail>>,
    connection: ConnectionId,
    request: std::sync::Mutex<Option<Request>>,
}

#[derive(Debug)]
struct Request;

enum Mail {
    Grant(Request),
    Poke,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    CancelledInQueue,
    CancelledAtGrant,
    CancelledInUse,
    TimedOut,
    Resumed,
}

#[derive(Debug)]
struct PoolTypes;

impl Types for PoolTypes {
    type Route = ();
    type Tag = ();
    type Waiter = Request;
    type Handle = ();
    type Error = ();
}

type Actions = Vec<Action<PoolTypes>>;

/// Scenes.
impl Engine {
    /// Both connections are leased to others.
    fn with_request_queued() -> Arc<Self> {
        let limits = Limits { max_total: 2, max_per_route: 2, max_pending: 2 };
        let (mut pool, start) = (Pool::new(limits, ReuseOrder::default()), Instant::now());
        let reactors = [0, 1].map(|owner| {
            let mut actions = Vec::new();
            pool.lease(&(), demand(Entry::New, start), Request, start, &mut actions);
            let Some(&Action::Dial(connection, ())) = actions.first() else { panic!("no dial") };
            let (home, never) = (Home { owner, handle: () }, Duration::MAX);
            pool.handle_dialed(connection, home, never, never, start, &mut actions);
            Reactor { mailbox: Mutex::default(), connection, request: None.into() }
        });
        let (pool, signals, ends) = (Mutex::new(pool), Signals::new(), Vec::new().into());
        let engine = Arc::new(Self { pool, reactors, signals, start, ends });
        engine.enter(Request, Entry::New);
        engine
    }

    fn with_request_on(reactor: usize) -> Arc<Self> {
        let engine = Self::with_request_queued();
        engine.release(reactor);
        engine
    }

    fn spawn(self: &Arc<Self>, work: fn(&Self)) -> JoinHandle<()> {
        let engine = self.clone();
        thread::spawn(move || work(&engine))
    }

    /// Runs each on a thread of its own. Only one of them may act as each reactor.
    fn race(self: &Arc<Self>, racers: &[fn(&Self)]) -> End {
        let threads = Vec::from_iter(racers[1..].iter().map(|&work| self.spawn(work)));
        racers[0](self);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        self.finish()
    }

    /// Delivers the remaining mail, and returns the request's one end.
    fn finish(&self) -> End {
        (0..self.reactors.len()).for_each(|reactor| self.turn(reactor));
        assert_eq!(self.pool.lock().stats(self.start).pending, 0, "the request still waits");
        match self.ends.lock().unwrap()[..] {
            [end] => end,
            ref ends => panic!("the request must end once, and its ends are {ends:?}"),
        }
    }
}

/// What any thread does: `handle.rs` and `leasing.rs`.
impl Engine {
    fn raise(&self, signal: Signal) {
        match self.signals.raise(signal) {
            Some(Place::Queued(id)) => self.withdraw(id),
            Some(Place::On(reactor)) => self.post(reactor, Mail::Poke),
            None => {}
        }
    }

    fn enter(&self, request: Request, entry: Entry) {
        let (leased, is_wanted) = self.transact(|pool, actions| {
            let leased = pool.lease(&(), demand(entry, self.start), request, self.start, actions);
            let is_wanted = match leased {
                Leased::Queued(id) => {
                    pool.waiter(id).is_none() || self.signals.move_to(Place::Queued(id))
                }
                _ => true,
            };
            (leased, is_wanted)
        });
        match leased {
            Leased::Granted(grant, request) => self.grant(grant, request),
            Leased::Queued(id) if !is_wanted => self.withdraw(id),
            Leased::Queued(_) => {}
            Leased::Refused(refusal, _) => panic!("{refusal:?}"),
        }
    }

    fn withdraw(&self, id: WaiterId) {
        if let Some(request) = self.transact(|pool, actions| pool.cancel(id, self.start, actions)) {
            self.complete(request, End::CancelledInQueue);
        }
    }

    fn handle_pool_timer(&self) {
        self.transact(|pool, actions| pool.handle_timeout(self.start + TIMEOUT, actions));
    }

    fn transact<R>(&self, change: impl FnOnce(&mut Pool<PoolTypes>, &mut Actions) -> R) -> R {
        let mut actions = Vec::new();
        let result = change(&mut self.pool.lock(), &mut actions);
        for action in actions {
            match action {
                Action::Grant(grant, request) => self.grant(grant, request),
                Action::Fail(_, request) => self.complete(request, End::TimedOut),
                _ => {}
            }
        }
        result
    }

    fn grant(&self, grant: Grant<()>, request: Request) {
        self.post(grant.home.owner, Mail::Grant(request));
    }

    fn post(&self, reactor: usize, mail: Mail) {
        self.reactors[reactor].mailbox.lock().push_back(mail);
    }

    fn complete(&self, _: Request, end: End) {
        self.ends.lock().unwrap().push(end);
    }
}

/// What a reactor does: `connection.rs`.
impl Engine {
    fn turn(&self, reactor: usize) {
        let mail = std::mem::take(&mut *self.reactors[reactor].mailbox.lock());
        for mail in mail {
            match mail {
                Mail::Grant(request) => self.take_grant(reactor, request),
                Mail::Poke => self.poke(reactor),
            }
        }
    }

    fn take_grant(&self, reactor: usize, request: Request) {
        match self.signals.move_to(Place::On(reactor)) {
            true => *self.reactors[reactor].request.lock().unwrap() = Some(request),
            false => self.complete(request, End::CancelledAtGrant),
        }
    }

    fn poke(&self, reactor: usize) {
        let Some(request) = self.take_request(reactor) else { return };
        match self.signals.take() {
            raised if raised.cancel => self.complete(request, End::CancelledInUse),
            raised if raised.resume => self.complete(request, End::Resumed),
            _ => *self.reactors[reactor].request.lock().unwrap() = Some(request),
        }
    }

    /// The other user of the connection is done with it.
    fn release(&self, reactor: usize) {
        let id = self.reactors[reactor].connection;
        let terms = IdleTerms { life: Duration::MAX, nearly_spent: false };
        self.transact(|pool, actions| pool.release(id, terms, self.start, actions));
        self.turn(reactor);
    }

    /// The connection dies before the request is written. Its replacement never opens.
    fn break_off(&self, reactor: usize) {
        self.turn(reactor);
        let (id, reason) = (self.reactors[reactor].connection, CloseReason::FoundDead);
        self.transact(|pool, actions| pool.remove(id, reason, self.start, actions));
        if let Some(request) = self.take_request(reactor) {
            self.enter(request, Entry::Again);
        }
    }

    fn take_request(&self, reactor: usize) -> Option<Request> {
        self.reactors[reactor].request.lock().unwrap().take()
    }
}

/// It has a deadline, because a lease timeout does not run out during a dial.
fn demand(entry: Entry, start: Instant) -> Demand<()> {
    let (lease_timeout, deadline) = (Duration::MAX, Some(start + TIMEOUT));
    Demand { tag: None, near: None, entry, lease_timeout, deadline }
}

/// A waker that a thread can sleep on.
#[derive(Default)]
struct Bell {
    is_rung: Mutex<bool>,
    rung: Condvar,
}

impl Bell {
    fn wait(&self) {
        let mut is_rung = self.is_rung.lock();
        while !*is_rung {
            is_rung = self.rung.wait(is_rung).unwrap();
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        *self.is_rung.lock() = true;
        self.rung.notify_one();
    }
}

/// The distinct results of `scene` over all interleavings, in order. Asserting them shows that each
/// racer does win sometimes.
fn outcomes<T: Ord + Send + 'static>(scene: fn() -> T) -> Vec<T> {
    let seen = Arc::new(std::sync::Mutex::new(BTreeSet::new()));
    let record = seen.clone();
    model(move || {
        let outcome = scene();
        record.lock().unwrap().insert(outcome);
    });
    std::mem::take(&mut *seen.lock().unwrap()).into_iter().collect()
}

const TIMEOUT: Duration = Duration::from_secs(1);
