//! The fields of a head or of trailers, as positions in the bytes that they were decoded into.

use std::fmt;
use std::ops::Range;

/// Header or trailer fields, in the order of arrival.
///
/// In a response, a field that HTTP/2 can carry but HTTP does not allow is left out.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    bytes: &'a [u8],
    spans: &'a [Span],
}

impl<'a> Fields<'a> {
    /// Every field.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Field<'a>> + use<'a> {
        let bytes = self.bytes;
        self.spans.iter().map(move |span| span.field(bytes))
    }

    /// Where each field's name, and its value, lie in [`bytes`](Self::bytes).
    #[inline]
    pub fn spans(&self) -> impl ExactSizeIterator<Item = (Range<usize>, Range<usize>)> + use<'a> {
        let bytes = self.bytes;
        self.spans.iter().map(move |span| {
            let Field { value, value_offset, .. } = span.field(bytes);
            (span.name_start..span.value_start, value_offset..value_offset + value.len())
        })
    }

    /// All names and values. One copy of this keeps them: see [`Field::value_offset`].
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

/// Shows names only, as values may be secret.
impl fmt::Debug for Fields<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// One field.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// The name. In a response it is a token in lower case.
    pub name: &'a [u8],
    /// The value, without surrounding white space. In a response it has no control byte but tab.
    pub value: &'a [u8],
    /// Where the value starts in [`Fields::bytes`].
    pub value_offset: usize,
}

impl fmt::Debug for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name.escape_ascii())
    }
}

/// A decoded field block: each name followed by its value.
#[derive(Default)]
pub(crate) struct Section {
    pub(crate) bytes: Vec<u8>,
    pub(crate) spans: Vec<Span>,
}

impl Section {
    /// The fields after the first `skipped`.
    #[inline]
    pub(crate) fn fields(&self, skipped: usize) -> Fields<'_> {
        Fields { bytes: &self.bytes, spans: &self.spans[skipped..] }
    }
}

pub(crate) struct Span {
    pub(crate) name_start: usize,
    pub(crate) value_start: usize,
    pub(crate) end: usize,
    pub(crate) class: Class,
}

impl Span {
    /// RFC 9113 8.2.1 forbids white space around a value, but servers that convert from HTTP/1.1
    /// leave it there, and it can mean only one thing.
    #[inline]
    pub(crate) fn field<'a>(&self, bytes: &'a [u8]) -> Field<'a> {
        let name = &bytes[self.name_start..self.value_start];
        let value = &bytes[self.value_start..self.end];
        // Nearly every value has nothing to trim.
        if let [b'!'..=0xff, .., b'!'..=0xff] = value {
            return Field { name, value, value_offset: self.value_start };
        }
        let value = value.trim_ascii_start();
        Field { name, value: value.trim_ascii_end(), value_offset: self.end - value.len() }
    }
}

/// What validation needs to know of a field. The HPACK table keeps it with each entry, so the bytes
/// of a repeated field are examined only once.
#[derive(Clone, Copy)]
pub(crate) struct Class {
    pub(crate) name: Name,
    pub(crate) value: Value,
}

/// What a field's name means to HTTP/2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Name {
    Ordinary,
    ContentLength,
    Status,
    OtherPseudo,
    ConnectionSpecific,
    /// HTTP/2 can carry it, but it is not a token.
    Unusable,
    Forbidden,
}

impl Name {
    pub(crate) const fn of(name: &[u8]) -> Self {
        match name {
            b":status" => Self::Status,
            b"content-length" => Self::ContentLength,
            [b':', ..] => Self::OtherPseudo,
            _ if is_connection_specific(name) => Self::ConnectionSpecific,
            [] => Self::Forbidden,
            _ => Self::by_characters(name),
        }
    }

    /// RFC 9113 8.2.1 says what is forbidden, and RFC 9110 5.6.2 what is a token.
    pub(crate) const fn by_characters(mut name: &[u8]) -> Self {
        let mut kind = Self::Ordinary;
        while let [byte, rest @ ..] = name {
            match byte {
                ..=b' ' | b'A'..=b'Z' | b':' | 0x7f.. => return Self::Forbidden,
                b'"' | b'(' | b')' | b',' | b'/' | b';'..=b'@' | b'['..=b']' | b'{' | b'}' => {
                    kind = Self::Unusable;
                }
                _ => {}
            }
            name = rest;
        }
        kind
    }
}

/// What a field's value is fit for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Value {
    Ordinary,
    /// HTTP/2 can carry it, but it has a control byte (RFC 9110 5.5).
    Unusable,
    /// It has NUL, CR or LF (RFC 9113 8.2.1).
    Forbidden,
}

impl Value {
    pub(crate) fn of(value: &[u8]) -> Self {
        // The loop has no early exit, so that it is vectorised.
        let is_control = |byte: &u8| byte.is_ascii_control() & (*byte != b'\t');
        if !value.iter().fold(false, |found, byte| found | is_control(byte)) {
            Self::Ordinary
        } else if value.iter().any(|byte| matches!(byte, 0 | b'\r' | b'\n')) {
            Self::Forbidden
        } else {
            Self::Unusable
        }
    }
}

/// Whether the field describes an HTTP/1.1 connection, and so is forbidden (RFC 9113 8.2.2).
#[inline]
pub(crate) const fn is_connection_specific(name: &[u8]) -> bool {
    matches!(
        name,
        b"connection" | b"keep-alive" | b"proxy-connection" | b"transfer-encoding" | b"upgrade"
    )
}
