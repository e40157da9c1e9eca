//! The state of the pool and of each route at one time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use moorline_pool::{RouteReport, Stats};

use crate::config::Lane;
use crate::engine::Engine;
use crate::policy::route::Route;

/// The state of the pool and of its routes at one time, from
/// [`Client::snapshot`](crate::Client::snapshot).
///
/// Routes are read a few at a time, so that the reactors never wait long for the pool. On a busy
/// client their sums may therefore differ a little from `total`. [`diagnose`](Self::diagnose)
/// compares two snapshots, and tells what is wrong.
///
/// ```no_run
/// # let client = moorline::Client::new()?;
/// for route in client.snapshot().routes {
///     println!("{}: {} leased, {} waiting", route.name, route.stats.leased, route.stats.pending);
/// }
/// # Ok::<(), moorline::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// When the snapshot was taken.
    pub taken_at: Instant,
    /// The gauges and counters of the whole pool, or in a lane's snapshot those of the lane.
    pub total: Stats,
    /// The routes in use, and the 64 that were last in use, by name. A lane's snapshot has only its own.
    pub routes: Vec<RouteStats>,
    /// The whole pool, also in a lane's snapshot. Reserved slots count as leased, since no other route
    /// can have them.
    pub(super) pool: Stats,
}

/// The state of one route in a [`Snapshot`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RouteStats {
    /// The route's scheme, host and port, and any proxy, socket or lane. The name holds no secret.
    pub name: String,
    /// The name of the route's lane, if it is in one.
    pub lane: Option<String>,
    /// The route's gauges and counters. The counters start again if the route drops out of the
    /// snapshot.
    pub stats: Stats,
    /// Whether `stats.max` is the route's own limit, and not `max_per_route`.
    pub has_own_limit: bool,
    /// How many idle connections the route keeps ready.
    pub min_idle: usize,
    /// How many of the leases are long-lived streams that are being read: responses without a length
    /// that have gone on for half a second, and long polls that have waited as long.
    pub streams: usize,
    /// How many more are such streams, but are not being read.
    pub(super) unread_streams: usize,
    /// Two routes may have one name, if they differ in version, TLS identity or proxy credentials.
    pub(super) key: Arc<Route>,
}

impl Snapshot {
    pub(crate) fn empty() -> Self {
        Self {
            taken_at: Instant::now(),
            total: Stats::default(),
            routes: Vec::new(),
            pool: Stats::default(),
        }
    }

    pub(crate) fn take(engine: &Engine, lane: Option<&Lane>) -> Self {
        let (taken_at, total, mut seen) = (Instant::now(), engine.stats(lane), HashSet::new());
        let (mut pool, mut reports) = (engine.stats(None), engine.report_routes());
        reports.retain(|report| seen.insert(report.route.clone()));
        for RouteReport { reserved, stats, .. } in &reports {
            pool.leased += reserved.saturating_sub(stats.leased + stats.connecting);
        }
        #[expect(clippy::mutable_key_type, reason = "a TLS config is hashed by its address")]
        let streams = count_streams(engine, taken_at);
        let mut routes = (reports.into_iter())
            .filter(|report| lane.is_none() || report.route.lane.as_deref() == lane)
            .map(|RouteReport { route, settings, stats, .. }| RouteStats {
                lane: route.lane.as_ref().map(|lane| lane.name.to_string()),
                name: route.to_string(),
                stats,
                has_own_limit: settings.max.is_some(),
                min_idle: settings.min_idle,
                streams: streams.get(&route).map_or(0, |count| count.read),
                unread_streams: streams.get(&route).map_or(0, |count| count.unread),
                key: route,
            })
            .collect::<Vec<_>>();
        routes.sort_by(|one, other| one.name.cmp(&other.name));
        Self { taken_at, total, routes, pool }
    }
}

#[derive(Default)]
struct StreamCount {
    read: usize,
    unread: usize,
}

#[expect(clippy::mutable_key_type, reason = "a TLS config is hashed by its address")]
fn count_streams(engine: &Engine, now: Instant) -> HashMap<Arc<Route>, StreamCount> {
    let mut counts = HashMap::<_, StreamCount>::new();
    for stream in engine.long_streams.all() {
        let count = counts.entry(stream.route.clone()).or_default();
        if stream.is_being_read(now) {
            count.read += 1;
        } else {
            count.unread += 1;
        }
    }
    counts
}
