//! HTTP/2 on one connection: many exchanges at once, each on a stream.
//!
//! `moorline_http2` keeps the protocol's state. This file follows the connection and ends its
//! streams. The work is in:
//!
//! - `stream`: one exchange's head, its upload, and what of its response has had to wait;
//! - `receive`: the socket's bytes and the codec's events;
//! - `send`: the one write of a turn, for all streams;
//! - `transit`: the progress of what has been written, and is still in the kernel;
//! - `errors`: what a stream's failure means to the caller, and to a resend.

mod errors;
mod receive;
mod send;
mod stream;
mod transit;

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::time::{Duration, Instant};

use moorline_http2::{self as http2, Connection, OpenError};
use moorline_pool::{CloseReason, IdleTerms};
use slab::Slab;

use self::receive::Occasion;
use self::send::Output;
use self::stream::Stream;
pub(super) use self::stream::remove_http1_fields;
use super::{Event, Io, Slot, note_duration, note_give_up};
use crate::config::Config;
use crate::exchange::{self, BlockingReads, Ending, Exchange};
use crate::message::{Error, ErrorKind};
use crate::policy::deadlines::earliest;
use crate::policy::replay::Disowned;

pub(crate) struct Http2 {
    connection: Connection,
    max_streams: u32,
    /// By the token of their id. A stream stays after the codec is done with it, until its recipient
    /// has taken everything.
    streams: Slab<Stream>,
    /// No stream's timeout is before this.
    streams_due: Option<Instant>,
    output: Output,
    /// What the server sent before the connection was open.
    early: Vec<u8>,
    standing: Standing,
    /// Whether the server has answered any request here.
    has_answered: bool,
    /// Whether any request has had the connection from the pool, and not from its dial.
    is_reused: bool,
    /// The pool has been told of a probe, and not yet of its answer.
    has_reported_probe: bool,
    /// When the last exchange ended, or the connection was opened.
    quiet_since: Instant,
    /// How long from then the connection may stay idle.
    idle_life: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Serving,
    /// The pool has been told to grant no more leases.
    Retired(CloseReason),
    /// The socket is of no more use. Whole responses may still wait for their recipients.
    Ended(CloseReason),
}

/// Memory that all HTTP/2 wires of a reactor share.
#[derive(Default)]
pub(super) struct Scratch {
    codec: http2::Scratch,
    spans: Vec<(Range<usize>, Range<usize>)>,
    /// The tables of connections that have gone idle.
    tables: Vec<Slab<Stream>>,
}

/// The part of an [`Io`] that a stream needs, which leaves the socket and its buffer free.
struct Turn<'a> {
    reads: &'a dyn BlockingReads,
    scratch: &'a mut exchange::Scratch,
    events: &'a mut VecDeque<Event>,
    now: Instant,
}

impl<'a> Turn<'a> {
    fn new(io: &'a mut Io<'_>, now: Instant) -> Self {
        Self { reads: io.reads, scratch: &mut io.scratch.exchange, events: io.events, now }
    }
}

impl Http2 {
    pub(super) fn new(
        early: Vec<u8>,
        assumed_stream_limit: u32,
        least_ping_interval: Option<Duration>,
        config: &Config,
        now: Instant,
    ) -> Self {
        let codec = http2::Config {
            assumed_stream_limit,
            keep_alive: config.ping_interval.map(|own| own.max(least_ping_interval.unwrap_or(own))),
            keep_alive_while_idle: config.pings_while_idle,
            ..http2::Config::default()
        };
        Self {
            connection: Connection::new(&codec, now),
            max_streams: config.max_streams,
            streams: Slab::new(),
            streams_due: None,
            output: Output::default(),
            early,
            standing: Standing::Serving,
            has_answered: false,
            is_reused: false,
            has_reported_probe: false,
            quiet_since: now,
            idle_life: config.idle_timeout,
        }
    }

    pub(super) fn capacity(&self) -> u32 {
        self.connection.stream_limit().min(self.max_streams)
    }

    pub(super) fn start(&mut self, slot: Slot, mut exchange: Exchange, io: &mut Io<'_>) {
        let now = exchange.last_activity();
        if self.streams.is_empty() {
            // A GOAWAY or a close may be waiting, which the request need not run into.
            self.receive(Occasion::Idle, io);
        }
        self.is_reused |= exchange.is_on_reused_connection();
        if self.streams.capacity() == 0 {
            self.streams = io.scratch.http2.tables.pop().unwrap_or_default();
        }
        let key = self.streams.vacant_key();
        match stream::open(&mut exchange, key, &mut self.connection, io) {
            Ok(id) => {
                let asks_to_close = exchange.asks_to_close();
                let stream = self.streams.vacant_entry().insert(Stream::new(slot, id, exchange));
                stream.follow_head(&mut self.connection, &mut self.output);
                let turn = &mut Turn::new(io, now);
                if asks_to_close {
                    self.retire(CloseReason::ClientDeclined, turn);
                }
                self.advance(key, turn);
                self.request_flush(turn);
            }
            Err(cause) => {
                io.events.push_back(Event::Returned(slot.lease));
                io.events.push_back(Event::Ended(match cause {
                    OpenError::HeadTooLarge { .. } => {
                        exchange.give_up(Error::new(ErrorKind::InvalidRequest, cause.to_string()))
                    }
                    OpenError::AtLimit | OpenError::Retired => {
                        let error = Error::new(ErrorKind::ConnectionClosed, cause.to_string());
                        exchange.handle_disowned(error, Disowned::Refused)
                    }
                }));
            }
        }
    }

    pub(super) fn drive(&mut self, io: &mut Io<'_>) {
        self.receive(if self.is_idle() { Occasion::Idle } else { Occasion::Routine }, io);
        self.request_flush(&mut Turn::new(io, self.quiet_since));
    }

    pub(super) fn drive_exchange(&mut self, number: u64, io: &mut Io<'_>) {
        let Some(key) = self.key_of(number) else { return };
        let turn = &mut Turn::new(io, Instant::now());
        self.streams[key].leave_queue(turn.now);
        self.advance(key, turn);
        self.request_flush(turn);
    }

    pub(super) fn handle_signals(&mut self, number: u64, io: &mut Io<'_>) {
        let Some(key) = self.key_of(number) else { return };
        let turn = &mut Turn::new(io, Instant::now());
        match self.streams[key].exchange.handle_signals(turn.now) {
            Ok(()) => self.advance(key, turn),
            Err(error) => self.give_up(key, error, turn),
        }
        self.request_flush(turn);
    }

    pub(super) fn handle_timeout(&mut self, now: Instant, io: &mut Io<'_>) {
        self.look_at_send_queue(io.transport, now);
        if self.streams_due.take_if(|due| *due <= now).is_some() {
            for key in 0..self.streams.capacity() {
                self.check_timeout(key, &mut Turn::new(io, now));
            }
        }
        self.connection.handle_timeout(now);
        self.handle_events(Occasion::Routine, None, now, io);
        self.request_flush(&mut Turn::new(io, now));
    }

    pub(super) fn next_timeout(&self) -> Option<Instant> {
        let of_connection = earliest(self.connection.next_timeout(), self.next_look_for_probe());
        earliest(self.streams_due, of_connection)
    }

    /// A connection that is going away lives on for the exchanges that it has.
    pub(super) fn check_alive(&self) -> Result<(), CloseReason> {
        match self.standing {
            Standing::Retired(reason) | Standing::Ended(reason) if self.is_idle() => Err(reason),
            _ => Ok(()),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.streams.is_empty()
    }

    pub(super) fn idle_terms(&self) -> IdleTerms {
        IdleTerms { life: self.idle_life, nearly_spent: false }
    }

    pub(super) fn quiet_since(&self) -> Instant {
        self.quiet_since
    }

    pub(super) fn exchange(&mut self, number: u64) -> Option<&mut Exchange> {
        let key = self.key_of(number)?;
        Some(&mut self.streams[key].exchange)
    }

    pub(super) fn into_exchanges(self) -> Vec<Exchange> {
        self.streams.into_iter().map(|(_, stream)| stream.into_parts().1).collect()
    }

    /// A search, since signals are rare and streams are at most [`MOST_STREAMS`](crate::config::MOST_STREAMS).
    fn key_of(&self, number: u64) -> Option<usize> {
        self.streams.iter().find(|(_, stream)| stream.slot.number == number).map(|(key, _)| key)
    }

    /// Lets a stream do what it can, and ends it if it is over.
    fn advance(&mut self, key: usize, turn: &mut Turn<'_>) {
        let stream = &mut self.streams[key];
        match stream.advance(&mut self.connection, &mut self.output, turn) {
            Err(error) => self.fail(key, error, turn),
            Ok(()) if stream.is_done() => self.finish(key, turn),
            Ok(()) if stream.exchange.is_unwanted() => self.give_up(key, Error::cancelled(), turn),
            Ok(()) => {
                self.streams_due = earliest(self.streams_due, stream.next_timeout(&self.output))
            }
        }
    }

    fn check_timeout(&mut self, key: usize, turn: &mut Turn<'_>) {
        let Some(stream) = self.streams.get_mut(key) else { return };
        note_duration(stream.slot, &mut stream.exchange, turn.now, turn.events);
        let is_in_transit = self.output.transit.holds(stream);
        match stream.next_timeout(&self.output) {
            Some(due) if due <= turn.now => {
                match stream.exchange.handle_timeout(is_in_transit, turn.now) {
                    Ok(()) if stream.is_superseded() => self.finish(key, turn),
                    Ok(()) => self.advance(key, turn),
                    Err(error) => self.give_up(key, error, turn),
                }
            }
            later => self.streams_due = earliest(self.streams_due, later),
        }
    }

    fn finish(&mut self, key: usize, turn: &mut Turn<'_>) {
        let (slot, exchange) = self.remove(key, turn.now);
        let released = Event::Released(slot.lease, self.idle_terms(), turn.now);
        self.report_end(released, exchange.finish(), turn);
    }

    fn fail(&mut self, key: usize, error: Error, turn: &mut Turn<'_>) {
        let (slot, exchange) = self.remove(key, turn.now);
        self.report_end(Event::Returned(slot.lease), exchange.handle_failure(error), turn);
    }

    fn give_up(&mut self, key: usize, error: Error, turn: &mut Turn<'_>) {
        let (slot, mut exchange) = self.remove(key, turn.now);
        if self.connection.is_probing() {
            self.has_reported_probe = true;
            turn.events.push_back(Event::Probed(slot.lease));
        }
        note_give_up(slot, &mut exchange, &error, turn.events);
        self.report_end(Event::Returned(slot.lease), exchange.give_up(error), turn);
    }

    /// Takes a stream out, and resets it if the server may still be at work on it.
    #[inline(always)]
    fn remove(&mut self, key: usize, now: Instant) -> (Slot, Exchange) {
        self.quiet_since = now;
        self.streams[key].close(&mut self.connection, now);
        let Stream { slot, exchange, .. } = self.streams.remove(key);
        if self.streams.is_empty() {
            self.streams_due = None;
        }
        (slot, exchange)
    }

    fn report_end(&mut self, end_of_lease: Event, ending: Ending, turn: &mut Turn<'_>) {
        turn.events.push_back(match self.standing {
            Standing::Ended(reason) if self.streams.is_empty() => Event::Closed(reason),
            _ => end_of_lease,
        });
        turn.events.push_back(Event::Ended(ending));
    }

    fn retire(&mut self, reason: CloseReason, turn: &mut Turn<'_>) {
        if self.standing == Standing::Serving {
            self.standing = Standing::Retired(reason);
            // Leases that have ended in the same read would be granted again, and their requests
            // would come back ahead of older ones.
            turn.events.push_front(Event::Retired(reason));
        }
    }

    /// An idle connection holds no table.
    fn return_table_if_idle(&mut self, scratch: &mut Scratch) {
        if self.streams.is_empty() && self.streams.capacity() > 0 {
            let table = mem::take(&mut self.streams);
            if scratch.tables.len() < SPARE_TABLES {
                scratch.tables.push(table);
            }
        }
    }
}

const SPARE_TABLES: usize = 16;
