//! Fills a [`Body`] on the reactor.

use std::mem;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Instant;

use bytes::Bytes;
use http::Response;

use super::body::{Body, End};
use crate::config::COLLECTED_BODY_SIZE;
use crate::message::{Error, ResponseHead};
use crate::request::{Arrival, Finished, Flow, Handle, Recipient};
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
        /// What the pipe's reader wakes when it has made room.
        resume: Waker,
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
        let mut response = head.to_response(&Bytes::copy_from_slice(head.bytes()), ())?;
        let info = arrival.info();
        response.extensions_mut().insert(info.clone());

        let (pipe, reader) = pipe::pipe();
        let body = Body::new(reader, head, &arrival, info, self.most_collected);
        let handle = arrival.handle.clone();
        let resume = Arc::new(Resume(handle.clone())).into();
        let streaming = State::Streaming { pipe, handle, resume };
        if let State::AwaitingHead(promise) = mem::replace(&mut self.state, streaming) {
            promise.send(Ok(response.map(|()| body)));
        }
        Ok(Flow::Continue)
    }

    fn data(&mut self, data: &[u8]) -> Flow {
        let State::Streaming { pipe, handle, resume } = &self.state else { return Flow::Cancel };
        pipe.push(Bytes::copy_from_slice(data));
        match pipe.poll_room(resume) {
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
            (State::Streaming { pipe, .. }, result) => pipe.end(result.map(Box::new)),
            (State::AwaitingHead(promise), Err(error)) => promise.send(Err(error)),
            // Only a response that has had its head can succeed, and none ends twice.
            (State::AwaitingHead(_), Ok(_)) | (State::Ended, _) => {}
        }
    }
}

struct Resume(Handle);

impl Wake for Resume {
    fn wake(self: Arc<Self>) {
        self.0.resume();
    }
}
