//! How soon a route has lately answered, and so when `Hedge::adaptive` sends a copy.
//!
//! A p99.9 improves only if nearly every slow request is hedged, so ordinary jitter must not use the
//! allowance up. The delay is therefore passed by fewer requests than the allowance pays for, and the
//! last of the allowance is kept for requests that are late many times over.
//!
//! While a server is paused every request is late, and copies would only take the connections that
//! new requests need. So of the requests that no later one has overtaken, only one at a time has a copy.

use std::collections::VecDeque;
use std::time::Duration;

pub(crate) struct Pace {
    /// In microseconds, oldest first.
    samples: VecDeque<u32>,
    /// How many have come since `delay` was worked out.
    fresh: usize,
    delay: Option<Duration>,
    /// In thousandths of a copy. Two reactors may spend the last of it at once.
    allowance: i32,
    last_written: Position,
    /// The latest request that has been answered. All before it that still wait are overtaken.
    last_answered: Position,
    /// Since a wait last ended, a request that was not overtaken has had a copy.
    has_copy_on_trial: bool,
}

/// Where a request stands in the order in which those of its route were written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(u64);

/// What a request that has had no answer may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lateness {
    /// It must go on waiting.
    Tolerable,
    /// It may have a copy, on a connection that is open.
    Late,
    /// Its copy is worth a handshake too.
    Overdue,
}

impl Pace {
    /// When a request should first ask [`judge`](Self::judge).
    pub(crate) fn first_look(&self) -> Duration {
        self.delay.unwrap_or(SHORTEST_DELAY)
    }

    pub(crate) fn judge(&self, position: Position, waited: Duration) -> Lateness {
        if self.has_copy_on_trial && position > self.last_answered {
            return Lateness::Tolerable;
        }
        let delays = waited.as_micros() / self.delay.unwrap_or(DELAY_OF_A_STRANGER).as_micros();
        let (lateness, kept_back) = match delays {
            0 => return Lateness::Tolerable,
            1 => (Lateness::Late, 4 * COPY),
            2 | 3 => (Lateness::Overdue, 2 * COPY),
            4.. => (Lateness::Overdue, 0),
        };
        if self.allowance >= kept_back + COPY { lateness } else { Lateness::Tolerable }
    }

    /// A request has been written.
    pub(crate) fn handle_request(&mut self) -> Position {
        self.allowance = (self.allowance + EARNED_BY_A_REQUEST).min(MOST_ALLOWANCE);
        self.last_written.0 += 1;
        self.last_written
    }

    /// The request at `original` has a copy. Returns the position of that.
    pub(crate) fn handle_copy(&mut self, original: Position) -> Position {
        self.allowance -= COPY;
        self.has_copy_on_trial |= original > self.last_answered;
        self.last_written
    }

    pub(crate) fn handle_answer(&mut self, position: Position, waited: Duration) {
        self.has_copy_on_trial = false;
        self.last_answered = self.last_answered.max(position);
        self.add_sample(waited);
    }

    /// A request has ended without an answer. If it was late by then, it counts as a slow one.
    /// Otherwise the delay would see only the winners, and could never rise.
    pub(crate) fn handle_no_answer(&mut self, waited: Duration) {
        self.has_copy_on_trial = false;
        if self.delay.is_some_and(|delay| waited >= delay) {
            self.add_sample(waited);
        }
    }

    fn add_sample(&mut self, waited: Duration) {
        if self.samples.len() == WINDOW {
            self.samples.pop_front();
        }
        self.samples.push_back(u32::try_from(waited.as_micros()).unwrap_or(u32::MAX));
        self.fresh += 1;
        if self.fresh == SAMPLES_PER_UPDATE {
            self.fresh = 0;
            self.delay = Some(self.work_out_delay());
        }
    }

    fn work_out_delay(&self) -> Duration {
        let mut samples = [0; WINDOW];
        let samples = &mut samples[..self.samples.len()];
        samples.iter_mut().zip(&self.samples).for_each(|(to, from)| *to = *from);
        let mut percentile = |percent: usize| {
            let (_, micros, _) = samples.select_nth_unstable(samples.len() * percent / 100);
            Duration::from_micros(u64::from(*micros))
        };
        // The margin spares a steady route any copies. The second term holds the delay down when
        // more than five answers in a hundred are slow, or one stall has delayed many.
        (percentile(95) * 9 / 8).min(percentile(90) * 2).max(SHORTEST_DELAY)
    }
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            samples: VecDeque::new(),
            fresh: 0,
            delay: None,
            allowance: FIRST_ALLOWANCE,
            last_written: Position::default(),
            last_answered: Position::default(),
            has_copy_on_trial: false,
        }
    }
}

/// Enough for a 95th percentile, and soon replaced when the route's speed changes.
const WINDOW: usize = 256;
const SAMPLES_PER_UPDATE: usize = 8;
/// A reactor's timers are no finer.
pub(crate) const SHORTEST_DELAY: Duration = Duration::from_millis(1);
/// The delay of a route that has not yet answered `SAMPLES_PER_UPDATE` times.
const DELAY_OF_A_STRANGER: Duration = Duration::from_millis(500);

const COPY: i32 = 1000;
const EARNED_BY_A_REQUEST: i32 = 45;
const FIRST_ALLOWANCE: i32 = 3 * COPY;
const MOST_ALLOWANCE: i32 = 12 * COPY;
