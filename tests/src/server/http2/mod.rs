//! A server's side of HTTP/2, apart from its socket.
//!
//! It is strict, because the client should send nothing sloppy: a breach of the protocol, of a
//! window or of the stream limit is an error of kind `InvalidData`.

mod fields;
mod frames;
mod receive;

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use bytes::{Bytes, BytesMut};

use self::fields::Hpack;
use self::frames::*;
use crate::Request;

/// The streams of one HTTP/2 connection. [`Peer`](crate::Peer) serves one at a time with it, and a
/// server of many can drive it by itself.
#[derive(Debug)]
pub struct Multiplexer {
    input: BytesMut,
    output: Vec<u8>,
    has_preface: bool,
    hpack: Hpack,
    /// A HEADERS frame whose CONTINUATION is due.
    unfinished_block: Option<Frame>,
    streams: BTreeMap<u32, Stream>,
    arrivals: VecDeque<(u32, Request)>,
    last_opened: u32,
    /// Streams above this one are ignored, as a GOAWAY has said.
    last_accepted: u32,
    /// The stream limit that the client has acknowledged, and those that it has yet to.
    limit: u32,
    announced_limits: VecDeque<u32>,
    upload_window: u32,
    /// The client's window for the connection, and the one that each stream starts with.
    credit: i64,
    initial_credit: i64,
    resets: usize,
}

/// What a server sends on a stream.
#[derive(Clone, Debug)]
pub enum Part {
    /// A head or trailers.
    Fields(Vec<(String, String)>),
    /// Bytes of the body.
    Data(Bytes),
    /// The end of the response. It shares the frame of a part that is still queued before it.
    End,
    /// RST_STREAM with this code.
    Reset(u32),
}

/// How far the client has got with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inflow {
    /// More may come.
    Open,
    /// All of it has come.
    Whole,
    /// Its stream was reset before that.
    Cut,
}

#[derive(Debug)]
struct Stream {
    inflow: Inflow,
    unread: Vec<u8>,
    /// What is left of the length that the request states.
    length_left: Option<u64>,
    upload_credit: u32,
    unsent: VecDeque<Part>,
    credit: i64,
    is_answered: bool,
    is_reset: bool,
    is_released: bool,
}

impl Stream {
    fn is_closed(&self) -> bool {
        self.is_reset || (self.is_answered && self.inflow == Inflow::Whole)
    }

    fn reset(&mut self) {
        self.is_reset = true;
        self.unsent.clear();
        if self.inflow == Inflow::Open {
            self.inflow = Inflow::Cut;
        }
    }

    /// Takes the end of the response if it is next, and returns the flags that say so.
    fn take_end(&mut self) -> u8 {
        self.is_answered = matches!(self.unsent.front(), Some(Part::End));
        if !self.is_answered {
            return 0;
        }
        self.unsent.pop_front();
        END_STREAM
    }

    /// The next frame, if the windows allow it. One of HEADERS may be too large to send whole.
    fn next_frame(&mut self, id: u32, credit: &mut i64, hpack: &mut Hpack) -> Option<Frame> {
        let room = self.credit.min(*credit).clamp(0, LARGEST_PAYLOAD as i64) as usize;
        if room == 0 && matches!(self.unsent.front(), Some(Part::Data(_))) {
            return None;
        }
        Some(match self.unsent.pop_front()? {
            Part::Fields(fields) => Frame::new(HEADERS, self.take_end(), id, hpack.encode(&fields)),
            Part::Data(mut data) => {
                let piece = data.split_to(room.min(data.len()));
                self.credit -= piece.len() as i64;
                *credit -= piece.len() as i64;
                if !data.is_empty() {
                    self.unsent.push_front(Part::Data(data));
                }
                Frame::new(DATA, self.take_end(), id, piece)
            }
            Part::End => {
                self.is_answered = true;
                Frame::new(DATA, END_STREAM, id, "")
            }
            Part::Reset(code) => {
                self.reset();
                Frame::of_numbers(RST_STREAM, id, &[code])
            }
        })
    }
}

impl Multiplexer {
    /// A connection that allows `limit` streams, each with `upload_window` bytes that are unread.
    pub fn new(limit: u32, upload_window: u32) -> Self {
        // The client may use the default until it has heard of another.
        let upload_window = upload_window.max(DEFAULT_WINDOW);
        let mut output = Vec::new();
        let settings = [(MAX_CONCURRENT_STREAMS, limit), (INITIAL_WINDOW_SIZE, upload_window)];
        Frame::of_settings(&settings).append_to(&mut output);
        Frame::of_numbers(WINDOW_UPDATE, 0, &[1 << 30]).append_to(&mut output);
        Self {
            input: BytesMut::new(),
            output,
            has_preface: false,
            hpack: Hpack::default(),
            unfinished_block: None,
            streams: BTreeMap::new(),
            arrivals: VecDeque::new(),
            last_opened: 0,
            last_accepted: u32::MAX,
            limit: u32::MAX,
            announced_limits: [limit].into(),
            upload_window,
            credit: DEFAULT_WINDOW.into(),
            initial_credit: DEFAULT_WINDOW.into(),
            resets: 0,
        }
    }

    /// The next head that has arrived. Its stream is known until it is [released](Self::release).
    pub fn next_request(&mut self) -> Option<(u32, Request)> {
        self.arrivals.pop_front()
    }

    /// Takes at most `most` bytes of a request's body, and lets the client send as many more.
    pub fn take_body(&mut self, id: u32, most: usize) -> Vec<u8> {
        let stream = self.stream(id);
        let rest = stream.unread.split_off(most.min(stream.unread.len()));
        let taken = mem::replace(&mut stream.unread, rest);
        if !taken.is_empty() && stream.inflow == Inflow::Open {
            stream.upload_credit += taken.len() as u32;
            self.write(&Frame::of_numbers(WINDOW_UPDATE, id, &[taken.len() as u32]));
        }
        taken
    }

    /// How far the request has got.
    pub fn inflow(&self, id: u32) -> Inflow {
        self.streams[&id].inflow
    }

    /// Whether either side has reset the stream.
    pub fn is_reset(&self, id: u32) -> bool {
        self.streams[&id].is_reset
    }

    /// Whether parts of the response have yet to go into the output.
    pub fn has_unsent(&self, id: u32) -> bool {
        !self.streams[&id].unsent.is_empty()
    }

    /// How many streams the client has reset since the last call.
    pub fn take_resets(&mut self) -> usize {
        mem::take(&mut self.resets)
    }

    /// Queues parts of a response, unless its stream has been reset.
    pub fn send(&mut self, id: u32, parts: impl IntoIterator<Item = Part>) {
        let stream = self.stream(id);
        if !stream.is_reset {
            stream.unsent.extend(parts);
        }
    }

    /// The caller will not name the stream again. What is queued on it still goes out.
    pub fn release(&mut self, id: u32) {
        self.stream(id).is_released = true;
    }

    /// Announces another stream limit.
    pub fn set_limit(&mut self, limit: u32) {
        self.announced_limits.push_back(limit);
        self.write(&Frame::of_settings(&[(MAX_CONCURRENT_STREAMS, limit)]));
    }

    /// Sends GOAWAY, and ignores every stream above `last`.
    pub fn go_away(&mut self, last: u32, code: u32) {
        self.last_accepted = self.last_accepted.min(last);
        self.streams.range_mut(last + 1..).for_each(|(_, stream)| stream.reset());
        for (id, _) in self.arrivals.iter().filter(|(id, _)| *id > last) {
            self.streams.remove(id);
        }
        self.arrivals.retain(|(id, _)| *id <= last);
        self.write(&Frame::of_numbers(GOAWAY, 0, &[self.last_accepted, code]));
    }

    /// All that the windows let out. The streams take turns of one frame.
    pub fn take_output(&mut self) -> Vec<u8> {
        loop {
            let before = self.output.len();
            for (&id, stream) in &mut self.streams {
                match stream.next_frame(id, &mut self.credit, &mut self.hpack) {
                    Some(frame) if frame.kind == HEADERS => append_block(frame, &mut self.output),
                    Some(frame) => frame.append_to(&mut self.output),
                    None => {}
                }
            }
            if self.output.len() == before {
                self.streams.retain(|_, stream| !(stream.is_released && stream.is_closed()));
                return mem::take(&mut self.output);
            }
        }
    }

    fn stream(&mut self, id: u32) -> &mut Stream {
        self.streams.get_mut(&id).expect("a stream that has not been released")
    }

    fn write(&mut self, frame: &Frame) {
        frame.append_to(&mut self.output);
    }
}

fn append_block(mut frame: Frame, output: &mut Vec<u8>) {
    while frame.payload.len() > LARGEST_PAYLOAD {
        let rest = frame.payload.split_off(LARGEST_PAYLOAD);
        frame.append_to(output);
        frame = Frame::new(CONTINUATION, 0, frame.stream, rest);
    }
    frame.flags |= END_HEADERS;
    frame.append_to(output);
}
