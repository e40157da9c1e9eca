//! What the server's frames do to a connection.

use std::borrow::Cow;
use std::time::Instant;

use super::{Connection, State};
use crate::fields::Section;
use crate::frame::{Control, Data, Frame};
use crate::hpack::FIELD_OVERHEAD;
use crate::response::{Accepted, Response};
use crate::settings::Settings;
use crate::stream::Upload;
use crate::{
    ConnectionError, ErrorCode, Event, GoAway, MAX_REFUSALS, Reach, Received, Remaining, Retire,
    Scratch, StreamError, StreamId, Violation,
};

/// A [`Received`] that does not borrow the scratch yet, so that a loop can return it.
struct Arrival<'i> {
    stream: StreamId,
    part: Accepted<'i>,
    remaining: Remaining,
}

impl Connection {
    /// Takes bytes off `input` up to the next part of a response, and returns that part.
    ///
    /// Call it until it returns `None`, which means that all of `input` is used. Faults are
    /// reported by [`poll_event`](Self::poll_event).
    #[inline]
    pub fn handle_input<'a, 'i: 'a>(
        &mut self,
        input: &mut &'i [u8],
        scratch: &'a mut Scratch,
        now: Instant,
    ) -> Option<Received<'a>> {
        if !input.is_empty() && self.state != State::Closed {
            self.probe.handle_input(self.streams.next_number(), now);
            match self.next_arrival(input, scratch, now) {
                Ok(Some(Arrival { stream, part, remaining })) => {
                    let part = part.with_fields(&scratch.section);
                    return Some(Received { stream, part, remaining });
                }
                Ok(None) => {}
                Err(error) => self.end(error),
            }
        }
        *input = &[];
        self.return_memory_if_idle(scratch);
        None
    }

    /// The caller is done with `bytes` of the stream's [`Data`](crate::Part::Data), so the server
    /// may send as many more.
    #[inline]
    pub fn release_capacity(&mut self, stream: StreamId, bytes: usize) {
        if let Some(open) = self.streams.get(stream.number)
            && !open.response.is_whole()
            && let Some(increment) = open.receive_window.release(bytes)
        {
            self.output.window_update(stream.number, increment);
        }
    }

    fn next_arrival<'i>(
        &mut self,
        input: &mut &'i [u8],
        scratch: &mut Scratch,
        now: Instant,
    ) -> Result<Option<Arrival<'i>>, ConnectionError> {
        while let Some(frame) = self.reader.read(input, &mut scratch.buffers)? {
            let arrival = match frame {
                Frame::Data(data) => self.handle_data(data, now)?,
                Frame::Block { stream, block, ends_stream } => {
                    // Even the block of a stream that is over changes the table.
                    let decoded = self.decoder.decode_into(&block, &mut scratch.section);
                    if let Cow::Owned(buffer) = block {
                        scratch.buffers.put(buffer);
                    }
                    decoded.map_err(ConnectionError::Compression)?;
                    self.handle_section(stream, &mut scratch.section, ends_stream, now)?
                }
                Frame::Control(control) => {
                    self.output.borrow_memory(&mut scratch.buffers);
                    self.handle_control(control, now)?;
                    None
                }
            };
            if arrival.is_some() {
                return Ok(arrival);
            }
        }
        Ok(None)
    }

    #[inline]
    fn handle_data<'i>(
        &mut self,
        data: Data<'i>,
        now: Instant,
    ) -> Result<Option<Arrival<'i>>, ConnectionError> {
        let stream = self.streams.addressed(data.stream)?;
        if let Some(sizes) = data.start {
            self.probe.handle_headers_or_data();
            // The connection's credit returns at once, whatever has become of the stream.
            self.receive_window.receive(sizes.payload)?;
            if let Some(increment) = self.receive_window.release(sizes.payload as usize) {
                self.output.answer_data(increment)?;
            }
            if sizes.content > 0 || (data.ends_stream && stream.is_some()) {
                self.futile_frames.handle_progress();
            } else {
                self.futile_frames.add(1, now)?;
            }
        }
        let Some(stream) = stream else { return Ok(None) };

        if let Some(sizes) = data.start {
            let counted = stream.receive_window.receive(sizes.payload).map_err(StreamError::from);
            let checked =
                counted.and_then(|()| stream.response.handle_body(sizes.content, data.ends_stream));
            if let Err(error) = checked {
                self.fail_stream(data.stream, error, data.ends_stream, now);
                return Ok(None);
            }
            // The caller never sees the padding, and so cannot release it.
            let padding = (sizes.payload - sizes.content) as usize;
            if !data.ends_stream
                && let Some(increment) = stream.receive_window.release(padding)
            {
                self.output.window_update(data.stream, increment);
            }
        }
        if data.ends_stream && data.is_last_piece {
            stream.response = Response::Whole;
        } else if data.bytes.is_empty() {
            return Ok(None);
        }
        let (stream, remaining) = (stream.id, stream.remaining());
        Ok(Some(self.arrive(stream, Accepted::Data(data.bytes), remaining)))
    }

    #[inline]
    fn handle_section(
        &mut self,
        number: u32,
        section: &mut Section,
        ends_stream: bool,
        now: Instant,
    ) -> Result<Option<Arrival<'static>>, ConnectionError> {
        self.probe.handle_headers_or_data();
        let Some(stream) = self.streams.addressed(number)? else {
            let decoded_size = section.bytes.len() + section.spans.len() * FIELD_OVERHEAD;
            self.late_blocks.add(1 + decoded_size / 1024, now)?;
            return Ok(None);
        };
        self.futile_frames.handle_progress();
        match stream.response.handle_section(section, ends_stream) {
            Ok(part) => {
                if ends_stream {
                    stream.response = Response::Whole;
                }
                let (stream, remaining) = (stream.id, stream.remaining());
                Ok(Some(self.arrive(stream, part, remaining)))
            }
            Err(error) => {
                self.fail_stream(number, error, ends_stream, now);
                Ok(None)
            }
        }
    }

    #[inline]
    fn arrive<'i>(
        &mut self,
        stream: StreamId,
        part: Accepted<'i>,
        remaining: Remaining,
    ) -> Arrival<'i> {
        if remaining == Remaining::Nothing {
            self.streams.remove(stream.number);
        }
        Arrival { stream, part, remaining }
    }

    fn handle_control(&mut self, control: Control, now: Instant) -> Result<(), ConnectionError> {
        self.futile_frames.add(1, now)?;
        match control {
            Control::Reset { stream, code } => self.handle_reset(stream, code)?,
            Control::Settings(settings) => self.handle_settings(settings)?,
            Control::Ping(payload) => self.output.answer_ping(payload)?,
            Control::GoAway { last_stream, notice } => self.handle_go_away(last_stream, notice),
            Control::WindowUpdate { stream: 0, increment } => self.send_window.grant(increment)?,
            Control::WindowUpdate { stream, increment } => {
                self.handle_grant(stream, increment, now)?
            }
            Control::Ignored => {}
        }
        Ok(())
    }

    fn handle_reset(&mut self, number: u32, code: ErrorCode) -> Result<(), Violation> {
        self.streams.addressed(number)?;
        let Some(stream) = self.streams.remove(number) else {
            self.resets.withdraw(number);
            return Ok(());
        };
        self.futile_frames.handle_progress();
        let mut reach = Reach::MaybeProcessed;
        if code == ErrorCode::HTTP_1_1_REQUIRED {
            self.retire(Retire::Http1Required);
        } else if code == ErrorCode::REFUSED_STREAM {
            reach = Reach::Unprocessed;
            self.server.refusals += 1;
            if self.server.refusals == MAX_REFUSALS {
                self.retire(Retire::Refusals);
            }
        }
        self.report_end(&stream, StreamError::Reset(code), reach);
        Ok(())
    }

    fn handle_settings(&mut self, settings: Settings) -> Result<(), ConnectionError> {
        if let Some(size) = settings.table_size {
            self.encoder.set_table_size(size.least as usize);
            self.encoder.set_table_size(size.last as usize);
        }
        if let Some(window) = settings.stream_window {
            let change = i64::from(window) - i64::from(self.server.stream_window);
            self.streams.shift_send_windows(change)?;
            self.server.stream_window = window;
        }
        if settings.head_limit.is_some() {
            self.server.head_limit = settings.head_limit;
        }
        let known_limit = self.server.has_sent_settings.then_some(self.server.stream_limit);
        let limit = settings.stream_limit.or(known_limit).unwrap_or(u32::MAX);
        if known_limit != Some(limit) {
            self.server.stream_limit = limit;
            self.events.push_back(Event::StreamLimit(limit));
        }
        self.server.has_sent_settings = true;
        Ok(self.output.answer_settings()?)
    }

    /// A later GOAWAY can only leave out more streams, since none is opened after the first.
    fn handle_go_away(&mut self, last_stream: u32, notice: GoAway) {
        self.retire(Retire::GoAway(notice.clone()));
        for stream in self.streams.remove_after(last_stream) {
            self.report_end(&stream, StreamError::GoAway(notice.clone()), Reach::Unprocessed);
        }
        self.server.go_away = Some(notice);
    }

    fn handle_grant(&mut self, number: u32, increment: u32, now: Instant) -> Result<(), Violation> {
        let Some(stream) = self.streams.addressed(number)? else { return Ok(()) };
        // The window of an upload that has ended is no longer kept up.
        if stream.upload == Upload::Ended && increment > 0 {
            return Ok(());
        }
        match stream.send_window.grant(increment) {
            Ok(()) => self.streams.queue_upload(number, Upload::Blocked),
            Err(violation) => self.fail_stream(number, violation.into(), false, now),
        }
        Ok(())
    }

    /// Ends a stream for the server's fault, and resets it unless both sides have ended it.
    #[cold]
    fn fail_stream(
        &mut self,
        number: u32,
        error: StreamError,
        has_server_ended: bool,
        now: Instant,
    ) {
        let stream = self.streams.remove(number).expect("the fault was found in an open stream");
        if !has_server_ended || stream.upload != Upload::Ended {
            let code = match error {
                StreamError::Violation(violation) => violation.code(),
                _ => ErrorCode::PROTOCOL_ERROR,
            };
            self.resets.push(number, code);
            self.send_resets(now);
        }
        self.report_end(&stream, error, Reach::MaybeProcessed);
    }
}
