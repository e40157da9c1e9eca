//! When a claim may have the slot of another route's connection.

use std::time::{Duration, Instant};

use super::Taking;
use crate::pool::Pool;
use crate::records::{Claim, Need, PROBES, Route};
use crate::signs::{BUSY_GAP, Standing};
use crate::{Types, earliest};

/// When a claim may have a certain slot. `None` is never, as things stand.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Terms {
    freely: Option<Instant>,
    by_turn: Option<Instant>,
}

impl Terms {
    pub(super) fn earliest(self) -> Option<Instant> {
        earliest(self.freely, self.by_turn)
    }

    /// The taking of the connection, if these terms allow it now.
    pub(super) fn taking(self, key: usize, now: Instant) -> Option<Taking> {
        let has_come = |time: Option<Instant>| time.is_some_and(|time| time <= now);
        let is_turn = !has_come(self.freely);
        (!is_turn || has_come(self.by_turn)).then_some(Taking::Connection { key, is_turn })
    }
}

/// Paces the passing of slots among more busy routes than there are slots.
#[derive(Debug, Default)]
pub(crate) struct Turns {
    /// When the last turn was taken, and how many leases had ended by then.
    last: Option<(Instant, u64)>,
    /// When a lease last ended whose slot no `min_idle` keeps.
    last_release: Option<Instant>,
}

impl Turns {
    #[inline]
    pub(crate) fn handle_release<T: Types>(&mut self, route: &Route<T>, now: Instant) {
        if !is_minimum(route) {
            self.last_release = Some(now);
        }
    }

    pub(super) fn handle_turn(&mut self, releases: u64, now: Instant) {
        self.last = Some((now, releases));
    }

    /// When the next turn is due: after enough leases to dwarf its dial, or, if leases are slow,
    /// after `longest`.
    fn next(&self, releases: u64, longest: Duration, now: Instant) -> Instant {
        match self.last {
            Some((at, before)) if releases - before < LEASES_PER_TURN => at + longest,
            _ => now,
        }
    }

    /// When `claim` can no longer expect a slot from a turn, or soon from the end of a lease.
    fn standstill(&self, claim: Claim, now: Instant) -> Instant {
        let of_turns = self.last.map_or(now, |(at, _)| at + STANDSTILL);
        let of_leases = self.last_release.map_or(now, |at| at.min(claim.filed) + LONG_WAIT);
        of_turns.max(of_leases)
    }
}

impl<T: Types> Pool<T> {
    /// As [`terms`](Self::terms), for a connection that `min_idle` keeps. It goes only to a route
    /// that has none and no other way to one.
    pub(super) fn terms_of_kept(
        &self,
        claim: Claim,
        owner: usize,
        idle_since: Option<Instant>,
        now: Instant,
    ) -> Terms {
        let Need::Waiter(standing) = claim.need else { return Terms::default() };
        if claim.slots > 0 || self.dialers.unproven(standing) > 0 {
            return Terms::default();
        }
        let standstill = self.turns.standstill(claim, now);
        let owner = &self.routes[owner];
        let by_turn = if owner.slots() == 1 && self.is_sheltered(owner) {
            idle_since.map(|since| standstill.max(since + COLD))
        } else {
            Some(standstill)
        };
        Terms { freely: None, by_turn }
    }

    /// Whether a slot should rather come from a richer route, even at the end of a long lease.
    fn is_sheltered(&self, owner: &Route<T>) -> bool {
        !owner.rhythm.is_one_off() && owner.slots() < self.connections.average_slots()
    }

    /// When `claim`, which is that of `route`, may have the slot of a connection of `owner`. The
    /// connection has been idle since `idle_since`, or else has a waiter.
    pub(super) fn terms(
        &self,
        route: usize,
        claim: Claim,
        owner: usize,
        idle_since: Option<Instant>,
        now: Instant,
    ) -> Terms {
        let Need::Waiter(standing) = claim.need else { return Terms::default() };
        let owner = &self.routes[owner];
        let once_idle_for = |time| idle_since.and_then(|since| since.checked_add(time));
        let freely = |from| Terms { freely: from, by_turn: None };
        let next_turn = || Some(self.turns.next(self.counters.releases, self.longest_turn(), now));

        // Nobody has come back for a connection since the route's only use, as with a crawler.
        let is_left_over = owner.rhythm.is_one_off();

        match standing {
            Standing::Untried if claim.slots > 0 => Terms::default(),
            Standing::Doubted if claim.slots >= PROBES => Terms::default(),
            _ if is_left_over && claim.slots == 0 && idle_since.is_some() => freely(Some(now)),
            Standing::Doubted if !self.has_share(standing) => Terms::default(),
            _ if self.is_sheltered(owner) || !self.has_share(standing) => {
                freely(once_idle_for(COLD.max(unneeded_after(claim))))
            }
            Standing::Doubted => Terms { freely: once_idle_for(COLD), by_turn: next_turn() },
            _ if is_much_richer(owner, claim) => freely(Some(now)),
            _ if claim.slots == 0 => {
                // A lone caller gains nothing by waiting, since nobody else can come back.
                let is_alone = self.waiters.len() == 1
                    && self.connections.idle_count() == self.connections.slots()
                    && idle_since.is_some_and(|since| since <= claim.filed);
                let grace =
                    if owner.rhythm.is_busy() && !is_alone { BUSY_GAP } else { Duration::ZERO };
                Terms { freely: once_idle_for(grace), by_turn: next_turn() }
            }
            _ => {
                let unneeded = once_idle_for(unneeded_after(claim));
                let first = self.routes[route].queue.first().map(|key| self.waiters[key].since);
                let waited_long = first.map(|since| since.min(claim.filed) + LONG_WAIT);
                // With a difference of one, the slot would only pass back and forth.
                freely(earliest(unneeded, waited_long.filter(|_| owner.slots() > claim.slots + 1)))
            }
        }
    }

    /// Each slot gets its turn at least once in `ROUND`, however slow the leases are.
    fn longest_turn(&self) -> Duration {
        ROUND.div_f64(self.limits.max_total as f64).min(STANDSTILL)
    }
}

/// Whether `route` would still have as many slots as the claimant if it gave one up, and by a
/// margin that the ups and downs of a steady load do not reach.
pub(super) fn is_much_richer<T: Types>(route: &Route<T>, claim: Claim) -> bool {
    route.slots() >= 2 * (claim.slots + 1)
}

/// How long another route's connection must have been idle to be worth less than one more for the
/// claimant. The more the claimant has, the less it gains.
pub(super) fn unneeded_after(claim: Claim) -> Duration {
    LONG_WAIT.saturating_mul(claim.slots as u32)
}

/// Whether `route` has no more slots than its `min_idle` keeps.
pub(super) fn is_minimum<T: Types>(route: &Route<T>) -> bool {
    route.slots() <= route.settings.min_idle
}

/// Moving a slot costs a handshake, which pays only if the wait is well above one.
const LONG_WAIT: Duration = Duration::from_millis(100);
/// A connection that has been idle for this long may go even for a dial that is likely to fail.
const COLD: Duration = Duration::from_secs(1);
/// Turns then cost about one dial in this many requests.
const LEASES_PER_TURN: u64 = 32;
const ROUND: Duration = Duration::from_secs(5);
/// With no turn for this long, none is coming.
const STANDSTILL: Duration = Duration::from_millis(300);
