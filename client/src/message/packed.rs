//! A few headers in one allocation, where a `HeaderMap` has one for each value and unusual name.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::scan::all_bytes;

/// A header of a request, borrowed.
#[derive(Clone, Copy)]
pub(crate) struct Header<'a> {
    /// A token in lower case.
    pub(crate) name: &'a [u8],
    pub(crate) value: &'a [u8],
    pub(crate) is_sensitive: bool,
}

impl<'a> From<(&'a HeaderName, &'a HeaderValue)> for Header<'a> {
    fn from((name, value): (&'a HeaderName, &'a HeaderValue)) -> Self {
        Self { name: name.as_ref(), value: value.as_bytes(), is_sensitive: value.is_sensitive() }
    }
}

/// Headers of different names, in order. It takes only what is plainly valid, so the `http` crate
/// stays the judge of all else.
#[derive(Clone, Default)]
pub(crate) struct Packed {
    /// For each header: its sensitivity, the name's length, the value's in two bytes, name and value.
    bytes: Vec<u8>,
    count: u8,
    /// The [`mark`]s of the names, so that most searches need not start.
    marks: u64,
}

impl Packed {
    /// Adds a header whose name may be in any letter case, or returns false and changes nothing.
    #[must_use]
    pub(super) fn push(&mut self, name: &[u8], value: &[u8], is_sensitive: bool) -> bool {
        let (Ok(name_length @ 1..), Ok(value_length)) =
            (u8::try_from(name.len()), u16::try_from(value.len()))
        else {
            return false;
        };
        let is_plain =
            all_bytes(name, |byte| byte.is_ascii_alphanumeric() | (byte == b'-') | (byte == b'_'))
                && all_bytes(value, |byte| matches!(byte, b' '..=b'~'));
        if !is_plain || self.count == MOST_HEADERS || self.contains(name) {
            return false;
        }
        if self.bytes.is_empty() {
            self.bytes.reserve(USUAL_BYTES);
        }
        let [low, high] = value_length.to_le_bytes();
        self.bytes.extend_from_slice(&[is_sensitive.into(), name_length, low, high]);
        self.bytes.extend(name.iter().map(u8::to_ascii_lowercase));
        self.bytes.extend_from_slice(value);
        self.count += 1;
        self.marks |= mark(name);
        true
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The value of `name`, which may be in any letter case.
    #[inline]
    pub(super) fn get(&self, name: &[u8]) -> Option<&[u8]> {
        if self.marks & mark(name) == 0 {
            return None;
        }
        self.search(name)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Header<'_>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let (&[sensitivity, name_length, low, high], texts) = rest.split_first_chunk()?;
            let (name, texts) = texts.split_at(name_length.into());
            let (value, later) = texts.split_at(u16::from_le_bytes([low, high]).into());
            rest = later;
            Some(Header { name, value, is_sensitive: sensitivity != 0 })
        })
    }

    pub(super) fn to_map(&self) -> HeaderMap {
        let unpack = |header: Header<'_>| {
            let name = HeaderName::from_bytes(header.name).expect("only a token is packed");
            let mut value = HeaderValue::from_bytes(header.value).expect("only text is packed");
            value.set_sensitive(header.is_sensitive);
            (name, value)
        };
        self.iter().map(unpack).collect()
    }

    fn search(&self, name: &[u8]) -> Option<&[u8]> {
        self.iter().find(|header| header.name.eq_ignore_ascii_case(name)).map(|it| it.value)
    }

    fn contains(&self, name: &[u8]) -> bool {
        self.get(name).is_some()
    }
}

/// One of 64 bits, by the name's length and last letter, whatever its case.
#[inline]
fn mark(name: &[u8]) -> u64 {
    let last = name.last().map_or(0, u8::to_ascii_lowercase);
    1 << ((name.len() * 7 + usize::from(last)) % 64)
}

/// A search reads them all, which is quicker than hashing only while they are few.
const MOST_HEADERS: u8 = 32;
/// A dozen headers and a token. glibc keeps blocks up to this size for each thread.
const USUAL_BYTES: usize = 1024;
