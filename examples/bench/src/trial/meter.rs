//! Records each request's fate, and opens and closes the measurement.
//!
//! Recording takes no lock: threads would queue up behind one that was preempted while holding it,
//! and the blocking contestants would get the blame. In a closed loop, the thread that finishes a
//! request also moves the trial from phase to phase, because a supervising thread would be late
//! for that when thousands of others compete for its core.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use anyhow::{Error, Result, bail, ensure};
use parking_lot::{Condvar, Mutex};

use super::expected::WrongStatus;
use super::latencies::Latencies;
use super::{Job, Length, Trial};
use crate::figures::{Figures, Metric};
use crate::workload::Load;
use crate::{heap, machine};

/// The duty to make one request. A contestant is anything that takes turns and finishes them.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    job: &'static Job,
    /// Where the request's latency counts from.
    since: Instant,
    host: u32,
    kind: Kind,
}

impl Turn {
    /// A turn that leads to no other.
    pub(super) fn single(job: &'static Job, host: u32, since: Instant) -> Self {
        Self { job, since, host, kind: Kind::Single }
    }

    /// A turn that leads to another, and so on until the measurement is over.
    pub(super) fn first_of_lane(job: &'static Job) -> Self {
        Self { job, since: Instant::now(), host: Job::MEASURED_HOST, kind: Kind::FirstOfLane }
    }

    /// Which of [`Job::uris`] to fetch.
    pub(crate) fn host(&self) -> usize {
        self.host as usize
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.job.trial.load.timeout().map(|timeout| self.since + timeout)
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.deadline().is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Records the outcome. In a closed loop, returns the turn that is to be taken at once.
    #[must_use]
    pub(crate) fn finish(self, outcome: Result<Outcome>) -> Option<Self> {
        let Self { job, since, host, kind } = self;
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(error)
                if job.trial.load.has_503s() && error.downcast_ref() == Some(&WrongStatus(503)) =>
            {
                Outcome::Failed
            }
            Err(error) => {
                job.fail(error);
                return None;
            }
        };
        let (meter, now) = (&job.meter, Instant::now());
        if meter.is_measuring.load(Relaxed) && host == Job::MEASURED_HOST {
            meter.record(job.trial.load, outcome, now - since);
        }
        meter.finished.fetch_add(1, SeqCst);

        let goes_on = match kind {
            Kind::FirstOfLane => meter.count_lane(&job.trial, now),
            Kind::Single | Kind::InLane if meter.is_due(now) => meter.advance(&job.trial, now),
            Kind::Single => false,
            Kind::InLane => true,
        };
        goes_on.then_some(Self { job, since: now, host, kind: Kind::InLane })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Answered,
    /// The workload's own timeout passed. Any other timeout is an error.
    TimedOut,
    /// The client gave up in another way, which it may only under [`Load::Pressure`], or the
    /// answer was a 503 that the load calls for.
    Failed,
}

#[derive(Clone, Copy)]
enum Kind {
    Single,
    FirstOfLane,
    InLane,
}

pub(super) struct Meter {
    finished: AtomicU64,
    is_measuring: AtomicBool,
    latencies: Latencies,
    timeouts: AtomicU64,
    /// Where some may fail, the requests that were answered in time, and all the others.
    successes: AtomicU64,
    failures: AtomicU64,
    /// The phase ends when `finished` has reached this and the time has reached `due_nanos`.
    due_count: AtomicU64,
    due_nanos: AtomicU64,
    epoch: Instant,
    phase: Mutex<Phase>,
    changed: Condvar,
}

impl Meter {
    pub(super) fn new() -> Self {
        Self {
            finished: AtomicU64::new(0),
            is_measuring: AtomicBool::new(false),
            latencies: Latencies::new(),
            timeouts: AtomicU64::new(0),
            successes: AtomicU64::new(0),
            failures: AtomicU64::new(0),
            due_count: AtomicU64::new(NEVER),
            due_nanos: AtomicU64::new(0),
            epoch: Instant::now(),
            phase: Mutex::new(Phase::Starting { lanes: 0 }),
            changed: Condvar::new(),
        }
    }

    /// Waits for a closed loop to warm up and be measured.
    pub(super) fn await_figures(&self) -> Result<Figures> {
        self.wait(|phase| match phase {
            Phase::Over(figures) => Some(figures.clone()),
            _ => None,
        })
    }

    /// Waits until `count` single turns have been finished in all.
    pub(super) fn await_finished(&self, count: u64) -> Result<()> {
        self.due_count.store(count, SeqCst);
        let waited = self.wait(|_| (self.finished.load(SeqCst) >= count).then_some(()));
        self.due_count.store(NEVER, SeqCst);
        waited
    }

    /// Measures the single turns that finish while `feed` runs.
    pub(super) fn measure(&self, feed: impl FnOnce() -> Result<()>) -> Result<Figures> {
        let start = self.open();
        feed()?;
        Ok(self.close(&start))
    }

    /// Ends the trial. The first error is the one that is kept.
    pub(super) fn fail(&self, error: Error) {
        let mut phase = self.phase.lock();
        if !matches!(*phase, Phase::Failed(_)) {
            *phase = Phase::Failed(format!("{error:#}"));
        }
        self.changed.notify_one();
    }

    fn record(&self, load: Load, outcome: Outcome, latency: Duration) {
        match (load, outcome) {
            (Load::Pressure(pressure), Outcome::Answered) if latency <= pressure.timeout() => {
                self.successes.fetch_add(1, Relaxed);
                self.latencies.record(latency);
            }
            // A failure counts as the whole timeout, or failing would improve the percentiles.
            (Load::Pressure(pressure), _) => {
                self.failures.fetch_add(1, Relaxed);
                self.latencies.record(pressure.timeout());
            }
            (Load::Tail(_), Outcome::Answered) => {
                self.successes.fetch_add(1, Relaxed);
                self.latencies.record(latency);
            }
            (Load::Tail(_), _) => _ = self.failures.fetch_add(1, Relaxed),
            (_, Outcome::Answered) => self.latencies.record(latency),
            (_, Outcome::TimedOut | Outcome::Failed) => _ = self.timeouts.fetch_add(1, Relaxed),
        }
    }

    /// The warm-up starts when every lane has had its first answer.
    fn count_lane(&self, trial: &Trial, now: Instant) -> bool {
        let mut phase = self.phase.lock();
        let Phase::Starting { lanes } = &mut *phase else { return false };
        *lanes += 1;
        if *lanes == trial.size {
            *phase = Phase::Warming;
            self.set_due(LEAST_LAPS * trial.size as u64, now + trial.warm_up);
        }
        true
    }

    /// Moves to the next phase, unless another thread just has. Returns whether lanes go on.
    fn advance(&self, trial: &Trial, now: Instant) -> bool {
        let mut phase = self.phase.lock();
        match &*phase {
            Phase::Warming | Phase::Measuring(_) if !self.is_due(now) => return true,
            Phase::Warming => {
                self.due_count.store(NEVER, SeqCst);
                let start = self.open();
                match trial.length {
                    Length::Requests(count) => self.set_due(count, now),
                    Length::Time(time) => self.set_due(LEAST_LAPS * trial.size as u64, now + time),
                }
                *phase = Phase::Measuring(start);
                return true;
            }
            Phase::Measuring(start) => *phase = Phase::Over(self.close(start)),
            Phase::Starting { .. } | Phase::Over(_) | Phase::Failed(_) => {}
        }
        self.changed.notify_one();
        false
    }

    fn set_due(&self, more_requests: u64, time: Instant) {
        self.due_nanos.store((time - self.epoch).as_nanos() as u64, SeqCst);
        self.due_count.store(self.finished.load(SeqCst) + more_requests, SeqCst);
    }

    fn is_due(&self, now: Instant) -> bool {
        self.finished.load(SeqCst) >= self.due_count.load(SeqCst)
            && now >= self.epoch + Duration::from_nanos(self.due_nanos.load(SeqCst))
    }

    fn open(&self) -> Reading {
        self.is_measuring.store(true, Relaxed);
        self.read()
    }

    fn close(&self, start: &Reading) -> Figures {
        let end = self.read();
        self.is_measuring.store(false, Relaxed);
        let requests = (end.finished - start.finished) as f64;
        let seconds = (end.time - start.time).as_secs_f64();
        let mut figures = Figures::from([
            (Metric::Requests, requests),
            (Metric::Timeouts, self.timeouts.swap(0, Relaxed) as f64),
            (Metric::Cpu, (end.usage.cpu - start.usage.cpu).as_secs_f64() * 1e6 / requests),
            (
                Metric::PageFaults,
                (end.usage.page_faults - start.usage.page_faults) as f64 / requests,
            ),
            (Metric::Switches, (end.usage.switches - start.usage.switches) as f64 / requests),
            (Metric::Throughput, requests / seconds),
        ]);
        let successes = self.successes.swap(0, Relaxed) as f64;
        let failures = self.failures.swap(0, Relaxed) as f64;
        if successes + failures > 0.0 {
            figures.insert(Metric::Goodput, successes / seconds);
            figures.insert(Metric::Failed, 100.0 * failures / (successes + failures));
        }
        if let Some(micros) = self.latencies.take([0.5, 0.99, 0.999]) {
            figures.extend([Metric::P50, Metric::P99, Metric::P999].into_iter().zip(micros));
        }
        if let Some((before, after)) = start.heap.zip(end.heap) {
            let bytes = after.allocated_bytes - before.allocated_bytes;
            let allocations = after.allocations - before.allocations;
            figures.insert(Metric::Allocations, allocations as f64 / requests);
            figures.insert(Metric::AllocatedBytes, bytes as f64 / requests);
        }
        // The main thread is the benchmark's, not the contestant's.
        figures.extend(machine::threads().map(|threads| (Metric::Threads, threads - 1.0)));
        figures.extend(machine::peak_resident_mib().map(|mib| (Metric::Memory, mib)));
        figures
    }

    fn read(&self) -> Reading {
        Reading {
            usage: machine::usage(),
            finished: self.finished.load(SeqCst),
            heap: heap::totals(),
            time: Instant::now(),
        }
    }

    fn wait<T>(&self, poll: impl Fn(&Phase) -> Option<T>) -> Result<T> {
        let mut phase = self.phase.lock();
        loop {
            if let Phase::Failed(error) = &*phase {
                bail!("{error}");
            }
            if let Some(value) = poll(&phase) {
                return Ok(value);
            }
            let before = self.finished.load(SeqCst);
            if self.changed.wait_for(&mut phase, PATIENCE).timed_out() {
                // A lost request stops its own lane while the others keep going.
                let is_starting = matches!(*phase, Phase::Starting { lanes: 1.. });
                let is_moving = self.finished.load(SeqCst) > before && !is_starting;
                ensure!(is_moving, "a request has had no answer for {PATIENCE:?}");
            }
        }
    }
}

/// A trial of single turns never leaves `Starting`, unless it fails.
enum Phase {
    Starting { lanes: usize },
    Warming,
    Measuring(Reading),
    Over(Figures),
    Failed(String),
}

struct Reading {
    usage: machine::Usage,
    finished: u64,
    heap: Option<heap::Totals>,
    time: Instant,
}

/// However short a warm-up or a round, it has this many requests for each one in flight.
const LEAST_LAPS: u64 = 2;
const NEVER: u64 = u64::MAX;
const PATIENCE: Duration = Duration::from_secs(60);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::Pressure;

    #[test]
    fn under_pressure_a_late_answer_and_a_quick_refusal_both_fail_and_show_in_the_tail() {
        let (meter, pressure) = (Meter::new(), Pressure::DeadHosts);
        let figures = |outcome, latency| {
            let load = Load::Pressure(pressure);
            let record = || {
                (0..9).for_each(|_| meter.record(load, Outcome::Answered, Duration::ZERO));
                meter.record(load, outcome, latency);
                Ok(())
            };
            meter.measure(record).unwrap()
        };
        let late = figures(Outcome::Answered, pressure.timeout() * 2);
        for figures in [late, figures(Outcome::Failed, Duration::ZERO)] {
            assert_eq!(figures[&Metric::Failed], 10.0);
            assert_eq!((figures[&Metric::P99] / 1e3).round(), 200.0);
        }
    }
}
