//! What a connection tells its caller.

use std::fmt;

use crate::{ConnectionError, Fields, GoAway, StreamError, StreamId};

/// A part of a response, lent from the input or from the [`Scratch`](crate::Scratch).
#[derive(Clone, Copy, Debug)]
pub struct Received<'a> {
    /// The stream that it belongs to.
    pub stream: StreamId,
    /// The part.
    pub part: Part<'a>,
    /// What is left of the stream after it.
    pub remaining: Remaining,
}

/// A step in a response. The order is: any `Interim`, `Head`, any `Data`, maybe `Trailers`.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// The head of a 1xx response.
    Interim(Head<'a>),
    /// The head of the final response.
    Head(Head<'a>),
    /// The next bytes of the body. They are empty only if they end the response.
    Data(&'a [u8]),
    /// The fields after the body. They end the response.
    Trailers(Fields<'a>),
}

/// Shows no body, as it may be secret.
impl fmt::Debug for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interim(head) => f.debug_tuple("Interim").field(head).finish(),
            Self::Head(head) => head.fmt(f),
            Self::Data(data) => write!(f, "Data({} bytes)", data.len()),
            Self::Trailers(fields) => f.debug_tuple("Trailers").field(fields).finish(),
        }
    }
}

/// The head of a response.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    /// The status code, from 100 to 999.
    pub status: u16,
    /// The header fields, without `:status`.
    pub fields: Fields<'a>,
    /// How many bytes of body will follow, if that is known. Any other number fails the stream.
    pub body_length: Option<u64>,
}

/// What is left of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remaining {
    /// More of the response is to come.
    Response,
    /// The response is whole, and nothing undoes that, but the request's body is not. The stream
    /// stays open until the caller ends the body or resets it, or [`Event::UploadStopped`] comes.
    Upload,
    /// The response is whole, and the stream is over.
    Nothing,
}

/// Something that has happened to a stream or to the connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A stream is over, without a whole response.
    Failed {
        /// The stream.
        stream: StreamId,
        /// The cause.
        error: StreamError,
        /// How far the request is known to have got.
        reach: Reach,
    },
    /// A stream is over after its whole response, before the end of the request's body.
    UploadStopped(StreamId),
    /// The server allows this many streams at once: `u32::MAX` if it names no limit.
    ///
    /// It comes for the server's first SETTINGS, and then for each change. Streams above a lowered
    /// limit go on, and a limit of 0 is only a pause.
    StreamLimit(u32),
    /// The connection takes no new streams, and should be closed when the open ones are over.
    ///
    /// It comes at most once, and before the failures that have the same cause.
    Retire(Retire),
    /// The connection has ended. This is the last event, after those of all streams.
    Closed(ConnectionError),
}

/// How far a failed request got, which decides whether it may be sent again (RFC 9113 8.7).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// No byte of it was written, and none will be.
    Unsent,
    /// The server has said that it did not process it.
    Unprocessed,
    /// The server may have acted on it.
    MaybeProcessed,
}

/// Why a connection takes no new streams.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Retire {
    /// The server is closing it.
    GoAway(GoAway),
    /// The server has reset a stream with `HTTP_1_1_REQUIRED`.
    Http1Required,
    /// Its stream ids are used up.
    StreamIds,
    /// So many streams were reset that the server might close it for that.
    Resets,
    /// The server has refused [`MAX_REFUSALS`](crate::MAX_REFUSALS) streams.
    Refusals,
    /// A probe went unanswered for [`PROBE_TIMEOUT`](crate::PROBE_TIMEOUT).
    Silence,
}
