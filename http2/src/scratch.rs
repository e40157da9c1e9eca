//! Memory that connections share.

use std::fmt;

use crate::fields::Section;

/// Memory that a [`Connection`](crate::Connection) borrows, so that it allocates none when busy and
/// holds little when idle. One serves any number of connections.
#[derive(Default)]
pub struct Scratch {
    /// The field block that was decoded last.
    pub(crate) section: Section,
    pub(crate) buffers: BufferCache,
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch").finish_non_exhaustive()
    }
}

/// Empty buffers, for a connection's output and for frames that arrive in pieces.
#[derive(Default)]
pub(crate) struct BufferCache(Vec<Vec<u8>>);

impl BufferCache {
    /// Gives `buffer` memory, unless it has some.
    #[inline]
    pub(crate) fn provide(&mut self, buffer: &mut Vec<u8>) {
        if buffer.capacity() == 0 {
            *buffer = self.0.pop().unwrap_or_default();
        }
    }

    pub(crate) fn put(&mut self, mut buffer: Vec<u8>) {
        if self.0.len() < MAX_BUFFERS && (1..=MAX_CAPACITY).contains(&buffer.capacity()) {
            buffer.clear();
            self.0.push(buffer);
        }
    }
}

/// With [`MAX_CAPACITY`], this bounds the cache at 8 MiB.
const MAX_BUFFERS: usize = 32;
/// A buffer that has doubled its way past a full queue of uploads is still kept.
const MAX_CAPACITY: usize = 4 * crate::MAX_QUEUED_UPLOAD_BYTES;
