//! How many extra attempts, retries and hedges together, a route may still make.
//!
//! It is a token bucket that requests fill, and time does not: so the bound holds at any rate. The
//! bucket is small, so a long healthy time saves up nothing for an outage.

use std::time::{Duration, Instant};

use crate::BudgetSettings;

/// The default is a full budget.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Budget {
    /// How far the bucket is from full. Above its size, it is in debt.
    missing: u64,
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

impl Budget {
    #[inline]
    pub(crate) fn handle_request(&mut self, tariff: Tariff) {
        self.missing = self.missing.saturating_sub(tariff.earning);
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
            // The request gives back what it earned, so that an outage does not pay for retries.
            // Others may have spent that already, hence the debt.
            self.missing = (self.missing + tariff.earning).min(2 * tariff.size);
        }
        is_covered || is_alone
    }

    fn note_asking(&mut self, now: Instant) {
        if self.last_asked.is_some_and(|last| now.saturating_duration_since(last) >= QUIET) {
            *self = Self::default();
        }
        self.last_asked = Some(now);
    }
}

/// The price of one extra attempt.
const ATTEMPT: u64 = 1_000_000;
/// A route that has wanted no extra attempt for this long has its whole budget again. It may have
/// too few requests to earn it.
const QUIET: Duration = Duration::from_secs(10);
