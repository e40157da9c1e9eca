//! The headers that go with every request, and what headers ask of an exchange.

use http::header::HOST;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::coding::Accepted;
use crate::message::headers::is_secret;
use crate::message::{Header, list_items};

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
        Self { map, host, secret_names, asked }
    }

    /// All but `Host`.
    pub(crate) fn fields(&self) -> &HeaderMap {
        &self.map
    }

    /// All, for a lane to start from.
    pub(crate) fn to_map(&self) -> HeaderMap {
        let mut map = self.map.clone();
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
