//! What stands in for the user's code and for the engine.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use http_body::Frame;
use moorline_pool::{LeaseId, WaiterId};

use crate::config::Options;
use crate::exchange::BlockingReads;
use crate::message::{Error, NextFrame, Payload, ResponseHead, Stream, Url};
use crate::request::signals::Place;
use crate::request::{Address, Arrival, BufferCache, Finished, Flow, Owner, Recipient};
use crate::sync::{Mutex, Process, pipe};

/// What the recipient has had, and what it will do.
#[derive(Default)]
pub(super) struct Record {
    pub(super) status: Option<u16>,
    pub(super) body: Vec<u8>,
    pub(super) end: Option<Result<Finished, Error>>,
    pub(super) is_paused: bool,
    /// A dropped body throws its data away, and cannot pause.
    pub(super) is_dropped: bool,
    pub(super) last_read: Option<Instant>,
    /// For its next calls of `head` and `data`. After these it continues.
    pub(super) reactions: VecDeque<Reaction>,
    /// Broken promises. A panic would not do, since the exchange catches those.
    pub(super) breaches: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Reaction {
    Continue,
    Pause,
    Cancel,
    Panic,
}

impl Record {
    fn require(&mut self, holds: bool, breach: &'static str) {
        self.breaches.extend((!holds).then_some(breach));
    }

    fn react(&mut self) -> Flow {
        let reaction = self.reactions.pop_front().unwrap_or(Reaction::Continue);
        self.is_paused = !matches!(reaction, Reaction::Continue);
        match reaction {
            Reaction::Continue => Flow::Continue,
            Reaction::Pause => Flow::Pause,
            Reaction::Cancel => Flow::Cancel,
            Reaction::Panic => panic!("the recipient panics, as the test asked"),
        }
    }
}

pub(super) struct Recorder(pub(super) Arc<Mutex<Record>>);

impl Recipient for Recorder {
    fn head(&mut self, head: &ResponseHead<'_>, _: Arrival<'_>) -> Result<Flow, Error> {
        let record = &mut *self.0.lock();
        record.require(record.status.is_none(), "a second head");
        record.status = Some(head.status().as_u16());
        Ok(record.react())
    }

    fn data(&mut self, data: &[u8], _: &mut BufferCache) -> Flow {
        let record = &mut *self.0.lock();
        record.require(record.status.is_some(), "data before the head");
        record.require(!record.is_paused || record.is_dropped, "data during a pause");
        record.require(!data.is_empty(), "empty data");
        record.body.extend_from_slice(data);
        record.react()
    }

    fn last_read(&self) -> Option<Instant> {
        self.0.lock().last_read
    }

    fn end(&mut self, result: Result<Finished, Error>) {
        let record = &mut *self.0.lock();
        record.require(record.end.is_none(), "a second end");
        record.require(record.status.is_some() || result.is_err(), "success without a head");
        record.end = Some(result);
    }
}

#[derive(Default)]
pub(super) struct Engine {
    /// Where the thread that reads a blocking body would put it.
    pub(super) read_ahead: Mutex<Option<pipe::Writer<Result<(), Error>>>>,
    process: Process,
}

impl Owner for Engine {
    fn tell(&self, _: Place<WaiterId, Address>) {}

    fn unpark(&self, _: WaiterId) {}

    fn pay_for_retry(&self, _: &Url, _: &Options, _: u32, _: Instant) -> bool {
        true
    }

    fn note_hedge_won(&self, _: LeaseId) {}

    fn retire(&self) {}

    fn help_to_wake(&self) {}

    fn process(&self) -> &Process {
        &self.process
    }
}

impl BlockingReads for Engine {
    fn start(&self, _: Box<dyn Read + Send>) -> pipe::Reader<Result<(), Error>> {
        let (writer, reader) = pipe::pipe();
        *self.read_ahead.lock() = Some(writer);
        reader
    }
}

/// The user's side of a streamed upload.
#[derive(Default)]
pub(super) struct Feed(Arc<Mutex<Fed>>);

#[derive(Default)]
struct Fed {
    steps: VecDeque<Step>,
    was_polled: bool,
}

/// It runs inside the source's poll.
pub(super) type Step = Box<dyn FnOnce() -> NextFrame + Send>;

impl Feed {
    pub(super) fn payload(&self, length: Option<u64>) -> Payload {
        let fed = self.0.clone();
        Payload::Stream(Box::new(Stream::new(length, move |_| {
            let mut fed = fed.lock();
            fed.was_polled = true;
            fed.steps.pop_front().map_or(Poll::Pending, |step| Poll::Ready(step()))
        })))
    }

    pub(super) fn push(&self, step: Step) {
        self.0.lock().steps.push_back(step);
    }

    pub(super) fn push_data(&self, data: &'static str) {
        self.push(Box::new(move || Some(Ok(Frame::data(data.into())))));
    }

    pub(super) fn was_polled(&self) -> bool {
        self.0.lock().was_polled
    }

    /// Whether the source has been dropped, which is what frees whoever feeds it.
    pub(super) fn is_let_go(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}
