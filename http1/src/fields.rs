//! The fields of a head or of trailers, as positions in the bytes that they came in.

use std::fmt;
use std::ops::Range;

/// Memory that a [`Decoder`](crate::Decoder) borrows for one call, so that it allocates none.
///
/// It carries nothing from call to call: one serves any number of decoders.
#[derive(Default)]
pub struct Scratch {
    pub(crate) spans: Vec<Span>,
    /// A section that came in pieces, or that had to be unfolded.
    pub(crate) section: Vec<u8>,
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").finish_non_exhaustive()
    }
}

/// Header or trailer fields, in the order of arrival.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) spans: &'a [Span],
}

impl<'a> Fields<'a> {
    /// Every field.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Field<'a>> + use<'a> {
        let bytes = self.bytes;
        self.spans.iter().map(move |(name, value)| Field {
            name: &bytes[name.clone()],
            value: &bytes[value.clone()],
            value_offset: value.start,
        })
    }

    /// Every field, as positions.
    #[inline]
    pub fn spans(&self) -> &'a [Span] {
        self.spans
    }

    /// The values of the fields called `name`, in any letter case.
    pub fn values<'n>(&self, name: &'n str) -> impl Iterator<Item = &'a [u8]> + use<'a, 'n> {
        self.iter().filter(|field| field.is(name)).map(|field| field.value)
    }

    /// The whole section. One copy of it keeps all the values: see [`Field::value_offset`].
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
    /// The name, in the letter case that it came in.
    pub name: &'a [u8],
    /// The value, unfolded and without surrounding white space.
    pub value: &'a [u8],
    /// Where the value starts in [`Fields::bytes`].
    pub value_offset: usize,
}

impl Field<'_> {
    /// Whether the field is called `name`, in any letter case.
    #[inline]
    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.as_bytes())
    }
}

impl fmt::Debug for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name.escape_ascii())
    }
}

/// The items of a comma-separated value, trimmed, without the empty ones (RFC 9110 5.6.1).
#[inline]
pub fn list_items(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

/// Where a field's name, and its value, lie in [`Fields::bytes`].
pub type Span = (Range<usize>, Range<usize>);
