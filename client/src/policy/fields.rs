//! Which fields an attempt sends. Each wire encodes them in its own way.

use http::HeaderValue;
use http::header::HOST;

use super::history::Withheld;
use super::proxy;
use super::route::Route;
use crate::config::{Asked, Config, DefaultHeaders, Options, coding, says};
use crate::message::body_fields::is_about_request_body;
use crate::message::headers::is_credential;
use crate::message::{BodyLength, Header, Message};

/// The head of one attempt.
pub(crate) struct RequestHead<'a> {
    pub(crate) message: &'a Message,
    pub(crate) route: &'a Route,
    pub(crate) defaults: &'a DefaultHeaders,
    withheld: Withheld,
    /// The URL is not on the server of the base URL, for which alone the default secrets are meant.
    is_abroad: bool,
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
            is_abroad: config
                .base_url
                .as_ref()
                .is_some_and(|base| !base.is_origin_of(&message.url)),
            has_proxy_settings: proxy.http.is_some() || proxy.https.is_some(),
            codings: coding::ACCEPT_ENCODING.filter(|_| options.decompress),
        }
    }

    /// The value of `Host`, which is not among the [`fields`](Self::fields).
    pub(crate) fn authority(&self) -> &'a [u8] {
        let default =
            self.defaults.host.as_ref().filter(|_| !self.is_abroad).map(HeaderValue::as_bytes);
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
            let kept = defaults.fields().iter().filter(|(name, _)| !own.contains(name));
            kept.map(Header::from)
                .filter(|header| self.takes_default(*header))
                .for_each(&mut offer);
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
            || self.is_abroad
            || self.has_proxy_settings
            || (expectation && self.defaults.asked.wait_for_continue);
        let own = &self.message.headers;
        !may_withhold
            && (own.is_empty() || !self.defaults.fields().keys().any(|name| own.contains(name)))
    }

    fn takes_default(&self, Header { name, .. }: Header<'_>) -> bool {
        let is_secret = || is_credential(name) || self.defaults.has_secret(name);
        // `is_sent` has the rule for what is meant for a proxy.
        let is_for_proxy = self.has_proxy_settings && name == b"proxy-authorization";
        !self.is_abroad || is_for_proxy || !is_secret()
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

fn is_empty(message: &Message) -> bool {
    match message.body_length {
        BodyLength::Unknown => message.body.length() == Some(0),
        length => length.is_zero(),
    }
}
