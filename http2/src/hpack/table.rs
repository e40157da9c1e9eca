//! The dynamic table (RFC 7541 2.3.2 and 4), in one buffer.

use std::collections::VecDeque;

use super::{FIELD_OVERHEAD, MAX_TABLE_SIZE};

/// Each entry carries a note of type `N` for the table's owner.
pub(super) struct Table<N> {
    /// Newest first, which is the order of their indices.
    entries: VecDeque<Entry<N>>,
    /// Names and values, oldest first. Those of evicted entries stay until they are the majority.
    bytes: Vec<u8>,
    size: usize,
    max_size: usize,
}

/// `bytes` stays within twice [`MAX_TABLE_SIZE`], so 16 bits hold any position in it.
#[derive(Clone, Copy)]
pub(super) struct Entry<N> {
    start: u16,
    name_length: u16,
    value_length: u16,
    pub(super) note: N,
}

impl<N> Entry<N> {
    #[inline]
    pub(super) fn name_length(&self) -> usize {
        self.name_length.into()
    }

    #[inline]
    pub(super) fn value_length(&self) -> usize {
        self.value_length.into()
    }
}

impl<N> Table<N> {
    pub(super) fn new() -> Self {
        Self { entries: VecDeque::new(), bytes: Vec::new(), size: 0, max_size: MAX_TABLE_SIZE }
    }

    #[inline]
    pub(super) fn entries(&self) -> &VecDeque<Entry<N>> {
        &self.entries
    }

    /// The entry's name followed by its value.
    #[inline]
    pub(super) fn bytes(&self, entry: &Entry<N>) -> &[u8] {
        &self.bytes[entry.start.into()..][..entry.name_length() + entry.value_length()]
    }

    #[inline]
    pub(super) fn max_size(&self) -> usize {
        self.max_size
    }

    /// `max_size` is at most [`MAX_TABLE_SIZE`].
    pub(super) fn resize(&mut self, max_size: usize) {
        self.max_size = max_size;
        self.evict_to(max_size);
    }

    /// A field that is larger than the table empties it (RFC 7541 4.4).
    pub(super) fn insert(&mut self, name: &[u8], value: &[u8], note: N) {
        let size = name.len() + value.len() + FIELD_OVERHEAD;
        self.evict_to(self.max_size.saturating_sub(size));
        if size > self.max_size {
            return;
        }
        self.compact();
        self.entries.push_front(Entry {
            start: self.bytes.len() as u16,
            name_length: name.len() as u16,
            value_length: value.len() as u16,
            note,
        });
        self.bytes.extend_from_slice(name);
        self.bytes.extend_from_slice(value);
        self.size += size;
    }

    fn evict_to(&mut self, size: usize) {
        while self.size > size
            && let Some(oldest) = self.entries.pop_back()
        {
            self.size -= oldest.name_length() + oldest.value_length() + FIELD_OVERHEAD;
        }
    }

    fn compact(&mut self) {
        let evicted = self.entries.back().map_or(self.bytes.len() as u16, |oldest| oldest.start);
        if usize::from(evicted) * 2 > self.bytes.len() {
            self.bytes.drain(..usize::from(evicted));
            for entry in &mut self.entries {
                entry.start -= evicted;
            }
        }
    }
}
