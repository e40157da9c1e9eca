//! A bounded queue of bytes between a reactor and a user's thread, for bodies in both directions.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{Mutex, Process, wake_soon};

/// A pipe whose writer says with an `End` how the stream ended.
pub(crate) fn pipe<End>() -> (Writer<End>, Reader<End>) {
    let shared = Arc::new(Mutex::new(State {
        chunks: Chunks::default(),
        weight: 0,
        ending: Ending::Open,
        reader_gone: false,
        reader: None,
        writer: None,
        last_read: None,
        has_had_reader: false,
        is_watched: false,
    }));
    (Writer(shared.clone()), Reader { state: shared, process: Process::default() })
}

pub(crate) struct Writer<End>(Arc<Mutex<State<End>>>);

/// The reader is gone, or the stream has been ended.
pub(crate) struct Closed;

impl<End> Writer<End> {
    /// Adds a chunk even if the pipe is full. The bound holds if each waits for `poll_room`.
    pub(crate) fn push(&self, chunk: Bytes) {
        let mut state = self.0.lock();
        if !state.reader_gone && !chunk.is_empty() {
            // A reader that had everything is behind only from now on.
            if state.is_watched && state.weight == 0 {
                state.last_read = Some(Instant::now());
            }
            state.weight += weight(&chunk);
            state.chunks.push(chunk);
            wake(state.reader.take(), state);
        }
    }

    /// Whether `poll_room` would find room.
    pub(crate) fn has_room(&self) -> bool {
        let state = self.0.lock();
        !state.is_closed() && state.weight < CAPACITY
    }

    pub(crate) fn poll_room(&self, waker: &Waker) -> Poll<Result<(), Closed>> {
        let waker = waker.clone();
        let mut state = self.0.lock();
        if state.is_closed() {
            return Poll::Ready(Err(Closed));
        }
        if state.weight < CAPACITY {
            return Poll::Ready(Ok(()));
        }
        let _earlier = state.writer.replace(waker);
        drop(state);
        Poll::Pending
    }

    /// Ready once the reader is gone. `waker` takes the place of the one from `poll_room`.
    pub(crate) fn poll_closed(&self, waker: &Waker) -> Poll<()> {
        let waker = waker.clone();
        let mut state = self.0.lock();
        if state.reader_gone {
            return Poll::Ready(());
        }
        let _earlier = state.writer.replace(waker);
        drop(state);
        Poll::Pending
    }

    /// Only the first end counts.
    pub(crate) fn end(&self, end: End) {
        let mut state = self.0.lock();
        if state.ending.is_open() {
            state.ending = Ending::Written(end);
            wake(state.reader.take(), state);
        }
    }

    /// Returns a test of whether the reader keeps up: it has read all there is, or has just read some.
    pub(crate) fn watch_reader(&self) -> impl Fn(Instant) -> bool + use<End> {
        self.0.lock().is_watched = true;
        let shared = self.0.clone();
        move |now| {
            let state = shared.lock();
            let is_recent = |read| now.saturating_duration_since(read) < NEGLECTED_AFTER;
            state.has_had_reader && (state.weight == 0 || state.last_read.is_some_and(is_recent))
        }
    }

    /// When the reader last came while the writer waited.
    pub(crate) fn last_read(&self) -> Option<Instant> {
        self.0.lock().last_read
    }
}

pub(crate) struct Reader<End> {
    state: Arc<Mutex<State<End>>>,
    process: Process,
}

pub(crate) enum Item<End> {
    Chunk(Bytes),
    End(End),
    /// The end was read before.
    PastEnd,
}

impl<End> Reader<End> {
    /// The next chunk, or its first `most` bytes, which must not be zero.
    pub(crate) fn poll(&self, most: usize, waker: &Waker) -> Poll<Item<End>> {
        let waker = waker.clone();
        let mut state = self.state.lock();
        state.note_read();
        let Some(chunk) = state.take(most) else {
            if !state.ending.is_open() {
                return Poll::Ready(match mem::replace(&mut state.ending, Ending::Read) {
                    Ending::Written(end) => Item::End(end),
                    Ending::Open | Ending::Read => Item::PastEnd,
                });
            }
            let _earlier = state.reader.replace(waker);
            drop(state);
            return Poll::Pending;
        };
        // Waiting for half the pipe saves a wake-up for each small read.
        let has_room = state.weight <= CAPACITY / 2;
        wake(state.writer.take_if(|_| has_room), state);
        Poll::Ready(Item::Chunk(chunk))
    }

    /// The reader has gone on with a chunk that it took earlier.
    pub(crate) fn note_read(&self) {
        self.state.lock().note_read();
    }

    pub(crate) fn has_ended(&self) -> bool {
        !self.state.lock().ending.is_open()
    }

    /// Whether an end is waiting to be read, and passes `test`.
    pub(crate) fn will_end_with(&self, test: fn(&End) -> bool) -> bool {
        matches!(&self.state.lock().ending, Ending::Written(end) if test(end))
    }
}

impl<End> Drop for Reader<End> {
    fn drop(&mut self) {
        // The writer may have held the lock at the fork.
        if self.process.has_forked() {
            return;
        }
        let mut state = self.state.lock();
        state.reader_gone = true;
        let _unread = mem::take(&mut state.chunks);
        wake(state.writer.take(), state);
    }
}

struct State<End> {
    chunks: Chunks,
    weight: usize,
    ending: Ending<End>,
    reader_gone: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
    last_read: Option<Instant>,
    /// The reader has asked for something.
    has_had_reader: bool,
    /// `last_read` is kept although the writer does not wait.
    is_watched: bool,
}

impl<End> State<End> {
    fn is_closed(&self) -> bool {
        self.reader_gone || !self.ending.is_open()
    }

    fn note_read(&mut self) {
        self.has_had_reader = true;
        if self.writer.is_some() || self.is_watched {
            self.last_read = Some(Instant::now());
        }
    }

    fn take(&mut self, most: usize) -> Option<Bytes> {
        let first = self.chunks.first.as_mut()?;
        if first.len() > most {
            self.weight -= most;
            return Some(first.split_to(most));
        }
        self.weight -= weight(first);
        mem::replace(&mut self.chunks.first, self.chunks.rest.pop_front())
    }
}

/// A body that comes in one piece allocates no queue.
#[derive(Default)]
struct Chunks {
    first: Option<Bytes>,
    rest: VecDeque<Bytes>,
}

impl Chunks {
    fn push(&mut self, chunk: Bytes) {
        match self.first {
            None => self.first = Some(chunk),
            Some(_) => self.rest.push_back(chunk),
        }
    }
}

enum Ending<End> {
    Open,
    Written(End),
    Read,
}

impl<End> Ending<End> {
    fn is_open(&self) -> bool {
        matches!(self, Self::Open)
    }
}

/// A waker is the user's code, so it is cloned, woken and dropped with the lock released.
fn wake<Guard>(waker: Option<Waker>, lock: Guard) {
    drop(lock);
    if let Some(waker) = waker {
        wake_soon(waker);
    }
}

/// A chunk of one byte costs far more than one byte.
fn weight(chunk: &Bytes) -> usize {
    chunk.len() + 2 * size_of::<Bytes>()
}

/// Two of the reactor's largest reads, so that one side can work while the other does.
const CAPACITY: usize = 512 * 1024;
/// A reader that leaves bytes waiting for this long is not keeping up.
const NEGLECTED_AFTER: Duration = Duration::from_secs(1);
