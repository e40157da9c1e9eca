//! One exchange on an HTTP/2 stream: its head, its upload, and what of its response has had to wait.

use std::collections::VecDeque;
use std::mem;
use std::time::Instant;

use bytes::{Buf, Bytes};
use http::HeaderMap;
use moorline_http2::{self as http2, Connection, OpenError, RequestField, StreamId};
use smallvec::SmallVec;

use super::Turn;
use super::send::Output;
use crate::exchange::{Backlog, Exchange, Interest, Piece};
use crate::message::{BodyLength, Delivery, Error, Header};
use crate::policy::deadlines::earliest;
use crate::policy::fields::Field;
use crate::sync::contain;
use crate::wire::{Event, Io, Slot};

pub(super) struct Stream {
    pub(super) slot: Slot,
    pub(super) exchange: Exchange,
    id: StreamId,
    download: Download,
    /// What has come while the exchange could not take it. The stream's window bounds it.
    unread: VecDeque<u8>,
    upload: Upload,
    /// What the source has given, and flow control has not yet taken.
    unsent: Bytes,
    /// Where in the connection's output the stream's last frame ends.
    queued_until: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Download {
    Arriving,
    /// The exchange waits for its share of the reactor's decoding, and the worker knows.
    Queued {
        is_whole: bool,
    },
    Whole,
}

enum Upload {
    /// The source has more, or has not been asked.
    Open,
    /// `unsent` is the last of the body, and these trailers follow it.
    Ending(Option<Box<HeaderMap>>),
    /// The codec has all of it.
    Queued,
}

/// Queues the head of `exchange`.
pub(super) fn open(
    exchange: &mut Exchange,
    key: usize,
    connection: &mut Connection,
    io: &mut Io<'_>,
) -> Result<StreamId, OpenError> {
    let head = exchange.head(io.route, io.config);
    let mut fields = SmallVec::<[RequestField<'_>; USUAL_FIELDS]>::new();
    let asked = head.fields(|field| match field {
        // The codec would drop the usual `Connection`, but only after a search for what it names.
        Field::Defaults => fields.extend(
            request_fields(head.defaults.fields())
                .filter(|field| (field.name, field.value) != (b"connection", b"keep-alive")),
        ),
        Field::One(Header { name, value, is_sensitive }) => {
            fields.push(RequestField { name, value, is_sensitive });
        }
    });
    let message = head.message;
    let tunnel = head.connect_target();
    let head = http2::RequestHead {
        method: message.method.as_str(),
        scheme: io.route.scheme(),
        authority: tunnel.as_deref().unwrap_or(head.authority()),
        path: head.url().target(),
        body: match message.body_length {
            BodyLength::Absent => http2::BodyLength::None,
            // The head would be the whole request, before the source has shown that it is empty.
            BodyLength::Known(0) if !message.body.is_bytes() => http2::BodyLength::ExpectedEmpty,
            BodyLength::Known(length) => http2::BodyLength::Known(length),
            BodyLength::Unknown => http2::BodyLength::Unknown,
        },
    };
    let id = connection.open_stream(
        &head,
        || fields.iter().copied(),
        key,
        &mut io.scratch.http2.codec,
    )?;
    drop(fields);
    exchange.handle_head_encoded(asked);
    Ok(id)
}

impl Stream {
    pub(super) fn new(slot: Slot, id: StreamId, exchange: Exchange) -> Self {
        Self {
            slot,
            exchange,
            id,
            download: Download::Arriving,
            unread: VecDeque::new(),
            upload: Upload::Open,
            unsent: Bytes::new(),
            queued_until: 0,
        }
    }

    /// The head has just been queued. A small body follows it at once.
    pub(super) fn follow_head(&mut self, connection: &mut Connection, output: &mut Output) {
        self.exchange.keep_body_until_answered();
        if let Some(body) = self.exchange.take_small_body(SMALL_BODY) {
            let taken = connection.send_data(self.id, body, true);
            output.transit.handle_upload(taken);
            match &body[taken..] {
                [] => self.upload = Upload::Queued,
                rest => {
                    self.upload = Upload::Ending(None);
                    self.unsent = Bytes::copy_from_slice(rest);
                }
            }
        }
        self.queued_until = output.mark(self.id, connection);
    }

    pub(super) fn id(&self) -> StreamId {
        self.id
    }

    /// Hands the exchange what has been waiting for it, and asks its source for more.
    pub(super) fn advance(
        &mut self,
        connection: &mut Connection,
        output: &mut Output,
        turn: &mut Turn<'_>,
    ) -> Result<(), Error> {
        self.deliver(connection, turn)?;
        if self.exchange.is_sending() {
            self.pull(connection, output, turn)?;
        } else {
            self.drop_unsent();
        }
        Ok(())
    }

    pub(super) fn is_done(&self) -> bool {
        self.exchange.is_done() || (self.is_superseded() && self.is_whole())
    }

    /// Whether the response leads to another request.
    pub(super) fn is_superseded(&self) -> bool {
        self.exchange.interest() == Interest::Discards
    }

    /// A response that is superseded gets the rest of the turn to end, which saves a reset.
    pub(super) fn next_timeout(&self, output: &Output) -> Option<Instant> {
        if self.is_superseded() {
            Some(self.exchange.last_activity())
        } else {
            earliest(self.exchange.next_timeout(), output.transit.next_look(self))
        }
    }

    /// Resets the stream, unless the codec has ended it. Its head is then sure to be written.
    pub(super) fn close(&mut self, connection: &mut Connection, now: Instant) {
        connection.reset(self.id, now);
        self.note_sent(now);
        self.drop_unsent();
    }

    pub(super) fn into_parts(mut self) -> (Slot, Exchange) {
        self.drop_unsent();
        (self.slot, self.exchange)
    }

    /// The server may have seen the request, although no write of its whole head is known.
    pub(super) fn note_sent(&mut self, now: Instant) {
        if self.exchange.delivery() == Delivery::NotSent {
            self.exchange.handle_sent(1, Backlog::Unwritten, now);
        }
    }
}

/// From the server.
impl Stream {
    pub(super) fn handle_data(
        &mut self,
        data: &[u8],
        connection: &mut Connection,
        turn: &mut Turn<'_>,
    ) -> Result<(), Error> {
        match self.exchange.interest() {
            Interest::Discards => {}
            Interest::Wants if self.unread.is_empty() => {
                self.exchange.handle_input(turn.now);
                self.exchange.handle_data(data, turn.scratch)?;
                connection.release_capacity(self.id, data.len());
            }
            _ => self.keep_unread(data),
        }
        Ok(())
    }

    pub(super) fn handle_end(&mut self) {
        self.download = match self.download {
            Download::Queued { .. } => Download::Queued { is_whole: true },
            Download::Arriving | Download::Whole => Download::Whole,
        };
    }

    /// The worker has taken the exchange out of its queue for decoding.
    pub(super) fn leave_queue(&mut self, now: Instant) {
        self.download = if self.is_whole() { Download::Whole } else { Download::Arriving };
        self.exchange.handle_activity(now);
    }

    /// Doubling from an odd size would pass the window, which is a power of two.
    fn keep_unread(&mut self, data: &[u8]) {
        let length = self.unread.len();
        self.unread.reserve_exact((length + data.len()).next_power_of_two() - length);
        self.unread.extend(data);
    }

    fn is_whole(&self) -> bool {
        matches!(self.download, Download::Whole | Download::Queued { is_whole: true })
    }

    fn deliver(&mut self, connection: &mut Connection, turn: &mut Turn<'_>) -> Result<(), Error> {
        turn.scratch.budget.begin_slice();
        loop {
            if self.is_whole() && self.unread.is_empty() {
                self.exchange.handle_end();
            }
            match self.exchange.interest() {
                Interest::Decompresses => self.exchange.decompress(turn.scratch)?,
                Interest::Wants if !self.unread.is_empty() => {
                    self.deliver_unread(connection, turn)?
                }
                Interest::Queued(queue) if !matches!(self.download, Download::Queued { .. }) => {
                    self.download = Download::Queued { is_whole: self.is_whole() };
                    turn.events.push_back(Event::AwaitsDecoding(queue, self.slot.number));
                }
                _ => return Ok(()),
            }
        }
    }

    fn deliver_unread(
        &mut self,
        connection: &mut Connection,
        turn: &mut Turn<'_>,
    ) -> Result<(), Error> {
        let (front, _) = self.unread.as_slices();
        let length = front.len().min(LARGEST_PIECE);
        self.exchange.handle_input(turn.now);
        self.exchange.handle_data(&front[..length], turn.scratch)?;
        connection.release_capacity(self.id, length);
        self.unread.drain(..length);
        if self.unread.is_empty() {
            self.unread = VecDeque::new();
        }
        Ok(())
    }
}

/// Towards the server.
impl Stream {
    /// It is this stream's turn for one frame.
    pub(super) fn send_frame(&mut self, connection: &mut Connection, output: &mut Output) {
        if self.unsent.is_empty() || !self.exchange.is_sending() {
            return;
        }
        let is_last = matches!(self.upload, Upload::Ending(None));
        let taken = connection.send_data(self.id, &self.unsent, is_last);
        output.transit.handle_upload(taken);
        self.unsent.advance(taken);
        if self.unsent.is_empty() && is_last {
            self.upload = Upload::Queued;
        }
        self.queued_until = output.mark(self.id, connection);
    }

    /// A frame of this stream has been written.
    pub(super) fn handle_written(&mut self, output: &Output, now: Instant) {
        self.exchange.handle_sent(1, self.backlog(output), now);
    }

    pub(super) fn queued_until(&self) -> u64 {
        self.queued_until
    }

    fn backlog(&self, output: &Output) -> Backlog {
        let is_behind = match self.upload {
            // A source is not late while TLS holds its last piece.
            Upload::Open if self.exchange.message().body_length != BodyLength::Absent => {
                output.flushed() < self.queued_until
            }
            Upload::Ending(_) => true,
            Upload::Open | Upload::Queued => output.written() < self.queued_until,
        };
        if is_behind || !self.unsent.is_empty() { Backlog::Unwritten } else { Backlog::Empty }
    }

    /// Keeps one piece ready for the stream's turn. An end needs no turn, and no window.
    fn pull(
        &mut self,
        connection: &mut Connection,
        output: &mut Output,
        turn: &mut Turn<'_>,
    ) -> Result<(), Error> {
        // A stream is left untouched until the head has gone, so that a request which meets a dead
        // connection can still move to another.
        if self.exchange.delivery() == Delivery::NotSent && !self.exchange.message().body.is_bytes()
        {
            return Ok(());
        }
        for _ in 0..MOST_EMPTY_PIECES {
            if !self.unsent.is_empty() {
                return Ok(());
            }
            let piece = match mem::replace(&mut self.upload, Upload::Queued) {
                Upload::Open => {
                    self.upload = Upload::Open;
                    self.exchange.poll_body(turn.reads)?
                }
                Upload::Ending(trailers) => {
                    connection
                        .send_trailers(self.id, trailers.iter().flat_map(|it| request_fields(it)));
                    self.queued_until = output.mark(self.id, connection);
                    return Ok(());
                }
                Upload::Queued => return Ok(()),
            };
            match piece {
                Piece::Pending => {
                    self.exchange.handle_sent(0, self.backlog(output), turn.now);
                    return Ok(());
                }
                Piece::Data(data) => self.unsent = data,
                Piece::End(data, trailers) => {
                    (self.unsent, self.upload) = (data, Upload::Ending(trailers.map(Box::new)));
                }
            }
            if !self.unsent.is_empty() {
                self.exchange.handle_sent(0, Backlog::Unwritten, turn.now);
                connection.resume_upload(self.id);
            }
        }
        self.exchange.wake_source();
        Ok(())
    }

    /// The bytes may have an owner of the user's, whose drop is the user's code.
    #[inline]
    fn drop_unsent(&mut self) {
        if !self.unsent.is_empty() {
            let unsent = mem::take(&mut self.unsent);
            contain("dropping a request's body", || drop(unsent));
        }
    }
}

/// Takes out what the codec would not send.
pub(in crate::wire) fn remove_http1_fields(map: &mut HeaderMap) {
    let unsent = (map.iter().zip(request_fields(map)))
        .filter(|(_, field)| http2::is_for_http1_only(*field, request_fields(map)))
        .map(|((name, _), _)| name.clone());
    for name in Vec::from_iter(unsent) {
        map.remove(name);
    }
}

fn request_fields(map: &HeaderMap) -> impl Iterator<Item = RequestField<'_>> {
    map.iter().map(|(name, value)| RequestField {
        name: name.as_str().as_bytes(),
        value: value.as_bytes(),
        is_sensitive: value.is_sensitive(),
    })
}

/// A request with more has them gathered on the heap.
const USUAL_FIELDS: usize = 24;
/// One frame.
const SMALL_BODY: usize = 16 * 1024;
/// As much as one read of the socket brings.
const LARGEST_PIECE: usize = 256 * 1024;
/// A source that yields more empty pieces in a row goes on in a later turn.
const MOST_EMPTY_PIECES: usize = 16;
