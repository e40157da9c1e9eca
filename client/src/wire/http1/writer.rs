//! From an exchange's head and pieces to a connection's bytes.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::mem;
use std::num::NonZeroUsize;
use std::time::Instant;

use bytes::{Buf, Bytes};
use http::HeaderMap;
use moorline_http1::encode;
use moorline_reactor::Transport;

use super::head;
use crate::config::Config;
use crate::exchange::{Backlog, Exchange, Piece};
use crate::message::{BodyLength, Error};
use crate::wire::{BYTES_PER_TURN, Io, WRITES_PER_TURN};

#[derive(Default)]
pub(super) struct Writer {
    stage: Stage,
    written: u64,
    asked_to_close: bool,
}

#[derive(Default)]
enum Stage {
    #[default]
    Head,
    /// Most requests leave in one write, and never get here.
    Rest(Box<Output>),
    Ended,
}

pub(super) enum WriteError {
    Socket(io::Error),
    Source(Error),
}

impl From<io::Error> for WriteError {
    fn from(error: io::Error) -> Self {
        Self::Socket(error)
    }
}

impl Writer {
    /// Writes until the socket is full, the body has nothing, or the turn's budget is spent.
    pub(super) fn advance(
        &mut self,
        exchange: &mut Exchange,
        io: &mut Io<'_>,
    ) -> Result<(), WriteError> {
        let before = self.written;
        let result = self.write(exchange, io);
        // Also after an error, since the bytes before it may have reached the server.
        let backlog = *result.as_ref().unwrap_or(&Backlog::Unwritten);
        exchange.handle_sent(self.written - before, backlog, Instant::now());
        result.map(drop)
    }

    /// The upload is whole, or was cut. This lets go of whatever is left of the body.
    pub(super) fn end(&mut self) {
        self.stage = Stage::Ended;
    }

    /// The request is out, and the connection has left HTTP.
    pub(super) fn begin_stream(&mut self) {
        self.stage = Stage::Rest(Output::new(Framing::Stream));
    }

    pub(super) fn written(&self) -> u64 {
        self.written
    }

    pub(super) fn asked_to_close(&self) -> bool {
        self.asked_to_close
    }

    fn write(&mut self, exchange: &mut Exchange, io: &mut Io<'_>) -> Result<Backlog, WriteError> {
        if let Stage::Head = self.stage {
            self.stage = self.begin(exchange, io)?;
        }
        match &mut self.stage {
            Stage::Rest(output) => output.advance(exchange, io, &mut self.written),
            Stage::Head | Stage::Ended => Ok(Backlog::Empty),
        }
    }

    /// Encodes the head, and writes it at once if a small body can go with it.
    fn begin(&mut self, exchange: &mut Exchange, io: &mut Io<'_>) -> io::Result<Stage> {
        let scratch = &mut io.scratch.http1;
        let bytes = &mut scratch.head;
        bytes.clear();
        let head = exchange.head(io.route, io.config);
        let asked = head::encode(bytes, &head, &scratch.encoded_defaults);
        if io.config.title_case {
            encode::title_case(bytes);
        }
        exchange.handle_head_encoded(asked);
        self.asked_to_close = asked.close;

        let (length, is_streamed) =
            (exchange.message().body_length, !exchange.message().body.is_bytes());
        let is_chunked = length == BodyLength::Unknown;
        let mut unsent = &bytes[..];
        if !is_chunked && let Some(body) = exchange.take_small_body(COPIED_BODY) {
            bytes.extend_from_slice(body);
            let written = io.transport.write(&[IoSlice::new(bytes)])?;
            self.written = written as u64;
            if io.transport.flush()? && written == bytes.len() {
                return Ok(Stage::Ended);
            }
            unsent = &bytes[written..];
        }
        let mut output = Output::new(if is_chunked { Framing::Chunks } else { Framing::Length });
        if is_streamed && length.is_zero() {
            output.held_head = Bytes::copy_from_slice(unsent);
        } else {
            output.push(Bytes::copy_from_slice(unsent));
        }
        Ok(Stage::Rest(output))
    }
}

/// What is framed and not yet written.
struct Output {
    /// No entry is empty.
    queue: VecDeque<Bytes>,
    framing: Framing,
    /// The head of a stream that claims to be empty is the whole request. So it waits until the
    /// stream has ended without a byte.
    held_head: Bytes,
}

/// How the server learns where the pieces end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Framing {
    Length,
    Chunks,
    /// By a half-close.
    Stream,
    /// The same, and the last piece has been taken.
    EndedStream,
}

impl Output {
    fn new(framing: Framing) -> Box<Self> {
        Box::new(Self { queue: VecDeque::new(), framing, held_head: Bytes::new() })
    }

    fn advance(
        &mut self,
        exchange: &mut Exchange,
        io: &mut Io<'_>,
        written: &mut u64,
    ) -> Result<Backlog, WriteError> {
        Ok(match self.write_pieces(exchange, io, written)? {
            Backlog::Empty if self.framing == Framing::EndedStream => half_close(io.transport),
            backlog => backlog,
        })
    }

    fn write_pieces(
        &mut self,
        exchange: &mut Exchange,
        io: &mut Io<'_>,
        written: &mut u64,
    ) -> Result<Backlog, WriteError> {
        let budget_ends = *written + BYTES_PER_TURN;
        for _ in 0..WRITES_PER_TURN {
            if !io.transport.flush()? || !io.transport.is_writable() || *written >= budget_ends {
                return Ok(Backlog::Unwritten);
            }
            // A body in memory shares the head's write. A stream is left untouched until the head
            // has gone, so that a request which meets a dead connection can still move to another.
            if self.queue.is_empty() || exchange.message().body.is_bytes() {
                self.pull(exchange, io).map_err(WriteError::Source)?;
            }
            if self.queue.is_empty() {
                return Ok(Backlog::Empty);
            }
            *written += self.write(io.transport)? as u64;
        }
        let is_empty = io.transport.flush()? && self.queue.is_empty();
        Ok(if is_empty { Backlog::Empty } else { Backlog::Unwritten })
    }

    /// Takes enough of the body for one good write.
    fn pull(&mut self, exchange: &mut Exchange, io: &Io<'_>) -> Result<(), Error> {
        let mut taken = 0;
        for _ in 0..PARTS_PER_WRITE / 3 {
            match exchange.poll_body(io.reads)? {
                Piece::Pending => break,
                Piece::End(data, trailers) => {
                    self.push_data(data);
                    self.push_end(trailers, io.config);
                    break;
                }
                Piece::Data(data) => {
                    taken += data.len();
                    self.push_data(data);
                }
            }
            if taken >= GOOD_WRITE {
                break;
            }
        }
        Ok(())
    }

    fn write(&mut self, transport: &mut Transport) -> io::Result<usize> {
        let mut parts = [IoSlice::new(&[]); PARTS_PER_WRITE];
        let count = self.queue.len().min(PARTS_PER_WRITE);
        for (part, piece) in parts.iter_mut().zip(&self.queue) {
            *part = IoSlice::new(&piece[..piece.len().min(BYTES_PER_TURN as usize)]);
            if part.len() < piece.len() {
                break;
            }
        }
        let written = transport.write(&parts[..count])?;
        let mut left = written;
        while let Some(piece) = self.queue.front_mut() {
            if left < piece.len() {
                piece.advance(left);
                break;
            }
            left -= piece.len();
            self.queue.pop_front();
        }
        Ok(written)
    }

    fn push_data(&mut self, data: Bytes) {
        match NonZeroUsize::new(data.len()) {
            Some(size) if self.framing == Framing::Chunks => {
                self.push(encode::chunk_start(size).into());
                self.push(data);
                self.push(Bytes::from_static(encode::CHUNK_END));
            }
            _ => self.push(data),
        }
    }

    /// Only a chunked body has room for trailers.
    fn push_end(&mut self, trailers: Option<HeaderMap>, config: &Config) {
        let held_head = mem::take(&mut self.held_head);
        self.push(held_head);
        if self.framing == Framing::Stream {
            self.framing = Framing::EndedStream;
        } else if self.framing == Framing::Chunks {
            let mut end = encode::LAST_CHUNK.to_vec();
            for (name, value) in &trailers.unwrap_or_default() {
                encode::field(&mut end, name.as_str(), value.as_bytes());
            }
            if config.title_case {
                encode::title_case(&mut end);
            }
            end.extend_from_slice(encode::CHUNK_END);
            self.push(end.into());
        }
    }

    fn push(&mut self, piece: Bytes) {
        if !piece.is_empty() {
            self.queue.push_back(piece);
        }
    }
}

/// All data has left by now, so it is no failure if the server has closed and takes no `close_notify`.
fn half_close(transport: &mut Transport) -> Backlog {
    transport.half_close();
    if let Ok(false) = transport.flush() { Backlog::Unwritten } else { Backlog::Empty }
}

/// Up to this size, copying the body behind the head is cheaper than a vectored write.
const COPIED_BODY: usize = 16 * 1024;
/// Half of what an upload's pipe holds, so that one write also wakes its writer.
const GOOD_WRITE: usize = 256 * 1024;
/// A chunk takes three.
const PARTS_PER_WRITE: usize = 48;
