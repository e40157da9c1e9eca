//! A current-thread tokio runtime with a task for each request in flight, for all that are awaited.

use std::{future, thread};

use anyhow::{Error, Result};
use bytes::Bytes;
use http::Response;
use http_body::Body;
use http_body_util::BodyExt;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Submit;
use crate::trial::{Job, Outcome, Turn};
use crate::workload::Load;

/// Runs each submitted turn, and those that follow from it, as one task.
pub(super) fn start<F>(fetch: impl Fn(Turn) -> F + Copy + Send + 'static) -> Result<Submit>
where
    F: Future<Output = Result<Outcome>> + Send + 'static,
{
    let runtime = runtime()?;
    Ok(Box::new(move |turn| drop(runtime.spawn(lane(turn, fetch)))))
}

/// Starts tasks as [`start`] does, with the timeout and the limit that a peer does not have itself.
pub(super) fn start_peer<F>(
    job: &'static Job,
    fetch: impl Fn(Turn) -> F + Copy + Send + 'static,
) -> Result<Submit>
where
    F: Future<Output = Result<Outcome>> + Send + 'static,
{
    // These pools have no upper limit. Fed at a fixed rate, they would turn any hiccup into a
    // storm of new connections, so they get the limit that the other contestants have.
    let is_fed =
        matches!(job.trial.load, Load::FixedRate { .. } | Load::Pressure(_) | Load::Tail(_));
    let limit = is_fed.then(|| &*Box::leak(Box::new(Semaphore::new(job.trial.peer_limit()))));
    let attempt = move |turn| async move {
        let _permit = match limit {
            Some(limit) => Some(limit.acquire().await?),
            None => None,
        };
        fetch(turn).await
    };
    start(move |turn| async move {
        match job.trial.load.timeout() {
            Some(time) => timeout(time, attempt(turn)).await.unwrap_or(Ok(Outcome::TimedOut)),
            None => attempt(turn).await,
        }
    })
}

/// Starts the runtime on a thread of its own.
pub(super) fn runtime() -> Result<Handle> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::spawn(move || runtime.block_on(future::pending::<()>()));
    Ok(handle)
}

/// Takes a turn and all that follow from it.
pub(super) async fn lane<F>(mut turn: Turn, fetch: impl Fn(Turn) -> F)
where
    F: Future<Output = Result<Outcome>>,
{
    loop {
        let outcome = fetch(turn).await;
        let Some(next) = turn.finish(outcome) else { return };
        turn = next;
    }
}

/// Checks a response frame by frame, and keeps none of it unless it has to be parsed.
pub(super) async fn read_to_end<B>(job: &Job, response: Response<B>) -> Result<Outcome>
where
    B: Body<Data = Bytes> + Unpin,
    Error: From<B::Error>,
{
    job.expected.head(response.status(), response.headers())?;
    let mut body = response.into_body();
    if job.expected.is_json() {
        return job.expected.body(&body.collect().await?.to_bytes());
    }
    let mut received = 0;
    while let Some(frame) = body.frame().await {
        if let Some(piece) = frame?.data_ref() {
            job.expected.piece(received, piece)?;
            received += piece.len();
        }
    }
    job.expected.end(received)
}
