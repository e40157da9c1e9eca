//! An exchange whose connection has left HTTP goes on as a stream in both directions.
//!
//! The sink takes what the server sends as a body without a length. Once the request is out, the source
//! starts again with what the user writes. So pauses, pieces and signals work as for any body.

use std::mem;
use std::time::Instant;

use super::source::Source;
use super::{Backlog, Exchange, Interest};
use crate::message::{BodyLength, Error, ErrorKind};
use crate::sync::contain;

#[derive(Clone, Copy, Default)]
pub(super) struct Switch {
    outgoing: Outgoing,
    course: Course,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Outgoing {
    /// The wire has yet to hear of the switch.
    #[default]
    Unannounced,
    /// A server may switch before it has the request's body, which must still come first.
    BehindRequest,
    Begun,
}

/// How near the stream is to its end. It only moves down this list.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Course {
    #[default]
    Open,
    /// The server has ended its direction, and the user goes on.
    HalfClosed,
    /// The server has ended its direction. Ours ends as soon as the source has nothing.
    Following,
    /// The user is gone. What was written is still sent, for as long as the server takes any.
    Dropped,
    /// The same, because the client shuts down.
    ShutDown,
}

/// What a wire must do for a switched exchange.
pub(crate) enum SwitchStep {
    /// Take the connection out of the pool.
    LeavePool,
    /// Send the pieces of `poll_body` from now on as they are, and half-close after the last.
    BeginSending,
}

impl Exchange {
    pub(crate) fn is_switched(&self) -> bool {
        self.switch.is_some()
    }

    /// Call this after reading and writing, until it yields `None`.
    pub(crate) fn poll_switch(&mut self, now: Instant) -> Result<Option<SwitchStep>, Error> {
        let has_server_ended = self.interest() == Interest::Complete;
        let Some(switch) = &mut self.switch else { return Ok(None) };
        match switch.outgoing {
            Outgoing::Unannounced => {
                switch.outgoing = Outgoing::BehindRequest;
                return Ok(Some(SwitchStep::LeavePool));
            }
            Outgoing::BehindRequest if self.source.is_sent() => {
                switch.outgoing = Outgoing::Begun;
                self.begin_outgoing();
                return Ok(Some(SwitchStep::BeginSending));
            }
            Outgoing::BehindRequest | Outgoing::Begun => {}
        }
        if has_server_ended && switch.course == Course::Open {
            let stays_open = self.request.deliver_half_close(now)?;
            self.move_on(if stays_open { Course::HalfClosed } else { Course::Following });
        }
        Ok(None)
    }

    /// A write has failed. What the server had sent before can still be read.
    pub(crate) fn fail_writing(&mut self, error: Error, now: Instant) {
        let error = self.request.common.stamp(error, &self.request.message.url, now);
        self.request.switcher().fail_writing(&error);
    }

    /// The client shuts down. A stream has no end to wait for, so it is ended now.
    pub(crate) fn wind_up(&mut self, now: Instant) {
        let error = self.request.common.stamp(Error::shutdown(), &self.request.message.url, now);
        self.request.switcher().fail_writing(&error);
        self.request.switcher().fail_reading(&error);
        self.begin_closing(Course::ShutDown, now);
    }

    /// Whether nobody reads any more, and only what was written keeps the connection.
    pub(super) fn is_closing(&self) -> bool {
        self.switch.is_some_and(|switch| switch.course >= Course::Dropped)
    }

    /// Whether a source that has nothing now is taken to have ended.
    pub(super) fn is_last_call(&self) -> bool {
        self.switch
            .is_some_and(|it| it.outgoing == Outgoing::Begun && it.course >= Course::Following)
    }

    pub(super) fn close_if_dropped(&mut self, now: Instant) {
        if self.is_switched() && self.request.switcher().is_dropped() {
            self.begin_closing(Course::Dropped, now);
        }
    }

    pub(super) fn note_switched_sent(&mut self, bytes: u64, backlog: Backlog) {
        if self.switch.is_some_and(|switch| switch.outgoing == Outgoing::Begun) {
            self.request.switcher().note_sent(bytes, backlog == Backlog::Empty);
        }
    }

    /// Why a stream that has come to its end has not ended well.
    pub(super) fn switch_failure(&self) -> Option<Error> {
        if self.switch?.course == Course::ShutDown {
            return Some(Error::shutdown());
        }
        let why = "the server closed the connection before it had taken all that was written";
        self.source.is_cut().then(|| Error::new(ErrorKind::ConnectionClosed, why))
    }

    fn begin_outgoing(&mut self) {
        let outgoing = self.request.switcher().take_outgoing();
        let message = &mut self.request.message;
        message.body_length = outgoing.length().map_or(BodyLength::Unknown, BodyLength::Known);
        let body = mem::replace(&mut message.body, outgoing);
        contain("dropping a request's body", || drop(body));
        self.source = Source::default();
    }

    fn begin_closing(&mut self, course: Course, now: Instant) {
        if !self.is_closing() {
            self.last_activity = now;
        }
        self.sink.leave_unread();
        self.sink.resume();
        self.move_on(course);
    }

    fn move_on(&mut self, course: Course) {
        if let Some(switch) = &mut self.switch {
            switch.course = switch.course.max(course);
            self.source.ask_again();
        }
    }
}
