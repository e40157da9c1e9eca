//! The framing of a `multipart/form-data` body (RFC 7578), as the HTML standard has browsers write it.

use std::{fmt, mem};

use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};

use super::{Error, ErrorKind, Link, Payload};

/// What sets the parts apart. Content is not searched for it, so nobody must be able to guess it.
#[derive(Clone, Copy)]
pub(crate) struct Boundary([u8; 15]);

impl Boundary {
    pub(crate) fn random() -> Result<Self, Error> {
        super::random_bytes("a form's boundary").map(Self)
    }

    /// The request's `Content-Type`, given the one that it has of its `own`.
    pub(crate) fn content_type(self, own: Option<&[u8]>) -> Result<HeaderValue, Error> {
        let own = own.and_then(|own| own.trim_ascii().strip_suffix(b";").or(Some(own)));
        let media_type = own.map_or(&b"multipart/form-data"[..], <[u8]>::trim_ascii);
        let lower_case = media_type.to_ascii_lowercase();
        let mut parameters = lower_case.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
        if !lower_case.starts_with(b"multipart/")
            || parameters.any(|it| it.starts_with(b"boundary="))
        {
            let message = "a multipart form needs a `Content-Type` that names its own boundary: \
                           set none, or a `multipart/` type without a boundary";
            return Err(Error::new(ErrorKind::InvalidRequest, message));
        }
        let value = [media_type, format!("; boundary={self}").as_bytes()].concat();
        Ok(HeaderValue::try_from(value).expect("it is a valid value with ASCII added"))
    }
}

impl fmt::Display for Boundary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// Joins parts into one body.
pub(crate) struct Encoder {
    delimiter: String,
    parts: usize,
    links: Vec<Link>,
    /// The framing and the short contents since the last link.
    buffer: Vec<u8>,
}

impl Encoder {
    pub(crate) fn new(boundary: Boundary) -> Self {
        Self { delimiter: format!("--{boundary}"), parts: 0, links: Vec::new(), buffer: Vec::new() }
    }

    pub(crate) fn add_part(
        &mut self,
        name: &str,
        file_name: Option<&str>,
        headers: &HeaderMap,
        content: Payload,
    ) {
        self.parts += 1;
        self.buffer.extend_from_slice(self.delimiter.as_bytes());
        self.buffer.extend_from_slice(b"\r\n");
        self.add_head(name, file_name, headers);
        match content {
            Payload::Bytes(bytes) if bytes.len() <= LONGEST_COPY => {
                self.buffer.extend_from_slice(&bytes);
            }
            content => {
                let before = Payload::Bytes(mem::take(&mut self.buffer).into());
                self.links.extend([before, content].map(|body| Link { part: self.parts, body }));
            }
        }
        self.buffer.extend_from_slice(b"\r\n");
    }

    pub(crate) fn finish(mut self) -> Payload {
        self.buffer.extend_from_slice(self.delimiter.as_bytes());
        self.buffer.extend_from_slice(b"--\r\n");
        let last = Payload::Bytes(self.buffer.into());
        if self.links.is_empty() {
            return last;
        }
        self.links.push(Link { part: self.parts, body: last });
        Payload::chain(self.links)
    }

    /// The two fields that browsers send keep their order and letter case, for parsers that know
    /// no other.
    fn add_head(&mut self, name: &str, file_name: Option<&str>, headers: &HeaderMap) {
        let implied = disposition(name, file_name);
        let own = |name| headers.get(name).map(HeaderValue::as_bytes);
        self.add_field("Content-Disposition", own(CONTENT_DISPOSITION).unwrap_or(implied.as_ref()));
        // Without this, a file would be taken for text (RFC 7578 4.4).
        let unknown = file_name.map(|_| &b"application/octet-stream"[..]);
        if let Some(media_type) = own(CONTENT_TYPE).or(unknown) {
            self.add_field("Content-Type", media_type);
        }
        for (name, value) in headers {
            if !matches!(*name, CONTENT_DISPOSITION | CONTENT_TYPE) {
                self.add_field(name.as_str(), value.as_bytes());
            }
        }
        self.buffer.extend_from_slice(b"\r\n");
    }

    fn add_field(&mut self, name: &str, value: &[u8]) {
        for piece in [name.as_bytes(), b": ", value, b"\r\n"] {
            self.buffer.extend_from_slice(piece);
        }
    }
}

/// In a name, but not in a file name, each kind of line break first becomes CR LF.
fn disposition(name: &str, file_name: Option<&str>) -> String {
    let name = escape(&name.replace("\r\n", "\n").replace(['\r', '\n'], "\r\n"));
    match file_name.map(escape) {
        Some(file_name) => format!("form-data; name=\"{name}\"; filename=\"{file_name}\""),
        None => format!("form-data; name=\"{name}\""),
    }
}

/// The standard allows no other escape, so a backslash and what is not ASCII stay as they are.
fn escape(text: &str) -> String {
    text.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A")
}

/// Content up to this size is copied beside its head, which costs less than a write of its own.
const LONGEST_COPY: usize = 16 * 1024;
