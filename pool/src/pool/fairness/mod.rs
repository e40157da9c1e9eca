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
//!
//! None of this touches the slots that are [reserved](super::lanes) for a lane's route.
//!
//! A stream claims its slot as a dial does. That slot is free again when the stream ends, and
//! [`Headroom`] keeps it from being dialled into at once.

mod search;
mod terms;

use std::time::Instant;

pub(super) use self::terms::Turns;
use self::terms::unneeded_after;
use super::Pool;
use crate::records::{Claim, Need, Purpose};
use crate::signs::{Headroom, Standing};
use crate::{Action, CloseReason, Types, earliest};

/// The order in which claims get free slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Reserved,
    ShutOut,
    Minimum,
    More,
    TrialOverShare,
    Standby,
    ProbeOverShare,
}

/// A slot that a claim may have now.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Taking {
    Dial(usize),
    Connection { key: usize, is_turn: bool },
}

impl<T: Types> Pool<T> {
    /// Serves every claim that a free slot, or one that can be taken, allows.
    pub(super) fn serve_claims(&mut self, now: Instant, actions: &mut Vec<Action<T>>) {
        self.next_taking = None;
        self.free_reserved_slots(now, actions);
        while !self.claims.is_empty() {
            let claimants = self.claimants().into_iter().flatten();
            let served = claimants.clone().find(|&(_, claim)| self.has_room_for(claim, now));
            if let Some((route, claim)) = served {
                self.use_slot(route, claim.purpose, now, actions);
                continue;
            }
            let mut found = claimants.filter_map(|(route, claim)| {
                Some((route, claim, self.find_slot(route, claim, now)?))
            });
            let Some((route, claim, taking)) = found.next() else { break };
            self.take(taking, route, claim.purpose, now, actions);
        }
        self.arm_timer(actions);
    }

    /// Frees a slot, and has `claimant` use it.
    pub(super) fn take(
        &mut self,
        taking: Taking,
        claimant: usize,
        purpose: Purpose,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        let (Taking::Dial(key) | Taking::Connection { key, .. }) = taking;
        let victim = self.connections[key].route;
        match taking {
            Taking::Dial(_) => self.abort(key, actions),
            Taking::Connection { is_turn, .. } => {
                let route = &self.routes[victim];
                let is_missed = route.rhythm.gap().is_some() || route.queue.waiting() > 0;
                if route.slots() == 1 && is_missed && victim != claimant {
                    self.count(victim, |count| count.crowded_out += 1);
                }
                if is_turn {
                    self.turns.handle_turn(self.counters.releases, now);
                }
                self.close_connection(key, CloseReason::MadeRoom, now, actions);
            }
        }
        let slots_of_taker = self.routes[claimant].slots() + 1;
        self.use_slot(claimant, purpose, now, actions);
        if victim != claimant {
            if purpose == Purpose::Stream {
                let streams = self.connections.streams();
                self.headroom = Some(Headroom { since: now, streams, slots_of_taker });
            }
            self.review(victim, now, actions);
        }
    }

    fn use_slot(
        &mut self,
        route: usize,
        purpose: Purpose,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) {
        // A claim may be older than a change of limits, which reaches routes by pages.
        if self.has_slot_on(route) && !self.closed {
            match purpose {
                Purpose::Dial => self.dial(route, now, actions),
                Purpose::Stream => self.grant_stream(route, now, actions),
            }
        }
        self.review(route, now, actions);
    }

    /// Whether a slot is free, and not left for streams that have a better right to it than
    /// `claim`.
    fn has_room_for(&mut self, claim: Claim, now: Instant) -> bool {
        let free = self.limits.max_total.saturating_sub(self.connections.slots());
        if claim.is_reserved {
            return free > 0;
        }
        let free = free.saturating_sub(self.reserves.owed);
        if free == 0 {
            return false;
        }
        let Some(headroom) = self.headroom.filter(|_| claim.purpose == Purpose::Dial) else {
            return true;
        };
        let streams = self.connections.streams();
        let until = headroom.holds_back(claim.slots, free, streams, unneeded_after(claim));
        until.is_none() || self.is_due(until, now)
    }

    /// The best claim of each class, the most urgent first.
    fn claimants(&self) -> [Option<(usize, Claim)>; Claim::CLASSES] {
        let mut claimants = std::array::from_fn(|class| self.claims.first(class));
        claimants
            .sort_by_key(|it| it.map(|(_, claim)| (self.urgency(claim), claim.slots, claim.turn)));
        claimants
    }

    fn urgency(&self, claim: Claim) -> Urgency {
        match claim.need {
            _ if claim.is_reserved => Urgency::Reserved,
            Need::Waiter(standing) if self.has_share(standing) && claim.slots == 0 => {
                Urgency::ShutOut
            }
            Need::Minimum => Urgency::Minimum,
            Need::Waiter(standing) if self.has_share(standing) => Urgency::More,
            Need::Waiter(Standing::Doubted) => Urgency::ProbeOverShare,
            Need::Waiter(_) => Urgency::TrialOverShare,
            Need::Standby => Urgency::Standby,
        }
    }

    /// Whether `time` has come. If it is yet to, the claims are served again then.
    fn is_due(&mut self, time: Option<Instant>, now: Instant) -> bool {
        self.next_taking = earliest(self.next_taking, time.filter(|&time| now < time));
        time.is_some_and(|time| time <= now)
    }

    /// How many untried routes, and how many doubted ones, may dial at the expense of others.
    fn share(&self) -> usize {
        (self.limits.max_total / 16).max(1)
    }

    fn has_share(&self, standing: Standing) -> bool {
        self.dialers.unproven(standing) < self.share()
    }
}
