//! What the model knows, and how it takes the events that come from outside the pool.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use moorline_pool::{
    CloseReason, ConnectionId, Counters, Demand, Entry, Failure, IdleTerms, Limits, ReuseOrder,
    RouteSettings,
};

use crate::sim::{Route, Ticket, epoch, secs};

pub(super) const ROUTES: usize = 4;

pub(super) struct Model {
    pub(super) now: Instant,
    pub(super) limits: Limits,
    pub(super) order: ReuseOrder,
    pub(super) closed: bool,
    pub(super) routes: [RouteFacts; ROUTES],
    pub(super) connections: Vec<Connection>,
    /// In the order of service, except that replays go before all others.
    pub(super) waiters: Vec<Waiter>,
    pub(super) timer: Option<Instant>,
    pub(super) dialled: Vec<ConnectionId>,
    /// The kinds of outcome that have occurred.
    pub(super) seen: BTreeSet<String>,

    // These last for one step.
    /// The connection that has just been opened or released.
    pub(super) offered: Option<ConnectionId>,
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
    pub(super) closes: Vec<CloseReason>,
    pub(super) dial_error: Option<&'static str>,
    /// A dial has failed or been slow, and none has succeeded since.
    pub(super) may_be_doubted: bool,
    pub(super) failures_in_a_row: usize,
    /// No backoff lasts beyond this.
    pub(super) calm_at: Option<Instant>,
    pub(super) idle_life: Option<Duration>,
    /// How many connections were in use near their TTL or were the route's last, and have not been replaced.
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
            timer: None,
            dialled: Vec::new(),
            seen: BTreeSet::new(),
            offered: None,
            orphan: None,
            due_failures: Vec::new(),
            may_fail_all: None,
            due_closes: Vec::new(),
            displaceable: Vec::new(),
        }
    }

    pub(super) fn handle_dialed(
        &mut self,
        id: ConnectionId,
        owner: usize,
        ttl: Duration,
        life: Duration,
    ) {
        self.orphan = self.connections.iter().all(|known| known.id != id).then_some(id);
        let Some(at) = self.find(id, Phase::Connecting) else { return };
        let connection = &mut self.connections[at];
        let route = &mut self.routes[connection.route];
        route.dial_error = None;
        route.may_be_doubted = false;
        route.failures_in_a_row = 0;
        (connection.owner, connection.ttl, connection.opened) = (owner, ttl, self.now);
        connection.terms.life = route.idle_life.unwrap_or(life);
        (connection.phase, connection.since, self.offered) = (Phase::Idle, self.now, Some(id));
    }

    pub(super) fn handle_dial_failed(&mut self, id: ConnectionId, error: &'static str) {
        let Some(at) = self.find(id, Phase::Connecting) else { return };
        let Connection { route, since: began, .. } = self.connections.remove(at);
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
        let doomed = hopeless.take(most).chain(self.warm_ups(route));
        self.due_failures = doomed.map(|waiter| (waiter.ticket, Failure::Dial(error))).collect();
    }

    /// With `quiet_for`, the connection is handed back.
    pub(super) fn handle_release(
        &mut self,
        id: ConnectionId,
        mut terms: IdleTerms,
        quiet_for: Option<Duration>,
    ) {
        let Some(at) = self.find(id, Phase::Leased) else { return };
        self.end_lease(at);
        let connection = &mut self.connections[at];
        let route = &mut self.routes[connection.route];
        if let Some(quiet_for) = quiet_for {
            let whole = terms.life.min(route.idle_life.unwrap_or(Duration::MAX));
            terms.life = whole.saturating_sub(quiet_for);
            self.due_closes.extend(terms.life.is_zero().then_some(id));
        } else {
            route.idle_life = Some(terms.life);
        }
        if connection.is_old(self.now) && !connection.is_replaced {
            connection.is_replaced = true;
            route.replaceable += 1;
        }
        connection.terms = terms;
        (connection.phase, connection.since, self.offered) = (Phase::Idle, self.now, Some(id));
    }

    pub(super) fn handle_peer_close(&mut self, id: ConnectionId) {
        if let Some(at) = self.find(id, Phase::Leased) {
            self.end_lease(at);
            self.forget(at, CloseReason::ClosedByPeer);
        } else if let Some(at) = self.find(id, Phase::Idle) {
            self.forget(at, CloseReason::ClosedByPeer);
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
        assert_eq!(self.due_failures, [], "these should have failed");
        assert_eq!(self.due_closes, [], "these should have been closed");
        assert_eq!(self.displaceable, [], "one of these should have been displaced");
        assert_eq!(self.orphan, None, "it should have been closed");
        self.offered = None;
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
        if !connection.used {
            facts.calm_at = Some(self.now + LONGEST_BACKOFF);
        }
    }

    fn end_lease(&mut self, at: usize) {
        let connection = &self.connections[at];
        let counters = &mut self.routes[connection.route].counters;
        counters.releases += 1;
        counters.lease_time += self.now - connection.since;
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

    pub(super) fn open(&self, route: Route) -> usize {
        self.count(route, Phase::Leased) + self.count(route, Phase::Idle)
    }

    pub(super) fn held(&self, route: Route) -> usize {
        self.open(route) + self.count(route, Phase::Connecting)
    }

    pub(super) fn limit(&self, route: Route) -> usize {
        self.routes[route].settings.max.unwrap_or(self.limits.max_per_route)
    }

    pub(super) fn is_full(&self, route: Route) -> bool {
        self.held(route) >= self.limit(route)
    }

    pub(super) fn is_full_in_total(&self) -> bool {
        self.connections.len() >= self.limits.max_total
    }

    pub(super) fn is_over_a_limit(&self, route: Route) -> bool {
        self.held(route) > self.limit(route) || self.connections.len() > self.limits.max_total
    }

    /// Whether the route belongs in the pool's table.
    pub(super) fn is_kept(&self, route: Route) -> bool {
        self.held(route) + self.pending(route) > 0
            || self.routes[route].settings != RouteSettings::default()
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
        self.line(waiter.route).iter().take(dials).any(|first| first.ticket == waiter.ticket)
    }

    pub(super) fn has_more_waiters_than_dials(&self, route: Route) -> bool {
        self.line(route).len() > self.count(route, Phase::Connecting)
    }

    /// Whether a warm-up or the minimum calls for a dial, if `is_spare` connections count.
    pub(super) fn lacks_spares(
        &self,
        route: Route,
        is_spare: impl Fn(&Connection) -> bool,
    ) -> bool {
        let untagged = self.idle().filter(|idle| idle.route == route && idle.tag.is_none());
        let coming = self.count(route, Phase::Connecting).saturating_sub(self.line(route).len());
        untagged.filter(|idle| is_spare(idle)).count() + coming
            < self.routes[route].settings.min_idle
            || self.warm_ups(route).any(|warm_up| self.held(route) < self.target(warm_up))
    }
}

impl Connection {
    pub(super) fn suits(&self, demand: &Demand<char>) -> bool {
        let needs_new = demand.entry == Entry::Replay;
        !needs_new && (self.tag.is_none() || self.tag == demand.tag)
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
        now - self.since >= self.terms.life - self.terms.life / 4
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
