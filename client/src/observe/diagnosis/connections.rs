//! What is wrong with a route's connections: they cannot be opened, die while idle, or do not last.

use std::time::Duration;

use moorline_pool::{CloseReason, Counters};

use super::{Finding, FindingKind, PATTERN, Window, mean, sick_addresses};

impl Window<'_> {
    pub(super) fn churn(&self) -> Option<Finding> {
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

    pub(super) fn found_dead(&self) -> Option<Finding> {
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

    pub(super) fn silently_dropped(&self) -> Option<Finding> {
        let closed = self.change.closes.get(CloseReason::PresumedDead);
        let explanation = format!(
            "idle connections were dropped silently: three got no answer while a new one did, so \
             {closed} were presumed dead. A NAT, firewall or load balancer forgets idle \
             flows. Set `idle_timeout` below its limit, or keep them alive with `tcp_keepalive`."
        );
        (self.change.silent_drops > 0)
            .then(|| self.finding(FindingKind::SilentlyDropped, "idle_timeout", explanation))
    }

    pub(super) fn dead_route(&self) -> Option<Finding> {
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

    pub(super) fn dials_failing(&self) -> Option<Finding> {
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
    pub(super) fn sick_address(&self) -> Option<Finding> {
        if self.change.requests == 0 {
            return None;
        }
        let explanation = sick_addresses::explain(&self.after.route.addresses)?;
        Some(self.finding(FindingKind::SickAddress, "resolve", explanation))
    }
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

/// Churn is this many connections lost and opened, and one for every `CHURN_ONE_IN` requests.
const CHURN_AT_LEAST: u64 = 10;
const CHURN_ONE_IN: u64 = 4;
/// By then a second dial has gone unanswered, so it is more than one lost packet.
const DEAD_AFTER: Duration = Duration::from_millis(750);
/// A connection that dies sooner has crossed a close, as a few do whenever a server restarts.
const SHORTEST_IDLE_TIMEOUT: Duration = Duration::from_millis(100);
const CROSSED_ONE_IN: u64 = 100;
