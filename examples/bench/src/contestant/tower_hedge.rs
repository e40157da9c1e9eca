//! tower's hedge layer over a peer's whole fetch. The loser is dropped, with its connection.

use std::future;
use std::task::{Poll, ready};
use std::time::Duration;

use anyhow::{Error, Result};
use parking_lot::Mutex;
use tower::hedge::{Hedge, Policy};
use tower::{BoxError, Service, service_fn};

use super::{Submit, tasks};
use crate::trial::{Job, Outcome, Turn};

pub(super) fn start<F>(
    job: &'static Job,
    fetch: impl Fn(Turn) -> F + Copy + Send + 'static,
) -> Result<Submit>
where
    F: Future<Output = Result<Outcome>> + Send + 'static,
{
    let hedge = Hedge::new(service_fn(fetch), Always, FEWEST_SAMPLES, PERCENTILE, PERIOD);
    // The layer cannot be cloned, and all tasks must share its histogram.
    let hedge = &*Box::leak(Box::new(Mutex::new(hedge)));
    tasks::start_peer(job, move |turn| async move {
        let call = future::poll_fn(|cx| {
            let mut hedge = hedge.lock();
            ready!(hedge.poll_ready(cx))?;
            Poll::Ready(Ok::<_, BoxError>(hedge.call(turn)))
        });
        let race = call.await.map_err(Error::from_boxed)?;
        race.await.map_err(Error::from_boxed)
    })
}

#[derive(Clone)]
struct Always;

impl Policy<Turn> for Always {
    fn clone_request(&self, turn: &Turn) -> Option<Turn> {
        Some(*turn)
    }

    fn can_retry(&self, _: &Turn) -> bool {
        true
    }
}

const FEWEST_SAMPLES: u64 = 50;
/// The lowest that keeps to 5% more requests, which is what moorline's target allows.
const PERCENTILE: f32 = 0.95;
/// The layer hedges by the period before, so one must have passed by the end of the warm-up.
const PERIOD: Duration = Duration::from_millis(500);
