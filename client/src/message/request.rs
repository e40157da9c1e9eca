//! What a request says: its method, URL, headers and body.

use std::borrow::Borrow;
use std::{fmt, mem};

use http::Method;
use http::header::HOST;
use http::uri::Authority;

use super::{Payload, RequestHeaders, Url};

pub(crate) struct Message {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: RequestHeaders,
    pub(crate) body: Payload,
    /// Decided at `send`, when `Content-Length` and `Transfer-Encoding` leave `headers`.
    pub(crate) body_length: BodyLength,
}

/// What a request's head says of its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BodyLength {
    /// There is no body, and no field says so.
    Absent,
    Known(u64),
    /// The body's end is marked when it comes.
    Unknown,
}

impl BodyLength {
    pub(crate) fn is_zero(self) -> bool {
        matches!(self, Self::Absent | Self::Known(0))
    }
}

impl Message {
    pub(crate) fn new(method: Method, url: Url) -> Self {
        let (headers, body) = (RequestHeaders::default(), Payload::default());
        Self { method, url, headers, body, body_length: BodyLength::Absent }
    }

    /// Where a `CONNECT` is to lead, if its `Host` says so. Otherwise the URL does.
    pub(crate) fn connect_target(&self) -> Option<&[u8]> {
        let host = || self.headers.get(&HOST).filter(|host| Self::is_connect_target(host));
        (self.method == Method::CONNECT).then(host)?
    }

    /// Whether `text` is a host and a port, and nothing else (RFC 9112 3.2.3).
    pub(crate) fn is_connect_target(text: &[u8]) -> bool {
        let is_whole = |it: Authority| !it.host().is_empty() && it.port_u16().is_some();
        !text.contains(&b'@') && Authority::try_from(text).is_ok_and(is_whole)
    }

    /// Moves everything out. Only a drop may follow.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Self {
        Self {
            method: mem::take(&mut self.method),
            url: self.url.take(),
            headers: mem::take(&mut self.headers),
            body: mem::take(&mut self.body),
            body_length: self.body_length,
        }
    }

    pub(crate) fn try_clone(&self) -> Option<Self> {
        let body = self.body.try_clone()?;
        let (method, url, headers) = (self.method.clone(), self.url.clone(), self.headers.clone());
        Some(Self { method, url, headers, body, body_length: self.body_length })
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("method", &self.method)
            .field("url", &self.url)
            .field("headers", &self.headers)
            .field("body_length", &self.body.length())
            .finish()
    }
}

pub(crate) fn encode_form<K: AsRef<str>, V: AsRef<str>>(
    pairs: impl IntoIterator<Item: Borrow<(K, V)>>,
) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}
