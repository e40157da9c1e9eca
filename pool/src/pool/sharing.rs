//! Which route gets a slot at `max_total`, and which gives one up.
//!
//! A lease is never cut short, so only a dial or a free connection can yield its slot. Three rules
//! say when it does:
//!
//! 1. **A slot goes to whoever has fewest,** and is taken from a route that has clearly more.
//! 2. **Dials that may come to nothing have a share.** Untried routes and doubted routes can each
//!    keep a sixteenth of the pool dialling. Past that they use only what nobody else wants.
//! 3. **A handshake must be paid for.** A connection that is in use goes to a route that is no
//!    poorer only in [turns](Turns), and what `min_idle` keeps only if nothing else moves.

use std::time::{Duration, Instant};

use super::Pool;
use crate::records::{Claim, Need, PROBES, Route};
use crate::signs::{BUSY_GAP, Standing};
use crate::{Action, CloseReason, Types, earliest};

/// Paces the passing of slots among more busy routes than there are slots.
#[derive(Debug, Default)]
pub(super) struct Turns {
    /// When the last turn was taken, and how many leases had ended by then.
    last: Option<(Instant, u64)>,
}

impl Turns {
    /// When the next turn is due: after enough leases to dwarf its dial, or, if leases are slow,
    /// after `longest`.
    fn next(&self, releases: u64, longest: Duration, now: Instant) -> Instant {
        match self.last {
            Some((at, before)) if releases - before < LEASES_PER_TURN => at + longest,
            _ => now,
        }
    }

    fn last(&self) -> Option<Instant> {
        self.last.map(|(at, _)| at)
    }
}

/// The order in which claims get free slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    ShutOut,
    Minimum,
    More,
    TrialOverShare,
    Spare,
    ProbeOverShare,
}

/// When a claim may have a certain slot. `None` is never, as things stand.
#[derive(Clone, Copy, Debug, Default)]
struct Terms {
    freely: Option<Instant>,
    by_turn: Option<Instant>,
}

/// A slot that a claim may have now.
#[derive(Clone, Copy, Debug)]
pub(super) enum Taking {
    Dial(usize),
    Connection { key: usize, is_turn: bool },
}

impl<T: Types> Pool<T> {
    /// Starts every dial that a free slot, or one that can be taken, allows.
    pub(super) fn serve_claims(&mut self, now: Instant, actions: &mut Vec<Action<T>>) {
        self.next_taking = None;
        while self.claims.len() > 0 {
            let claimants = self.claimants();
            if self.has_room() {
                let (route, _) = claimants.into_iter().flatten().next().expect("a claim stands");
                self.dial_for_claim(route, now, actions);
                continue;
            }
            let mut found = claimants
                .into_iter()
                .flatten()
                .filter_map(|(route, claim)| Some((route, self.find_slot(route, claim, now)?)));
            let Some((route, taking)) = found.next() else { break };
            self.take(taking, route, now, actions);
        }
        self.arm_timer(actions);
    }

    /// The route that may have the slot of a connection that was just released, although that
    /// connection has a waiter.
    pub(super) fn heir(&mut self, key: usize, now: Instant) -> Option<(usize, Taking)> {
        let owner = self.connections[key].route;
        if self.claims.len() == 0 || self.has_room() {
            return None;
        }
        let mut others =
            self.claimants().into_iter().flatten().filter(|&(route, _)| route != owner);
        others.find_map(|(route, claim)| {
            let terms = match is_minimum(&self.routes[owner]) {
                true => self.terms_of_reserve(claim, owner, None, now),
                false => self.terms(route, claim, owner, None, now),
            };
            Some((route, due(terms, key, now)?))
        })
    }

    /// Frees a slot, and dials for `claimant` in its place.
    pub(super) fn take(
        &mut self,
        taking: Taking,
        claimant: usize,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let (Taking::Dial(key) | Taking::Connection { key, .. }) = taking;
        let victim = self.connections[key].route;
        match taking {
            Taking::Dial(_) => self.abort(key, actions),
            Taking::Connection { is_turn, .. } => {
                let route = &self.routes[victim];
                let is_missed = route.rhythm.gap().is_some() || route.waiting() > 0;
                if route.held() == 1 && is_missed && victim != claimant {
                    self.count(victim, |count| count.crowded_out += 1);
                }
                if is_turn {
                    self.turns.last = Some((now, self.counters.releases));
                }
                self.close_connection(key, CloseReason::MadeRoom, now, actions);
            }
        }
        self.dial_for_claim(claimant, now, actions);
        if victim != claimant {
            self.review(victim, now, actions);
        }
    }

    fn dial_for_claim(&mut self, route: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        // A claim may be older than a change of limits, which reaches routes by pages.
        let record = &self.routes[route];
        if record.held() < record.limit(&self.limits) && self.has_room() && !self.closed {
            self.dial(route, now, actions);
        }
        self.review(route, now, actions);
    }

    /// The best claim for each need, the most urgent first.
    fn claimants(&self) -> [Option<(usize, Claim)>; Need::ALL.len()] {
        let mut claimants = Need::ALL.map(|need| {
            let route = self.claims.first(need)?;
            Some((route, self.routes[route].claim?))
        });
        claimants
            .sort_by_key(|it| it.map(|(_, claim)| (self.urgency(claim), claim.held, claim.turn)));
        claimants
    }

    fn urgency(&self, claim: Claim) -> Urgency {
        match claim.need {
            Need::Waiter(standing) if self.has_share(standing) && claim.held == 0 => {
                Urgency::ShutOut
            }
            Need::Minimum => Urgency::Minimum,
            Need::Waiter(standing) if self.has_share(standing) => Urgency::More,
            Need::Waiter(Standing::Doubted) => Urgency::ProbeOverShare,
            Need::Waiter(_) => Urgency::TrialOverShare,
            Need::Spare => Urgency::Spare,
        }
    }

    /// If there is none now, this notes when to look again.
    fn find_slot(&mut self, route: usize, claim: Claim, now: Instant) -> Option<Taking> {
        if let Some(dial) = self.stuck_dial(claim, now) {
            return Some(Taking::Dial(dial));
        }
        let of_another = match claim.need {
            // What has yet to connect takes another dial's slot before that of a connection.
            Need::Waiter(Standing::Untried | Standing::Doubted) => self
                .rival_dial(route, claim)
                .or_else(|| self.idle_connection(route, claim, now))
                .or_else(|| self.reserved_connection(claim, now)),
            Need::Waiter(Standing::Proven) => self
                .idle_connection(route, claim, now)
                .or_else(|| self.rival_dial(route, claim))
                .or_else(|| self.reserved_connection(claim, now)),
            Need::Minimum | Need::Spare => return None,
        };
        // No waiter can use the route's own idle connection, or it would not be idle.
        let own = self.routes[route].idle.front();
        of_another.or(own.map(|key| Taking::Connection { key, is_turn: false }))
    }

    /// A dial that a doubted route has no right to.
    fn stuck_dial(&mut self, claim: Claim, now: Instant) -> Option<usize> {
        if let Some(storming) = self.dialers.storming() {
            // It keeps its oldest and its newest.
            return self.connections.oldest_first(&self.routes[storming].connecting).nth(1);
        }
        let (chance_ends, doubted) = self.dialers.oldest_doubted()?;
        let is_due = match claim.need {
            Need::Waiter(Standing::Doubted) => {
                let may_replace = claim.held == 0 && !self.has_share(Standing::Doubted);
                may_replace && self.is_due(Some(chance_ends), now)
            }
            _ => self.dialers.unproven(Standing::Doubted) > self.share(),
        };
        self.routes[doubted].connecting.back().filter(|_| is_due)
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
            Need::Waiter(Standing::Untried) if claim.held == 0 => richer.filter(|&rival| {
                self.has_share(Standing::Untried)
                    || self.routes[rival].reach.standing() == Standing::Untried
            }),
            _ => None,
        };
        self.routes[rival?].connecting.back().map(Taking::Dial)
    }

    fn idle_connection(&mut self, route: usize, claim: Claim, now: Instant) -> Option<Taking> {
        let mut oldest = [None; IDLE_CANDIDATES];
        while let Some(reserved) = self.oldest_idle(&mut oldest) {
            self.connections.set_reserved(reserved, true);
        }
        let newest = self.connections.newest_unreserved().filter(|&key| !self.is_kept(key));
        let goes_round = self.goes_round(route, oldest[0]?, now);
        let visitor = newest.filter(|&key| goes_round && self.connections[key].uses == 1);
        [visitor].into_iter().chain(oldest).chain([newest]).flatten().find_map(|key| {
            let record = &self.connections[key];
            let terms = self.terms(route, claim, record.route, Some(record.since), now);
            self.is_due(earliest(terms.freely, terms.by_turn), now);
            due(terms, key, now)
        })
    }

    /// Fills `oldest`, unless it meets a connection that `min_idle` keeps, which it returns.
    fn oldest_idle(&self, oldest: &mut [Option<usize>]) -> Option<usize> {
        oldest.fill(None);
        for (place, key) in oldest.iter_mut().zip(self.connections.unreserved()) {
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

    fn reserved_connection(&mut self, claim: Claim, now: Instant) -> Option<Taking> {
        let key = self.connections.oldest_reserved()?;
        let record = &self.connections[key];
        let terms = self.terms_of_reserve(claim, record.route, Some(record.since), now);
        self.is_due(terms.by_turn, now);
        due(terms, key, now)
    }

    /// As [`terms`](Self::terms), for a connection that `min_idle` keeps. It goes only to a route
    /// that has none and no other way to one.
    fn terms_of_reserve(
        &self,
        claim: Claim,
        owner: usize,
        idle_since: Option<Instant>,
        now: Instant,
    ) -> Terms {
        let Need::Waiter(standing) = claim.need else { return Terms::default() };
        if claim.held > 0 || self.dialers.unproven(standing) > 0 {
            return Terms::default();
        }
        let standstill = self.turns.last().map_or(now, |last| last + STANDSTILL);
        let owner = &self.routes[owner];
        let by_turn = match owner.held() == 1 && self.is_spared(owner) {
            true => idle_since.map(|since| standstill.max(since + COLD)),
            false => Some(standstill),
        };
        Terms { freely: None, by_turn }
    }

    /// Whether a slot should rather come from a richer route, even at the end of a long lease.
    fn is_spared(&self, owner: &Route<T>) -> bool {
        !owner.rhythm.is_one_off() && owner.held() < self.connections.average_held()
    }

    /// When `claim`, which is that of `route`, may have the slot of a connection of `owner`. The
    /// connection has been idle since `idle_since`, or else has a waiter.
    fn terms(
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
            Standing::Untried if claim.held > 0 => Terms::default(),
            Standing::Doubted if claim.held >= PROBES => Terms::default(),
            _ if is_left_over && claim.held == 0 && idle_since.is_some() => freely(Some(now)),
            Standing::Doubted if !self.has_share(standing) => Terms::default(),
            _ if self.is_spared(owner) || !self.has_share(standing) => {
                freely(once_idle_for(COLD.max(unneeded_after(claim))))
            }
            Standing::Doubted => Terms { freely: once_idle_for(COLD), by_turn: next_turn() },
            _ if is_much_richer(owner, claim) => freely(Some(now)),
            _ if claim.held == 0 => {
                // A lone caller gains nothing by waiting, since nobody else can come back.
                let is_alone = self.waiters.len() == 1
                    && self.connections.idle_count() == self.connections.len()
                    && idle_since.is_some_and(|since| since <= claim.filed);
                let grace =
                    if owner.rhythm.is_busy() && !is_alone { BUSY_GAP } else { Duration::ZERO };
                Terms { freely: once_idle_for(grace), by_turn: next_turn() }
            }
            _ => {
                let unneeded = once_idle_for(unneeded_after(claim));
                let first = self.routes[route].first_waiter().map(|key| self.waiters[key].since);
                let waited_long = first.map(|since| since.min(claim.filed) + LONG_WAIT);
                // With a difference of one, the slot would only pass back and forth.
                freely(earliest(unneeded, waited_long.filter(|_| owner.held() > claim.held + 1)))
            }
        }
    }

    /// Whether `time` has come. If it is yet to, the claims are served again then.
    fn is_due(&mut self, time: Option<Instant>, now: Instant) -> bool {
        self.next_taking = earliest(self.next_taking, time.filter(|&time| now < time));
        time.is_some_and(|time| time <= now)
    }

    /// Whether an idle connection is one of those that its route's `min_idle` keeps.
    fn is_kept(&self, key: usize) -> bool {
        let route = &self.routes[self.connections[key].route];
        route.idle.len() <= route.settings.min_idle
    }

    /// How many untried routes, and how many doubted ones, may dial at the expense of others.
    fn share(&self) -> usize {
        (self.limits.max_total / 16).max(1)
    }

    fn has_share(&self, standing: Standing) -> bool {
        self.dialers.unproven(standing) < self.share()
    }

    /// Each slot gets its turn at least once in `ROUND`, however slow the leases are.
    fn longest_turn(&self) -> Duration {
        ROUND.div_f64(self.limits.max_total as f64).min(STANDSTILL)
    }
}

/// Whether `route` would still have as many slots as the claimant if it gave one up, and by a
/// margin that the ups and downs of a steady load do not reach.
fn is_much_richer<T: Types>(route: &Route<T>, claim: Claim) -> bool {
    route.held() >= 2 * (claim.held + 1)
}

/// How long another route's connection must have been idle to be worth less than one more for the
/// claimant. The more that has, the less it gains.
fn unneeded_after(claim: Claim) -> Duration {
    LONG_WAIT.saturating_mul(claim.held as u32)
}

/// Whether `route` has no more slots than its `min_idle` keeps.
fn is_minimum<T: Types>(route: &Route<T>) -> bool {
    route.held() <= route.settings.min_idle
}

fn due(terms: Terms, key: usize, now: Instant) -> Option<Taking> {
    let has_come = |time: Option<Instant>| time.is_some_and(|time| time <= now);
    let is_turn = !has_come(terms.freely);
    (!is_turn || has_come(terms.by_turn)).then_some(Taking::Connection { key, is_turn })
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
/// How many of the oldest idle connections a claim looks at, which keeps the search short.
const IDLE_CANDIDATES: usize = 8;
