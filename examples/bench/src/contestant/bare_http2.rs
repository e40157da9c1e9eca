//! The limit over HTTP/2: fixed bytes on one connection, and one write for each poll.
//!
//! It decodes no header but the status, and offers the largest windows. It does not count the
//! server's windows, which the benchmark's own servers keep wide enough.

use std::collections::VecDeque;
use std::io::ErrorKind;

use anyhow::{Context, Result, bail, ensure};
use mio::net::TcpStream;
use mio::{Events, Poll, Token};

use super::Destination;
use crate::payload::{ACCEPT, Post, USER_AGENT};
use crate::trial::{Job, Turn};
use crate::wire::Wire;

pub(super) fn run(job: &'static Job, turns: Vec<Turn>) -> Result<()> {
    let destination = Destination::resolve(job, &job.uri)?;
    let mut poll = Poll::new()?;
    let socket = TcpStream::connect(destination.address)?;
    let tls = destination.start_tls()?.map(Into::into);
    let mut wire = Wire::new(socket, tls, poll.registry(), Token(0))?;

    let mut connection = Connection::new(job);
    turns.into_iter().for_each(|turn| connection.request(turn));
    let (mut events, mut scratch) = (Events::with_capacity(1), vec![0; 256 * 1024]);
    loop {
        match poll.poll(&mut events, None) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            result => result?,
        }
        wire.receive(&mut scratch, |bytes| connection.receive(bytes))?;
        ensure!(!events.iter().any(|event| event.is_read_closed()), "the server has closed");
        let sent = wire.send(&connection.output)?;
        connection.output.drain(..sent);
    }
}

struct Connection {
    job: &'static Job,
    /// The first request's fields, which fill the server's table, and then references to them.
    first_block: Vec<u8>,
    later_block: Vec<u8>,
    output: Vec<u8>,
    /// The streams from `oldest_id` on, with `None` for those that have ended.
    streams: VecDeque<Option<Stream>>,
    oldest_id: u32,
    /// The header of the frame that is arriving, and how much of the whole frame has come.
    header: [u8; HEADER_LENGTH],
    position: usize,
    /// Body bytes since the last WINDOW_UPDATE.
    uncredited: u32,
}

impl Connection {
    fn new(job: &'static Job) -> Self {
        let mut output = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
        let settings = [&INITIAL_WINDOW_SIZE[..], &LARGEST_WINDOW.to_be_bytes()].concat();
        write_frame(&mut output, SETTINGS, 0, 0, &settings);
        let increment = LARGEST_WINDOW - DEFAULT_WINDOW;
        write_frame(&mut output, WINDOW_UPDATE, 0, 0, &increment.to_be_bytes());
        let (first_block, later_block) = field_blocks(job);
        Self {
            job,
            first_block,
            later_block,
            output,
            streams: VecDeque::new(),
            oldest_id: 1,
            header: [0; HEADER_LENGTH],
            position: 0,
            uncredited: 0,
        }
    }

    fn request(&mut self, turn: Turn) {
        let id = self.oldest_id + 2 * self.streams.len() as u32;
        self.streams.push_back(Some(Stream { turn, received: 0 }));
        let block = if id == 1 { &self.first_block } else { &self.later_block };
        match self.job.post() {
            None => write_frame(&mut self.output, HEADERS, END_HEADERS | END_STREAM, id, block),
            Some(post) => {
                write_frame(&mut self.output, HEADERS, END_HEADERS, id, block);
                write_frame(&mut self.output, DATA, END_STREAM, id, post.body);
            }
        }
    }

    fn receive(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.position < HEADER_LENGTH {
                let piece = take(&mut bytes, HEADER_LENGTH - self.position);
                self.header[self.position..][..piece.len()].copy_from_slice(piece);
                self.position += piece.len();
                if self.position < HEADER_LENGTH {
                    break;
                }
            }
            let frame = Frame::parse(self.header);
            let offset = self.position - HEADER_LENGTH;
            let piece = take(&mut bytes, frame.length - offset);
            self.position += piece.len();
            self.check(&frame, offset, piece)?;
            if offset + piece.len() == frame.length {
                self.position = 0;
                self.end_frame(&frame)?;
            }
        }
        Ok(())
    }

    /// Checks the piece of a frame's payload that starts at `offset`.
    fn check(&mut self, frame: &Frame, offset: usize, piece: &[u8]) -> Result<()> {
        match (frame.kind, piece) {
            (HEADERS, [first, ..]) if offset == 0 => {
                ensure!(*first == STATUS_200, "the status is not 200");
            }
            (DATA, _) => {
                let expected = &self.job.expected;
                let stream = self.slot(frame.stream)?.as_mut().context("DATA after the end")?;
                expected.piece(stream.received, piece)?;
                stream.received += piece.len();
                self.uncredited += piece.len() as u32;
            }
            _ => {}
        }
        Ok(())
    }

    fn end_frame(&mut self, frame: &Frame) -> Result<()> {
        match frame.kind {
            DATA | HEADERS if frame.flags & END_STREAM != 0 => self.end_stream(frame.stream)?,
            SETTINGS if frame.flags & ACK == 0 => {
                write_frame(&mut self.output, SETTINGS, ACK, 0, &[]);
            }
            RST_STREAM => bail!("the server reset a stream"),
            GOAWAY => bail!("the server sent GOAWAY"),
            _ => {}
        }
        if self.uncredited > LARGEST_WINDOW / 2 {
            write_frame(&mut self.output, WINDOW_UPDATE, 0, 0, &self.uncredited.to_be_bytes());
            self.uncredited = 0;
        }
        Ok(())
    }

    fn end_stream(&mut self, id: u32) -> Result<()> {
        let stream = self.slot(id)?.take().context("a stream ended twice")?;
        while let Some(None) = self.streams.front() {
            self.streams.pop_front();
            self.oldest_id += 2;
        }
        if let Some(next) = stream.turn.finish(self.job.expected.end(stream.received)) {
            self.request(next);
        }
        Ok(())
    }

    fn slot(&mut self, id: u32) -> Result<&mut Option<Stream>> {
        let index = id.checked_sub(self.oldest_id).map(|distance| distance as usize / 2);
        index.and_then(|index| self.streams.get_mut(index)).context("a frame for no open stream")
    }
}

struct Stream {
    turn: Turn,
    received: usize,
}

struct Frame {
    length: usize,
    kind: u8,
    flags: u8,
    stream: u32,
}

impl Frame {
    fn parse(header: [u8; HEADER_LENGTH]) -> Self {
        let [high, middle, low, kind, flags, stream @ ..] = header;
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        Self { length, kind, flags, stream: u32::from_be_bytes(stream) }
    }
}

fn write_frame(output: &mut Vec<u8>, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
    output.extend_from_slice(&(payload.len() as u32).to_be_bytes()[1..]);
    output.extend_from_slice(&[kind, flags]);
    output.extend_from_slice(&stream.to_be_bytes());
    output.extend_from_slice(payload);
}

/// The request's fields as literals to be indexed (RFC 7541 §6.2.1), and as those indices (§6.1).
fn field_blocks(job: &Job) -> (Vec<u8>, Vec<u8>) {
    let mut fields = vec![
        (":method", if job.post().is_some() { "POST" } else { "GET" }),
        (":scheme", if job.is_https() { "https" } else { "http" }),
        (":authority", job.authority()),
        (":path", job.target()),
        ("user-agent", USER_AGENT),
        ("accept", ACCEPT),
    ];
    let length = job.post().map(|post| post.body.len().to_string());
    if let Some(length) = &length {
        fields.extend(Post::FIELDS);
        fields.push(("content-length", length));
    }

    let mut literals = Vec::new();
    for (name, value) in &fields {
        literals.push(LITERAL_TO_INDEX);
        for text in [name, value] {
            assert!(text.len() < 127, "a longer string would need a second byte of length");
            literals.push(text.len() as u8);
            literals.extend_from_slice(text.as_bytes());
        }
    }
    let indices = (0..fields.len() as u8).rev().map(|age| INDEXED | (NEWEST_ENTRY + age));
    (literals, indices.collect())
}

/// Splits off the first `most` bytes, or all if there are fewer.
fn take<'a>(bytes: &mut &'a [u8], most: usize) -> &'a [u8] {
    let (taken, rest) = bytes.split_at(most.min(bytes.len()));
    *bytes = rest;
    taken
}

const HEADER_LENGTH: usize = 9;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;

const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;

const INITIAL_WINDOW_SIZE: [u8; 2] = [0, 4];
const DEFAULT_WINDOW: u32 = 65_535;
const LARGEST_WINDOW: u32 = (1 << 31) - 1;

const INDEXED: u8 = 0x80;
const LITERAL_TO_INDEX: u8 = 0x40;
const NEWEST_ENTRY: u8 = 62;
const STATUS_200: u8 = INDEXED | 8;
