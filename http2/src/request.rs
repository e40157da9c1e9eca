//! Which fields a request is sent as (RFC 9113 8.2 and 8.3).

use std::fmt;

use crate::fields::{Name, is_connection_specific};

/// What a request has besides its fields and its body.
///
/// The caller vouches that no part holds CR, LF or NUL, as the types of the `http` crate do.
#[derive(Clone, Copy)]
pub struct RequestHead<'a> {
    /// The method. `CONNECT` is sent without `scheme` and `path`.
    pub method: &'a str,
    /// `http` or `https`.
    pub scheme: &'a str,
    /// The host, and the port if the URL has one. A `host` field takes its place.
    pub authority: &'a [u8],
    /// The path and the query.
    pub path: &'a [u8],
    /// The length of the body. It replaces any `content-length` field.
    pub body: BodyLength,
}

/// Shows no path, as it may be secret.
impl fmt::Debug for RequestHead<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestHead")
            .field("method", &self.method)
            .field("body", &self.body)
            .finish_non_exhaustive()
    }
}

/// How long a request's body is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyLength {
    /// There is no body, and no field says so. The head ends the request.
    None,
    /// `content-length` has this value, which the caller keeps to. At 0 the head ends the request.
    Known(u64),
    /// `content-length` is 0, but it is the caller who ends the request, so it can still reset it.
    ExpectedEmpty,
    /// The body ends when the caller ends it.
    Unknown,
}

/// A header or trailer field of a request.
#[derive(Clone, Copy)]
pub struct RequestField<'a> {
    /// The name. The caller vouches that it is a token in lower case, as `http::HeaderName` does.
    pub name: &'a [u8],
    /// The value. The caller vouches that it holds no CR, LF or NUL.
    pub value: &'a [u8],
    /// Whether to keep the value out of every HPACK table on its way (RFC 7541 7.1.3).
    /// Credentials and cookies are kept out in any case.
    pub is_sensitive: bool,
}

impl<'a> RequestField<'a> {
    /// A field that is not marked as sensitive.
    #[inline]
    pub fn new(
        name: &'a (impl AsRef<[u8]> + ?Sized),
        value: &'a (impl AsRef<[u8]> + ?Sized),
    ) -> Self {
        Self { name: name.as_ref(), value: value.as_ref(), is_sensitive: false }
    }
}

/// Shows the name only, as the value may be secret.
impl fmt::Debug for RequestField<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RequestField").field(&self.name.escape_ascii().to_string()).finish()
    }
}

/// Calls `emit` with each field of the request's head, in the order of sending.
#[inline]
pub(crate) fn for_each_head_field<'f, I: IntoIterator<Item = RequestField<'f>>>(
    head: &RequestHead<'_>,
    fields: &impl Fn() -> I,
    mut emit: impl FnMut(RequestField<'_>),
) {
    let mut authority = head.authority;
    let mut has_connection_options = false;
    for field in fields() {
        match field.name {
            b"host" => authority = field.value.trim_ascii(),
            b"connection" => has_connection_options = true,
            _ => {}
        }
    }

    emit(RequestField::new(":method", head.method));
    emit(RequestField::new(":authority", authority));
    if head.method != "CONNECT" {
        emit(RequestField::new(":scheme", head.scheme));
        emit(RequestField::new(":path", head.path));
    }
    for field in fields() {
        let Some(field) = sendable(field) else { continue };
        if !(has_connection_options && is_connection_option(field, fields())) {
            emit(field);
        }
    }
    match head.body {
        BodyLength::Known(length) => {
            emit(RequestField::new("content-length", itoa::Buffer::new().format(length)));
        }
        BodyLength::ExpectedEmpty => emit(RequestField::new("content-length", "0")),
        BodyLength::None | BodyLength::Unknown => {}
    }
}

/// Whether `field`, one of a request's `fields`, is about an HTTP/1.1 connection, and is not sent.
pub fn is_for_http1_only<'a>(
    field: RequestField<'_>,
    fields: impl IntoIterator<Item = RequestField<'a>>,
) -> bool {
    let is_said_otherwise = matches!(field.name, b"host" | b"content-length");
    !is_said_otherwise && (sendable(field).is_none() || is_connection_option(field, fields))
}

/// HTTP/1.1 requires `connection` to name `te`, which HTTP/2 keeps all the same.
fn is_connection_option<'a>(
    field: RequestField<'_>,
    fields: impl IntoIterator<Item = RequestField<'a>>,
) -> bool {
    field.name != b"te"
        && fields.into_iter().any(|it| it.name == b"connection" && lists(it.value, field.name))
}

/// The field as HTTP/2 allows it, if it does.
#[inline]
pub(crate) fn sendable(field: RequestField<'_>) -> Option<RequestField<'_>> {
    debug_assert!(Name::by_characters(field.name) != Name::Forbidden, "{field:?} has a bad name");
    let value = match field.name {
        b"host" | b"content-length" => return None,
        name if is_connection_specific(name) => return None,
        b"te" if lists(field.value, b"trailers") => b"trailers",
        b"te" => return None,
        _ => field.value.trim_ascii(),
    };
    Some(RequestField { value, ..field })
}

fn lists(value: &[u8], item: &[u8]) -> bool {
    value.split(|&byte| byte == b',').any(|listed| listed.trim_ascii().eq_ignore_ascii_case(item))
}
