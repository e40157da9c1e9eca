//! Which fields an attempt sends. Each wire encodes them in its own way.

use std::sync::Arc;

use http::header::{CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION, TRANSFER_ENCODING};
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, Version};

use super::history::Withheld;
use super::proxy;
use super::route::Route;
use crate::config::{Asked, Config, DefaultHeaders, Options, ProxyServer, coding, says};
use crate::hooks::{AttemptDraft, AttemptHead, Standing};
use crate::message::body_fields::is_about_request_body;
use crate::message::headers::{is_credential, too_many_headers};
use crate::message::{BodyLength, Error, Header, Message, Payload, Url};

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
    /// Several may forward requests, so nobody knows which of them that field is meant for.
    has_several_proxies: bool,
    /// What we can decompress, if anything.
    codings: Option<&'static str>,
    /// What hooks have made of all the above.
    hooked: Option<&'a AttemptHead>,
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
        config: &'a Config,
    ) -> Self {
        let proxy = proxy::settings(options, config);
        // Without a body there is nothing to continue with (RFC 9110 10.1.1).
        let expectation = withheld.expectation || is_empty(message);
        Self {
            message,
            route,
            defaults: &config.headers,
            withheld: Withheld { expectation, ..withheld },
            is_abroad: config
                .base_url
                .as_ref()
                .is_some_and(|base| !base.is_origin_of(&message.url)),
            has_proxy_settings: !(proxy.http.is_empty() && proxy.https.is_empty()),
            has_several_proxies: proxy.http.len() > 1,
            codings: coding::ACCEPT_ENCODING
                .filter(|_| options.decompress && config.standard_headers),
            hooked: None,
        }
    }

    pub(crate) fn with_hooked(self, hooked: Option<&'a AttemptHead>) -> Self {
        Self { hooked, ..self }
    }

    pub(crate) fn url(&self) -> &'a Url {
        self.hooked.map_or(&self.message.url, AttemptHead::url)
    }

    /// The value of `Host`, which is not among the [`fields`](Self::fields).
    #[inline]
    pub(crate) fn authority(&self) -> &'a [u8] {
        let default =
            self.defaults.host.as_ref().filter(|_| !self.is_abroad).map(HeaderValue::as_bytes);
        let own = self.message.headers.get(&HOST).or(default);
        own.filter(|_| !self.withheld.credentials).unwrap_or(self.message.url.authority())
    }

    /// The target of a `CONNECT`, or `None` for another method.
    #[inline]
    pub(crate) fn connect_target(&self) -> Option<Vec<u8>> {
        (self.message.method == Method::CONNECT).then(|| {
            let named = self.message.connect_target();
            named.map_or_else(|| self.route.host_and_port().into_bytes(), <[u8]>::to_vec)
        })
    }

    /// Yields every field apart from `Host` and those that frame the body.
    pub(crate) fn fields(&self, mut emit: impl FnMut(Field<'a>)) -> Asked {
        let asked = self.origin_fields(&mut emit);
        if let Some(proxy) = self.route.forwarding_proxy() {
            self.proxy_fields(proxy, &mut emit);
        }
        asked
    }

    /// The field that frames the body in HTTP/1.1.
    pub(crate) fn framing(&self) -> Option<(HeaderName, HeaderValue)> {
        match self.message.body_length {
            BodyLength::Absent => None,
            BodyLength::Known(length) => Some((CONTENT_LENGTH, length.into())),
            BodyLength::Unknown => Some((TRANSFER_ENCODING, HeaderValue::from_static("chunked"))),
        }
    }

    /// The attempt as its hooks first see it.
    pub(crate) fn to_draft(
        &self,
        version: Version,
        extensions: Option<Arc<Extensions>>,
    ) -> Result<AttemptDraft, Error> {
        let Message { method, url, body, .. } = self.message;
        let mut fields =
            vec![owned(Header { name: b"host", value: self.authority(), is_sensitive: false })];
        let asked = self.own_fields(&mut |field| match field {
            Field::Defaults => fields.extend(
                self.defaults.fields().iter().map(|(name, value)| (name.clone(), value.clone())),
            ),
            Field::One(header) => fields.push(owned(header)),
        });
        fields.extend(self.framing());
        let mut headers = HeaderMap::new();
        for (name, value) in fields {
            headers.try_append(name, value).map_err(too_many_headers)?;
        }
        let is_foreign = self.withheld.credentials || self.is_abroad;
        Ok(AttemptDraft {
            method: method.clone(),
            url: url.clone(),
            version,
            headers,
            has_our_encoding: self.codings.is_some() && !asked.own_encoding,
            implies_close: asked.close && version == Version::HTTP_2,
            body: if let Payload::Bytes(bytes) = body { Some(bytes.clone()) } else { None },
            extensions,
            standing: if is_foreign { Standing::Foreign } else { Standing::Home },
        })
    }

    /// What a redirect withholds was left out of the draft, so a hook can add what suits this hop.
    #[cold]
    fn hooked_fields(&self, attempt: &'a AttemptHead, emit: &mut dyn FnMut(Field<'a>)) -> Asked {
        let mut asked = Asked { close: attempt.implies_close(), ..Asked::default() };
        for header in attempt.headers().iter().map(Header::from) {
            let frames = matches!(header.name, b"content-length" | b"transfer-encoding");
            if !frames && self.suits_attempt(header).unwrap_or(true) {
                asked.note(header);
                emit(Field::One(header));
            }
        }
        asked
    }

    /// No field is sent twice. The proxy's login has replaced the request's, and any other gives way.
    #[cold]
    fn proxy_fields(&self, proxy: &'a ProxyServer, emit: &mut dyn FnMut(Field<'a>)) {
        for (name, value) in proxy.headers() {
            if name == PROXY_AUTHORIZATION || !self.has_origin_field(name) {
                emit(Field::One(Header::from((name, value))));
            }
        }
    }

    fn has_origin_field(&self, name: &HeaderName) -> bool {
        let mut is_there = false;
        self.origin_fields(&mut |field| match field {
            Field::Defaults => is_there |= self.defaults.fields().contains_key(name),
            Field::One(header) => is_there |= header.name == name.as_str().as_bytes(),
        });
        is_there
    }

    #[inline]
    fn origin_fields(&self, emit: &mut impl FnMut(Field<'a>)) -> Asked {
        match self.hooked {
            None => self.own_fields(emit),
            Some(attempt) => self.hooked_fields(attempt, emit),
        }
    }

    #[inline]
    fn own_fields(&self, emit: &mut impl FnMut(Field<'a>)) -> Asked {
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

    fn is_sent(&self, header @ Header { name, is_sensitive, .. }: Header<'_>) -> bool {
        match self.suits_attempt(header) {
            Some(suits) => suits,
            None if self.withheld.body_fields && is_about_request_body(name) => false,
            None if self.withheld.credentials => !(is_sensitive || is_credential(name)),
            None => true,
        }
    }

    /// The verdict on a field that has a rule of its own, which holds whoever has set it.
    fn suits_attempt(&self, Header { name, value, .. }: Header<'_>) -> Option<bool> {
        match name {
            b"host" => Some(false),
            b"proxy-authorization" if self.logs_in_for_tunnel() => None,
            // Through a tunnel, or with the proxy bypassed, this field would reach the origin.
            b"proxy-authorization" if self.has_proxy_settings => {
                let proxy = self.route.forwarding_proxy().filter(|_| !self.has_several_proxies);
                Some(proxy.is_some_and(|proxy| !proxy.has_header(&PROXY_AUTHORIZATION)))
            }
            b"expect" if self.withheld.expectation && says(value, b"100-continue") => Some(false),
            _ => None,
        }
    }

    /// The server of a `CONNECT` is a proxy too, and the request's own credentials are meant for it.
    fn logs_in_for_tunnel(&self) -> bool {
        self.route.forwarding_proxy().is_none()
            && self.message.connect_target().is_some()
            && self.message.headers.contains(&PROXY_AUTHORIZATION)
    }
}

fn owned(Header { name, value, is_sensitive }: Header<'_>) -> (HeaderName, HeaderValue) {
    let name = HeaderName::from_bytes(name).expect("it was checked when it was added");
    let mut value = HeaderValue::from_bytes(value).expect("it was checked when it was added");
    value.set_sensitive(is_sensitive);
    (name, value)
}

fn is_empty(message: &Message) -> bool {
    match message.body_length {
        BodyLength::Unknown => message.body.length() == Some(0),
        length => length.is_zero(),
    }
}
