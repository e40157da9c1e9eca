//! The threads, and what joins them to the pool. `docs/architecture.md` follows a request through it.
//!
//! `shared` is what every thread of a client sees. `worker` is what one IO reactor has for itself.

mod shared;
mod worker;

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use http::HeaderMap;
use moorline_pool::{BudgetSettings, ConnectionId, Limits, Pool, ReuseOrder};
use moorline_reactor::{DialConfig, Dialer, IoReactor};

use self::shared::{DialReporter, Mail};
pub(crate) use self::shared::{Engine, Reservation, refusal};
use self::worker::Runner;
use crate::config::Config;
use crate::message::{Error, ErrorKind};
use crate::sync::contain;

/// The settings that are used up by starting.
pub(crate) struct Setup {
    pub(crate) io_threads: usize,
    pub(crate) busy_poll: Duration,
    pub(crate) on_thread_start: Option<Arc<dyn Fn(usize) + Send + Sync>>,
    pub(crate) headers: HeaderMap,
    pub(crate) limits: Limits,
    pub(crate) reuse_order: ReuseOrder,
    pub(crate) budget: BudgetSettings,
    pub(crate) dial: DialConfig,
}

/// Starts the threads. They run until [`Engine::close`] has been called and the last request has
/// completed.
pub(crate) fn start(config: Config, setup: Setup) -> Result<Arc<Engine>, Error> {
    let no_resources =
        |error| Error::from_io(ErrorKind::OutOfResources, "cannot start the reactors", error);
    let reactors = (0..setup.io_threads).map(|_| IoReactor::new());
    let (reactors, senders): (Vec<_>, _) =
        reactors.collect::<io::Result<_>>().map_err(no_resources)?;
    let (dialer, dial_sender) = Dialer::new().map_err(no_resources)?;
    let pool = Pool::new(setup.limits, setup.reuse_order).with_budget(setup.budget);
    let engine = Arc::new(Engine::new(config, setup.headers.clone(), pool, senders, dial_sender));
    if let Err(error) = spawn_threads(&engine, reactors, dialer, setup) {
        engine.close();
        return Err(no_resources(error));
    }
    Ok(engine)
}

fn spawn_threads(
    engine: &Arc<Engine>,
    reactors: Vec<IoReactor<Mail>>,
    dialer: Dialer<ConnectionId>,
    setup: Setup,
) -> io::Result<()> {
    for (index, reactor) in reactors.into_iter().enumerate() {
        engine.threads.adopt(spawn_reactor(engine.clone(), index, reactor, &setup)?);
    }
    let reporter = DialReporter::new(engine.clone());
    engine.threads.adopt(dialer.spawn(setup.dial, setup.io_threads, reporter)?);
    Ok(())
}

fn spawn_reactor(
    engine: Arc<Engine>,
    index: usize,
    reactor: IoReactor<Mail>,
    setup: &Setup,
) -> io::Result<JoinHandle<()>> {
    let (hook, busy_poll) = (setup.on_thread_start.clone(), setup.busy_poll);
    thread::Builder::new().name(format!("moorline-io-{index}")).spawn(move || {
        let mut runner = Runner::new(engine, index, reactor, busy_poll);
        if let Some(hook) = hook {
            runner.within_turn(|| contain("the thread-start hook", || hook(index)));
        }
        while runner.turn(None) {}
    })
}
