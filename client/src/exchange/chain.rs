//! The frames of several bodies in a row, as a multipart form has them.

use std::task::{Context, Poll, ready};
use std::vec;

use http_body::Frame;

use super::BlockingReads;
use super::frames::Frames;
use crate::message::{CheckedFrame, Error, ErrorKind, Link, Payload};

/// A link is opened only when its turn has come, so that many files need the memory of one.
pub(super) struct Chain {
    current: Option<OpenLink>,
    rest: vec::IntoIter<Link>,
}

impl Chain {
    pub(super) fn new(links: Vec<Link>) -> Self {
        Self { current: None, rest: links.into_iter() }
    }

    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        reads: &dyn BlockingReads,
    ) -> Poll<CheckedFrame> {
        loop {
            if let Some(link) = &mut self.current
                && let Some(frame) = ready!(link.poll(cx, reads))
            {
                return Poll::Ready(Some(frame));
            }
            self.current = None;
            let Some(Link { part, body }) = self.rest.next() else { return Poll::Ready(None) };
            match body {
                Payload::Bytes(bytes) => return Poll::Ready(Some(Ok(Frame::data(bytes)))),
                Payload::Stream(mut stream) => {
                    let supply = stream.open().expect("only a chain opens its links");
                    let frames = Frames::new(supply, reads);
                    self.current = Some(OpenLink { part, frames, stated: stream.length, taken: 0 });
                }
            }
        }
    }
}

/// It has a count of its own, since the whole body may have no length, or the right one by chance.
struct OpenLink {
    part: usize,
    frames: Frames,
    stated: Option<u64>,
    taken: u64,
}

impl OpenLink {
    /// Trailers end the link, and go no further.
    fn poll(&mut self, cx: &mut Context<'_>, reads: &dyn BlockingReads) -> Poll<CheckedFrame> {
        let part = self.part;
        let frame = self.frames.poll(cx, reads).map_err(|error| {
            let message = format!("part {part} of the form: {}", error.message());
            error.with_message(message)
        });
        let frame = ready!(frame?).filter(|frame| !frame.is_trailers());
        self.taken += frame.as_ref().and_then(Frame::data_ref).map_or(0, |data| data.len() as u64);
        let why = match self.stated {
            Some(stated) if self.taken > stated => {
                format!("is longer than the stated {stated} bytes")
            }
            Some(stated) if self.taken < stated && frame.is_none() => {
                format!("ended after {} of the stated {stated} bytes", self.taken)
            }
            _ => return Poll::Ready(frame.map(Ok)),
        };
        let message = format!("part {part} of the form {why}");
        Poll::Ready(Some(Err(Error::new(ErrorKind::Upload, message))))
    }
}
