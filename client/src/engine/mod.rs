//! Joins the reactors, the pool and the codec. `docs/architecture.md` follows a request through it.
//!
//! A request is one owned value. It moves from the caller to the pool, to a mailbox and to a
//! connection, and only whoever holds it can complete it.

mod adoption;
mod budget;
mod completion;
mod connection;
mod decompress;
mod dialing;
mod exchange;
mod follow_up;
mod handle;
mod incoming;
mod leasing;
mod lifecycle;
mod lines;
mod mail;
mod meters;
mod opening;
mod outgoing;
mod readers;
mod request;
mod reservation;
mod send_queue;
mod signals;
mod source;
mod spares;
mod tools;
mod trace;
mod verdicts;
mod worker;

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use http::HeaderMap;
use moorline_pool::{ConnectionId, Limits, Pool, ReuseOrder};
use moorline_reactor::{DialConfig, DialSender, Dialer, IoReactor, Sender};
use parking_lot::Mutex;

pub(crate) use self::completion::{Arrival, Recipient};
pub use self::completion::{Finished, Flow};
use self::dialing::{DialLog, DialReporter};
pub use self::handle::Handle;
use self::leasing::PoolTypes;
use self::lifecycle::Lifecycle;
use self::mail::Mail;
pub(crate) use self::mail::refuse_to_block;
use self::meters::Meters;
use self::readers::Readers;
pub(crate) use self::request::refusal;
pub(crate) use self::reservation::Reservation;
use self::verdicts::Verdicts;
use self::worker::Worker;
use crate::config::Config;
use crate::message::{Error, ErrorKind};
use crate::policy::request_head::DefaultHeaders;
use crate::sync::{Process, contain};

/// What the threads of one client, and its requests, share.
pub(crate) struct Engine {
    pub(crate) config: Config,
    pub(crate) process: Process,
    default_headers: DefaultHeaders,
    /// Only `leasing` locks it.
    pool: Mutex<Pool<PoolTypes>>,
    reactors: Vec<Sender<Mail>>,
    /// Spreads the failures that belong to no connection over the reactors.
    next_reactor: AtomicUsize,
    /// Failures in the mailboxes. They have left the pool, so `max_pending` does not count them.
    undelivered: AtomicUsize,
    dialer: DialSender<ConnectionId>,
    dials: DialLog,
    verdicts: Verdicts,
    lifecycle: Lifecycle,
    meters: Meters,
    readers: Arc<Readers>,
}

/// The settings that are used up by starting.
pub(crate) struct Setup {
    pub(crate) io_threads: usize,
    pub(crate) busy_poll: Duration,
    pub(crate) on_thread_start: Option<Arc<dyn Fn(usize) + Send + Sync>>,
    pub(crate) headers: HeaderMap,
    pub(crate) limits: Limits,
    pub(crate) reuse_order: ReuseOrder,
    pub(crate) dial: DialConfig,
}

impl Engine {
    /// Starts the threads. They run until [`close`](Self::close) has been called and the last
    /// request has completed.
    pub(crate) fn start(config: Config, setup: Setup) -> Result<Arc<Self>, Error> {
        let no_resources =
            |error| Error::from_io(ErrorKind::OutOfResources, "cannot start the reactors", error);
        let reactors = (0..setup.io_threads).map(|_| IoReactor::new());
        let (reactors, senders): (Vec<_>, _) =
            reactors.collect::<io::Result<_>>().map_err(no_resources)?;
        let (dialer, dial_sender) = Dialer::new().map_err(no_resources)?;
        let engine = Arc::new(Self {
            config,
            process: Process::default(),
            default_headers: DefaultHeaders::new(setup.headers.clone()),
            pool: Mutex::new(Pool::new(setup.limits, setup.reuse_order)),
            reactors: senders,
            next_reactor: AtomicUsize::new(0),
            undelivered: AtomicUsize::new(0),
            dialer: dial_sender,
            dials: DialLog::default(),
            verdicts: Verdicts::default(),
            lifecycle: Lifecycle::default(),
            meters: Meters::default(),
            readers: Arc::default(),
        });
        if let Err(error) = engine.spawn(reactors, dialer, setup) {
            engine.close();
            return Err(no_resources(error));
        }
        Ok(engine)
    }

    fn spawn(
        self: &Arc<Self>,
        reactors: Vec<IoReactor<Mail>>,
        dialer: Dialer<ConnectionId>,
        setup: Setup,
    ) -> io::Result<()> {
        for (index, reactor) in reactors.into_iter().enumerate() {
            let (engine, hook) = (self.clone(), setup.on_thread_start.clone());
            self.lifecycle.adopt(reactor.spawn(index, setup.busy_poll, move || {
                let worker = Worker::new(engine, index);
                if let Some(hook) = hook {
                    contain("the thread-start hook", || hook(index));
                }
                worker
            })?);
        }
        let reporter = DialReporter(self.clone());
        self.lifecycle.adopt(dialer.spawn(setup.dial, setup.io_threads, reporter)?);
        Ok(())
    }
}
