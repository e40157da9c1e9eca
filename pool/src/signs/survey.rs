//! When a route next looks for an address that is short of connections. Traffic pays for each look,
//! so neither one burst nor a few requests cause a handshake.

use std::time::{Duration, Instant};

#[derive(Debug)]
pub(crate) struct Survey {
    last: Instant,
    /// The demands since then.
    demands: u32,
    pause: Duration,
}

impl Survey {
    pub(crate) fn new(now: Instant) -> Self {
        Self { last: now, demands: 0, pause: PAUSE }
    }

    /// If a look is due, this returns the mean time between the demands since the last.
    pub(crate) fn handle_demand(&mut self, now: Instant) -> Option<Duration> {
        self.demands = self.demands.saturating_add(1);
        let elapsed = now.saturating_duration_since(self.last);
        if self.demands < LEAST_DEMANDS || elapsed < self.pause {
            return None;
        }
        let gap = elapsed / self.demands;
        *self = Self::new(now);
        Some(gap)
    }

    /// Has the next look come sooner.
    pub(crate) fn hurry(&mut self) {
        self.pause = SHORT_PAUSE;
    }
}

const LEAST_DEMANDS: u32 = 8;
const PAUSE: Duration = Duration::from_millis(100);
const SHORT_PAUSE: Duration = Duration::from_millis(20);
