//! Turns fields into field blocks.
//!
//! Strings are never Huffman-coded. A repeated field takes a byte or two anyway, and for the others
//! a copy costs both sides far less time than the code would.

use std::fmt;

use super::static_table::{self, Found};
use super::table::Table;
use super::{FIELD_OVERHEAD, MAX_TABLE_SIZE, Prefix, integer};
use crate::RequestField;

/// Encodes the field blocks for one receiver, which must get each of them and in their order.
pub struct Encoder {
    table: Table<()>,
    /// The least size that the table has had since the last block, if its size has changed.
    least_size: Option<usize>,
}

impl Encoder {
    /// The receiver allows a table of `size`. No more than [`MAX_TABLE_SIZE`] of it is used.
    pub fn set_table_size(&mut self, size: usize) {
        let size = size.min(MAX_TABLE_SIZE);
        if size != self.table.max_size() {
            self.least_size = Some(self.least_size.map_or(size, |least| least.min(size)));
            self.table.resize(size);
        }
    }

    /// Appends what must come before the first field of a block (RFC 7541 4.2).
    #[inline]
    pub fn start_block(&mut self, out: &mut Vec<u8>) {
        let Some(least) = self.least_size.take() else { return };
        if least < self.table.max_size() {
            integer::encode(out, Prefix::TABLE_SIZE, least);
        }
        integer::encode(out, Prefix::TABLE_SIZE, self.table.max_size());
    }

    /// Appends a field.
    // Where the name is a constant, only its own arms are left.
    #[inline(always)]
    pub fn encode(&mut self, field: RequestField<'_>, out: &mut Vec<u8>) {
        let RequestField { name, value, is_sensitive } = field;
        match (name, value) {
            _ if is_sensitive => self.search_and_encode(name, value, true, out),
            (b":method", b"GET") => integer::encode(out, Prefix::INDEXED, 2),
            (b":method", b"POST") => integer::encode(out, Prefix::INDEXED, 3),
            (b":scheme", b"http") => integer::encode(out, Prefix::INDEXED, 6),
            (b":scheme", b"https") => integer::encode(out, Prefix::INDEXED, 7),
            (b":path", b"/") => integer::encode(out, Prefix::INDEXED, 4),
            (b":path", b"/index.html") => integer::encode(out, Prefix::INDEXED, 5),
            (b":path", _) => literal(out, Prefix::NOT_INDEXED, Some(5), field),
            _ => self.search_and_encode(name, value, false, out),
        }
    }

    fn search_and_encode(
        &mut self,
        name: &[u8],
        value: &[u8],
        is_sensitive: bool,
        out: &mut Vec<u8>,
    ) {
        let field = RequestField { name, value, is_sensitive };
        let is_secret = is_sensitive
            || matches!(
                name,
                b"authorization" | b"proxy-authorization" | b"cookie" | b"set-cookie"
            );
        let rarely_repeats =
            matches!(name, b"content-length" | b"if-modified-since" | b"if-none-match");
        let may_index = !is_secret && !rarely_repeats;

        if may_index && let Some(index) = self.find_field(name, value) {
            return integer::encode(out, Prefix::INDEXED, index);
        }
        let static_name = match static_table::find(name, value) {
            Found::Field(index) if !is_secret => {
                return integer::encode(out, Prefix::INDEXED, index);
            }
            Found::Field(index) | Found::Name(index) => Some(index),
            Found::Nothing => None,
        };
        if !may_index {
            let prefix = if is_secret { Prefix::NEVER_INDEXED } else { Prefix::NOT_INDEXED };
            return literal(out, prefix, static_name, field);
        }

        let (dynamic_name, values) = self.find_name(name);
        let name_index = static_name.or(dynamic_name);
        let size = name.len() + value.len() + FIELD_OVERHEAD;
        if values < MAX_VALUES_PER_NAME && size <= self.table.max_size() / 4 * 3 {
            literal(out, Prefix::INSERTED, name_index, field);
            self.table.insert(name, value, ());
        } else {
            literal(out, Prefix::NOT_INDEXED, name_index, field);
        }
    }

    /// A client's table holds a few dozen entries, and their lengths rule out nearly all. That is
    /// quicker than hashing the field.
    #[inline]
    fn find_field(&self, name: &[u8], value: &[u8]) -> Option<usize> {
        let place = self.table.entries().iter().position(|entry| {
            entry.name_length() == name.len()
                && entry.value_length() == value.len()
                && self.table.bytes(entry).split_at(name.len()) == (name, value)
        })?;
        Some(FIRST_DYNAMIC_INDEX + place)
    }

    /// An index that has the name, and how many entries have it.
    fn find_name(&self, name: &[u8]) -> (Option<usize>, usize) {
        let mut index = None;
        let mut count = 0;
        for (place, entry) in self.table.entries().iter().enumerate() {
            if entry.name_length() == name.len() && self.table.bytes(entry).starts_with(name) {
                index.get_or_insert(FIRST_DYNAMIC_INDEX + place);
                count += 1;
            }
        }
        (index, count)
    }
}

impl Default for Encoder {
    fn default() -> Self {
        Self { table: Table::new(), least_size: None }
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").finish_non_exhaustive()
    }
}

#[inline]
fn literal(out: &mut Vec<u8>, prefix: Prefix, name_index: Option<usize>, field: RequestField<'_>) {
    integer::encode(out, prefix, name_index.unwrap_or(0));
    if name_index.is_none() {
        string(out, field.name);
    }
    string(out, field.value);
}

fn string(out: &mut Vec<u8>, text: &[u8]) {
    integer::encode(out, Prefix::PLAIN_STRING, text.len());
    out.extend_from_slice(text);
}

const FIRST_DYNAMIC_INDEX: usize = static_table::LENGTH + 1;

/// Without this bound, request ids and trace contexts would evict the fields that do repeat.
const MAX_VALUES_PER_NAME: usize = 4;
