//! What the threads of one client, and its requests, share.
//!
//! Each part keeps its own fields behind its own lock. `Engine` holds the parts, and its methods are
//! the ways between them:
//!
//! - `admit`: a request comes in, comes back for another connection, or fails;
//! - `retrying`: a retry is paid for, and backs off;
//! - `refreshing`: a request waits for credentials;
//! - `pool_actions`: what the pool has decided is carried out;
//! - `dialing`: a dial starts and ends;
//! - `lanes`: a lane is found by its name, and ends;
//! - `operator`: stats, limits and a change of TLS identity;
//! - `shutdown`: the threads end.

mod admit;
mod destinations;
mod dialing;
mod dials;
mod lanes;
mod lifecycle;
mod long_streams;
mod mailboxes;
mod operator;
mod paces;
mod pool_actions;
mod pool_errors;
mod readers;
mod refreshing;
mod reservation;
mod retrying;
mod shared_pool;
mod shutdown;
mod threads;
mod waiter;

use std::io::Read;
use std::sync::Arc;
use std::time::Instant;

use moorline_pool::{ConnectionId, LeaseId, Pool, WaiterId};
use moorline_reactor::{DialSender, Spawner};

pub(crate) use self::admit::refusal;
pub(super) use self::dialing::DialReporter;
use self::dials::Dials;
use self::lanes::Directory;
pub(crate) use self::lanes::{LaneHold, Life};
use self::lifecycle::Lifecycle;
use self::long_streams::LongStreams;
pub(super) use self::mailboxes::{LocalMail, Mail, Mailboxes, has_local_mail, next_local_mail};
use self::paces::Paces;
use self::pool_actions::PoolTypes;
use self::readers::Readers;
pub(crate) use self::reservation::Reservation;
pub(super) use self::reservation::{Hold, Line, LinePlace};
use self::shared_pool::SharedPool;
use self::shutdown::Stopping;
use self::threads::Threads;
pub(super) use self::waiter::Waiter;
use crate::config::{Config, Options};
use crate::exchange::BlockingReads;
use crate::message::{Error, Url};
use crate::meters::Meters;
use crate::open::Lessons;
use crate::request::signals::Place;
use crate::request::{Address, Owner};
use crate::sync::{Process, Relay, pipe};

pub(crate) struct Engine {
    pub(crate) config: Config,
    pub(crate) process: Process,
    pub(crate) long_streams: LongStreams,
    pub(super) mailboxes: Mailboxes,
    pub(super) dials: Dials,
    pub(super) lessons: Lessons,
    pub(super) paces: Paces,
    pub(super) threads: Threads,
    pub(super) meters: Meters,
    pub(super) relay: Relay,
    /// It stands in for every server, so no dial has a socket.
    #[cfg(feature = "testing")]
    pub(super) mock: Option<crate::wire::mock::Mock>,
    pool: SharedPool<PoolTypes>,
    lanes: Directory,
    lifecycle: Lifecycle,
    stopping: Stopping,
    readers: Arc<Readers>,
}

impl Engine {
    pub(super) fn new(
        config: Config,
        pool: Pool<PoolTypes>,
        mailboxes: Mailboxes,
        dialer: DialSender<ConnectionId>,
        spawner: Spawner,
    ) -> Self {
        Self {
            config,
            process: Process::default(),
            threads: Threads::new(mailboxes.reactor_count()),
            long_streams: LongStreams::default(),
            mailboxes,
            dials: Dials::new(dialer),
            lessons: Lessons::default(),
            paces: Paces::default(),
            meters: Meters::default(),
            relay: Relay::default(),
            #[cfg(feature = "testing")]
            mock: None,
            pool: SharedPool::new(pool),
            lanes: Directory::default(),
            lifecycle: Lifecycle::default(),
            stopping: Stopping::default(),
            readers: Arc::new(Readers::new(spawner)),
        }
    }

    #[cfg(feature = "testing")]
    pub(super) fn mocked_by(self, mock: Option<crate::wire::mock::Mock>) -> Self {
        Self { mock, ..self }
    }
}

impl Owner for Engine {
    /// The mail carries no signal. The exchange looks at its own, so late mail does no harm.
    fn tell(&self, place: Place<WaiterId, Address>) {
        match place {
            Place::Queued(waiter) => self.pool.withdraw(self, waiter, Instant::now()),
            Place::On(Address { home, number }) => {
                self.mailboxes.post(home.owner, Mail::Signal(home.handle, number));
            }
        }
    }

    fn pay_for_retry(&self, url: &Url, options: &Options, earlier: u32, now: Instant) -> bool {
        self.spend_on_retry(url, options, earlier, now)
    }

    fn unpark(&self, id: WaiterId) {
        self.wake_parked(id);
    }

    fn note_hedge_won(&self, lease: LeaseId) {
        self.change_pool(|pool, _| pool.handle_hedge_won(lease));
    }

    fn retire(&self) {
        self.lifecycle.retire(|| self.stop());
    }

    fn help_to_wake(&self) {
        self.relay.help();
    }

    fn process(&self) -> &Process {
        &self.process
    }
}

impl BlockingReads for Engine {
    fn start(&self, reader: Box<dyn Read + Send>) -> pipe::Reader<Result<(), Error>> {
        let reading = self.readers.start(reader);
        if self.readers.wants_supervisor() {
            // An IO reactor starts no thread: that is slow, and the thread would inherit its
            // pinning. The connecting thread's timer leads to `start_supervisor`.
            self.dials.timer_by(Instant::now());
        }
        reading
    }
}
