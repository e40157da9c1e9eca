//! The loop of the connecting reactor.

use std::hash::Hash;
use std::io;
use std::net::SocketAddr;
use std::task::Waker;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::dials::Dials;
use super::{DialConfig, DialHandler, Order, Outcome};
use crate::ThreadRole;
use crate::poller::{Poller, Sender};
use crate::timers::earliest;

/// The connecting reactor, with its mailbox and no thread yet.
#[derive(Debug)]
pub struct Dialer<Id> {
    poller: Poller<Message<Id>>,
    sender: Sender<Message<Id>>,
}

impl<Id: Copy + Eq + Hash + Send + 'static> Dialer<Id> {
    /// A connecting reactor, and the way to reach it.
    pub fn new() -> io::Result<(Self, DialSender<Id>)> {
        let (poller, sender) = Poller::new()?;
        Ok((Self { poller, sender: sender.clone() }, DialSender(sender)))
    }

    /// Starts the thread `moorline-dial`, which deals sockets out to `reactors` IO reactors.
    pub fn spawn(
        self,
        config: DialConfig,
        reactors: usize,
        handler: impl DialHandler<Id = Id>,
    ) -> io::Result<JoinHandle<()>> {
        let Self { poller, sender } = self;
        let wake = move || sender.send(Message::Answered);
        let spawner = config.spawner.clone();
        let dials = Dials::new(config, poller.registry().try_clone()?, reactors, handler, wake);
        spawner.spawn_aside(ThreadRole::Dial, || run(poller, dials))
    }
}

/// Reaches the connecting reactor from any thread, without blocking.
#[derive(Debug)]
pub struct DialSender<Id>(Sender<Message<Id>>);

impl<Id> DialSender<Id> {
    /// Orders a dial, which starts once the waker has been woken. It ends when a socket is open, with
    /// `handle_failed`, or by a cancel.
    #[must_use = "the connecting reactor may be asleep"]
    pub fn dial(&self, id: Id, order: Order) -> Waker {
        self.0.send_quietly(Message::Dial(id, order));
        self.0.waker()
    }

    /// Tells how the opening of the dial's socket to `peer` has ended.
    pub fn report(&self, id: Id, peer: Option<SocketAddr>, outcome: Outcome) {
        self.0.send(Message::Report(id, peer, outcome));
    }

    /// Tells that none of the addresses from a lookup of `host` worked, so that it is soon asked for
    /// again.
    pub fn doubt(&self, host: &str) {
        self.0.send(Message::Doubt(host.to_owned()));
    }

    /// Drops a dial and closes its sockets, with no call of the handler and no blame.
    pub fn cancel(&self, id: Id) {
        self.0.send(Message::Cancel(id));
    }

    /// Has [`DialHandler::handle_timer`] called once, at the earliest time asked for.
    pub fn timer_by(&self, time: Instant) {
        self.0.send(Message::Timer(time));
    }

    /// Ends the thread. Dials in flight are dropped without a word.
    pub fn stop(&self) {
        self.0.send(Message::Stop);
    }
}

#[derive(Debug)]
enum Message<Id> {
    Dial(Id, Order),
    Report(Id, Option<SocketAddr>, Outcome),
    Doubt(String),
    Cancel(Id),
    /// A lookup has ended. This only wakes the reactor.
    Answered,
    Timer(Instant),
    Stop,
}

fn run<H: DialHandler>(mut poller: Poller<Message<H::Id>>, mut dials: Dials<H>) {
    let mut handler_timer = None;
    loop {
        poller.wait(earliest([dials.next_timeout(), handler_timer]), Duration::ZERO, || false);

        // Answers come first, so that no dial times out with its answer at hand.
        dials.take_answers();
        // An event only makes a dial look at its sockets, so a stale one does no harm.
        let now = Instant::now();
        for (key, _) in poller.events() {
            dials.advance(key, now);
        }
        dials.handle_timeouts(WORK_PER_TURN, now);
        if handler_timer.take_if(|time| *time <= now).is_some() {
            dials.handler().handle_timer(Instant::now());
        }
        dials.handler().end_batch();

        for _ in 0..WORK_PER_TURN {
            match poller.next_message() {
                Some(Message::Dial(id, order)) => dials.begin(id, order),
                Some(Message::Report(id, peer, outcome)) => dials.handle_report(id, peer, outcome),
                Some(Message::Doubt(host)) => dials.doubt(&host),
                Some(Message::Cancel(id)) => dials.cancel(id),
                Some(Message::Answered) => dials.take_answers(),
                Some(Message::Timer(time)) => {
                    handler_timer = earliest([handler_timer, Some(time)]);
                }
                Some(Message::Stop) => return,
                None => break,
            }
        }
        dials.handler().end_batch();
    }
}

/// Starting a dial takes several system calls, and the handler's timer must stay on time.
const WORK_PER_TURN: usize = 64;
