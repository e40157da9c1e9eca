//! Why requests wait for a slot: leases are held, a limit is too low, or the downstream is slow.

use std::time::Duration;

use moorline_pool::{Counters, Stats};

use super::{Finding, FindingKind, Moment, PATTERN, Window, mean};
use crate::observe::{RouteStats, Snapshot};

impl Snapshot {
    pub(super) fn too_many_routes(
        &self,
        earlier: &Self,
        windows: &[Window<'_>],
    ) -> Option<Finding> {
        let crowded_out = self.total.counters.since(&earlier.total.counters).crowded_out;
        let is_in_use =
            |window: &&Window<'_>| window.change.requests > 0 || window.after.route.pending > 0;
        let in_use = windows.iter().filter(is_in_use).count();
        if crowded_out < PATTERN || in_use <= self.total.max {
            return None;
        }
        let explanation = format!(
            "there are too many routes for `max_total`: at least {in_use} are in use, and it is {}. \
             {crowded_out} times a route had to give its last connection to another, and wait for \
             its turn. Raise `max_total`.",
            self.total.max,
        );
        let route = "all routes".to_owned();
        Some(Finding { kind: FindingKind::TooManyRoutes, route, setting: "max_total", explanation })
    }
}

impl Window<'_> {
    pub(super) fn leases_held(&self, held_in_all: usize) -> Option<Finding> {
        let Moment { route, pool } = self.after;
        let held = self.held();
        let oldest = route.oldest_lease.filter(|_| held > 0)?;
        // One long download among many free connections harms nobody.
        let is_harmful = |held: usize, of: &Stats, has_turned_away: bool| {
            let is_missed = has_turned_away || (of.pending > 0 && is_full(of));
            held * 2 >= of.max && (is_missed || oldest >= HELD_UNMISSED)
        };
        if !is_harmful(held, route, self.turned_away() > 0) && !is_harmful(held_in_all, pool, false)
        {
            return None;
        }
        let (setting, cure) = if self.route.streams + self.route.unread_streams == 0 {
            let cure = "Look for a `Lease` or an unread `Body` that is kept, or a server that never \
                        finishes its answer. Set `timeout` to bound each request.";
            ("timeout", cure.to_owned())
        } else {
            let cure = format!(
                "{} are long-lived streams that nobody reads, and {} that are being read are not \
                 counted. Look for a `Lease`, an unread `Body` or a paused `Consumer` that is kept. \
                 `stall_timeout` ends a stream whose buffer is full.",
                self.route.unread_streams, self.route.streams,
            );
            ("stall_timeout", cure)
        };
        let explanation = format!(
            "leases are held and not returning: about {held} of {}, the oldest for {oldest:.1?}, \
             with {} waiting. {cure}",
            route.leased, route.pending,
        );
        Some(self.finding(FindingKind::LeasesHeld, setting, explanation))
    }

    /// About how many leases are not returning: through the whole window, or since a queue formed. A
    /// long-lived stream counts only if nobody reads it.
    pub(super) fn held(&self) -> usize {
        // An unread stream is known to be held, where `overdue` can only estimate.
        let unread = self.earlier_route.map_or(0, |it| it.unread_streams);
        self.overdue().max(unread.min(self.route.unread_streams))
    }

    fn overdue(&self) -> usize {
        let after = self.after.route;
        let but_streams = |route: &RouteStats| route.stats.leased.saturating_sub(route.streams);
        let (leased_before, leased) =
            (self.earlier_route.map_or(0, but_streams), but_streams(self.route));
        let usual = mean_lease(&after.counters).unwrap_or_default();
        let long = HELD_AT_LEAST.max(usual.saturating_mul(HELD_TIMES_USUAL));
        let Some(oldest) = after.oldest_lease.filter(|&oldest| oldest >= long) else { return 0 };
        let held_for = |span: Duration, leased: usize| {
            // By Little's law, the leases that did return kept this many slots busy.
            let working = self.change.lease_time.div_duration_f64(span).ceil() as u64;
            let working = working.min(self.change.releases) as usize;
            (oldest >= span).then_some(leased.saturating_sub(working))
        };
        let throughout = held_for(self.length, leased_before.min(leased));
        let waited = after.oldest_waiter.filter(|&waited| waited >= STANDING_QUEUE_WAIT);
        let lately = waited.and_then(|waited| held_for(waited.min(self.length), leased));
        throughout.max(lately).unwrap_or(0)
    }

    pub(super) fn queue_growing(&self, held_in_all: usize) -> Option<Finding> {
        let (before, after) = (self.before.route, self.after.route);
        let waited = after.oldest_waiter.unwrap_or_default();
        let tolerated = if before.pending > 0 { STANDING_QUEUE_WAIT } else { BURST_WAIT };
        let has_grown = after.pending > before.pending && waited >= tolerated;
        let is_shedding = self.change.shed >= PATTERN;
        let binding = self.binding_limit(self.after);
        let (limit, size) = if is_shedding {
            binding.or(self.binding_limit(self.before)).unwrap_or((self.route_setting(), after.max))
        } else if self.turned_away() > 0 {
            binding.or(self.binding_limit(self.before))?
        } else {
            binding.filter(|_| has_grown)?
        };
        if limit == "max_total" && held_in_all * 2 >= size {
            // The routes that hold the leases have the finding.
            return None;
        }

        let queue = format!(
            "the queue grows at a full pool: it went from {} to {}, the oldest has waited \
             {waited:.1?}, {} were turned away, and `{limit}` binds at {size}.",
            before.pending,
            after.pending,
            self.turned_away(),
        );
        let streams = if limit == "max_total" { self.streams_in_all } else { self.route.streams };
        if streams * 2 >= size {
            let explanation = format!(
                "{queue} Long-lived streams take {streams} of those slots. Raise `{limit}`, or give \
                 the streams a lane with a limit of its own."
            );
            return Some(self.finding(FindingKind::PoolTooSmall, limit, explanation));
        }
        let arrivals = self.change.requests + self.change.queue_full;
        let rate = arrivals as f64 / self.length.as_secs_f64();
        let needed = |lease: Duration| (rate * lease.as_secs_f64()).ceil() as usize;
        let lease = self.recent_lease();
        let (kind, setting, cause) = match (lease, mean_lease(&before.counters)) {
            (Some(lease), Some(usual)) if lease / 2 >= usual && needed(usual) <= size => {
                let cause = format!(
                    "The downstream is slow: a lease takes {lease:.1?}, up from {usual:.1?}, and \
                     a higher limit would add to its load. Mend it, or send less. With a \
                     `timeout`, the excess fails unsent."
                );
                (FindingKind::SlowDownstream, "timeout", cause)
            }
            (Some(lease), _) if needed(lease) > after.leased => {
                let cause = format!(
                    "The pool is too small: {rate:.0} requests a second at {lease:.1?} each need \
                     about {} at a time. Raise `{limit}`.",
                    needed(lease),
                );
                (FindingKind::PoolTooSmall, limit, cause)
            }
            _ => {
                let cause = format!("The pool is too small for the peaks. Raise `{limit}`.");
                (FindingKind::PoolTooSmall, limit, cause)
            }
        };
        if !is_shedding {
            return Some(self.finding(kind, setting, format!("{queue} {cause}")));
        }
        let explanation = format!(
            "the route is overloaded, and sheds requests: {} of {arrivals} were passed over and \
             never sent, as they had waited too long to finish in time. `{limit}` binds at {size}. \
             {cause}",
            self.change.shed,
        );
        Some(self.finding(FindingKind::Shedding, setting, explanation))
    }

    /// How long a lease has lately taken. If none has ended the oldest tells, unless it may be a stream.
    fn recent_lease(&self) -> Option<Duration> {
        let oldest = self.after.route.oldest_lease.filter(|_| self.route.streams == 0);
        mean_lease(&self.change).or(oldest)
    }

    /// The limit that kept the route from growing at `moment`, and its value.
    fn binding_limit(&self, moment: Moment<'_>) -> Option<(&'static str, usize)> {
        let limits = [(self.route_setting(), moment.route), ("max_total", moment.pool)];
        limits.into_iter().find(|(_, of)| is_full(of)).map(|(setting, of)| (setting, of.max))
    }

    fn route_setting(&self) -> &'static str {
        if self.route.has_own_limit { "route_limit" } else { "max_per_route" }
    }
}

/// A pool that is full mostly of dials is only cold.
fn is_full(stats: &Stats) -> bool {
    stats.leased > stats.connecting && stats.leased + stats.connecting >= stats.max
}

/// Long-lived streams are left out, as their length says nothing of the server's speed.
fn mean_lease(counters: &Counters) -> Option<Duration> {
    let time = counters.lease_time.saturating_sub(counters.long_lived_time);
    mean(time, counters.releases.saturating_sub(counters.long_lived_releases))
}

/// A lease counts as held once it is this old, and `HELD_TIMES_USUAL` times the route's mean.
const HELD_AT_LEAST: Duration = Duration::from_secs(1);
const HELD_TIMES_USUAL: u32 = 10;
/// While nobody waits, it must be older than the default `read_timeout` lets a slow answer get.
const HELD_UNMISSED: Duration = Duration::from_secs(30);
/// The wait that is tolerated in a queue that both snapshots saw, and in one that is new.
const STANDING_QUEUE_WAIT: Duration = Duration::from_millis(100);
const BURST_WAIT: Duration = Duration::from_secs(1);
