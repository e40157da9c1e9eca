//! Lets a response have the memory of an earlier one that the user has dropped.
//!
//! For a small response that saves two allocations. For a large one it saves the page faults: glibc
//! hands a freed megabyte back to the kernel, and faulting it in again costs as much as reading it.

use std::collections::VecDeque;

use bytes::BytesMut;

/// Each `BytesMut` here is empty, and only shares an allocation with a response.
#[derive(Default)]
pub(crate) struct BufferCache {
    small: BytesMut,
    /// Oldest first, each with the size of its allocation.
    large: VecDeque<(BytesMut, usize)>,
}

impl BufferCache {
    /// An empty buffer with room for `size` bytes and at most twice that, so that a header value
    /// or a body that is kept never holds on to much more than its own response.
    pub(crate) fn take(&mut self, size: usize) -> BytesMut {
        if size >= LARGE {
            return self.take_large(size);
        }
        if !self.small.try_reclaim(size) || self.small.capacity() > 2 * size {
            self.small = BytesMut::with_capacity(size);
        }
        self.small.split_off(0)
    }

    pub(crate) fn release_large(&mut self) {
        self.large.clear();
    }

    fn take_large(&mut self, size: usize) -> BytesMut {
        let free = self.large.iter_mut().position(|(cached, capacity)| {
            (size..=2 * size).contains(capacity) && cached.try_reclaim(size)
        });
        let (mut cached, capacity) = (free.and_then(|index| self.large.remove(index)))
            .unwrap_or_else(|| (BytesMut::with_capacity(size), size));
        let buffer = cached.split_off(0);
        self.large.push_back((cached, capacity));
        while self.large.iter().map(|(_, capacity)| capacity).sum::<usize>() > MOST_LARGE_BYTES {
            self.large.pop_front();
        }
        buffer
    }
}

/// From here on glibc maps and trims.
const LARGE: usize = 128 * 1024;
const MOST_LARGE_BYTES: usize = 8 * 1024 * 1024;

#[cfg(test)]
mod tests {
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
    fn a_buffer_is_never_much_larger_than_asked_for() {
        let mut cache = BufferCache::default();
        for size in [16 * LARGE, LARGE, LARGE - 1, 100, 10] {
            assert!((size..=2 * size).contains(&cache.take(size).capacity()), "{size}");
        }
    }
}
