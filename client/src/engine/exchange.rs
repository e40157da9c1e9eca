//! One request and its response on one connection.
//!
//! Writing and reading go on side by side, so an answer that comes during an upload is seen. The
//! exchange knows nothing of the pool: it says when it is done, and on what terms.

use std::io;
use std::time::{Duration, Instant};

use http::Method;
use moorline_http1::RequestKind;
use moorline_pool::CloseReason;
use moorline_reactor::{Input, ReadBuffer, Transport};

use super::Engine;
use super::budget::Line;
use super::decompress::WINDOW_MEMORY;
use super::incoming::{Feed, Incoming, Terms};
use super::outgoing::{Outgoing, WriteError};
use super::request::{Request, Ticket};
use super::send_queue::{Look, SendQueue};
use super::tools::Tools;
use crate::config::Config;
use crate::message::{Delivery, Error, ErrorKind, Phase};
use crate::policy::deadlines::{self, earliest};
use crate::policy::replay::Attempt;
use crate::policy::route::Route;

pub(super) struct Exchange {
    /// `None` once the caller has given up, while the response is drained.
    request: Option<Box<Request>>,
    outgoing: Outgoing,
    send_queue: SendQueue,
    incoming: Incoming,
    /// Nobody will read the response, so the request is given up once its upload has ended.
    is_unread: bool,
    /// How far this attempt has come.
    delivery: Delivery,
    last_activity: Instant,
    /// It is reported only if no response is there to be read (RFC 9112 9.5).
    write_error: Option<io::Error>,
}

pub(super) struct Io<'a> {
    pub(super) transport: &'a mut Transport,
    pub(super) engine: &'a Engine,
    pub(super) route: &'a Route,
    pub(super) tools: &'a mut Tools,
}

pub(super) enum Step {
    /// An event, a poke or the timer will bring more.
    Wait,
    /// More can be done, after the other connections have had their turn.
    Yield,
    Done,
}

impl Exchange {
    #[inline]
    pub(super) fn new(mut request: Box<Request>, now: Instant) -> Self {
        request.ticket.trace.enter(Phase::Write, now);
        let kind = match request.message.method {
            Method::HEAD => RequestKind::Head,
            Method::CONNECT => RequestKind::Connect,
            _ => RequestKind::Other,
        };
        Self {
            outgoing: Outgoing::default(),
            incoming: Incoming::new(kind, request.max_body_size),
            send_queue: SendQueue::default(),
            is_unread: false,
            request: Some(request),
            delivery: Delivery::NotSent,
            last_activity: now,
            write_error: None,
        }
    }

    #[inline]
    pub(super) fn advance(
        &mut self,
        io: &mut Io<'_>,
        buffer: &mut ReadBuffer,
    ) -> Result<Step, Error> {
        let before = (io.transport.traffic(), self.last_activity);
        if self.outgoing.is_active() {
            self.send(io)?;
        }
        let can_read_on = self.receive(io, buffer)?;
        // Part of a TLS record is no data yet, but it is no silence either.
        if io.transport.traffic() != before.0 && self.last_activity == before.1 {
            self.last_activity = Instant::now();
        }
        // The server may read to the end of our stream before it ends its own (RFC 9112 9.5).
        if self.outgoing.is_cut() && self.incoming.ends_with_connection() {
            io.transport.end_writing();
        }
        Ok(if self.incoming.is_finished() && !self.outgoing.is_active() {
            Step::Done
        } else if can_read_on || self.outgoing.can_go_on(io.transport) {
            Step::Yield
        } else {
            Step::Wait
        })
    }

    #[inline]
    pub(super) fn next_timeout(&self) -> Option<Instant> {
        let (wait, end) = self.wait();
        let deadline = self.ticket().and_then(|ticket| ticket.deadline);
        earliest(earliest(deadline, end), self.next_look(&wait))
    }

    /// Counts what the server has taken from the kernel as activity, if it is time to look.
    pub(super) fn watch_send_queue(&mut self, transport: &Transport, now: Instant) {
        let (wait, end) = self.wait();
        let Some(next_look) = self.next_look(&wait) else { return };
        if next_look <= now || end.is_some_and(|end| end <= now) {
            self.look_at_send_queue(transport, now);
        }
    }

    /// Whether the time is up for the caller to read the response or to feed the upload.
    pub(super) fn is_stalled(&self, now: Instant) -> bool {
        matches!(self.wait(), (Wait::Reader(_) | Wait::Source(_), Some(end)) if end <= now)
    }

    /// Ends the current wait if its time is up. The request's own deadline is the caller's to check.
    pub(super) fn handle_timeout(&mut self, now: Instant) -> Result<(), Error> {
        let (wait, end) = self.wait();
        if end.is_none_or(|end| now < end) {
            return Ok(());
        }
        let silence = |what, limit| {
            let message = format!("the server {what} for {limit:?}");
            Err(Error::new(ErrorKind::ReadTimeout, message).with_setting("read_timeout"))
        };
        let stall = |what, limit| {
            let message = format!("{what} for {limit:?}");
            Err(Error::new(ErrorKind::Stalled, message).with_setting("stall_timeout"))
        };
        match wait {
            Wait::Peer(limit) if self.outgoing.is_active() || self.send_queue.held_bytes() => {
                return silence("took no byte", limit);
            }
            Wait::Peer(limit) => return silence("was silent", limit),
            Wait::Reader(limit) => return stall("the response body was not read", limit),
            Wait::Source(limit) => return stall("the request body was not fed", limit),
            Wait::Window(limit) => return Err(no_window(limit)),
            Wait::Turn => {}
            Wait::Drain => self.incoming.stop_draining(),
            Wait::Continue => self.outgoing.proceed(),
            Wait::UploadBeforeClose => self.outgoing.cut(),
        }
        Ok(())
    }

    pub(super) fn resume(&mut self, now: Instant) {
        if self.incoming.resume() {
            self.last_activity = now;
        }
    }

    /// Has the rest of the response thrown away. Returns false if closing is the better way.
    pub(super) fn start_draining(&mut self, config: &Config, now: Instant) -> bool {
        let silent = match self.incoming.is_paused() {
            true => Duration::ZERO,
            false => now.saturating_duration_since(self.last_activity),
        };
        let is_worth_it = self.outgoing.is_sent()
            && deadlines::is_worth_draining(config, self.incoming.remaining(), silent);
        if is_worth_it {
            self.incoming.start_draining(config, now);
        }
        is_worth_it
    }

    /// After `Step::Done`: the terms on which the connection can be kept, or why it cannot.
    #[inline]
    pub(super) fn verdict(&self) -> Result<Terms, CloseReason> {
        let terms = self.incoming.verdict();
        self.outgoing.verdict().and(terms)
    }

    #[inline]
    pub(super) fn incoming(&mut self) -> &mut Incoming {
        &mut self.incoming
    }

    /// Nobody will read the response.
    pub(super) fn leave_unread(&mut self, transport: &Transport, now: Instant) {
        self.is_unread = true;
        if self.may_have_upload_in_kernel() {
            self.look_at_send_queue(transport, now);
        }
        self.resume(now);
    }

    /// Whether the request has nothing left to do: its response is unread, and its upload is over.
    #[inline]
    pub(super) fn is_unwanted(&self) -> bool {
        self.is_unread
            && self.request.is_some()
            && !self.outgoing.is_active()
            && !self.may_have_upload_in_kernel()
    }

    /// What the replay rules need to know, unless the request cannot move to another connection.
    pub(super) fn attempt(&self) -> Option<Attempt> {
        self.request.as_ref().filter(|request| !request.is_pinned).map(|request| Attempt {
            delivery: self.delivery,
            reused: request.ticket.trace.info.reused,
            was_replayed: request.was_replayed,
        })
    }

    #[inline]
    pub(super) fn ticket(&self) -> Option<&Ticket> {
        self.request.as_ref().map(|request| &request.ticket)
    }

    #[inline]
    pub(super) fn take_request(&mut self) -> Option<Box<Request>> {
        let mut request = self.request.take()?;
        // A body's source may have panicked between a write and the note of it.
        if self.outgoing.written() > 0 {
            request.ticket.trace.reach(Delivery::MaybeSent);
        }
        request.ticket.trace.info.upload_cut = !self.outgoing.is_sent();
        Some(request)
    }

    #[inline]
    pub(super) fn last_activity(&self) -> Instant {
        self.last_activity
    }

    #[inline]
    fn send(&mut self, io: &mut Io<'_>) -> Result<(), Error> {
        let Some(request) = &mut self.request else { return Ok(()) };
        let before = self.outgoing.written();
        let result = self.outgoing.advance(request, io);
        let trace = &mut request.ticket.trace;
        if self.outgoing.written() > before {
            self.last_activity = Instant::now();
            trace.info.attempts += u32::from(before == 0);
            self.delivery = self.delivery.max(Delivery::MaybeSent);
            trace.reach(self.delivery);
        }
        match result {
            Ok(()) if self.outgoing.is_sent() && trace.phase() == Phase::Write => {
                trace.enter(Phase::FirstByte, self.last_activity);
            }
            Ok(()) => {}
            Err(WriteError::Source(error)) => return Err(error),
            Err(WriteError::Socket(error)) => {
                self.outgoing.cut();
                self.write_error = Some(error);
            }
        }
        Ok(())
    }

    /// Returns whether it stopped for fairness only.
    #[inline]
    fn receive(&mut self, io: &mut Io<'_>, buffer: &mut ReadBuffer) -> Result<bool, Error> {
        io.tools.budget.begin_slice();
        for round in 0.. {
            let has_backlog = self.incoming.has_backlog();
            let can_read = io.transport.is_readable() || self.write_error.is_some();
            if self.incoming.is_finished()
                || self.incoming.is_paused()
                || self.incoming.line().is_some()
                || !(has_backlog || can_read)
            {
                return Ok(false);
            }
            if round == READS_PER_TURN {
                break;
            }
            let input = match has_backlog {
                true => &[][..],
                false => self.read(io.transport, buffer)?,
            };
            if input.is_empty() && !has_backlog {
                continue;
            }
            let now = Instant::now();
            (self.last_activity, self.delivery) = (now, Delivery::ResponseBegun);
            if let Some(Request { ticket, .. }) = self.request.as_deref_mut() {
                ticket.trace.reach(Delivery::ResponseBegun);
                if ticket.trace.phase() == Phase::FirstByte {
                    ticket.trace.enter(Phase::Body, now);
                }
            }
            let (request, outgoing) = (self.request.as_deref_mut(), &mut self.outgoing);
            let (config, is_ending) = (&io.engine.config, io.transport.is_ending());
            self.incoming.feed(
                input,
                Feed { request, outgoing, config, now, is_ending },
                io.tools,
            )?;
        }
        Ok(true)
    }

    #[inline]
    fn read<'a>(
        &mut self,
        transport: &mut Transport,
        buffer: &'a mut ReadBuffer,
    ) -> Result<&'a [u8], Error> {
        let lost =
            |error| Error::from_io(ErrorKind::ConnectionClosed, "the connection was lost", error);
        match transport.read(buffer).map_err(lost)? {
            Input::Bytes([]) if !transport.is_readable() => {
                self.write_error.take().map_or(Ok(&[]), |error| Err(lost(error)))
            }
            Input::Bytes(bytes) => Ok(bytes),
            // A reset is reported once. If the write got it, the read sees what looks like a clean
            // end, and would pass a cut body without a length as whole.
            Input::End => match self.write_error.take() {
                Some(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(lost(error)),
                _ if self.delivery < Delivery::ResponseBegun => {
                    let message = "the server closed the connection without a response";
                    Err(Error::new(ErrorKind::ConnectionClosed, message))
                }
                _ => {
                    self.last_activity = Instant::now();
                    self.incoming.handle_end().map(|()| &[][..])
                }
            },
        }
    }

    /// Whether the server has said yes to an upload whose end it may not have yet. A close would
    /// lose that end, if the server then sent a byte.
    fn may_have_upload_in_kernel(&self) -> bool {
        let status = self.ticket().and_then(|ticket| ticket.trace.status);
        matches!(status, Some(200..300))
            && self.outgoing.is_sent()
            && self.send_queue.may_hold_bytes(self.outgoing.written())
    }

    #[inline]
    fn next_look(&self, wait: &Wait) -> Option<Instant> {
        let limit = match wait {
            Wait::Peer(limit) => *limit,
            Wait::UploadBeforeClose => UPLOAD_BEFORE_CLOSE,
            _ => return None,
        };
        self.send_queue.next_look(self.outgoing.written(), self.last_activity, limit)
    }

    fn look_at_send_queue(&mut self, transport: &Transport, now: Instant) {
        // Where the system does not tell, a byte counts as taken once it is written.
        let queued = transport.send_queue_length().unwrap_or(0);
        let look = Look { at: now, queued, written: self.outgoing.written() };
        if self.send_queue.handle_look(look, self.outgoing.is_active()) {
            self.last_activity = self.last_activity.max(now);
        }
    }

    /// What the exchange waits for, and until when.
    #[inline]
    fn wait(&self) -> (Wait, Option<Instant>) {
        let (Some(request), false) = (&self.request, self.incoming.is_draining()) else {
            return (Wait::Drain, self.incoming.drain_deadline());
        };
        let options = &request.ticket.options;
        let after = |limit| self.last_activity.checked_add(limit);
        if self.incoming.is_finished_and_closing() && !self.outgoing.waits_for_source() {
            (Wait::UploadBeforeClose, after(UPLOAD_BEFORE_CLOSE))
        } else if self.incoming.is_paused() && !self.incoming.is_finished() {
            let last_read = request.recipient.last_read().unwrap_or(self.last_activity);
            let end = last_read.max(self.last_activity).checked_add(options.stall_timeout);
            (Wait::Reader(options.stall_timeout), end)
        } else if self.incoming.line() == Some(Line::Window) {
            (Wait::Window(options.stall_timeout), after(options.stall_timeout))
        } else if self.incoming.line().is_some() {
            (Wait::Turn, None)
        } else if self.outgoing.waits_for_continue() {
            (Wait::Continue, after(CONTINUE_TIMEOUT.min(options.read_timeout)))
        } else if self.outgoing.waits_for_source() {
            (Wait::Source(options.stall_timeout), after(options.stall_timeout))
        } else {
            (Wait::Peer(options.read_timeout), after(options.read_timeout))
        }
    }
}

fn no_window(waited: Duration) -> Error {
    let message = format!(
        "no memory to decompress the response became free in {waited:?}: other long brotli or zstd \
         bodies hold the reactor's {} MiB, until they are read to the end or dropped",
        WINDOW_MEMORY >> 20
    );
    Error::new(ErrorKind::OutOfResources, message).with_setting("io_threads")
}

enum Wait {
    Peer(Duration),
    Reader(Duration),
    Source(Duration),
    /// Memory to decompress in.
    Window(Duration),
    /// The reactor is decoding for others, which is no silence of the server.
    Turn,
    Continue,
    /// The server has said yes before it had the whole body, and that it will close. The rest is
    /// sent while it takes any. A server that does not close is to read on (RFC 9110 10.1.1).
    UploadBeforeClose,
    Drain,
}

/// With the reactor's buffer, half a megabyte.
const READS_PER_TURN: usize = 2;
/// Not every server answers `Expect`, so the body is sent anyway after this (RFC 9110 10.1.1).
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);
const UPLOAD_BEFORE_CLOSE: Duration = Duration::from_secs(1);
