//! A buffer that is handed on without a copy, and used again when it comes back.

use std::collections::VecDeque;
use std::fmt;

use bytes::{Bytes, BytesMut};

/// Lends out the buffer that has just been filled, and finds another for the next time. A new one
/// each time would cost more in page faults than the copy does.
pub struct Lender {
    size: usize,
    current: Option<BytesMut>,
    /// Oldest first. Each is the whole of a buffer, and shares it with a loan until that is dropped.
    lent: VecDeque<Bytes>,
}

impl Lender {
    /// A lender of buffers of `size` bytes, which has none yet.
    pub fn new(size: usize) -> Self {
        Self { size, current: None, lent: VecDeque::new() }
    }

    /// The buffer to fill. A new one is `size` bytes long, and any other as it was left.
    #[inline]
    pub fn buffer(&mut self) -> &mut BytesMut {
        let Self { size, current, lent } = self;
        current.get_or_insert_with(|| reclaim(lent).unwrap_or_else(|| BytesMut::zeroed(*size)))
    }

    /// Lends out the first `length` bytes of the [`buffer`](Self::buffer). They keep all of it from
    /// being freed, so a short piece is better copied.
    pub fn lend(&mut self, length: usize) -> Bytes {
        let whole = self.current.take().unwrap_or_default().freeze();
        let loan = whole.slice(..length);
        if self.lent.len() * self.size >= MOST_BYTES {
            // The oldest may be the next to come back, or be kept for ever. This serves both.
            self.lent.remove(self.lent.len() / 2);
        }
        self.lent.push_back(whole);
        loan
    }

    /// Frees each buffer that has been lent, or leaves that to its loan.
    pub fn forget_loans(&mut self) {
        self.lent.clear();
    }
}

impl fmt::Debug for Lender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lender").field("lent", &self.lent.len()).finish_non_exhaustive()
    }
}

/// The newest that is free is the likeliest to be in the processor's cache.
#[cold]
fn reclaim(lent: &mut VecDeque<Bytes>) -> Option<BytesMut> {
    let index = lent.iter().rposition(Bytes::is_unique)?;
    lent.remove(index)?.try_into_mut().ok()
}

/// What eight to sixteen streams have waiting when all are full.
const MOST_BYTES: usize = 8 * 1024 * 1024;

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: usize = 64 * 1024;

    fn fill(lender: &mut Lender, byte: u8, length: usize) -> Bytes {
        lender.buffer()[..length].fill(byte);
        lender.lend(length)
    }

    #[test]
    fn a_loan_keeps_its_bytes_whatever_is_filled_after_it() {
        let mut lender = Lender::new(SIZE);
        let mut kept = Vec::new();
        for (byte, length) in (0..=u8::MAX).zip([0, 1, SIZE].into_iter().cycle()) {
            kept.push((byte, length, fill(&mut lender, byte, length)));
            drop(fill(&mut lender, !byte, SIZE));
        }
        assert!(kept.iter().all(|(byte, length, loan)| *loan == vec![*byte; *length]));
    }

    #[test]
    fn a_buffer_that_has_come_back_is_used_again() {
        let mut lender = Lender::new(SIZE);
        let address = fill(&mut lender, 0, SIZE).as_ptr();
        let _would_take_freed_memory = Vec::<u8>::with_capacity(SIZE);
        assert_eq!(lender.buffer().as_ptr(), address);
    }

    #[test]
    fn most_buffers_are_used_again_when_a_few_more_are_out_than_it_holds_on_to() {
        let mut lender = Lender::new(SIZE);
        let count = MOST_BYTES / SIZE + 8;
        let mut loans = VecDeque::from_iter((0..count).map(|_| fill(&mut lender, 1, SIZE)));
        let mut used_again = 0;
        for _ in 0..4 * count {
            loans.pop_front();
            used_again += usize::from(lender.buffer()[0]);
            loans.push_back(fill(&mut lender, 1, 1));
        }
        assert!(used_again > 2 * count, "{used_again}");
    }

    #[test]
    fn the_lender_holds_on_to_a_bounded_number_of_loans() {
        let mut lender = Lender::new(SIZE);
        let loans = Vec::from_iter((0..200).map(|_| fill(&mut lender, 0, SIZE)));
        assert_eq!(loans.iter().filter(|loan| !loan.is_unique()).count() * SIZE, MOST_BYTES);
        lender.forget_loans();
        assert!(loans.iter().all(Bytes::is_unique));
    }
}
