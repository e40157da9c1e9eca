//! The fields of a response's head or trailers, whichever protocol they came by.

use std::fmt;
use std::ops::Range;

/// Fields in the order of arrival, as positions in one run of bytes. One copy of those bytes
/// therefore keeps every value.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    pub(crate) bytes: &'a [u8],
    /// Where each field's name and value lie in `bytes`.
    pub(crate) spans: &'a [(Range<usize>, Range<usize>)],
}

impl<'a> Fields<'a> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        let bytes = self.bytes;
        self.spans.iter().map(move |(name, value)| Field {
            name: &bytes[name.clone()],
            value: &bytes[value.clone()],
            value_offset: value.start,
        })
    }

    /// The values of the fields called `name`, in any letter case.
    pub(crate) fn values(&self, name: &'static str) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.iter().filter(|field| field.is(name)).map(|field| field.value)
    }
}

/// Shows names only, as values may be secret.
impl fmt::Debug for Fields<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut list = f.debug_list();
        for field in self.iter() {
            list.entry(&format_args!("{}", field.name.escape_ascii()));
        }
        list.finish()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) value: &'a [u8],
    /// Where the value starts in [`Fields::bytes`].
    pub(crate) value_offset: usize,
}

impl Field<'_> {
    pub(crate) fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.as_bytes())
    }
}

/// The items of a comma-separated value, trimmed, without the empty ones (RFC 9110 5.6.1).
pub(crate) fn list_items(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}
