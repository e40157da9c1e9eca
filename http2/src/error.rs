//! Why a stream could not be opened, why it failed, and why a connection ended.
//!
//! Only [`GoAway`] holds bytes from the server, and it holds them escaped, so all are safe to log.

use std::fmt;
use std::sync::Arc;

use crate::{
    MAX_BLOCK_BYTES, MAX_CONTINUATIONS, MAX_FIELDS, MAX_FUTILE_FRAMES, MAX_HEAD_BYTES,
    MAX_INTERIM_RESPONSES, MAX_UNSENT_ANSWERS, hpack,
};

/// Why no stream was opened. Nothing of the request was queued, and the connection is unharmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenError {
    /// As many streams are open as the server allows.
    AtLimit,
    /// The connection is retired or closed.
    Retired,
    /// The head is larger than the server has said it accepts.
    HeadTooLarge {
        /// The names and values, and 32 bytes for each field (RFC 9113 6.5.2).
        size: usize,
        /// The server's limit.
        limit: usize,
    },
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLimit => f.write_str("the server allows no more streams on this connection"),
            Self::Retired => f.write_str("the connection takes no more requests"),
            Self::HeadTooLarge { size, limit } => write!(
                f,
                "the request's URL and headers take {size} bytes, and the server accepts {limit}"
            ),
        }
    }
}

impl std::error::Error for OpenError {}

/// Why one stream has no whole response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StreamError {
    /// The server reset the stream.
    Reset(ErrorCode),
    /// The server is closing the connection, and has left this stream out.
    GoAway(GoAway),
    /// The response breaks the rules of HTTP/2, or a limit of ours.
    Malformed(Malformed),
    /// The server broke the protocol on this stream alone.
    Violation(Violation),
    /// The connection ended.
    Connection(ConnectionError),
}

impl StreamError {
    /// The code that the server gave, if it gave one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Reset(code) => Some(*code),
            Self::GoAway(notice) | Self::Connection(ConnectionError::GoAway(notice)) => {
                Some(notice.code)
            }
            Self::Malformed(_) | Self::Violation(_) | Self::Connection(_) => None,
        }
    }

    /// Whether the server asks for the request to be made over HTTP/1.1.
    pub fn requires_http1(&self) -> bool {
        self.code() == Some(ErrorCode::HTTP_1_1_REQUIRED)
    }
}

impl fmt::Display for StreamError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reset(code) => write!(f, "the server reset the stream with {code}"),
            Self::GoAway(notice) => notice.fmt(f),
            Self::Malformed(fault) => fault.fmt(f),
            Self::Violation(violation) => violation.fmt(f),
            Self::Connection(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for StreamError {}

impl From<Malformed> for StreamError {
    fn from(fault: Malformed) -> Self {
        Self::Malformed(fault)
    }
}

impl From<Violation> for StreamError {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

/// Why a connection ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConnectionError {
    /// The server answered in HTTP/1.
    Http1,
    /// The server's first bytes are neither HTTP/2 nor HTTP/1.
    NotHttp2,
    /// The server closed the connection before its first frame, as some that speak only HTTP/1 do.
    ClosedAtStart,
    /// The server closed the connection without notice.
    Closed,
    /// The server closed the connection after this notice.
    GoAway(GoAway),
    /// The server broke the protocol.
    Violation(Violation),
    /// A field block could not be decoded, so no later one can be.
    Compression(hpack::Error),
    /// The server sent more of something than any honest one does.
    Flood(Flood),
    /// The server answered no probe.
    Unresponsive,
    /// The caller closed the connection.
    LocallyClosed,
}

impl ConnectionError {
    /// The code for our own GOAWAY, if there is someone to read it.
    pub(crate) fn farewell(&self) -> Option<ErrorCode> {
        match self {
            Self::Violation(violation) => Some(violation.code()),
            Self::Compression(_) => Some(ErrorCode::COMPRESSION_ERROR),
            Self::Flood(_) => Some(ErrorCode::ENHANCE_YOUR_CALM),
            Self::LocallyClosed => Some(ErrorCode::NO_ERROR),
            Self::Http1
            | Self::NotHttp2
            | Self::ClosedAtStart
            | Self::Closed
            | Self::GoAway(_)
            | Self::Unresponsive => None,
        }
    }
}

impl fmt::Display for ConnectionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http1 => f.write_str("the server answered in HTTP/1, not in HTTP/2"),
            Self::NotHttp2 => f.write_str("the answer is not HTTP/2"),
            Self::ClosedAtStart => {
                f.write_str("the server closed the connection before it had spoken any HTTP/2")
            }
            Self::Closed => f.write_str("the server closed the connection"),
            Self::GoAway(notice) => notice.fmt(f),
            Self::Violation(violation) => violation.fmt(f),
            Self::Compression(error) => error.fmt(f),
            Self::Flood(flood) => flood.fmt(f),
            Self::Unresponsive => f.write_str("the connection fell silent, and answered no PING"),
            Self::LocallyClosed => f.write_str("the client closed the connection"),
        }
    }
}

impl std::error::Error for ConnectionError {}

impl From<Violation> for ConnectionError {
    fn from(violation: Violation) -> Self {
        Self::Violation(violation)
    }
}

impl From<Flood> for ConnectionError {
    fn from(flood: Flood) -> Self {
        Self::Flood(flood)
    }
}

/// A fault in one response (RFC 9113 8.1.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    /// The head does not start with `:status`.
    MissingStatus,
    /// The status is not a number from 100 to 999, or is 101, which HTTP/2 does not have.
    Status,
    /// There is a pseudo-field besides the `:status` of a head.
    PseudoField,
    /// A field's name is empty, or has a capital, a colon, a space or a byte that is not printable.
    FieldName,
    /// A field's value has NUL, CR or LF.
    FieldValue,
    /// A field such as `connection` or `transfer-encoding` is present.
    ConnectionField,
    /// The head or the trailers are over [`MAX_HEAD_BYTES`].
    HeadTooLarge,
    /// The head or the trailers have over [`MAX_FIELDS`] fields.
    TooManyFields,
    /// Over [`MAX_INTERIM_RESPONSES`] 1xx responses came.
    TooManyInterimResponses,
    /// The body, or the end of the stream, came before the final head.
    MissingHead,
    /// The trailers do not end the stream.
    TrailersWithoutEnd,
    /// `content-length` is not a decimal number that fits 64 bits, or has values that differ.
    InvalidLength,
    /// The body ended before `content-length` was reached.
    BodyTooShort,
    /// The body goes past `content-length`, or the response is of a kind that has none.
    BodyTooLong,
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MissingStatus => f.write_str("the response does not start with a status"),
            Self::Status => f.write_str("the response's status is not valid in HTTP/2"),
            Self::PseudoField => f.write_str("the response has a misplaced pseudo-header"),
            Self::FieldName => {
                f.write_str("a response header's name has a capital or a forbidden character")
            }
            Self::FieldValue => f.write_str("a response header's value has NUL, CR or LF"),
            Self::ConnectionField => f.write_str(
                "the response has a header that HTTP/2 forbids, such as Connection or Upgrade",
            ),
            Self::HeadTooLarge => {
                write!(f, "the response's headers are over the limit of {MAX_HEAD_BYTES} bytes")
            }
            Self::TooManyFields => write!(f, "the response has over {MAX_FIELDS} headers"),
            Self::TooManyInterimResponses => {
                write!(f, "the server sent over {MAX_INTERIM_RESPONSES} 1xx responses")
            }
            Self::MissingHead => f.write_str("the response has no final head"),
            Self::TrailersWithoutEnd => f.write_str("the response goes on after its trailers"),
            Self::InvalidLength => f.write_str("Content-Length is not one valid number"),
            Self::BodyTooShort => f.write_str("the body is shorter than Content-Length says"),
            Self::BodyTooLong => f.write_str("the body is longer than the response's head allows"),
        }
    }
}

/// A breach of the rules for frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// A frame is too large, or has the wrong size for its type.
    FrameSize,
    /// A frame's padding is longer than the frame.
    Padding,
    /// A frame for the connection names a stream, or one for a stream names none.
    WrongStream,
    /// A frame names a stream that was never opened.
    IdleStream,
    /// A response goes on after its end.
    ClosedStream,
    /// Another frame interrupts a field block, or CONTINUATION continues none.
    BrokenBlock,
    /// The server pushes, or offers to.
    Push,
    /// A setting is out of its range.
    Setting,
    /// WINDOW_UPDATE grants nothing.
    EmptyGrant,
    /// A window would grow past 2³¹ − 1.
    WindowOverflow,
    /// DATA goes past our window.
    WindowExceeded,
}

impl Violation {
    pub(crate) fn code(self) -> ErrorCode {
        match self {
            Self::FrameSize => ErrorCode::FRAME_SIZE_ERROR,
            Self::ClosedStream => ErrorCode::STREAM_CLOSED,
            Self::WindowOverflow | Self::WindowExceeded => ErrorCode::FLOW_CONTROL_ERROR,
            _ => ErrorCode::PROTOCOL_ERROR,
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let deed = match self {
            Self::FrameSize => "sent a frame of the wrong size",
            Self::Padding => "sent a frame with more padding than fits it",
            Self::WrongStream => "sent a frame on a stream where its type is not allowed",
            Self::IdleStream => "sent a frame on a stream that was never opened",
            Self::ClosedStream => "went on after the end of a response",
            Self::BrokenBlock => "sent the frames of a header block out of order",
            Self::Push => "used push, which is turned off",
            Self::Setting => "sent a setting that is out of range",
            Self::EmptyGrant => "sent a window update of zero",
            Self::WindowOverflow => "made a flow-control window too large",
            Self::WindowExceeded => "sent more than flow control allows",
        };
        write!(f, "the server broke the rules of HTTP/2: it {deed}")
    }
}

/// What a server sent too much of (RFC 9113 10.5).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flood {
    /// A field block is over [`MAX_BLOCK_BYTES`].
    BlockBytes,
    /// A field block has over [`MAX_CONTINUATIONS`] CONTINUATION frames.
    Continuations,
    /// Over [`MAX_UNSENT_ANSWERS`] answers wait for the server to read them.
    UnsentAnswers,
    /// Over [`MAX_FUTILE_FRAMES`] frames advanced nothing.
    FutileFrames,
}

impl fmt::Display for Flood {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the server flooded the connection with ")?;
        match self {
            Self::BlockBytes => write!(f, "a header block of over {MAX_BLOCK_BYTES} bytes"),
            Self::Continuations => write!(f, "a header block of over {MAX_CONTINUATIONS} frames"),
            Self::UnsentAnswers => {
                write!(f, "over {MAX_UNSENT_ANSWERS} frames whose answers it did not read")
            }
            Self::FutileFrames => {
                write!(f, "over {MAX_FUTILE_FRAMES} frames a second that carry no response")
            }
        }
    }
}

/// A server's notice that it is closing the connection (RFC 9113 6.8).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoAway {
    /// The reason. A server that merely turns its connections over gives `NO_ERROR`.
    pub code: ErrorCode,
    debug_text: Arc<str>,
}

impl GoAway {
    pub(crate) fn new(code: ErrorCode, debug_data: &[u8]) -> Self {
        let kept = &debug_data[..debug_data.len().min(MAX_DEBUG_BYTES)];
        Self { code, debug_text: kept.escape_ascii().to_string().into() }
    }

    /// The first 256 bytes of the server's explanation, with all but printable ASCII escaped.
    pub fn debug_text(&self) -> &str {
        &self.debug_text
    }

    /// Whether a gRPC server objects to our PINGs. Its next connection should have twice the
    /// [`keep_alive`](crate::Config::keep_alive).
    pub fn is_too_many_pings(&self) -> bool {
        self.code == ErrorCode::ENHANCE_YOUR_CALM && self.debug_text() == "too_many_pings"
    }
}

impl fmt::Display for GoAway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the server closed the connection with GOAWAY and {}", self.code)?;
        if !self.debug_text.is_empty() {
            write!(f, ": \"{}\"", self.debug_text)?;
        }
        Ok(())
    }
}

/// The reason in a RST_STREAM or GOAWAY frame (RFC 9113 7). Any number may come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ErrorCode(pub u32);

macro_rules! error_codes {
    ($($(#[$doc:meta])* $name:ident = $number:literal,)*) => {
        impl ErrorCode {
            $($(#[$doc])* pub const $name: Self = Self($number);)*
        }

        impl fmt::Display for ErrorCode {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($number => f.write_str(stringify!($name)),)*
                    unknown => write!(f, "error code {unknown:#x}"),
                }
            }
        }
    };
}

error_codes! {
    /// Nothing is wrong.
    NO_ERROR = 0x0,
    /// The protocol was broken in a way that has no code of its own.
    PROTOCOL_ERROR = 0x1,
    /// The sender has a fault of its own.
    INTERNAL_ERROR = 0x2,
    /// Flow control was broken.
    FLOW_CONTROL_ERROR = 0x3,
    /// SETTINGS was not acknowledged in time.
    SETTINGS_TIMEOUT = 0x4,
    /// A frame came after the end of its stream.
    STREAM_CLOSED = 0x5,
    /// A frame had the wrong size.
    FRAME_SIZE_ERROR = 0x6,
    /// The request was not processed.
    REFUSED_STREAM = 0x7,
    /// The stream is no longer wanted.
    CANCEL = 0x8,
    /// The HPACK tables are out of step.
    COMPRESSION_ERROR = 0x9,
    /// The connection behind a CONNECT request was lost.
    CONNECT_ERROR = 0xa,
    /// The receiver causes too much load.
    ENHANCE_YOUR_CALM = 0xb,
    /// The TLS version or cipher is too weak.
    INADEQUATE_SECURITY = 0xc,
    /// The request must be made over HTTP/1.1.
    HTTP_1_1_REQUIRED = 0xd,
}

impl fmt::Debug for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Enough for a sentence, and short enough for a log line.
const MAX_DEBUG_BYTES: usize = 256;
