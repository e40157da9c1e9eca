//! The threads, and what joins them to the pool. `docs/architecture.md` follows a request through it.
//!
//! `shared` is what every thread of a client sees. `worker` is what one IO reactor has for itself.
//! `driven` lets the caller's thread be that reactor.

mod driven;
mod shared;
mod worker;

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use moorline_pool::{BudgetSettings, Limits, Pool, ReuseOrder};
use moorline_reactor::{DialConfig, Dialer, IoReactor, Spawner, ThreadRole};

pub(crate) use self::driven::DrivenReactor;
use self::shared::{DialReporter, Mail, Mailboxes};
pub(crate) use self::shared::{Engine, LaneHold, Life, Reservation, refusal};
use self::worker::Runner;
use crate::config::Config;
use crate::message::{Error, ErrorKind};
use crate::sync::{contain, forbid_blocking};

/// The settings that are used up by starting.
pub(crate) struct Setup {
    pub(crate) io_threads: Option<usize>,
    pub(crate) busy_poll: Duration,
    pub(crate) on_thread_start: Option<Arc<dyn Fn(usize) + Send + Sync>>,
    pub(crate) limits: Limits,
    pub(crate) reuse_order: ReuseOrder,
    pub(crate) budget: BudgetSettings,
    pub(crate) dial: DialConfig,
    #[cfg(feature = "testing")]
    pub(crate) mock: Option<crate::wire::mock::Mock>,
}

impl Setup {
    /// Has every thread that the client starts call `hook` first.
    pub(crate) fn watch_threads(&mut self, hook: impl Fn(ThreadRole) + Send + Sync + 'static) {
        self.dial.spawner = Spawner::with_hook(move |role| run_hook(|| hook(role)));
    }

    /// What the thread of IO reactor `index` does before its first turn.
    fn reactor_hook(&self, index: usize) -> impl FnOnce() + Send + use<> {
        let hook = self.on_thread_start.clone();
        move || {
            if let Some(hook) = hook {
                run_hook(|| hook(index));
            }
        }
    }
}

/// Who turns a client's IO reactors.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// Each has a thread of its own.
    Threaded,
    /// There is one, and the thread that built the client turns it.
    Driven,
}

/// Starts the threads. They run until [`Engine::close`] has been called and the last request has
/// completed.
pub(crate) fn start(config: Config, setup: Setup) -> Result<Arc<Engine>, Error> {
    let by_default = || thread::available_parallelism().map_or(1, |cores| cores.get().min(2));
    let count = setup.io_threads.unwrap_or_else(by_default);
    let (engine, reactors) = start_dialer(config, &setup, count, Mode::Threaded)?;
    for (index, reactor) in reactors.into_iter().enumerate() {
        let thread = spawn_reactor(engine.clone(), index, reactor, &setup);
        engine.threads.adopt(or_close(&engine, thread)?);
    }
    Ok(engine)
}

/// As [`start`], but this thread is the one IO reactor.
pub(crate) fn start_driven(
    config: Config,
    setup: Setup,
) -> Result<(Arc<Engine>, Rc<DrivenReactor>), Error> {
    let (engine, mut reactors) = start_dialer(config, &setup, 1, Mode::Driven)?;
    let reactor = DrivenReactor::new(engine.clone(), reactors.remove(0), setup.busy_poll);
    let reactor = or_close(&engine, reactor)?;
    // The connecting thread has started, so it does not inherit what the hook does to this one.
    setup.reactor_hook(0)();
    Ok((engine, reactor))
}

/// Makes the engine and `count` IO reactors, and starts the connecting thread.
fn start_dialer(
    config: Config,
    setup: &Setup,
    count: usize,
    mode: Mode,
) -> Result<(Arc<Engine>, Vec<IoReactor<Mail>>), Error> {
    let reactors = (0..count).map(|_| IoReactor::new());
    let (reactors, senders) = reactors.collect::<io::Result<_>>().map_err(no_resources)?;
    let (dialer, dial_sender) = Dialer::new().map_err(no_resources)?;
    let pool = Pool::new(setup.limits, setup.reuse_order).with_budget(setup.budget);
    let (mailboxes, spawner) = (Mailboxes::new(senders, mode), setup.dial.spawner.clone());
    let engine = Engine::new(config, pool, mailboxes, dial_sender, spawner);
    #[cfg(feature = "testing")]
    let engine = engine.mocked_by(setup.mock.clone());
    let engine = Arc::new(engine);
    let thread = dialer.spawn(setup.dial.clone(), count, DialReporter::new(engine.clone()));
    engine.threads.adopt(or_close(&engine, thread)?);
    Ok((engine, reactors))
}

fn spawn_reactor(
    engine: Arc<Engine>,
    index: usize,
    reactor: IoReactor<Mail>,
    setup: &Setup,
) -> io::Result<JoinHandle<()>> {
    let (hook, busy_poll) = (setup.reactor_hook(index), setup.busy_poll);
    setup.dial.spawner.spawn(ThreadRole::Io(index), move || {
        hook();
        let mut runner = Runner::new(engine.clone(), index, reactor, busy_poll);
        while runner.turn_unless(None, || false) {}
        drop(runner);
        engine.note_reactor_ended();
    })
}

/// If a step of the start has failed, ends the threads that earlier ones have started.
fn or_close<T>(engine: &Engine, step: io::Result<T>) -> Result<T, Error> {
    step.map_err(no_resources).inspect_err(|_| engine.close())
}

fn no_resources(error: io::Error) -> Error {
    Error::from_io(ErrorKind::OutOfResources, "cannot start the reactors", error)
}

/// Runs a hook at the start of a thread, under the rules of a callback.
fn run_hook(hook: impl FnOnce()) {
    forbid_blocking(|| contain("the thread-start hook", hook));
}
