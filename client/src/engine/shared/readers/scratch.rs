//! The memory that a worker reads into, for all its jobs.

use std::collections::VecDeque;
use std::mem;

use bytes::{Bytes, BytesMut};

/// A full buffer goes to the socket as it is, and is read into again once it has been written. A new
/// one for each piece would cost more in page faults than the read does.
pub(super) struct Scratch {
    buffer: BytesMut,
    /// Oldest first. Each is the whole of a buffer, and shares it with a piece until that is dropped.
    lent: VecDeque<Bytes>,
}

impl Scratch {
    pub(super) fn buffer(&mut self) -> &mut [u8] {
        &mut self.buffer
    }

    /// The first `length` bytes of the [`buffer`](Self::buffer).
    pub(super) fn take(&mut self, length: usize) -> Bytes {
        // A pipe counts a piece by its length, so none may hold on to much more.
        if length < READ_BYTES / 2 {
            return Bytes::copy_from_slice(&self.buffer[..length]);
        }
        let next = self.reclaim().unwrap_or_else(|| BytesMut::zeroed(READ_BYTES));
        let whole = mem::replace(&mut self.buffer, next).freeze();
        let piece = whole.slice(..length);
        if self.lent.len() == MOST_LENT {
            self.lent.pop_front();
        }
        self.lent.push_back(whole);
        piece
    }

    /// The newest that is free is the likeliest to be in the processor's cache.
    fn reclaim(&mut self) -> Option<BytesMut> {
        let index = self.lent.iter().rposition(Bytes::is_unique)?;
        self.lent.remove(index)?.try_into_mut().ok()
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self { buffer: BytesMut::zeroed(READ_BYTES), lent: VecDeque::new() }
    }
}

const READ_BYTES: usize = 64 * 1024;
/// 4 MiB, which is what eight full pipes hold.
const MOST_LENT: usize = 64;

#[cfg(test)]
mod tests {
    use super::*;

    fn read(scratch: &mut Scratch, byte: u8, length: usize) -> Bytes {
        scratch.buffer()[..length].fill(byte);
        scratch.take(length)
    }

    #[test]
    fn a_piece_keeps_its_bytes_whatever_is_read_after_it() {
        let mut scratch = Scratch::default();
        let lengths = [1, READ_BYTES / 2, READ_BYTES].into_iter().cycle();
        let mut kept = Vec::new();
        for (byte, length) in (0..=u8::MAX).zip(lengths) {
            kept.push((byte, length, read(&mut scratch, byte, length)));
            drop(read(&mut scratch, !byte, length));
        }
        assert!(kept.iter().all(|(byte, length, piece)| *piece == vec![*byte; *length]));
    }

    #[test]
    fn pieces_that_are_dropped_in_turn_share_two_buffers() {
        let mut scratch = Scratch::default();
        let [first, second, third, fourth] = [READ_BYTES; 4].map(|length| {
            let address = read(&mut scratch, 0, length).as_ptr();
            (address, Vec::<u8>::with_capacity(READ_BYTES))
        });
        assert_eq!((first.0, second.0), (third.0, fourth.0));
    }
}
