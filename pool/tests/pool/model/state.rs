//! What the model knows, and what follows from that.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use moorline_pool::{
    Capacity, CloseReason, ConnectionId, Counters, Demand, Entry, Failure, IdleTerms, LeaseId,
    Limits, ReuseOrder, RouteSettings, Types,
};

use super::retries::{Account, Parked};
use crate::sim::{Route, Ticket, epoch, secs};

pub(super) const ROUTES: usize = 6;

/// As `Plain`, with the last two routes expected to share their connections.
#[derive(Debug)]
pub(super) struct Mixed;

impl Types for Mixed {
    type Route = Route;
    type Tag = char;
    type Waiter = Ticket;
    type Handle = ConnectionId;
    type Error = &'static str;

    fn expected_capacity(route: &Route) -> Capacity {
        match route {
            4 => Capacity::Shared(2),
            5 => Capacity::Unknown,
            _ => Capacity::Single,
        }
    }
}

pub(super) struct Model {
    pub(super) now: Instant,
    pub(super) limits: Limits,
    pub(super) order: ReuseOrder,
    pub(super) closed: bool,
    pub(super) routes: [RouteFacts; ROUTES],
    pub(super) connections: Vec<Connection>,
    /// In the order of service, except that replays go before all others.
    pub(super) waiters: Vec<Waiter>,
    pub(super) parked: Vec<Parked>,
    pub(super) timer: Option<Instant>,
    pub(super) dialled: Vec<ConnectionId>,
    pub(super) granted: Vec<LeaseId>,
    pub(super) last_ticket: usize,
    /// When a stream last took a slot, after which free ones may be left for streams.
    pub(super) last_stream_taking: Option<Instant>,
    /// The kinds of outcome that have occurred.
    pub(super) seen: BTreeSet<String>,

    // These last for one step.
    pub(super) has_freed_a_slot: bool,
    /// Dials that may have been probes for the one that has just succeeded.
    pub(super) renewals: Vec<ConnectionId>,
    /// A route whose waiters may be spared their due failure, for the sake of a second dial.
    pub(super) may_spare: Option<Route>,
    /// The connection that has just been opened or released.
    pub(super) offered: Option<ConnectionId>,
    /// The offered connection, if it was idle and its pause has ended.
    pub(super) resumed: Option<ConnectionId>,
    /// A connection that has opened although the pool had forgotten its dial.
    pub(super) orphan: Option<ConnectionId>,
    pub(super) due_failures: Vec<(Ticket, Failure<&'static str>)>,
    /// A route whose other waiters may fail with those that are due to.
    pub(super) may_fail_all: Option<Route>,
    pub(super) due_closes: Vec<ConnectionId>,
    /// One of these must be displaced.
    pub(super) displaceable: Vec<Ticket>,
}

#[derive(Default)]
pub(super) struct RouteFacts {
    pub(super) settings: RouteSettings,
    pub(super) counters: Counters,
    pub(super) account: Account,
    pub(super) closes: Vec<CloseReason>,
    pub(super) dial_error: Option<&'static str>,
    /// A dial has failed or been slow, and none has succeeded since.
    pub(super) may_be_doubted: bool,
    pub(super) failures_in_a_row: usize,
    /// No backoff lasts beyond this.
    pub(super) calm_at: Option<Instant>,
    pub(super) idle_life: Option<Duration>,
    /// What its connections have last shown.
    pub(super) capacity: Option<u32>,
    /// How many connections were in use near their TTL or were the route's last, and have not been
    /// replaced.
    pub(super) replaceable: usize,
}

#[derive(Debug)]
pub(super) struct Connection {
    pub(super) id: ConnectionId,
    pub(super) route: Route,
    pub(super) phase: Phase,
    pub(super) since: Instant,
    pub(super) owner: usize,
    pub(super) tag: Option<char>,
    pub(super) used: bool,
    pub(super) is_replaced: bool,
    pub(super) capacity: u32,
    /// Each with when it began.
    pub(super) leases: Vec<(LeaseId, Instant)>,
    pub(super) is_exclusive: bool,
    pub(super) retired: Option<CloseReason>,
    /// Its capacity has been other than 1, so the pool watches its TTL.
    pub(super) is_watched: bool,
    /// It has been paused, which loses it its place among the idle ones.
    pub(super) was_paused: bool,
    /// Waiters up to this ticket came before it opened.
    pub(super) last_earlier_ticket: usize,
    pub(super) opened: Instant,
    pub(super) ttl: Duration,
    pub(super) terms: IdleTerms,
    pub(super) timer: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Connecting,
    Leased,
    Idle,
}

#[derive(Debug)]
pub(super) struct Waiter {
    pub(super) ticket: Ticket,
    pub(super) route: Route,
    pub(super) want: Want,
    pub(super) entered: Instant,
    /// From when its age is reported.
    pub(super) since: Instant,
}

#[derive(Debug)]
pub(super) enum Want {
    Lease(Demand<char>),
    WarmUp { count: usize, timeout: Duration },
}

impl Model {
    pub(super) fn new(limits: Limits, order: ReuseOrder) -> Self {
        Self {
            now: epoch(),
            limits,
            order,
            closed: false,
            routes: Default::default(),
            connections: Vec::new(),
            waiters: Vec::new(),
            parked: Vec::new(),
            timer: None,
            dialled: Vec::new(),
            granted: Vec::new(),
            last_ticket: 0,
            last_stream_taking: None,
            has_freed_a_slot: false,
            renewals: Vec::new(),
            may_spare: None,
            seen: BTreeSet::new(),
            offered: None,
            resumed: None,
            orphan: None,
            due_failures: Vec::new(),
            may_fail_all: None,
            due_closes: Vec::new(),
            displaceable: Vec::new(),
        }
    }

    /// Whether a connection whose TTL the pool watches is near it or past it.
    pub(super) fn has_old_shared(&self) -> bool {
        self.connections.iter().any(|one| one.is_watched && one.is_old(self.now))
    }

    pub(super) fn connection_of(&self, lease: LeaseId) -> Option<ConnectionId> {
        let holds = |one: &&Connection| one.leases.iter().any(|&(other, _)| other == lease);
        self.connections.iter().find(holds).map(|one| one.id)
    }

    pub(super) fn find_open(&self, id: ConnectionId) -> Option<usize> {
        self.find(id, Phase::Leased).or(self.find(id, Phase::Idle))
    }

    pub(super) fn on(&self, route: Route) -> impl Iterator<Item = &Connection> {
        self.connections.iter().filter(move |one| one.route == route)
    }

    pub(super) fn expected(&self, route: Route) -> Capacity {
        match self.routes[route].capacity {
            Some(1) => Capacity::Single,
            Some(capacity) => Capacity::Shared(capacity),
            None => Mixed::expected_capacity(&route),
        }
    }

    pub(super) fn is_paused(&self, route: Route) -> bool {
        self.on(route)
            .any(|one| one.phase != Phase::Connecting && one.retired.is_none() && one.capacity == 0)
    }

    /// Whether free slots may be left for streams. No route is rich enough to wait for longer.
    pub(super) fn may_leave_headroom(&self) -> bool {
        let told_until = self.timer.map_or(self.now, |timer| timer.min(self.now));
        self.last_stream_taking.is_some_and(|at| told_until < at + secs(1))
    }

    /// Whether a claim may find no slot for it.
    pub(super) fn is_crowded(&self) -> bool {
        self.is_full_in_total() || self.may_leave_headroom()
    }

    pub(super) fn has_free_slot(&self, route: Route) -> bool {
        !self.is_full(route) && !self.is_full_in_total()
    }

    pub(super) fn can_stream(&self, waiter: &Waiter) -> bool {
        self.on(waiter.route).any(|one| one.has_stream_for(waiter, self.now))
    }

    fn held_in_total(&self) -> usize {
        self.connections.iter().map(Connection::weight).sum()
    }

    fn leases_left(&self, route: Route) -> usize {
        let leases = self.on(route).map(|one| one.leases.len()).sum();
        self.limit(route).min(self.limits.max_total).saturating_sub(leases)
    }

    fn dials_wanted(&self, route: Route) -> usize {
        let line = self.line(route);
        let wanted = match self.expected(route) {
            Capacity::Single => line.len(),
            Capacity::Unknown | Capacity::Shared(0) => 1,
            Capacity::Shared(each) => {
                let party = |waiter: &&Waiter| match waiter.demand().unwrap() {
                    _ if waiter.is_replay() => Some(None),
                    Demand { tag: None, exclusive: true, .. } => None,
                    demand => Some(demand.tag),
                };
                let parties = BTreeSet::from_iter(line.iter().filter_map(party)).len();
                let loners = line.iter().filter(|it| it.demand().unwrap().exclusive).count();
                line.len()
                    .min(self.leases_left(route))
                    .div_ceil(each as usize)
                    .max(parties + loners)
            }
        };
        wanted.min(line.len())
    }

    pub(super) fn find(&self, id: ConnectionId, phase: Phase) -> Option<usize> {
        self.connections.iter().position(|found| (found.id, found.phase) == (id, phase))
    }

    pub(super) fn idle(&self) -> impl Iterator<Item = &Connection> {
        self.connections.iter().filter(|connection| connection.phase == Phase::Idle)
    }

    pub(super) fn count(&self, route: Route, phase: Phase) -> usize {
        self.connections.iter().filter(|one| (one.route, one.phase) == (route, phase)).count()
    }

    pub(super) fn dials(&self, route: Route) -> impl Iterator<Item = &Connection> {
        self.connections
            .iter()
            .filter(move |one| (one.route, one.phase) == (route, Phase::Connecting))
    }

    pub(super) fn has_slow_dial(&self, route: Route) -> bool {
        self.dials(route).any(|dial| self.now - dial.since >= SLOW_DIAL)
    }

    pub(super) fn may_fail_fast(&self, route: Route) -> bool {
        self.held(route) == 0 && self.routes[route].failures_in_a_row >= 16
    }

    /// The open connections that are not retired.
    pub(super) fn open(&self, route: Route) -> usize {
        self.on(route).filter(|one| one.phase != Phase::Connecting && one.retired.is_none()).count()
    }

    pub(super) fn held(&self, route: Route) -> usize {
        self.on(route).map(Connection::weight).sum()
    }

    pub(super) fn limit(&self, route: Route) -> usize {
        self.routes[route].settings.max.unwrap_or(self.limits.max_per_route)
    }

    pub(super) fn is_full(&self, route: Route) -> bool {
        self.held(route) >= self.limit(route)
    }

    pub(super) fn is_full_in_total(&self) -> bool {
        self.held_in_total() >= self.limits.max_total
    }

    pub(super) fn is_over_a_limit(&self, route: Route) -> bool {
        self.held(route) > self.limit(route) || self.held_in_total() > self.limits.max_total
    }

    /// Whether the route belongs in the pool's table.
    pub(super) fn is_kept(&self, route: Route) -> bool {
        self.held(route) + self.pending(route) > 0
            || self.routes[route].settings != RouteSettings::default()
            || self.parked.iter().any(|parked| parked.route == route)
    }

    pub(super) fn pending(&self, route: Route) -> usize {
        self.waiters.iter().filter(|waiter| waiter.route == route).count()
    }

    /// Those who wait for a lease, in the order of service.
    pub(super) fn line(&self, route: Route) -> Vec<&Waiter> {
        let on_route = self.waiters.iter().filter(|waiter| waiter.route == route);
        let mut line = on_route.filter(|waiter| waiter.demand().is_some()).collect::<Vec<_>>();
        line.sort_by_key(|waiter| !waiter.is_replay());
        line
    }

    pub(super) fn warm_ups(&self, route: Route) -> impl Iterator<Item = &Waiter> {
        self.waiters.iter().filter(move |waiter| waiter.route == route && waiter.demand().is_none())
    }

    /// How many open connections end this warm-up.
    pub(super) fn target(&self, warm_up: &Waiter) -> usize {
        let Want::WarmUp { count, .. } = warm_up.want else { panic!("{warm_up:?} is no warm-up") };
        count.min(self.limit(warm_up.route)).min(self.limits.max_total)
    }

    pub(super) fn is_covered(&self, waiter: &Waiter) -> bool {
        if self.routes[waiter.route].dial_error.is_some()
            && self.open(waiter.route) > 0
            && !waiter.is_replay()
        {
            return false;
        }
        let dials = self.count(waiter.route, Phase::Connecting);
        let each = match self.expected(waiter.route) {
            Capacity::Single => 1,
            Capacity::Shared(each) => each as usize,
            Capacity::Unknown => 1000,
        };
        let cover = (dials * each).min(self.leases_left(waiter.route)).max(dials);
        self.line(waiter.route).iter().take(cover).any(|first| first.ticket == waiter.ticket)
    }

    pub(super) fn lacks_dials(&self, route: Route) -> bool {
        self.dials_wanted(route) > self.count(route, Phase::Connecting)
    }

    /// Whether a warm-up or the minimum calls for a dial, if `is_spare` connections count.
    pub(super) fn lacks_spares(
        &self,
        route: Route,
        is_spare: impl Fn(&Connection) -> bool,
    ) -> bool {
        let dials = self.count(route, Phase::Connecting);
        let ready =
            self.on(route).filter(|one| one.tag.is_none() && one.has_room() && is_spare(one));
        let is_single = self.expected(route) == Capacity::Single;
        let coming = dials.saturating_sub(if is_single { self.line(route).len() } else { 0 });
        ready.count() + coming < self.routes[route].settings.min_idle
            || self.warm_ups(route).any(|warm_up| self.open(route) + dials < self.target(warm_up))
    }
}

impl Connection {
    /// Whether a waiter could have it once it has no lease.
    pub(super) fn suits(&self, waiter: &Waiter) -> bool {
        let demand = waiter.demand().unwrap();
        if waiter.is_replay() {
            let is_new_enough = waiter.ticket.0 <= self.last_earlier_ticket;
            return self.capacity > 1 && is_new_enough && self.tag == demand.tag;
        }
        self.capacity > 0 && (self.tag.is_none() || self.tag == demand.tag)
    }

    pub(super) fn has_stream_for(&self, waiter: &Waiter, now: Instant) -> bool {
        let demand = waiter.demand().unwrap();
        let is_shared = self.phase == Phase::Leased && self.has_room() && !self.is_past_ttl(now);
        is_shared && !demand.exclusive && self.tag == demand.tag && self.suits(waiter)
    }

    fn has_room(&self) -> bool {
        let is_taken = self.phase == Phase::Leased && self.is_exclusive;
        self.leases.len() < self.capacity as usize && self.retired.is_none() && !is_taken
    }

    fn weight(&self) -> usize {
        self.leases.len().max(1)
    }

    pub(super) fn is_past_ttl(&self, now: Instant) -> bool {
        now - self.opened >= self.ttl
    }

    /// When it may no longer stay idle.
    pub(super) fn end(&self) -> Option<Instant> {
        let ends = [self.opened.checked_add(self.ttl), self.since.checked_add(self.terms.life)];
        ends.into_iter().flatten().min()
    }

    pub(super) fn is_expired(&self, now: Instant) -> bool {
        self.end().is_some_and(|end| end <= now)
    }

    /// It is in the last quarter of its TTL, where it may be replaced.
    pub(super) fn is_old(&self, now: Instant) -> bool {
        now - self.opened >= self.ttl - self.ttl / 4
    }

    /// It is in the last quarter of its idle life.
    pub(super) fn is_stale(&self, now: Instant) -> bool {
        self.phase == Phase::Idle && now - self.since >= self.terms.life - self.terms.life / 4
    }
}

impl Waiter {
    pub(super) fn demand(&self) -> Option<&Demand<char>> {
        match &self.want {
            Want::Lease(demand) => Some(demand),
            Want::WarmUp { .. } => None,
        }
    }

    pub(super) fn is_replay(&self) -> bool {
        self.demand().is_some_and(|demand| demand.entry == Entry::Replay)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.demand()?.deadline
    }

    pub(super) fn lease_deadline(&self) -> Option<Instant> {
        self.entered.checked_add(match &self.want {
            Want::Lease(demand) => demand.lease_timeout,
            Want::WarmUp { timeout, .. } => *timeout,
        })
    }
}

/// No dial is overdue before this.
pub(super) const SLOW_DIAL: Duration = Duration::from_millis(350);
