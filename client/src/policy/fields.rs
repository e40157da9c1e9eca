//! Which fields an attempt sends. Each wire encodes them in its own way.

use http::header::HOST;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::coding::{self, Accepted};
use super::history::Withheld;
use super::proxy;
use super::route::Route;
use crate::config::{Config, Options};
use crate::message::body_fields::is_about_request_body;
use crate::message::headers::{is_credential, is_secret};
use crate::message::{BodyLength, Header, Message, list_items};

/// The head of one attempt.
pub(crate) struct RequestHead<'a> {
    pub(crate) message: &'a Message,
    pub(crate) route: &'a Route,
    defaults: &'a DefaultHeaders,
    withheld: Withheld,
    /// A proxy is set, if perhaps not for this URL, so `Proxy-Authorization` is meant for that.
    has_proxy_settings: bool,
    /// What we can decompress, if anything.
    codings: Option<&'static str>,
}

/// The next part of a head.
pub(crate) enum Field<'a> {
    /// All of [`DefaultHeaders::fields`], which a wire may have encoded ahead of time.
    Defaults,
    /// A sensitive one must be kept out of every compression table.
    One(Header<'a>),
}

/// What the fields that were sent ask of the exchange.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Asked {
    pub(crate) close: bool,
    pub(crate) wait_for_continue: bool,
    pub(crate) accepted: Accepted,
    /// The caller's fields rule out our own `Accept-Encoding`.
    own_encoding: bool,
}

impl<'a> RequestHead<'a> {
    pub(crate) fn new(
        message: &'a Message,
        withheld: Withheld,
        options: &Options,
        route: &'a Route,
        config: &Config,
        defaults: &'a DefaultHeaders,
    ) -> Self {
        let proxy = proxy::settings(options, config);
        // Without a body there is nothing to continue with (RFC 9110 10.1.1).
        let expectation = withheld.expectation || is_empty(message);
        Self {
            message,
            route,
            defaults,
            withheld: Withheld { expectation, ..withheld },
            has_proxy_settings: proxy.http.is_some() || proxy.https.is_some(),
            codings: coding::ACCEPT_ENCODING.filter(|_| options.decompress),
        }
    }

    /// The value of `Host`, which is not among the [`fields`](Self::fields).
    pub(crate) fn authority(&self) -> &'a [u8] {
        let default = self.defaults.host.as_ref().map(HeaderValue::as_bytes);
        let own = self.message.headers.get(&HOST).or(default);
        own.filter(|_| !self.withheld.credentials).unwrap_or(self.message.url.authority())
    }

    /// Yields every field apart from `Host` and those that frame the body.
    pub(crate) fn fields(&self, mut emit: impl FnMut(Field<'a>)) -> Asked {
        let (own, defaults) = (&self.message.headers, self.defaults);
        let mut asked = Asked::default();
        let are_defaults_whole = self.are_defaults_whole();
        if are_defaults_whole {
            emit(Field::Defaults);
            asked = defaults.asked;
        }
        let mut offer = |mut header: Header<'a>| {
            header.is_sensitive |= !are_defaults_whole && defaults.has_secret(header.name);
            if self.is_sent(header) {
                asked.note(header);
                emit(Field::One(header));
            }
        };
        if !are_defaults_whole {
            let kept = defaults.map.iter().filter(|(name, _)| !own.contains(name));
            kept.map(Header::from).for_each(&mut offer);
        }
        own.for_each(offer);
        if let Some(codings) = self.codings.filter(|_| !asked.own_encoding) {
            let value = codings.as_bytes();
            emit(Field::One(Header { name: b"accept-encoding", value, is_sensitive: false }));
        }
        if let Some(credentials) = self.proxy_credentials() {
            let value = credentials.as_bytes();
            emit(Field::One(Header { name: b"proxy-authorization", value, is_sensitive: true }));
        }
        asked
    }

    /// Whether every default header is sent, as it is for most requests.
    fn are_defaults_whole(&self) -> bool {
        let Withheld { credentials, body_fields, expectation } = self.withheld;
        let may_withhold = credentials
            || body_fields
            || self.has_proxy_settings
            || (expectation && self.defaults.asked.wait_for_continue);
        let own = &self.message.headers;
        !may_withhold
            && (own.is_empty() || !self.defaults.map.keys().any(|name| own.contains(name)))
    }

    fn is_sent(&self, Header { name, value, is_sensitive }: Header<'_>) -> bool {
        match name {
            b"host" => false,
            // Through a tunnel, or with the proxy bypassed, this field would reach the origin.
            b"proxy-authorization" if self.has_proxy_settings => {
                self.route.forwarding_proxy().is_some() && self.proxy_credentials().is_none()
            }
            b"expect" if self.withheld.expectation && says(value, b"100-continue") => false,
            _ if self.withheld.body_fields && is_about_request_body(name) => false,
            _ if self.withheld.credentials => !(is_sensitive || is_credential(name)),
            _ => true,
        }
    }

    fn proxy_credentials(&self) -> Option<&'a HeaderValue> {
        self.route.forwarding_proxy()?.credentials.as_ref()
    }
}

impl Asked {
    fn note(&mut self, Header { name, value, .. }: Header<'_>) {
        match name {
            b"connection" => self.close |= says(value, b"close"),
            b"expect" => self.wait_for_continue |= says(value, b"100-continue"),
            b"accept-encoding" => {
                self.own_encoding = true;
                self.accepted.read(value);
            }
            // A range of a compressed body cannot be decompressed.
            b"range" => self.own_encoding = true,
            _ => {}
        }
    }
}

/// The client's default headers.
pub(crate) struct DefaultHeaders {
    map: HeaderMap,
    host: Option<HeaderValue>,
    secret_names: Vec<HeaderName>,
    asked: Asked,
}

impl DefaultHeaders {
    pub(crate) fn new(mut map: HeaderMap) -> Self {
        let host = map.remove(HOST);
        let mut asked = Asked::default();
        for header in &map {
            asked.note(header.into());
        }
        let secret_names = map.keys().filter(|name| is_secret(&map, name)).cloned().collect();
        Self { map, host, secret_names, asked }
    }

    /// All but `Host`.
    pub(crate) fn fields(&self) -> &HeaderMap {
        &self.map
    }

    /// A request's own value under such a name is as secret as the one that it replaces.
    fn has_secret(&self, name: &[u8]) -> bool {
        self.secret_names.iter().any(|secret| secret.as_str().as_bytes() == name)
    }
}

fn says(value: &[u8], word: &[u8]) -> bool {
    list_items(value).any(|item| item.eq_ignore_ascii_case(word))
}

fn is_empty(message: &Message) -> bool {
    match message.body_length {
        BodyLength::Unknown => message.body.length() == Some(0),
        length => length.is_zero(),
    }
}
