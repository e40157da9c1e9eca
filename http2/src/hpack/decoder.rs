//! Turns field blocks into fields.

use std::fmt;

use super::table::Table;
use super::{Error, FIELD_OVERHEAD, MAX_TABLE_SIZE, Prefix, huffman, integer, static_table};
use crate::fields::{Class, Name, Section, Span, Value};
use crate::{Fields, MAX_BLOCK_BYTES, Scratch};

/// Decodes the field blocks of one sender, each of them and in their order.
pub struct Decoder {
    table: Table<Class>,
}

impl Decoder {
    /// Decodes a whole block. It yields pseudo-fields too, and does not refuse invalid fields.
    pub fn decode<'s>(
        &mut self,
        block: &[u8],
        scratch: &'s mut Scratch,
    ) -> Result<Fields<'s>, Error> {
        self.decode_into(block, &mut scratch.section)?;
        Ok(scratch.section.fields(0))
    }

    pub(crate) fn decode_into(
        &mut self,
        mut block: &[u8],
        section: &mut Section,
    ) -> Result<(), Error> {
        let Section { bytes, spans } = section;
        bytes.clear();
        spans.clear();
        while let Some(&first) = block.first() {
            if Prefix::INDEXED.marks(first) {
                let index = integer::decode(&mut block, Prefix::INDEXED)?;
                spans.push(self.append_field(index, bytes)?);
            } else if Prefix::INSERTED.marks(first) {
                let span = self.append_literal(&mut block, Prefix::INSERTED, bytes)?;
                // The name is taken from the copy, as the insertion may evict the entry that had it.
                let name = &bytes[span.name_start..span.value_start];
                self.table.insert(name, &bytes[span.value_start..], span.class);
                spans.push(span);
            } else if Prefix::TABLE_SIZE.marks(first) {
                let size = integer::decode(&mut block, Prefix::TABLE_SIZE)?;
                if size > MAX_TABLE_SIZE || !spans.is_empty() {
                    return Err(Error::TableSize);
                }
                self.table.resize(size);
            } else {
                // Only a sender who passes the field on must tell "never indexed" from this.
                spans.push(self.append_literal(&mut block, Prefix::NOT_INDEXED, bytes)?);
            }
            if bytes.len() + spans.len() * FIELD_OVERHEAD > MAX_BLOCK_BYTES {
                return Err(Error::TooLarge);
            }
        }
        Ok(())
    }

    // Returned through memory, a `Span` stalls the loop that pushes it.
    #[inline(always)]
    fn append_field(&self, index: usize, bytes: &mut Vec<u8>) -> Result<Span, Error> {
        let name_start = bytes.len();
        let (name_length, class) = match index {
            0 => return Err(Error::Index),
            1..=static_table::LENGTH => {
                let (name, value, kind) = static_table::get(index);
                bytes.extend_from_slice(name);
                bytes.extend_from_slice(value);
                (name.len(), Class { name: kind, value: Value::Ordinary })
            }
            _ => {
                let place = index - static_table::LENGTH - 1;
                let entry = self.table.entries().get(place).ok_or(Error::Index)?;
                bytes.extend_from_slice(self.table.bytes(entry));
                (entry.name_length(), entry.note)
            }
        };
        Ok(Span { name_start, value_start: name_start + name_length, end: bytes.len(), class })
    }

    #[inline(always)]
    fn append_literal(
        &self,
        block: &mut &[u8],
        prefix: Prefix,
        bytes: &mut Vec<u8>,
    ) -> Result<Span, Error> {
        let name_start = bytes.len();
        let name = match integer::decode(block, prefix)? {
            0 => {
                append_string(block, bytes)?;
                Name::of(&bytes[name_start..])
            }
            index => {
                let named = self.append_field(index, bytes)?;
                bytes.truncate(named.value_start);
                named.class.name
            }
        };
        let value_start = bytes.len();
        append_string(block, bytes)?;
        let class = Class { name, value: Value::of(&bytes[value_start..]) };
        Ok(Span { name_start, value_start, end: bytes.len(), class })
    }
}

impl Default for Decoder {
    fn default() -> Self {
        Self { table: Table::new() }
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").finish_non_exhaustive()
    }
}

#[inline]
fn append_string(block: &mut &[u8], bytes: &mut Vec<u8>) -> Result<(), Error> {
    let is_huffman = block.first().is_some_and(|&first| Prefix::HUFFMAN_STRING.marks(first));
    let length = integer::decode(block, Prefix::PLAIN_STRING)?;
    let string = block.split_off(..length).ok_or(Error::Truncated)?;
    if is_huffman {
        return huffman::decode(string, bytes);
    }
    bytes.extend_from_slice(string);
    Ok(())
}
