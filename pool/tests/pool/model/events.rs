//! How the model takes the events that come from outside the pool.

use std::time::{Duration, Instant};

use moorline_pool::{Capacity, CloseReason, ConnectionId, Failure, IdleTerms, LeaseId, Opened};

use super::state::{Connection, Model, Phase, ROUTES, SLOW_DIAL, Waiter};
use crate::sim::{Ticket, secs};

impl Model {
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
        if quiet_for.is_none() {
            self.settle_budget(self.connections[at].route);
        }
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
}

impl Connection {
    fn set_capacity(&mut self, capacity: u32) {
        self.capacity = capacity;
        self.is_watched |= capacity != 1;
        self.was_paused |= capacity == 0;
    }

    /// Returns whether that calls for a dial.
    fn replace_if_old(&mut self, now: Instant) -> bool {
        self.is_old(now) && !std::mem::replace(&mut self.is_replaced, true)
    }
}

const LONGEST_BACKOFF: Duration = secs(5);
