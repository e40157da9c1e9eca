//! The loop of the connecting reactor.

use std::collections::HashMap;
use std::hash::Hash;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use slab::Slab;
use socket2::SockAddr;

use super::addresses::AddressBook;
use super::lookups::{Answer, Lookups};
use super::race::{Race, Track};
use super::{Connected, DialConfig, DialError, DialHandler, SocketOptions, Target};
use crate::poller::{Poller, Sender};
use crate::timers::Timers;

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
        let book = AddressBook::new(&config);
        let reply = move |host, answer| sender.send(Message::Answer(host, answer));
        let running = Running {
            poller,
            handler,
            dials: Slab::new(),
            keys: HashMap::new(),
            timers: Timers::default(),
            handler_timer: None,
            lookups: Lookups::new(config.resolver, reply),
            book,
            options: config.socket,
            reactors,
            next_reactor: 0,
        };
        thread::Builder::new().name("moorline-dial".into()).spawn(|| running.run())
    }
}

/// Reaches the connecting reactor from any thread, without blocking.
#[derive(Debug)]
pub struct DialSender<Id>(Sender<Message<Id>>);

impl<Id> DialSender<Id> {
    /// Starts a dial. It ends in one call of `handle_connected` or `handle_failed`.
    pub fn dial(&self, id: Id, target: Target, deadline: Option<Instant>) {
        self.0.send(Message::Dial(Dial { id, target, deadline, race: None }));
    }

    /// Drops a dial and closes its sockets, with no call of the handler and no blame.
    pub fn cancel(&self, id: Id) {
        self.0.send(Message::Cancel(id));
    }

    /// Has [`DialHandler::handle_timer`] called once, at the earliest time asked for.
    pub fn timer_by(&self, time: Instant) {
        self.0.send(Message::Timer(time));
    }

    /// Has this address tried last for a while, as if a connect to it had failed.
    pub fn avoid(&self, peer: SocketAddr) {
        self.0.send(Message::Avoid(peer));
    }

    /// Ends the thread. Dials in flight are dropped without a word.
    pub fn stop(&self) {
        self.0.send(Message::Stop);
    }
}

#[derive(Debug)]
enum Message<Id> {
    Dial(Dial<Id>),
    Cancel(Id),
    Answer(String, Answer),
    Avoid(SocketAddr),
    Timer(Instant),
    Stop,
}

#[derive(Debug)]
struct Dial<Id> {
    id: Id,
    target: Target,
    deadline: Option<Instant>,
    /// `None` during the lookup.
    race: Option<Race>,
}

struct Running<H: DialHandler> {
    poller: Poller<Message<H::Id>>,
    handler: H,
    dials: Slab<Dial<H::Id>>,
    keys: HashMap<H::Id, usize>,
    timers: Timers,
    handler_timer: Option<Instant>,
    lookups: Lookups,
    book: AddressBook,
    options: SocketOptions,
    reactors: usize,
    next_reactor: usize,
}

impl<H: DialHandler> Running<H> {
    fn run(mut self) {
        let mut ready = Vec::new();
        loop {
            let deadline = self.timers.next().into_iter().chain(self.handler_timer).min();
            self.poller.wait(deadline, Duration::ZERO);

            // An event only makes a dial look at its sockets, so a stale one does no harm.
            let now = Instant::now();
            ready.extend(self.poller.events().map(|(key, _)| key));
            ready.extend(std::iter::from_fn(|| self.timers.pop_due(now)).take(WORK_PER_TURN));
            for key in ready.drain(..) {
                self.advance(key, now);
            }
            if self.handler_timer.take_if(|time| *time <= now).is_some() {
                self.handler.handle_timer(Instant::now());
            }

            for _ in 0..WORK_PER_TURN {
                match self.poller.next_message() {
                    Some(Message::Dial(dial)) => self.begin(dial),
                    Some(Message::Cancel(id)) => self.cancel(id),
                    Some(Message::Answer(host, answer)) => self.handle_answer(&host, answer),
                    Some(Message::Avoid(peer)) => self.book.mark_dead(peer, Instant::now()),
                    Some(Message::Timer(time)) => {
                        self.handler_timer = self.handler_timer.into_iter().chain([time]).min();
                    }
                    Some(Message::Stop) => return,
                    None => break,
                }
            }
        }
    }

    fn begin(&mut self, dial: Dial<H::Id>) {
        let (key, now) = (self.dials.insert(dial), Instant::now());
        self.keys.insert(self.dials[key].id, key);
        match &self.dials[key].target {
            Target::Tcp { host, .. } if !self.book.knows(host, now) => {
                self.lookups.join(host, key);
                self.advance(key, now);
            }
            _ => self.start_race(key, now),
        }
    }

    fn handle_answer(&mut self, host: &str, answer: Answer) {
        let (dials, now) = (self.lookups.finish(host), Instant::now());
        let error = match answer {
            Ok(addresses) if !addresses.is_empty() => {
                self.book.learn(host, addresses, now);
                return dials.into_iter().for_each(|key| self.start_race(key, now));
            }
            Ok(_) => Arc::new(io::Error::new(io::ErrorKind::NotFound, "the name has no address")),
            Err(error) => Arc::new(error),
        };
        for key in dials {
            self.finish(key, Err(DialError::Resolve(error.clone())));
        }
    }

    fn start_race(&mut self, key: usize, now: Instant) {
        let dial = &mut self.dials[key];
        self.handler.handle_resolved(dial.id, now);
        dial.race = Some(match &dial.target {
            Target::Tcp { host, port } => {
                Race::new(self.book.order(host, *port, now).into_iter().map(SockAddr::from), now)
            }
            Target::Unix(path) => match SockAddr::unix(path) {
                Ok(address) => Race::new([address], now),
                Err(error) => {
                    return self.finish(key, Err(DialError::Connect { peer: None, error }));
                }
            },
        });
        self.advance(key, now);
    }

    fn advance(&mut self, key: usize, now: Instant) {
        let Some(dial) = self.dials.get_mut(key) else { return };
        let is_overdue = dial.deadline.is_some_and(|deadline| deadline <= now);
        let result = match (&mut dial.race, &dial.target) {
            (Some(race), _) => {
                let (registry, token) = (self.poller.registry(), mio::Token(key));
                let track = &mut Track {
                    registry,
                    token,
                    options: &self.options,
                    book: &mut self.book,
                    now,
                };
                race.advance(track).or_else(|| is_overdue.then(|| Err(race.time_out(track))))
            }
            (None, Target::Tcp { host, .. }) if is_overdue => {
                self.lookups.leave(host, key);
                Some(Err(DialError::TimedOut { peer: None }))
            }
            (None, _) => None,
        };
        match result {
            Some(result) => self.finish(key, result),
            None => {
                let next_start = dial.race.as_ref().and_then(Race::next_start);
                for time in next_start.into_iter().chain(dial.deadline) {
                    self.timers.fire_by(key, time);
                }
            }
        }
    }

    fn cancel(&mut self, id: H::Id) {
        let Some(&key) = self.keys.get(&id) else { return };
        match self.remove(key) {
            Dial { race: Some(race), .. } => race.cancel(self.poller.registry()),
            Dial { target: Target::Tcp { host, .. }, .. } => self.lookups.leave(&host, key),
            Dial { target: Target::Unix(_), .. } => {}
        }
    }

    fn remove(&mut self, key: usize) -> Dial<H::Id> {
        let dial = self.dials.remove(key);
        self.keys.remove(&dial.id);
        self.timers.cancel(key);
        if self.dials.is_empty() {
            // Gives back the memory of a burst.
            (self.dials, self.keys, self.timers) = Default::default();
        }
        dial
    }

    fn finish(&mut self, key: usize, result: Result<Connected, DialError>) {
        let dial = self.remove(key);
        match result {
            Ok(socket) => {
                self.handler.handle_connected(dial.id, socket, self.next_reactor);
                self.next_reactor = (self.next_reactor + 1) % self.reactors;
            }
            Err(error) => {
                if let (Target::Tcp { host, .. }, Some(_)) = (&dial.target, &dial.race) {
                    self.book.doubt(host);
                }
                self.handler.handle_failed(dial.id, error);
            }
        }
    }
}

/// Starting a dial takes several system calls, and the handler's timer must stay on time.
const WORK_PER_TURN: usize = 64;
