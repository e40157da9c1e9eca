//! What an exchange waits for, and for how long it may.
//!
//! Beside the request's deadline, exactly one wait runs at a time. So a silence that the caller or
//! the reactor causes is never blamed on the server.

use std::time::{Duration, Instant};

use super::decompress::WINDOW_MEMORY;
use super::{DecodeQueue, Exchange, Interest};
use crate::message::{Error, ErrorKind};
use crate::policy::deadlines::earliest;
use crate::request::Bid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Wait {
    /// For the server to send or take a byte.
    Server(Duration),
    /// For the caller to read the response.
    Reader(Duration),
    /// For the caller to feed the upload.
    Source(Duration),
    /// For `100 Continue`.
    Continue(Duration),
    /// For memory to decompress in.
    Window(Duration),
    /// For the rest of a response that is to be retried.
    Kept(Instant),
    /// For the reactor to decode for others, for the wire to get rid of a response, or for another
    /// attempt, which has limits of its own. Or for anything on an upgraded connection.
    Unlimited,
}

impl Exchange {
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.request.common.deadline
    }

    pub(crate) fn next_timeout(&self) -> Option<Instant> {
        let of_wait = earliest(self.deadline(), self.end_of(self.wait()));
        earliest(of_wait, earliest(self.next_look(), self.lasting.due()))
    }

    /// How long the server may be silent, if it is the server that the exchange waits for.
    pub(crate) fn server_patience(&self) -> Option<Duration> {
        match self.wait() {
            Wait::Server(limit) => Some(limit),
            _ => None,
        }
    }

    /// For how long the request would wait for a server that stays silent, and `grace` beyond its
    /// deadline.
    pub(crate) fn end_of_patience(&self, grace: Duration) -> Option<Instant> {
        let silence = self.last_activity.checked_add(self.request.common.options.read_timeout);
        earliest(silence, self.deadline().and_then(|deadline| deadline.checked_add(grace)))
    }

    /// Fails if the request's deadline has passed. A head that is held is then the best that the
    /// caller can have, and `handle_timeout` delivers it.
    pub(crate) fn check_deadline(&self, now: Instant) -> Result<(), Error> {
        if self.holds_head() { Ok(()) } else { self.request.common.check_deadline(now) }
    }

    /// Ends the current wait if its time is up. After an error the wire must call `give_up`, and
    /// otherwise drive the exchange.
    ///
    /// `is_in_transit` says that some of the request has left the wire and not reached the server.
    pub(crate) fn handle_timeout(
        &mut self,
        is_in_transit: bool,
        now: Instant,
    ) -> Result<(), Error> {
        if self.holds_head() && self.deadline().is_some_and(|deadline| deadline <= now) {
            self.bid_again(Bid::Firm, now)?;
            return if self.holds_head() { Err(self.request.common.overdue()) } else { Ok(()) };
        }
        self.check_deadline(now)?;
        let wait = self.wait();
        let Some(end) = self.end_of(wait).filter(|&end| end <= now) else { return Ok(()) };
        match wait {
            // The signal of a resume or of a piece of body may still be in the mailbox. If there
            // is none, the timeout stays due, and the next call ends the wait.
            Wait::Reader(_) | Wait::Source(_) if self.last_chance < Some(end) => {
                self.last_chance = Some(now);
                self.handle_signals(now)
            }
            Wait::Server(limit) if self.is_sending() || is_in_transit => {
                Err(silence("took no byte", limit))
            }
            Wait::Server(limit) => Err(silence("was silent", limit)),
            Wait::Reader(limit) => Err(stall("the response body was not read", limit)),
            Wait::Source(limit) => Err(stall("the request body was not fed", limit)),
            Wait::Window(limit) => Err(no_window(limit)),
            // No caller sees this error. The wait was our own choice, so it is no sign of the server.
            Wait::Kept(_) => Err(Error::new(ErrorKind::Stalled, "the retry is due")),
            Wait::Continue(_) | Wait::Unlimited => {
                self.source.proceed();
                // Only now is the body asked for, so its source has not been late so far.
                self.last_activity = now;
                Ok(())
            }
        }
    }

    fn wait(&self) -> Wait {
        if let Some(until) = self.sink.keeps_until() {
            return Wait::Kept(until);
        }
        let options = &self.request.common.options;
        match self.interest() {
            _ if self.is_closing() => Wait::Server(options.read_timeout),
            _ if self.is_switched() => Wait::Unlimited,
            Interest::Paused if self.holds_head() => Wait::Unlimited,
            Interest::Paused => Wait::Reader(options.stall_timeout),
            Interest::Queued(DecodeQueue::Window) => Wait::Window(options.stall_timeout),
            Interest::Queued(_) | Interest::Discards => Wait::Unlimited,
            _ if self.source.waits_for_continue() => {
                Wait::Continue(CONTINUE_TIMEOUT.min(options.read_timeout))
            }
            _ if self.waits_for_source() => Wait::Source(options.stall_timeout),
            _ => Wait::Server(options.read_timeout),
        }
    }

    fn end_of(&self, wait: Wait) -> Option<Instant> {
        match wait {
            Wait::Reader(limit) => {
                let last_read = self.request.last_read().unwrap_or(self.last_activity);
                last_read.max(self.last_activity).checked_add(limit)
            }
            Wait::Server(limit)
            | Wait::Source(limit)
            | Wait::Continue(limit)
            | Wait::Window(limit) => self.last_activity.checked_add(limit),
            Wait::Kept(until) => Some(until),
            Wait::Unlimited => None,
        }
    }
}

fn silence(what: &str, limit: Duration) -> Error {
    let message = format!("the server {what} for {limit:?}");
    Error::new(ErrorKind::ReadTimeout, message).with_setting("read_timeout")
}

fn stall(what: &str, limit: Duration) -> Error {
    Error::new(ErrorKind::Stalled, format!("{what} for {limit:?}")).with_setting("stall_timeout")
}

fn no_window(waited: Duration) -> Error {
    let message = format!(
        "no memory to decompress the response became free in {waited:?}: other long brotli or zstd \
         bodies hold the reactor's {} MiB, until they are read to the end or dropped",
        WINDOW_MEMORY >> 20
    );
    Error::new(ErrorKind::OutOfResources, message).with_setting("io_threads")
}

/// Not every server answers `Expect`, so the body is sent anyway after this (RFC 9110 10.1.1).
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);
