//! The source of a streamed request body, while one attempt sends it.

use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http_body::Frame;

use super::Engine;
use super::readers::Reading;
use crate::types::error::Error;
use crate::types::message::{PollFrame, Source};
use crate::types::pipe::Item;

/// Dropping it lets go of whoever feeds it.
pub(super) enum OpenSource {
    Polled(Box<PollFrame>),
    /// A reader or file, which is being read on the upload threads.
    Read(Reading),
}

impl OpenSource {
    pub(super) fn new(source: Source, engine: &Engine) -> Self {
        match source {
            Source::Polled(poll_frame) => Self::Polled(poll_frame),
            Source::Blocking(reader) => Self::Read(engine.start_reading(reader)),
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
