//! Bodies to send, and to compare.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};

/// Bytes in which a lost, repeated or swapped piece shows.
pub fn noise(length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes.into()
}

/// More than the kernel's buffers hold, with a server's receive buffer fixed.
pub fn large_body() -> Bytes {
    b"0123456789abcdefghijklmnopqrstu".repeat(256 << 10).into()
}

/// `assert_eq!` for bodies that are too long to print.
#[track_caller]
pub fn assert_same(actual: &[u8], expected: &[u8]) {
    assert_eq!(actual.len(), expected.len(), "the lengths differ");
    assert!(actual == expected, "the bytes differ");
}

/// An `http_body::Body` that yields these frames, and claims this exact length if any.
#[derive(Debug)]
pub struct Frames(pub VecDeque<io::Result<Frame<Bytes>>>, pub Option<u64>);

impl http_body::Body for Frames {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> NextFrame {
        Poll::Ready(self.0.pop_front())
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        self.1.map(SizeHint::with_exact).unwrap_or_default()
    }
}

/// One of [`Frames`].
pub fn data(text: &'static str) -> io::Result<Frame<Bytes>> {
    Ok(Frame::data(text.into()))
}

/// An `http_body::Body` made of a closure.
#[derive(Debug)]
pub struct PollWith<F>(pub F);

impl<F: FnMut() -> NextFrame + Unpin> http_body::Body for PollWith<F> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> NextFrame {
        (self.0)()
    }
}

type NextFrame = Poll<Option<io::Result<Frame<Bytes>>>>;

/// An `io::Read` made of a closure.
#[derive(Debug)]
pub struct ReadWith<F>(pub F);

impl<F: FnMut(&mut [u8]) -> io::Result<usize>> io::Read for ReadWith<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0(buffer)
    }
}

/// A kibibyte.
pub const KIB: usize = 1024;
/// A mebibyte.
pub const MIB: usize = 1024 * KIB;
