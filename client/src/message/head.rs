//! A response head, borrowed from the reactor's buffer.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use http::header::ETAG;
use http::{Extensions, HeaderMap, HeaderValue, StatusCode, Version};

use super::body_fields::is_about_coded_bytes;
use super::{Error, ErrorKind, Field, Fields, NameCache};

/// The head of a response as it came, whichever protocol that was by.
#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    /// From 100 to 999.
    pub(crate) status: u16,
    pub(crate) version: Version,
    pub(crate) fields: Fields<'a>,
    /// How many bytes of body will follow, if that is known.
    pub(crate) body_length: Option<u64>,
    pub(crate) keep_alive_timeout: Option<Duration>,
}

/// A [`Head`] that outlives the reactor's buffer.
pub(crate) struct OwnedHead {
    /// The head, with no fields.
    rest: Head<'static>,
    bytes: Vec<u8>,
    spans: Vec<(Range<usize>, Range<usize>)>,
}

impl OwnedHead {
    pub(crate) fn new(head: &Head<'_>) -> Self {
        let Head { status, version, fields, body_length, keep_alive_timeout } = *head;
        let none = Fields { bytes: &[], spans: &[] };
        let rest = Head { status, version, fields: none, body_length, keep_alive_timeout };
        Self { rest, bytes: fields.bytes.to_vec(), spans: fields.spans.to_vec() }
    }

    pub(crate) fn head(&self) -> Head<'_> {
        Head { fields: Fields { bytes: &self.bytes, spans: &self.spans }, ..self.rest }
    }
}

/// The status and headers of a response, without a copy or an allocation.
///
/// If the body is being decompressed, the headers that do not describe what the caller gets are left
/// out: `Content-Encoding`, `Content-Length`, `Accept-Ranges` and digests. `ETag` is made weak.
#[derive(Clone, Copy)]
pub struct ResponseHead<'a> {
    received: &'a Head<'a>,
    decompressed: Option<&'a Decompressed>,
}

impl<'a> ResponseHead<'a> {
    /// The response's status code.
    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.received.status).expect("a wire yields only 100 to 999")
    }

    /// The words after the status code, which may be none or not be UTF-8. HTTP/2 has no such phrase.
    pub fn reason(&self) -> Option<&'a [u8]> {
        Some(&self.bytes()[self.reason_span()?])
    }

    /// The HTTP version that the server answered in.
    pub fn version(&self) -> Version {
        self.received.version
    }

    /// The first value of the header `name`, in any letter case.
    pub fn header(&self, name: impl AsRef<str>) -> Option<&'a [u8]> {
        let name = name.as_ref().as_bytes();
        self.headers().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Every header's name and value, in the order and letter case that they came in. The `ETag` of
    /// a decompressed body is last.
    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let etag = self.weak_etag().map(|etag| (&b"ETag"[..], etag.as_bytes()));
        self.fields().map(|field| (field.name, field.value)).chain(etag)
    }

    /// Whether the body is being decompressed, as [`Info::decompressed`](crate::Info) will say.
    pub fn is_decompressed(&self) -> bool {
        self.decompressed.is_some()
    }

    /// How many bytes of body will follow, if that is known.
    pub fn body_length(&self) -> Option<u64> {
        self.received.body_length.filter(|_| !self.is_decompressed())
    }

    /// The `timeout` of a `Keep-Alive` header, if the connection can be kept at all.
    pub fn keep_alive_timeout(&self) -> Option<Duration> {
        self.received.keep_alive_timeout
    }

    pub(crate) fn new(received: &'a Head<'a>, decompressed: Option<&'a Decompressed>) -> Self {
        Self { received, decompressed }
    }

    /// The bytes that the header values lie in.
    pub(crate) fn bytes(&self) -> &'a [u8] {
        self.received.fields.bytes
    }

    /// An owned response, whose header values share `copy`, a copy of the head's bytes.
    pub(crate) fn to_response<B>(
        self,
        copy: &Bytes,
        names: &mut NameCache,
        body: B,
    ) -> Result<http::Response<B>, Error> {
        let mut response = http::Response::new(body);
        *response.status_mut() = self.status();
        *response.version_mut() = self.version();
        *response.headers_mut() = header_map(self.fields(), copy, names)?;
        if let Some(etag) = self.weak_etag() {
            response.headers_mut().insert(ETAG, etag.clone());
        }
        if let Some(span) = self.unusual_reason() {
            Reason::keep(copy.slice(span), response.extensions_mut());
        }
        Ok(response)
    }

    /// Where the reason phrase lies. Under HTTP/1 the head's bytes begin with its status line.
    fn reason_span(&self) -> Option<Range<usize>> {
        let bytes = self.bytes();
        let status_line = bytes.trim_ascii_start();
        if self.version() == Version::HTTP_2 || !status_line.starts_with(b"HTTP/") {
            return None;
        }
        let status_line = status_line[..memchr::memchr(b'\n', status_line)?].trim_ascii_end();
        let after_version = status_line.get("HTTP/1.1".len()..)?.trim_ascii_start();
        let reason = after_version.get("200".len()..)?.trim_ascii_start();
        let end = bytes.len() - bytes.trim_ascii_start().len() + status_line.len();
        Some(end - reason.len()..end)
    }

    /// Where the reason phrase lies, unless it is the one that the status implies.
    fn unusual_reason(&self) -> Option<Range<usize>> {
        if self.bytes().starts_with(b"HTTP/1.1 200 OK\r") {
            return None;
        }
        let usual = self.status().canonical_reason().unwrap_or_default();
        self.reason_span().filter(|span| self.bytes()[span.clone()] != *usual.as_bytes())
    }

    fn fields(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        let is_decompressed = self.is_decompressed();
        let fields = self.received.fields.iter();
        fields.filter(move |field| !(is_decompressed && is_about_coded_bytes(field)))
    }

    fn weak_etag(&self) -> Option<&'a HeaderValue> {
        self.decompressed?.weak_etag.as_ref()
    }
}

impl fmt::Debug for ResponseHead<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseHead")
            .field("status", &self.received.status)
            .field("headers", &self.received.fields)
            .finish()
    }
}

/// A reason phrase among a response's extensions. The usual one for its status is not kept there.
#[derive(Clone)]
pub(crate) struct Reason(Bytes);

/// Stands for an empty [`Reason`], which some servers always send, and takes no allocation.
#[derive(Clone)]
struct NoReason;

impl Reason {
    pub(crate) fn of<B>(response: &http::Response<B>) -> Option<&[u8]> {
        let extensions = response.extensions();
        match extensions.get::<Self>() {
            _ if response.version() == Version::HTTP_2 => None,
            Some(Self(phrase)) => Some(phrase),
            None if extensions.get::<NoReason>().is_some() => Some(b""),
            None => Some(response.status().canonical_reason().unwrap_or_default().as_bytes()),
        }
    }

    fn keep(phrase: Bytes, extensions: &mut Extensions) {
        if phrase.is_empty() {
            extensions.insert(NoReason);
        } else {
            extensions.insert(Self(phrase));
        }
    }
}

/// What the head of a decompressed body has that did not come on the wire.
pub(crate) struct Decompressed {
    /// It still serves `If-None-Match`, and never satisfies `If-Match` or `If-Range`.
    weak_etag: Option<HeaderValue>,
}

impl Decompressed {
    pub(crate) fn new(received: &Head<'_>) -> Self {
        let weak_etag = received.fields.values("etag").next().and_then(|etag| {
            let opaque = etag.strip_prefix(b"W/").unwrap_or(etag);
            HeaderValue::try_from([b"W/", opaque].concat()).ok()
        });
        Self { weak_etag }
    }
}

/// `copy` is a copy of the section that `fields` lie in.
pub(crate) fn header_map<'a>(
    fields: impl Iterator<Item = Field<'a>>,
    copy: &Bytes,
    names: &mut NameCache,
) -> Result<HeaderMap, Error> {
    let unfit = |error: http::Error| {
        Error::new(ErrorKind::Protocol, "a response header cannot be represented")
            .with_source(error)
    };
    let most = fields.size_hint().1.unwrap_or(0);
    let mut map = HeaderMap::try_with_capacity(most).map_err(|error| unfit(error.into()))?;
    for field in fields {
        let name = names.parse(field.name).map_err(|error| unfit(error.into()))?;
        let value = copy.slice(field.value_offset..field.value_offset + field.value.len());
        let mut value =
            HeaderValue::from_maybe_shared(value).map_err(|error| unfit(error.into()))?;
        value.set_sensitive(name.is_credential);
        map.try_append(name.parsed, value).map_err(|error| unfit(error.into()))?;
    }
    Ok(map)
}
