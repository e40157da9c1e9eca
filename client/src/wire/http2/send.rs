//! Writes the frames of all streams, once at the end of a turn.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::time::Instant;

use moorline_http2::{self as http2, Connection, Reach, StreamId};
use moorline_reactor::Transport;

use super::receive::Occasion;
use super::transit::Transit;
use super::{Http2, Standing, Turn};
use crate::wire::{BYTES_PER_TURN, Event, Io, WRITES_PER_TURN};

/// How far the codec's output has been written, so that each stream learns when its frames have.
#[derive(Default)]
pub(super) struct Output {
    written: u64,
    /// What is between here and `written` waits in TLS for room in the socket.
    flushed: u64,
    /// Where the queued frames of requests end, in order.
    marks: VecDeque<(u64, StreamId)>,
    /// The worker has been asked for a flush in this turn.
    is_flush_due: bool,
    pub(super) transit: Transit,
}

impl Output {
    /// A frame of `stream` has just been queued. Returns where it ends.
    pub(super) fn mark(&mut self, stream: StreamId, connection: &Connection) -> u64 {
        let end = self.written + connection.poll_transmit().map_or(0, <[u8]>::len) as u64;
        self.marks.push_back((end, stream));
        end
    }

    pub(super) fn written(&self) -> u64 {
        self.written
    }

    pub(super) fn flushed(&self) -> u64 {
        self.flushed
    }

    fn next_written(&mut self) -> Option<StreamId> {
        let &(end, stream) = self.marks.front()?;
        (end <= self.written).then(|| self.marks.pop_front()).map(|_| stream)
    }
}

impl Http2 {
    pub(super) fn request_flush(&mut self, turn: &mut Turn<'_>) {
        if !self.output.is_flush_due {
            self.output.is_flush_due = true;
            turn.events.push_back(Event::Unflushed);
        }
    }

    pub(in crate::wire) fn flush(&mut self, io: &mut Io<'_>) {
        self.output.is_flush_due = false;
        let now = Instant::now();
        // A reset since the last read may have retired the connection.
        self.handle_events(Occasion::Routine, None, now, io);
        if !matches!(self.standing, Standing::Ended(_))
            && let Err(error) = self.write(now, io)
        {
            self.handle_write_error(error, io);
        }
        self.return_table_if_idle(&mut io.scratch.http2);
    }

    /// Tells the server that the connection is being closed, if the socket takes that at once.
    pub(in crate::wire) fn say_goodbye(&mut self, transport: &mut Transport) {
        let now = Instant::now();
        self.connection.close();
        while let Some(event) = self.connection.poll_event() {
            if let http2::Event::Failed { stream, reach: Reach::MaybeProcessed, .. } = event
                && let Some(stream) = self.streams.get_mut(stream.token())
            {
                stream.note_sent(now);
            }
        }
        if let Some(bytes) = self.connection.poll_transmit() {
            _ = transport.write(&[IoSlice::new(bytes)]).and_then(|_| transport.flush());
        }
    }

    /// Writes until the socket is full, nothing is left, or the turn's budget is spent.
    fn write(&mut self, now: Instant, io: &mut Io<'_>) -> io::Result<()> {
        let budget_ends = self.output.written + BYTES_PER_TURN;
        for _ in 0..WRITES_PER_TURN {
            if !self.flush_transport(now, io)? || !io.transport.is_writable() {
                return Ok(());
            }
            if self.output.written >= budget_ends {
                break;
            }
            self.take_uploads(&mut Turn::new(io, now));
            let Some(bytes) = self.connection.poll_transmit() else { return Ok(()) };
            let written = io.transport.write(&[IoSlice::new(bytes)])?;
            self.connection.handle_transmitted(written, &mut io.scratch.http2.codec);
            self.output.written += written as u64;
            if io.transport.flush()? {
                self.output.flushed = self.output.written;
            }
            self.tell_streams(&mut Turn::new(io, now));
        }
        io.events.push_back(Event::Yield);
        Ok(())
    }

    /// Returns whether TLS holds nothing back any more.
    fn flush_transport(&mut self, now: Instant, io: &mut Io<'_>) -> io::Result<bool> {
        let is_flushed = io.transport.flush()?;
        if is_flushed && self.output.flushed < self.output.written {
            let freed = self.output.flushed + 1..=self.output.written;
            self.output.flushed = self.output.written;
            for key in 0..self.streams.capacity() {
                if let Some(stream) =
                    self.streams.get_mut(key).filter(|it| freed.contains(&it.queued_until()))
                {
                    stream.handle_written(&self.output, now);
                    self.advance(key, &mut Turn::new(io, now));
                }
            }
        }
        Ok(is_flushed)
    }

    /// Bodies take turns of one frame, until the codec has enough for a good write.
    fn take_uploads(&mut self, turn: &mut Turn<'_>) {
        while let Some((id, _)) = self.connection.poll_writable() {
            self.streams[id.token()].send_frame(&mut self.connection, &mut self.output);
            self.advance(id.token(), turn);
        }
    }

    fn tell_streams(&mut self, turn: &mut Turn<'_>) {
        while let Some(id) = self.output.next_written() {
            if let Some(stream) = self.streams.get_mut(id.token()).filter(|it| it.id() == id) {
                stream.handle_written(&self.output, turn.now);
                self.advance(id.token(), turn);
            }
        }
    }
}
