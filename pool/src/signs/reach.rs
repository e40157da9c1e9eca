//! Whether a route can be reached, and so what its dials are worth and how often it may have one.

use std::time::{Duration, Instant};

/// What a route's dials have shown so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Its last dial succeeded.
    Proven,
    /// None of its dials has ended yet.
    Untried,
    /// Its last dial failed, or has taken too long. Its dials are probes.
    Doubted,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reach {
    last_dial: Option<Instant>,
    last_success: Option<Instant>,
    /// How long a dial takes, once that is known.
    dial_time: Option<Duration>,
    outage: Option<Outage>,
    backoff: Option<Backoff>,
    /// A dial has failed, or a caller has left before a dial ended.
    has_disappointed: bool,
}

#[derive(Clone, Copy, Debug)]
struct Outage {
    since: Instant,
    /// Dials that failed one after the other. Those that were in flight together count once.
    failures: u32,
    last_failure: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
struct Backoff {
    since: Instant,
    delay: Duration,
}

impl Reach {
    pub(crate) fn standing(&self) -> Standing {
        match (self.outage, self.last_success) {
            (Some(_), _) => Standing::Doubted,
            (None, Some(_)) => Standing::Proven,
            (None, None) => Standing::Untried,
        }
    }

    pub(crate) fn outage_since(&self) -> Option<Instant> {
        self.outage.map(|outage| outage.since)
    }

    pub(crate) fn dial_time(&self) -> Option<Duration> {
        self.dial_time
    }

    /// How long a dial may take before it is overdue. `elsewhere` is how long dials take on other
    /// routes, which stands in until this one has connected.
    pub(crate) fn patience(&self, elsewhere: Duration) -> Duration {
        let usual = self.dial_time.unwrap_or(if self.last_success.is_none() {
            elsewhere
        } else {
            Duration::ZERO
        });
        LEAST_PATIENCE.max(usual.saturating_mul(2))
    }

    /// When a dial that `began` and has not ended casts doubt on the route, unless there is doubt
    /// already. A later success shows that the fault is that dial's own.
    pub(crate) fn silent_from(&self, began: Instant, patience: Duration) -> Option<Instant> {
        let last_sign = self.last_success.map_or(began, |success| success.max(began));
        last_sign.checked_add(patience).filter(|_| self.outage.is_none())
    }

    /// Whether an overdue dial is worth a second one beside it. The kernel repeats a lost SYN ever
    /// more rarely, so only a new dial notices soon that a host is back. But a first contact may
    /// just be slow, and is left alone while its callers are content to wait.
    pub(crate) fn renews_probes(&self) -> bool {
        self.last_success.is_some() || self.has_disappointed
    }

    /// When a doubted route may dial for a waiter.
    pub(crate) fn next_probe(&self, patience: Duration, probe: Probe) -> Option<Instant> {
        let (outage, last_dial) = self.outage.zip(self.last_dial)?;
        match (outage.last_failure.filter(|&failed| failed >= last_dial), probe) {
            (None, _) | (_, Probe::Renewal) => last_dial.checked_add(patience),
            // With nothing open to wait for, a waiter is best off with a quick answer from a dial.
            (Some(_), Probe::FirstConnection) => None,
            (Some(_), Probe::FurtherConnection) => {
                self.backoff.map(|backoff| backoff.since + backoff.delay.min(LONGEST_PAUSE))
            }
        }
    }

    /// When the route may open a connection that nobody waits for.
    pub(crate) fn next_standby(&self) -> Option<Instant> {
        self.backoff.map(|backoff| backoff.since + backoff.delay)
    }

    /// Until when the last dial's error is the answer to every request, with no further dial.
    pub(crate) fn fails_fast_until(&self) -> Option<Instant> {
        let outage =
            self.outage.filter(|outage| outage.failures >= FAILURES_BEFORE_FAILING_FAST)?;
        outage.last_failure.map(|failed| failed + FAIL_FAST_FOR)
    }

    pub(crate) fn handle_dial(&mut self, now: Instant) {
        self.last_dial = Some(now);
    }

    pub(crate) fn handle_success(&mut self, began: Instant, now: Instant) {
        // A long dial may have sat out an outage, which must not slow the notice of the next. It is
        // believed only on a route that has connected before, and never quickly.
        let took = now.saturating_duration_since(began);
        let is_slow_again =
            self.dial_time.is_none() && self.last_success.is_some_and(|at| at <= began);
        if took < self.patience(Duration::ZERO) || is_slow_again {
            self.dial_time = Some(took);
        }
        self.last_success = Some(now);
        // A backoff without an outage is for connections that die young, which this one may too.
        if self.outage.take().is_some() {
            self.backoff = None;
        }
    }

    /// A dial that `began` is overdue.
    pub(crate) fn handle_silence(&mut self, began: Instant) {
        self.outage = Some(Outage { since: began, failures: 0, last_failure: None });
    }

    /// A dial that `began` has failed. It is no evidence against the host if the fault `is_ours`.
    pub(crate) fn handle_failure(&mut self, began: Instant, is_ours: bool, now: Instant) {
        let first = Outage { since: began, failures: 0, last_failure: None };
        let outage = self.outage.get_or_insert(first);
        if !is_ours && outage.last_failure.is_none_or(|failed| failed <= began) {
            outage.failures = outage.failures.saturating_add(1);
        }
        outage.last_failure = Some(now);
        self.has_disappointed = true;
        self.back_off(now);
    }

    pub(crate) fn forget_failures(&mut self) {
        self.outage = None;
        self.backoff = None;
    }

    pub(crate) fn handle_lost_waiter(&mut self) {
        self.has_disappointed = true;
    }

    /// Delays the next dial. Failures that come together count once.
    pub(crate) fn back_off(&mut self, now: Instant) {
        let delay = match self.backoff {
            Some(Backoff { since, delay }) if now < since + delay.min(LONGEST_PAUSE) => return,
            Some(Backoff { since, delay }) if now < since + delay + STREAK_ENDS_AFTER => {
                (delay * 2).min(LONGEST_BACKOFF)
            }
            _ => FIRST_BACKOFF,
        };
        self.backoff = Some(Backoff { since: now, delay });
    }

    /// What still holds for a route that comes back into use at `now`.
    pub(crate) fn recalled(self, now: Instant) -> Self {
        match self.outage.and(self.last_dial) {
            Some(last_dial) if last_dial + STREAK_ENDS_AFTER <= now => Self::default(),
            _ => Self { backoff: None, ..self },
        }
    }
}

/// What a doubted route wants a probe for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Probe {
    /// The route has a dial in flight, which may be stuck.
    Renewal,
    FirstConnection,
    FurtherConnection,
}

/// Over the 250 ms after which a dial turns to the host's next address, and short enough that a
/// host that is back is in use again within half a second.
const LEAST_PATIENCE: Duration = Duration::from_millis(350);
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// The longest that a waiter sits through a backoff.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// Longer than a usual connect timeout, so that timeouts in a row make a streak too.
const STREAK_ENDS_AFTER: Duration = Duration::from_secs(30);
/// A caller's few retries each get a dial of their own.
const FAILURES_BEFORE_FAILING_FAST: u32 = 16;
/// A host that refuses gets ten dials a second, however many requests there are.
const FAIL_FAST_FOR: Duration = Duration::from_millis(100);
