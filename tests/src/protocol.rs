//! The one place that decides what clients and mock servers speak.

use std::{env, thread};

use moorline::{Client, ClientBuilder};

use crate::ServerBuilder;

/// A version of HTTP.
///
/// In any of them a mock server takes one request at a time on each connection, so that tests can
/// count connections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    /// HTTP/1.1.
    #[default]
    Http1,
    /// HTTP/2: by prior knowledge in cleartext, and by ALPN under TLS.
    Http2,
}

impl Protocol {
    /// What `MOORLINE_PROTOCOL` names, or else HTTP/1.1. Every client and server of the kit speaks it.
    ///
    /// On the thread of a test in a module called `http1`, it is always HTTP/1.1.
    pub fn under_test() -> Self {
        let path = format!("::{}", thread::current().name().unwrap_or_default());
        match env::var("MOORLINE_PROTOCOL").as_deref() {
            Err(env::VarError::NotPresent) | Ok("http1") => Self::Http1,
            Ok("http2") if path.contains("::http1::") => Self::Http1,
            Ok("http2") => Self::Http2,
            other => panic!("MOORLINE_PROTOCOL must be `http1` or `http2`, and is {other:?}"),
        }
    }

    /// The first of the two in HTTP/1.1 and the second in HTTP/2, for an outcome that differs.
    pub fn either<T>(http1: T, http2: T) -> T {
        match Self::under_test() {
            Self::Http1 => http1,
            Self::Http2 => http2,
        }
    }

    /// The default settings of a client that speaks it.
    pub fn client(self) -> ClientBuilder {
        match self {
            Self::Http1 => Client::builder().http1_only(),
            // Otherwise a first burst would be sent before the server's limit is known.
            Self::Http2 => Client::builder().http2_prior_knowledge().http2_max_streams(1),
        }
    }

    /// The setting with which [`client`](Self::client) demands it.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Http1 => "http1_only",
            Self::Http2 => "http2_prior_knowledge",
        }
    }

    /// The default settings of a mock server that speaks it.
    pub fn server(self) -> ServerBuilder {
        ServerBuilder::new(self)
    }
}
