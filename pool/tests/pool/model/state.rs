//! What the model knows, and how it takes the events that come from outside the pool.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use moorline_pool::{
    Capacity, CloseReason, ConnectionId, Counters, Demand, Entry, Failure, IdleTerms, LeaseId,
    Limits, Opened, ReuseOrder, RouteSettings, Types,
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

    pub(super) fn handle_dialed(&mut self, id: ConnectionId, opened: Opened<ConnectionId>) {
        let Opened { home, capacity, ttl, idle_life: life, .. } = opened;
        self.orphan = self.connections.iter().all(|known| known.id != id).then_some(id);
        let Some(at) = self.find(id, Phase::Connecting) else { return };
        let Connection { route, since: began, .. } = self.connections[at];
        let renewals = self.dials(route).filter(|dial| dial.since >= began + SLOW_DIAL);
        self.renewals = renewals.map(|dial| dial.id).collect();
        let connection = &mut self.connections[at];
        let route = &mut self.routes[route];
        route.dial_error = None;
        route.may_be_doubted = false;
        route.failures_in_a_row = 0;
        (connection.owner, connection.ttl, connection.opened) = (home.owner, ttl, self.now);
        connection.set_capacity(capacity);
        connection.last_earlier_ticket = self.last_ticket;
        route.capacity = Some(capacity);
        connection.terms.life = route.idle_life.unwrap_or(life);
        (connection.phase, connection.since, self.offered) = (Phase::Idle, self.now, Some(id));
    }

    pub(super) fn handle_dial_failed(&mut self, id: ConnectionId, error: &'static str) {
        let Some(at) = self.find(id, Phase::Connecting) else { return };
        let Connection { route, since: began, .. } = self.connections.remove(at);
        let is_first_failure = self.routes[route].failures_in_a_row == 0;
        let is_surely_first =
            is_first_failure && !self.routes[route].may_be_doubted && self.now - began < SLOW_DIAL;
        let facts = &mut self.routes[route];
        facts.counters.failed_dials += 1;
        facts.may_be_doubted = true;
        facts.failures_in_a_row += 1;
        (facts.dial_error, facts.calm_at) = (Some(error), Some(self.now + LONGEST_BACKOFF));
        let open = self.open(route);
        let next = self.dials(route).next().map(|dial| dial.since);
        let most = if next.is_none() { usize::MAX } else { 1 };
        // A dial that began much later may be the probe that renewed this one.
        self.may_fail_all = next.is_some_and(|next| next >= began + SLOW_DIAL).then_some(route);
        let hopeless =
            self.line(route).into_iter().filter(|waiter| open == 0 || waiter.is_replay());
        let is_shared_dial =
            self.expected(route) != Capacity::Single && hopeless.clone().count() > 1;
        let most = if is_shared_dial && is_surely_first { 0 } else { most };
        let doomed = hopeless.take(most).chain(self.warm_ups(route));
        self.due_failures = doomed.map(|waiter| (waiter.ticket, Failure::Dial(error))).collect();
        self.may_spare = (is_shared_dial && is_first_failure).then_some(route);
    }

    /// With `quiet_for`, the connection is handed back.
    pub(super) fn handle_release(
        &mut self,
        lease: LeaseId,
        mut terms: IdleTerms,
        quiet_for: Option<Duration>,
    ) {
        let Some(id) = self.connection_of(lease) else { return };
        let at = self.find(id, Phase::Leased).unwrap();
        self.end_leases(at, |other| other == lease);
        let connection = &mut self.connections[at];
        let is_last = connection.leases.is_empty();
        let route = &mut self.routes[connection.route];
        if let Some(quiet_for) = quiet_for {
            let whole = terms.life.min(route.idle_life.unwrap_or(Duration::MAX));
            terms.life = whole.saturating_sub(quiet_for);
            self.due_closes.extend((is_last && terms.life.is_zero()).then_some(id));
        } else {
            route.idle_life = Some(terms.life);
        }
        route.replaceable += usize::from(connection.replace_if_old(self.now));
        if !is_last {
            return;
        }
        self.due_closes.extend(connection.retired.map(|_| id));
        connection.terms = terms;
        (connection.phase, connection.since, self.offered) = (Phase::Idle, self.now, Some(id));
    }

    pub(super) fn handle_peer_close(&mut self, id: ConnectionId) {
        if let Some(at) = self.find(id, Phase::Leased) {
            self.end_leases(at, |_| true);
            self.forget(at, CloseReason::ClosedByPeer);
        } else if let Some(at) = self.find(id, Phase::Idle) {
            self.forget(at, CloseReason::ClosedByPeer);
        }
    }

    pub(super) fn handle_retire(&mut self, id: ConnectionId, reason: CloseReason) {
        let Some(at) = self.find_open(id) else { return };
        let connection = &mut self.connections[at];
        connection.retired.get_or_insert(reason);
        self.due_closes.extend((connection.phase == Phase::Idle).then_some(id));
        if connection.capacity == 0 {
            self.routes[connection.route].calm_at = Some(self.now + LONGEST_BACKOFF);
        }
    }

    pub(super) fn handle_capacity(&mut self, id: ConnectionId, capacity: u32) {
        let Some(at) = self.find_open(id) else { return };
        let connection = &mut self.connections[at];
        if connection.phase == Phase::Idle && connection.capacity == 0 {
            self.offered = Some(id);
            self.resumed = Some(id);
        }
        connection.set_capacity(capacity);
        if connection.retired.is_none() {
            self.routes[connection.route].capacity = Some(capacity);
        }
    }

    /// Whether a connection whose TTL the pool watches is near it or past it.
    pub(super) fn has_old_shared(&self) -> bool {
        self.connections.iter().any(|one| one.is_watched && one.is_old(self.now))
    }

    pub(super) fn handle_timeout(&mut self) {
        self.timer = None;
        for one in &mut self.connections {
            if !one.is_watched || one.phase != Phase::Leased || one.retired.is_some() {
                continue;
            }
            if one.is_past_ttl(self.now) {
                one.retired = Some(CloseReason::Ttl);
            }
            self.routes[one.route].replaceable += usize::from(one.replace_if_old(self.now));
        }
    }

    pub(super) fn handle_idle_timeout(&mut self, id: ConnectionId, next: Option<Instant>) {
        let Some(at) = self.find(id, Phase::Idle) else { return assert_eq!(next, None) };
        self.connections[at].timer = next;
        self.due_closes.extend(self.connections[at].is_expired(self.now).then_some(id));
    }

    pub(super) fn set_idle_timer(&mut self, id: ConnectionId, timer: Option<Instant>) {
        match self.find(id, Phase::Idle) {
            Some(at) if self.offered == Some(id) => self.connections[at].timer = timer,
            _ => assert_eq!(timer, None, "a stale call set a timer"),
        }
    }

    /// How many connections `close_idle` must close.
    pub(super) fn expect_close_idle(&mut self, idle_for: Duration) -> usize {
        let doomed = self.idle().filter(|idle| self.now - idle.since >= idle_for);
        self.due_closes = doomed.map(|idle| idle.id).collect();
        self.due_closes.len()
    }

    pub(super) fn end_step(&mut self) {
        let spared = Vec::from_iter(
            self.may_spare
                .take()
                .into_iter()
                .flat_map(|route| self.line(route))
                .map(|it| it.ticket),
        );
        self.due_failures.retain(|(ticket, _)| !spared.contains(ticket));
        assert_eq!(self.due_failures, [], "these should have failed");
        assert_eq!(self.due_closes, [], "these should have been closed");
        assert_eq!(self.displaceable, [], "one of these should have been displaced");
        assert_eq!(self.orphan, None, "it should have been closed");
        self.offered = None;
        self.resumed = None;
        self.has_freed_a_slot = false;
        self.renewals.clear();
        self.may_fail_all = None;
        for route in 0..ROUTES {
            self.routes[route].may_be_doubted |= self.has_slow_dial(route);
            if !self.is_kept(route) && !self.may_fail_fast(route) {
                let facts = &mut self.routes[route];
                (facts.dial_error, facts.idle_life, facts.replaceable) = (None, None, 0);
            }
        }
    }

    pub(super) fn take_waiter(&mut self, ticket: Ticket) -> Option<Waiter> {
        let at = self.waiters.iter().position(|waiter| waiter.ticket == ticket)?;
        Some(self.waiters.remove(at))
    }

    pub(super) fn forget(&mut self, at: usize, reason: CloseReason) {
        let connection = self.connections.remove(at);
        let facts = &mut self.routes[connection.route];
        facts.closes.push(reason);
        if connection.used && self.connections.iter().all(|other| other.route != connection.route) {
            facts.replaceable = facts.replaceable.max(1);
        }
        if !connection.used || connection.capacity == 0 {
            facts.calm_at = Some(self.now + LONGEST_BACKOFF);
        }
    }

    fn end_leases(&mut self, at: usize, ends: impl Fn(LeaseId) -> bool) {
        let connection = &mut self.connections[at];
        let counters = &mut self.routes[connection.route].counters;
        for (_, since) in connection.leases.extract_if(.., |&mut (lease, _)| ends(lease)) {
            counters.releases += 1;
            counters.lease_time += self.now - since;
        }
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

    fn set_capacity(&mut self, capacity: u32) {
        self.capacity = capacity;
        self.is_watched |= capacity != 1;
        self.was_paused |= capacity == 0;
    }

    /// Returns whether that calls for a dial.
    fn replace_if_old(&mut self, now: Instant) -> bool {
        self.is_old(now) && !std::mem::replace(&mut self.is_replaced, true)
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
const LONGEST_BACKOFF: Duration = secs(5);
