//! Which fields an attempt sends. Each wire encodes them in its own way.

use http::header::{ACCEPT_ENCODING, CONNECTION, EXPECT, HOST, PROXY_AUTHORIZATION, RANGE};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::coding::{self, Accepted};
use super::history::Withheld;
use super::proxy;
use super::route::Route;
use crate::config::{Config, Options};
use crate::message::body_fields::is_about_request_body;
use crate::message::headers::{is_credential, is_secret};
use crate::message::{BodyLength, Message, list_items};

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
    One {
        name: &'a str,
        value: &'a [u8],
        /// It must be kept out of every compression table.
        is_secret: bool,
    },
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
        let own = self.message.headers.get(HOST).or(self.defaults.host.as_ref());
        let own = own.filter(|_| !self.withheld.credentials);
        own.map_or(self.message.url.authority(), HeaderValue::as_bytes)
    }

    /// Yields every field apart from `Host` and those that frame the body.
    pub(crate) fn fields(&self, mut emit: impl FnMut(Field<'a>)) -> Asked {
        let (own, defaults) = (&self.message.headers, &self.defaults.map);
        let mut asked = Asked::default();
        let are_defaults_whole = self.are_defaults_whole();
        if are_defaults_whole {
            emit(Field::Defaults);
            asked = self.defaults.asked;
        }
        let mut offer = |name: &'a HeaderName, value: &'a HeaderValue| {
            if self.is_sent(name, value) {
                asked.note(name, value);
                let is_secret =
                    value.is_sensitive() || (!are_defaults_whole && is_secret(defaults, name));
                emit(Field::One { name: name.as_str(), value: value.as_bytes(), is_secret });
            }
        };
        if !are_defaults_whole {
            for (name, value) in defaults.iter().filter(|(name, _)| !own.contains_key(*name)) {
                offer(name, value);
            }
        }
        for (name, value) in own {
            offer(name, value);
        }
        if let Some(codings) = self.codings.filter(|_| !asked.own_encoding) {
            emit(Field::One {
                name: "accept-encoding",
                value: codings.as_bytes(),
                is_secret: false,
            });
        }
        if let Some(credentials) = self.proxy_credentials() {
            emit(Field::One {
                name: "proxy-authorization",
                value: credentials.as_bytes(),
                is_secret: true,
            });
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
        !may_withhold
            && !self.message.headers.keys().any(|name| self.defaults.map.contains_key(name))
    }

    fn is_sent(&self, name: &HeaderName, value: &HeaderValue) -> bool {
        match *name {
            HOST => false,
            // Through a tunnel, or with the proxy bypassed, this field would reach the origin.
            PROXY_AUTHORIZATION if self.has_proxy_settings => {
                self.route.forwarding_proxy().is_some() && self.proxy_credentials().is_none()
            }
            EXPECT if self.withheld.expectation && says(value, b"100-continue") => false,
            _ if self.withheld.body_fields && is_about_request_body(name) => false,
            _ if self.withheld.credentials => {
                !(value.is_sensitive()
                    || is_credential(name)
                    || is_secret(&self.defaults.map, name))
            }
            _ => true,
        }
    }

    fn proxy_credentials(&self) -> Option<&'a HeaderValue> {
        self.route.forwarding_proxy()?.credentials.as_ref()
    }
}

impl Asked {
    fn note(&mut self, name: &HeaderName, value: &HeaderValue) {
        match *name {
            CONNECTION => self.close |= says(value, b"close"),
            EXPECT => self.wait_for_continue |= says(value, b"100-continue"),
            ACCEPT_ENCODING => {
                self.own_encoding = true;
                self.accepted.read(value.as_bytes());
            }
            // A range of a compressed body cannot be decompressed.
            RANGE => self.own_encoding = true,
            _ => {}
        }
    }
}

/// The client's default headers.
pub(crate) struct DefaultHeaders {
    map: HeaderMap,
    host: Option<HeaderValue>,
    asked: Asked,
}

impl DefaultHeaders {
    pub(crate) fn new(mut map: HeaderMap) -> Self {
        let host = map.remove(HOST);
        let mut asked = Asked::default();
        for (name, value) in &map {
            asked.note(name, value);
        }
        Self { map, host, asked }
    }

    /// All but `Host`.
    pub(crate) fn fields(&self) -> &HeaderMap {
        &self.map
    }
}

fn says(value: &HeaderValue, word: &[u8]) -> bool {
    list_items(value.as_bytes()).any(|item| item.eq_ignore_ascii_case(word))
}

fn is_empty(message: &Message) -> bool {
    match message.body_length {
        BodyLength::Unknown => message.body.length() == Some(0),
        length => length.is_zero(),
    }
}
