//! HTTP/1.1 on one connection: one transaction at a time, and keep-alive between them.
//!
//! ```text
//!            start                 the response is whole: Released
//!   idle ───────────► transaction ─────────────────────────────────► idle
//!                          │ the caller gives up: GaveUp, Ended
//!                          ▼
//!                      draining ───► Released, or Closed
//! ```
//!
//! A `Transaction` joins an exchange to a `Writer` and a `Reader`. It ends here, in `conclude`,
//! `handle_failure` or `give_up`. After an upgrade it goes on with no framing, until the connection ends.

mod head;
mod keep_alive;
mod reader;
mod transaction;
mod writer;

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use moorline_pool::{CloseReason, IdleTerms};
use moorline_reactor::{Input, ReadBuffer, Transport};

use self::transaction::{Progress, Transaction};
use super::{Event, Io, Slot, note_duration, note_give_up};
use crate::config::{Config, DefaultHeaders};
use crate::exchange::Exchange;
use crate::message::Error;

pub(crate) struct Http1 {
    /// Boxed, so that an idle connection is small. The boxes are used again.
    transaction: Option<Box<Transaction>>,
    /// When the last response ended, or the connection was opened.
    quiet_since: Instant,
    /// How long from then the connection may stay idle.
    idle_life: Duration,
    /// How many more requests the server allows, if it has said so.
    uses_left: Option<u32>,
}

/// Memory that all HTTP/1 wires of a reactor share.
pub(super) struct Scratch {
    decoder: moorline_http1::Scratch,
    head: Vec<u8>,
    encoded_defaults: Vec<u8>,
    #[expect(clippy::vec_box, reason = "it is the boxes that are kept")]
    transactions: Vec<Box<Transaction>>,
}

impl Scratch {
    pub(super) fn new(defaults: &DefaultHeaders) -> Self {
        Self {
            decoder: moorline_http1::Scratch::default(),
            head: Vec::new(),
            encoded_defaults: head::encode_defaults(defaults),
            transactions: Vec::new(),
        }
    }
}

impl Http1 {
    pub(super) fn new(idle_life: Duration, now: Instant) -> Self {
        Self { transaction: None, quiet_since: now, idle_life, uses_left: None }
    }

    pub(super) fn start(&mut self, slot: Slot, exchange: Exchange, io: &mut Io<'_>) {
        self.transaction = Some(match io.scratch.http1.transactions.pop() {
            Some(mut transaction) => {
                *transaction = Transaction::new(slot, exchange);
                transaction
            }
            None => Box::new(Transaction::new(slot, exchange)),
        });
        self.drive(io);
    }

    pub(super) fn drive(&mut self, io: &mut Io<'_>) {
        let Some(transaction) = &mut self.transaction else {
            if let Err(reason) = probe(io.transport, io.buffer, false) {
                io.events.push_back(Event::Closed(reason));
            }
            return;
        };
        match transaction.advance(io) {
            Ok(Progress::Done) => self.conclude(io),
            Ok(_) if transaction.is_unwanted() => self.give_up(Error::cancelled(), io),
            Ok(Progress::Yield) => io.events.push_back(Event::Yield),
            Ok(Progress::Wait) => {}
            Err(error) => self.handle_failure(error, io),
        }
    }

    pub(super) fn handle_signals(&mut self, number: u64, io: &mut Io<'_>) {
        let Some(transaction) = self.transaction.as_mut().filter(|it| it.slot.number == number)
        else {
            return;
        };
        match transaction.handle_signals(io.transport, Instant::now()) {
            // Not at once: a source that wakes itself would otherwise run many times in one turn.
            Ok(()) => io.events.push_back(Event::Yield),
            Err(error) => self.give_up(error, io),
        }
    }

    pub(super) fn handle_timeout(&mut self, now: Instant, io: &mut Io<'_>) {
        let Some(transaction) = &mut self.transaction else { return };
        if let Some(exchange) = &mut transaction.exchange {
            note_duration(transaction.slot, exchange, now, io.events);
        }
        match transaction.handle_timeout(io.transport, now) {
            Ok(()) => self.drive(io),
            Err(error) => self.give_up(error, io),
        }
    }

    pub(super) fn hurry_drain(&mut self, config: &Config, now: Instant) {
        if let Some(transaction) = &mut self.transaction {
            transaction.hurry_drain(config, now);
        }
    }

    pub(super) fn next_timeout(&self) -> Option<Instant> {
        self.transaction.as_ref()?.next_timeout()
    }

    pub(super) fn is_alive(
        &self,
        transport: &mut Transport,
        buffer: &mut ReadBuffer,
        config: &Config,
        now: Instant,
    ) -> bool {
        let must_read = now.saturating_duration_since(self.quiet_since) >= config.validate_after;
        probe(transport, buffer, must_read).is_ok()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.transaction.is_none()
    }

    pub(super) fn idle_terms(&self) -> IdleTerms {
        IdleTerms { life: self.idle_life, nearly_spent: self.uses_left == Some(1) }
    }

    pub(super) fn quiet_since(&self) -> Instant {
        self.quiet_since
    }

    pub(super) fn exchange(&mut self, number: u64) -> Option<&mut Exchange> {
        self.transaction.as_mut().filter(|it| it.slot.number == number)?.exchange.as_mut()
    }

    pub(super) fn say_goodbye(&self, transport: &Transport) {
        if let Some(exchange) = self.transaction.as_ref().and_then(|it| it.exchange.as_ref()) {
            reset_unfinished_stream(exchange, transport);
        }
    }

    pub(super) fn into_exchange(self) -> Option<Exchange> {
        self.transaction?.exchange
    }

    /// The response is whole, or draining it has ended.
    fn conclude(&mut self, io: &mut Io<'_>) {
        let Some(mut transaction) = self.transaction.take() else { return };
        let verdict = transaction.verdict().and_then(|terms| {
            self.idle_life = terms.idle_life;
            self.uses_left = keep_alive::uses_left(self.uses_left, terms.max_uses);
            match self.uses_left {
                Some(0) => Err(CloseReason::UseLimit),
                _ => probe(io.transport, io.buffer, false),
            }
        });
        let exchange = transaction.exchange.take();
        if exchange.is_none() && verdict.is_err() {
            withdraw_upload(io.transport);
        }
        self.quiet_since = exchange.as_ref().map_or_else(Instant::now, Exchange::last_activity);
        io.events.push_back(match verdict {
            Ok(()) => Event::Released(transaction.slot.lease, self.idle_terms(), self.quiet_since),
            Err(CloseReason::Abandoned) if transaction.is_outrun => {
                Event::Closed(CloseReason::Outrun)
            }
            Err(reason) => Event::Closed(reason),
        });
        if let Some(exchange) = exchange {
            io.events.push_back(Event::Ended(exchange.finish()));
        }
        // A transaction that ended cleanly holds no buffer.
        if verdict.is_ok() && io.scratch.http1.transactions.len() < SPARE_TRANSACTIONS {
            io.scratch.http1.transactions.push(transaction);
        }
    }

    fn handle_failure(&mut self, error: Error, io: &mut Io<'_>) {
        let Some(transaction) = self.transaction.take() else { return };
        let exchange = transaction.exchange;
        io.events.push_back(Event::Closed(match &exchange {
            Some(exchange) if exchange.met_stale_connection(&error) => CloseReason::FoundDead,
            None if transaction.is_outrun => CloseReason::Outrun,
            _ => CloseReason::Failed,
        }));
        if let Some(exchange) = exchange {
            reset_unfinished_stream(&exchange, io.transport);
            io.events.push_back(Event::Ended(exchange.handle_failure(error)));
        }
    }

    /// A cancel or a timeout has ended the request. Its caller is told now, and the connection is
    /// kept if the response is cheap to drain.
    fn give_up(&mut self, error: Error, io: &mut Io<'_>) {
        let Some(transaction) = &mut self.transaction else { return };
        let Some(mut exchange) = transaction.exchange.take() else { return };
        let is_outrun = exchange.is_outrun();
        transaction.is_outrun = is_outrun;
        note_give_up(transaction.slot, &mut exchange, &error, io.events);
        let is_draining = transaction.start_draining(&exchange, io.config, Instant::now());
        reset_unfinished_stream(&exchange, io.transport);
        let ending = exchange.give_up(error);
        if is_draining {
            if is_outrun {
                io.events.push_back(Event::Lingers(transaction.slot.lease));
            }
            self.drive(io);
        } else {
            self.transaction = None;
            withdraw_upload(io.transport);
            let reason = if is_outrun { CloseReason::Outrun } else { CloseReason::Abandoned };
            io.events.push_back(Event::Closed(reason));
        }
        io.events.push_back(Event::Ended(ending));
    }
}

/// Call this before the close of a connection whose request was given up. The kernel may hold
/// megabytes of its body, and would go on to deliver the whole request.
fn withdraw_upload(transport: &Transport) {
    if transport.send_queue_length().is_ok_and(|queued| queued > MOST_SENT_AFTER_CLOSE) {
        transport.reset_on_close();
    }
}

/// Call this before a close that cuts `exchange` off. After an upgrade only a FIN marks the end of
/// what we send, so the server would take a part for the whole.
fn reset_unfinished_stream(exchange: &Exchange, transport: &Transport) {
    if exchange.is_switched() && !exchange.is_sent() {
        transport.reset_on_close();
    }
}

/// Looks at a connection on which nothing is expected. A TLS ticket or key update is fine, and a
/// byte of data is not: it would be taken for the next request's answer.
fn probe(
    transport: &mut Transport,
    buffer: &mut ReadBuffer,
    must_read: bool,
) -> Result<(), CloseReason> {
    for reads in 0..MOST_PROBE_READS {
        if !(transport.is_readable() || (must_read && reads == 0)) {
            return transport.flush().map(drop).map_err(|_| CloseReason::ClosedByPeer);
        }
        match transport.read(buffer) {
            Ok(Input::Bytes([])) => {}
            Ok(Input::Bytes(_)) => break,
            Ok(Input::End) | Err(_) => return Err(CloseReason::ClosedByPeer),
        }
    }
    Err(CloseReason::StrayBytes)
}

/// A first congestion window, which is on its way already.
const MOST_SENT_AFTER_CLOSE: usize = 16 * 1024;
/// More than this many buffers of TLS records without data is no ticket.
const MOST_PROBE_READS: usize = 4;
/// As many as can end in one turn.
const SPARE_TRANSACTIONS: usize = 256;
