//! The writing half of an exchange.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::num::NonZeroUsize;
use std::task::{Poll, Waker};

use bytes::{Buf, Bytes};
use http::HeaderMap;
use moorline_http1::encode::{self, BodyFraming};
use moorline_pool::CloseReason;
use moorline_reactor::Transport;

use super::Engine;
use super::decompress::ACCEPT_ENCODING;
use super::exchange::Io;
use super::request::Request;
use super::source::OpenSource;
use crate::message::{Error, ErrorKind, Payload, Stream};
use crate::policy::request_head::{self, Asked};

#[derive(Default)]
pub(super) struct Outgoing {
    state: State,
    written: u64,
    asked: Asked,
}

#[derive(Default)]
enum State {
    #[default]
    Unsent,
    /// Most requests leave in one write, and never get here.
    Sending(Box<Sending>),
    Sent,
    /// The rest will never be sent.
    Cut,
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

impl Outgoing {
    /// Writes until the socket is full, the source has nothing, or the turn's budget is spent.
    #[inline]
    pub(super) fn advance(
        &mut self,
        request: &mut Request,
        io: &mut Io<'_>,
    ) -> Result<(), WriteError> {
        if let State::Unsent = self.state {
            self.start(request, io)?;
        }
        if let State::Sending(sending) = &mut self.state
            && sending.advance(&mut request.message.body, io, &mut self.written)?
        {
            self.state = State::Sent;
        }
        Ok(())
    }

    /// The server has answered. An error means that it wants no more of the body (RFC 9112 9.5).
    /// After a success it may be reading on, and stopping would lose the user's data.
    #[inline]
    pub(super) fn handle_response(&mut self, status: u16) {
        match status {
            200..300 => self.proceed(),
            _ => self.cut(),
        }
    }

    /// Stops waiting for `100 Continue`.
    #[inline]
    pub(super) fn proceed(&mut self) {
        if let State::Sending(sending) = &mut self.state
            && sending.body == Body::HeldBack
        {
            sending.body = Body::Ready;
        }
    }

    pub(super) fn cut(&mut self) {
        if self.is_active() {
            self.state = State::Cut;
        }
    }

    #[inline]
    pub(super) fn is_active(&self) -> bool {
        matches!(self.state, State::Unsent | State::Sending(_))
    }

    #[inline]
    pub(super) fn is_sent(&self) -> bool {
        matches!(self.state, State::Sent)
    }

    #[inline]
    pub(super) fn is_cut(&self) -> bool {
        matches!(self.state, State::Cut)
    }

    #[inline]
    pub(super) fn asked(&self) -> &Asked {
        &self.asked
    }

    #[inline]
    pub(super) fn written(&self) -> u64 {
        self.written
    }

    #[inline]
    pub(super) fn can_go_on(&self, transport: &Transport) -> bool {
        self.is_active()
            && transport.is_writable()
            && !self.waits_for_continue()
            && !self.waits_for_source()
    }

    #[inline]
    pub(super) fn waits_for_continue(&self) -> bool {
        self.waits_in(Body::HeldBack)
    }

    #[inline]
    pub(super) fn waits_for_source(&self) -> bool {
        self.waits_in(Body::Starved)
    }

    #[inline]
    pub(super) fn verdict(&self) -> Result<(), CloseReason> {
        match self.state {
            State::Sent if self.asked.close => Err(CloseReason::ClientDeclined),
            State::Sent => Ok(()),
            _ => Err(CloseReason::Unreusable),
        }
    }

    #[inline]
    fn waits_in(&self, body: Body) -> bool {
        matches!(&self.state, State::Sending(it) if it.body == body && it.queue.is_empty())
    }

    #[inline]
    fn start(&mut self, request: &Request, io: &mut Io<'_>) -> Result<(), WriteError> {
        let (message, bytes) = (&request.message, &mut io.tools.request_bytes);
        let codings = ACCEPT_ENCODING.filter(|_| request.ticket.options.decompress);
        bytes.clear();
        let asked =
            request_head::write(bytes, message, io.route, &io.engine.default_headers, codings);
        self.asked = asked;
        let has_body = !matches!(message.framing, BodyFraming::None | BodyFraming::Length(0));

        let (unsent, body) = match &message.body {
            _ if asked.wait_for_continue => (&bytes[..], Body::HeldBack),
            Payload::Bytes(body)
                if body.len() <= COPIED_BODY && message.framing != BodyFraming::Chunked =>
            {
                bytes.extend_from_slice(body);
                let written = io.transport.write(&[IoSlice::new(bytes)])?;
                self.written = written as u64;
                if io.transport.flush()? && written == bytes.len() {
                    self.state = State::Sent;
                    return Ok(());
                }
                (&bytes[written..], Body::Queued)
            }
            _ => (&bytes[..], Body::Ready),
        };
        let mut sending = Box::new(Sending {
            queue: VecDeque::new(),
            body,
            framing: message.framing,
            source: None,
            taken: 0,
            last_piece: Bytes::new(),
            waker: request.ticket.handle.waker(),
        });
        match !has_body && !message.body.is_bytes() {
            true => sending.last_piece = Bytes::copy_from_slice(unsent),
            false => sending.push(Bytes::copy_from_slice(unsent)),
        }
        self.state = State::Sending(sending);
        Ok(())
    }
}

struct Sending {
    /// None of them is empty.
    queue: VecDeque<Bytes>,
    body: Body,
    framing: BodyFraming,
    /// That of a streamed body, from when it is first needed.
    source: Option<OpenSource>,
    /// Bytes of body that the source has given.
    taken: u64,
    /// What completes a request of known length. It waits until the source has ended, so that a
    /// source that is too long cannot reach the server as a whole request with a cut body.
    last_piece: Bytes,
    waker: Waker,
}

#[derive(Clone, Copy, PartialEq)]
enum Body {
    /// It waits for `100 Continue`.
    HeldBack,
    Ready,
    /// The source has nothing now, and will wake us.
    Starved,
    /// All of it is in the queue, or written.
    Queued,
}

impl Sending {
    /// Returns whether the whole request has left.
    fn advance(
        &mut self,
        body: &mut Payload,
        io: &mut Io<'_>,
        written: &mut u64,
    ) -> Result<bool, WriteError> {
        let transport = &mut *io.transport;
        let budget_ends = *written + BYTES_PER_TURN;
        for _ in 0..WRITES_PER_TURN {
            if !transport.flush()? || !transport.is_writable() || *written >= budget_ends {
                // The wait is now for the socket, whatever the source said last.
                if self.body == Body::Starved {
                    self.body = Body::Ready;
                }
                return Ok(false);
            }
            match body {
                _ if matches!(self.body, Body::HeldBack | Body::Queued) => {}
                Payload::Bytes(bytes) => {
                    self.add_data(bytes.clone())
                        .and_then(|()| self.end(None))
                        .map_err(WriteError::Source)?;
                }
                // Not before the head has left: while the source is untouched, a request that meets
                // a dead connection can still move to another.
                Payload::Stream(stream) if self.queue.is_empty() => {
                    self.pull(stream, io.engine).map_err(WriteError::Source)?;
                }
                Payload::Stream(_) => {}
            }
            if self.queue.is_empty() {
                return Ok(self.body == Body::Queued);
            }
            *written += self.write(transport)? as u64;
        }
        Ok(transport.flush()? && self.queue.is_empty() && self.body == Body::Queued)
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

    /// Takes enough from the source for one good write.
    fn pull(&mut self, stream: &mut Stream, engine: &Engine) -> Result<(), Error> {
        let enough = self.taken + GOOD_WRITE;
        self.body = Body::Ready;
        for _ in 0..PARTS_PER_WRITE / 3 {
            let source = self.source.get_or_insert_with(|| {
                let source = stream.open().expect("a body that is used up is not sent again");
                OpenSource::new(source, engine)
            });
            let frame = match source.poll_frame(&self.waker) {
                Poll::Pending => {
                    self.body = Body::Starved;
                    break;
                }
                Poll::Ready(None) => return self.end(None),
                Poll::Ready(Some(frame)) => frame?,
            };
            match frame.into_data() {
                Ok(data) => self.add_data(data)?,
                Err(frame) if frame.is_trailers() => return self.end(frame.trailers_ref()),
                Err(_) => {}
            }
            if self.taken >= enough {
                break;
            }
        }
        Ok(())
    }

    fn add_data(&mut self, data: Bytes) -> Result<(), Error> {
        let Some(size) = NonZeroUsize::new(data.len()) else { return Ok(()) };
        self.taken += data.len() as u64;
        match self.framing {
            BodyFraming::Length(length) if self.taken > length => {
                return Err(wrong_length(format!("is longer than the stated {length} bytes")));
            }
            BodyFraming::Length(length) if self.taken == length => self.last_piece = data,
            BodyFraming::Length(_) | BodyFraming::None => self.push(data),
            BodyFraming::Chunked => {
                self.push(encode::chunk_start(size).into());
                self.push(data);
                self.push(Bytes::from_static(encode::CHUNK_END));
            }
        }
        Ok(())
    }

    fn end(&mut self, trailers: Option<&HeaderMap>) -> Result<(), Error> {
        let last_piece = match self.framing {
            BodyFraming::Length(length) if self.taken < length => {
                let why = format!("ended after {} of the stated {length} bytes", self.taken);
                return Err(wrong_length(why));
            }
            BodyFraming::Length(_) | BodyFraming::None => std::mem::take(&mut self.last_piece),
            BodyFraming::Chunked => {
                let mut end = encode::LAST_CHUNK.to_vec();
                for (name, value) in trailers.into_iter().flatten() {
                    encode::field(&mut end, name.as_str(), value.as_bytes());
                }
                end.extend_from_slice(encode::CHUNK_END);
                end.into()
            }
        };
        self.push(last_piece);
        self.body = Body::Queued;
        Ok(())
    }

    fn push(&mut self, piece: Bytes) {
        if !piece.is_empty() {
            self.queue.push_back(piece);
        }
    }
}

fn wrong_length(why: String) -> Error {
    Error::new(ErrorKind::Upload, format!("the request body {why}"))
}

/// Up to this size, copying the body behind the head is cheaper than a vectored write.
const COPIED_BODY: usize = 16 * 1024;
const GOOD_WRITE: u64 = 64 * 1024;
const BYTES_PER_TURN: u64 = 512 * 1024;
const WRITES_PER_TURN: usize = 16;
/// A chunk takes three.
const PARTS_PER_WRITE: usize = 48;
