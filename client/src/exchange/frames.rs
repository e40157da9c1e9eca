//! The frames of a streamed body, and the way back to its start.
//!
//! An HTTP/2 server says only after a round trip that it has left a request out, and by then the
//! body has begun. So the start of a body that can be read only once is kept until the answer.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::Frame;

use super::BlockingReads;
use crate::message::{CheckedFrame, Error, PollChecked, PollFrame, Supply};
use crate::sync::pipe;

pub(super) enum Frames {
    Polled(Box<PollFrame>),
    Read(pipe::Reader<Result<(), Error>>),
    Rewound(Box<PollChecked>),
}

impl Frames {
    pub(super) fn new(supply: Supply, reads: &dyn BlockingReads) -> Self {
        match supply {
            Supply::Polled(poll_frame) => Self::Polled(poll_frame),
            Supply::Blocking(reader) => Self::Read(reads.start(reader)),
            Supply::Rewound(poll_frame) => Self::Rewound(poll_frame),
        }
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<CheckedFrame> {
        match self {
            Self::Polled(poll_frame) => poll_frame(cx).map_err(Error::source_failed),
            Self::Read(pipe) => pipe.poll(usize::MAX, cx.waker()).map(|item| match item {
                pipe::Item::Chunk(data) => Some(Ok(Frame::data(data))),
                pipe::Item::End(Err(error)) => Some(Err(error)),
                pipe::Item::End(Ok(())) | pipe::Item::PastEnd => None,
            }),
            Self::Rewound(poll_frame) => poll_frame(cx),
        }
    }
}

/// All that a body has given so far. The bytes are shared, not copied.
#[derive(Default)]
pub(super) struct Kept {
    frames: VecDeque<Frame<Bytes>>,
    size: usize,
}

impl Kept {
    /// Returns false if the body has gone too far to be kept.
    pub(super) fn add(&mut self, frame: &Frame<Bytes>) -> bool {
        if let Some(data) = frame.data_ref().filter(|data| !data.is_empty()) {
            // What came before has been sent. This piece may not be, however large it is.
            if self.size > MOST_SENT {
                return false;
            }
            self.size += data.len().max(LEAST_PIECE);
            self.frames.push_back(Frame::data(data.clone()));
        } else if let Some(trailers) = frame.trailers_ref() {
            self.frames.push_back(Frame::trailers(trailers.clone()));
        }
        true
    }

    /// The whole body: what was kept, and then the `rest`, if it has not ended.
    pub(super) fn rewind(mut self, mut rest: Option<Frames>) -> Supply {
        Supply::Rewound(Box::new(move |cx| match (self.frames.pop_front(), &mut rest) {
            (Some(frame), _) => Poll::Ready(Some(Ok(frame))),
            (None, Some(rest)) => rest.poll(cx),
            (None, None) => Poll::Ready(None),
        }))
    }
}

/// A stream that is left out gets no more than its first window: 64 KiB from nginx, and this much
/// from Go and hyper.
const MOST_SENT: usize = 1 << 20;
/// A smaller piece counts as this much, for its record and for the buffer that it keeps alive.
const LEAST_PIECE: usize = 256;
