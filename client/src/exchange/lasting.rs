//! A response that has no length and goes on and on is a long-lived stream, such as one of events.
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
    /// A head without a length has been delivered at `now`.
    pub(super) fn after_head(now: Instant) -> Self {
        Self::From(now + LONG_LIVED_AFTER)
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
        let is_due = self.lasting.due().is_some_and(|due| due <= now);
        if is_due {
            self.lasting = Lasting::No;
        }
        is_due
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
