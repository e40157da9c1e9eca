//! The headers that users give: their checks, their secrecy, and what a second of one name means.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Error, ErrorKind};

/// Checks a header that the user gave. The error never quotes the value.
pub(crate) fn checked(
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

/// The value of `Authorization` for the Bearer scheme, still to be [`checked`].
pub(crate) fn bearer_credentials(token: &str) -> String {
    ["Bearer ", token.trim()].concat()
}

/// Whether a header of this lower-case name is secret even if nobody marked it so.
pub(crate) fn is_credential(name: &[u8]) -> bool {
    matches!(name, b"authorization" | b"proxy-authorization" | b"cookie" | b"set-cookie")
}

/// Adds a value to a list field, and replaces that of a field that may occur only once.
pub(crate) fn add(
    headers: &mut HeaderMap,
    name: HeaderName,
    mut value: HeaderValue,
) -> Result<(), Error> {
    if headers.contains_key(&name) {
        let is_secret = value.is_sensitive() || is_secret(headers, &name);
        if name == COOKIE {
            value = merge_cookies(headers, &value);
        }
        if occurs_once(&name) {
            headers.remove(&name);
        }
        value.set_sensitive(is_secret);
    }
    headers.try_append(name, value).map(drop).map_err(too_many_headers)
}

/// Gives `headers` the values of `later`, in place of those that it has under the same names.
pub(crate) fn replace(headers: &mut HeaderMap, later: &HeaderMap) -> Result<(), Error> {
    for name in later.keys() {
        let was_secret = is_secret(headers, name);
        headers.remove(name);
        for value in later.get_all(name) {
            let mut value = value.clone();
            value.set_sensitive(value.is_sensitive() || was_secret);
            headers.try_append(name, value).map_err(too_many_headers)?;
        }
    }
    Ok(())
}

/// Whether a value under `name` is marked sensitive. One that follows or replaces it is as secret.
pub(crate) fn is_secret(headers: &HeaderMap, name: &HeaderName) -> bool {
    headers.get_all(name).iter().any(HeaderValue::is_sensitive)
}

/// `Cookie` is a list that must be on one line (RFC 6265 5.4). A cookie replaces one of its name.
fn merge_cookies(headers: &HeaderMap, later: &HeaderValue) -> HeaderValue {
    fn cookies(value: &HeaderValue) -> impl Iterator<Item = &[u8]> {
        let pieces = value.as_bytes().split(|&byte| byte == b';');
        pieces.map(<[u8]>::trim_ascii).filter(|cookie| !cookie.is_empty())
    }
    fn name(cookie: &[u8]) -> Option<&[u8]> {
        cookie.split(|&byte| byte == b'=').next()
    }

    let earlier = headers.get_all(COOKIE).iter().flat_map(cookies);
    let replaced = BTreeSet::from_iter(cookies(later).map(name));
    let kept = earlier.filter(|old| !replaced.contains(&name(old)));
    let line = Vec::from_iter(kept.chain(cookies(later))).join(&b"; "[..]);
    HeaderValue::try_from(line).expect("the pieces come from valid values")
}

/// A field that is not known here may be a list, and to drop one of its values would lose data.
fn occurs_once(name: &HeaderName) -> bool {
    SINGLETONS.iter().flat_map(|names| names.split(' ')).any(|known| known == name.as_str())
}

const SINGLETONS: [&str; 13] = [
    // HTTP itself (RFC 9110, RFC 9111).
    "authorization proxy-authorization host from referer user-agent date max-forwards",
    "range if-range if-modified-since if-unmodified-since",
    "content-length content-type content-location content-range etag expires last-modified",
    // Its extensions.
    "cookie content-disposition content-id content-md5 mime-version alt-used early-data dpop",
    "idempotency-key last-event-id slug soapaction traceparent",
    "depth destination if lock-token overwrite",
    // What browsers send.
    "origin access-control-request-method dnt sec-gpc upgrade-insecure-requests",
    "sec-fetch-dest sec-fetch-mode sec-fetch-site sec-fetch-user",
    "sec-websocket-key sec-websocket-version",
    // No standard has these, but each carries one key, token or identifier wherever it is used.
    "api-key apikey x-api-key x-auth-token x-access-token x-csrf-token x-xsrf-token",
    "x-request-id x-correlation-id x-idempotency-key x-http-method-override x-requested-with",
    "x-amz-date x-amz-security-token x-amz-content-sha256 x-amz-target x-ms-date x-ms-version",
    "x-goog-api-key x-vault-token private-token",
];
