//! A thread for each request in flight, for the contestants that block.

use std::sync::{Arc, Barrier};
use std::thread;

use anyhow::{Context, Result};

use super::Submit;
use crate::trial::{Job, Outcome, Turn};
use crate::workload::Load;

/// The threads are started ahead and kept, as a service's workers would be. In a closed loop each
/// takes one turn from the channel and never returns to it. Each makes its own worker, which may
/// then hold what cannot be sent.
pub(super) fn start<F>(
    job: &'static Job,
    new_worker: impl Fn() -> Result<F> + Clone + Send + 'static,
) -> Result<Submit>
where
    F: FnMut(&Turn) -> Result<Outcome>,
{
    let (sender, turns) = crossbeam_channel::unbounded::<Turn>();
    // The lanes of a closed loop start together, or the first would starve the thread that is still
    // handing out turns to the rest.
    let start_line =
        (job.trial.load == Load::Closed).then(|| Arc::new(Barrier::new(job.trial.size)));
    // Each thread says once whether it has its worker.
    let (report, reports) = crossbeam_channel::unbounded();
    for _ in 0..job.trial.peer_limit() {
        let report = report.clone();
        let (turns, start_line, new_worker) =
            (turns.clone(), start_line.clone(), new_worker.clone());
        let work = move || {
            let mut fetch = match new_worker() {
                Ok(fetch) => fetch,
                Err(error) => {
                    let _ = report.send(Err(error));
                    return;
                }
            };
            let _ = report.send(Ok(()));
            for mut turn in turns {
                if let Some(start_line) = &start_line {
                    start_line.wait();
                }
                // The timeout covers the wait for a thread, as it covers the others' wait for a
                // connection.
                let mut outcome =
                    if turn.is_overdue() { Ok(Outcome::TimedOut) } else { fetch(&turn) };
                while let Some(next) = turn.finish(outcome) {
                    (turn, outcome) = (next, fetch(&next));
                }
            }
        };
        thread::Builder::new().spawn(work).context("cannot start a thread")?;
    }
    reports.iter().take(job.trial.peer_limit()).collect::<Result<()>>()?;
    Ok(Box::new(move |turn| sender.send(turn).expect("the threads outlive the sender")))
}
