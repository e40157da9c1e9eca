//! What a request says: its method, URL, headers and body.

use std::fmt;
use std::io::Read;
use std::task::{Context, Poll};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use http_body::Frame;
use moorline_http1::encode::BodyFraming;

use super::BoxError;
use super::error::{Error, ErrorKind};
use super::file::FileRange;
use super::url::Url;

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

pub(crate) enum Payload {
    Bytes(Bytes),
    Stream(Box<Stream>),
}

impl Payload {
    pub(crate) fn length(&self) -> Option<u64> {
        match self {
            Self::Bytes(bytes) => Some(bytes.len() as u64),
            Self::Stream(stream) => stream.length,
        }
    }

    pub(crate) fn is_bytes(&self) -> bool {
        matches!(self, Self::Bytes(_))
    }

    pub(crate) fn can_be_sent_again(&self) -> bool {
        !matches!(self, Self::Stream(stream) if matches!(stream.supply, Supply::Once(None)))
    }

    fn try_clone(&self) -> Option<Self> {
        match self {
            Self::Bytes(bytes) => Some(Self::Bytes(bytes.clone())),
            Self::Stream(stream) => match &stream.supply {
                Supply::File(range) => Some(Self::Stream(Stream::from_file(range.clone()).into())),
                Supply::Once(_) => None,
            },
        }
    }
}

impl Default for Payload {
    fn default() -> Self {
        Self::Bytes(Bytes::new())
    }
}

/// A body that is not in memory.
pub(crate) struct Stream {
    pub(crate) length: Option<u64>,
    supply: Supply,
}

enum Supply {
    /// The first attempt that needs the source takes it.
    Once(Option<Source>),
    /// Each attempt reads it anew.
    File(FileRange),
}

/// What one attempt takes a body from.
pub(crate) enum Source {
    /// It is polled on a reactor, so it must not block.
    Polled(Box<PollFrame>),
    Blocking(Box<dyn Read + Send>),
}

pub(crate) type PollFrame = dyn FnMut(&mut Context<'_>) -> Poll<NextFrame> + Send;

pub(crate) type NextFrame = Option<Result<Frame<Bytes>, BoxError>>;

impl Stream {
    pub(crate) fn new(
        length: Option<u64>,
        source: impl FnMut(&mut Context<'_>) -> Poll<NextFrame> + Send + 'static,
    ) -> Self {
        Self { length, supply: Supply::Once(Some(Source::Polled(Box::new(source)))) }
    }

    pub(crate) fn from_reader(length: Option<u64>, reader: Box<dyn Read + Send>) -> Self {
        Self { length, supply: Supply::Once(Some(Source::Blocking(reader))) }
    }

    pub(crate) fn from_file(range: FileRange) -> Self {
        Self { length: Some(range.length()), supply: Supply::File(range) }
    }

    /// The body from its start, unless an earlier attempt has used it up.
    pub(crate) fn open(&mut self) -> Option<Source> {
        match &mut self.supply {
            Supply::Once(source) => source.take(),
            Supply::File(range) => Some(Source::Blocking(Box::new(range.clone()))),
        }
    }
}

/// Checks a header that the user gave. The error never quotes the value.
pub(crate) fn header(
    name: impl TryInto<HeaderName>,
    value: impl TryInto<HeaderValue>,
) -> Result<(HeaderName, HeaderValue), Error> {
    let name = name.try_into().map_err(|_| {
        let message = "a header's name is empty, or holds a space, colon, CR, LF or the like";
        Error::new(ErrorKind::InvalidRequest, message)
    })?;
    let value = value.try_into().map_err(|_| {
        let message = format!(
            "the value of header `{name}` holds CR, LF or another control character, \
             or is a string that is not ASCII"
        );
        Error::new(ErrorKind::InvalidRequest, message)
    })?;
    Ok((name, value))
}

pub(crate) fn too_many_headers(_: http::header::MaxSizeReached) -> Error {
    Error::new(ErrorKind::InvalidRequest, "there are more headers than a `HeaderMap` can hold")
}

/// The value of `Authorization` or `Proxy-Authorization` for the Basic scheme (RFC 7617).
pub(crate) fn basic_credentials(user: &[u8], password: &[u8]) -> Result<HeaderValue, Error> {
    if user.contains(&b':') {
        let message = "a user name for Basic authentication cannot hold a colon";
        return Err(Error::new(ErrorKind::InvalidRequest, message));
    }
    let text = format!("Basic {}", STANDARD.encode([user, password].join(&b':')));
    let mut value = HeaderValue::try_from(text).expect("base64 is ASCII");
    value.set_sensitive(true);
    Ok(value)
}
