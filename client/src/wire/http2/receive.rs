//! From the socket's bytes to the parts of responses, and to the ends of streams and of the connection.

use std::io;
use std::mem;
use std::ops::Range;
use std::time::{Duration, Instant};

use http::Version;
use moorline_http2::{
    self as http2, ConnectionError, ErrorCode, Part, Reach, Received, Remaining, Retire,
    StreamError, StreamId,
};
use moorline_pool::CloseReason;
use moorline_reactor::Input;

use super::{Http2, Scratch, Standing, Turn, errors};
use crate::config::Config;
use crate::exchange::Ending;
use crate::message::{Error, Fields, Head};
use crate::wire::{Event, Io, READS_PER_TURN, Slot, chosen_idle_life, lost};

type Spans = Vec<(Range<usize>, Range<usize>)>;

/// Why the wire is at work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    Routine,
    /// Something has come while no stream was open.
    Idle,
    /// An idle connection is about to be used. It is read whatever the poll has said, and a close
    /// that shows only now counts as found dead.
    Validation,
}

impl Http2 {
    /// The socket is read whatever the recipients do, since all streams and the answers to our
    /// PINGs share it.
    pub(super) fn receive(&mut self, occasion: Occasion, io: &mut Io<'_>) {
        for reads in 0.. {
            let must_read = occasion == Occasion::Validation && reads == 0;
            let may_have_input = io.transport.is_readable() || !self.early.is_empty() || must_read;
            if !may_have_input || matches!(self.standing, Standing::Ended(_)) {
                return;
            }
            if reads == READS_PER_TURN {
                return io.events.push_back(Event::Yield);
            }
            self.read(occasion, None, io);
        }
    }

    pub(in crate::wire) fn validate(&mut self, io: &mut Io<'_>) {
        self.receive(Occasion::Validation, io);
        self.request_flush(&mut Turn::new(io, self.quiet_since));
    }

    /// What is left to read comes first, since a GOAWAY in it may prove that requests never ran.
    pub(super) fn handle_write_error(&mut self, error: io::Error, io: &mut Io<'_>) {
        // A reset is reported once. If the write got it, the read sees what looks like a clean end.
        let is_reset = error.kind() != io::ErrorKind::BrokenPipe;
        let loss = lost(error);
        for reads in 0..READS_AFTER_WRITE_ERROR {
            if matches!(self.standing, Standing::Ended(_))
                || (reads > 0 && !io.transport.is_readable())
            {
                break;
            }
            self.read(Occasion::Routine, is_reset.then(|| loss.clone()), io);
        }
        self.connection.handle_eof();
        self.handle_events(Occasion::Routine, Some(loss), Instant::now(), io);
    }

    /// `loss` is the error that a write has had.
    fn read(&mut self, occasion: Occasion, mut loss: Option<Error>, io: &mut Io<'_>) {
        let early = mem::take(&mut self.early);
        let input =
            if early.is_empty() { io.transport.read(io.buffer) } else { Ok(Input::Bytes(&early)) };
        let now = Instant::now();
        match input {
            Ok(Input::Bytes(bytes)) => {
                let turn = &mut Turn {
                    reads: io.reads,
                    scratch: &mut io.scratch.exchange,
                    events: io.events,
                    now,
                };
                self.handle_input(bytes, io.config, &mut io.scratch.http2, turn);
            }
            Ok(Input::End) => self.connection.handle_eof(),
            Err(error) => {
                // Frames mark their own ends, so TLS without `close_notify` cuts nothing unseen.
                if error.kind() != io::ErrorKind::UnexpectedEof {
                    loss = Some(lost(error));
                }
                self.connection.handle_eof();
            }
        }
        self.handle_events(occasion, loss, now, io);
    }

    fn handle_input(
        &mut self,
        mut input: &[u8],
        config: &Config,
        scratch: &mut Scratch,
        turn: &mut Turn<'_>,
    ) {
        while let Some(received) =
            self.connection.handle_input(&mut input, &mut scratch.codec, turn.now)
        {
            let key = received.stream.token();
            match self.handle_part(received, config, &mut scratch.spans, turn) {
                Ok(()) => self.advance(key, turn),
                Err(error) => self.fail(key, error, turn),
            }
        }
    }

    fn handle_part(
        &mut self,
        Received { stream: id, part, remaining }: Received<'_>,
        config: &Config,
        spans: &mut Spans,
        turn: &mut Turn<'_>,
    ) -> Result<(), Error> {
        let (stream, now) = (&mut self.streams[id.token()], turn.now);
        stream.note_sent(now);
        if remaining != Remaining::Response {
            stream.handle_end();
        }
        match part {
            Part::Data(data) => stream.handle_data(data, &mut self.connection, turn),
            Part::Trailers(fields) => {
                stream.exchange.handle_trailers(neutral(fields, spans), turn.scratch)
            }
            Part::Interim(head) => {
                stream.exchange.handle_input(now);
                stream.exchange.handle_interim(&neutral_head(head, spans))
            }
            Part::Head(head) => {
                let head = neutral_head(head, spans);
                stream.exchange.handle_input(now);
                let handled = stream.exchange.handle_head(&head, false, turn.scratch, now);
                self.has_answered = true;
                let chosen = chosen_idle_life(&head, config)?;
                self.idle_life = chosen.unwrap_or(config.idle_timeout);
                if chosen == Some(Duration::ZERO) {
                    self.retire(CloseReason::ClientDeclined, turn);
                }
                handled
            }
        }
    }

    /// Acts on what the codec has to report. `loss` is the socket's error, if it has just had one.
    pub(super) fn handle_events(
        &mut self,
        occasion: Occasion,
        loss: Option<Error>,
        now: Instant,
        io: &mut Io<'_>,
    ) {
        // The pool must hear of the connection's end before these leases end, or it grants them again.
        let mut cut_off = Vec::new();
        let mut left_out = Vec::new();
        while let Some(event) = self.connection.poll_event() {
            match event {
                http2::Event::StreamLimit(_) => {
                    io.events.push_back(Event::Capacity(self.capacity()))
                }
                http2::Event::Retire(cause) => {
                    log::debug!("a connection to {} takes no more requests: {cause:?}", io.route);
                    self.retire(retire_reason(&cause, occasion), &mut Turn::new(io, now));
                    // The retirement may start a dial, which must not offer HTTP/2 again.
                    if requires_http1(&cause) {
                        io.events.push_front(Event::Http1Required);
                    }
                    if matches!(&cause, Retire::GoAway(notice) if notice.is_too_many_pings())
                        && let Some(interval) = self.connection.keep_alive()
                    {
                        io.events.push_front(Event::TooManyPings(interval));
                    }
                }
                http2::Event::UploadStopped(id) => {
                    self.streams[id.token()].exchange.cut_upload();
                    self.advance(id.token(), &mut Turn::new(io, now));
                }
                http2::Event::Failed { stream, error, reach } => {
                    let (slot, ending) =
                        self.take_failed(stream, &error, reach, loss.as_ref(), now, io);
                    match error {
                        StreamError::Connection(_) => cut_off.push((slot, ending)),
                        StreamError::GoAway(_) => {
                            io.events.push_back(Event::Returned(slot.lease));
                            left_out.push(Event::Ended(ending));
                        }
                        _ => self.report_end(
                            Event::Returned(slot.lease),
                            ending,
                            &mut Turn::new(io, now),
                        ),
                    }
                }
                http2::Event::Closed(cause) => {
                    log::debug!("a connection to {} has ended: {cause}", io.route);
                    let reason = self.close_reason(&cause, occasion, !cut_off.is_empty());
                    self.handle_closed(reason, mem::take(&mut cut_off), &mut Turn::new(io, now));
                }
            }
        }
        if self.has_reported_probe && !self.connection.is_probing() {
            self.has_reported_probe = false;
            io.events.push_back(Event::ProbeAnswered);
        }
        // Each resend goes to the front of the pool's queue, so the oldest must be the last.
        io.events.extend(left_out.into_iter().rev());
    }

    fn take_failed(
        &mut self,
        id: StreamId,
        cause: &StreamError,
        reach: Reach,
        loss: Option<&Error>,
        now: Instant,
        io: &Io<'_>,
    ) -> (Slot, Ending) {
        let mut stream = self.streams.remove(id.token());
        self.quiet_since = now;
        if reach != Reach::Unsent {
            stream.note_sent(now);
        }
        let error = errors::of_stream(cause, loss, io.route, io.config);
        let is_serving = self.has_answered || self.connection.open_streams() > 0;
        let (slot, exchange) = stream.into_parts();
        let ending = match errors::disowned(cause, reach, is_serving, io.route) {
            Some(disowned) => exchange.handle_disowned(error, disowned),
            None => exchange.handle_failure(error),
        };
        (slot, ending)
    }

    fn close_reason(
        &self,
        cause: &ConnectionError,
        occasion: Occasion,
        has_cut_off: bool,
    ) -> CloseReason {
        use ConnectionError::{Closed, ClosedAtStart, GoAway, Unresponsive};
        match (cause, self.standing) {
            (GoAway(_), Standing::Retired(reason)) => reason,
            (Unresponsive, _) => CloseReason::FoundDead,
            (Closed | ClosedAtStart, _) if occasion == Occasion::Validation => {
                CloseReason::FoundDead
            }
            (Closed | ClosedAtStart, _) if !has_cut_off => CloseReason::ClosedByPeer,
            (Closed | ClosedAtStart, _) if self.is_reused || self.has_answered => {
                CloseReason::FoundDead
            }
            _ => CloseReason::Failed,
        }
    }

    /// The streams that are left have their whole responses, and only wait for their recipients.
    fn handle_closed(
        &mut self,
        reason: CloseReason,
        cut_off: Vec<(Slot, Ending)>,
        turn: &mut Turn<'_>,
    ) {
        if self.streams.is_empty() {
            turn.events.push_back(Event::Closed(reason));
        } else {
            self.retire(reason, turn);
            turn.events.extend(cut_off.iter().map(|(slot, _)| Event::Returned(slot.lease)));
        }
        self.standing = Standing::Ended(reason);
        turn.events.extend(cut_off.into_iter().map(|(_, ending)| Event::Ended(ending)));
        for key in Vec::from_iter(self.streams.iter().map(|(key, _)| key)) {
            self.streams[key].exchange.cut_upload();
            self.advance(key, turn);
        }
    }
}

fn neutral_head<'a>(head: http2::Head<'a>, spans: &'a mut Spans) -> Head<'a> {
    let http2::Head { status, fields, body_length } = head;
    let (fields, version) = (neutral(fields, spans), Version::HTTP_2);
    Head { status, version, fields, body_length, keep_alive_timeout: None }
}

fn neutral<'a>(fields: http2::Fields<'a>, spans: &'a mut Spans) -> Fields<'a> {
    spans.clear();
    spans.extend(fields.spans());
    Fields { bytes: fields.bytes(), spans }
}

fn requires_http1(cause: &Retire) -> bool {
    match cause {
        Retire::GoAway(notice) => notice.code == ErrorCode::HTTP_1_1_REQUIRED,
        _ => *cause == Retire::Http1Required,
    }
}

fn retire_reason(cause: &Retire, occasion: Occasion) -> CloseReason {
    match cause {
        // That is how a server's idle timeout, or its restart, closes a connection.
        Retire::GoAway(_) if occasion != Occasion::Routine => CloseReason::ClosedByPeer,
        Retire::GoAway(_) | Retire::Http1Required | Retire::Refusals => CloseReason::ServerDeclined,
        Retire::StreamIds => CloseReason::UseLimit,
        Retire::Resets => CloseReason::Abandoned,
        Retire::Silence => CloseReason::PresumedDead,
    }
}

/// More than the kernel buffers by default.
const READS_AFTER_WRITE_ERROR: usize = 32;
