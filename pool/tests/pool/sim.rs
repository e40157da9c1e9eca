//! A driver for the pool, with no sockets and a clock that moves only when told to.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use moorline_pool::{
    Action, Aim, Capacity, CloseReason, ConnectionId, Demand, Entry, Failure, GiveUp, Grant,
    HedgeTerms, Home, IdleTerms, LaneId, LeaseId, Leased, Limits, Opened, Outcome, Page, Pool,
    Reached, Refusal, ReuseOrder, RouteSettings, Sample, Stats, Types, WaiterId,
};

#[derive(Debug)]
pub(crate) struct Plain;

impl Types for Plain {
    type Route = Route;
    type Tag = char;
    type Waiter = Ticket;
    type Handle = ConnectionId;
    type Error = &'static str;

    fn expected_capacity(route: &Route) -> Capacity {
        match *route {
            UNKNOWN => Capacity::Unknown,
            SHARED => Capacity::Shared(4),
            _ => Capacity::Single,
        }
    }

    fn lane_of(route: &Route) -> Option<LaneId> {
        Some(route / ROUTES_PER_LANE).filter(|lane| (1..10).contains(lane)).map(LaneId)
    }
}

pub(crate) type Route = usize;
pub(crate) type Actions = Vec<Action<Plain>>;

/// A waiter. They count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket(pub(crate) usize);

/// What has become of a waiter.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Answer {
    Waiting,
    Granted(ConnectionId),
    Warm,
    Due,
    Failed(Failure<&'static str>),
    Refused(Refusal),
    Cancelled,
}

pub(crate) struct Sim {
    pub(crate) pool: Pool<Plain>,
    pub(crate) now: Instant,
    /// What connections get from now on.
    pub(crate) ttl: Duration,
    pub(crate) idle_life: Duration,
    pub(crate) owner: usize,
    pub(crate) capacity: u32,
    pub(crate) width: usize,
    /// What every host resolves to. If it is empty, the pool hears of no address.
    pub(crate) addresses: Vec<SocketAddr>,
    pub(crate) aims: HashMap<ConnectionId, Aim>,
    /// The grants whose leases have not ended, oldest first.
    pub(crate) leases: Vec<Grant<ConnectionId>>,
    /// Dials that have not ended, oldest first.
    pub(crate) dials: VecDeque<(ConnectionId, Route)>,
    pub(crate) aborted: Vec<ConnectionId>,
    pub(crate) closed: Vec<(ConnectionId, CloseReason)>,
    pub(crate) last_grant: Option<Grant<ConnectionId>>,
    pub(crate) timer: Option<Instant>,
    idle_timers: HashMap<ConnectionId, Instant>,
    waiters: Vec<(Answer, Option<WaiterId>)>,
}

impl Sim {
    pub(crate) fn new(max_total: usize, max_per_route: usize) -> Self {
        Self::with(Limits { max_total, max_per_route, max_pending: 10_000 }, ReuseOrder::default())
    }

    pub(crate) fn with(limits: Limits, order: ReuseOrder) -> Self {
        Self {
            pool: Pool::new(limits, order),
            now: epoch(),
            ttl: Duration::MAX,
            idle_life: Duration::MAX,
            owner: 0,
            capacity: 1,
            width: 1,
            addresses: Vec::new(),
            aims: HashMap::new(),
            leases: Vec::new(),
            dials: VecDeque::new(),
            aborted: Vec::new(),
            closed: Vec::new(),
            last_grant: None,
            timer: None,
            idle_timers: HashMap::new(),
            waiters: Vec::new(),
        }
    }

    /// Makes one call on the pool, and carries out its actions.
    pub(crate) fn call<R>(
        &mut self,
        call: impl FnOnce(&mut Pool<Plain>, Instant, &mut Actions) -> R,
    ) -> R {
        let mut actions = Vec::new();
        let result = call(&mut self.pool, self.now, &mut actions);
        for action in actions {
            match action {
                Action::Grant(grant, ticket) => self.grant(grant, ticket),
                Action::Warm(ticket) => self.conclude(ticket, Answer::Warm),
                Action::Due(ticket) => self.conclude(ticket, Answer::Due),
                Action::Fail(failure, ticket) => self.conclude(ticket, Answer::Failed(failure)),
                Action::Dial(id, route, aim) => {
                    self.dials.push_back((id, route));
                    self.aims.insert(id, aim);
                }
                Action::Abort(id) => {
                    self.dials.retain(|&(dial, _)| dial != id);
                    self.aborted.push(id);
                }
                Action::Close(home, reason) => {
                    assert_eq!(self.load(home.handle), 0, "a lease was cut");
                    self.closed.push((home.handle, reason));
                }
                Action::Timer(at) => self.timer = Some(self.timer.map_or(at, |set| set.min(at))),
                Action::DropRoute(_) | Action::DropError(_) => {}
            }
        }
        result
    }

    pub(crate) fn ask(&mut self, route: Route) -> Ticket {
        self.ask_for(route, PLAIN)
    }

    pub(crate) fn ask_many<const N: usize>(&mut self, route: Route) -> [Ticket; N] {
        [route; N].map(|route| self.ask(route))
    }

    pub(crate) fn ask_for(&mut self, route: Route, demand: Demand<char>) -> Ticket {
        self.enter(|pool, ticket, now, actions| pool.lease(&route, demand, ticket, now, actions))
    }

    pub(crate) fn warm_up(&mut self, route: Route, count: usize) -> Ticket {
        self.enter(|pool, ticket, now, out| pool.warm_up(&route, count, secs(10), ticket, now, out))
    }

    pub(crate) fn park(&mut self, route: Route, backoff: Duration) -> Ticket {
        self.enter(|pool, ticket, now, out| pool.park(&route, now + backoff, ticket, now, out))
    }

    /// Asks for a copy of the request that has the oldest lease of a connection.
    pub(crate) fn hedge(&mut self, id: ConnectionId, terms: HedgeTerms) -> Option<ConnectionId> {
        let original = self.leases[self.oldest_lease(id)].lease;
        let grant = self.call(|pool, now, out| pool.lease_for_hedge(original, terms, now, out))?;
        self.leases.push(grant);
        Some(grant.connection)
    }

    /// Whether the waiter was still there.
    pub(crate) fn cancel(&mut self, ticket: Ticket) -> bool {
        let id = self.waiters[ticket.0].1.expect("it was queued");
        let found = self.call(|pool, now, actions| pool.cancel(id, now, actions));
        found.map(|found| self.conclude(found, Answer::Cancelled)).is_some()
    }

    /// Lets the oldest dial succeed.
    pub(crate) fn connect(&mut self) -> ConnectionId {
        let (id, _) = self.dials.pop_front().expect("a dial is in flight");
        let home = Home { owner: self.owner, handle: id };
        let opened = Opened {
            home,
            capacity: self.capacity,
            width: self.width,
            ttl: self.ttl,
            idle_life: self.idle_life,
        };
        let (peer, addresses) = (self.peer_for(id), self.addresses.iter().copied().collect());
        let reached = peer.map(|peer| Reached { peer, missed: &[], addresses: &addresses });
        let check = self.call(|pool, now, out| match reached {
            Some(reached) => pool.handle_dialed_to(id, opened, reached, now, out),
            None => pool.handle_dialed(id, opened, now, out),
        });
        self.idle_timers.extend(check.map(|at| (id, at)));
        id
    }

    pub(crate) fn connect_remaining(&mut self) {
        for _ in 0..self.dials.len() {
            self.connect();
        }
    }

    /// Lets the oldest dial fail with [`REFUSED`].
    pub(crate) fn refuse(&mut self) {
        let (id, _) = self.dials.pop_front().expect("a dial is in flight");
        self.call(|pool, now, actions| pool.handle_dial_failed(id, REFUSED, now, actions));
    }

    /// Lets the oldest dial fail for want of a descriptor.
    pub(crate) fn starve(&mut self) {
        let (id, _) = self.dials.pop_front().expect("a dial is in flight");
        self.call(|pool, now, actions| pool.handle_dial_starved(id, REFUSED, now, actions));
    }

    /// Has the holder of a lease time out, with no byte of an answer.
    pub(crate) fn time_out(&mut self, id: ConnectionId) {
        let give_up = GiveUp { is_cancel: false, was_answered: false };
        let lease = self.leases[self.oldest_lease(id)].lease;
        self.call(|pool, now, actions| pool.handle_give_up(lease, give_up, now, actions));
    }

    /// Has the driver probe a connection, as the holder of its oldest lease is giving up.
    pub(crate) fn probe(&mut self, id: ConnectionId) {
        let lease = self.leases[self.oldest_lease(id)].lease;
        self.call(|pool, now, actions| pool.handle_probe(lease, now, actions));
    }

    pub(crate) fn answer_probe(&mut self, id: ConnectionId) {
        self.call(|pool, now, actions| pool.handle_probe_answered(id, now, actions));
    }

    pub(crate) fn sample(&mut self, id: ConnectionId, outcome: Outcome) {
        let sample = Sample { endpoint: 0, outcome, lag: Duration::ZERO };
        self.call(|pool, now, actions| pool.handle_sample(id, sample, now, actions));
    }

    /// New connections, leased.
    pub(crate) fn leased<const N: usize>(&mut self, route: Route) -> [ConnectionId; N] {
        self.ask_many::<N>(route).map(|_| self.connect())
    }

    /// New connections, released a millisecond apart.
    pub(crate) fn idle<const N: usize>(&mut self, route: Route) -> [ConnectionId; N] {
        self.leased(route).map(|id| {
            self.advance(ms(1));
            self.release(id);
            id
        })
    }

    /// Ends the oldest lease of a connection.
    pub(crate) fn release(&mut self, id: ConnectionId) {
        self.release_on(id, IdleTerms { life: self.idle_life, nearly_spent: false });
    }

    pub(crate) fn release_on(&mut self, id: ConnectionId, terms: IdleTerms) {
        let lease = self.end_lease(id);
        let check = self.call(|pool, now, actions| pool.release(lease, terms, now, actions));
        self.idle_timers.extend(check.map(|at| (id, at)));
    }

    pub(crate) fn hand_back(&mut self, id: ConnectionId, quiet_for: Duration) {
        let terms = IdleTerms { life: self.idle_life, nearly_spent: false };
        let lease = self.end_lease(id);
        let check = self.call(|pool, now, out| pool.hand_back(lease, terms, quiet_for, now, out));
        self.idle_timers.extend(check.map(|at| (id, at)));
    }

    pub(crate) fn remove(&mut self, id: ConnectionId, reason: CloseReason) {
        self.leases.retain(|grant| grant.connection != id);
        self.call(|pool, now, actions| pool.remove(id, reason, now, actions));
    }

    pub(crate) fn retire(&mut self, id: ConnectionId, reason: CloseReason) {
        self.call(|pool, now, actions| pool.retire(id, reason, now, actions));
    }

    pub(crate) fn set_capacity(&mut self, id: ConnectionId, capacity: u32) {
        self.call(|pool, now, actions| pool.set_capacity(id, capacity, now, actions));
    }

    /// How many leases a connection has.
    pub(crate) fn load(&self, id: ConnectionId) -> usize {
        self.leases.iter().filter(|grant| grant.connection == id).count()
    }

    pub(crate) fn configure(&mut self, route: Route, max: Option<usize>, min_idle: usize) {
        let change = |settings: &mut _| *settings = RouteSettings { max, min_idle };
        self.call(|pool, now, actions| pool.configure_route(&route, change, now, actions));
    }

    /// Renews every route.
    pub(crate) fn renew(&mut self) {
        let mut next = Some(Page::default());
        while let Some(page) = next {
            next = self.call(|pool, now, out| pool.renew_routes(page, |_| true, now, out));
        }
    }

    pub(crate) fn set_limits(&mut self, max_total: usize, max_per_route: usize) {
        let limits = Limits { max_total, max_per_route, ..self.pool.limits() };
        self.call(|pool, now, actions| change_limits(pool, limits, now, actions));
    }

    /// Lets time pass, with each timer firing on time.
    pub(crate) fn advance(&mut self, time: Duration) {
        let end = self.now + time;
        for _ in 0..10_000 {
            let next = self.idle_timers.values().copied().chain(self.timer).min();
            let Some(next) = next.filter(|&next| next <= end) else {
                self.now = end;
                return;
            };
            self.now = self.now.max(next);
            self.fire_timers();
        }
        panic!("timers fire without end");
    }

    pub(crate) fn answer(&self, ticket: Ticket) -> Answer {
        self.waiters[ticket.0].0.clone()
    }

    pub(crate) fn answers<const N: usize>(&self, tickets: [Ticket; N]) -> [Answer; N] {
        tickets.map(|ticket| self.answer(ticket))
    }

    /// The connection that an idle pool grants at once.
    #[track_caller]
    pub(crate) fn take(&mut self, route: Route, demand: Demand<char>) -> ConnectionId {
        let ticket = self.ask_for(route, demand);
        match self.answer(ticket) {
            Answer::Granted(id) => id,
            other => panic!("not granted, but {other:?}"),
        }
    }

    /// The routes of the dials in flight.
    pub(crate) fn dialing(&self) -> Vec<Route> {
        self.dials.iter().map(|&(_, route)| route).collect()
    }

    pub(crate) fn stats(&self) -> Stats {
        self.pool.stats(self.now)
    }

    /// Leased, available, pending and connecting.
    pub(crate) fn counts(&self) -> [usize; 4] {
        counts(&self.stats())
    }

    /// Dials take the addresses in turn, as far as their aims allow.
    fn peer_for(&self, dial: ConnectionId) -> Option<SocketAddr> {
        let turn = (dial.serial() as usize - 1) % self.addresses.len().max(1);
        let in_turn = self.addresses[turn..].iter().chain(&self.addresses[..turn]).copied();
        in_turn.min_by_key(|peer| match &self.aims[&dial] {
            Aim::AnyBefore(last) => last.contains(peer),
            Aim::Only(only) => only != peer,
        })
    }

    fn oldest_lease(&self, id: ConnectionId) -> usize {
        self.leases.iter().position(|grant| grant.connection == id).expect("it is leased")
    }

    fn end_lease(&mut self, id: ConnectionId) -> LeaseId {
        self.leases.remove(self.oldest_lease(id)).lease
    }

    fn fire_timers(&mut self) {
        let now = self.now;
        if self.timer.take_if(|at| *at <= now).is_some() {
            self.call(Pool::handle_timeout);
        }
        let mut due = self.idle_timers.extract_if(|_, at| *at <= now).collect::<Vec<_>>();
        due.sort_by_key(|(id, _)| id.serial());
        for (id, _) in due {
            let check = self.call(|pool, now, actions| pool.handle_idle_timeout(id, now, actions));
            self.idle_timers.extend(check.map(|at| (id, at)));
        }
    }

    fn enter(
        &mut self,
        call: impl FnOnce(&mut Pool<Plain>, Ticket, Instant, &mut Actions) -> Leased<Plain>,
    ) -> Ticket {
        let ticket = Ticket(self.waiters.len());
        self.waiters.push((Answer::Waiting, None));
        match self.call(|pool, now, actions| call(pool, ticket, now, actions)) {
            Leased::Granted(grant, ticket) => self.grant(grant, ticket),
            Leased::Queued(id) => self.waiters[ticket.0].1 = Some(id),
            Leased::Refused(refusal, ticket) => self.conclude(ticket, Answer::Refused(refusal)),
        }
        ticket
    }

    fn grant(&mut self, grant: Grant<ConnectionId>, ticket: Ticket) {
        self.last_grant = Some(grant);
        self.leases.push(grant);
        self.conclude(ticket, Answer::Granted(grant.connection));
    }

    fn conclude(&mut self, ticket: Ticket, answer: Answer) {
        let before = std::mem::replace(&mut self.waiters[ticket.0].0, answer);
        assert_eq!(before, Answer::Waiting, "{ticket:?} was answered twice");
    }
}

pub(crate) fn change_limits<T: Types>(
    pool: &mut Pool<T>,
    limits: Limits,
    now: Instant,
    out: &mut Vec<Action<T>>,
) {
    pool.set_limits(limits, now, out);
    let mut next = Some(Page::default());
    while let Some(page) = next {
        next = pool.apply_limits(page, now, out);
    }
}

pub(crate) fn counts(stats: &Stats) -> [usize; 4] {
    [stats.leased, stats.available, stats.pending, stats.connecting]
}

#[expect(clippy::disallowed_methods, reason = "there is no other way to make an `Instant`")]
pub(crate) fn epoch() -> Instant {
    Instant::now()
}

pub(crate) const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn address(number: u16) -> SocketAddr {
    ([10, 0, 0, 1], number).into()
}

/// The route in the lane that was added as this one, counting from 1.
pub(crate) const fn in_lane(lane: usize, route: Route) -> Route {
    lane * ROUTES_PER_LANE + route
}

pub(crate) fn tagged(tag: char) -> Demand<char> {
    Demand { tag: Some(tag), ..PLAIN }
}

pub(crate) fn within(lease_timeout: Duration) -> Demand<char> {
    Demand { lease_timeout, ..PLAIN }
}

pub(crate) fn entering(entry: Entry) -> Demand<char> {
    Demand { entry, ..PLAIN }
}

pub(crate) const PLAIN: Demand<char> = Demand {
    tag: None,
    exclusive: false,
    near: None,
    entry: Entry::New,
    avoid: None,
    earns_budget: false,
    lease_timeout: Duration::MAX,
    deadline: None,
};
pub(crate) const EXCLUSIVE: Demand<char> = Demand { exclusive: true, ..PLAIN };
const ROUTES_PER_LANE: usize = 10_000_000;
pub(crate) const REFUSED: &str = "refused";
pub(crate) const A: Route = 0;
pub(crate) const B: Route = 1;
pub(crate) const C: Route = 2;
/// The two routes whose connections are not expected to carry one lease each.
pub(crate) const UNKNOWN: Route = Route::MAX;
pub(crate) const SHARED: Route = Route::MAX - 1;
