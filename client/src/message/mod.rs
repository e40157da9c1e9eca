//! What is said to a server, and what is reported to the caller. These are plain values.

pub(crate) mod body_fields;
mod certificates;
mod error;
mod fields;
pub(crate) mod file;
mod head;
pub(crate) mod headers;
mod info;
mod into_header;
#[cfg(feature = "multipart")]
pub(crate) mod multipart;
mod names;
mod packed;
mod payload;
#[cfg(any(feature = "digest", feature = "multipart"))]
mod random;
mod request;
mod request_headers;
mod scan;
mod url;

pub use self::certificates::CertificateChain;
#[cfg(feature = "socks")]
pub use self::error::socks::SocksError;
pub(crate) use self::error::tls::{CertificateRefusal, blame_proxy, handshake_error, tls_error};
pub use self::error::{Delivery, Error, ErrorKind};
pub(crate) use self::fields::{Field, Fields, list_items};
pub use self::head::ResponseHead;
pub(crate) use self::head::{Decompressed, Head, OwnedHead, Reason, header_map};
pub use self::info::{Info, Phase, Timings};
pub use self::into_header::{IntoHeaderName, IntoHeaderValue};
pub(crate) use self::names::NameCache;
pub(crate) use self::packed::Header;
#[cfg(feature = "multipart")]
pub(crate) use self::payload::Link;
pub(crate) use self::payload::{CheckedFrame, NextFrame, Payload, PollFrame, Stream, Supply};
#[cfg(any(feature = "digest", feature = "multipart"))]
pub(crate) use self::random::random_bytes;
pub(crate) use self::request::{BodyLength, Message, encode_form};
pub(crate) use self::request_headers::RequestHeaders;
pub(crate) use self::url::{BaseUrl, RouteUrl, ascii, host_and_port, is_scheme, parse_name};
pub use self::url::{IntoUrl, Url};
#[cfg(feature = "cookies")]
pub(crate) use self::url::{encode_path, ends_in_a_number};

/// An error of the user's own, such as that of a body's source.
pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;
