//! Whether an address is sick, judged beside its host's others.
//!
//! - It is **failing** when a running likelihood ratio (CUSUM) says that it fails far more often
//!   than they do. Three failures in a row are enough where they have none. Failing more than half
//!   of its requests is enough whatever they do.
//! - It is **slow** after a run of slow answers, while a witness gives quick ones. Requests that
//!   were in flight together count once, so one stall is not a run. The run must be far longer than
//!   those that the witness has itself.

use std::time::{Duration, Instant};

use super::{Grade, Sickness, Speed};

#[derive(Debug, Default)]
pub(crate) struct Health {
    pub(crate) requests: u64,
    pub(crate) failures: u64,
    /// How long its recent answers took.
    pub(crate) latency: Option<Duration>,
    pub(crate) sickness: Option<Sickness>,
    /// When it last recovered, and the pause between probes that it had come to.
    recovery: Option<(Instant, Duration)>,
    failure_rate: f32,
    /// The logarithm of the likelihood ratio.
    evidence: f32,
    run: Option<Run>,
    /// About the longest recent run of slow answers that ended by itself.
    habit: f32,
}

/// Answers of one speed, one after the other.
#[derive(Clone, Copy, Debug)]
struct Run {
    is_slow: bool,
    length: u16,
    last: Instant,
}

/// What one request says of an address.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Finding {
    Failure,
    /// An answer whose time cannot be judged.
    Success,
    /// The server was silent for this long.
    Timed(Speed, Duration),
}

/// How the host's other healthy addresses are doing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Others {
    /// The mean of theirs.
    failure_rate: f32,
    /// The worst habit of those that are giving quick answers.
    witness: Option<f32>,
}

impl Health {
    pub(crate) fn grade(&self) -> Grade {
        self.sickness.as_ref().map_or(Grade::Healthy, Sickness::grade)
    }

    /// What `all` say in the case of this address, which must not be among them.
    pub(crate) fn compare<'a>(&self, all: impl Iterator<Item = &'a Self>) -> Others {
        let last_slow = self.run.filter(|run| run.is_slow).map(|run| run.last);
        let mut others = Others::default();
        let (mut judged, mut healthy) = (1, 0);
        for other in all.filter(|other| other.requests > 0) {
            judged += 1;
            if other.sickness.is_some() {
                continue;
            }
            healthy += 1;
            others.failure_rate += (other.failure_rate - others.failure_rate) / healthy as f32;
            if last_slow.is_some_and(|since| other.has_been_quick_since(since)) {
                others.witness = Some(others.witness.unwrap_or(0.0).max(other.habit));
            }
        }
        // A few quick addresses must not be given the load of many that do answer.
        others.witness = others.witness.filter(|_| healthy * MOST_CONCENTRATION >= judged);
        others
    }

    pub(crate) fn handle_latency(&mut self, time: Duration) {
        self.latency = Some(self.latency.map_or(time, |mean| mean - mean / 8 + time / 8));
    }

    /// `demands` is how many the route has had, which paces the probes.
    pub(crate) fn handle_finding(
        &mut self,
        finding: Finding,
        others: Others,
        demands: u64,
        now: Instant,
    ) {
        let has_failed = matches!(finding, Finding::Failure);
        self.requests += 1;
        self.failures += u64::from(has_failed);
        let is_failing = self.weigh(has_failed, others);
        let is_slow = match finding {
            Finding::Timed(speed, time) => self.extend_run(speed, time, others, now),
            Finding::Failure | Finding::Success => false,
        };

        let Some(sickness) = &mut self.sickness else {
            if is_failing || is_slow {
                self.fall_sick(if is_failing { Grade::Failing } else { Grade::Slow }, demands, now);
            }
            return;
        };
        match finding {
            Finding::Failure if sickness.excuse_failure(others.failure_rate) => {}
            Finding::Failure if is_failing => sickness.handle_relapse(Grade::Failing, demands, now),
            Finding::Failure => sickness.handle_relapse(sickness.grade(), demands, now),
            Finding::Timed(Speed::Slow, _) if sickness.grade() == Grade::Slow => {
                sickness.handle_relapse(Grade::Slow, demands, now);
            }
            Finding::Timed(..) | Finding::Success => {
                if let Some(pause) = sickness.handle_pass() {
                    self.recover(finding, pause, now);
                }
            }
        }
    }

    /// Returns whether the address is failing.
    fn weigh(&mut self, has_failed: bool, others: Others) -> bool {
        self.failure_rate += (f32::from(has_failed) - self.failure_rate) / 32.0;
        let step = if has_failed {
            // The hypotheses are this rate, and one halfway from it to failing always.
            let excused = (2.0 * others.failure_rate + 0.02).min(MOST_EXCUSED);
            ((1.0 + excused) / 2.0 / excused).ln()
        } else {
            -std::f32::consts::LN_2
        };
        self.evidence = (self.evidence + step).clamp(0.0, PROOF);
        self.evidence >= PROOF
    }

    /// Returns whether the address is slow.
    fn extend_run(&mut self, speed: Speed, time: Duration, others: Others, now: Instant) -> bool {
        self.habit *= HABIT_DECAY;
        let is_slow = speed == Speed::Slow;
        if let Some(ended) = self.run.take_if(|run| run.is_slow != is_slow)
            && ended.is_slow
        {
            self.habit = self.habit.max(f32::from(ended.length)).min(WORST_HABIT);
        }
        let overlaps = |run: Run| now.saturating_duration_since(run.last) < time;
        if speed == Speed::Middling || (is_slow && self.run.is_some_and(overlaps)) {
            return false;
        }
        let length = self.run.map_or(1, |run| run.length.saturating_add(1));
        self.run = Some(Run { is_slow, length, last: now });
        let is_telling = |habit| f32::from(length) >= f32::from(SHORTEST_RUN) + 3.0 * habit;
        is_slow && others.witness.is_some_and(is_telling)
    }

    fn has_been_quick_since(&self, since: Instant) -> bool {
        self.run.is_some_and(|run| !run.is_slow && run.length >= SHORTEST_RUN && run.last > since)
    }

    fn fall_sick(&mut self, grade: Grade, demands: u64, now: Instant) {
        let is_relapse = |&(at, _): &(Instant, _)| now.saturating_duration_since(at) < RELAPSE;
        let last_pause = self.recovery.filter(is_relapse).map(|(_, pause)| pause);
        self.sickness = Some(Sickness::new(grade, last_pause, demands, now));
    }

    /// What was learnt during the sickness no longer holds.
    fn recover(&mut self, last: Finding, pause: Duration, now: Instant) {
        let latency = match last {
            Finding::Timed(_, time) => Some(time),
            Finding::Failure | Finding::Success => None,
        };
        let (requests, failures, recovery) = (self.requests, self.failures, Some((now, pause)));
        *self = Self { requests, failures, latency, recovery, ..Self::default() };
    }
}

/// Chance comes this far about once in e^9, or 8,000, tries at the excused rate, which is twice
/// the real one.
const PROOF: f32 = 9.0;
/// At this rate the evidence grows for an address that fails every other request.
const MOST_EXCUSED: f32 = 0.32;
const SHORTEST_RUN: u16 = 4;
/// A habit halves in 140 answers.
const HABIT_DECAY: f32 = 0.995;
const WORST_HABIT: f32 = 16.0;
/// For slowness, no address is made to carry more than this many times its share.
const MOST_CONCENTRATION: usize = 3;
/// An address that is sick again this soon is flapping, and its probes stay as rare as they were.
const RELAPSE: Duration = Duration::from_secs(30);
