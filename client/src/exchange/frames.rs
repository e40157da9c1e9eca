//! The frames of a streamed body, and the way back to its start.
//!
//! An HTTP/2 server says only after a round trip that it has left a request out, and by then the
//! body has begun. So the start of a body that can be read only once is kept until the answer.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::Frame;

use super::BlockingReads;
#[cfg(feature = "multipart")]
use super::chain::Chain;
use crate::message::{CheckedFrame, Error, PollFrame, Supply};
use crate::sync::pipe;

pub(super) enum Frames {
    Polled(Box<PollFrame>),
    Read(pipe::Reader<Result<(), Error>>),
    #[cfg(feature = "multipart")]
    Chain(Box<Chain>),
    Rewound(Box<Rewound>),
}

impl Frames {
    pub(super) fn new(supply: Supply, reads: &dyn BlockingReads) -> Self {
        match supply {
            Supply::Polled(poll_frame) => Self::Polled(poll_frame),
            Supply::Blocking(reader) => Self::Read(reads.start(reader)),
            #[cfg(feature = "multipart")]
            Supply::Chain(links) => Self::Chain(Box::new(Chain::new(links))),
            Supply::Rewound(body) => Self::Rewound(body.downcast().expect("`rewind` has made it")),
        }
    }

    #[cfg_attr(not(feature = "multipart"), expect(clippy::only_used_in_recursion))]
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        reads: &dyn BlockingReads,
    ) -> Poll<CheckedFrame> {
        match self {
            Self::Polled(poll_frame) => poll_frame(cx).map_err(Error::source_failed),
            Self::Read(pipe) => pipe.poll(usize::MAX, cx.waker()).map(|item| match item {
                pipe::Item::Chunk(data) => Some(Ok(Frame::data(data))),
                pipe::Item::End(Err(error)) => Some(Err(error)),
                pipe::Item::End(Ok(())) | pipe::Item::PastEnd => None,
            }),
            #[cfg(feature = "multipart")]
            Self::Chain(chain) => chain.poll(cx, reads),
            Self::Rewound(body) => match (body.kept.pop_front(), &mut body.rest) {
                (Some(frame), _) => Poll::Ready(Some(Ok(frame))),
                (None, Some(rest)) => rest.poll(cx, reads),
                (None, None) => Poll::Ready(None),
            },
        }
    }
}

/// A whole body: what was kept, and then the rest, if it had not ended.
pub(super) struct Rewound {
    kept: VecDeque<Frame<Bytes>>,
    rest: Option<Frames>,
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

    pub(super) fn rewind(self, rest: Option<Frames>) -> Supply {
        Supply::Rewound(Box::new(Rewound { kept: self.frames, rest }))
    }
}

/// A stream that is left out gets no more than its first window: 64 KiB from nginx, and this much
/// from Go and hyper.
const MOST_SENT: usize = 1 << 20;
/// A smaller piece counts as this much, for its record and for the buffer that it keeps alive.
const LEAST_PIECE: usize = 256;
