//! Whether a route's load is sustained, and so worth spreading over more connections.
//!
//! It is judged by arrivals. A burst comes all at once, however long it takes to serve, and light
//! traffic seldom finds other requests in flight. Neither makes a surge.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Surge(Option<Run>);

/// Demands that each found the route busy, with no long gap between them.
#[derive(Clone, Copy, Debug)]
struct Run {
    /// The run is over, unless another such demand comes before this.
    ends: Instant,
    /// From then on it is worth a further connection.
    pays_from: Instant,
}

impl Surge {
    /// A demand has come to a route that has this many `leases`.
    #[inline]
    pub(crate) fn handle_demand(&mut self, leases: usize, now: Instant) {
        if leases >= BUSY_LEASES {
            let run = self.0.filter(|run| now < run.ends);
            let pays_from = run.map_or_else(|| now + SUSTAINED_AFTER, |run| run.pays_from);
            self.0 = Some(Run { ends: now + LONGEST_GAP, pays_from });
        }
    }

    #[inline]
    pub(crate) fn is_worth_a_dial(&self, now: Instant) -> bool {
        self.0.is_some_and(|run| (run.pays_from..run.ends).contains(&now))
    }

    pub(crate) fn handle_dial(&mut self, now: Instant) {
        if let Some(run) = &mut self.0 {
            run.pays_from = now + DIAL_PAUSE;
        }
    }
}

/// With fewer in flight, one connection and one thread have time to spare.
const BUSY_LEASES: usize = 4;
const LONGEST_GAP: Duration = Duration::from_millis(100);
/// Several times `LONGEST_GAP`, so that a few bursts in a row are not enough.
pub(crate) const SUSTAINED_AFTER: Duration = Duration::from_millis(500);
/// A server that closes each further connection at once is not dialled in a loop.
const DIAL_PAUSE: Duration = Duration::from_millis(50);
