//! A response that has no length and goes on and on is a long-lived stream, such as one of events.
//! So is a long poll, until its head comes.
//!
//! Its lease does not come back, and that is no fault while somebody reads it. So it is listed for the
//! diagnosis, but only once it has lasted: an ordinary response never is.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Exchange, Interest};
use crate::policy::route::Route;
use crate::request::ReaderProbe;

pub(super) enum Lasting {
    No,
    /// It counts as long-lived if it has not ended by then.
    From(Instant),
    Listed(Arc<LongStream>),
}

/// What other threads can see of a long-lived stream. Its exchange keeps it alive.
pub(crate) struct LongStream {
    pub(crate) route: Arc<Route>,
    /// A consumer has none.
    reader: Option<ReaderProbe>,
    is_paused: AtomicBool,
}

impl LongStream {
    pub(crate) fn is_being_read(&self, now: Instant) -> bool {
        self.reader.as_ref().map_or_else(|| !self.is_paused.load(Relaxed), |probe| probe(now))
    }
}

impl Lasting {
    /// A head is delivered at `now`. It `may_stream` if it has no length and is not being collected.
    pub(super) fn handle_head(&mut self, may_stream: bool, now: Instant) {
        *self = match self {
            _ if !may_stream => Self::No,
            // It is listed anew at once, now with its reader.
            Self::Listed(_) => Self::From(now),
            Self::No | Self::From(_) => Self::From(now + LONG_LIVED_AFTER),
        };
    }

    pub(super) fn due(&self) -> Option<Instant> {
        match self {
            Self::From(time) => Some(*time),
            Self::No | Self::Listed(_) => None,
        }
    }

    pub(super) fn note_pause(&self, is_paused: bool) {
        if let Self::Listed(stream) = self {
            stream.is_paused.store(is_paused, Relaxed);
        }
    }
}

impl Exchange {
    /// Whether the response has just turned out to be long-lived, so that it is to be listed.
    pub(crate) fn poll_lasting(&mut self, now: Instant) -> bool {
        if self.lasting.due().is_none_or(|due| due > now) {
            return false;
        }
        // A long upload is not a long poll.
        if self.is_sending() && self.status().is_none() {
            self.expect_long_poll(now);
            return false;
        }
        self.lasting = Lasting::No;
        true
    }

    /// The wait for the head is meant to be long, and is no sign of a server that hangs.
    pub(crate) fn expect_long_poll(&mut self, now: Instant) {
        self.lasting = Lasting::From(now + LONG_LIVED_AFTER);
    }

    pub(crate) fn list_as_stream(&mut self, route: Arc<Route>) -> Arc<LongStream> {
        let is_paused = AtomicBool::new(self.interest() == Interest::Paused);
        let stream = Arc::new(LongStream { route, reader: self.request.probe_reader(), is_paused });
        self.lasting = Lasting::Listed(stream.clone());
        stream
    }
}

/// Well below the age at which the diagnosis takes a lease for held.
const LONG_LIVED_AFTER: Duration = Duration::from_millis(500);
