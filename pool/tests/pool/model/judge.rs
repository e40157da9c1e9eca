//! Whatever the pool does needs a reason. The model checks it, and then does the same.

use std::fmt::Debug;
use std::time::Duration;

use moorline_pool::{
    Action, Bottleneck, CloseReason, ConnectionId, Demand, Entry, Failure, Grant, IdleTerms,
    Leased, Refusal, ReuseOrder,
};

use super::state::{Connection, Mixed, Model, Phase, ROUTES, SLOW_DIAL, Waiter, Want};
use crate::sim::{Route, Ticket};

impl Model {
    /// Judges the immediate answer to a lease or a warm-up.
    pub(super) fn judge_entry(
        &mut self,
        route: Route,
        want: Want,
        ticket: Ticket,
        outcome: Leased<Mixed>,
    ) {
        let waiter = Waiter { ticket, route, want, entered: self.now, since: self.now };
        let mut best = waiter.demand().map_or(Vec::new(), |demand| self.best_idle(&waiter, demand));
        // While slots are left for streams, the route's own waiters may have the first claim.
        let is_behind = self.may_leave_headroom()
            && !self.line(route).is_empty()
            && !matches!(outcome, Leased::Granted(..));
        if best.is_empty() && waiter.demand().is_some() && self.has_free_slot(route) && !is_behind {
            let shared = self.on(route).filter(|one| one.has_stream_for(&waiter, self.now));
            best = shared.map(|one| one.id).collect();
        }
        let refusal = self.refusal(&waiter, !best.is_empty());
        self.note_for_budget(&waiter, refusal);
        let counters = &mut self.routes[route].counters;
        match (refusal, waiter.demand().map(|demand| demand.entry)) {
            (Some(Refusal::QueueFull(_)), _) => counters.queue_full += 1,
            (None, Some(Entry::New | Entry::FollowUp)) => counters.requests += 1,
            (None, Some(Entry::Replay)) => counters.replays += 1,
            _ => {}
        }
        match outcome {
            Leased::Refused(given, returned) => {
                assert_eq!((Some(given), returned), (refusal, ticket));
                self.note(given);
            }
            Leased::Granted(grant, returned) => {
                assert_eq!((refusal, returned), (None, ticket));
                assert!(best.contains(&grant.connection), "{grant:?} is none of {best:?}");
                self.lease(grant, &waiter, false);
            }
            Leased::Queued(_) => {
                assert_eq!((refusal, best), (None, vec![]), "{waiter:?} should not be queued");
                self.enqueue(waiter);
            }
        }
    }

    pub(super) fn judge(&mut self, action: Action<Mixed>) {
        match action {
            Action::Grant(grant, ticket) => self.judge_grant(grant, ticket),
            Action::Warm(ticket) => {
                let warm_up = self.take_waiter(ticket).expect("it is answered once");
                assert!(self.open(warm_up.route) >= self.target(&warm_up));
                self.note("Warm");
            }
            Action::Due(ticket) => self.judge_due(ticket),
            Action::Fail(Failure::Closed, ticket) if self.unpark(ticket).is_some() => {
                assert!(self.closed)
            }
            Action::Fail(failure, ticket) => self.judge_failure(failure, ticket),
            Action::Dial(id, route, _) => self.judge_dial(id, route),
            Action::Abort(id) => self.judge_abort(id),
            Action::Close(home, reason) => self.judge_close(home.handle, reason),
            Action::Timer(at) => self.timer = Some(self.timer.map_or(at, |set| set.min(at))),
            Action::DropRoute(_) | Action::DropError(_) => {}
        }
    }

    /// The idle connections that are equally the best for a demand.
    fn best_idle(&self, waiter: &Waiter, demand: &Demand<char>) -> Vec<ConnectionId> {
        let rank = |idle: &Connection| {
            let age = (self.now - idle.since).as_nanos() as i128;
            let (prefers_near, place) = match self.order {
                ReuseOrder::NewestFirst => (true, -age),
                ReuseOrder::OldestFirst => (false, age),
            };
            if idle.tag.is_some() || idle.is_replaced {
                return (idle.tag.is_some(), false, false, place);
            }
            (false, true, prefers_near && demand.near == Some(idle.owner), place)
        };
        let usable = || {
            let on_route = self.idle().filter(move |idle| idle.route == waiter.route);
            on_route.filter(|idle| idle.suits(waiter) && !idle.is_expired(self.now))
        };
        let best = usable().map(rank).max();
        let is_in_order = usable().all(|idle| !idle.was_paused);
        usable()
            .filter(|idle| !is_in_order || Some(rank(idle)) == best)
            .map(|idle| idle.id)
            .collect()
    }

    fn route_bottleneck(&self, route: Route) -> Bottleneck {
        match self.routes[route].settings.max {
            Some(own) => Bottleneck::OwnLimit(own),
            None => Bottleneck::Route(self.limits.max_per_route),
        }
    }

    fn refusal(&self, waiter: &Waiter, has_idle: bool) -> Option<Refusal> {
        let (limit, max_total) = (self.limit(waiter.route), self.limits.max_total);
        match waiter.want {
            _ if self.closed => Some(Refusal::Closed),
            Want::WarmUp { count, .. } if count > limit => {
                Some(Refusal::OverLimit(self.route_bottleneck(waiter.route)))
            }
            Want::WarmUp { count, .. } if count > max_total => {
                Some(Refusal::OverLimit(Bottleneck::Total(max_total)))
            }
            _ if has_idle || !self.overflows(waiter) => None,
            _ if self.victims_for(waiter.route).is_empty() => {
                Some(Refusal::QueueFull(self.limits.max_pending))
            }
            _ => None,
        }
    }

    fn overflows(&self, waiter: &Waiter) -> bool {
        self.waiters.len() >= self.limits.max_pending
            && waiter
                .demand()
                .is_none_or(|demand| matches!(demand.entry, Entry::New | Entry::Retry))
    }

    /// The last of each longest line, if it would still be no shorter than that of `route`.
    fn victims_for(&self, route: Route) -> Vec<Ticket> {
        let mut lines = (0..ROUTES).map(|route| self.line(route)).collect::<Vec<_>>();
        lines.iter_mut().for_each(|line| line.retain(|waiter| !waiter.is_replay()));
        let longest = lines.iter().map(Vec::len).max().unwrap_or(0);
        lines.retain(|line| line.len() == longest && longest > self.pending(route) + 1);
        lines.iter().map(|line| line[longest - 1].ticket).collect()
    }

    fn enqueue(&mut self, mut waiter: Waiter) {
        if self.overflows(&waiter) {
            self.displaceable = self.victims_for(waiter.route);
        }
        if waiter.demand().is_some_and(|demand| demand.entry == Entry::Requeue) {
            let overtaken = self.line(waiter.route).into_iter().find(|first| !first.is_replay());
            waiter.since = overtaken.map_or(self.now, |first| first.since);
            self.waiters.insert(0, waiter);
        } else {
            self.waiters.push(waiter);
        }
    }

    fn judge_grant(&mut self, grant: Grant<ConnectionId>, ticket: Ticket) {
        if self.find(grant.connection, Phase::Leased).is_some() {
            return self.judge_stream(grant, ticket);
        }
        assert_eq!(self.offered.take(), Some(grant.connection), "it was not just freed");
        let connection = &self.connections[self.find(grant.connection, Phase::Idle).unwrap()];
        let (route, is_new) = (connection.route, !connection.used && self.resumed.is_none());
        assert!(!self.closed && !self.is_over_a_limit(route));

        let suits = |waiter: &Waiter| is_new || connection.suits(waiter);
        self.judge_order(route, suits, ticket);
        assert!(is_new || !connection.is_past_ttl(self.now), "it is past its TTL");
        let waiter = self.take_waiter(ticket).unwrap();
        self.lease(grant, &waiter, is_new);
        self.note("Grant");
    }

    fn judge_stream(&mut self, grant: Grant<ConnectionId>, ticket: Ticket) {
        let connection = &self.connections[self.find(grant.connection, Phase::Leased).unwrap()];
        let route = connection.route;
        assert!(!self.closed && self.has_free_slot(route), "over a limit");
        self.judge_order(route, |waiter| connection.has_stream_for(waiter, self.now), ticket);
        if self.has_freed_a_slot {
            self.last_stream_taking = Some(self.now);
        }
        let waiter = self.take_waiter(ticket).unwrap();
        self.lease(grant, &waiter, false);
        self.note(if waiter.is_replay() { "SharedReplay" } else { "Stream" });
    }

    /// Of the waiters that a connection `suits`, the first is served, or the last if that is late.
    fn judge_order(&self, route: Route, suits: impl Fn(&Waiter) -> bool, ticket: Ticket) {
        let line = self.line(route);
        // Replays are served strictly in order.
        let may_go = |at: &usize| suits(line[*at]) && (*at == 0 || !line[*at].is_replay());
        let (first, last) = ((0..line.len()).find(may_go), (0..line.len()).rfind(may_go));
        let may_be_late =
            first.is_some_and(|at| line[at].deadline().is_some() && line[at].since < self.now);
        let served = line.iter().position(|waiter| waiter.ticket == ticket);
        assert!(served == first || (served == last && may_be_late), "it is not first in line");
        let may_overtake = self.count(route, Phase::Connecting) > 0
            || self.routes[route].may_be_doubted
            || self.is_paused(route)
            || self.routes[route].capacity == Some(0)
            || (self.has_free_slot(route) && self.on(route).any(|one| one.is_watched));
        assert!(first == Some(0) || may_overtake, "the first in line is starved");
    }

    pub(super) fn lease(&mut self, grant: Grant<ConnectionId>, waiter: &Waiter, is_new: bool) {
        assert!(!self.granted.contains(&grant.lease), "an id is used twice");
        self.granted.push(grant.lease);
        let at = self.find_open(grant.connection).unwrap();
        let (connection, demand) = (&mut self.connections[at], waiter.demand().unwrap());
        assert_eq!((grant.home.handle, grant.home.owner), (connection.id, connection.owner));
        assert!(
            connection.leases.len() < connection.capacity as usize && connection.retired.is_none()
        );
        let is_idle = connection.phase == Phase::Idle;
        let idle_for = if is_idle { self.now - connection.since } else { Duration::ZERO };
        assert_eq!(grant.idle_for, (!is_new).then_some(idle_for));
        connection.phase = Phase::Leased;
        connection.used = true;
        connection.tag = demand.tag;
        connection.is_exclusive = demand.exclusive;
        connection.terms.nearly_spent = false;
        connection.leases.push((grant.lease, self.now));
        self.routes[waiter.route].counters.reuses += u64::from(!is_new);
    }

    fn judge_failure(&mut self, failure: Failure<&'static str>, ticket: Ticket) {
        let waiter = self.waiters.iter().find(|waiter| waiter.ticket == ticket);
        let waiter = waiter.expect("it is answered once");
        let (route, is_covered) = (waiter.route, self.is_covered(waiter));
        let dial_error = self.routes[route].dial_error;
        match failure {
            Failure::LeaseTimeout { .. } => {
                assert!(waiter.lease_deadline().is_some_and(|at| at <= self.now) && !is_covered);
                let bottleneck = match self.is_full(route) {
                    true => Some(self.route_bottleneck(route)),
                    false => {
                        self.is_full_in_total().then_some(Bottleneck::Total(self.limits.max_total))
                    }
                };
                let total = Some(Bottleneck::Total(self.limits.max_total));
                let is_held_back = self.may_leave_headroom()
                    && failure == Failure::LeaseTimeout { bottleneck: total, dial_error };
                if !is_held_back {
                    assert_eq!(failure, Failure::LeaseTimeout { bottleneck, dial_error });
                }
                self.routes[route].counters.lease_timeouts += 1;
            }
            Failure::Deadline { .. } => {
                assert!(waiter.deadline().is_some_and(|at| at <= self.now));
                let mut dials =
                    self.connections.iter().filter(|one| one.phase == Phase::Connecting);
                let dial = dials.find(|dial| is_covered && dial.route == route).map(|dial| dial.id);
                assert_eq!(failure, Failure::Deadline { dial, dial_error });
                self.routes[route].counters.abandoned_waits += 1;
            }
            Failure::Dial(error) => {
                assert_eq!(Some(error), dial_error);
                let due = self.due_failures.iter().position(|&(due, _)| due == ticket);
                let is_hopeless = self.open(route) == 0 || waiter.is_replay();
                let may_fail = self.may_fail_all == Some(route) || self.may_fail_fast(route);
                match due {
                    Some(at) => _ = self.due_failures.remove(at),
                    None => assert!(is_hopeless && may_fail, "{waiter:?} still had hope"),
                }
            }
            Failure::Displaced(size) => {
                assert!(std::mem::take(&mut self.displaceable).contains(&ticket));
                assert_eq!(size, self.limits.max_pending);
                self.routes[route].counters.queue_full += 1;
            }
            Failure::Closed => assert!(self.closed),
        }
        self.take_waiter(ticket);
        self.note(failure);
    }

    fn judge_dial(&mut self, id: ConnectionId, route: Route) {
        assert!(!self.closed && !self.is_full(route) && !self.is_full_in_total(), "over a limit");
        assert!(!self.is_paused(route), "a pause is answered with a dial");
        assert_eq!(id.serial(), self.dialled.len() as u64 + 1);
        let is_failing = self.routes[route].dial_error.is_some();
        let is_renewal = self.has_slow_dial(route) && !self.line(route).is_empty();
        let are_slow = self.dials(route).all(|dial| self.now - dial.since >= SLOW_DIAL);
        assert!(!is_failing || are_slow, "a second probe");

        let now = self.now;
        let is_fresh = |idle: &Connection| {
            !(idle.is_old(now) || idle.is_stale(now) || idle.terms.nearly_spent)
        };
        if !is_renewal && !self.lacks_dials(route) && !self.lacks_spares(route, is_fresh) {
            let replaceable = &mut self.routes[route].replaceable;
            *replaceable = replaceable.checked_sub(1).expect("a dial needs a reason");
        }
        self.routes[route].counters.dials += 1;
        self.dialled.push(id);
        self.connections.push(Connection {
            id,
            route,
            phase: Phase::Connecting,
            since: now,
            owner: 0,
            tag: None,
            used: false,
            is_replaced: false,
            capacity: 0,
            leases: Vec::new(),
            is_exclusive: false,
            retired: None,
            is_watched: false,
            was_paused: false,
            last_earlier_ticket: 0,
            opened: now,
            ttl: Duration::MAX,
            terms: IdleTerms { life: Duration::MAX, nearly_spent: false },
            timer: None,
        });
    }

    fn judge_abort(&mut self, id: ConnectionId) {
        let at = self.find(id, Phase::Connecting).expect("only a dial is aborted");
        let route = self.connections[at].route;
        let is_wanted = (0..ROUTES).any(|other| other != route && self.may_claim(other))
            || self.line(route).iter().any(|waiter| self.can_stream(waiter));
        let is_needed = self.is_crowded() && is_wanted;
        let is_stuck = self.has_slow_dial(route) || self.renewals.contains(&id);
        assert!(is_needed || is_stuck, "{id} is neither stuck nor in the way");
        self.routes[route].may_be_doubted |= self.has_slow_dial(route);
        self.routes[route].counters.aborted_dials += 1;
        self.connections.remove(at);
        self.has_freed_a_slot = true;
        self.note("Abort");
    }

    fn may_claim(&self, route: Route) -> bool {
        let wants_spare = self.routes[route].settings.min_idle + self.routes[route].replaceable > 0;
        !self.is_full(route) && (self.pending(route) > 0 || wants_spare)
    }

    fn judge_close(&mut self, id: ConnectionId, reason: CloseReason) {
        if self.orphan.take_if(|orphan| *orphan == id).is_some() {
            return;
        }
        let at = self.find(id, Phase::Idle).expect("only an idle connection is closed");
        let connection = &self.connections[at];
        let route = connection.route;
        // A connection is retired early only if its replacement needs its slot.
        let may_retire = connection.is_expired(self.now) || self.is_full(route);
        let is_justified = match reason {
            _ if connection.retired == Some(reason) => true,
            CloseReason::Ttl => connection.is_old(self.now) && may_retire,
            CloseReason::IdleTimeout => connection.is_stale(self.now) && may_retire,
            CloseReason::UseLimit => connection.terms.nearly_spent && may_retire,
            CloseReason::OverLimit => self.is_over_a_limit(route),
            CloseReason::OnDemand => self.due_closes.contains(&id),
            CloseReason::Shutdown => self.closed,
            CloseReason::MadeRoom => self.makes_room(connection),
            _ => false,
        };
        assert!(is_justified, "{connection:?} is closed as {reason:?}");
        self.due_closes.retain(|&due| due != id);
        self.has_freed_a_slot |= reason == CloseReason::MadeRoom;
        self.forget(at, reason);
        self.note(reason);
    }

    /// Whether a waiter needs the slot.
    fn makes_room(&self, victim: &Connection) -> bool {
        let needs_dial = |route| {
            self.lacks_dials(route)
                || self.line(route).iter().any(|waiter| self.can_stream(waiter))
                || (self.has_slow_dial(route) && !self.line(route).is_empty())
        };
        let for_own_route = self.is_full(victim.route) && needs_dial(victim.route);
        let for_any_route =
            self.is_crowded() && (0..ROUTES).any(|route| needs_dial(route) && !self.is_full(route));
        for_own_route || for_any_route
    }

    /// Records the name of a variant.
    pub(super) fn note(&mut self, outcome: impl Debug) {
        let text = format!("{outcome:?}");
        self.seen.extend(
            text.split(|c: char| !c.is_alphabetic())
                .find(|word| !word.is_empty())
                .map(String::from),
        );
    }
}
