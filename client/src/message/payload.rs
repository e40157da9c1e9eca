//! The body of a request, before any attempt has begun to send it.

use std::any::Any;
use std::io::Read;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::Frame;

use super::file::FileRange;
use super::{BoxError, Error};

pub(crate) enum Payload {
    Bytes(Bytes),
    Stream(Box<Stream>),
}

impl Payload {
    pub(crate) fn length(&self) -> Option<u64> {
        match self {
            Self::Bytes(bytes) => Some(bytes.len() as u64),
            Self::Stream(stream) => stream.length,
        }
    }

    pub(crate) fn is_bytes(&self) -> bool {
        matches!(self, Self::Bytes(_))
    }

    pub(crate) fn can_be_sent_again(&self) -> bool {
        !matches!(self, Self::Stream(stream) if matches!(stream.origin, Origin::Once(None)))
    }

    /// Whether two attempts can send it side by side.
    pub(crate) fn can_be_copied(&self) -> bool {
        !matches!(self, Self::Stream(stream) if matches!(stream.origin, Origin::Once(_)))
    }

    pub(super) fn try_clone(&self) -> Option<Self> {
        match self {
            Self::Bytes(bytes) => Some(Self::Bytes(bytes.clone())),
            Self::Stream(stream) => {
                let origin = match &stream.origin {
                    Origin::Once(_) => return None,
                    Origin::File(range) => Origin::File(range.clone()),
                    #[cfg(feature = "multipart")]
                    Origin::Chain(links) => Origin::Chain(copy(links)),
                };
                Some(Self::Stream(Box::new(Stream { length: stream.length, origin })))
            }
        }
    }

    /// One body of several, each after the other.
    #[cfg(feature = "multipart")]
    pub(super) fn chain(links: Vec<Link>) -> Self {
        let length =
            links.iter().try_fold(0, |sum: u64, link| sum.checked_add(link.body.length()?));
        let origin = match links.iter().all(|link| link.body.can_be_copied()) {
            true => Origin::Chain(links),
            false => Origin::Once(Some(Supply::Chain(links))),
        };
        Self::Stream(Box::new(Stream { length, origin }))
    }
}

impl Default for Payload {
    fn default() -> Self {
        Self::Bytes(Bytes::new())
    }
}

/// A body that is not in memory.
pub(crate) struct Stream {
    pub(crate) length: Option<u64>,
    origin: Origin,
}

enum Origin {
    /// The first attempt that needs the source takes it.
    Once(Option<Supply>),
    /// Each attempt reads it anew.
    File(FileRange),
    /// Each attempt has a copy of these.
    #[cfg(feature = "multipart")]
    Chain(Vec<Link>),
}

/// What one attempt takes a body from.
pub(crate) enum Supply {
    /// It is polled on a reactor, so it must not block.
    Polled(Box<PollFrame>),
    Blocking(Box<dyn Read + Send>),
    #[cfg(feature = "multipart")]
    Chain(Vec<Link>),
    /// One of the others as an earlier attempt had opened it, with what that had taken put back.
    /// Its type is not known this far down.
    Rewound(Box<dyn Any + Send>),
}

pub(crate) type PollFrame = dyn FnMut(&mut Context<'_>) -> Poll<NextFrame> + Send;

pub(crate) type NextFrame = Option<Result<Frame<Bytes>, BoxError>>;

/// A [`NextFrame`] whose error has been made the request's.
pub(crate) type CheckedFrame = Option<Result<Frame<Bytes>, Error>>;

impl Stream {
    pub(crate) fn new(
        length: Option<u64>,
        source: impl FnMut(&mut Context<'_>) -> Poll<NextFrame> + Send + 'static,
    ) -> Self {
        Self { length, origin: Origin::Once(Some(Supply::Polled(Box::new(source)))) }
    }

    pub(crate) fn from_reader(length: Option<u64>, reader: Box<dyn Read + Send>) -> Self {
        Self { length, origin: Origin::Once(Some(Supply::Blocking(reader))) }
    }

    pub(crate) fn from_file(range: FileRange) -> Self {
        Self { length: Some(range.length()), origin: Origin::File(range) }
    }

    pub(crate) fn is_read_once(&self) -> bool {
        matches!(self.origin, Origin::Once(_))
    }

    /// Gives back what [`open`](Self::open) has used up.
    pub(crate) fn restore(&mut self, supply: Supply) {
        self.origin = Origin::Once(Some(supply));
    }

    /// The body from its start, unless an earlier attempt has used it up.
    pub(crate) fn open(&mut self) -> Option<Supply> {
        match &mut self.origin {
            Origin::Once(source) => source.take(),
            Origin::File(range) => Some(Supply::Blocking(Box::new(range.clone()))),
            #[cfg(feature = "multipart")]
            Origin::Chain(links) => Some(Supply::Chain(copy(links))),
        }
    }
}

/// One of the bodies that a form is made of.
#[cfg(feature = "multipart")]
pub(crate) struct Link {
    /// The number of the last part that it holds something of, from 1.
    pub(crate) part: usize,
    pub(crate) body: Payload,
}

#[cfg(feature = "multipart")]
fn copy(links: &[Link]) -> Vec<Link> {
    let body = |link: &Link| link.body.try_clone().expect("`chain` has checked each link");
    links.iter().map(|link| Link { part: link.part, body: body(link) }).collect()
}
