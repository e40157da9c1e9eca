//! What two snapshots say is wrong, in plain words. It is pure.
//!
//! A finding may wake somebody up, so each rule asks for evidence that a cold start, a burst or
//! ordinary expiry cannot give.
//!
//! The counters do not tell HTTP versions apart, so rules and advice hold for both. The limits count
//! leases, of which an HTTP/2 connection has many. Its replacement after a GOAWAY or after many
//! resets serves far too many requests to reach the ratio for churn.

mod connections;
mod crowding;
mod sick_addresses;

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use moorline_pool::{CloseReason, Counters, Stats};

use super::snapshot::{RouteStats, Snapshot};

/// One thing that [`Snapshot::diagnose`] found wrong, on one route or with the whole pool. Its
/// `Display`, whose wording may change, gives the figures and the cure.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong.
    pub kind: FindingKind,
    /// The route's [name](RouteStats::name), or `all routes`.
    pub route: String,
    /// The method of [`ClientBuilder`](crate::ClientBuilder) to look at first.
    pub setting: &'static str,
    explanation: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.route, self.explanation)
    }
}

/// What a [`Finding`] says is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// Leases were granted and have not come back.
    LeasesHeld,
    /// The queue grows at a full pool, and the load needs more leases than the limit allows.
    PoolTooSmall,
    /// The queue grows at a full pool that would do if answers came as fast as they used to.
    SlowDownstream,
    /// Connections are closed and opened all the time, mostly for this reason.
    Churn(CloseReason),
    /// Connections die while they are idle, and it shows only when they are reused.
    FoundDead,
    /// At least half of the dials fail.
    DialsFailing,
    /// The host does not answer dials, and its requests give up before a dial has failed.
    DeadRoute,
    /// More requests come than the route can serve in time, so the pool lets the oldest go unsent.
    Shedding,
    /// More routes are in use than `max_total` has slots, so they take turns.
    TooManyRoutes,
    /// Idle connections went silent while new ones worked, as they do behind a NAT.
    SilentlyDropped,
    /// An address of a host that has several is failing, slow or unreachable.
    SickAddress,
}

impl Snapshot {
    /// Tells what went wrong between `earlier` and this snapshot of the same client or lane. A healthy pool
    /// gets no finding. Snapshots 1 to 60 seconds apart work best.
    ///
    /// ```no_run
    /// # let client = moorline::Client::new()?;
    /// let earlier = client.snapshot();
    /// std::thread::sleep(std::time::Duration::from_secs(10));
    /// for finding in client.snapshot().diagnose(&earlier) {
    ///     eprintln!("{finding}");
    /// }
    /// # Ok::<(), moorline::Error>(())
    /// ```
    pub fn diagnose(&self, earlier: &Self) -> Vec<Finding> {
        let length = self.taken_at.saturating_duration_since(earlier.taken_at);
        if length.is_zero() {
            return Vec::new();
        }
        #[expect(clippy::mutable_key_type, reason = "a TLS config is hashed by its address")]
        let known: HashMap<_, _> = earlier.routes.iter().map(|it| (&it.key, it)).collect();
        let streams_in_all = self.routes.iter().map(|route| route.streams).sum();
        let unknown = Stats::default();
        let windows = Vec::from_iter(self.routes.iter().map(|route| {
            // Counters that fell have started again, as the route was forgotten in between.
            let known = (known.get(&route.key).copied())
                .filter(|before| before.stats.counters.requests <= route.stats.counters.requests);
            let before = known.map_or(&unknown, |before| &before.stats);
            Window {
                length,
                route,
                earlier_route: known,
                streams_in_all,
                before: Moment { route: before, pool: &earlier.pool },
                after: Moment { route: &route.stats, pool: &self.pool },
                change: route.stats.counters.since(&before.counters),
            }
        }));
        let held_in_all = windows.iter().map(Window::held).sum();
        let crowding = self.too_many_routes(earlier, &windows);
        // Each route would otherwise report that same limit.
        let is_news = |finding: &Finding| crowding.is_none() || finding.setting != "max_total";
        let of_routes = windows.iter().flat_map(|window| window.findings(held_in_all));
        crowding.clone().into_iter().chain(of_routes.filter(is_news)).collect()
    }
}

/// One route between the two snapshots.
struct Window<'a> {
    length: Duration,
    route: &'a RouteStats,
    earlier_route: Option<&'a RouteStats>,
    /// The long-lived streams that are being read, over all routes.
    streams_in_all: usize,
    before: Moment<'a>,
    after: Moment<'a>,
    change: Counters,
}

impl Window<'_> {
    fn findings(&self, held_in_all: usize) -> impl Iterator<Item = Finding> {
        let crowding = self.leases_held(held_in_all).or_else(|| self.queue_growing(held_in_all));
        let unreachable = self.dials_failing().or_else(|| self.dead_route());
        let dropped = self.found_dead().or_else(|| self.silently_dropped());
        [unreachable.or_else(|| self.sick_address()), crowding, dropped, self.churn()]
            .into_iter()
            .flatten()
    }

    fn turned_away(&self) -> u64 {
        self.change.lease_timeouts + self.change.queue_full
    }

    fn finding(&self, kind: FindingKind, setting: &'static str, explanation: String) -> Finding {
        Finding { kind, route: self.route.name.clone(), setting, explanation }
    }
}

/// A route and its pool in one snapshot.
#[derive(Clone, Copy)]
struct Moment<'a> {
    route: &'a Stats,
    pool: &'a Stats,
}

fn mean(sum: Duration, count: u64) -> Option<Duration> {
    (count > 0).then(|| sum.div_f64(count as f64))
}

/// One or two failures are bad luck.
const PATTERN: u64 = 3;
