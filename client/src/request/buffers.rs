//! Lets a response have the memory of an earlier one that the user has dropped.
//!
//! For a small response that saves two allocations. For a large one it saves the page faults: glibc
//! hands a freed megabyte back to the kernel, and faulting it in again costs as much as reading it.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};
use moorline_reactor::ReadBuffer;

use crate::message::NameCache;

#[derive(Default)]
pub(crate) struct BufferCache {
    small: Shelf,
    large: Shelf,
    pub(crate) names: NameCache,
    /// The input that is being decoded, if the reactor has lent it.
    pub(crate) lent_input: Option<Bytes>,
}

#[derive(Default)]
struct Shelf {
    /// Oldest first, each with the size of its allocation. Each is empty, and only shares that
    /// allocation with a response.
    buffers: VecDeque<(BytesMut, usize)>,
    bytes: usize,
}

impl BufferCache {
    /// An empty buffer with room for `size` bytes and at most twice that, so that a header value
    /// or a body that is kept never holds on to much more than its own response.
    pub(crate) fn take(&mut self, size: usize) -> BytesMut {
        if size >= LARGE {
            let free = (0..self.large.buffers.len()).find(|&index| self.large.is_free(index, size));
            return self.large.take(free, size, MOST_LARGE_BYTES);
        }
        // Under HTTP/1 the last response has mostly been dropped by now. Under HTTP/2 a read brings
        // many heads before any callback, and the oldest goes first.
        let newest = self.small.buffers.len().saturating_sub(1);
        let free = [newest, 0].into_iter().find(|&index| self.small.is_free(index, size));
        if free.is_none() {
            self.small.drop_oldest_if_unfit(size);
        }
        self.small.take(free, size, MOST_SMALL_BYTES)
    }

    /// `data` without a copy, if it is a large part of the lent input.
    pub(crate) fn share(&self, data: &[u8]) -> Option<Bytes> {
        let input = self.lent_input.as_ref()?;
        let is_part = input.as_ptr_range().contains(&data.as_ptr());
        (is_part && data.len() >= ReadBuffer::WORTH_LENDING).then(|| input.slice_ref(data))
    }

    pub(crate) fn release_large(&mut self) {
        self.large = Shelf::default();
    }
}

impl Shelf {
    fn is_free(&mut self, index: usize, size: usize) -> bool {
        (self.buffers.get_mut(index))
            .is_some_and(|(cached, capacity)| fits(*capacity, size) && cached.try_reclaim(size))
    }

    /// Lends the buffer at `free`, or a new one.
    fn take(&mut self, free: Option<usize>, size: usize, most_bytes: usize) -> BytesMut {
        let (mut cached, capacity) = free
            .and_then(|index| self.remove(index))
            .unwrap_or_else(|| (BytesMut::with_capacity(size), size));
        let buffer = cached.split_off(0);
        self.buffers.push_back((cached, capacity));
        self.bytes += capacity;
        while self.bytes > most_bytes || self.buffers.len() > MOST_BUFFERS {
            self.remove(0);
        }
        buffer
    }

    fn drop_oldest_if_unfit(&mut self, size: usize) {
        if self.buffers.front().is_some_and(|&(_, capacity)| !fits(capacity, size)) {
            self.remove(0);
        }
    }

    fn remove(&mut self, index: usize) -> Option<(BytesMut, usize)> {
        self.buffers.remove(index).inspect(|(_, capacity)| self.bytes -= capacity)
    }
}

fn fits(capacity: usize, size: usize) -> bool {
    (size..=2 * size).contains(&capacity)
}

const LARGE: usize = 32 * 1024;
const MOST_SMALL_BYTES: usize = 512 * 1024;
const MOST_LARGE_BYTES: usize = 8 * 1024 * 1024;
/// As many as one connection has streams.
const MOST_BUFFERS: usize = 256;

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn memory_is_used_again_only_once_its_response_is_gone() {
        for size in [100, LARGE] {
            let mut cache = BufferCache::default();
            let mut kept = cache.take(size);
            kept.resize(size, b'k');
            let mut dropped = cache.take(size);
            dropped.resize(size, b'd');
            assert!(kept.iter().all(|&byte| byte == b'k'));

            let address = dropped.as_ptr();
            drop(dropped);
            let _would_take_freed_memory = Vec::<u8>::with_capacity(size);
            assert_eq!(cache.take(size).as_ptr(), address);
        }
    }

    #[test]
    fn a_batch_of_responses_has_the_memory_of_the_batch_before() {
        let mut cache = BufferCache::default();
        let mut batch = || {
            let buffers = [100; 64].map(|size| cache.take(size));
            BTreeSet::from(buffers.each_ref().map(|buffer| buffer.as_ptr()))
        };
        let first = batch();
        let _would_take_freed_memory = [100; 64].map(Vec::<u8>::with_capacity);
        assert_eq!(batch(), first);
    }

    #[test]
    fn a_buffer_is_never_much_larger_than_asked_for() {
        let mut cache = BufferCache::default();
        for size in [16 * LARGE, LARGE, LARGE - 1, 100, 10] {
            assert!((size..=2 * size).contains(&cache.take(size).capacity()), "{size}");
        }
    }
}
