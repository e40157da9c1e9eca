//! When a sick address is probed, and when it has recovered.
//!
//! A probe is a user's request, and is likely to fail. So probes are spaced by requests as well as
//! by time. One that goes well is followed by the next at once, and a few in a row end the sickness.

use std::time::{Duration, Instant};

/// Addresses are used in this order. A slow answer is better than none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grade {
    Healthy,
    Slow,
    Failing,
}

#[derive(Debug)]
pub(crate) struct Sickness {
    grade: Grade,
    pub(crate) since: Instant,
    /// When a probe last left or a request last went badly, and the route's demands until then.
    last_try: (Instant, u64),
    pause: Duration,
    trial: Trial,
    /// How many failures this trial has been excused.
    excused: u8,
}

#[derive(Clone, Copy, Debug)]
enum Trial {
    /// No probe has left since the last bad sign. Older requests that end well prove nothing.
    NotBegun,
    /// A probe has left, after this many passed.
    Probing(u8),
    /// This many have passed, and the next is due.
    Passed(u8),
}

impl Sickness {
    /// `last_pause` is that of a sickness which has only just ended.
    pub(super) fn new(
        grade: Grade,
        last_pause: Option<Duration>,
        demands: u64,
        now: Instant,
    ) -> Self {
        let pause = last_pause.unwrap_or(FIRST_PAUSE);
        Self {
            grade,
            since: now,
            last_try: (now, demands),
            pause,
            trial: Trial::NotBegun,
            excused: 0,
        }
    }

    pub(super) fn grade(&self) -> Grade {
        self.grade
    }

    pub(crate) fn is_due_a_probe(&self, demands: u64, now: Instant) -> bool {
        let (waited, demands) =
            (now.saturating_duration_since(self.last_try.0), demands - self.last_try.1);
        matches!(self.trial, Trial::Passed(_))
            || (waited >= self.pause && demands >= USUAL_SPACING)
            || (waited >= LONGEST_PAUSE && demands >= LEAST_SPACING)
    }

    /// Whether a probe has long been due, and no request has made it.
    pub(crate) fn is_neglected(&self, demands: u64, now: Instant) -> bool {
        self.is_due_a_probe(demands, now)
            && now.saturating_duration_since(self.last_try.0) >= NEGLECTED_AFTER
    }

    pub(crate) fn handle_probe(&mut self, demands: u64, now: Instant) {
        self.last_try = (now, demands);
        self.trial = match self.trial {
            Trial::NotBegun => {
                self.pause = (self.pause * 2).min(LONGEST_PAUSE);
                Trial::Probing(0)
            }
            Trial::Probing(passes) | Trial::Passed(passes) => Trial::Probing(passes),
        };
    }

    /// A request goes to the address because there is no better one. It serves as a probe.
    pub(crate) fn handle_use(&mut self) {
        if let Trial::NotBegun = self.trial {
            self.trial = Trial::Probing(0);
        }
    }

    /// Makes a probe due at once.
    pub(crate) fn hasten(&mut self) {
        if let Trial::NotBegun = self.trial {
            self.trial = Trial::Passed(0);
        }
    }

    pub(super) fn handle_relapse(&mut self, grade: Grade, demands: u64, now: Instant) {
        self.grade = grade;
        self.last_try = (now, demands);
        self.trial = Trial::NotBegun;
        self.excused = 0;
    }

    /// A request has failed, as the healthy addresses' do at `common_rate`. Returns whether a trial
    /// goes on.
    pub(super) fn excuse_failure(&mut self, common_rate: f32) -> bool {
        let (Trial::Probing(passes) | Trial::Passed(passes)) = self.trial else { return false };
        self.trial = Trial::Passed(passes);
        self.excused += 1;
        self.excused <= PASSES.min((common_rate / RATE_PER_EXCUSE) as u8)
    }

    /// A request has gone well. If that ends the sickness, this returns the pause between probes.
    pub(super) fn handle_pass(&mut self) -> Option<Duration> {
        let (Trial::Probing(passes) | Trial::Passed(passes)) = self.trial else { return None };
        self.trial = Trial::Passed(passes + 1);
        (passes + 1 >= PASSES).then_some(self.pause)
    }
}

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// An address that has recovered is found this soon, with as long again to get its share back.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const NEGLECTED_AFTER: Duration = Duration::from_secs(30);
/// In requests. A busy route's probes stay out of its 99th percentile.
const USUAL_SPACING: u64 = 500;
/// In requests. A quiet route takes an address back late, sooner than fail more than one in 40.
const LEAST_SPACING: u64 = 40;
/// An address that fails every other request passes one trial in 32.
const PASSES: u8 = 5;
/// An address that fails no more often than the others passes about nine trials in ten.
const RATE_PER_EXCUSE: f32 = 0.05;
