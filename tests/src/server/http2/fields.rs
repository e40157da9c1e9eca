//! Field blocks, by an HPACK that is not the client's.

use std::{fmt, io};

use http::{HeaderName, HeaderValue};
use loona_hpack::{Decoder, Encoder};

use crate::Request;
use crate::server::message::malformed;

#[derive(Default)]
pub(super) struct Hpack {
    encoder: Encoder<'static>,
    decoder: Decoder<'static>,
}

impl Hpack {
    pub(super) fn encode(&mut self, fields: &[(String, String)]) -> Vec<u8> {
        self.encoder.encode(fields.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())))
    }

    pub(super) fn decode(&mut self, block: &[u8]) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.decoder.decode(block).map_err(malformed)
    }
}

impl fmt::Debug for Hpack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Hpack")
    }
}

/// The request that has this head, if RFC 9113 8.2 and 8.3 allow it.
pub(super) fn request(fields: &[(Vec<u8>, Vec<u8>)]) -> io::Result<Request> {
    let pseudo = fields.iter().take_while(|(name, _)| name.starts_with(b":")).count();
    let (pseudo, ordinary) = fields.split_at(pseudo);
    let value_of = |wanted: &str| match pseudo.iter().find(|(name, _)| name == wanted.as_bytes()) {
        Some((_, value)) => str::from_utf8(value).map_err(malformed),
        None => Err(malformed(format!("no {wanted}"))),
    };
    if pseudo.len() != 4 || !matches!(value_of(":scheme")?, "http" | "https") {
        return Err(malformed("wrong pseudo-fields"));
    }
    let mut request = Request {
        method: value_of(":method")?.parse().map_err(malformed)?,
        target: value_of(":path")?.to_owned(),
        ..Request::default()
    };
    request.headers.append("host", value_of(":authority")?.parse().map_err(malformed)?);
    for (name, value) in ordinary {
        let name = HeaderName::from_lowercase(name).map_err(malformed)?;
        let is_for_http1 = HTTP1_FIELDS.contains(&name.as_str());
        if is_for_http1 || (name == "te" && value != b"trailers") || value.trim_ascii() != value {
            return Err(malformed(format!("a `{name}` that HTTP/2 forbids")));
        }
        request.headers.append(name, HeaderValue::from_bytes(value).map_err(malformed)?);
    }
    for (name, value) in fields {
        request.head += &String::from_utf8_lossy(&[name, &b": "[..], value, b"\r\n"].concat());
    }
    Ok(request)
}

const HTTP1_FIELDS: [&str; 5] =
    ["connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"];
