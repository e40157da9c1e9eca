//! The search for a slot that a claim may take, when none is free.

use std::time::Instant;

use super::Taking;
use super::terms::{is_minimum, is_much_richer};
use crate::Types;
use crate::pool::Pool;
use crate::records::{Claim, Need};
use crate::signs::Standing;

impl<T: Types> Pool<T> {
    /// The route and claim that may have the slot of a connection that was just released, although
    /// that connection has a waiter.
    pub(crate) fn heir(&self, key: usize, now: Instant) -> Option<(usize, Claim, Taking)> {
        let owner = self.connections[key].route;
        if self.claims.is_empty() || self.has_room() || self.is_protected(owner) {
            return None;
        }
        let mut others =
            self.claimants().into_iter().flatten().filter(|&(route, _)| route != owner);
        others.find_map(|(route, claim)| {
            let terms = if is_minimum(&self.routes[owner]) {
                self.terms_of_kept(claim, owner, None, now)
            } else {
                self.terms(route, claim, owner, None, now)
            };
            Some((route, claim, terms.taking(key, now)?))
        })
    }

    /// A slot that the claim of `route` may take. If there is none now, this notes when to look
    /// again.
    pub(super) fn find_slot(&mut self, route: usize, claim: Claim, now: Instant) -> Option<Taking> {
        if let Some(dial) = self.stuck_dial(claim, now).filter(|&dial| !self.is_reserved(dial)) {
            return Some(Taking::Dial(dial));
        }
        let of_another = match claim.need {
            // What has yet to connect takes another dial's slot before that of a connection.
            Need::Waiter(Standing::Untried | Standing::Doubted) => self
                .rival_dial(route, claim)
                .or_else(|| self.idle_connection(route, claim, now))
                .or_else(|| self.kept_connection(claim, now)),
            Need::Waiter(Standing::Proven) => self
                .idle_connection(route, claim, now)
                .or_else(|| self.rival_dial(route, claim))
                .or_else(|| self.kept_connection(claim, now)),
            Need::Minimum | Need::Standby => return None,
        };
        // No waiter can use the route's own idle connection, or it would not be idle.
        let own = self.routes[route].holdings.idle().front();
        of_another.or(own.map(|key| Taking::Connection { key, is_turn: false }))
    }

    /// A dial that a doubted route has no right to.
    fn stuck_dial(&mut self, claim: Claim, now: Instant) -> Option<usize> {
        if let Some(storming) = self.dialers.storming() {
            // The route keeps its oldest dial and its newest.
            return self.connections.oldest_first(self.routes[storming].holdings.dials()).nth(1);
        }
        let (chance_ends, doubted) = self.dialers.oldest_doubted()?;
        let is_due = match claim.need {
            Need::Waiter(Standing::Doubted) => {
                let may_replace = claim.slots == 0 && !self.has_share(Standing::Doubted);
                may_replace && self.is_due(Some(chance_ends), now)
            }
            _ => self.dialers.unproven(Standing::Doubted) > self.share(),
        };
        self.routes[doubted].holdings.dials().back().filter(|_| is_due)
    }

    /// A dial that may well succeed, but whose route has less right to the slot than `route`.
    fn rival_dial(&self, route: usize, claim: Claim) -> Option<Taking> {
        let richer = self.dialers.most_dials().filter(|&rival| {
            rival != route
                && is_much_richer(&self.routes[rival], claim)
                && !is_minimum(&self.routes[rival])
        });
        let rival = match claim.need {
            Need::Waiter(standing)
                if self.has_share(standing)
                    && self.dialers.unproven(Standing::Untried) > self.share() =>
            {
                self.dialers.newest_untried()
            }
            Need::Waiter(Standing::Proven) => richer,
            Need::Waiter(Standing::Untried) if claim.slots == 0 => richer.filter(|&rival| {
                self.has_share(Standing::Untried)
                    || self.routes[rival].reach.standing() == Standing::Untried
            }),
            _ => None,
        };
        self.routes[rival?]
            .holdings
            .dials()
            .back()
            .filter(|&dial| !self.is_reserved(dial))
            .map(Taking::Dial)
    }

    fn idle_connection(&mut self, route: usize, claim: Claim, now: Instant) -> Option<Taking> {
        let mut oldest = [None; IDLE_CANDIDATES];
        while let Some(kept) = self.oldest_idle(&mut oldest) {
            self.connections.set_kept(kept, true);
        }
        let newest = self.connections.newest_unkept().filter(|&key| !self.is_kept(key));
        let goes_round = self.goes_round(route, oldest[0]?, now);
        let visitor = newest.filter(|&key| goes_round && self.connections[key].uses == 1);
        [visitor].into_iter().chain(oldest).chain([newest]).flatten().find_map(|key| {
            let record = &self.connections[key];
            let terms = self.terms(route, claim, record.route, Some(record.since), now);
            self.is_due(terms.earliest(), now);
            terms.taking(key, now)
        })
    }

    /// Fills `oldest`, unless it meets a connection that `min_idle` keeps, which it returns.
    fn oldest_idle(&self, oldest: &mut [Option<usize>]) -> Option<usize> {
        oldest.fill(None);
        for (place, key) in oldest.iter_mut().zip(self.connections.unkept()) {
            if self.is_kept(key) {
                return Some(key);
            }
            *place = Some(key);
        }
        None
    }

    /// Whether `route` has been away for longer than the `oldest` idle connection has been idle, as
    /// it has when callers go round more routes than there are slots. The oldest is then the one
    /// that they need next, and the newest the one that they need last.
    fn goes_round(&self, route: usize, oldest: usize, now: Instant) -> bool {
        let idle_for = now.saturating_duration_since(self.connections[oldest].since);
        self.routes[route].rhythm.gap().is_some_and(|away| away >= idle_for)
    }

    fn kept_connection(&mut self, claim: Claim, now: Instant) -> Option<Taking> {
        let key = self.connections.kept().find(|&key| !self.is_reserved(key))?;
        let record = &self.connections[key];
        let terms = self.terms_of_kept(claim, record.route, Some(record.since), now);
        self.is_due(terms.earliest(), now);
        terms.taking(key, now)
    }

    /// Whether an idle connection is one of those that its route's `min_idle` keeps.
    fn is_kept(&self, key: usize) -> bool {
        let route = &self.routes[self.connections[key].route];
        route.holdings.idle().len() <= route.settings.min_idle || self.is_reserved(key)
    }

    /// Whether a connection or dial has a slot of its route's reserve.
    fn is_reserved(&self, key: usize) -> bool {
        self.is_protected(self.connections[key].route)
    }
}

/// How many of the oldest idle connections a claim looks at, which keeps the search short.
const IDLE_CANDIDATES: usize = 8;
