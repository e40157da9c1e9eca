//! Field compression (RFC 7541). A [`Connection`](crate::Connection) has an [`Encoder`] and a
//! [`Decoder`] of its own, so a client need not call this module.

mod decoder;
mod encoder;
mod huffman;
mod integer;
mod static_table;
mod table;

use std::fmt;

pub use decoder::Decoder;
pub use encoder::Encoder;

use crate::MAX_BLOCK_BYTES;

/// The most that a dynamic table holds, in either direction. It is the protocol's default.
pub const MAX_TABLE_SIZE: usize = 4096;

/// A fault in a field block. It is final: the table is no longer in step with the sender's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The block ends inside a field.
    Truncated,
    /// An integer has over five bytes.
    Integer,
    /// An index names no entry.
    Index,
    /// A Huffman string holds EOS, or has wrong padding.
    Huffman,
    /// A new table size is over [`MAX_TABLE_SIZE`], or comes after a field.
    TableSize,
    /// The fields are over [`MAX_BLOCK_BYTES`].
    TooLarge,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the server's headers cannot be decompressed: ")?;
        match self {
            Self::Truncated => f.write_str("they are cut short"),
            Self::Integer => f.write_str("a number is too long"),
            Self::Index => f.write_str("an index is not in the table"),
            Self::Huffman => f.write_str("a Huffman code is invalid"),
            Self::TableSize => f.write_str("a change of the table's size is not allowed"),
            Self::TooLarge => write!(f, "they grow to over {MAX_BLOCK_BYTES} bytes"),
        }
    }
}

impl std::error::Error for Error {}

/// What each field counts for besides its name and value (RFC 7541 4.1).
pub(crate) const FIELD_OVERHEAD: usize = 32;

/// The first byte of a representation (RFC 7541 5.2 and 6): the bits that mark it, and the mask of
/// the integer that starts in the others.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Prefix {
    mark: u8,
    mask: u8,
}

impl Prefix {
    const INDEXED: Self = Self { mark: 0x80, mask: 0x7f };
    const INSERTED: Self = Self { mark: 0x40, mask: 0x3f };
    const TABLE_SIZE: Self = Self { mark: 0x20, mask: 0x1f };
    const NEVER_INDEXED: Self = Self { mark: 0x10, mask: 0x0f };
    const NOT_INDEXED: Self = Self { mark: 0x00, mask: 0x0f };
    const HUFFMAN_STRING: Self = Self { mark: 0x80, mask: 0x7f };
    const PLAIN_STRING: Self = Self { mark: 0x00, mask: 0x7f };

    #[inline]
    fn marks(self, byte: u8) -> bool {
        byte & !self.mask == self.mark
    }
}
