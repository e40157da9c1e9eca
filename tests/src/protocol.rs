//! The one place that decides what clients and mock servers speak.

use std::env;

use moorline::{Client, ClientBuilder, RequestBuilder};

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
}

impl Protocol {
    /// What `MOORLINE_PROTOCOL` names, or else HTTP/1.1. Every client and server of the kit speaks it.
    pub fn under_test() -> Self {
        match env::var("MOORLINE_PROTOCOL").as_deref() {
            Err(env::VarError::NotPresent) => Self::default(),
            Ok("http1") => Self::Http1,
            other => panic!("MOORLINE_PROTOCOL can only be `http1`, and is {other:?}"),
        }
    }

    /// The default settings of a client that speaks it.
    pub fn client(self) -> ClientBuilder {
        match self {
            Self::Http1 => Client::builder().http1_only(),
        }
    }

    /// The setting with which [`client`](Self::client) demands it.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Http1 => "http1_only",
        }
    }

    /// The default settings of a mock server that speaks it.
    pub fn server(self) -> ServerBuilder {
        ServerBuilder::new(self)
    }

    pub(crate) fn closing(self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Http1 => request.header("connection", "close"),
        }
    }
}
