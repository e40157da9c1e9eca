//! moorline, in each of the ways to wait for it.

mod awaited;
mod callbacks;
mod caller;
mod driven;

use std::time::Duration;

use anyhow::Result;
use http::header;
use moorline::tls::TlsConfig;
use moorline::{Client, ClientBuilder, Hedge, Proxy, Retry};

use self::caller::Caller;
use super::{Contestant, RETRIES, Submit, threads};
use crate::payload::{ACCEPT, USER_AGENT};
use crate::server::Replicas;
use crate::trial::{Job, Turn};

pub(super) fn start(job: &'static Job) -> Result<Submit> {
    let caller = || Caller::new(job, client(job)?);
    match job.trial.contestant {
        Contestant::MoorlineConsumer => Ok(callbacks::by_consumer(caller()?)),
        Contestant::MoorlineAwait => awaited::by_await(caller()?),
        Contestant::MoorlineStreaming => awaited::by_streaming(caller()?),
        Contestant::MoorlineTower => awaited::by_tower(caller()?),
        Contestant::MoorlineDriven => Ok(driven::by_await(job)),
        Contestant::MoorlineBlockOn => driven::by_block_on(job),
        Contestant::MoorlineWait => by_wait(caller()?),
        _ => by_callback(job, client(job)?),
    }
}

pub(crate) fn by_callback(job: &'static Job, client: Client) -> Result<Submit> {
    Ok(callbacks::by_callback(Caller::new(job, client)?))
}

fn by_wait(caller: &'static Caller) -> Result<Submit> {
    let fetch = move |turn: &Turn| {
        let (request, feed) = caller.request(turn)?;
        let pending = request.send();
        feed.send_blocking();
        caller.check(pending.wait())
    };
    threads::start(caller.job, move || Ok(fetch))
}

pub(crate) fn client(job: &Job) -> Result<Client> {
    Ok(builder(job)?.build()?)
}

/// Default settings, but for the threads, the pool's size and what the workload calls for.
fn builder(job: &Job) -> Result<ClientBuilder> {
    let mut builder = Client::builder()
        .io_threads(1)
        .proxy(Proxy::none())
        .decompress(job.accepts_gzip())
        .user_agent(USER_AGENT)
        .default_header(header::ACCEPT, ACCEPT);
    if !job.trial.load.has_default_limits() {
        builder = builder
            .max_total(job.trial.size)
            .max_per_route(job.trial.size)
            // The peers' queues have no bound either.
            .max_pending(usize::MAX);
    }
    builder = match job.trial.contestant {
        Contestant::MoorlineHedge => builder.hedge(Hedge::adaptive()),
        Contestant::MoorlineHedgeAfter => builder.hedge(Hedge::after(Duration::from_millis(5))),
        Contestant::MoorlineRetry => builder.retry(Retry::times(RETRIES)),
        Contestant::MoorlineBusy => builder.busy_poll(Duration::from_millis(1)),
        Contestant::MoorlineIo2 => builder.io_threads(2),
        Contestant::MoorlineIo4 => builder.io_threads(4),
        _ => builder,
    };
    if !job.replicas().is_empty() {
        builder = builder.resolve_to_addrs(Replicas::HOST, job.replicas().iter().copied());
    }
    if !job.trial.http2 {
        builder = builder.http1_only();
    } else if !job.is_https() {
        builder = builder.http2_prior_knowledge();
    }
    if let Some(timeout) = job.trial.load.timeout() {
        builder = builder.timeout(timeout);
    }
    if job.is_https() {
        let tls = TlsConfig::builder().system_roots(false);
        let tls = job.roots.iter().fold(tls, |tls, root| tls.add_root_der(root.to_vec()));
        builder = builder.tls(tls.build()?);
    }
    Ok(builder)
}
