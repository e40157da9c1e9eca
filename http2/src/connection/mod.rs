//! One connection: its state, its timers, and the ways in which it and its streams end.
//!
//! `send` has the calls that make requests, and `receive` handles the server's frames.

mod receive;
mod send;

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use crate::flood::FutileFrames;
use crate::frame::{Output, Reader};
use crate::probe::{Probe, Step};
use crate::resets::Resets;
use crate::stream::{Stream, Streams};
use crate::window::{INITIAL_WINDOW, MAX_WINDOW, ReceiveWindow, SendWindow};
use crate::{
    Config, ConnectionError, ErrorCode, Event, GoAway, Reach, Retire, Scratch, StreamError,
    StreamId, hpack, settings,
};

/// The client's end of an HTTP/2 connection.
///
/// # Calling order
///
/// In each turn of its event loop, the caller:
///
/// 1. Passes all that it reads to [`handle_input`](Self::handle_input), and the end of the input to
///    [`handle_eof`](Self::handle_eof). It never stops reading for a slow consumer: it keeps that
///    stream's bytes, and calls [`release_capacity`](Self::release_capacity) as they are taken.
/// 2. Calls [`handle_timeout`](Self::handle_timeout) if [`next_timeout`](Self::next_timeout) is due.
/// 3. Starts requests with [`open_stream`](Self::open_stream), and gives them up with
///    [`reset`](Self::reset). Neither has to wait for the server's first frame.
/// 4. Drains [`poll_event`](Self::poll_event).
/// 5. Answers [`poll_writable`](Self::poll_writable) with [`send_data`](Self::send_data) until it
///    yields nothing. Bodies come last so that heads and control frames go before them.
/// 6. Writes [`poll_transmit`](Self::poll_transmit), which has the frames of all streams, and
///    reports it to [`handle_transmitted`](Self::handle_transmitted). That makes room for step 5.
///
/// Steps 1 to 3 may be mixed in any order, and steps 4 to 6 must follow any of them. The work of a
/// turn is bounded by the input that the caller passes in it.
///
/// # The end of a stream
///
/// Each stream ends in exactly one of these ways, and nothing names it afterwards:
///
/// - a part of its response comes with [`Remaining::Nothing`](crate::Remaining::Nothing);
/// - [`Event::Failed`];
/// - the caller resets it;
/// - after [`Remaining::Upload`](crate::Remaining::Upload), the caller ends the request's body, or
///   [`Event::UploadStopped`] comes.
///
/// # Example
///
/// ```
/// use std::time::Instant;
///
/// use moorline_http2::{
///     BodyLength, Config, Connection, Event, Part, Remaining, RequestField, RequestHead, Scratch,
/// };
///
/// let now = Instant::now();
/// let mut scratch = Scratch::default();
/// let mut connection = Connection::new(&Config::default(), now);
///
/// let mut upload = &b"ping"[..];
/// let head = RequestHead {
///     method: "POST",
///     scheme: "https",
///     authority: b"example.com",
///     path: b"/echo",
///     body: BodyLength::Known(4),
/// };
/// let fields = || [RequestField::new("content-type", "text/plain")];
/// connection.open_stream(&head, fields, 7, &mut scratch)?;
/// while let Some((stream, _room)) = connection.poll_writable() {
///     upload = &upload[connection.send_data(stream, upload, true)..];
/// }
///
/// let mut socket = Vec::new();
/// while let Some(bytes) = connection.poll_transmit() {
///     let written = std::io::Write::write(&mut socket, bytes)?;
///     connection.handle_transmitted(written, &mut scratch);
/// }
///
/// // SETTINGS, HEADERS with the status 200, and DATA that ends the stream.
/// let mut input = &b"\0\0\0\x04\0\0\0\0\0\
///                    \0\0\x01\x01\x04\0\0\0\x01\x88\
///                    \0\0\x04\0\x01\0\0\0\x01pong"[..];
/// let mut body = Vec::new();
/// let mut is_whole = false;
/// while let Some(received) = connection.handle_input(&mut input, &mut scratch, now) {
///     assert_eq!(received.stream.token(), 7);
///     match received.part {
///         Part::Head(head) => assert_eq!(head.status, 200),
///         Part::Data(data) => {
///             body.extend_from_slice(data);
///             connection.release_capacity(received.stream, data.len());
///         }
///         Part::Interim(_) | Part::Trailers(_) => {}
///     }
///     is_whole = received.remaining == Remaining::Nothing;
/// }
/// assert!(is_whole && body == b"pong");
/// assert_eq!(connection.poll_event(), Some(Event::StreamLimit(u32::MAX)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Connection {
    state: State,
    server: Server,
    streams: Streams,
    events: VecDeque<Event>,
    reader: Reader,
    output: Output,
    decoder: hpack::Decoder,
    encoder: hpack::Encoder,
    send_window: SendWindow,
    receive_window: ReceiveWindow,
    /// The receive window that each stream starts with.
    stream_window: u32,
    resets: Resets,
    probe: Probe,
    futile_frames: FutileFrames,
    /// Blocks on streams that are over. Decoding one can be much work, so no progress excuses them.
    late_blocks: FutileFrames,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Open,
    Retired,
    Closed,
}

/// What the server has told us.
struct Server {
    has_sent_settings: bool,
    stream_limit: u32,
    /// The send window that each stream starts with.
    stream_window: u32,
    head_limit: Option<u32>,
    go_away: Option<GoAway>,
    refusals: usize,
}

impl Connection {
    /// A connection whose preface is ready to be written.
    pub fn new(config: &Config, now: Instant) -> Self {
        // Our windows are never below the initial one, so they need no acknowledgement to hold.
        let stream_window = config.stream_window.clamp(INITIAL_WINDOW, MAX_WINDOW);
        let connection_window = config.connection_window.clamp(INITIAL_WINDOW, MAX_WINDOW);
        let mut output = Output::new(&settings::ours(stream_window));
        if connection_window > INITIAL_WINDOW {
            output.window_update(0, connection_window - INITIAL_WINDOW);
        }
        Self {
            state: State::Open,
            server: Server {
                has_sent_settings: false,
                stream_limit: config.assumed_stream_limit,
                stream_window: INITIAL_WINDOW,
                head_limit: None,
                go_away: None,
                refusals: 0,
            },
            streams: Streams::new(),
            events: VecDeque::new(),
            reader: Reader::default(),
            output,
            decoder: hpack::Decoder::default(),
            encoder: hpack::Encoder::default(),
            send_window: SendWindow::new(INITIAL_WINDOW),
            receive_window: ReceiveWindow::new(connection_window),
            stream_window,
            resets: Resets::default(),
            probe: Probe::new(config, now),
            futile_frames: FutileFrames::new(now),
            late_blocks: FutileFrames::new(now),
        }
    }

    /// The next thing that has happened.
    #[inline]
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// The bytes that wait to be written, if any do.
    #[inline]
    pub fn poll_transmit(&self) -> Option<&[u8]> {
        Some(self.output.queued()).filter(|bytes| !bytes.is_empty())
    }

    /// The first `bytes` of [`poll_transmit`](Self::poll_transmit) were given to the socket or to
    /// TLS. Report this before any other call, as [`Reach::Unsent`] rests on it.
    ///
    /// # Panics
    ///
    /// If fewer bytes were waiting.
    pub fn handle_transmitted(&mut self, bytes: usize, scratch: &mut Scratch) {
        self.output.handle_written(bytes);
        self.return_memory_if_idle(scratch);
    }

    /// The input has ended, cleanly or not. Every open stream ends.
    ///
    /// After a failed write, read what is left before calling this: a GOAWAY in it may prove that
    /// requests were not processed.
    pub fn handle_eof(&mut self) {
        self.end(match self.server.go_away.clone() {
            Some(notice) => ConnectionError::GoAway(notice),
            None => self.reader.error_at_eof(),
        });
    }

    /// When [`handle_timeout`](Self::handle_timeout) is due. By default that is never, until a
    /// stream is reset.
    #[inline]
    pub fn next_timeout(&self) -> Option<Instant> {
        if self.state == State::Closed {
            return None;
        }
        let of_probe = self.probe.next_timeout(self.open_streams() == 0);
        [of_probe, self.resets.next_timeout()].into_iter().flatten().min()
    }

    /// Does what is due at `now`. An early call does no harm.
    pub fn handle_timeout(&mut self, now: Instant) {
        if self.state == State::Closed {
            return;
        }
        self.send_resets(now);
        if let Some(step) = self.probe.handle_timeout(self.open_streams() == 0, now) {
            self.take_probe_step(step);
        }
    }

    /// Gives a stream up, at no cost to the others. No event names it afterwards.
    ///
    /// The server may still act on the request, even if it has not been written yet. If the server
    /// has been silent, this also starts a probe, which finds out whether the connection is dead.
    pub fn reset(&mut self, stream: StreamId, now: Instant) {
        if self.streams.remove(stream.number).is_none() {
            self.events.retain(|event| match event {
                Event::Failed { stream: named, .. } | Event::UploadStopped(named) => {
                    *named != stream
                }
                Event::StreamLimit(_) | Event::Retire(_) | Event::Closed(_) => true,
            });
            return;
        }
        // The PING goes first, since gRPC servers are stricter with one that finds no stream open.
        if let Some(step) = self.probe.handle_reset(stream.number, now) {
            self.take_probe_step(step);
        }
        self.resets.push(stream.number, ErrorCode::CANCEL);
        self.send_resets(now);
    }

    /// Ends the connection and every open stream, and queues a GOAWAY.
    ///
    /// After this or any [`Event::Closed`], try once to write what is queued, and close the socket.
    pub fn close(&mut self) {
        self.end(ConnectionError::LocallyClosed);
    }

    /// Whether the connection is neither retired nor closed.
    #[inline]
    pub fn takes_streams(&self) -> bool {
        self.state == State::Open
    }

    /// Whether the server has been asked for a sign of life, and has sent nothing since.
    #[inline]
    pub fn is_probing(&self) -> bool {
        self.state != State::Closed && self.probe.is_under_way()
    }

    /// The [`keep_alive`](Config::keep_alive) that it was made with.
    pub fn keep_alive(&self) -> Option<Duration> {
        self.probe.keep_alive()
    }

    /// The server is still taking a backlog of output. A probe may be behind that, and gets its
    /// whole time from `now` on.
    pub fn handle_send_progress(&mut self, now: Instant) {
        self.probe.postpone(now);
    }

    /// How many streams are open.
    #[inline]
    pub fn open_streams(&self) -> usize {
        self.streams.len()
    }

    /// How many streams may be open at once: the server's limit, or until then the assumed one.
    #[inline]
    pub fn stream_limit(&self) -> u32 {
        self.server.stream_limit
    }

    fn take_probe_step(&mut self, step: Step) {
        match step {
            Step::Ping => self.output.ping(),
            Step::Settings => self.output.settings(&[]),
            Step::Retire => {
                self.retire(Retire::Silence);
                self.output.settings(&[]);
            }
            Step::Close => self.end(ConnectionError::Unresponsive),
        }
    }

    fn send_resets(&mut self, now: Instant) {
        while let Some((stream, code)) = self.resets.poll(now) {
            self.output.reset(stream, code);
        }
        if self.resets.is_spent(self.streams.ever_opened()) {
            self.retire(Retire::Resets);
        }
    }

    fn retire(&mut self, reason: Retire) {
        if self.state == State::Open {
            self.state = State::Retired;
            self.events.push_back(Event::Retire(reason));
        }
    }

    #[cold]
    fn end(&mut self, error: ConnectionError) {
        if self.state == State::Closed {
            return;
        }
        self.state = State::Closed;
        for stream in self.streams.remove_after(0) {
            let is_unsent = self.output.withdraw_from(stream.position);
            let reach = if is_unsent { Reach::Unsent } else { Reach::MaybeProcessed };
            self.report_end(&stream, StreamError::Connection(error.clone()), reach);
        }
        match error.farewell() {
            Some(code) => self.output.go_away(code),
            None => self.output.clear(),
        }
        self.events.push_back(Event::Closed(error));
    }

    /// Tells the caller of a stream that was removed before it was over.
    fn report_end(&mut self, stream: &Stream, error: StreamError, reach: Reach) {
        if stream.response.is_whole() {
            self.events.push_back(Event::UploadStopped(stream.id));
            return;
        }
        // A server that has begun to answer has seen the request, whatever it says afterwards.
        let reach = if stream.response.has_begun() { Reach::MaybeProcessed } else { reach };
        self.events.push_back(Event::Failed { stream: stream.id, error, reach });
    }

    #[inline]
    fn return_memory_if_idle(&mut self, scratch: &mut Scratch) {
        if self.streams.len() == 0 {
            self.output.return_memory(&mut scratch.buffers);
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("state", &self.state)
            .field("open_streams", &self.open_streams())
            .field("stream_limit", &self.stream_limit())
            .finish_non_exhaustive()
    }
}
