//! moorline with the caller's thread as its reactor.

use std::thread;

use anyhow::Result;
use futures_channel::mpsc;
use futures_util::StreamExt;

use super::builder;
use super::caller::Caller;
use crate::contestant::{Submit, tasks, threads};
use crate::trial::{Job, Turn};

/// One thread, which awaits all the requests in flight in one `FuturesUnordered`.
pub(super) fn by_await(job: &'static Job) -> Submit {
    let (sender, turns) = mpsc::unbounded();
    let drive = move || {
        let (client, mut driver) = builder(job)?.build_driven()?;
        let caller = Caller::new(job, client)?;
        let lane = |turn| tasks::lane(turn, |turn| caller.fetch(turn));
        driver.block_on(turns.for_each_concurrent(None, lane));
        Ok(())
    };
    thread::spawn(move || drive().unwrap_or_else(|error| job.fail(error)));
    // The receiver is gone only if the trial has failed.
    Box::new(move |turn| _ = sender.unbounded_send(turn))
}

/// A thread for each request in flight, each with a client of its own to block on.
pub(super) fn by_block_on(job: &'static Job) -> Result<Submit> {
    threads::start(job, move || {
        let (client, mut driver) = builder(job)?.build_driven()?;
        let caller = Caller::new(job, client)?;
        Ok(move |turn: &Turn| driver.block_on(caller.fetch(*turn)))
    })
}
