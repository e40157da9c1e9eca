//! One attempt at a request. It knows no socket, pool, framing or clock.
//!
//! A wire drives it, and hands it the time:
//!
//! | Direction | The wire calls | In |
//! |---|---|---|
//! | to the server | `head`, `handle_head_encoded`, then `poll_body` and `handle_sent` | `source` |
//! | from the server | `handle_input`, `handle_interim`, `handle_head`, `handle_data`, `handle_trailers`, `handle_end` | `sink` |
//! | from the caller | `handle_signals` | here |
//! | by the clock | `next_timeout`, `handle_timeout` | `timeouts` |
//! | for a hedge | `poll_lateness`, `is_outrun` | `hedge` |
//! | for the diagnosis | `poll_lasting` | `lasting` |
//! | after an upgrade | `poll_switch` | `switch` |
//!
//! Sending and receiving go on side by side, so an answer that comes during an upload is seen. The
//! exchange ends by value, in one of `finish`, `handle_failure` and `give_up`.

mod budget;
#[cfg(feature = "multipart")]
mod chain;
mod decompress;
mod frames;
mod hedge;
mod keeping;
mod lasting;
mod sink;
mod source;
mod switch;
#[cfg(test)]
mod tests;
mod timeouts;

use std::time::Instant;

use http::HeaderMap;

pub(crate) use self::budget::{Budget, DecodeQueue};
pub(crate) use self::decompress::Windows;
pub(crate) use self::hedge::Trigger;
use self::hedge::Watch;
use self::lasting::Lasting;
pub(crate) use self::lasting::LongStream;
pub(crate) use self::sink::Interest;
use self::sink::Sink;
use self::source::Source;
pub(crate) use self::source::{Backlog, BlockingReads, Piece};
use self::switch::Switch;
pub(crate) use self::switch::SwitchStep;
use crate::config::Asked;
use crate::message::{Delivery, Error, ErrorKind, Message, Phase};
use crate::policy::history::Binding;
use crate::policy::next::Resend;
use crate::policy::replay::{Attempt, Disowned};
use crate::request::{Bid, BufferCache, Request};

pub(crate) struct Exchange {
    request: Box<Request>,
    attempt: Attempt,
    /// What the head has asked for, once it has been encoded.
    asked: Asked,
    source: Source,
    sink: Sink,
    /// Only a request that may be hedged has one, until its head comes.
    watch: Option<Box<Watch>>,
    lasting: Lasting,
    /// It is there once the connection has left HTTP.
    switch: Option<Switch>,
    /// When a byte last moved, the caller last resumed, or the wait for `100 Continue` ran out.
    /// Every timeout but the deadline counts from here.
    last_activity: Instant,
    /// When a caller that seemed to have stalled last had its signals looked at.
    last_chance: Option<Instant>,
}

/// What all exchanges of a reactor share: memory, so that a warm request allocates little, and the
/// bounds on their decoding.
pub(crate) struct Scratch {
    pub(crate) buffers: BufferCache,
    pub(crate) budget: Budget,
    pub(crate) windows: Windows,
    decompressed: Vec<u8>,
}

impl Scratch {
    /// `stopwatch` only measures how long a step of decompression takes.
    pub(crate) fn new(stopwatch: fn() -> Instant) -> Self {
        Self {
            buffers: BufferCache::default(),
            budget: Budget::new(stopwatch),
            windows: Windows::default(),
            decompressed: Vec::new(),
        }
    }
}

/// How a request leaves its exchange.
pub(crate) enum Ending {
    /// The recipient has had the whole response, whose last byte came at `at`.
    Answered { request: Box<Request>, trailers: Option<Box<HeaderMap>>, at: Instant },
    /// The response called for another request.
    Resend(Box<Request>, Resend),
    /// With an attempt, the fault was the connection's or the server's, and not the caller's.
    Failed(Box<Request>, Error, Option<Attempt>),
}

impl Exchange {
    pub(crate) fn new(mut request: Box<Request>, reused: bool, now: Instant) -> Self {
        request.common.trace.info.reused = reused;
        request.common.trace.enter(Phase::Write, now);
        Self {
            attempt: Attempt { delivery: Delivery::NotSent, reused, disowned: None },
            asked: Asked::default(),
            source: Source::default(),
            sink: Sink::new(request.max_body_size()),
            watch: None,
            lasting: Lasting::No,
            switch: None,
            last_activity: now,
            last_chance: None,
            request,
        }
    }

    pub(crate) fn request(&self) -> &Request {
        &self.request
    }

    pub(crate) fn message(&self) -> &Message {
        &self.request.message
    }

    pub(crate) fn delivery(&self) -> Delivery {
        self.attempt.delivery
    }

    pub(crate) fn last_activity(&self) -> Instant {
        self.last_activity
    }

    /// The server has shown life without a byte for us to count, as by reading from the kernel.
    pub(crate) fn handle_activity(&mut self, now: Instant) {
        self.last_activity = self.last_activity.max(now);
    }

    /// Acts on what the caller has signalled. After an error the wire must call `give_up`.
    pub(crate) fn handle_signals(&mut self, now: Instant) -> Result<(), Error> {
        let raised = self.request.common.handle.signals().take();
        if raised.cancel {
            return Err(Error::cancelled());
        }
        if raised.unread {
            self.sink.leave_unread();
            self.close_if_dropped(now);
        }
        if (raised.resume || raised.unread) && self.sink.resume() {
            self.lasting.note_pause(false);
            self.last_activity = now;
        }
        self.bid_again(Bid::Renewed, now)
    }

    /// Whether both directions have ended, so that `finish` is due.
    pub(crate) fn is_done(&self) -> bool {
        self.interest() == Interest::Complete && !self.is_sending()
    }

    /// Whether nothing is left to do: nobody will read the response, and the upload is over.
    pub(crate) fn is_unwanted(&self) -> bool {
        self.sink.is_unread() && !self.is_sending() && (!self.is_switched() || self.is_closing())
    }

    /// Whether `error` looks like that of a pooled connection that died while it was idle.
    pub(crate) fn met_stale_connection(&self, error: &Error) -> bool {
        error.kind() == ErrorKind::ConnectionClosed
            && self.request.history.binding == Binding::Pool
            && self.attempt.met_stale_connection()
    }

    pub(crate) fn is_on_reused_connection(&self) -> bool {
        self.attempt.reused
    }

    /// The response is whole, or is one that [`Interest::Discards`].
    pub(crate) fn finish(self) -> Ending {
        if let Some(error) = self.switch_failure() {
            return self.give_up(error);
        }
        let at = self.last_activity;
        match self.into_parts() {
            (request, sink::Outcome::Resend(resend)) => Ending::Resend(request, resend),
            (request, sink::Outcome::Trailers(trailers)) => {
                Ending::Answered { request, trailers, at }
            }
        }
    }

    /// The connection, the response or the user's code has failed.
    pub(crate) fn handle_failure(self, error: Error) -> Ending {
        let attempt = self.attempt;
        match self.into_parts() {
            // Only a body was lost that nobody wanted.
            (request, sink::Outcome::Resend(resend)) => Ending::Resend(request, resend),
            (request, sink::Outcome::Trailers(_)) => Ending::Failed(request, error, Some(attempt)),
        }
    }

    /// As [`handle_failure`](Self::handle_failure), for a request that is known not to have run.
    pub(crate) fn handle_disowned(mut self, error: Error, disowned: Disowned) -> Ending {
        self.attempt.disowned = Some(disowned);
        self.rewind_body();
        self.handle_failure(error)
    }

    /// The request must end now, whatever its response was about to lead to, unless that is a wait.
    pub(crate) fn give_up(self, error: Error) -> Ending {
        match self.into_parts() {
            // The pool finds a cancel, a shutdown or the deadline, and the request then falls back.
            (request, sink::Outcome::Resend(resend)) if resend.waits() => {
                Ending::Resend(request, resend)
            }
            (request, _) => Ending::Failed(request, error, None),
        }
    }

    fn into_parts(mut self) -> (Box<Request>, sink::Outcome) {
        // Left to the end of this function, a panic in the stream's drop would leak the request.
        self.cut_upload();
        self.source.drop_kept();
        self.request.common.trace.info.upload_cut = self.source.is_cut();
        let outcome = self.sink.into_outcome(&mut self.request);
        (self.request, outcome)
    }

    fn reach(&mut self, delivery: Delivery) {
        self.attempt.delivery = self.attempt.delivery.max(delivery);
        self.request.common.trace.reach(delivery);
    }
}
