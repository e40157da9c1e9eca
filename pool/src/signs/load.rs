//! Whether a waiter is too late to finish.
//!
//! Under overload the first in line is always about to run out of time. A connection that goes to
//! that waiter is wasted, and so is the next, until nothing succeeds. The pool therefore serves the
//! newest waiter while the first is late.
//!
//! A lease's length cannot be foreseen, and a wrong guess costs a request that would have
//! succeeded. So until requests are really being lost, only a waiter with less time left than the
//! quickest lease takes is late. From then on it needs time for a slow one.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    samples: u32,
    /// In seconds: about the shortest of the recent leases.
    quick: f32,
    /// In seconds: what about one lease in twenty exceeds. A rare, very long one hardly moves it.
    slow: f32,
    last_overtaking: Option<Instant>,
    overload: Option<Overload>,
}

#[derive(Clone, Copy, Debug)]
struct Overload {
    /// Each loss moves this on.
    until: Instant,
    /// How long callers wait before they cancel, as those with a timer of their own do.
    callers_patience: Option<Duration>,
}

impl Load {
    /// A lease has ended in an answer.
    #[inline]
    pub(crate) fn handle_answer(&mut self, held: Duration) {
        let held = held.as_secs_f32().max(SHORTEST_LEASE);
        if self.samples == 0 {
            self.quick = held;
            self.slow = held;
        }
        self.samples = self.samples.saturating_add(1);
        self.quick = held.min(self.quick * CREEP);
        self.slow = if held > self.slow { held.min(self.slow * LEAP) } else { self.slow / CREEP };
    }

    /// A caller has given up on a lease that it had `waited` for and `held`.
    pub(crate) fn handle_lost_lease(
        &mut self,
        waited: Duration,
        held: Duration,
        is_cancel: bool,
        now: Instant,
    ) {
        let age = waited.saturating_add(held);
        let queue_is_to_blame = waited > age / 4 && !self.is_ample(held);
        if queue_is_to_blame {
            self.note_loss(age, is_cancel.then_some(age), now);
        }
        // The lease would have taken at least this long. Without it, slow leases that are all cut
        // short would never be seen.
        self.slow = held.as_secs_f32().clamp(self.slow, self.slow * LEAP);
    }

    /// A waiter that came at `since` has left unserved. Returns whether it had been overtaken.
    pub(crate) fn handle_lost_waiter(&mut self, since: Instant, now: Instant) -> bool {
        let was_overtaken = self.last_overtaking.is_some_and(|at| since <= at);
        if was_overtaken {
            self.note_loss(now.saturating_duration_since(since), None, now);
        }
        was_overtaken
    }

    pub(crate) fn handle_overtaking(&mut self, now: Instant) {
        self.last_overtaking = Some(now);
    }

    /// Whether nearly every lease ends within `time`, as far as is known.
    pub(crate) fn is_ample(&self, time: Duration) -> bool {
        time.as_secs_f32() >= self.slow * SLOW_MARGIN
    }

    pub(crate) fn is_late(&self, since: Instant, deadline: Option<Instant>, now: Instant) -> bool {
        let waited = now.saturating_duration_since(since);
        let overload = self.overload.filter(|overload| now < overload.until);
        // A waiter that has far outlasted the callers who cancel is not one of them.
        let patience = overload.and_then(|overload| overload.callers_patience);
        let guessed = patience.filter(|&patience| waited / 2 < patience);
        let stated = deadline.map(|deadline| deadline.saturating_duration_since(since));
        let Some(budget) = crate::earliest(guessed, stated) else { return false };
        // A waiter whose time was too short from the start is not the queue's victim.
        if waited <= budget / 10 {
            return false;
        }
        let left = budget.saturating_sub(waited);
        match overload {
            Some(_) => !self.is_ample(left),
            None => {
                self.samples >= TRUSTED_SAMPLES
                    && left.as_secs_f32() < self.quick
                    && budget.as_secs_f32() >= self.quick
            }
        }
    }

    fn note_loss(&mut self, age: Duration, callers_patience: Option<Duration>, now: Instant) {
        let mut overload = Overload { until: now + age.saturating_mul(2), callers_patience };
        if let Some(earlier) = self.overload.filter(|earlier| now < earlier.until) {
            overload.until = overload.until.max(earlier.until);
            overload.callers_patience = callers_patience.or(earlier.callers_patience);
        }
        self.overload = Some(overload);
    }
}

/// An estimate moves by one of these factors for each lease. It takes 19 creeps to undo a leap,
/// which is what makes `slow` converge on the 95th percentile.
const LEAP: f32 = 1.1;
const CREEP: f32 = 1.005;
/// In seconds. An estimate of zero could never grow.
const SHORTEST_LEASE: f32 = 1e-5;
const SLOW_MARGIN: f32 = 2.0;
/// Fewer leases may all have been for a route's slow path.
const TRUSTED_SAMPLES: u32 = 16;
