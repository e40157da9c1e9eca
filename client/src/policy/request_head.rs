//! What goes into the head of a request.

use http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, EXPECT, HOST,
    PROXY_AUTHORIZATION, RANGE, TRANSFER_ENCODING, USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use moorline_http1::encode::{self, BodyFraming};
use moorline_http1::list_items;

use super::coding::Accepted;
use super::route::Route;
use crate::config::{Proxy, ProxyServer};
use crate::message::body_fields::is_about_request_body;
use crate::message::headers::{is_credential, is_secret, too_many_headers};
use crate::message::{Error, ErrorKind, Message};

/// Settles the framing and credentials of a message, or refuses one that contradicts itself.
#[inline]
pub(crate) fn finish(message: &mut Message, proxy: &Proxy) -> Result<(), Error> {
    message.has_proxy_settings = proxy.http.is_some() || proxy.https.is_some();
    let mut imply = |name: HeaderName, value| match message.headers.contains_key(&name) {
        true => Ok(()),
        false => message.headers.try_insert(name, value).map(drop).map_err(too_many_headers),
    };
    if let Some(credentials) = message.url.take_credentials() {
        imply(AUTHORIZATION, credentials)?;
    }
    if let Some(media_type) = message.implied_type {
        imply(CONTENT_TYPE, HeaderValue::from_static(media_type))?;
    }
    let declared =
        if message.headers.is_empty() { None } else { take_framing(&mut message.headers)? };
    let expects_body = matches!(message.method, Method::POST | Method::PUT | Method::PATCH);
    message.framing = match (declared, message.body.length()) {
        (Some(BodyFraming::Length(declared)), Some(actual)) if declared != actual => {
            let why = format!("`Content-Length` says {declared} bytes, but the body has {actual}");
            return Err(invalid(why));
        }
        (Some(declared), _) => declared,
        (None, Some(0)) if !expects_body && message.body.is_bytes() => BodyFraming::None,
        (None, Some(length)) => BodyFraming::Length(length),
        (None, None) => BodyFraming::Chunked,
    };
    Ok(())
}

/// What the headers that were written ask of the exchange.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Asked {
    pub(crate) close: bool,
    pub(crate) wait_for_continue: bool,
    pub(crate) accepted: Accepted,
    own_encoding: bool,
}

/// The client's default headers, which most requests send just as they are.
pub(crate) struct DefaultHeaders {
    map: HeaderMap,
    host: Option<HeaderValue>,
    encoded: Vec<u8>,
    asked: Asked,
}

impl DefaultHeaders {
    pub(crate) fn new(mut map: HeaderMap) -> Self {
        let (host, mut encoded, mut asked) = (map.remove(HOST), Vec::new(), Asked::default());
        map.iter().for_each(|(name, value)| write_field(&mut encoded, name, value, &mut asked));
        Self { map, host, encoded, asked }
    }
}

/// Appends the head of `message`. `accept_encoding` is what we can decompress, if anything.
#[inline]
pub(crate) fn write(
    out: &mut Vec<u8>,
    message: &Message,
    route: &Route,
    defaults: &DefaultHeaders,
    accept_encoding: Option<&str>,
) -> Asked {
    let Message { method, url, headers, left_origin, lost_body, .. } = message;
    let proxy = route.forwarding_proxy();
    match proxy {
        _ if method == Method::CONNECT => {
            encode::request_line(out, "CONNECT", route.host_and_port().as_bytes());
        }
        Some(_) => encode::request_line(out, method.as_str(), url.as_bytes()),
        None => encode::request_line(out, method.as_str(), url.target()),
    }
    let host = headers.get(HOST).or(defaults.host.as_ref()).filter(|_| !left_origin);
    encode::field(out, "host", host.map_or(url.authority(), HeaderValue::as_bytes));

    let proxy_credentials = proxy.and_then(|proxy| proxy.credentials.as_ref());
    // Without a body there is nothing to continue with (RFC 9110 10.1.1).
    let withholds_expect = message.expectation_failed || is_empty(message);
    let is_sent = |(name, value): &(&HeaderName, &HeaderValue)| match **name {
        HOST => false,
        // Through a tunnel, or with the proxy bypassed, it would reach the origin.
        PROXY_AUTHORIZATION if message.has_proxy_settings => {
            proxy.is_some() && proxy_credentials.is_none()
        }
        EXPECT if withholds_expect && says(value, b"100-continue") => false,
        _ if *lost_body && is_about_request_body(name) => false,
        _ if *left_origin => {
            !(value.is_sensitive() || is_credential(name) || is_secret(&defaults.map, name))
        }
        _ => true,
    };
    let mut asked = Asked::default();
    let may_withhold = *left_origin
        || *lost_body
        || message.has_proxy_settings
        || (withholds_expect && defaults.asked.wait_for_continue);
    if may_withhold || headers.keys().any(|name| defaults.map.contains_key(name)) {
        let kept = defaults.map.iter().filter(|(name, _)| !headers.contains_key(*name));
        kept.filter(is_sent).for_each(|(name, value)| write_field(out, name, value, &mut asked));
    } else {
        out.extend_from_slice(&defaults.encoded);
        asked = defaults.asked;
    }
    headers
        .iter()
        .filter(is_sent)
        .for_each(|(name, value)| write_field(out, name, value, &mut asked));
    if let Some(codings) = accept_encoding.filter(|_| !asked.own_encoding) {
        encode::field(out, "accept-encoding", codings.as_bytes());
    }
    if let Some(credentials) = proxy_credentials {
        encode::field(out, "proxy-authorization", credentials.as_bytes());
    }
    encode::end_head(out, message.framing);
    asked
}

fn write_field(out: &mut Vec<u8>, name: &HeaderName, value: &HeaderValue, asked: &mut Asked) {
    match *name {
        CONNECTION => asked.close |= says(value, b"close"),
        EXPECT => asked.wait_for_continue |= says(value, b"100-continue"),
        ACCEPT_ENCODING => {
            asked.own_encoding = true;
            asked.accepted.read(value.as_bytes());
        }
        // A range of a compressed body cannot be decompressed.
        RANGE => asked.own_encoding = true,
        _ => {}
    }
    encode::field(out, name.as_str(), value.as_bytes());
}

fn says(value: &HeaderValue, word: &[u8]) -> bool {
    list_items(value.as_bytes()).any(|item| item.eq_ignore_ascii_case(word))
}

#[inline]
fn is_empty(message: &Message) -> bool {
    match message.framing {
        BodyFraming::None | BodyFraming::Length(0) => true,
        BodyFraming::Length(_) => false,
        BodyFraming::Chunked => message.body.length() == Some(0),
    }
}

/// The request that opens a tunnel. Of the user's headers the proxy gets `User-Agent` only.
pub(crate) fn tunnel(route: &Route, proxy: &ProxyServer, defaults: &DefaultHeaders) -> Vec<u8> {
    let (mut out, authority) = (Vec::new(), route.host_and_port());
    encode::request_line(&mut out, "CONNECT", authority.as_bytes());
    encode::field(&mut out, "host", authority.as_bytes());
    if let Some(agent) = defaults.map.get(USER_AGENT) {
        encode::field(&mut out, "user-agent", agent.as_bytes());
    }
    if let Some(credentials) = &proxy.credentials {
        encode::field(&mut out, "proxy-authorization", credentials.as_bytes());
    }
    encode::end_head(&mut out, BodyFraming::None);
    out
}

/// Removes the framing headers, and returns what they said.
fn take_framing(headers: &mut HeaderMap) -> Result<Option<BodyFraming>, Error> {
    for name in [HOST, CONTENT_LENGTH, TRANSFER_ENCODING] {
        let mut values = headers.get_all(&name).iter();
        if values.next().is_some_and(|first| values.any(|other| other != first)) {
            return Err(invalid(format!("the request has several `{name}` headers that differ")));
        }
    }
    match (headers.remove(CONTENT_LENGTH), headers.remove(TRANSFER_ENCODING)) {
        (None, None) => Ok(None),
        (Some(length), None) => (length.to_str().ok().and_then(|text| text.trim().parse().ok()))
            .map(|length| Some(BodyFraming::Length(length)))
            .ok_or_else(|| invalid("`Content-Length` is not a number")),
        (None, Some(coding)) if coding.as_bytes().trim_ascii().eq_ignore_ascii_case(b"chunked") => {
            Ok(Some(BodyFraming::Chunked))
        }
        (None, Some(_)) => Err(invalid("`Transfer-Encoding` can only be `chunked`")),
        (Some(_), Some(_)) => {
            Err(invalid("a request cannot have both `Content-Length` and `Transfer-Encoding`"))
        }
    }
}

fn invalid(why: impl Into<std::borrow::Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::InvalidRequest, why)
}
