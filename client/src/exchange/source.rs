//! Towards the server: the head, and the body in pieces whose length is checked.

use std::io::Read;
use std::mem;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use bytes::Bytes;
use http::HeaderMap;
use http_body::Frame;

use super::Exchange;
use super::frames::{Frames, Kept};
use crate::config::{Asked, Config};
use crate::message::{BodyLength, Delivery, Error, ErrorKind, Payload, Phase, Supply};
use crate::policy::fields::RequestHead;
use crate::policy::route::Route;
use crate::request::Request;
use crate::sync::{catch, contain, pipe};

/// Reads a file or a reader off the reactor, since a `read` may block.
pub(crate) trait BlockingReads {
    /// Dropping what this returns ends the reading.
    fn start(&self, reader: Box<dyn Read + Send>) -> pipe::Reader<Result<(), Error>>;
}

/// What a body has next.
pub(crate) enum Piece {
    /// These bytes, which may be none.
    Data(Bytes),
    /// The last bytes, which may be none, and any trailers.
    End(Bytes, Option<HeaderMap>),
    /// Nothing now. A signal, a response or a timeout will change that, if anything is left.
    Pending,
}

/// Whether a wire still holds bytes of the request that it could not write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Backlog {
    #[default]
    Empty,
    Unwritten,
}

#[derive(Default)]
pub(super) struct Source {
    state: State,
    backlog: Backlog,
    /// The stream has given bytes since the last `handle_sent`. That is activity even if none of
    /// them could be written: the wait for the source is over, and the next one starts anew.
    was_fed: bool,
    /// A streamed body, from when it is first needed until the upload has ended.
    stream: Option<Box<OpenStream>>,
    /// The start of that body, while the request may yet be disowned.
    kept: Option<Box<Kept>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Ready,
    /// The body waits for `100 Continue`.
    HeldBack,
    /// The stream has nothing now, and will wake us.
    Starved,
    /// The wire has all of the body.
    Taken,
    Sent,
    /// The rest will never be sent.
    Cut,
}

impl Exchange {
    pub(crate) fn head<'a>(&'a self, route: &'a Route, config: &'a Config) -> RequestHead<'a> {
        let Request { message, history, common, .. } = &*self.request;
        RequestHead::new(message, history.withheld, &common.options, route, config)
            .with_hooked(self.request.attempt_head())
    }

    /// The wire has encoded the head, whose fields came to `asked`.
    pub(crate) fn handle_head_encoded(&mut self, asked: Asked) {
        self.asked = asked;
        if asked.wait_for_continue {
            self.source.state = State::HeldBack;
        }
    }

    /// Whether the fields that were sent ask for the connection to be closed afterwards.
    pub(crate) fn asks_to_close(&self) -> bool {
        self.asked.close
    }

    /// Has a signal bring the wire back to a source that has more, behind the reactor's other work.
    pub(crate) fn wake_source(&self) {
        self.waker().wake();
    }

    /// Brings the wire back to this exchange, by a signal.
    pub(crate) fn waker(&self) -> Waker {
        self.request.common.handle.waker()
    }

    /// Takes the whole body at once, if it is in memory, may be sent and has at most `most` bytes.
    pub(crate) fn take_small_body(&mut self, most: usize) -> Option<&[u8]> {
        let Payload::Bytes(body) = &self.request.message.body else { return None };
        if self.source.state != State::Ready || body.len() > most {
            return None;
        }
        self.source.state = State::Taken;
        Some(body)
    }

    /// The wire may end this exchange in `handle_disowned`, so its body must be able to start again.
    pub(crate) fn keep_body_until_answered(&mut self) {
        if matches!(&self.request.message.body, Payload::Stream(stream) if stream.is_read_once()) {
            self.source.kept = Some(Box::default());
        }
    }

    /// Puts a streamed body back as it was before this attempt, if its start has been kept.
    pub(super) fn rewind_body(&mut self) {
        if !self.request.message.body.can_be_sent_again()
            && let Payload::Stream(stream) = &mut self.request.message.body
            && let Some(kept) = self.source.kept.take()
        {
            let rest = self.source.stream.take_if(|_| self.source.state != State::Taken);
            stream.restore(kept.rewind(rest.map(|open| open.frames)));
        }
    }

    /// A stream that has been polled can move to another connection only if it is disowned. So a
    /// wire should not call this for one before the head has left.
    pub(crate) fn poll_body(&mut self, reads: &dyn BlockingReads) -> Result<Piece, Error> {
        let is_last_call = self.is_last_call();
        let source = &mut self.source;
        if !matches!(source.state, State::Ready | State::Starved) {
            return Ok(Piece::Pending);
        }
        let Request { message, common, .. } = &mut *self.request;
        let piece = match &mut message.body {
            Payload::Bytes(body) => Piece::End(body.clone(), None),
            Payload::Stream(stream) => {
                let open = source.stream.get_or_insert_with(|| {
                    let supply = stream.open().expect("a body that is used up is not sent again");
                    Box::new(OpenStream::new(supply, common.handle.waker(), reads))
                });
                let taken = open.taken;
                let piece = match open.poll(message.body_length, &mut source.kept, reads)? {
                    Piece::Pending if is_last_call => open.end(message.body_length, None)?,
                    piece => piece,
                };
                source.was_fed |= open.taken > taken;
                piece
            }
        };
        source.state = match piece {
            Piece::Data(_) => State::Ready,
            Piece::End(..) => State::Taken,
            Piece::Pending => State::Starved,
        };
        Ok(piece)
    }

    /// The wire has written `bytes` more of the request, which may be none, and stops for now.
    pub(crate) fn handle_sent(&mut self, bytes: u64, backlog: Backlog, now: Instant) {
        let was_fed = mem::take(&mut self.source.was_fed);
        if bytes > 0 || was_fed {
            self.last_activity = now;
        }
        if bytes > 0 {
            if self.attempt.delivery == Delivery::NotSent {
                self.request.common.trace.info.attempts += 1;
            }
            self.reach(Delivery::MaybeSent);
        }
        self.source.backlog = backlog;
        self.note_switched_sent(bytes, backlog);
        if self.source.state == State::Taken && backlog == Backlog::Empty {
            self.source.end(State::Sent);
            if let Some(watch) = &mut self.watch {
                watch.start(now);
            }
            let trace = &mut self.request.common.trace;
            if trace.phase() == Phase::Write {
                trace.enter(Phase::FirstByte, self.last_activity);
            }
        }
    }

    /// The rest of the request will not be sent. A response may still come.
    pub(crate) fn cut_upload(&mut self) {
        if self.is_sending() {
            self.source.end(State::Cut);
            self.source.drop_kept();
        }
    }

    pub(crate) fn is_sending(&self) -> bool {
        !matches!(self.source.state, State::Sent | State::Cut)
    }

    pub(crate) fn is_sent(&self) -> bool {
        self.source.is_sent()
    }

    /// Whether the wire has something to write, or can get it from `poll_body`.
    pub(crate) fn has_output(&self) -> bool {
        self.is_sending() && !self.source.waits_for_continue() && !self.waits_for_source()
    }

    pub(crate) fn waits_for_source(&self) -> bool {
        self.source.state == State::Starved && self.source.backlog == Backlog::Empty
    }
}

impl Source {
    pub(super) fn is_sent(&self) -> bool {
        self.state == State::Sent
    }

    pub(super) fn is_cut(&self) -> bool {
        self.state == State::Cut
    }

    pub(super) fn waits_for_continue(&self) -> bool {
        self.state == State::HeldBack && self.backlog == Backlog::Empty
    }

    /// Stops waiting for `100 Continue`.
    pub(super) fn proceed(&mut self) {
        if self.state == State::HeldBack {
            self.state = State::Ready;
        }
    }

    /// Has a stream that had nothing polled once more.
    pub(super) fn ask_again(&mut self) {
        if self.state == State::Starved {
            self.state = State::Ready;
        }
    }

    pub(super) fn drop_kept(&mut self) {
        drop_kept(&mut self.kept);
    }

    fn end(&mut self, state: State) {
        self.state = state;
        // Dropping the stream lets go of whoever feeds it, and runs the user's code.
        if let Some(stream) = self.stream.take() {
            contain("dropping a request body's source", || drop(stream));
        }
    }
}

/// A streamed body, while one attempt sends it.
struct OpenStream {
    frames: Frames,
    waker: Waker,
    /// How many bytes it has given.
    taken: u64,
    /// What completes a body of known length. It waits until the stream has ended, so that a stream
    /// which is too long cannot reach the server as a whole request with a cut body.
    last_piece: Bytes,
}

impl OpenStream {
    fn new(supply: Supply, waker: Waker, reads: &dyn BlockingReads) -> Self {
        Self { frames: Frames::new(supply, reads), waker, taken: 0, last_piece: Bytes::new() }
    }

    fn poll(
        &mut self,
        length: BodyLength,
        kept: &mut Option<Box<Kept>>,
        reads: &dyn BlockingReads,
    ) -> Result<Piece, Error> {
        let cx = &mut Context::from_waker(&self.waker);
        let frame = match catch("a request body's source", || self.frames.poll(cx, reads))? {
            Poll::Pending => return Ok(Piece::Pending),
            Poll::Ready(None) => return self.end(length, None),
            Poll::Ready(Some(frame)) => frame?,
        };
        if kept.as_mut().is_some_and(|kept| !kept.add(&frame)) {
            drop_kept(kept);
        }
        match frame.into_data().map_err(Frame::into_trailers) {
            Ok(data) => self.check(length, data).map(Piece::Data),
            Err(Ok(trailers)) => self.end(length, Some(trailers)),
            Err(Err(_unknown_kind)) => Ok(Piece::Data(Bytes::new())),
        }
    }

    /// Returns what of `data` may be sent now.
    fn check(&mut self, length: BodyLength, data: Bytes) -> Result<Bytes, Error> {
        self.taken += data.len() as u64;
        match length {
            BodyLength::Known(length) if self.taken > length => {
                Err(wrong_length(format!("is longer than the stated {length} bytes")))
            }
            BodyLength::Known(length) if self.taken == length && !data.is_empty() => {
                self.last_piece = data;
                Ok(Bytes::new())
            }
            _ => Ok(data),
        }
    }

    fn end(&mut self, length: BodyLength, trailers: Option<HeaderMap>) -> Result<Piece, Error> {
        match length {
            BodyLength::Known(length) if self.taken < length => Err(wrong_length(format!(
                "ended after {} of the stated {length} bytes",
                self.taken
            ))),
            _ => Ok(Piece::End(mem::take(&mut self.last_piece), trailers)),
        }
    }
}

/// The bytes may have an owner of the user's, whose drop is the user's code.
fn drop_kept(kept: &mut Option<Box<Kept>>) {
    if let Some(kept) = kept.take() {
        contain("dropping a request's body", || drop(kept));
    }
}

fn wrong_length(why: String) -> Error {
    Error::new(ErrorKind::Upload, format!("the request body {why}"))
}
