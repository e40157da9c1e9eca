//! The memory that a reactor has for the windows of brotli and zstd.
//!
//! A body may use a small window without asking, so ordinary responses never wait. A longer one
//! first reserves all that its stream can come to need.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// One reactor's count of reserved bytes.
#[derive(Default)]
pub(crate) struct Windows(Arc<AtomicUsize>);

impl Windows {
    /// `None` if that would pass the limit.
    pub(crate) fn reserve(&self, bytes: usize) -> Option<Room> {
        if self.0.load(Relaxed) + bytes > WINDOW_MEMORY {
            return None;
        }
        self.0.fetch_add(bytes, Relaxed);
        Some(Room { bytes, reserved: self.0.clone() })
    }

    /// Whether so much is reserved that it is worth some work to keep it from growing.
    pub(crate) fn are_crowded(&self) -> bool {
        self.0.load(Relaxed) >= CROWDED
    }
}

/// Reserved bytes, which go back when it is dropped.
pub(crate) struct Room {
    pub(super) bytes: usize,
    reserved: Arc<AtomicUsize>,
}

impl Drop for Room {
    fn drop(&mut self) {
        self.reserved.fetch_sub(self.bytes, Relaxed);
    }
}

/// About as much as a streamed body buffers anyway, and it is filled in a millisecond or two.
pub(super) const SMALL_WINDOW: usize = 1024 * 1024;
/// 128 long bodies at once with brotli's usual window of 4 MiB, and 32 with its largest.
pub(crate) const WINDOW_MEMORY: usize = 512 * 1024 * 1024;
const CROWDED: usize = WINDOW_MEMORY / 8;
