//! The dials in flight, each from its name to its end.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::Registry;
use slab::Slab;
use socket2::SockAddr;

use super::addresses::{AddressBook, Candidates, interleave};
use super::lookups::{Answer, Lookups};
use super::names::{Advice, NameCache};
use super::race::{Race, RaceContext};
use super::{DialConfig, DialError, DialHandler, Order, Outcome, Purpose, SocketOptions, Target};
use crate::timers::{Timers, earliest};

pub(super) struct Dials<H: DialHandler> {
    dials: Slab<Dial<H::Id>>,
    keys: HashMap<H::Id, usize>,
    timers: Timers,
    lookups: Lookups,
    names: NameCache,
    network: Network,
    reactors: usize,
    next_reactor: usize,
    /// It comes last, so that its drop tells that the sockets are closed.
    handler: H,
}

/// A dial has a lookup, a race, or both: when a lookup hangs, it races the name's last addresses.
struct Dial<Id> {
    id: Id,
    order: Order,
    lookup: Option<Awaited>,
    race: Option<Race>,
}

/// A dial's view of the lookup that it has joined.
#[derive(Clone, Copy)]
struct Awaited {
    since: Instant,
    /// When to go ahead with the name's last addresses.
    fall_back_at: Option<Instant>,
}

/// What all races share.
struct Network {
    registry: Registry,
    options: SocketOptions,
    book: AddressBook,
}

impl<H: DialHandler> Dials<H> {
    /// `wake` is called, on another thread, when there are answers to take.
    pub(super) fn new(
        config: DialConfig,
        registry: Registry,
        reactors: usize,
        handler: H,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let book = AddressBook::new(config.socket.local_address);
        Self {
            handler,
            dials: Slab::new(),
            keys: HashMap::new(),
            timers: Timers::default(),
            lookups: Lookups::new(config.resolver, config.spawner, wake),
            names: NameCache::new(config.overrides, config.cache_time),
            network: Network { registry, options: config.socket, book },
            reactors,
            next_reactor: 0,
        }
    }

    pub(super) fn handler(&mut self) -> &mut H {
        &mut self.handler
    }

    pub(super) fn next_timeout(&self) -> Option<Instant> {
        earliest([self.timers.next_timeout(), self.lookups.next_timeout()])
    }

    pub(super) fn handle_timeouts(&mut self, most: usize, now: Instant) {
        self.lookups.start_due(now);
        for _ in 0..most {
            let Some(key) = self.timers.pop_due(now) else { break };
            self.advance(key, now);
        }
    }

    pub(super) fn begin(&mut self, id: H::Id, order: Order) {
        let key = self.dials.insert(Dial { id, order, lookup: None, race: None });
        self.keys.insert(id, key);
        let dial = &mut self.dials[key];
        let now = Instant::now();
        let Target::Tcp { host, .. } = &dial.order.target else {
            return self.use_addresses(key, now);
        };
        match self.names.advise(host, now) {
            Advice::Connect => self.use_addresses(key, now),
            Advice::Fail(error) => self.fail(key, DialError::Resolve(error)),
            Advice::LookUp(kind) => {
                let since = self.lookups.join(host, kind, key, now);
                let fall_back_at = self.names.patience(host, now).map(|patience| {
                    let halfway = dial.order.deadline.halfway(now);
                    halfway.map_or(since + patience, |halfway| halfway.min(since + patience))
                });
                dial.lookup = Some(Awaited { since, fall_back_at });
                self.advance(key, now);
            }
        }
    }

    pub(super) fn cancel(&mut self, id: H::Id) {
        if let Some(&key) = self.keys.get(&id) {
            self.remove(key);
        }
    }

    pub(super) fn doubt(&mut self, host: &str) {
        self.names.doubt(host, Instant::now());
    }

    pub(super) fn take_answers(&mut self) {
        while let Some((answer, keys)) = self.lookups.poll_answer() {
            self.handle_answer(answer, keys);
        }
        self.lookups.start_due(Instant::now());
    }

    pub(super) fn handle_report(&mut self, id: H::Id, peer: Option<SocketAddr>, outcome: Outcome) {
        let now = Instant::now();
        if let (Outcome::AddressFailed, Some(peer)) = (outcome, peer) {
            self.network.book.mark_dead(peer, now);
        }
        let Some(&key) = self.keys.get(&id) else { return };
        if outcome == Outcome::Opened {
            return self.succeed(key, peer, now);
        }
        if let Some(race) = &mut self.dials[key].race {
            race.handle_opening_failed(peer, now);
        }
        self.advance(key, now);
    }

    /// Does what is due for a dial, if there is one under this key.
    pub(super) fn advance(&mut self, key: usize, now: Instant) {
        match self.dials.get(key) {
            Some(Dial { race: Some(_), .. }) => self.advance_race(key, now),
            Some(&Dial { lookup: Some(awaited), .. }) => self.await_lookup(key, awaited, now),
            _ => {}
        }
    }

    fn handle_answer(&mut self, Answer { host, result, took }: Answer, keys: Vec<usize>) {
        let now = Instant::now();
        let error = match result.map_err(Arc::new) {
            Ok(addresses) => {
                self.names.handle_answer(&host, addresses, took, now);
                None
            }
            Err(error) => {
                let is_excused = self.names.handle_failed_lookup(&host, error.clone(), took, now);
                (!is_excused).then_some(error)
            }
        };
        for key in keys {
            let dial = &mut self.dials[key];
            dial.lookup = None;
            match (&error, &mut dial.race, &dial.order.target) {
                (None, None, _) => self.use_addresses(key, now),
                (Some(error), None, _) => self.fail(key, DialError::Resolve(error.clone())),
                (None, Some(race), &Target::Tcp { port, .. }) => {
                    let (addresses, turn) = self.names.next_turn(&host, port);
                    let (book, preference) = (&self.network.book, &dial.order.preference);
                    race.replace_addresses(book.candidates(addresses, preference, turn, now));
                    self.advance_race(key, now);
                }
                (_, Some(_), _) => self.advance_race(key, now),
            }
        }
    }

    fn await_lookup(&mut self, key: usize, awaited: Awaited, now: Instant) {
        let order = &mut self.dials[key].order;
        let Target::Tcp { host, .. } = &order.target else { return };
        // The cache may have dropped the name since the dial began.
        let fall_back_at = self.names.patience(host, now).and(awaited.fall_back_at);
        if fall_back_at.is_some_and(|time| time <= now) {
            return self.use_addresses(key, now);
        }
        // If this thread was held up, the one that looks the name up may have been too.
        order.deadline.allow_for_delay(now);
        if order.deadline.has_passed(now) {
            return self.fail(key, DialError::TimedOut { peer: None });
        }
        if let Some(time) = earliest([fall_back_at, order.deadline.end()]) {
            self.timers.fire_by(key, time);
        }
    }

    /// The dial's name has addresses. They are raced, unless they are all that was asked for.
    fn use_addresses(&mut self, key: usize, now: Instant) {
        let dial = &mut self.dials[key];
        if let (Purpose::LookUp, Target::Tcp { host, port }) =
            (dial.order.purpose, &dial.order.target)
        {
            let (addresses, turn) = self.names.next_turn(host, *port);
            return self.end_lookup(key, interleave(addresses, turn));
        }
        self.handler.handle_resolved(dial.id, now);
        let (deadline, book) = (dial.order.deadline, &self.network.book);
        dial.race = Some(match &dial.order.target {
            Target::Tcp { host, port } => {
                let (addresses, turn) = self.names.next_turn(host, *port);
                let Candidates { order, all } =
                    book.candidates(addresses, &dial.order.preference, turn, now);
                let usual_opening = book.usual_opening(&order);
                Race::new(order.into_iter().map(SockAddr::from), all, deadline, usual_opening, now)
            }
            Target::Unix(path) => match SockAddr::unix(path) {
                Ok(address) => Race::new([address], BTreeSet::new(), deadline, Duration::ZERO, now),
                Err(error) => return self.fail(key, DialError::Connect { peer: None, error }),
            },
        });
        self.advance_race(key, now);
    }

    fn advance_race(&mut self, key: usize, now: Instant) {
        let Dial { id, order, lookup, race: Some(race) } = &mut self.dials[key] else { return };
        while let Some(socket) = race.advance(&mut self.network.context(key, now)) {
            let (peer, reactor) = (socket.peer(), self.next_reactor);
            self.next_reactor = (reactor + 1) % self.reactors;
            if order.purpose != Purpose::Open {
                let id = *id;
                self.succeed(key, peer, now);
                return self.handler.handle_connected(id, socket, reactor);
            }
            self.handler.handle_connected(*id, socket, reactor);
        }
        if let Some(time) = race.next_timeout(now) {
            self.timers.fire_by(key, time);
        }
        if !race.is_lost() {
            return;
        }
        match lookup.map(|awaited| awaited.since + LONGEST_SLOW_LOOKUP) {
            // The old addresses have failed, and the lookup may yet say that the name has moved.
            Some(end) if now < end && !order.deadline.has_passed(now) => {
                self.timers.fire_by(key, end);
            }
            _ => {
                if let Target::Tcp { host, .. } = &order.target {
                    self.names.doubt(host, now);
                }
                let error = race.take_error();
                self.fail(key, error);
            }
        }
    }

    fn end_lookup(&mut self, key: usize, addresses: Vec<SocketAddr>) {
        // Only a fixed list can be empty.
        if addresses.is_empty() {
            return self.fail(key, DialError::Resolve(Arc::new(io::ErrorKind::NotFound.into())));
        }
        let id = self.remove(key);
        self.handler.handle_addresses(id, addresses);
    }

    fn succeed(&mut self, key: usize, peer: Option<SocketAddr>, now: Instant) {
        if let (Some(race), Some(peer)) = (&self.dials[key].race, peer) {
            race.handle_opened(peer, &mut self.network.context(key, now));
        }
        self.remove(key);
    }

    fn fail(&mut self, key: usize, error: DialError) {
        let id = self.remove(key);
        self.handler.handle_failed(id, error);
    }

    fn remove(&mut self, key: usize) -> H::Id {
        let Dial { id, order, lookup, race } = self.dials.remove(key);
        if let (Some(_), Target::Tcp { host, .. }) = (lookup, &order.target) {
            self.lookups.leave(host, key);
        }
        if let Some(race) = race {
            race.end(&self.network.registry);
        }
        self.keys.remove(&id);
        self.timers.cancel(key);
        if self.dials.is_empty() {
            // New collections give back the memory of a burst.
            self.dials = Slab::new();
            self.keys = HashMap::new();
            self.timers = Timers::default();
        }
        id
    }
}

impl Network {
    fn context(&mut self, key: usize, now: Instant) -> RaceContext<'_> {
        let Self { registry, options, book } = self;
        RaceContext { registry, token: mio::Token(key), options, book, now }
    }
}

/// A lookup that takes longer is taken to hang, and no dial that has lost its race waits for it.
const LONGEST_SLOW_LOOKUP: Duration = Duration::from_secs(2);
