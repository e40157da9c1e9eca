//! The client's side of HTTP/1.1 (RFC 9112), with no socket, thread or clock.
//!
//! [`encode`] appends a request to a buffer. A [`Decoder`] takes the bytes of one response, cut
//! anywhere, and yields the same [`Event`]s however they were cut. It accepts what servers sloppily
//! send as long as there is one way to read it, and refuses the rest. No input makes it panic, and
//! its work is linear in the input.
//!
//! ```
//! use moorline_http1::{Decoder, Event, RequestKind, Scratch};
//!
//! let mut input = &b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"[..];
//! let (mut decoder, mut scratch) = (Decoder::new(RequestKind::Other), Scratch::default());
//! let mut body = Vec::new();
//! loop {
//!     let (used, event) = decoder.decode(input, &mut scratch)?;
//!     input = &input[used..];
//!     match event {
//!         Event::Head(head) => assert_eq!(head.status, 200),
//!         Event::Data(data) => body.extend_from_slice(data),
//!         Event::End => break,
//!         Event::NeedMore => panic!("the response above is whole"),
//!         Event::Interim(_) | Event::Trailers(_) => {}
//!     }
//! }
//! assert_eq!(body, b"hi");
//! # Ok::<(), moorline_http1::Error>(())
//! ```

#![forbid(unsafe_code)]

mod chunked;
mod decoder;
pub mod encode;
mod error;
mod fields;
mod head;
mod section;

pub use decoder::{Decoder, Event};
pub use error::Error;
pub use fields::{Field, Fields, Scratch, Span, list_items};
pub use head::{Framing, Head, Interim, KeepAlive, NoReuse, RequestKind, Version};

/// The most bytes in a response head, or in its trailers. Servers cap a whole head far lower.
pub const MAX_HEAD_BYTES: usize = 256 * 1024;

/// The most fields in a response head, or in its trailers.
pub const MAX_FIELDS: usize = 1024;

/// The most bytes in a chunk's size line, extensions included.
pub const MAX_CHUNK_LINE_BYTES: usize = 16 * 1024;

/// The most 1xx responses before the final one: hours of `102 Processing` at its usual pace.
pub const MAX_INTERIM_RESPONSES: usize = 1024;
