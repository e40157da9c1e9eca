//! A cancel against a grant, a timeout and a move to another connection.
//!
//! Entering the pool, withdrawing from it and the signals are the real code. The mailboxes and
//! sockets around them are stand-ins, since loom cannot see into a channel or a `Poll`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use loom::thread::{self, JoinHandle};
use moorline_pool::{
    Action, CloseReason, Demand, Entry, Grant, Home, IdleTerms, Limits, Opened, Pool, ReuseOrder,
    Types, WaiterId,
};

use crate::outcomes;
use crate::shared_pool::{Driver, SharedPool};
use crate::signals::{Place, Signal, Signals};
use crate::sync::Mutex;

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

/// No grant or timeout follows here, which would find a cancel that the queue had missed.
#[test]
fn a_request_that_is_cancelled_on_its_way_back_to_the_queue_does_not_wait_there() {
    let ends = outcomes(|| {
        let engine = Engine::with_request_on(0);
        engine.race(&[|engine| engine.raise(Signal::Cancel), |engine| engine.break_off(0)])
    });
    assert_eq!(ends, [End::CancelledInQueue, End::CancelledInUse]);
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
        let is_unsent = engine.cancel_if_unsent();
        reactor.join().unwrap();
        engine.end_after_verdict(is_unsent, 0)
    });
    assert_eq!(verdicts, [End::CancelledInQueue, End::CancelledAtGrant, End::Resumed]);
}

#[test]
fn a_request_that_a_dead_connection_gives_back_is_unsent_until_it_has_another() {
    let verdicts = outcomes(|| {
        let engine = Engine::with_request_on(0);
        let reactors = engine.spawn(|engine| {
            engine.break_off(0);
            engine.release(1);
        });
        let is_unsent = engine.cancel_if_unsent();
        reactors.join().unwrap();
        engine.end_after_verdict(is_unsent, 1)
    });
    assert_eq!(verdicts, [End::CancelledInQueue, End::CancelledAtGrant, End::Resumed]);
}

/// The request waits in the line of an explicit lease, where it has a place and is not committed.
#[test]
fn a_request_in_line_is_either_unsent_or_begun_and_unharmed() {
    let verdicts = outcomes(|| {
        let signals = Arc::new(Signals::<(), ()>::new());
        let held = signals.clone();
        let reactor = thread::spawn(move || held.move_to(Place::On(())) && held.commit_to(()));
        let is_unsent = signals.cancel_if_unsent().is_ok();
        let is_begun = reactor.join().unwrap();
        (is_unsent, is_begun, signals.take().cancel)
    });
    assert_eq!(verdicts, [(false, true, false), (true, false, true)]);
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
    pool: SharedPool<PoolTypes>,
    reactors: [Reactor; 2],
    signals: Signals<WaiterId, usize>,
    start: Instant,
    /// This and `Reactor::request` have std's mutex, since they add no interleaving of interest.
    ends: std::sync::Mutex<Vec<End>>,
}

struct Reactor {
    mailbox: Mutex<VecDeque<Mail>>,
    /// The other user's.
    grant: Grant<()>,
    request: std::sync::Mutex<Option<Request>>,
}

#[derive(Debug)]
struct Request;

enum Mail {
    Grant(Request),
    Signal,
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
        // Without optimisation, the pool's copies on their way into the `Arc` overflow loom's stack.
        let setup = thread::Builder::new().stack_size(SETUP_STACK).spawn(Self::set_up);
        setup.unwrap().join().unwrap()
    }

    fn set_up() -> Arc<Self> {
        let limits = Limits { max_total: 2, max_per_route: 2, max_pending: 2 };
        let (mut pool, start) = (Pool::new(limits, ReuseOrder::default()), Instant::now());
        let reactors = [0, 1].map(|owner| {
            let mut actions = Vec::new();
            pool.lease(&(), demand(Entry::New, start), Request, start, &mut actions);
            let Some(&Action::Dial(connection, (), _)) = actions.first() else { panic!("no dial") };
            let (home, never) = (Home { owner, handle: () }, Duration::MAX);
            let opened = Opened { home, capacity: 1, width: 1, ttl: never, idle_life: never };
            pool.handle_dialed(connection, opened, start, &mut actions);
            let granted =
                |action| if let Action::Grant(grant, _) = action { Some(grant) } else { None };
            let grant = actions.into_iter().find_map(granted).expect("no grant");
            Reactor { mailbox: Mutex::default(), grant, request: None.into() }
        });
        let (pool, signals, ends) = (SharedPool::new(pool), Signals::new(), Vec::new().into());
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

    /// A request that was found unsent must be on no wire. Any other must be on that of `reactor`
    /// with no cancel, which a resume shows.
    fn end_after_verdict(&self, is_unsent: bool, reactor: usize) -> End {
        assert_eq!(is_unsent, self.reactors[reactor].request.lock().unwrap().is_none());
        self.raise(Signal::Resume);
        let end = self.finish();
        assert_eq!(is_unsent, end != End::Resumed);
        end
    }

    /// Delivers the remaining mail, and returns the request's one end.
    fn finish(&self) -> End {
        (0..self.reactors.len()).for_each(|reactor| self.turn(reactor));
        assert_eq!(
            self.pool.read(|pool| pool.stats(self.start)).pending,
            0,
            "the request still waits"
        );
        match self.ends.lock().unwrap()[..] {
            [end] => end,
            ref ends => panic!("the request must end once, and its ends are {ends:?}"),
        }
    }
}

/// What any thread does.
impl Engine {
    fn raise(&self, signal: Signal) {
        self.tell(self.signals.raise(signal));
    }

    fn cancel_if_unsent(&self) -> bool {
        self.signals.cancel_if_unsent().map(|place| self.tell(place)).is_ok()
    }

    fn tell(&self, place: Option<Place<WaiterId, usize>>) {
        match place {
            Some(Place::Queued(id)) => self.pool.withdraw(self, id, self.start),
            Some(Place::On(reactor)) => self.post(reactor, Mail::Signal),
            None => {}
        }
    }

    fn enter(&self, request: Request, entry: Entry) {
        let demand = demand(entry, self.start);
        let lease = |pool: &mut Pool<_>, actions: &mut _| {
            pool.lease(&(), demand, request, self.start, actions)
        };
        self.pool.enter(self, self.start, lease).unwrap();
    }

    fn handle_pool_timer(&self) {
        self.pool.change(self, |pool, actions| pool.handle_timeout(self.start + TIMEOUT, actions));
    }

    fn post(&self, reactor: usize, mail: Mail) {
        self.reactors[reactor].mailbox.lock().push_back(mail);
    }

    fn complete(&self, _: Request, end: End) {
        self.ends.lock().unwrap().push(end);
    }
}

impl Driver<PoolTypes> for Engine {
    fn perform_after<R>(&self, decide: impl FnOnce(&mut Actions) -> R) -> R {
        let mut actions = Vec::new();
        let result = decide(&mut actions);
        for action in actions {
            match action {
                Action::Grant(grant, request) => self.handle_granted(grant, request),
                Action::Fail(_, request) => self.complete(request, End::TimedOut),
                _ => {}
            }
        }
        result
    }

    fn note_queued(&self, _: &Request, id: WaiterId) -> bool {
        self.signals.move_to(Place::Queued(id))
    }

    fn handle_granted(&self, grant: Grant<()>, request: Request) {
        self.post(grant.home.owner, Mail::Grant(request));
    }

    fn handle_withdrawn(&self, request: Request) {
        self.complete(request, End::CancelledInQueue);
    }
}

/// What a reactor does.
impl Engine {
    fn turn(&self, reactor: usize) {
        let mail = std::mem::take(&mut *self.reactors[reactor].mailbox.lock());
        for mail in mail {
            match mail {
                Mail::Grant(request) => self.take_grant(reactor, request),
                Mail::Signal => self.handle_signal(reactor),
            }
        }
    }

    fn take_grant(&self, reactor: usize, request: Request) {
        match self.signals.commit_to(reactor) {
            true => *self.reactors[reactor].request.lock().unwrap() = Some(request),
            false => self.complete(request, End::CancelledAtGrant),
        }
    }

    fn handle_signal(&self, reactor: usize) {
        let Some(request) = self.take_request(reactor) else { return };
        match self.signals.take() {
            raised if raised.cancel => self.complete(request, End::CancelledInUse),
            raised if raised.resume => self.complete(request, End::Resumed),
            _ => *self.reactors[reactor].request.lock().unwrap() = Some(request),
        }
    }

    /// The other user of the connection is done with it.
    fn release(&self, reactor: usize) {
        let id = self.reactors[reactor].grant.lease;
        let terms = IdleTerms { life: Duration::MAX, nearly_spent: false };
        self.pool.change(self, |pool, actions| pool.release(id, terms, self.start, actions));
        self.turn(reactor);
    }

    /// The connection dies before the request is written. Its replacement never opens.
    fn break_off(&self, reactor: usize) {
        self.turn(reactor);
        let (id, reason) = (self.reactors[reactor].grant.connection, CloseReason::FoundDead);
        self.pool.change(self, |pool, actions| pool.remove(id, reason, self.start, actions));
        if let Some(request) = self.take_request(reactor) {
            self.signals.set_committed(false);
            self.enter(request, Entry::Requeue);
        }
    }

    fn take_request(&self, reactor: usize) -> Option<Request> {
        self.reactors[reactor].request.lock().unwrap().take()
    }
}

/// It has a deadline, because a lease timeout does not run out during a dial.
fn demand(entry: Entry, start: Instant) -> Demand<()> {
    let (lease_timeout, deadline) = (Duration::MAX, Some(start + TIMEOUT));
    Demand {
        tag: None,
        avoid: None,
        earns_budget: false,
        near: None,
        entry,
        exclusive: false,
        lease_timeout,
        deadline,
    }
}

const SETUP_STACK: usize = 1 << 15;
const TIMEOUT: Duration = Duration::from_secs(1);
