//! What a head means: where the body ends (RFC 9112 6.3), and whether the connection can serve
//! another request (RFC 9112 9.3).

use std::fmt;
use std::time::Duration;

use crate::section::Section;
use crate::{Error, Fields, list_items};

/// The head of a final response.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    /// The protocol version.
    pub version: Version,
    /// The status code: 101, or from 200 to 999.
    pub status: u16,
    /// The header fields.
    pub fields: Fields<'a>,
    /// Where the body ends.
    pub framing: Framing,
    /// The terms on which the connection may be used again after the body, or why it may not.
    pub reuse: Result<KeepAlive, NoReuse>,
}

impl<'a> Head<'a> {
    #[inline]
    pub(crate) fn new(section: Section<'a>, request: RequestKind) -> Result<Self, Error> {
        let Section { version, status, fields, .. } = section;
        let said = Declarations::read(&fields);

        let leaves_http = status == 101 || (request == RequestKind::Connect && status / 100 == 2);
        let framing = if leaves_http || request == RequestKind::Head || matches!(status, 204 | 304)
        {
            Framing::None
        } else if said.chunked? > 0 {
            Framing::Chunked
        } else {
            said.length?.map_or(Framing::UntilClose, Framing::Length)
        };

        let ambiguous = match framing {
            // A server that announces a body on a 204 may well send one.
            Framing::None => {
                status == 204 && (said.has_coding || !matches!(said.length, Ok(None | Some(0))))
            }
            _ if said.chunked.is_ok_and(|times| times > 1) => true,
            _ => said.has_coding && (said.length != Ok(None) || version == Version::Http10),
        };
        let reuse = if leaves_http {
            Err(NoReuse::LeftHttp)
        } else if said.close {
            Err(NoReuse::ConnectionClose)
        } else if version == Version::Http10 && !said.keep_alive {
            Err(NoReuse::Http10)
        } else if framing == Framing::UntilClose {
            Err(NoReuse::BodyUntilClose)
        } else if ambiguous {
            Err(NoReuse::AmbiguousFraming)
        } else if said.terms.max == Some(0) || said.terms.timeout == Some(Duration::ZERO) {
            Err(NoReuse::KeepAliveSpent)
        } else {
            Ok(said.terms)
        };
        Ok(Self { version, status, fields, framing, reuse })
    }
}

/// The head of a 1xx response, which has no body.
#[derive(Clone, Copy, Debug)]
pub struct Interim<'a> {
    /// The protocol version.
    pub version: Version,
    /// The status code: from 100 to 199, but not 101.
    pub status: u16,
    /// The header fields.
    pub fields: Fields<'a>,
}

/// What the request's method means for the framing of its response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    /// `HEAD`: the response has no body.
    Head,
    /// `CONNECT`: after a 2xx head the connection is a tunnel.
    Connect,
    /// Any other method.
    Other,
}

/// A response's protocol version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// HTTP/1.0.
    Http10,
    /// HTTP/1.1.
    Http11,
}

/// Where a response's body ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// This kind of response has no body, whatever its fields say.
    None,
    /// After this many bytes.
    Length(u64),
    /// After the last chunk and the trailers.
    Chunked,
    /// When the server closes the connection.
    UntilClose,
}

/// The terms of a `Keep-Alive` field. A value that is not a number is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeepAlive {
    /// How long the server keeps the connection idle.
    pub timeout: Option<Duration>,
    /// How many requests the server allows on it.
    pub max: Option<u64>,
}

impl KeepAlive {
    /// Of repeated terms the lowest wins, since it is the one that is safe under all of them.
    fn read(&mut self, value: &[u8]) {
        for term in value.split(|byte| matches!(byte, b',' | b';')) {
            let Some(equals) = term.iter().position(|&byte| byte == b'=') else { continue };
            let (name, text) = (term[..equals].trim_ascii(), term[equals + 1..].trim_ascii());
            let unquoted = text.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\""));
            let Some(number) = decimal(unquoted.unwrap_or(text)) else { continue };
            if name.eq_ignore_ascii_case(b"timeout") {
                let timeout = Duration::from_secs(number);
                self.timeout = Some(self.timeout.map_or(timeout, |other| other.min(timeout)));
            } else if name.eq_ignore_ascii_case(b"max") {
                self.max = Some(self.max.map_or(number, |other| other.min(number)));
            }
        }
    }
}

/// Why a connection cannot serve another request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoReuse {
    /// The response said `Connection: close`.
    ConnectionClose,
    /// An HTTP/1.0 response did not say `Connection: keep-alive`.
    Http10,
    /// The body ends with the connection.
    BodyUntilClose,
    /// Another reader might see the response end elsewhere, so what follows cannot be trusted.
    AmbiguousFraming,
    /// `Keep-Alive` allows no further request, or no idle time.
    KeepAliveSpent,
    /// The connection became a tunnel or switched protocols.
    LeftHttp,
}

impl fmt::Display for NoReuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ConnectionClose => "the response said Connection: close",
            Self::Http10 => "the response was HTTP/1.0 without keep-alive",
            Self::BodyUntilClose => "the response had no length",
            Self::AmbiguousFraming => "the response's framing was ambiguous",
            Self::KeepAliveSpent => "Keep-Alive allowed no further request",
            Self::LeftHttp => "the connection no longer speaks HTTP",
        })
    }
}

/// What the fields say. A fault is kept, not raised, as it matters only if the field does.
struct Declarations {
    length: Result<Option<u64>, Error>,
    /// How often `chunked` is named.
    chunked: Result<usize, Error>,
    has_coding: bool,
    close: bool,
    keep_alive: bool,
    terms: KeepAlive,
}

impl Declarations {
    fn read(fields: &Fields<'_>) -> Self {
        let mut said = Self {
            length: Ok(None),
            chunked: Ok(0),
            has_coding: false,
            close: false,
            keep_alive: false,
            terms: KeepAlive::default(),
        };
        for field in fields.iter() {
            if is(field.name, b"content-length") {
                said.length = said.length.and_then(|earlier| add_lengths(earlier, field.value));
            } else if is(field.name, b"connection") {
                if is(field.value, b"keep-alive") {
                    said.keep_alive = true;
                    continue;
                }
                for option in list_items(field.value) {
                    said.close |= is(option, b"close");
                    said.keep_alive |= is(option, b"keep-alive");
                }
            } else if is(field.name, b"transfer-encoding") {
                said.has_coding = true;
                said.chunked = said.chunked.and_then(|earlier| add_codings(earlier, field.value));
            } else if is(field.name, b"keep-alive") {
                said.terms.read(field.value);
            }
        }
        said
    }
}

/// `eq_ignore_ascii_case` for a `word` of small letters and `-`, with no branch for each byte. The
/// only other byte that it would confuse with one of those is CR, which no field holds.
#[inline]
fn is<const N: usize>(text: &[u8], word: &[u8; N]) -> bool {
    <[u8; N]>::try_from(text).is_ok_and(|text| text.map(|byte| byte | 0x20) == *word)
}

/// Equal lengths count as one (RFC 9110 8.6).
fn add_lengths(earlier: Option<u64>, value: &[u8]) -> Result<Option<u64>, Error> {
    value.split(|&byte| byte == b',').try_fold(earlier, |earlier, item| {
        match (earlier, decimal(item.trim_ascii()).ok_or(Error::InvalidLength)?) {
            (Some(earlier), length) if earlier != length => Err(Error::ConflictingLengths),
            (_, length) => Ok(Some(length)),
        }
    })
}

/// We never send `TE`, so any real coding but `chunked` would hand the user undecoded bytes.
///
/// A proxy that copies the field and adds its own names `chunked` twice. No sender may apply it
/// twice (RFC 9112 6.1), so it is undone once.
fn add_codings(earlier: usize, value: &[u8]) -> Result<usize, Error> {
    list_items(value).try_fold(earlier, |chunked, coding| {
        if coding.eq_ignore_ascii_case(b"chunked") {
            Ok(chunked + 1)
        } else if chunked == 0 && coding.eq_ignore_ascii_case(b"identity") {
            Ok(0)
        } else {
            // After `chunked`, any coding means by the RFC that the body ends with the connection.
            Err(Error::TransferCoding)
        }
    })
}

/// Digits only: `str::parse` would also take a sign.
fn decimal(text: &[u8]) -> Option<u64> {
    if text.is_empty() {
        return None;
    }
    text.iter().try_fold(0u64, |number, &byte| {
        number.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    })
}
