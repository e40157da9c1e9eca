//! A request in flight: what the user asked for, who gets the answer, and its record so far.
//!
//! A request is one owned value, and outlives its attempts. It moves from the caller to the pool, to
//! a mailbox and to a connection, and only whoever holds it can complete it.

mod buffers;
mod complete;
#[cfg(feature = "testing")]
mod detached;
#[cfg(feature = "digest")]
mod digest;
mod fallback;
mod handle;
mod hooks;
mod next;
mod race;
mod racer;
mod recipient;
pub(crate) mod signals;
mod switcher;
mod trace;

use std::sync::Arc;
use std::time::Instant;

pub(crate) use self::buffers::BufferCache;
use self::complete::Completion;
use self::fallback::Fallback;
pub(crate) use self::fallback::KeptResponse;
pub use self::handle::Handle;
pub(crate) use self::handle::{Address, Owner};
use self::hooks::Hooked;
pub(crate) use self::racer::{Bid, Racer};
pub(crate) use self::recipient::{Arrival, ReaderProbe, Recipient};
pub use self::recipient::{Finished, Flow};
pub(crate) use self::switcher::Switcher;
pub(crate) use self::trace::{DialMarks, Trace};
use crate::config::{COLLECTED_BODY_SIZE, Options};
use crate::message::{Error, Message, Url};
use crate::meters::RequestMeter;
use crate::policy::deadlines;
use crate::policy::history::{Binding, History};

/// A request, with its recipient in the same allocation.
pub(crate) struct Request<R: Recipient + ?Sized = dyn Recipient> {
    pub(crate) common: Common,
    pub(crate) message: Message,
    pub(crate) history: History,
    /// It is there from a failed attempt until a response is accepted.
    fallback: Option<Box<Fallback>>,
    /// Only a request that has hooks has this, from an attempt's start until its head is decided.
    hooked: Option<Box<Hooked>>,
    completion: Completion,
    recipient: R,
}

impl Request {
    #[inline(always)]
    pub(crate) fn new<R: Recipient + 'static>(
        common: Common,
        message: Message,
        recipient: R,
    ) -> Box<Self> {
        let history = History::default();
        // With the memory taken first, the parts are moved into it and not through the stack.
        let memory = Box::new_uninit();
        let request: Box<Request<R>> = Box::write(
            memory,
            Request {
                common,
                message,
                history,
                fallback: None,
                hooked: None,
                completion: Completion::Owed,
                recipient,
            },
        );
        request
    }

    /// The request is sent on an explicit lease, so it can never move to another connection.
    pub(crate) fn bind_to_reservation(&mut self) {
        self.history.binding = Binding::Reservation;
    }

    pub(crate) fn collects(&self) -> bool {
        self.recipient.collects()
    }

    pub(crate) fn max_body_size(&self) -> u64 {
        let by_default = || if self.collects() { COLLECTED_BODY_SIZE } else { u64::MAX };
        self.common.options.max_body_size.unwrap_or_else(by_default)
    }
}

/// What a request has in common with a wait for an explicit lease or a warm-up. Its owner's threads
/// run for as long as it exists.
pub(crate) struct Common {
    pub(crate) handle: Handle,
    pub(crate) options: Options,
    pub(crate) deadline: Option<Instant>,
    pub(crate) trace: Trace,
    pub(crate) meter: RequestMeter,
}

impl Common {
    /// `owner` must have counted the waiter in. Dropping this calls [`Owner::retire`].
    pub(crate) fn new(
        owner: Arc<dyn Owner>,
        options: Options,
        deadline: Option<Instant>,
        now: Instant,
    ) -> Self {
        let (handle, trace) = (Handle::new(owner), Trace::new(now));
        Self { handle, options, deadline, trace, meter: RequestMeter::default() }
    }

    /// Fails if the caller has cancelled, or the deadline has passed.
    pub(crate) fn check(&self, is_cancelled: bool, now: Instant) -> Result<(), Error> {
        if is_cancelled {
            return Err(Error::cancelled());
        }
        self.check_deadline(now)
    }

    /// Fails if the deadline has passed.
    pub(crate) fn check_deadline(&self, now: Instant) -> Result<(), Error> {
        match self.deadline {
            Some(deadline) if deadline <= now => Err(self.overdue()),
            _ => Ok(()),
        }
    }

    pub(crate) fn overdue(&self) -> Error {
        deadlines::overdue(&self.options, self.deadline)
    }

    /// Adds the record so far to `error`. `url` is what was being asked for.
    pub(crate) fn stamp(&mut self, error: Error, url: &Url, now: Instant) -> Error {
        let info = self.trace.report(url.clone(), now);
        error.with_context(self.trace.phase(), self.trace.delivery(), info)
    }
}

impl Drop for Common {
    fn drop(&mut self) {
        self.handle.owner().retire();
    }
}
