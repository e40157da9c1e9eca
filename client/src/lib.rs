//! A pooled HTTP/1.1 and HTTP/2 client for latency-critical services, on its own [mio] reactors and
//! with no async runtime.
//!
//! One engine serves three ways to wait:
//!
//! ```no_run
//! # async fn demo() -> Result<(), moorline::Error> {
//! let client = moorline::Client::builder().io_threads(2).build()?;
//! let url = "http://127.0.0.1:8080/health";
//!
//! let response = client.get(url).send().wait()?; // blocks this thread
//! let response = client.get(url).send().await?; // on any executor
//! client.get(url).send_then(|result| {
//!     // On the reactor that owns the connection. It must not block.
//! })?;
//! # Ok(()) }
//! ```
//!
//! Start at [`Client`] and [`ClientBuilder`]. [`RequestBuilder`] has everything that a request can
//! say, [`ResponseExt`] what a response can tell, and [`Error`] what a failure means.
//!
//! # Cargo features
//!
//! Only `aws-lc-rs` is on by default, and none brings a runtime.
//!
//! | Feature | Adds |
//! |---|---|
//! | `aws-lc-rs` | the cryptography for TLS; without it, TLS uses the rustls provider that you install |
//! | `json` | `RequestBuilder::json` and `ResponseExt::json` |
//! | `cookies` | `ClientBuilder::cookie_store`, and the `cookies` module with its jar |
//! | `digest` | `digest_auth` on a client, a lane and a request |
//! | `multipart` | `RequestBuilder::multipart`, and the `multipart` module with its forms |
//! | `gzip`, `brotli`, `zstd` | asking for, and undoing, that compression; `gzip` includes deflate |
//! | `socks` | SOCKS5 and SOCKS4 proxies, and `SocksError` |
//! | `idna` | host names that are not ASCII |
//! | `url` | [`IntoUrl`] for the `url` crate's `Url` |
//! | `stream` | `futures_core::Stream` for [`Body`], and an [`Upload`] from a `Stream` |
//! | `tower` | `tower_service::Service` for [`Client`] |
//! | `futures-io` | `AsyncRead` and `AsyncWrite` for an [`Upgraded`] stream |
//! | `metrics` | publishing through the `metrics` facade |
//! | `serde` | `ClientSettings`, which a TOML or JSON file can hold, and a request's `query_from` and `form_from` |
//! | `testing` | the `testing` module: scripted replies with no socket, and errors to order |
//!
//! [mio]: https://docs.rs/mio

#![forbid(unsafe_code)]

// Imports point down this list only, which `tests/layers.rs` holds. The gaps keep it in order.
mod api;

mod observe;

mod engine;

mod open;

mod wire;

mod exchange;

mod recipient;

mod request;

mod meters;

mod policy;

mod config;

mod hooks;

mod sync;

mod message;

pub use moorline_pool::{
    AddressState, AddressStats, CloseReason, Closes, Counters, ReuseOrder, Stats,
};
pub use moorline_reactor::{Resolver, SystemResolver, ThreadRole};
pub use {bytes, http};

pub use crate::api::builder::ClientBuilder;
pub use crate::api::client::Client;
pub use crate::api::driver::Driver;
#[cfg(feature = "serde")]
pub use crate::api::from_file::{
    ClientSettings, LaneSettings, RetryBudgetSettings, RetrySettings, RouteSettings, Secret,
};
pub use crate::api::lane::LaneBuilder;
pub use crate::api::lease::{Lease, LeaseBuilder};
pub use crate::api::local::LocalConsumer;
#[cfg(feature = "multipart")]
pub use crate::api::multipart;
pub use crate::api::pending::Pending;
pub use crate::api::refresh::Refresh;
pub use crate::api::request::RequestBuilder;
pub use crate::api::response::ResponseExt;
pub use crate::api::shutdown::Shutdown;
#[cfg(feature = "testing")]
pub use crate::api::testing;
pub use crate::api::upgrade::{ReadHalf, Upgrade, Upgraded, WriteHalf};
pub use crate::api::upload::Upload;
pub use crate::api::upload::channel::UploadSender;
pub use crate::api::upload::pump::Pump;
pub use crate::config::{Hedge, Proxy, Replay, Retry, Verdict, tls};
#[cfg(feature = "cookies")]
pub use crate::hooks::cookies;
pub use crate::hooks::{AttemptHead, Redirect};
#[cfg(feature = "socks")]
pub use crate::message::SocksError;
pub use crate::message::{
    Delivery, Error, ErrorKind, Info, IntoHeaderName, IntoHeaderValue, IntoUrl, Phase,
    ResponseHead, Timings, Url,
};
pub use crate::observe::{Finding, FindingKind, RouteStats, Snapshot};
pub use crate::recipient::{Body, Consumer, Refused, Trailers};
pub use crate::request::{Finished, Flow, Handle};
