//! Fills a [`Body`] on the reactor.

use std::mem;
use std::sync::Arc;
use std::task::{Poll, Wake};
use std::time::Instant;

use bytes::BytesMut;
use http::Response;

use super::body::{Body, End};
use crate::config::COLLECTED_BODY_SIZE;
use crate::message::{Error, ResponseHead};
use crate::request::{Arrival, BufferCache, Finished, Flow, Handle, ReaderProbe, Recipient};
use crate::sync::{oneshot, pipe};

type Promise = oneshot::Sender<Result<Response<Body>, Error>>;

pub(crate) struct Streamer(State);

enum State {
    /// With the limit of [`Body::bytes`].
    AwaitingHead(Promise, u64),
    Streaming {
        pipe: pipe::Writer<End>,
        handle: Handle,
        /// Room for the next pieces.
        spare: BytesMut,
        /// How many bytes are still to come, or zero if that is not known.
        expected: u64,
    },
    Ended,
}

impl Streamer {
    pub(crate) fn new(promise: Promise, max_body_size: Option<u64>) -> Self {
        Self(State::AwaitingHead(promise, max_body_size.unwrap_or(COLLECTED_BODY_SIZE)))
    }

    /// A streamer that has had `head`, and the response that it fills.
    pub(crate) fn open(
        head: &ResponseHead<'_>,
        mut arrival: Arrival<'_>,
        most_collected: u64,
    ) -> Result<(Self, Response<Body>), Error> {
        let mut response = arrival.copy(head)?;
        let info = arrival.info();
        response.extensions_mut().insert(info.clone());

        let (pipe, reader) = pipe::pipe();
        let body = Body::new(reader, head, &arrival, info, most_collected);
        let handle = arrival.handle.clone();
        let (spare, expected) = (mem::take(response.body_mut()), head.body_length().unwrap_or(0));
        Ok((Self(State::Streaming { pipe, handle, spare, expected }), response.map(|_| body)))
    }
}

impl Recipient for Streamer {
    fn head(&mut self, head: &ResponseHead<'_>, arrival: Arrival<'_>) -> Result<Flow, Error> {
        let State::AwaitingHead(_, most_collected) = self.0 else { return Ok(Flow::Cancel) };
        let (streaming, response) = Self::open(head, arrival, most_collected)?;
        if let State::AwaitingHead(promise, _) = mem::replace(self, streaming).0 {
            promise.send(Ok(response));
        }
        Ok(Flow::Continue)
    }

    fn data(&mut self, data: &[u8], buffers: &mut BufferCache) -> Flow {
        let State::Streaming { pipe, handle, spare, expected } = &mut self.0 else {
            return Flow::Cancel;
        };
        pipe.push(buffers.share(data).unwrap_or_else(|| {
            if spare.capacity() < data.len() {
                let shared = (*expected).clamp(LEAST_SHARED, MOST_SHARED) as usize;
                *spare = buffers.take(data.len().max(shared));
            }
            spare.extend_from_slice(data);
            spare.split().freeze()
        }));
        *expected = expected.saturating_sub(data.len() as u64);
        if pipe.has_room() {
            return Flow::Continue;
        }
        match pipe.poll_room(&Arc::new(Resume(handle.clone())).into()) {
            Poll::Ready(Ok(())) => Flow::Continue,
            Poll::Ready(Err(pipe::Closed)) => {
                handle.leave_unread();
                Flow::Pause
            }
            Poll::Pending => Flow::Pause,
        }
    }

    fn last_read(&self) -> Option<Instant> {
        let State::Streaming { pipe, .. } = &self.0 else { return None };
        pipe.last_read()
    }

    fn probe_reader(&self) -> Option<ReaderProbe> {
        let State::Streaming { pipe, .. } = &self.0 else { return None };
        Some(Box::new(pipe.watch_reader()))
    }

    fn end(&mut self, result: Result<Finished, Error>) {
        match (mem::replace(&mut self.0, State::Ended), result) {
            (State::Streaming { pipe, .. }, result) => pipe.end(result),
            (State::AwaitingHead(promise, _), Err(error)) => promise.send(Err(error)),
            // Only a response that has had its head can succeed, and only the first end counts.
            (State::AwaitingHead(..), Ok(_)) | (State::Ended, _) => {}
        }
    }
}

/// What the pipe's reader wakes when it has made room.
struct Resume(Handle);

impl Wake for Resume {
    fn wake(self: Arc<Self>) {
        self.0.resume();
    }
}

// Pieces share a buffer: tiny ones, and the 16 KiB frames or records of a body that is known to be long.
const LEAST_SHARED: u64 = 1024;
const MOST_SHARED: u64 = 64 * 1024;
