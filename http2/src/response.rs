//! The order and the validity of the parts of one response (RFC 9113 8.1 to 8.3).

use crate::fields::{Class, Name, Section, Value};
use crate::{
    Head, MAX_FIELDS, MAX_HEAD_BYTES, MAX_INTERIM_RESPONSES, Malformed, Part, StreamError,
    Violation,
};

/// How far a response has come.
pub(crate) enum Response {
    AwaitsHead { method: Method, interim: u16 },
    Body { left: Option<u64> },
    Whole,
}

/// What the request's method means for its response.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    Head,
    Connect,
    Other,
}

/// A [`Part`] without its fields, which are in the section that was decoded last.
pub(crate) enum Accepted<'i> {
    Interim(u16),
    Head { status: u16, body_length: Option<u64> },
    Data(&'i [u8]),
    Trailers,
}

impl<'i> Accepted<'i> {
    #[inline]
    pub(crate) fn with_fields(self, section: &'i Section) -> Part<'i> {
        match self {
            Self::Interim(status) => {
                Part::Interim(Head { status, fields: section.fields(1), body_length: Some(0) })
            }
            Self::Head { status, body_length } => {
                Part::Head(Head { status, fields: section.fields(1), body_length })
            }
            Self::Data(data) => Part::Data(data),
            Self::Trailers => Part::Trailers(section.fields(0)),
        }
    }
}

impl Response {
    #[inline]
    pub(crate) fn new(method: &str) -> Self {
        let method = match method {
            "HEAD" => Method::Head,
            "CONNECT" => Method::Connect,
            _ => Method::Other,
        };
        Self::AwaitsHead { method, interim: 0 }
    }

    pub(crate) fn has_begun(&self) -> bool {
        !matches!(self, Self::AwaitsHead { interim: 0, .. })
    }

    #[inline]
    pub(crate) fn is_whole(&self) -> bool {
        matches!(self, Self::Whole)
    }

    /// Checks a field block.
    pub(crate) fn handle_section(
        &mut self,
        section: &mut Section,
        ends_stream: bool,
    ) -> Result<Accepted<'static>, StreamError> {
        match self {
            Self::AwaitsHead { method, interim } => {
                let status = status(section)?;
                let has_length = check_fields(section, 1)?;
                if status < 200 {
                    if ends_stream {
                        return Err(Malformed::MissingHead.into());
                    }
                    if usize::from(*interim) == MAX_INTERIM_RESPONSES {
                        return Err(Malformed::TooManyInterimResponses.into());
                    }
                    *interim += 1;
                    return Ok(Accepted::Interim(status));
                }
                let left = match (*method, status) {
                    // A tunnel has no length (RFC 9110 9.3.6).
                    (Method::Connect, 200..300) => None,
                    (Method::Head, _) | (_, 204 | 304) => Some(0),
                    _ if has_length => content_length(section)?,
                    _ => None,
                };
                *self = Self::Body { left };
                self.handle_body(0, ends_stream)?;
                Ok(Accepted::Head { status, body_length: if ends_stream { Some(0) } else { left } })
            }
            Self::Body { .. } if !ends_stream => Err(Malformed::TrailersWithoutEnd.into()),
            Self::Body { .. } => {
                check_fields(section, 0)?;
                self.handle_body(0, true)?;
                Ok(Accepted::Trailers)
            }
            Self::Whole => Err(Violation::ClosedStream.into()),
        }
    }

    /// Checks a frame that has `length` bytes of the body, before any of them is delivered.
    #[inline]
    pub(crate) fn handle_body(
        &mut self,
        length: u32,
        ends_stream: bool,
    ) -> Result<(), StreamError> {
        match self {
            Self::AwaitsHead { .. } => Err(Malformed::MissingHead.into()),
            Self::Body { left: None } => Ok(()),
            Self::Body { left: Some(left) } => {
                *left = left.checked_sub(length.into()).ok_or(Malformed::BodyTooLong)?;
                if ends_stream && *left > 0 {
                    return Err(Malformed::BodyTooShort.into());
                }
                Ok(())
            }
            Self::Whole => Err(Violation::ClosedStream.into()),
        }
    }
}

fn status(section: &Section) -> Result<u16, Malformed> {
    let first = section.spans.first().filter(|span| span.class.name == Name::Status);
    let span = first.ok_or(Malformed::MissingStatus)?;
    match section.bytes[span.value_start..span.end] {
        [b'1', b'0', b'1'] => Err(Malformed::Status),
        [hundreds @ b'1'..=b'9', tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => {
            let digit = |byte| u16::from(byte - b'0');
            Ok(digit(hundreds) * 100 + digit(tens) * 10 + digit(ones))
        }
        _ => Err(Malformed::Status),
    }
}

/// Checks the fields after the first `skipped`, and drops the unusable ones, as our HTTP/1.1 codec
/// does. Returns whether `content-length` is among them.
fn check_fields(section: &mut Section, skipped: usize) -> Result<bool, Malformed> {
    let spans = &section.spans[skipped..];
    if section.bytes.len() > MAX_HEAD_BYTES {
        return Err(Malformed::HeadTooLarge);
    }
    if spans.len() > MAX_FIELDS {
        return Err(Malformed::TooManyFields);
    }
    let is_unusable = |class: Class| class.name == Name::Unusable || class.value == Value::Unusable;
    let mut has_length = false;
    let mut has_unusable = false;
    for span in spans {
        match (span.class.name, span.class.value) {
            (Name::Ordinary, Value::Ordinary) => {}
            (Name::ContentLength, Value::Ordinary) => has_length = true,
            (Name::ContentLength, _) => return Err(Malformed::InvalidLength),
            (Name::Status | Name::OtherPseudo, _) => return Err(Malformed::PseudoField),
            (Name::ConnectionSpecific, _) => return Err(Malformed::ConnectionField),
            (Name::Forbidden, _) => return Err(Malformed::FieldName),
            (_, Value::Forbidden) => return Err(Malformed::FieldValue),
            (Name::Unusable, _) | (_, Value::Unusable) => has_unusable = true,
        }
    }
    if has_unusable {
        section.spans.retain(|span| !is_unusable(span.class));
    }
    Ok(has_length)
}

/// Equal lengths count as one (RFC 9110 8.6).
fn content_length(section: &Section) -> Result<Option<u64>, Malformed> {
    let mut agreed = None;
    for span in section.spans.iter().filter(|span| span.class.name == Name::ContentLength) {
        for item in section.bytes[span.value_start..span.end].split(|&byte| byte == b',') {
            let length = parse_length(item.trim_ascii()).ok_or(Malformed::InvalidLength)?;
            if *agreed.get_or_insert(length) != length {
                return Err(Malformed::InvalidLength);
            }
        }
    }
    Ok(agreed)
}

fn parse_length(digits: &[u8]) -> Option<u64> {
    let mut length = 0u64;
    for digit in digits {
        if !digit.is_ascii_digit() {
            return None;
        }
        length = length.checked_mul(10)?.checked_add((digit - b'0').into())?;
    }
    (!digits.is_empty()).then_some(length)
}
