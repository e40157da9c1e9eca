//! What a mock keeps of a request.

use std::fmt;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderMap, Method};

use crate::config::Asked;
use crate::message::{Error, Header, Url, headers};
use crate::policy::fields::{Field, RequestHead};

/// One attempt at a request, as it reached a [`Mock`](super::Mock). Each hop of a redirect, each retry
/// and each hedge is one.
#[derive(Clone)]
#[non_exhaustive]
pub struct Received {
    /// The request's method.
    pub method: Method,
    /// The whole URL, with any base URL and query applied.
    pub url: Url,
    /// The headers that a server would see, the defaults, `Host` and any field that frames the body included.
    pub headers: HeaderMap,
    /// As much of the body as has come.
    pub body: Bytes,
    /// The fields after the body, if there were any.
    pub trailers: Option<HeaderMap>,
    /// Whether the body has ended. It has not while an upload goes on, or if that was cut off.
    pub is_whole: bool,
}

impl Received {
    /// The first value of the header `name`, if it has one that is UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers.get(name)?.as_bytes()).ok()
    }

    pub(super) fn from_head(head: &RequestHead<'_>) -> Result<(Self, Asked), Error> {
        let host =
            Header { name: HOST.as_str().as_bytes(), value: head.authority(), is_sensitive: false };
        let mut fields = vec![host];
        let asked = head.fields(|field| match field {
            Field::Defaults => fields.extend(head.defaults.fields().iter().map(Header::from)),
            Field::One(header) => fields.push(header),
        });
        let mut map = HeaderMap::new();
        for field in fields {
            let (name, mut value) = headers::checked(field.name, field.value)?;
            value.set_sensitive(field.is_sensitive);
            map.try_append(name, value).map_err(headers::too_many_headers)?;
        }
        if let Some((name, value)) = head.framing() {
            map.try_insert(name, value).map_err(headers::too_many_headers)?;
        }
        super::trim(head.route)(&mut map);
        let (method, url) = (head.message.method.clone(), head.url().clone());
        let body = Bytes::new();
        Ok((Self { method, url, headers: map, body, trailers: None, is_whole: false }, asked))
    }
}

/// Shows no query, header value or body.
impl fmt::Debug for Received {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Received")
            .field("request", &super::target::describe(&self.method, &self.url))
            .field("headers", &Vec::from_iter(self.headers.keys()))
            .field("body_length", &self.body.len())
            .field("is_whole", &self.is_whole)
            .finish_non_exhaustive()
    }
}
