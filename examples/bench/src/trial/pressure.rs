//! Loads under which requests must fail, where the question is which ones do.

use std::time::Duration;

use anyhow::Result;

use super::load::Feeder;
use super::{Job, Trial};
use crate::contestant;
use crate::figures::Figures;
use crate::server::{BlackHole, CAPACITY};
use crate::workload::Pressure;

/// Measures the requests that end in a stretch of steady load, after the queue has built up.
pub(super) fn overload(job: &'static Job) -> Result<Figures> {
    let rate = job.trial.size.try_into()?;
    let warm_up = job.trial.warm_up.max(time_to_stand(job.trial.size));
    let mut feeder = Feeder::new(job, contestant::start(job)?)?;
    feeder.feed(rate, |_| Job::MEASURED_HOST, |_, offset| offset >= warm_up);
    // The trial ends with the load: in a queue that empties, the last requests are served in time.
    job.meter.measure(|| {
        let is_over = |sent, offset| job.trial.length.is_reached(sent, offset);
        feeder.feed(rate, |_| Job::MEASURED_HOST, is_over);
        Ok(())
    })
}

/// Measures every request to the healthy host, from the first that goes to a dead one.
pub(super) fn dead_hosts(trial: Trial) -> Result<Figures> {
    let holes = (0..trial.size).map(|_| BlackHole::new()).collect::<Result<Vec<_>, _>>()?;
    let dead = holes.iter().map(|hole| format!("http://{}/", hole.address).parse());
    let job = Job::with_neighbours(trial, dead.collect::<Result<_, _>>()?)?;
    let mut feeder = Feeder::new(job, contestant::start(job)?)?;
    feeder.pace(HEALTHY_RATE, |_, offset| offset >= job.trial.warm_up)?;

    // The dead hosts share one rate, so that the client has as much to do for 4 as for 64.
    let cycle = if holes.is_empty() { 1 } else { 1 + DEAD_RATE / HEALTHY_RATE };
    let mut dead_hosts = (1..=u32::try_from(holes.len())?).cycle();
    let host = |sent: u64| match sent % u64::from(cycle) {
        0 => Job::MEASURED_HOST,
        _ => dead_hosts.next().expect("a cycle of more than one has dead hosts"),
    };
    job.meter.measure(|| {
        let is_over = |sent, offset| job.trial.length.is_reached(sent, offset);
        feeder.feed(HEALTHY_RATE * cycle, host, is_over);
        feeder.await_all()
    })
}

/// How long `rate` takes to build a queue that is a timeout long, and that queue to pass through.
fn time_to_stand(rate: usize) -> Duration {
    if rate <= CAPACITY {
        return TIME_TO_CONNECT;
    }
    let timeouts = rate as f64 / (rate - CAPACITY) as f64;
    Pressure::Overload.timeout().mul_f64(timeouts).min(LONGEST_WARM_UP)
}

/// Requests a second.
const HEALTHY_RATE: u32 = 1000;
/// Requests a second, to all dead hosts together. It keeps 400 waiting, twice `max_total`.
const DEAD_RATE: u32 = 2000;
/// Below capacity no queue builds, and only the connections have to be opened.
const TIME_TO_CONNECT: Duration = Duration::from_millis(200);
/// Just above capacity, a queue would take minutes to build.
const LONGEST_WARM_UP: Duration = Duration::from_secs(30);
