//! What a request says: its method, URL, headers and body.

use std::fmt;

use http::{HeaderMap, Method};
use moorline_http1::encode::BodyFraming;

use super::{Payload, Url};

pub(crate) struct Message {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Payload,
    /// The `Content-Type` that the body's form implies. It is used if `headers` has none at `send`.
    pub(crate) implied_type: Option<&'static str>,
    /// Settled at `send`, when `Content-Length` and `Transfer-Encoding` leave `headers`.
    pub(crate) framing: BodyFraming,
    /// A proxy is set, if perhaps not for this URL, so `Proxy-Authorization` is meant for that.
    pub(crate) has_proxy_settings: bool,
    /// A redirect has led to another origin, so no credential is sent from now on.
    pub(crate) left_origin: bool,
    /// A redirect has dropped the body, so the headers that describe it are not sent either.
    pub(crate) lost_body: bool,
    /// A 417 has refused `Expect: 100-continue`, which is not sent from now on.
    pub(crate) expectation_failed: bool,
}

impl Message {
    pub(crate) fn new(method: Method, url: Url) -> Self {
        let (headers, body, framing) = (HeaderMap::new(), Payload::default(), BodyFraming::None);
        Self {
            method,
            url,
            headers,
            body,
            implied_type: None,
            framing,
            has_proxy_settings: false,
            left_origin: false,
            lost_body: false,
            expectation_failed: false,
        }
    }

    pub(crate) fn try_clone(&self) -> Option<Self> {
        let body = self.body.try_clone()?;
        let (method, url, headers) = (self.method.clone(), self.url.clone(), self.headers.clone());
        Some(Self { method, url, headers, body, ..*self })
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("method", &self.method)
            .field("url", &self.url)
            .field("headers", &Vec::from_iter(self.headers.keys()))
            .field("body_length", &self.body.length())
            .finish()
    }
}
