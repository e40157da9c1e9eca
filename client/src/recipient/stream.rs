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
use crate::request::{Arrival, BufferCache, Finished, Flow, Handle, Recipient};
use crate::sync::{oneshot, pipe};

type Promise = oneshot::Sender<Result<Response<Body>, Error>>;

pub(crate) struct Streamer {
    state: State,
    /// The limit of [`Body::bytes`].
    most_collected: u64,
}

enum State {
    AwaitingHead(Promise),
    Streaming {
        pipe: pipe::Writer<End>,
        handle: Handle,
        /// Room for the next pieces.
        spare: BytesMut,
    },
    Ended,
}

impl Streamer {
    pub(crate) fn new(promise: Promise, max_body_size: Option<u64>) -> Self {
        let most_collected = max_body_size.unwrap_or(COLLECTED_BODY_SIZE);
        Self { state: State::AwaitingHead(promise), most_collected }
    }
}

impl Recipient for Streamer {
    fn head(&mut self, head: &ResponseHead<'_>, mut arrival: Arrival<'_>) -> Result<Flow, Error> {
        let mut response = arrival.copy(head)?;
        let info = arrival.info();
        response.extensions_mut().insert(info.clone());

        let (pipe, reader) = pipe::pipe();
        let body = Body::new(reader, head, &arrival, info, self.most_collected);
        let handle = arrival.handle.clone();
        let streaming = State::Streaming { pipe, handle, spare: mem::take(response.body_mut()) };
        if let State::AwaitingHead(promise) = mem::replace(&mut self.state, streaming) {
            promise.send(Ok(response.map(|_| body)));
        }
        Ok(Flow::Continue)
    }

    fn data(&mut self, data: &[u8], buffers: &mut BufferCache) -> Flow {
        let State::Streaming { pipe, handle, spare } = &mut self.state else { return Flow::Cancel };
        if spare.capacity() < data.len() {
            *spare = buffers.take(data.len().max(SMALLEST_BUFFER));
        }
        spare.extend_from_slice(data);
        pipe.push(spare.split().freeze());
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
        let State::Streaming { pipe, .. } = &self.state else { return None };
        pipe.last_read()
    }

    fn end(&mut self, result: Result<Finished, Error>) {
        match (mem::replace(&mut self.state, State::Ended), result) {
            (State::Streaming { pipe, .. }, result) => pipe.end(result),
            (State::AwaitingHead(promise), Err(error)) => promise.send(Err(error)),
            // Only a response that has had its head can succeed, and none ends twice.
            (State::AwaitingHead(_), Ok(_)) | (State::Ended, _) => {}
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

/// Tiny pieces share one.
const SMALLEST_BUFFER: usize = 1024;
