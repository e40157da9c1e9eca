//! Why a response was refused.

use std::fmt;

use crate::{MAX_CHUNK_LINE_BYTES, MAX_FIELDS, MAX_HEAD_BYTES, MAX_INTERIM_RESPONSES};

/// A fault in a response. It is final: the connection cannot be used again.
///
/// No variant holds bytes from the peer, so each is safe to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The response does not start with `HTTP/`.
    NotHttp,
    /// The version is neither 1.0 nor 1.1.
    Version,
    /// The status is not a number from 100 to 999.
    Status,
    /// A field line is broken in a way that cannot be skipped safely.
    Field,
    /// The head or the trailers are over [`MAX_HEAD_BYTES`].
    HeadTooLarge,
    /// The head or the trailers have over [`MAX_FIELDS`] fields.
    TooManyFields,
    /// Over [`MAX_INTERIM_RESPONSES`] 1xx responses came.
    TooManyInterimResponses,
    /// `Content-Length` is not a decimal number that fits 64 bits.
    InvalidLength,
    /// Two `Content-Length` values differ.
    ConflictingLengths,
    /// `Transfer-Encoding` names something other than `chunked`.
    TransferCoding,
    /// A chunk's size line is not a hexadecimal number that fits 64 bits, with extensions.
    ChunkSize,
    /// A chunk's size line is over [`MAX_CHUNK_LINE_BYTES`].
    ChunkLineTooLong,
    /// A chunk does not end where its size says.
    ChunkEnd,
    /// The stream ended before the head did.
    TruncatedHead,
    /// The stream ended before the body did.
    TruncatedBody,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotHttp => f.write_str("the answer is not HTTP"),
            Self::Version => f.write_str("the response is neither HTTP/1.0 nor HTTP/1.1"),
            Self::Status => f.write_str("the status line is malformed"),
            Self::Field => f.write_str("a header field is malformed"),
            Self::HeadTooLarge => {
                write!(f, "the header section is over the limit of {MAX_HEAD_BYTES} bytes")
            }
            Self::TooManyFields => {
                write!(f, "the header section is over the limit of {MAX_FIELDS} fields")
            }
            Self::TooManyInterimResponses => {
                write!(f, "over {MAX_INTERIM_RESPONSES} 1xx responses came, and no final one")
            }
            Self::InvalidLength => f.write_str("Content-Length is not a valid number"),
            Self::ConflictingLengths => f.write_str("the Content-Length values differ"),
            Self::TransferCoding => {
                f.write_str("Transfer-Encoding names a coding other than `chunked`")
            }
            Self::ChunkSize => f.write_str("a chunk's size line is malformed"),
            Self::ChunkLineTooLong => {
                write!(f, "a chunk's size line is over the limit of {MAX_CHUNK_LINE_BYTES} bytes")
            }
            Self::ChunkEnd => f.write_str("a chunk does not end where its size says"),
            Self::TruncatedHead => f.write_str("the connection ended inside the response head"),
            Self::TruncatedBody => f.write_str("the connection ended inside the response body"),
        }
    }
}

impl std::error::Error for Error {}
