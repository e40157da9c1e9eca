//! The ways in which turns are handed to a contestant.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Job, Length, Turn};
use crate::contestant::{self, Contestant, Submit, h2load};
use crate::figures::{Figures, Metric};
use crate::server::{Census, Server};
use crate::{heap, machine};

pub(super) fn closed(job: &'static Job) -> Result<Figures> {
    let mut submit = contestant::start(job)?;
    (0..job.trial.size).for_each(|_| submit(Turn::first_of_lane(job)));
    job.meter.await_figures()
}

pub(super) fn fixed_rate(job: &'static Job) -> Result<Figures> {
    let rate = job.trial.rate.context("a fixed-rate trial needs a rate")?;
    let mut feeder = Feeder::new(job, contestant::start(job)?)?;
    // Where timeouts cost connections, a stock of spares would hide the handshakes to replace them.
    if job.trial.load.timeout().is_none() {
        feeder.burst(job.trial.size)?;
    }
    feeder.pace(rate, |_, offset| offset >= job.trial.warm_up)?;

    let is_over = |sent, offset| Length::is_reached(job.trial.length, sent, offset);
    let before = census(job)?;
    let mut figures = job.meter.measure(|| feeder.pace(rate, is_over))?;
    if let Some((before, after)) = before.zip(census(job)?) {
        figures.insert(Metric::Handshakes, (after.accepted - before.accepted) as f64);
        figures.insert(Metric::Closes, after.closed.saturating_sub(before.closed) as f64);
    }
    Ok(figures)
}

pub(super) fn download(job: &'static Job) -> Result<Figures> {
    ensure!(job.trial.size == 1, "a download is one request, so its size must be 1");
    let figures = if job.trial.contestant == Contestant::H2load {
        h2load::once(job)?
    } else {
        let mut feeder = Feeder::new(job, contestant::start(job)?)?;
        job.meter.measure(|| feeder.burst(1))?
    };
    let length = job.expected.length().context("the body's length is unknown")?;
    let mib = length as f64 / f64::from(1 << 20);
    let bandwidth = mib * figures[&Metric::Throughput];
    Ok(Figures::from([(Metric::Bandwidth, bandwidth), (Metric::Transferred, mib)]))
}

/// Divides all that the client holds by its connections: its fixed costs, and whatever its queues
/// grew to while they were opened, are included.
pub(super) fn idle(job: &'static Job) -> Result<Figures> {
    let connections = job.trial.size;
    heap::start_counting();
    let mut feeder = Feeder::new(job, contestant::start(job)?)?;
    feeder.burst(connections)?;
    // Some clients put a connection back only after they have delivered its response.
    thread::sleep(job.trial.warm_up);
    let totals = heap::totals().expect("counting started above");

    let census = census(job)?.context("only the embedded server can gather requests")?;
    let open = census.accepted - census.closed;
    ensure!(open >= connections as u64, "only {open} of {connections} connections stayed open");
    let held = totals.allocated_bytes.saturating_sub(totals.released_bytes);
    Ok(Figures::from([(Metric::IdleHeap, held as f64 / connections as f64)]))
}

/// The outside thread. All its methods but `feed` return when all that it sent has finished.
pub(super) struct Feeder {
    job: &'static Job,
    submit: Submit,
    sent: u64,
}

impl Feeder {
    /// The contestant's threads must exist by now, or they would inherit the sharper sleep.
    pub(super) fn new(job: &'static Job, submit: Submit) -> Result<Self> {
        machine::sharpen_sleep()?;
        Ok(Self { job, submit, sent: 0 })
    }

    pub(super) fn burst(&mut self, count: usize) -> Result<()> {
        (0..count).for_each(|_| self.send(Job::MEASURED_HOST, Instant::now()));
        self.await_all()
    }

    pub(super) fn pace(
        &mut self,
        rate: u32,
        is_over: impl Fn(u64, Duration) -> bool,
    ) -> Result<()> {
        self.feed(rate, |_| Job::MEASURED_HOST, is_over);
        self.await_all()
    }

    /// Sends `rate` turns a second, until `is_over` holds for the count sent and the time planned.
    ///
    /// A turn is timed from when it should have been sent, so a client that holds this thread up
    /// is charged for every request that it delayed.
    pub(super) fn feed(
        &mut self,
        rate: u32,
        mut host: impl FnMut(u64) -> u32,
        is_over: impl Fn(u64, Duration) -> bool,
    ) {
        let start = Instant::now();
        for count in 0.. {
            let ticks = (Duration::from_secs(count) / rate).div_duration_f64(TICK);
            let offset = TICK * ticks as u32;
            if count > 0 && is_over(count, offset) {
                break;
            }
            // Spinning would be more punctual, but may take the contestant's only core.
            thread::sleep((start + offset).saturating_duration_since(Instant::now()));
            self.send(host(count), start + offset);
        }
    }

    pub(super) fn await_all(&self) -> Result<()> {
        self.job.meter.await_finished(self.sent)
    }

    fn send(&mut self, host: u32, intended: Instant) {
        self.sent += 1;
        (self.submit)(Turn::single(self.job, host, intended));
    }
}

fn census(job: &Job) -> Result<Option<Census>> {
    let Server::Embedded { .. } = job.trial.endpoint.server else { return Ok(None) };
    Census::take(job.authority()).map(Some)
}

/// Requests are planned for multiples of this. Waking for each one, tens of thousands of times a
/// second, would take more of the client's core than the requests do.
const TICK: Duration = Duration::from_micros(250);
