//! Test code that uses a [`Client`](crate::Client), with no socket and no server.
//!
//! | To | Use |
//! |---|---|
//! | run code against scripted replies, and see what it sent | [`Mock`], [`Reply`], [`Gate`] |
//! | call a [`Consumer`](crate::Consumer) step by step | [`Feed`] |
//! | make an [`Error`] | [`error`] |
//!
//! ```
//! use moorline::testing::{Mock, Reply};
//!
//! let mock = Mock::new();
//! mock.expect("POST", "/orders", Reply::new(201).body("7"));
//! let client = moorline::Client::builder().mock(&mock).build()?;
//!
//! let response = client.post("https://example.com/orders").body("rope").send().wait()?;
//! assert_eq!(response.body(), "7");
//! assert_eq!(mock.requests()[0].body, "rope");
//! mock.verify();
//! # Ok::<(), moorline::Error>(())
//! ```

mod feed;

use std::io;

pub use self::feed::Feed;
use crate::message::{Delivery, Error, ErrorKind, Info, Phase};
pub use crate::wire::mock::{Gate, Mock, Received, Reply};

/// An error of this kind and delivery, in a phase that fits them.
///
/// ```
/// use moorline::{Delivery, ErrorKind, testing};
///
/// let error = testing::error(ErrorKind::ReadTimeout, Delivery::MaybeSent);
/// assert!(error.is_timeout());
/// ```
pub fn error(kind: ErrorKind, delivery: Delivery) -> Error {
    use ErrorKind::*;
    let phase = match (delivery, kind) {
        (Delivery::ResponseBegun, _) => Phase::Body,
        (Delivery::MaybeSent, Upload) => Phase::Write,
        (Delivery::MaybeSent, _) => Phase::FirstByte,
        (Delivery::NotSent, InvalidConfig | InvalidUrl | InvalidRequest) => Phase::Prepare,
        (Delivery::NotSent, Resolve) => Phase::Dns,
        (Delivery::NotSent, Connect | ConnectTimeout) => Phase::Connect,
        (Delivery::NotSent, Proxy | ProxyAuth) => Phase::Tunnel,
        (Delivery::NotSent, Tls) => Phase::Tls,
        (Delivery::NotSent, _) => Phase::Queue,
    };
    let mut error = Error::new(kind, format!("a test has made this error of kind {kind:?}"));
    // It stands for a tunnel that was dropped, which `Retry` tries again.
    if kind == Proxy {
        error = error.with_source(io::Error::from(io::ErrorKind::ConnectionReset));
    }
    error.with_context(phase, delivery, Info::default())
}
