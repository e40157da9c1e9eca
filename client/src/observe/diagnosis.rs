//! What two snapshots say is wrong, in plain words. It is pure.
//!
//! A finding may wake somebody up, so each rule asks for evidence that a cold start, a burst or
//! ordinary expiry cannot give.
//!
//! The counters do not tell HTTP versions apart, so rules and advice hold for both. The limits count
//! leases, of which an HTTP/2 connection has many. Its replacement after a GOAWAY or after many
//! resets serves far too many requests to reach the ratio for churn.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use moorline_pool::{CloseReason, Counters, Stats};

use super::sick_addresses;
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

    fn too_many_routes(&self, earlier: &Self, windows: &[Window<'_>]) -> Option<Finding> {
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

    fn leases_held(&self, held_in_all: usize) -> Option<Finding> {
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
    fn held(&self) -> usize {
        // Streams that have ended can have made the route's mean lease too long to judge by.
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

    fn queue_growing(&self, held_in_all: usize) -> Option<Finding> {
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
        let lease = self.recent_lease(size);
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

    /// How long a lease has lately taken, unless long-lived streams hide that. `size` is the limit.
    fn recent_lease(&self, size: usize) -> Option<Duration> {
        if self.route.streams + self.earlier_route.map_or(0, |it| it.streams) == 0 {
            return mean_lease(&self.change).or(self.after.route.oldest_lease);
        }
        // A stream that ends books its whole life, which shows as more time than the slots have had.
        let most = self.length.as_secs_f64() * size as f64 * 1.5;
        mean_lease(&self.change).filter(|_| self.change.lease_time.as_secs_f64() <= most)
    }

    /// The limit that kept the route from growing at `moment`, and its value.
    fn binding_limit(&self, moment: Moment<'_>) -> Option<(&'static str, usize)> {
        let limits = [(self.route_setting(), moment.route), ("max_total", moment.pool)];
        limits.into_iter().find(|(_, of)| is_full(of)).map(|(setting, of)| (setting, of.max))
    }

    fn route_setting(&self) -> &'static str {
        if self.route.has_own_limit { "route_limit" } else { "max_per_route" }
    }

    fn churn(&self) -> Option<Finding> {
        let Counters { dials, failed_dials, aborted_dials, releases, reuses, closes, .. } =
            &self.change;
        let most_at_once = self.after.route.max.min(self.after.pool.max) as u64;
        let is_often = |count: u64| count >= CHURN_AT_LEAST && count * CHURN_ONE_IN >= *releases;
        let is_wasteful = |&(reason, count): &(CloseReason, u64)| match reason {
            // Every connection expires some time. It is churn if more did than fit in the pool, so
            // that they are not one burst's leftovers, and requests had to wait for new ones.
            CloseReason::IdleTimeout | CloseReason::Ttl | CloseReason::ClosedByPeer => {
                count > most_at_once && is_often(releases.saturating_sub(*reuses))
            }
            _ => cure(reason).is_some(),
        };
        let wasted = || closes.iter().filter(is_wasteful);
        let opened = dials.saturating_sub(failed_dials + aborted_dials);
        if !is_often(opened) || !is_often(wasted().map(|(_, count)| count).sum()) {
            return None;
        }
        let (reason, count) = wasted().max_by_key(|&(_, count)| count)?;
        let (setting, advice) = cure(reason)?;
        let explanation = format!(
            "connections are churning: {opened} were opened and {} closed for {releases} \
             requests, {count} of them as \"{reason}\". {advice} `{setting}`.",
            closes.total(),
        );
        Some(self.finding(FindingKind::Churn(reason), setting, explanation))
    }

    fn found_dead(&self) -> Option<Finding> {
        let Counters { reuses, replays, idle_before_found_dead, closes, .. } = &self.change;
        let dead = closes.get(CloseReason::FoundDead);
        let idle = mean(*idle_before_found_dead, dead).filter(|_| dead >= PATTERN)?;
        let (setting, cause) = if idle >= SHORTEST_IDLE_TIMEOUT {
            let cause = "The server, or something on the path, has a shorter idle timeout than \
                         that. Set `idle_timeout` below it.";
            ("idle_timeout", cause)
        } else if dead * CROSSED_ONE_IN >= *reuses {
            let cause = "That is too soon for an idle timeout: the server closes or goes silent \
                         without notice. Set `replay` for the requests that are safe to repeat.";
            ("replay", cause)
        } else {
            return None;
        };
        // A connection that was reused just before the window may be found dead within it.
        let reuses = dead.max(*reuses);
        let explanation = format!(
            "reused connections are found dead: {dead} of {reuses}, after {idle:.1?} idle on \
             average, with {replays} requests replayed. {cause}"
        );
        Some(self.finding(FindingKind::FoundDead, setting, explanation))
    }

    fn silently_dropped(&self) -> Option<Finding> {
        let closed = self.change.closes.get(CloseReason::PresumedDead);
        let explanation = format!(
            "idle connections were dropped silently: three got no answer while a new one did, so \
             {closed} were presumed dead. A NAT, firewall or load balancer forgets idle \
             flows. Set `idle_timeout` below its limit, or keep them alive with `tcp_keepalive`."
        );
        (self.change.silent_drops > 0)
            .then(|| self.finding(FindingKind::SilentlyDropped, "idle_timeout", explanation))
    }

    fn dead_route(&self) -> Option<Finding> {
        let route = self.after.route;
        let silent = route.unreachable_for.filter(|&silent| silent >= DEAD_AFTER)?;
        let lost = self.change.abandoned_waits + self.turned_away();
        if lost == 0 || self.change.releases > 0 && route.leased + route.available > 0 {
            return None;
        }
        let explanation = format!(
            "the route is dead: no dial has succeeded for {silent:.1?}, and {lost} requests gave \
             up waiting for one. It is probed until it answers. Check that its name resolves, \
             that the server is up, and that no firewall drops its packets. With a lower \
             `connect_timeout`, the requests' errors tell which."
        );
        Some(self.finding(FindingKind::DeadRoute, "connect_timeout", explanation))
    }

    fn dials_failing(&self) -> Option<Finding> {
        let (route, failed) = (self.after.route, self.change.failed_dials);
        let begun = self.change.dials + self.before.route.connecting as u64;
        let ended = begun.saturating_sub(route.connecting as u64 + self.change.aborted_dials);
        // Backoff leaves few dials in one window, so earlier failures count towards the pattern.
        if failed == 0 || failed * 2 < ended || route.counters.failed_dials < PATTERN {
            return None;
        }
        let open = route.connections;
        let verdict = if open == 0 && failed >= ended { "the route is dead, and " } else { "" };
        let explanation = format!(
            "{verdict}dials are failing: {failed} of {ended}, with {open} connections open. The requests' \
             errors and the debug log say why. Check that the server is up, and its name and \
             certificate. If the dials time out, see `connect_timeout`."
        );
        Some(self.finding(FindingKind::DialsFailing, "connect_timeout", explanation))
    }

    /// Without requests there are no probes, so what is known of the addresses may be old.
    fn sick_address(&self) -> Option<Finding> {
        if self.change.requests == 0 {
            return None;
        }
        let explanation = sick_addresses::explain(&self.after.route.addresses)?;
        Some(self.finding(FindingKind::SickAddress, "resolve", explanation))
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

/// A pool that is full mostly of dials is only cold.
fn is_full(stats: &Stats) -> bool {
    stats.leased > stats.connecting && stats.leased + stats.connecting >= stats.max
}

/// The setting that helps against closes for `reason`, and the advice that leads up to its name.
/// Closes that the operator asked for have none, and `FoundDead` has a finding of its own.
fn cure(reason: CloseReason) -> Option<(&'static str, &'static str)> {
    use CloseReason::*;
    Some(match reason {
        IdleTimeout => (
            "idle_timeout",
            "They expire between requests. Keep some ready with `min_idle`, or, unless the \
             server's `Keep-Alive` is the shorter, raise",
        ),
        Ttl => ("connection_ttl", "Raise"),
        ClosedByPeer => ("min_idle", "Raise the server's idle timeout, or reopen early with"),
        ServerDeclined => (
            "min_idle",
            "Have the server keep them: turn keep-alive on, or under HTTP/2 raise its \
             limit on requests, at which it sends GOAWAY. Or reopen early with",
        ),
        UseLimit => ("min_idle", "Raise the server's limit, or reopen early with"),
        StrayBytes | Unreusable => {
            ("min_idle", "Mend the framing of the server's responses, or reopen early with")
        }
        ClientDeclined => ("keep_alive", "Send no `Connection: close`, and see"),
        Abandoned => ("drain_timeout", "Give requests more time, or raise `drain_limit` and"),
        Failed => ("min_idle", "The requests' errors say why. Meanwhile, reopen early with"),
        MadeRoom => (
            "max_total",
            "Routes or state tokens take slots from each other. Raise `max_per_route` for tokens, \
             and for routes",
        ),
        _ => return None,
    })
}

fn mean_lease(counters: &Counters) -> Option<Duration> {
    mean(counters.lease_time, counters.releases)
}

fn mean(sum: Duration, count: u64) -> Option<Duration> {
    (count > 0).then(|| sum.div_f64(count as f64))
}

/// A lease counts as held once it is this old, and `HELD_TIMES_USUAL` times the route's mean.
const HELD_AT_LEAST: Duration = Duration::from_secs(1);
const HELD_TIMES_USUAL: u32 = 10;
/// While nobody waits, it must be older than the default `read_timeout` lets a slow answer get.
const HELD_UNMISSED: Duration = Duration::from_secs(30);
/// The wait that is tolerated in a queue that both snapshots saw, and in one that is new.
const STANDING_QUEUE_WAIT: Duration = Duration::from_millis(100);
const BURST_WAIT: Duration = Duration::from_secs(1);
/// Churn is this many connections lost and opened, and one for every `CHURN_ONE_IN` requests.
const CHURN_AT_LEAST: u64 = 10;
const CHURN_ONE_IN: u64 = 4;
/// By then a second dial has gone unanswered, so it is more than one lost packet.
const DEAD_AFTER: Duration = Duration::from_millis(750);
/// One or two failures are bad luck.
const PATTERN: u64 = 3;
/// A connection that dies sooner has crossed a close, as a few do whenever a server restarts.
const SHORTEST_IDLE_TIMEOUT: Duration = Duration::from_millis(100);
const CROSSED_ONE_IN: u64 = 100;
