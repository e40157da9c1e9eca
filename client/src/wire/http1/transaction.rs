//! One request and its response on an HTTP/1 connection. It outlives its exchange while a response
//! that nobody wants is drained.

use std::io;
use std::time::{Duration, Instant};

use moorline_pool::CloseReason;
use moorline_reactor::{Input, ReadBuffer, Transport};

use super::keep_alive::Terms;
use super::reader::{Feed, Reader};
use super::writer::{WriteError, Writer};
use crate::config::Config;
use crate::exchange::{Exchange, Interest};
use crate::message::Error;
use crate::policy::deadlines::{self, earliest};
use crate::wire::send_queue::{Look, SendQueue};
use crate::wire::{Event, Io, READS_PER_TURN, Slot, follow_switch, lost};

pub(super) struct Transaction {
    pub(super) slot: Slot,
    /// `None` once the caller has given up.
    pub(super) exchange: Option<Exchange>,
    /// The exchange was given up because it had lost a race.
    pub(super) is_outrun: bool,
    writer: Writer,
    reader: Reader,
    send_queue: SendQueue,
    /// A failed write is reported only if no response is there to be read (RFC 9112 9.5).
    write_error: Option<io::Error>,
}

pub(super) enum Progress {
    /// An event, a signal or the timer will bring more.
    Wait,
    /// More can be done, after the other connections have had their turn.
    Yield,
    Done,
}

impl Transaction {
    pub(super) fn new(slot: Slot, exchange: Exchange) -> Self {
        Self {
            slot,
            is_outrun: false,
            writer: Writer::default(),
            reader: Reader::new(&exchange.message().method),
            exchange: Some(exchange),
            send_queue: SendQueue::default(),
            write_error: None,
        }
    }

    pub(super) fn advance(&mut self, io: &mut Io<'_>) -> Result<Progress, Error> {
        let traffic = io.transport.traffic();
        let activity = self.exchange.as_ref().map(Exchange::last_activity);
        self.send(io)?;
        let received = self.receive(io);
        if self.is_switched() {
            return self.advance_stream(received, io);
        }
        let can_read_on = received?;
        let Some(exchange) = &mut self.exchange else {
            return Ok(progress(self.reader.is_drained(), can_read_on));
        };
        // Part of a TLS record is no data yet, but it is no silence either.
        if io.transport.traffic() != traffic && Some(exchange.last_activity()) == activity {
            exchange.handle_activity(Instant::now());
        }
        if !exchange.is_sending() {
            self.writer.end();
            // The server may read to the end of our stream before it ends its own (RFC 9112 9.5).
            // But a proxy may drop both directions at that end, and so cut the response.
            if !exchange.is_sent()
                && self.reader.ends_with_connection()
                && io.route.proxy().is_none()
            {
                io.transport.end_writing();
            }
        }
        let can_write_on = exchange.has_output() && io.transport.is_writable();
        Ok(progress(exchange.is_done() || self.reader.is_drained(), can_read_on || can_write_on))
    }

    /// After an error the caller must give up.
    pub(super) fn handle_signals(
        &mut self,
        transport: &Transport,
        now: Instant,
    ) -> Result<(), Error> {
        let Some(exchange) = &mut self.exchange else { return Ok(()) };
        exchange.handle_signals(now)?;
        if exchange.is_unwanted() && self.may_have_upload_in_kernel() {
            self.look_at_send_queue(transport, now);
        }
        // A stream that has been sent to its end is done, and not given up.
        if self.is_unwanted() && !self.is_switched() { Err(Error::cancelled()) } else { Ok(()) }
    }

    pub(super) fn is_unwanted(&self) -> bool {
        self.exchange.as_ref().is_some_and(Exchange::is_unwanted)
            && !self.may_have_upload_in_kernel()
    }

    pub(super) fn next_timeout(&self) -> Option<Instant> {
        let of_exchange = self
            .exchange
            .as_ref()
            .and_then(|exchange| earliest(self.end_of_wait(exchange), self.next_look(exchange)));
        earliest(of_exchange, self.reader.drain_deadline())
    }

    /// After an error the caller must give up.
    pub(super) fn handle_timeout(
        &mut self,
        transport: &Transport,
        now: Instant,
    ) -> Result<(), Error> {
        self.reader.handle_timeout(now);
        let Some(exchange) = &self.exchange else { return Ok(()) };
        exchange.check_deadline(now)?;
        let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= now);
        let next_look = self.next_look(exchange);
        if next_look.is_some() && is_due(earliest(next_look, self.end_of_wait(exchange))) {
            self.look_at_send_queue(transport, now);
        }

        let Some(exchange) = &mut self.exchange else { return Ok(()) };
        if !is_uploading_before_close(exchange, &self.reader) {
            return exchange.handle_timeout(self.send_queue.held_bytes(), now);
        }
        if exchange.last_activity() + UPLOAD_BEFORE_CLOSE <= now {
            exchange.cut_upload();
        }
        Ok(())
    }

    /// Has the rest of the response to `exchange` thrown away. Returns false if closing the
    /// connection is the better way.
    pub(super) fn start_draining(
        &mut self,
        exchange: &Exchange,
        config: &Config,
        now: Instant,
    ) -> bool {
        if !exchange.is_sent() || exchange.is_switched() {
            return false;
        }
        if self.is_outrun {
            return self.start_draining_loser(exchange, config, now);
        }
        let silent = match exchange.interest() {
            Interest::Paused => Duration::ZERO,
            _ => now.saturating_duration_since(exchange.last_activity()),
        };
        let is_worth_it = deadlines::is_worth_draining(config, self.reader.remaining(), silent);
        if is_worth_it {
            self.reader.start_draining(config, now);
        }
        is_worth_it
    }

    /// A loser is known to be slow, so its silence does not tell against it, and it has as long as
    /// its request would have waited.
    fn start_draining_loser(&mut self, exchange: &Exchange, config: &Config, now: Instant) -> bool {
        if config.drain_timeout.is_zero() {
            return false;
        }
        let usual = now.checked_add(config.drain_timeout);
        let patient = exchange.end_of_patience(config.drain_timeout);
        let until = usual.zip(patient).map(|(usual, patient)| usual.max(patient));
        self.reader.drain_within(until, config.drain_limit.saturating_mul(DRAIN_LIMITS_OF_A_LOSER));
        true
    }

    pub(super) fn hurry_drain(&mut self, config: &Config, now: Instant) {
        self.reader.shorten_drain(now.checked_add(config.drain_timeout));
    }

    /// After `Progress::Done`: the terms on which the connection can be kept, or why it cannot.
    pub(super) fn verdict(&self) -> Result<Terms, CloseReason> {
        if self.exchange.as_ref().is_some_and(|exchange| !exchange.is_sent()) {
            return Err(CloseReason::Unreusable);
        }
        if self.writer.asked_to_close() {
            return Err(CloseReason::ClientDeclined);
        }
        self.reader.verdict()
    }

    fn is_switched(&self) -> bool {
        self.exchange.as_ref().is_some_and(Exchange::is_switched)
    }

    /// The rest of `advance`, once the connection has left HTTP.
    fn advance_stream(
        &mut self,
        received: Result<bool, Error>,
        io: &mut Io<'_>,
    ) -> Result<Progress, Error> {
        let exchange = self.exchange.as_mut().expect("it has just been found switched");
        if follow_switch(self.slot, exchange, io.events)? {
            self.writer.begin_stream();
            self.send_queue = SendQueue::default();
        }
        let can_read_on = received?;
        if !exchange.is_sending() {
            self.writer.end();
        }
        let can_write_on = exchange.has_output() && io.transport.is_writable();
        let is_done = exchange.is_done();
        if exchange.is_unwanted() && self.may_have_upload_in_kernel() {
            self.look_at_send_queue(io.transport, Instant::now());
        }
        Ok(progress(is_done || self.is_unwanted(), can_read_on || can_write_on))
    }

    fn send(&mut self, io: &mut Io<'_>) -> Result<(), Error> {
        let Some(exchange) = self.exchange.as_mut().filter(|it| it.is_sending()) else {
            return Ok(());
        };
        match self.writer.advance(exchange, io) {
            Ok(()) => {}
            Err(WriteError::Source(error)) => return Err(error),
            Err(WriteError::Socket(error)) => {
                if exchange.is_switched() {
                    let copy = io::Error::new(error.kind(), error.to_string());
                    exchange.fail_writing(lost(copy), Instant::now());
                }
                exchange.cut_upload();
                self.write_error = Some(error);
            }
        }
        Ok(())
    }

    /// Returns whether it stopped for fairness only.
    fn receive(&mut self, io: &mut Io<'_>) -> Result<bool, Error> {
        io.scratch.exchange.budget.begin_slice();
        for round in 0.. {
            let interest = self.reader.interest(self.exchange.as_ref());
            let has_undecoded = match interest {
                Interest::Wants => self.reader.has_undecoded(),
                Interest::Decompresses => true,
                // The head was held, and has only now been found to lead to another request.
                Interest::Discards => {
                    self.reader.discard_if_superseded(
                        self.exchange.as_ref(),
                        io.config,
                        Instant::now(),
                    );
                    return self.receive(io);
                }
                _ => return Ok(false),
            };
            if !has_undecoded && !io.transport.is_readable() && self.write_error.is_none() {
                return Ok(false);
            }
            if round == READS_PER_TURN {
                break;
            }
            let input = if has_undecoded { &[] } else { self.read(io.transport, io.buffer)? };
            if input.is_empty() && !has_undecoded {
                continue;
            }
            let now = Instant::now();
            if let Some(exchange) = &mut self.exchange {
                exchange.handle_input(now);
            }
            let mut feed = Feed {
                exchange: self.exchange.as_mut(),
                config: io.config,
                is_ending: io.transport.is_ending(),
                now,
            };
            match input.len() {
                length @ ReadBuffer::WORTH_LENDING.. => {
                    let input = io.transport.lend_input(io.buffer, length);
                    self.reader.feed_lent(input, &mut feed, io.scratch)?;
                }
                _ => self.reader.feed(input, &mut feed, io.scratch)?,
            }
            if let Interest::Queued(queue) = self.reader.interest(self.exchange.as_ref()) {
                io.events.push_back(Event::AwaitsDecoding(queue, self.slot.number));
            }
        }
        Ok(true)
    }

    fn read<'a>(
        &mut self,
        transport: &mut Transport,
        buffer: &'a mut ReadBuffer,
    ) -> Result<&'a [u8], Error> {
        match transport.read(buffer).map_err(lost)? {
            Input::Bytes([]) if !transport.is_readable() => {
                self.write_error.take().map_or(Ok(&[]), |error| Err(lost(error)))
            }
            Input::Bytes(bytes) => Ok(bytes),
            // A reset is reported once. If the write got it, the read sees what looks like a clean
            // end, and would pass a cut body without a length as whole.
            Input::End => match self.write_error.take() {
                Some(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(lost(error)),
                _ => {
                    self.reader.handle_eof(self.exchange.as_mut(), Instant::now()).map(|()| &[][..])
                }
            },
        }
    }

    /// When the exchange's deadline passes, or what it waits for is overdue.
    fn end_of_wait(&self, exchange: &Exchange) -> Option<Instant> {
        if is_uploading_before_close(exchange, &self.reader) {
            earliest(exchange.deadline(), Some(exchange.last_activity() + UPLOAD_BEFORE_CLOSE))
        } else {
            exchange.next_timeout()
        }
    }

    /// When to look whether the server is taking the request from the kernel.
    fn next_look(&self, exchange: &Exchange) -> Option<Instant> {
        if !self.send_queue.may_hold_bytes(self.writer.written()) {
            return None;
        }
        let limit = if is_uploading_before_close(exchange, &self.reader) {
            UPLOAD_BEFORE_CLOSE
        } else {
            exchange.server_patience()?
        };
        Some(self.send_queue.next_look(exchange.last_activity(), limit))
    }

    fn look_at_send_queue(&mut self, transport: &Transport, now: Instant) {
        let Some(exchange) = &mut self.exchange else { return };
        // Where the system does not tell, a byte counts as taken once it is written.
        let queued = transport.send_queue_length().unwrap_or(0);
        let look = Look { at: now, queued, written: self.writer.written() };
        if self.send_queue.handle_look(look, exchange.is_sending()) {
            exchange.handle_activity(now);
        }
    }

    /// Whether the server has said yes to an upload whose end it may not have yet. A close would
    /// lose that end, if the server then sent a byte.
    fn may_have_upload_in_kernel(&self) -> bool {
        let is_accepted = |it: &Exchange| {
            (matches!(it.status(), Some(200..300)) || it.is_switched()) && it.is_sent()
        };
        self.exchange.as_ref().is_some_and(is_accepted)
            && self.send_queue.may_hold_bytes(self.writer.written())
    }
}

/// Whether the server has said yes before it had the whole body, and that it will close. The rest is
/// sent while the server takes any. One that does not close is to read on (RFC 9110 10.1.1).
fn is_uploading_before_close(exchange: &Exchange, reader: &Reader) -> bool {
    reader.is_closed_by_server()
        && exchange.interest() == Interest::Complete
        && !exchange.waits_for_source()
}

fn progress(is_done: bool, can_go_on: bool) -> Progress {
    match (is_done, can_go_on) {
        (true, _) => Progress::Done,
        (false, true) => Progress::Yield,
        (false, false) => Progress::Wait,
    }
}

const UPLOAD_BEFORE_CLOSE: Duration = Duration::from_secs(1);
/// A loser's whole body is still to come, and every hedge has one. By default this is 8 MiB, beside
/// which a handshake costs little.
const DRAIN_LIMITS_OF_A_LOSER: u64 = 128;
