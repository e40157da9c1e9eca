//! The reading half of an exchange: from bytes to the recipient's calls.

use std::mem;
use std::time::{Duration, Instant};

use bytes::Bytes;
use moorline_http1::{Decoder, Event, Fields, Head, NoReuse, RequestKind};
use moorline_pool::CloseReason;

use super::budget::Line;
use super::decompress::{Decompressor, Windows};
use super::follow_up::{Circumstances, FollowUp};
use super::outgoing::Outgoing;
use super::request::Request;
use super::spares::Spares;
use super::tools::Tools;
use crate::config::Config;
use crate::message::body_fields::is_about_coded_bytes;
use crate::message::{Decompressed, Error, Payload, Phase, ResponseHead, header_map};
use crate::policy::keep_alive;

pub(super) struct Incoming {
    decoder: Decoder,
    mode: Mode,
    /// How many more bytes of body may be delivered or drained.
    allowance: u64,
    decompressor: Option<Box<Decompressor>>,
    /// Bytes that were read and not decoded, as it had to wait or the response had ended.
    backlog: Bytes,
    /// Where it waits for the reactor to let it decode more.
    line: Option<Line>,
    had_interim: bool,
    /// Known from the head on.
    terms: Option<Result<Terms, CloseReason>>,
}

#[derive(Clone, Copy)]
enum Mode {
    Deliver,
    Paused,
    /// Nobody wants the body, but reading it keeps the connection.
    Drain {
        until: Option<Instant>,
    },
    GaveUp,
}

/// The terms on which a response lets its connection be kept.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) idle_life: Duration,
    pub(super) max_uses: Option<u64>,
}

pub(super) struct Feed<'a> {
    pub(super) request: Option<&'a mut Request>,
    pub(super) outgoing: &'a mut Outgoing,
    pub(super) config: &'a Config,
    pub(super) now: Instant,
    /// The server has closed the connection behind this input.
    pub(super) is_ending: bool,
}

impl Incoming {
    #[inline]
    pub(super) fn new(kind: RequestKind, max_body_size: u64) -> Self {
        Self {
            decoder: Decoder::new(kind),
            mode: Mode::Deliver,
            allowance: max_body_size,
            decompressor: None,
            backlog: Bytes::new(),
            line: None,
            had_interim: false,
            terms: None,
        }
    }

    /// Takes new input, or with none goes on with the backlog.
    #[inline]
    pub(super) fn feed(
        &mut self,
        input: &[u8],
        feed: Feed<'_>,
        tools: &mut Tools,
    ) -> Result<(), Error> {
        if input.is_empty() {
            let backlog = mem::take(&mut self.backlog);
            let left = self.decode(&backlog, feed, tools)?;
            self.backlog = backlog.slice(backlog.len() - left..);
        } else if let left @ 1.. = self.decode(input, feed, tools)? {
            self.backlog = Bytes::copy_from_slice(&input[input.len() - left..]);
        }
        Ok(())
    }

    /// The stream has ended cleanly, and there is no backlog.
    pub(super) fn handle_end(&mut self) -> Result<(), Error> {
        self.decoder.handle_eof().map_err(Error::from_response)?;
        self.decompressor.take().map_or(Ok(()), |decompressor| decompressor.finish())
    }

    #[inline]
    pub(super) fn is_finished(&self) -> bool {
        match self.mode {
            Mode::GaveUp => true,
            _ => self.decoder.is_complete() && self.decompressor.is_none(),
        }
    }

    #[inline]
    pub(super) fn is_finished_and_closing(&self) -> bool {
        self.is_finished() && matches!(self.terms, Some(Err(CloseReason::ServerDeclined)))
    }

    pub(super) fn ends_with_connection(&self) -> bool {
        self.decoder.awaits_close()
    }

    #[inline]
    pub(super) fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
            || (self.decompressor.as_ref())
                .is_some_and(|decompressor| decompressor.has_work() || self.decoder.is_complete())
    }

    #[inline]
    pub(super) fn is_paused(&self) -> bool {
        matches!(self.mode, Mode::Paused)
    }

    /// Returns whether it was paused.
    pub(super) fn resume(&mut self) -> bool {
        let was_paused = self.is_paused();
        if was_paused {
            self.mode = Mode::Deliver;
        }
        was_paused
    }

    #[inline]
    pub(super) fn line(&self) -> Option<Line> {
        self.line
    }

    pub(super) fn leave_line(&mut self) {
        self.line = None;
    }

    /// Moves from the line for windows to the heavy one, if there is memory. Returns whether it did.
    pub(super) fn reserve_window(&mut self, windows: &Windows) -> bool {
        let decompressor = self.decompressor.as_mut().expect("only a decompressor needs a window");
        let Some(room) = windows.reserve(decompressor.missing_room()) else { return false };
        decompressor.add_room(room);
        self.line = Some(Line::Heavy);
        true
    }

    pub(super) fn remaining(&self) -> Option<u64> {
        self.decoder.remaining()
    }

    pub(super) fn start_draining(&mut self, config: &Config, now: Instant) {
        self.mode = Mode::Drain { until: now.checked_add(config.drain_timeout) };
        (self.allowance, self.decompressor) = (config.drain_limit, None);
        self.leave_line();
        self.give_up_if_hopeless();
    }

    pub(super) fn stop_draining(&mut self) {
        self.mode = Mode::GaveUp;
    }

    #[inline]
    pub(super) fn is_draining(&self) -> bool {
        matches!(self.mode, Mode::Drain { .. } | Mode::GaveUp)
    }

    pub(super) fn drain_deadline(&self) -> Option<Instant> {
        match self.mode {
            Mode::Drain { until } => until,
            _ => None,
        }
    }

    #[inline]
    pub(super) fn verdict(&self) -> Result<Terms, CloseReason> {
        match self.terms {
            Some(Err(reason)) => Err(reason),
            Some(_) if !self.decoder.is_complete() => Err(CloseReason::Abandoned),
            Some(_) if !self.backlog.is_empty() => Err(CloseReason::StrayBytes),
            Some(terms) => terms,
            None => Err(CloseReason::Abandoned),
        }
    }

    /// Returns how much of `input` is left.
    #[inline]
    fn decode(
        &mut self,
        mut input: &[u8],
        mut feed: Feed<'_>,
        tools: &mut Tools,
    ) -> Result<usize, Error> {
        while !self.is_finished() && !self.is_paused() && self.line.is_none() {
            if let Some(decompressor) = &self.decompressor {
                if decompressor.has_work() {
                    self.decompress(&mut feed, tools)?;
                    continue;
                } else if self.decoder.is_complete() {
                    self.handle_end()?;
                    break;
                }
            }
            if let Some(line) = tools.budget.line_for_framing().filter(|_| !input.is_empty()) {
                self.line = Some(line);
                break;
            }
            let (used, event) =
                self.decoder.decode(input, &mut tools.scratch).map_err(Error::from_response)?;
            input = &input[used..];
            let payload = if let Event::Data(data) = event { data.len() } else { 0 };
            tools.budget.charge_framing(used - payload);
            match event {
                Event::NeedMore => break,
                Event::Head(head) => self.take_head(&head, &mut feed, &mut tools.spares)?,
                Event::Data(data) => match &mut self.decompressor {
                    Some(decompressor) => decompressor.push(data),
                    None => self.deliver(data, &mut feed)?,
                },
                Event::Interim(status) => {
                    self.had_interim = true;
                    if status == 100 {
                        feed.outgoing.proceed();
                    }
                }
                Event::Trailers(fields) => self.take_trailers(fields, &mut feed)?,
                Event::End => {}
            }
        }
        Ok(input.len())
    }

    /// Does one step of decompression, or joins the line in which it must wait for that.
    fn decompress(&mut self, feed: &mut Feed<'_>, tools: &mut Tools) -> Result<(), Error> {
        let Some(decompressor) = &mut self.decompressor else { return Ok(()) };
        self.line = match decompressor.missing_room() {
            0 => tools.budget.line_for_step(decompressor.has_large_window()),
            _ => Some(Line::Window),
        };
        if self.line.is_some() {
            return Ok(());
        }
        let start = Instant::now();
        let data = decompressor.step(&mut tools.decompressed)?;
        tools.budget.charge_step(start.elapsed(), data.len());
        self.deliver(data, feed)?;
        if self.is_paused()
            && tools.windows.are_crowded()
            && let Some(decompressor) = &mut self.decompressor
        {
            decompressor.release_window();
        }
        Ok(())
    }

    #[inline]
    fn take_head(
        &mut self,
        wire: &Head<'_>,
        feed: &mut Feed<'_>,
        spares: &mut Spares,
    ) -> Result<(), Error> {
        self.terms = Some(terms(&ResponseHead { wire, decompressed: None }, feed.config));
        let says_close = matches!(
            wire.reuse,
            Err(NoReuse::ConnectionClose | NoReuse::Http10 | NoReuse::BodyUntilClose)
        );
        let circumstances = Circumstances {
            expected_continue: feed.outgoing.asked().wait_for_continue,
            body_was_held_back: feed.outgoing.waits_for_continue(),
            had_interim: self.had_interim,
            is_closing: says_close || feed.is_ending,
        };
        feed.outgoing.handle_response(wire.status);
        let Some(request) = &mut feed.request else {
            self.give_up_if_hopeless();
            return Ok(());
        };
        let trace = &mut request.ticket.trace;
        if trace.phase() != Phase::Body {
            trace.enter(Phase::Body, feed.now);
        }
        trace.status = Some(wire.status);

        if let Some(follow_up) = FollowUp::after(wire, request, circumstances)? {
            if let FollowUp::Replay = follow_up {
                self.terms = Some(Err(CloseReason::FoundDead));
            }
            request.follow_up = Some(follow_up);
            self.start_draining(feed.config, feed.now);
            return Ok(());
        }
        let (options, trace) = (&request.ticket.options, &mut request.ticket.trace);
        // For the record that a streamed response gets now. The end of the exchange settles it.
        trace.info.upload_cut = feed.outgoing.is_cut();
        if trace.info.upload_cut {
            // Lets go of whoever feeds it, who may be the one to read the response next.
            request.message.body = Payload::default();
        }
        if options.decompress && !self.decoder.is_complete() {
            self.decompressor = Decompressor::for_response(wire, &feed.outgoing.asked().accepted)?;
        }
        trace.info.decompressed = self.decompressor.is_some();
        let decompressed = trace.info.decompressed.then(|| Decompressed::new(wire));
        let head = ResponseHead { wire, decompressed: decompressed.as_ref() };
        if head.body_length().is_some_and(|length| length > self.allowance) {
            return Err(Error::body_too_large(request.max_body_size));
        }
        if !request.deliver_head(&head, feed.outgoing.is_active(), spares, feed.now)? {
            self.mode = Mode::Paused;
        }
        Ok(())
    }

    fn take_trailers(&self, fields: Fields<'_>, feed: &mut Feed<'_>) -> Result<(), Error> {
        let Some(request) = feed.request.as_mut().filter(|_| !self.is_draining()) else {
            return Ok(());
        };
        let is_decompressed = self.decompressor.is_some();
        let kept = fields.iter().filter(|field| !(is_decompressed && is_about_coded_bytes(field)));
        let trailers = header_map(kept, &Bytes::copy_from_slice(fields.bytes()))?;
        request.trailers = (!trailers.is_empty()).then(|| Box::new(trailers));
        Ok(())
    }

    #[inline]
    fn deliver(&mut self, data: &[u8], feed: &mut Feed<'_>) -> Result<(), Error> {
        let left = self.allowance.checked_sub(data.len() as u64);
        self.allowance = left.unwrap_or(0);
        match (feed.request.as_mut().filter(|_| !self.is_draining()), left) {
            (Some(request), None) => return Err(Error::body_too_large(request.max_body_size)),
            (Some(request), Some(_)) if !data.is_empty() => {
                self.mode = if request.deliver_data(data) { Mode::Deliver } else { Mode::Paused };
            }
            (None, None) => self.mode = Mode::GaveUp,
            _ => {}
        }
        Ok(())
    }

    /// Draining is for the connection's sake, so it ends when that is lost anyway.
    fn give_up_if_hopeless(&mut self) {
        let is_too_long = self.remaining().is_some_and(|remaining| remaining > self.allowance);
        if is_too_long || matches!(self.terms, Some(Err(_))) {
            self.mode = Mode::GaveUp;
        }
    }
}

#[inline]
fn terms(head: &ResponseHead<'_>, config: &Config) -> Result<Terms, CloseReason> {
    let offered = head.wire.reuse.map_err(|verdict| {
        log::debug!("a connection cannot be reused: {verdict}");
        keep_alive::close_reason(verdict)
    })?;
    let chosen = config.keep_alive.as_ref().and_then(|strategy| strategy(head));
    match chosen.unwrap_or_else(|| keep_alive::idle_life(offered, config.idle_timeout)) {
        Duration::ZERO => Err(CloseReason::ClientDeclined),
        idle_life => Ok(Terms { idle_life, max_uses: offered.max }),
    }
}
