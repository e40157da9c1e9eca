//! The open streams, their ids, and the turns that their uploads take.
//!
//! A stream that is over leaves no record. A late frame is known by its id alone: odd, already
//! used, and not open.

use std::collections::{HashMap, VecDeque};

use foldhash::fast::FixedState;

use crate::response::Response;
use crate::window::{ReceiveWindow, SendWindow};
use crate::{Remaining, Violation};

/// Names a stream of one connection. Once the stream is over, calls that name it do nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId {
    pub(crate) number: u32,
    token: usize,
}

impl StreamId {
    /// The stream's identifier on the wire. No other stream of the connection has it.
    #[inline]
    pub fn number(self) -> u32 {
        self.number
    }

    /// What the caller gave to [`open_stream`](crate::Connection::open_stream).
    #[inline]
    pub fn token(self) -> usize {
        self.token
    }
}

pub(crate) struct Stream {
    pub(crate) id: StreamId,
    pub(crate) response: Response,
    pub(crate) upload: Upload,
    pub(crate) send_window: SendWindow,
    pub(crate) receive_window: ReceiveWindow,
    /// Where the request starts among all the bytes of the connection's output.
    pub(crate) position: u64,
}

impl Stream {
    #[inline]
    pub(crate) fn remaining(&self) -> Remaining {
        if !self.response.is_whole() {
            Remaining::Response
        } else if self.upload == Upload::Ended {
            Remaining::Nothing
        } else {
            Remaining::Upload
        }
    }
}

/// How far a request's body has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Upload {
    /// It waits for the caller to have more.
    Starved,
    /// It waits for its turn, and is in [`Streams::turns`].
    Queued,
    /// It waits for the stream's window.
    Blocked,
    Ended,
}

pub(crate) struct Streams {
    /// We choose the keys, so the hash needs no secret.
    open: HashMap<u32, Stream, FixedState>,
    /// Exactly the streams whose upload is [`Upload::Queued`].
    turns: VecDeque<u32>,
    next_number: u32,
}

impl Streams {
    pub(crate) fn new() -> Self {
        Self { open: HashMap::default(), turns: VecDeque::new(), next_number: 1 }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.open.len()
    }

    #[inline]
    pub(crate) fn next_number(&self) -> u32 {
        self.next_number
    }

    pub(crate) fn ever_opened(&self) -> usize {
        self.next_number as usize / 2
    }

    #[inline]
    pub(crate) fn is_out_of_ids(&self) -> bool {
        self.next_number > LAST_NUMBER
    }

    #[inline]
    pub(crate) fn take_id(&mut self, token: usize) -> StreamId {
        let id = StreamId { number: self.next_number, token };
        self.next_number += 2;
        id
    }

    #[inline]
    pub(crate) fn insert(&mut self, stream: Stream) {
        if stream.upload == Upload::Queued {
            self.turns.push_back(stream.id.number);
        }
        self.open.insert(stream.id.number, stream);
    }

    #[inline]
    pub(crate) fn get(&mut self, number: u32) -> Option<&mut Stream> {
        self.open.get_mut(&number)
    }

    /// The stream that a frame names, or `None` if that stream is over.
    #[inline]
    pub(crate) fn addressed(&mut self, number: u32) -> Result<Option<&mut Stream>, Violation> {
        if number.is_multiple_of(2) || number >= self.next_number {
            return Err(Violation::IdleStream);
        }
        Ok(self.get(number))
    }

    #[inline]
    pub(crate) fn remove(&mut self, number: u32) -> Option<Stream> {
        let stream = self.open.remove(&number)?;
        if stream.upload == Upload::Queued {
            self.leave_turns(number);
        }
        Some(stream)
    }

    /// Removes the streams after `last`, and returns them in the order of opening.
    pub(crate) fn remove_after(&mut self, last: u32) -> Vec<Stream> {
        self.turns.retain(|&number| number <= last);
        let removed = self.open.extract_if(|&number, _| number > last);
        let mut streams: Vec<_> = removed.map(|(_, stream)| stream).collect();
        streams.sort_unstable_by_key(|stream| stream.id.number);
        streams
    }

    /// Puts the stream's upload last in line, if it is in the state `from`.
    pub(crate) fn queue_upload(&mut self, number: u32, from: Upload) {
        if let Some(stream) = self.get(number).filter(|stream| stream.upload == from) {
            stream.upload = Upload::Queued;
            self.turns.push_back(number);
        }
    }

    pub(crate) fn awaits_turn(&self, number: u32) -> bool {
        let stream = self.open.get(&number);
        stream.is_some_and(|it| it.upload == Upload::Queued && it.send_window.available() > 0)
    }

    /// The next stream in line that has window. It counts as starved until it is queued again.
    pub(crate) fn next_upload(&mut self) -> Option<(StreamId, usize)> {
        loop {
            let number = self.turns.pop_front()?;
            let stream = self.get(number).expect("a removed stream leaves the line");
            let window = stream.send_window.available();
            if window > 0 {
                stream.upload = Upload::Starved;
                return Some((stream.id, window));
            }
            stream.upload = Upload::Blocked;
        }
    }

    /// Notes that the request is whole, which ends the stream if the response is.
    pub(crate) fn end_upload(&mut self, number: u32) {
        let Some(stream) = self.get(number) else { return };
        let was_queued = stream.upload == Upload::Queued;
        stream.upload = Upload::Ended;
        if stream.response.is_whole() {
            self.open.remove(&number);
        }
        if was_queued {
            self.leave_turns(number);
        }
    }

    /// Applies a change of the server's initial window to every upload (RFC 9113 6.9.2).
    pub(crate) fn shift_send_windows(&mut self, change: i64) -> Result<(), Violation> {
        for stream in self.open.values_mut().filter(|stream| stream.upload != Upload::Ended) {
            stream.send_window.shift(change)?;
            if stream.upload == Upload::Blocked {
                stream.upload = Upload::Queued;
                self.turns.push_back(stream.id.number);
            }
        }
        Ok(())
    }

    /// Searches from the back, where a body that is sent right after its head is found at once.
    fn leave_turns(&mut self, number: u32) {
        if let Some(place) = self.turns.iter().rposition(|&queued| queued == number) {
            self.turns.remove(place);
        }
    }

    #[cfg(test)]
    pub(crate) fn skip_to(&mut self, number: u32) {
        self.next_number = number;
    }
}

/// Ids end at 2³¹ − 1, but that number also means "all streams" in a GOAWAY, and servers have had
/// faults near it. Half of the range lasts an hour and a half at 100,000 requests a second.
pub(crate) const LAST_NUMBER: u32 = (1 << 30) - 1;
