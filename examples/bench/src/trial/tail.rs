//! A fixed rate to a service in trouble, and what the server sees of it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Job;
use super::load::Feeder;
use crate::contestant;
use crate::figures::{Figures, Metric};
use crate::server::{Census, Replicas, Trouble};

/// The percentage of the requests at which one of three addresses is said to have its share.
pub(crate) const SHARE_REGAINED: f64 = 25.0;

/// Measures from the moment that the trouble starts, so the time to notice it counts.
pub(super) fn run(job: &'static Job, trouble: Trouble) -> Result<Figures> {
    ensure!(job.trial.size <= Replicas::COUNT, "the service has {} addresses", Replicas::COUNT);
    let rate = job.trial.rate.context("a trial of the tail needs a rate")?;
    let server = job.replicas().first().context("the service has no address")?;
    let start = |trouble| Census::start_trouble(server, trouble, job.trial.seed);

    // Slow answers are a service's normal state, and a hedge's delay has to be learnt among them.
    let at_first = start(if trouble == Trouble::SlowAnswers { trouble } else { Trouble::None })?;
    let mut feeder = Feeder::new(job, contestant::start(job)?)?;
    feeder.pace(rate, |_, offset| offset >= job.trial.warm_up)?;

    let (before, began) = (start(trouble)?, Instant::now());
    let is_over = |sent, offset| job.trial.length.is_reached(sent, offset);
    let mut figures = job.meter.measure(|| feeder.pace(rate, is_over))?;
    let after = start(Trouble::None)?;

    let arrivals = Arrivals::between(&before, &after);
    figures.extend([
        (Metric::ExtraRequests, 100.0 * (arrivals.all / figures[&Metric::Requests] - 1.0)),
        (Metric::SickShare, arrivals.sick_percent()),
        (Metric::Handshakes, (after.accepted - at_first.accepted) as f64),
    ]);
    for (micros, millis) in IN_MILLISECONDS {
        figures.extend(figures.get(&micros).map(|value| (millis, value / 1e3)));
    }
    if trouble == Trouble::FailingAddress {
        // A brief run gives up sooner.
        let patience = LONGEST_RECOVERY.min(began.elapsed() * 4);
        figures.extend(watch_recovery(&mut feeder, rate, || Census::take(server), patience)?);
    }
    Ok(figures)
}

/// Feeds on until the address that was sick has its share of one window's requests.
fn watch_recovery(
    feeder: &mut Feeder,
    rate: u32,
    census: impl Fn() -> Result<Census>,
    patience: Duration,
) -> Result<Figures> {
    let (recovered, mut before) = (Instant::now(), census()?);
    loop {
        feeder.feed(rate, |_| Job::MEASURED_HOST, |_, offset| offset >= WINDOW);
        let (after, elapsed) = (census()?, recovered.elapsed());
        let share = Arrivals::between(&before, &after).sick_percent();
        let mut figures = Figures::from([(Metric::RecoveredShare, share)]);
        if share >= SHARE_REGAINED {
            figures.insert(Metric::Recovery, elapsed.as_secs_f64());
            return Ok(figures);
        }
        if elapsed + WINDOW > patience {
            return Ok(figures);
        }
        before = after;
    }
}

/// The requests that reached the server between two censuses.
struct Arrivals {
    all: f64,
    at_sick_address: f64,
}

impl Arrivals {
    fn between(before: &Census, after: &Census) -> Self {
        let at = |replica: usize| {
            (after.replica_requests[replica] - before.replica_requests[replica]) as f64
        };
        Self { all: (0..Replicas::COUNT).map(at).sum(), at_sick_address: at(Replicas::SICK) }
    }

    fn sick_percent(&self) -> f64 {
        100.0 * self.at_sick_address / self.all.max(1.0)
    }
}

const IN_MILLISECONDS: [(Metric, Metric); 3] = [
    (Metric::P50, Metric::P50Millis),
    (Metric::P99, Metric::P99Millis),
    (Metric::P999, Metric::P999Millis),
];
const WINDOW: Duration = Duration::from_millis(500);
const LONGEST_RECOVERY: Duration = Duration::from_secs(10);
