//! The event loop, which drives the pool as the client's engine does.

mod racing;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::{Duration, Instant};

use fastrand::Rng;
use moorline_pool::{
    Action, Aim, Capacity, CloseReason, ConnectionId, Demand, Entry, Failure, GiveUp, Grant, Home,
    IdleTerms, LaneId, LeaseId, Leased, Limits, Opened, Outcome, Pool, Reached, ReuseOrder, Sample,
    Stats, Types, WaiterId,
};
use slab::Slab;

use crate::callers::{Caller, Pace, Request};
use crate::replicas::{self, Race, Reply};
use crate::servers::{Down, Server};

#[derive(Debug)]
struct Numbers;

impl Types for Numbers {
    /// The server's index, whether it negotiates, and its lane.
    type Route = (usize, bool, Option<LaneId>);
    type Tag = ();
    /// The request's index.
    type Waiter = usize;
    type Handle = ConnectionId;
    type Error = ();

    fn expected_capacity(&(_, negotiates, _): &Self::Route) -> Capacity {
        if negotiates { Capacity::Unknown } else { Capacity::Single }
    }

    fn lane_of(&(.., lane): &Self::Route) -> Option<LaneId> {
        lane
    }
}

pub(crate) struct World {
    pool: Pool<Numbers>,
    rng: Rng,
    epoch: Instant,
    now: Duration,
    /// The keys of `events`, by time and then by order of arrival.
    agenda: BinaryHeap<Reverse<(Duration, u64, usize)>>,
    events: Slab<Event>,
    scheduled: u64,
    /// Dials and connections, by serial number.
    sockets: BTreeMap<u64, Socket>,
    /// One for each route.
    servers: Vec<Server>,
    /// Each with how many requests it has made.
    callers: Vec<(Caller, usize)>,
    /// Where each request is.
    places: Vec<Option<Place>>,
    /// For each caller, the owner of its last connection.
    last_owners: BTreeMap<usize, usize>,
    /// Connections are dealt to this many owners in turn.
    pub(crate) owners: usize,
    pub(crate) ttl: Duration,
    pub(crate) requests: Vec<Request>,
    /// When each dial began, and its route.
    pub(crate) dials: Vec<(Duration, usize)>,
}

struct Socket {
    id: ConnectionId,
    route: usize,
    is_open: bool,
    /// The requests that are on it.
    exchanges: Vec<(usize, LeaseId)>,
    uses: usize,
    /// How its dial goes, if the server has replicas.
    race: Option<Race>,
}

#[derive(Clone, Copy)]
enum Place {
    Queue(WaiterId),
    Connection(ConnectionId, LeaseId),
}

enum Event {
    Send { caller: usize },
    DialEnds { id: ConnectionId, is_success: bool },
    Answer { id: ConnectionId, request: usize, reply: Reply },
    Late { request: usize },
    GiveUp { request: usize },
    DrainEnds { id: ConnectionId, request: usize },
    Retire(ConnectionId),
    Crash { route: usize },
    IdleTimer(ConnectionId),
    PoolTimer,
}

impl World {
    #[expect(clippy::disallowed_methods, reason = "there is no other way to make an `Instant`")]
    pub(crate) fn new(max_total: usize, max_per_route: usize, rng: &mut Rng) -> Self {
        let limits = Limits { max_total, max_per_route, max_pending: 100_000 };
        Self {
            pool: Pool::new(limits, ReuseOrder::default()),
            rng: rng.fork(),
            epoch: Instant::now(),
            now: Duration::ZERO,
            agenda: BinaryHeap::new(),
            events: Slab::new(),
            scheduled: 0,
            sockets: BTreeMap::new(),
            servers: Vec::new(),
            callers: Vec::new(),
            places: Vec::new(),
            last_owners: BTreeMap::new(),
            owners: 1,
            ttl: secs(300),
            requests: Vec::new(),
            dials: Vec::new(),
        }
    }

    /// Returns the server's route.
    pub(crate) fn add_server(&mut self, server: Server) -> usize {
        let route = self.servers.len();
        for outage in server.outages.iter().filter(|outage| outage.kind == Down::Refusing) {
            self.schedule(outage.from, Event::Crash { route });
        }
        self.servers.push(server);
        route
    }

    /// As `add_server`, in a lane of its own.
    pub(crate) fn add_server_in_lane(&mut self, server: Server) -> usize {
        let lane = Some(self.pool.add_lane());
        self.add_server(Server { lane, ..server })
    }

    pub(crate) fn add_caller(&mut self, caller: Caller) {
        let first = caller.starts + caller.interval(&mut self.rng).unwrap_or_default();
        self.schedule(first, Event::Send { caller: self.callers.len() });
        self.callers.push((caller, 0));
    }

    /// Has a connection of `route` leased for good, as an explicit lease is.
    pub(crate) fn hold_lease(&mut self, route: usize) {
        let holder = Caller::new(route, Pace::Once).timeout(secs(1 << 20));
        self.add_caller(Caller { answer_time: Some(HELD), ..holder });
    }

    pub(crate) fn set_min_idle(&mut self, route: usize, count: usize) {
        let name = self.name(route);
        self.call(|pool, now, out| pool.configure_route(&name, |it| it.min_idle = count, now, out));
    }

    pub(crate) fn run_until(&mut self, end: Duration) {
        let mut at_this_time = 0;
        while let Some(&Reverse((at, _, key))) = self.agenda.peek().filter(|next| next.0.0 <= end) {
            self.agenda.pop();
            at_this_time = if at > self.now { 0 } else { at_this_time + 1 };
            assert!(at_this_time < 100_000, "time stands still");
            self.now = self.now.max(at);
            let event = self.events.remove(key);
            self.handle(event);
        }
        self.now = end;
    }

    pub(crate) fn requests_to(&self, route: usize) -> impl Iterator<Item = &Request> {
        let is_made = |it: &&Request| it.answer_time != HELD && it.copy_of.is_none();
        self.requests.iter().filter(is_made).filter(move |it| it.route == route)
    }

    pub(crate) fn stats(&self, route: usize) -> Stats {
        self.pool.route_stats(&self.name(route), self.epoch + self.now)
    }

    pub(crate) fn retire_connections_at(&mut self, replica: usize) {
        let is_there = |it: &&Socket| it.race.as_ref().is_some_and(|it| it.winner == Some(replica));
        for id in Vec::from_iter(self.sockets.values().filter(is_there).map(|it| it.id)) {
            self.schedule(self.now, Event::Retire(id));
        }
    }

    pub(crate) fn open_connections(&self) -> usize {
        self.sockets.values().filter(|it| it.is_open).count()
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Send { caller } => self.send(caller),
            Event::DialEnds { id, is_success } => self.end_dial(id, is_success),
            Event::Answer { id, request, reply } if self.is_on(id, request) => {
                self.answer(id, request, reply);
            }
            Event::DrainEnds { id, request } if self.is_on(id, request) => {
                self.abandon(id, request);
            }
            Event::Retire(id) => {
                self.call(|pool, now, out| pool.retire(id, CloseReason::ServerDeclined, now, out))
            }
            Event::Answer { .. } | Event::DrainEnds { .. } => {}
            Event::Late { request } => self.hedge(request),
            Event::GiveUp { request } => self.give_up(request),
            Event::Crash { route } => self.crash(route),
            Event::IdleTimer(id) => {
                let check = self.call(|pool, now, out| pool.handle_idle_timeout(id, now, out));
                self.watch_idle(id, check);
            }
            Event::PoolTimer => self.call(Pool::handle_timeout),
        }
    }

    fn send(&mut self, index: usize) {
        let (caller, sent) = self.callers[index].clone();
        if self.now >= caller.stops {
            return;
        }
        self.callers[index].1 += 1;
        if let Some(interval) = caller.interval(&mut self.rng) {
            self.schedule(self.now + interval, Event::Send { caller: index });
        }
        let route = caller.routes.start + sent % caller.routes.len();
        let usual = self.servers[route].answer_time.draw(&mut self.rng);
        let (request, answer_time) = (self.requests.len(), caller.answer_time.unwrap_or(usual));
        let began = self.now;
        self.requests.push(Request {
            caller: index,
            route,
            began,
            answer_time,
            sent: None,
            connection: 0,
            replica: None,
            retries: 0,
            copy: None,
            copy_of: None,
            end: None,
        });
        self.places.push(None);

        self.schedule(self.now + caller.timeout, Event::GiveUp { request });
        self.lease(request, Entry::New);
    }

    fn lease(&mut self, request: usize, entry: Entry) {
        let Request { caller: index, route, began, answer_time, .. } = self.requests[request];
        let caller = &self.callers[index].0;
        let deadline = began + caller.timeout;
        self.places[request] = None;
        let demand = Demand {
            tag: None,
            exclusive: answer_time == HELD,
            near: self.last_owners.get(&index).copied(),
            entry,
            avoid: None,
            earns_budget: caller.retries > 0 || caller.hedge.is_some(),
            lease_timeout: LEASE_TIMEOUT,
            deadline: Some(self.epoch + if caller.cancels { began + secs(300) } else { deadline }),
        };
        let name = self.name(route);
        match self.call(|pool, now, out| pool.lease(&name, demand, request, now, out)) {
            Leased::Granted(grant, _) => self.begin(grant, request),
            Leased::Queued(id) => _ = self.places[request].get_or_insert(Place::Queue(id)),
            Leased::Refused(..) => self.finish(request, false),
        }
    }

    fn begin(&mut self, grant: Grant<ConnectionId>, request: usize) {
        let Grant { connection: id, lease, .. } = grant;
        let Request { caller, route, answer_time, .. } = self.requests[request];
        let is_heard = self.servers[route].state(self.now).is_none();
        let replica = self.socket(id).race.as_ref().and_then(|race| race.winner);
        let answered = match replica {
            Some(it) => {
                self.servers[route].replicas[it].reply(answer_time, self.now, &mut self.rng)
            }
            None => is_heard.then_some((answer_time, Reply::Success)),
        };
        self.requests[request].replica = replica;
        let Server { capacity, requests_per_connection, .. } = self.servers[route];
        let socket = self.socket(id);
        socket.exchanges.push((request, lease));
        socket.uses += 1;
        assert!(
            socket.route == route && socket.exchanges.len() <= capacity as usize,
            "the grant crosses requests"
        );
        if socket.uses == requests_per_connection {
            self.schedule(self.now, Event::Retire(id));
        }
        self.requests[request].sent = Some(self.now);
        self.requests[request].connection = id.serial();
        if self.callers[caller].0.stays_near {
            self.last_owners.insert(caller, grant.home.owner);
        }
        self.places[request] = Some(Place::Connection(id, lease));
        self.watch_for_lateness(request);
        if let Some((after, reply)) = answered {
            self.schedule(self.now + after, Event::Answer { id, request, reply });
        }
    }

    fn answer(&mut self, id: ConnectionId, request: usize, reply: Reply) {
        self.sample(id, request, |time| match reply {
            Reply::Success => Outcome::Answered(Some(time)),
            Reply::Unavailable | Reply::Reset => Outcome::Failed,
        });
        if reply == Reply::Reset {
            let exchanges = self.socket(id).exchanges.clone();
            self.close(id, CloseReason::Failed);
            return exchanges.iter().for_each(|&(request, _)| self.retry_or_fail(request));
        }
        if reply == Reply::Success {
            self.release(id, request);
            return self.finish(request, true);
        }
        // A retry is paid for at the head, while the lease lasts.
        let due = self.plan_retry(request).filter(|_| self.pay_for_retry(request));
        self.release(id, request);
        self.park_or_fail(request, due);
    }

    /// The pool hears once of each request at a replica.
    fn sample(&mut self, id: ConnectionId, request: usize, outcome: impl Fn(Duration) -> Outcome) {
        if let Request { caller, sent: Some(sent), replica: Some(_), end: None, .. } =
            self.requests[request]
        {
            let sample = Sample {
                endpoint: self.callers[caller].0.endpoint,
                outcome: outcome(self.now - sent),
                lag: Duration::ZERO,
            };
            self.call(|pool, now, out| pool.handle_sample(id, sample, now, out));
        }
    }

    fn release(&mut self, id: ConnectionId, request: usize) {
        let exchanges = &mut self.socket(id).exchanges;
        let at = exchanges.iter().position(|&(other, _)| other == request);
        let (_, lease) = exchanges.remove(at.expect("the request is on the connection"));
        let terms = IdleTerms { life: IDLE_TIMEOUT, nearly_spent: false };
        let check = self.call(|pool, now, out| pool.release(lease, terms, now, out));
        self.watch_idle(id, check);
    }

    /// A request that shares its connection is reset, and any other takes its connection with it.
    fn abandon(&mut self, id: ConnectionId, request: usize) {
        if self.servers[self.requests[request].route].capacity > 1 {
            self.release(id, request);
        } else {
            self.close(id, CloseReason::Abandoned);
        }
    }

    fn give_up(&mut self, request: usize) {
        let Request { caller, sent, end: None, .. } = self.requests[request] else { return };
        let is_cancel = self.callers[caller].0.cancels;
        match self.places[request] {
            // The pool keeps the deadlines that it was told.
            Some(Place::Queue(_)) if !is_cancel => return,
            Some(Place::Queue(id)) => _ = self.call(|pool, now, out| pool.cancel(id, now, out)),
            Some(Place::Connection(id, lease)) => {
                self.sample(
                    id,
                    request,
                    if is_cancel { Outcome::Cancelled } else { Outcome::TimedOut },
                );
                let give_up = GiveUp { is_cancel, was_answered: false };
                self.call(|pool, now, out| pool.handle_give_up(lease, give_up, now, out));
                let is_drained = sent.is_some_and(|sent| self.now - sent < 4 * DRAIN_TIMEOUT);
                let drain = if is_drained { DRAIN_TIMEOUT } else { Duration::ZERO };
                self.schedule(self.now + drain, Event::DrainEnds { id, request });
            }
            None => unreachable!("a request that has not ended is somewhere"),
        }
        self.finish(request, false);
    }

    fn retry_or_fail(&mut self, request: usize) {
        let due = self.plan_retry(request).filter(|_| self.pay_for_retry(request));
        self.park_or_fail(request, due);
    }

    /// When a retry is due, if the request may have one.
    fn plan_retry(&self, request: usize) -> Option<Duration> {
        let Request { caller, began, retries, end, .. } = self.requests[request];
        let Caller { retries: most, timeout, .. } = self.callers[caller].0;
        let due = self.now + FIRST_BACKOFF.saturating_mul(1 << retries).min(LONGEST_BACKOFF);
        (end.is_none() && retries < most && due < began + timeout).then_some(due)
    }

    fn pay_for_retry(&mut self, request: usize) -> bool {
        let Request { route, retries, .. } = self.requests[request];
        let name = self.name(route);
        self.call(|pool, now, out| pool.pay_for_retry(&name, retries, now, out))
    }

    fn park_or_fail(&mut self, request: usize, due: Option<Duration>) {
        let Some(due) = due else { return self.finish(request, false) };
        let name = self.name(self.requests[request].route);
        self.requests[request].retries += 1;
        let not_before = self.epoch + due;
        match self.call(|pool, now, out| pool.park(&name, not_before, request, now, out)) {
            Leased::Queued(id) => self.places[request] = Some(Place::Queue(id)),
            other => panic!("a retry that was paid for is not parked: {other:?}"),
        }
    }

    /// An answer that comes after its caller has given up changes nothing.
    fn finish(&mut self, request: usize, is_success: bool) {
        let Some(request) = self.settle_race(request, is_success) else { return };
        let Request { caller, end: None, .. } = self.requests[request] else { return };
        self.requests[request].end = Some((self.now, is_success));
        if let Some(pause) = self.callers[caller].0.pause(&mut self.rng) {
            self.schedule(self.now + pause, Event::Send { caller });
        }
    }

    fn end_dial(&mut self, id: ConnectionId, is_success: bool) {
        let Some(socket) = self.sockets.get_mut(&id.serial()) else { return };
        if !is_success {
            self.sockets.remove(&id.serial());
            return self.call(|pool, now, out| pool.handle_dial_failed(id, (), now, out));
        }
        socket.is_open = true;
        let Server { capacity, width, .. } = self.servers[socket.route];
        let ttl = self.ttl.mul_f64(1.0 - self.rng.f64() / 5.0);
        let home = Home { owner: id.serial() as usize % self.owners, handle: id };
        let opened = Opened { home, capacity, width, ttl, idle_life: IDLE_TIMEOUT };
        let replicas = &self.servers[socket.route].replicas;
        let check = match &socket.race {
            Some(Race { winner: Some(winner), missed, .. }) => {
                let listed = replicas.iter().filter(|it| it.listed.contains(&self.now));
                let (addresses, missed) = (listed.map(|it| it.address).collect(), missed.clone());
                let reached = Reached {
                    peer: replicas[*winner].address,
                    missed: &missed,
                    addresses: &addresses,
                };
                self.call(|pool, now, out| pool.handle_dialed_to(id, opened, reached, now, out))
            }
            _ => self.call(|pool, now, out| pool.handle_dialed(id, opened, now, out)),
        };
        self.watch_idle(id, check);
    }

    fn crash(&mut self, route: usize) {
        let open = self.sockets.values().filter(|it| it.route == route && it.is_open);
        for (id, exchanges) in Vec::from_iter(open.map(|it| (it.id, it.exchanges.clone()))) {
            match exchanges.first() {
                // Its holder has yet to notice.
                Some(&(request, _)) if self.requests[request].answer_time == HELD => {}
                Some(_) => {
                    self.close(id, CloseReason::Failed);
                    exchanges.iter().for_each(|&(request, _)| self.retry_or_fail(request));
                }
                None => self.close(id, CloseReason::ClosedByPeer),
            }
        }
    }

    fn close(&mut self, id: ConnectionId, reason: CloseReason) {
        self.sockets.remove(&id.serial());
        self.call(|pool, now, out| pool.remove(id, reason, now, out));
    }

    fn call<R>(
        &mut self,
        call: impl FnOnce(&mut Pool<Numbers>, Instant, &mut Vec<Action<Numbers>>) -> R,
    ) -> R {
        let mut actions = Vec::new();
        let result = call(&mut self.pool, self.epoch + self.now, &mut actions);
        for action in actions {
            match action {
                Action::Grant(grant, request) => self.begin(grant, request),
                Action::Due(request) => self.lease(request, Entry::Retry),
                // A retry is free after a failed connect.
                Action::Fail(Failure::Dial(()), request) => {
                    self.park_or_fail(request, self.plan_retry(request));
                }
                Action::Fail(_, request) => self.finish(request, false),
                Action::Dial(id, (route, ..), aim) => self.dial(id, route, &aim),
                Action::Abort(id) => _ = self.sockets.remove(&id.serial()),
                Action::Close(home, _) => {
                    let closed = self.sockets.remove(&home.handle.serial());
                    assert!(closed.is_some_and(|it| it.exchanges.is_empty()), "a lease was cut");
                }
                Action::Timer(at) => self.schedule(at - self.epoch, Event::PoolTimer),
                Action::Warm(_) | Action::DropRoute(_) | Action::DropError(_) => {}
            }
        }
        result
    }

    fn dial(&mut self, id: ConnectionId, route: usize, aim: &Aim) {
        let server = &self.servers[route];
        let (mut at, mut is_success) = server.dial(self.now);
        let race = (!server.replicas.is_empty())
            .then(|| replicas::race(&server.replicas, aim, self.dials.len(), self.now));
        if let Some(race) = &race {
            at += race.delay;
            is_success = race.winner.is_some();
        }
        self.sockets.insert(
            id.serial(),
            Socket { id, route, is_open: false, exchanges: Vec::new(), uses: 0, race },
        );
        assert!(self.sockets.len() <= self.pool.limits().max_total, "over `max_total`");
        self.dials.push((self.now, route));
        self.schedule(at, Event::DialEnds { id, is_success });
    }

    fn watch_idle(&mut self, id: ConnectionId, check: Option<Instant>) {
        if let Some(at) = check {
            self.schedule(at - self.epoch, Event::IdleTimer(id));
        }
    }

    fn is_on(&self, id: ConnectionId, request: usize) -> bool {
        let socket = self.sockets.get(&id.serial());
        socket.is_some_and(|it| it.exchanges.iter().any(|&(other, _)| other == request))
    }

    fn name(&self, route: usize) -> (usize, bool, Option<LaneId>) {
        (route, self.servers[route].negotiates, self.servers[route].lane)
    }

    fn socket(&mut self, id: ConnectionId) -> &mut Socket {
        self.sockets.get_mut(&id.serial()).expect("the connection is open")
    }

    fn schedule(&mut self, at: Duration, event: Event) {
        self.scheduled += 1;
        self.agenda.push(Reverse((at, self.scheduled, self.events.insert(event))));
    }
}

pub(crate) fn exponential(rng: &mut Rng, mean: Duration) -> Duration {
    mean.mul_f64(-(1.0 - rng.f64()).ln())
}

/// A number in `range`, with each order of magnitude as likely as the next.
pub(crate) fn any_size(rng: &mut Rng, range: std::ops::RangeInclusive<usize>) -> usize {
    let (low, high) = (*range.start() as f64, *range.end() as f64);
    (low * (high / low).powf(rng.f64())).round() as usize
}

pub(crate) const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

// The client's defaults.
const IDLE_TIMEOUT: Duration = secs(20);
const LEASE_TIMEOUT: Duration = secs(30);
const FIRST_BACKOFF: Duration = ms(25);
const LONGEST_BACKOFF: Duration = secs(2);
const DRAIN_TIMEOUT: Duration = ms(100);
/// The answer time that stands for an explicit lease.
const HELD: Duration = secs(1 << 19);
