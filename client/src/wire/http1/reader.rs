//! From a connection's bytes to the parts of a response, which go to its exchange or are drained.

use std::mem;
use std::time::Instant;

use bytes::Bytes;
use http::Method;
use moorline_http1::{self as http1, Decoder, Event, NoReuse, RequestKind};
use moorline_pool::CloseReason;

use super::head;
use super::keep_alive::{self, Terms};
use crate::config::Config;
use crate::exchange::{self, Exchange, Interest};
use crate::message::{Delivery, Error, ErrorKind};
use crate::policy::deadlines::earliest;
use crate::wire::{Scratch, chosen_idle_life};

pub(super) struct Reader {
    decoder: Decoder,
    mode: Mode,
    /// Bytes that were read and not decoded, as the exchange had to wait or the response had ended.
    undecoded: Bytes,
    /// Whether the connection can be kept, once the head has said so.
    terms: Option<Result<Terms, CloseReason>>,
}

#[derive(Clone, Copy)]
enum Mode {
    Deliver,
    /// Nobody wants the body, but reading it keeps the connection.
    Drain {
        until: Option<Instant>,
        /// How many more bytes of body that is worth.
        allowance: u64,
    },
    /// Draining has been given up.
    Stopped,
}

/// What goes with some input.
pub(super) struct Feed<'a> {
    pub(super) exchange: Option<&'a mut Exchange>,
    pub(super) config: &'a Config,
    /// The server has closed the connection behind this input.
    pub(super) is_ending: bool,
    pub(super) now: Instant,
}

impl Reader {
    pub(super) fn new(method: &Method) -> Self {
        let kind = match *method {
            Method::HEAD => RequestKind::Head,
            Method::CONNECT => RequestKind::Connect,
            _ => RequestKind::Other,
        };
        Self {
            decoder: Decoder::new(kind),
            mode: Mode::Deliver,
            undecoded: Bytes::new(),
            terms: None,
        }
    }

    /// What the exchange wants or, if the response is not for one, what the drain does.
    pub(super) fn interest(&self, exchange: Option<&Exchange>) -> Interest {
        match (self.mode, exchange) {
            (Mode::Deliver, Some(exchange)) => exchange.interest(),
            (Mode::Drain { .. }, _) if !self.decoder.is_complete() => Interest::Wants,
            _ => Interest::Complete,
        }
    }

    /// Takes new input, or with none goes on with what is undecoded.
    pub(super) fn feed(
        &mut self,
        input: &[u8],
        feed: &mut Feed<'_>,
        scratch: &mut Scratch,
    ) -> Result<(), Error> {
        if input.is_empty() {
            let undecoded = mem::take(&mut self.undecoded);
            let left = self.decode(&undecoded, feed, scratch)?;
            self.undecoded = undecoded.slice(undecoded.len() - left..);
        } else if let left @ 1.. = self.decode(input, feed, scratch)? {
            self.undecoded = Bytes::copy_from_slice(&input[input.len() - left..]);
        }
        Ok(())
    }

    /// Takes new input of which a streamed body may keep a part, and so save a copy.
    pub(super) fn feed_lent(
        &mut self,
        input: Bytes,
        feed: &mut Feed<'_>,
        scratch: &mut Scratch,
    ) -> Result<(), Error> {
        scratch.exchange.buffers.lent_input = Some(input.clone());
        let result = self.feed(&input, feed, scratch);
        scratch.exchange.buffers.lent_input = None;
        result
    }

    /// The stream has ended cleanly, and nothing is left to decode.
    pub(super) fn handle_eof(
        &mut self,
        exchange: Option<&mut Exchange>,
        now: Instant,
    ) -> Result<(), Error> {
        if exchange.as_ref().is_some_and(|it| it.delivery() < Delivery::ResponseBegun) {
            let message = "the server closed the connection without a response";
            return Err(Error::new(ErrorKind::ConnectionClosed, message));
        }
        self.decoder.handle_eof().map_err(invalid_response)?;
        if let Some(exchange) = exchange {
            exchange.handle_activity(now);
            exchange.handle_end();
        }
        Ok(())
    }

    pub(super) fn has_undecoded(&self) -> bool {
        !self.undecoded.is_empty()
    }

    pub(super) fn ends_with_connection(&self) -> bool {
        self.decoder.awaits_close()
    }

    /// Whether the response says that the server will close the connection.
    pub(super) fn is_closed_by_server(&self) -> bool {
        matches!(self.terms, Some(Err(CloseReason::ServerDeclined)))
    }

    /// How many bytes of body are still to come, if that is known.
    pub(super) fn remaining(&self) -> Option<u64> {
        self.decoder.remaining()
    }

    pub(super) fn start_draining(&mut self, config: &Config, now: Instant) {
        self.drain_within(now.checked_add(config.drain_timeout), config.drain_limit);
    }

    pub(super) fn drain_within(&mut self, until: Option<Instant>, allowance: u64) {
        self.mode = Mode::Drain { until, allowance };
        self.stop_if_hopeless();
    }

    pub(super) fn discard_if_superseded(
        &mut self,
        exchange: Option<&Exchange>,
        config: &Config,
        now: Instant,
    ) {
        let Some(exchange) = exchange.filter(|it| it.interest() == Interest::Discards) else {
            return;
        };
        if exchange.calls_for_replay() {
            self.terms = Some(Err(CloseReason::FoundDead));
        }
        self.start_draining(config, now);
    }

    /// Lets a drain last until `end` at most.
    pub(super) fn shorten_drain(&mut self, end: Option<Instant>) {
        if let Mode::Drain { until, .. } = &mut self.mode {
            *until = earliest(*until, end);
        }
    }

    /// Whether a drain has ended, well or not.
    pub(super) fn is_drained(&self) -> bool {
        match self.mode {
            Mode::Deliver => false,
            Mode::Drain { .. } => self.decoder.is_complete(),
            Mode::Stopped => true,
        }
    }

    pub(super) fn drain_deadline(&self) -> Option<Instant> {
        match self.mode {
            Mode::Drain { until, .. } => until,
            Mode::Deliver | Mode::Stopped => None,
        }
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        if self.drain_deadline().is_some_and(|until| until <= now) {
            self.mode = Mode::Stopped;
        }
    }

    pub(super) fn verdict(&self) -> Result<Terms, CloseReason> {
        match self.terms {
            Some(Err(reason)) => Err(reason),
            Some(_) if !self.decoder.is_complete() => Err(CloseReason::Abandoned),
            Some(_) if self.has_undecoded() => Err(CloseReason::StrayBytes),
            Some(terms) => terms,
            None => Err(CloseReason::Abandoned),
        }
    }

    /// Returns how much of `input` is left.
    fn decode(
        &mut self,
        mut input: &[u8],
        feed: &mut Feed<'_>,
        scratch: &mut Scratch,
    ) -> Result<usize, Error> {
        loop {
            match (self.interest(feed.exchange.as_deref()), &mut feed.exchange) {
                (Interest::Wants, _) if !input.is_empty() => {}
                (Interest::Decompresses, Some(exchange)) => {
                    exchange.decompress(&mut scratch.exchange)?;
                    continue;
                }
                _ => return Ok(input.len()),
            }
            if let Some(queue) = scratch.exchange.budget.queue_for_framing() {
                // A drain has no place in a queue. It goes on in the next turn.
                if let Some(exchange) = self.addressee(feed) {
                    exchange.set_queue(Some(queue));
                }
                return Ok(input.len());
            }
            let (used, event) = self
                .decoder
                .decode(input, &mut scratch.http1.decoder)
                .map_err(|error| invalid_input(error, input))?;
            input = &input[used..];
            let payload = if let Event::Data(data) = event { data.len() } else { 0 };
            scratch.exchange.budget.charge_framing(used - payload);
            self.handle_event(event, feed, &mut scratch.exchange)?;
            if self.decoder.is_complete()
                && let Some(exchange) = self.addressee(feed)
            {
                exchange.handle_end();
            }
        }
    }

    fn handle_event(
        &mut self,
        event: Event<'_>,
        feed: &mut Feed<'_>,
        scratch: &mut exchange::Scratch,
    ) -> Result<(), Error> {
        match (event, self.addressee(feed)) {
            (Event::Head(head), _) => self.handle_head(&head, feed, scratch)?,
            (Event::Interim(head), Some(exchange)) => {
                exchange.handle_interim(&head::neutral_interim(&head))?
            }
            (Event::Data(data), Some(exchange)) => exchange.handle_data(data, scratch)?,
            (Event::Data(data), None) => self.discard(data.len() as u64),
            (Event::Trailers(fields), Some(exchange)) => {
                exchange.handle_trailers(head::neutral_fields(fields), scratch)?
            }
            (Event::Interim(_) | Event::Trailers(_), None) | (Event::NeedMore | Event::End, _) => {}
        }
        Ok(())
    }

    fn handle_head(
        &mut self,
        received: &http1::Head<'_>,
        feed: &mut Feed<'_>,
        scratch: &mut exchange::Scratch,
    ) -> Result<(), Error> {
        let head = head::neutral(received);
        self.terms = Some(match received.reuse {
            Ok(offered) => {
                let chosen = chosen_idle_life(&head, feed.config)?;
                keep_alive::terms(offered, chosen, feed.config.idle_timeout)
            }
            Err(verdict) => {
                log::debug!("a connection cannot be reused: {verdict}");
                Err(keep_alive::close_reason(verdict))
            }
        });
        let Some(exchange) = &mut feed.exchange else {
            self.stop_if_hopeless();
            return Ok(());
        };
        let says_close = matches!(
            received.reuse,
            Err(NoReuse::ConnectionClose | NoReuse::Http10 | NoReuse::BodyUntilClose)
        );
        exchange.handle_head(&head, says_close || feed.is_ending, scratch, feed.now)?;
        if exchange.is_switched() {
            self.decoder.pass_through();
        }
        self.discard_if_superseded(Some(exchange), feed.config, feed.now);
        Ok(())
    }

    /// The exchange, if the response is for it.
    fn addressee<'a>(&self, feed: &'a mut Feed<'_>) -> Option<&'a mut Exchange> {
        feed.exchange.as_deref_mut().filter(|_| matches!(self.mode, Mode::Deliver))
    }

    fn discard(&mut self, bytes: u64) {
        if let Mode::Drain { until, allowance } = self.mode {
            let left = allowance.checked_sub(bytes);
            self.mode = left.map_or(Mode::Stopped, |allowance| Mode::Drain { until, allowance });
        }
    }

    /// Draining is for the connection's sake, so it ends when that is lost anyway.
    fn stop_if_hopeless(&mut self) {
        let Mode::Drain { allowance, .. } = self.mode else { return };
        let is_too_long = self.remaining().is_some_and(|remaining| remaining > allowance);
        if is_too_long || matches!(self.terms, Some(Err(_))) {
            self.mode = Mode::Stopped;
        }
    }
}

fn invalid_input(error: http1::Error, input: &[u8]) -> Error {
    if let (http1::Error::NotHttp, Some(error)) = (&error, Error::if_http2_greeting(input)) {
        return error;
    }
    invalid_response(error)
}

fn invalid_response(error: http1::Error) -> Error {
    use http1::Error::{NotHttp, TruncatedBody, TruncatedHead};
    let kind = match error {
        TruncatedHead | TruncatedBody => ErrorKind::ConnectionClosed,
        _ => ErrorKind::Protocol,
    };
    let cure = match error {
        NotHttp => "; check the port, and that the URL has `https://` if the port speaks TLS",
        _ => "",
    };
    Error::new(kind, format!("{error}{cure}")).with_source(error)
}
