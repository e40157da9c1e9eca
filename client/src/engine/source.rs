//! The source of a streamed request body, while one attempt sends it.

use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http_body::Frame;

use super::Engine;
use super::readers::Reading;
use crate::message::{Error, PollFrame, Supply};
use crate::sync::pipe::Item;

/// Dropping it lets go of whoever feeds it.
pub(super) enum OpenSource {
    Polled(Box<PollFrame>),
    /// A reader or file, which is being read on the upload threads.
    Read(Reading),
}

impl OpenSource {
    pub(super) fn new(source: Supply, engine: &Engine) -> Self {
        match source {
            Supply::Polled(poll_frame) => Self::Polled(poll_frame),
            Supply::Blocking(reader) => Self::Read(engine.start_reading(reader)),
        }
    }

    pub(super) fn poll_frame(
        &mut self,
        waker: &Waker,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match self {
            Self::Polled(poll_frame) => {
                poll_frame(&mut Context::from_waker(waker)).map_err(Error::source_failed)
            }
            Self::Read(pipe) => pipe.poll(usize::MAX, waker).map(|item| match item {
                Item::Chunk(data) => Some(Ok(Frame::data(data))),
                Item::End(Some(Err(error))) => Some(Err(error)),
                Item::End(_) => None,
            }),
        }
    }
}
