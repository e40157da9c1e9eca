//! How many extra attempts, retries and hedges together, a route may still make.
//!
//! It is a token bucket that requests fill, and time does not: so the bound holds at any rate. The
//! bucket is small, so a long healthy time saves up nothing for an outage.
//!
//! A request earns only once it has ended, and not if it was refused a retry. Otherwise a burst into
//! an outage would pay for its own retries. The pool does not follow which request ends, so it counts:
//! of those that have come, all but as many as are under way have ended. It counts when a request comes
//! and when one is answered, but not at a failure, whose request has yet to ask for its retry.

use std::time::{Duration, Instant};

use crate::BudgetSettings;

/// The default is a full budget.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Budget {
    /// How far the bucket is from full.
    missing: u64,
    /// How many requests have come and have yet to earn.
    unsettled: usize,
    /// How many retries have been asked for since the route was last quiet.
    retries_asked: u32,
    last_asked: Option<Instant>,
}

/// [`BudgetSettings`] in whole numbers, which add up exactly.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tariff {
    /// What one request earns.
    earning: u64,
    size: u64,
}

impl From<BudgetSettings> for Tariff {
    fn from(BudgetSettings { ratio, reserve }: BudgetSettings) -> Self {
        let earning = (ratio.min(u32::MAX.into()) * ATTEMPT as f64).round() as u64;
        Self { earning, size: earning.max(u64::from(reserve) * ATTEMPT) }
    }
}

impl Tariff {
    /// Without the last quarter of the bucket. A late request asks again and again, and a failed one
    /// only once, so hedges would otherwise take every attempt as soon as it is earned.
    pub(crate) fn sparing_retries(self) -> Self {
        let spared = self.size / ATTEMPT / 4 * ATTEMPT;
        Self { size: self.size - spared, ..self }
    }
}

impl Budget {
    /// A request has come. With it, the route has `under_way` of them.
    #[inline]
    pub(crate) fn handle_request(&mut self, under_way: usize, tariff: Tariff) {
        self.unsettled += 1;
        self.settle(under_way, tariff);
    }

    /// It never is on a route whose requests have no retries or hedges.
    #[inline]
    pub(crate) fn is_owed_earnings(&self) -> bool {
        self.unsettled > 0
    }

    /// Lets all requests earn but those that are still `under_way`.
    pub(crate) fn settle(&mut self, under_way: usize, tariff: Tariff) {
        let ended = self.unsettled.saturating_sub(under_way);
        self.unsettled -= ended;
        self.missing = self.missing.saturating_sub(tariff.earning.saturating_mul(ended as u64));
    }

    /// Whether an extra attempt that is wanted now could be paid for.
    pub(crate) fn covers(&mut self, tariff: Tariff, now: Instant) -> bool {
        self.note_asking(now);
        self.missing + ATTEMPT <= tariff.size
    }

    /// Pays for a hedge, if it can.
    pub(crate) fn spend(&mut self, tariff: Tariff, now: Instant) -> bool {
        let is_covered = self.covers(tariff, now);
        if is_covered {
            self.missing += ATTEMPT;
        }
        is_covered
    }

    /// Pays for the retry of a request that has had `earlier` ones, if it can.
    pub(crate) fn spend_on_retry(&mut self, earlier: u32, tariff: Tariff, now: Instant) -> bool {
        let is_covered = self.spend(tariff, now);
        // One failing request is no outage, however many retries it wants.
        let is_alone = earlier > 0 && self.retries_asked == earlier;
        self.retries_asked = self.retries_asked.saturating_add(1);
        if !is_covered && earlier == 0 {
            self.unsettled = self.unsettled.saturating_sub(1);
        }
        is_covered || is_alone
    }

    fn note_asking(&mut self, now: Instant) {
        if self.last_asked.is_some_and(|last| now.saturating_duration_since(last) >= QUIET) {
            self.missing = 0;
            self.retries_asked = 0;
        }
        self.last_asked = Some(now);
    }
}

/// The price of one extra attempt.
const ATTEMPT: u64 = 1_000_000;
/// A route that has wanted no extra attempt for this long has its whole budget again. It may have
/// too few requests to earn it.
const QUIET: Duration = Duration::from_secs(10);
