//! The headers that go with every request, and what headers ask of an exchange.

use http::header::{ACCEPT, CONNECTION, HOST, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::coding::Accepted;
use crate::message::headers::{is_secret, too_many_headers};
use crate::message::{Error, Header, list_items};

/// What the fields that were sent ask of the exchange.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Asked {
    pub(crate) close: bool,
    pub(crate) wait_for_continue: bool,
    pub(crate) accepted: Accepted,
    /// The caller's fields rule out our own `Accept-Encoding`.
    pub(crate) own_encoding: bool,
}

impl Asked {
    pub(crate) fn note(&mut self, Header { name, value, .. }: Header<'_>) {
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

/// The default headers of a client or lane.
#[derive(Default)]
pub(crate) struct DefaultHeaders {
    map: HeaderMap,
    pub(crate) host: Option<HeaderValue>,
    secret_names: Vec<HeaderName>,
    /// Those that the client has added by itself.
    standard_names: Vec<HeaderName>,
    pub(crate) asked: Asked,
}

impl DefaultHeaders {
    pub(crate) fn new(mut map: HeaderMap) -> Self {
        let host = map.remove(HOST);
        let mut asked = Asked::default();
        for header in &map {
            asked.note(header.into());
        }
        let secret_names = map.keys().filter(|name| is_secret(&map, name)).cloned().collect();
        Self { map, host, secret_names, standard_names: Vec::new(), asked }
    }

    /// With each of the [`STANDARD_HEADERS`] that `map` has no value for.
    pub(crate) fn with_standard(mut map: HeaderMap) -> Result<Self, Error> {
        let mut standard_names = Vec::new();
        for (name, value) in &STANDARD_HEADERS {
            if !map.contains_key(name) {
                map.try_insert(name, HeaderValue::from_static(value)).map_err(too_many_headers)?;
                standard_names.push(name.clone());
            }
        }
        Ok(Self { standard_names, ..Self::new(map) })
    }

    /// All but `Host`.
    pub(crate) fn fields(&self) -> &HeaderMap {
        &self.map
    }

    /// All that the user has set, for a lane to start from.
    pub(crate) fn to_map(&self) -> HeaderMap {
        let mut map = self.map.clone();
        self.standard_names.iter().for_each(|name| _ = map.remove(name));
        map.extend(self.host.clone().map(|host| (HOST, host)));
        map
    }

    /// A request's own value under such a name is as secret as the one that it replaces.
    pub(crate) fn has_secret(&self, name: &[u8]) -> bool {
        self.secret_names.iter().any(|secret| secret.as_str().as_bytes() == name)
    }
}

pub(crate) fn says(value: &[u8], word: &[u8]) -> bool {
    list_items(value).any(|item| item.eq_ignore_ascii_case(word))
}

static STANDARD_HEADERS: [(HeaderName, &str); 3] = [
    (USER_AGENT, concat!("moorline/", env!("CARGO_PKG_VERSION"))),
    (ACCEPT, "*/*"),
    // HTTP/1.1 implies it, but Apache httpd tells its `Keep-Alive` terms only if it is said.
    (CONNECTION, "keep-alive"),
];
