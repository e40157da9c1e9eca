//! The budget for RST_STREAM.
//!
//! Servers take many resets for an attack (CVE-2023-44487), and close the connection with all its
//! streams. So a connection that has spent its budget retires, and further resets wait their turn.

use std::collections::VecDeque;
use std::time::Instant;

use crate::{ErrorCode, MAX_RESETS_IN_MAJORITY, MAX_RESETS_PER_PERIOD, RESET_PERIOD};

#[derive(Default)]
pub(crate) struct Resets {
    /// When each reset of the last period was sent, oldest first.
    recent: VecDeque<Instant>,
    /// Resets that are still to be sent. Only a retired connection has any, so they are bounded by
    /// the streams that were open when it retired.
    waiting: VecDeque<(u32, ErrorCode)>,
    total: usize,
}

impl Resets {
    pub(crate) fn push(&mut self, stream: u32, code: ErrorCode) {
        self.waiting.push_back((stream, code));
        self.total += 1;
    }

    /// The next reset that may be sent now.
    pub(crate) fn poll(&mut self, now: Instant) -> Option<(u32, ErrorCode)> {
        while self.recent.front().is_some_and(|&sent| sent + RESET_PERIOD <= now) {
            self.recent.pop_front();
        }
        if self.recent.len() == MAX_RESETS_PER_PERIOD {
            return None;
        }
        let reset = self.waiting.pop_front()?;
        self.recent.push_back(now);
        Some(reset)
    }

    /// The server has reset the stream itself, which must get no reset in answer (RFC 9113 5.4.2).
    pub(crate) fn withdraw(&mut self, stream: u32) {
        self.waiting.retain(|&(waiting, _)| waiting != stream);
    }

    pub(crate) fn is_spent(&self, streams_opened: usize) -> bool {
        self.recent.len() == MAX_RESETS_PER_PERIOD
            || (self.total >= MAX_RESETS_IN_MAJORITY && self.total * 2 >= streams_opened)
    }

    #[inline]
    pub(crate) fn next_timeout(&self) -> Option<Instant> {
        if self.waiting.is_empty() {
            return None;
        }
        self.recent.front().map(|&sent| sent + RESET_PERIOD)
    }
}
