//! Reads a section: the lines up to an empty one, which make a head or trailers.
//!
//! A clean head that comes in one piece is parsed where it lies. Anything else is gathered whole
//! before it is parsed, so the result does not depend on how it was cut, and no byte is parsed
//! more than twice.

use std::mem::{self, MaybeUninit};
use std::ops::Range;

use httparse::{ParserConfig, Status};

use crate::fields::{Fields, Scratch, Span};
use crate::{Error, MAX_FIELDS, MAX_HEAD_BYTES, Version};

/// A whole section, parsed.
pub(crate) struct Section<'a> {
    /// How many bytes of the latest input belong to it.
    pub(crate) used: usize,
    pub(crate) version: Version,
    pub(crate) status: u16,
    pub(crate) fields: Fields<'a>,
}

/// The part of a section that has come so far.
#[derive(Default)]
pub(crate) struct SectionReader {
    pending: Vec<u8>,
    /// Line ends before the status line. They count towards the size limit.
    skipped: usize,
    is_trailers: bool,
}

impl SectionReader {
    /// Trailers have no status line. Behind a stand-in they are read just like a head.
    pub(crate) fn for_trailers() -> Self {
        Self { pending: STAND_IN.to_vec(), skipped: 0, is_trailers: true }
    }

    /// Returns `None` if all of `input` was taken and the section has not ended.
    #[inline]
    pub(crate) fn read<'a>(
        &mut self,
        input: &'a [u8],
        scratch: &'a mut Scratch,
    ) -> Result<Option<Section<'a>>, Error> {
        if self.pending.is_empty()
            && self.skipped == 0
            && let Ok((used, version, status)) =
                parse::<USUAL_FIELDS>(&ParserConfig::default(), input, &mut scratch.spans)
            && used <= MAX_HEAD_BYTES
        {
            let fields = Fields { bytes: &input[..used], spans: &scratch.spans };
            return Ok(Some(Section { used, version, status, fields }));
        }
        self.read_in_pieces(input, scratch)
    }

    #[cold]
    fn read_in_pieces<'a>(
        &mut self,
        input: &[u8],
        scratch: &'a mut Scratch,
    ) -> Result<Option<Section<'a>>, Error> {
        let Some(used) = self.gather(input)? else { return Ok(None) };
        let Self { pending, is_trailers, .. } = mem::take(self);
        unfold(&pending, &mut scratch.section);

        let mut lenient = ParserConfig::default();
        lenient
            .allow_multiple_spaces_in_response_status_delimiters(true)
            .allow_spaces_after_header_name_in_responses(true)
            // A broken line in the trailers may be body data behind a wrong chunk size.
            .ignore_invalid_headers_in_responses(!is_trailers);
        let (_, version, status) =
            parse::<MAX_FIELDS>(&lenient, &scratch.section, &mut scratch.spans)?;
        let fields = Fields { bytes: &scratch.section, spans: &scratch.spans };
        if skipped_a_framing_field(&fields) {
            return Err(Error::Field);
        }
        Ok(Some(Section { used, version, status, fields }))
    }

    /// Adds `input` up to the section's end, and returns how much that was if the end has come.
    fn gather(&mut self, input: &[u8]) -> Result<Option<usize>, Error> {
        let stand_in = if self.is_trailers { STAND_IN.len() } else { 0 };
        let room = MAX_HEAD_BYTES + stand_in - self.skipped - self.pending.len();
        let allowed = &input[..input.len().min(room)];
        let mut used = 0;
        if self.pending.is_empty() {
            used = allowed.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
            self.skipped += used;
        }
        while used < allowed.len() {
            let rest = &allowed[used..];
            let line = memchr::memchr(b'\n', rest).map_or(rest, |end| &rest[..=end]);
            self.pending.extend_from_slice(line);
            used += line.len();
            // Another protocol may never send an empty line, so this cannot wait for one.
            if self.pending.iter().zip(b"HTTP/").any(|(actual, wanted)| actual != wanted) {
                return Err(Error::NotHttp);
            }
            if self.pending.ends_with(b"\n\r\n") || self.pending.ends_with(b"\n\n") {
                return Ok(Some(used));
            }
        }
        if allowed.len() < input.len() { Err(Error::HeadTooLarge) } else { Ok(None) }
    }
}

/// Parses a whole section of at most `N` fields into `spans`. Returns its length and status line.
fn parse<const N: usize>(
    config: &ParserConfig,
    bytes: &[u8],
    spans: &mut Vec<Span>,
) -> Result<(usize, Version, u16), Error> {
    let mut slots = [const { MaybeUninit::uninit() }; N];
    let mut response = httparse::Response::new(&mut []);
    let length = match config.parse_response_with_uninit_headers(&mut response, bytes, &mut slots) {
        Ok(Status::Complete(length)) => length,
        Err(httparse::Error::Version) => return Err(Error::Version),
        Err(httparse::Error::Status | httparse::Error::Token) => return Err(Error::Status),
        Err(httparse::Error::TooManyHeaders) => return Err(Error::TooManyFields),
        Ok(Status::Partial) | Err(_) => return Err(Error::Field),
    };
    let status = response.code.filter(|&code| code >= 100).ok_or(Error::Status)?;
    let version = if response.version == Some(0) { Version::Http10 } else { Version::Http11 };
    spans.clear();
    spans.extend(
        response
            .headers
            .iter()
            .map(|header| (position(bytes, header.name.as_bytes()), position(bytes, header.value))),
    );
    Ok((length, version, status))
}

/// Where `part`, a slice of `whole`, lies in it. An empty slice may point anywhere.
fn position(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = if part.is_empty() { 0 } else { part.as_ptr().addr() - whole.as_ptr().addr() };
    start..start + part.len()
}

/// Joins each folded line to the field before it with one space (RFC 9112 5.2).
fn unfold(section: &[u8], out: &mut Vec<u8>) {
    out.clear();
    for (number, line) in section.split_inclusive(|&byte| byte == b'\n').enumerate() {
        let indent = line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        // The line after the status line has no field to continue.
        if indent > 0 && number > 1 {
            out.pop_if(|byte| *byte == b'\n');
            out.pop_if(|byte| *byte == b'\r');
            out.push(b' ');
            out.extend_from_slice(&line[indent..]);
        } else {
            out.extend_from_slice(line);
        }
    }
}

/// A broken line is skipped, as browsers do, unless its sender may have meant it to frame the body.
fn skipped_a_framing_field(fields: &Fields<'_>) -> bool {
    let is_framing = |text: &[u8]| {
        let start = text.iter().take_while(|byte| !byte.is_ascii_alphanumeric()).count();
        [&b"content-length"[..], b"transfer-encoding"].iter().any(|name| {
            text[start..].get(..name.len()).is_some_and(|text| text.eq_ignore_ascii_case(name))
        })
    };
    let mut parsed = fields.spans.iter().map(|(name, _)| name.start).peekable();
    fields.bytes.split_inclusive(|&byte| byte == b'\n').any(|line| {
        let was_skipped = parsed.next_if_eq(&position(fields.bytes, line).start).is_none();
        was_skipped && is_framing(line)
    })
}

const STAND_IN: &[u8] = b"HTTP/1.1 200\n";
/// Enough for nearly every head, and small enough to stay within a page of stack.
const USUAL_FIELDS: usize = 64;
