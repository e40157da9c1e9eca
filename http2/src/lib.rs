//! The client's side of HTTP/2 (RFC 9113) and HPACK (RFC 7541), with no socket, thread or clock.
//!
//! A [`Connection`] takes requests, the server's bytes and the time. It yields bytes to write, the
//! parts of responses, and [`Event`]s. Its page gives the calling order and an example.
//!
//! Input may be cut anywhere, and is parsed in place. Once a connection and its [`Scratch`] are
//! warm, a request and its response allocate nothing. No input makes the crate panic, and what a
//! server can make it hold is bounded by the constants below.
//!
//! Server push is turned off, priorities are ignored, and there is no upgrade from HTTP/1.1.

#![forbid(unsafe_code)]

mod config;
mod connection;
mod error;
mod event;
mod fields;
mod flood;
mod frame;
pub mod hpack;
mod probe;
mod request;
mod resets;
mod response;
mod scratch;
mod settings;
mod stream;
mod window;

use std::time::Duration;

pub use config::Config;
pub use connection::Connection;
pub use error::{
    ConnectionError, ErrorCode, Flood, GoAway, Malformed, OpenError, StreamError, Violation,
};
pub use event::{Event, Head, Part, Reach, Received, Remaining, Retire};
pub use fields::{Field, Fields};
pub use request::{BodyLength, RequestField, RequestHead, is_for_http1_only};
pub use scratch::Scratch;
pub use stream::StreamId;

/// The most bytes in the names and values of a response head, or of its trailers.
pub const MAX_HEAD_BYTES: usize = 256 * 1024;

/// The most fields in a response head, or in its trailers.
pub const MAX_FIELDS: usize = 1024;

/// The most 1xx responses before the final one: hours of `102 Processing` at its usual pace.
pub const MAX_INTERIM_RESPONSES: usize = 1024;

/// The most bytes in a field block, both encoded and as RFC 7541 4.1 counts it once decoded.
///
/// A head over [`MAX_HEAD_BYTES`] fails its stream, but must still be decoded to keep the HPACK
/// table in step. Past this size the connection is given up instead.
pub const MAX_BLOCK_BYTES: usize = 4 * MAX_HEAD_BYTES;

/// The most CONTINUATION frames in a field block. Empty ones would never reach a limit in bytes.
pub const MAX_CONTINUATIONS: usize = 1024;

/// The most answers to the server's frames that may wait for it to read them.
pub const MAX_UNSENT_ANSWERS: usize = 1024;

/// The most frames in a row, within a second, that advance no request or response.
///
/// Field blocks on streams that are over are counted apart, in a row or not, and each KiB that one
/// decodes to counts as a further frame.
pub const MAX_FUTILE_FRAMES: usize = 10_000;

/// Request bodies are taken only while fewer bytes than this wait to be written, since what is
/// queued can be neither cancelled nor overtaken.
pub const MAX_QUEUED_UPLOAD_BYTES: usize = 64 * 1024;

/// The most streams that are reset within [`RESET_PERIOD`]. Netty, the strictest of the common
/// servers, closes a connection at 200.
pub const MAX_RESETS_PER_PERIOD: usize = 150;

/// The time over which [`MAX_RESETS_PER_PERIOD`] is counted.
pub const RESET_PERIOD: Duration = Duration::from_secs(30);

/// So many resets retire a connection, if they are half of its streams. Envoy closes it at 250.
pub const MAX_RESETS_IN_MAJORITY: usize = 200;

/// So many refused streams retire a connection. nginx closes it at about 128.
pub const MAX_REFUSALS: usize = 100;

/// How long a probe may go unanswered before the connection takes no new streams.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

/// How much longer the silence may last before the open streams fail too. TCP recovers from
/// several losses in a row within this time.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(15);
