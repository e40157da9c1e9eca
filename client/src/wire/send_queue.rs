//! Sees a server take requests that have left us and are still in the kernel.
//!
//! The kernel holds up to megabytes for a socket, and reports room only when a good part is free.
//! So a server that reads slowly and steadily causes no event for a long time, and none at all after
//! the last write. The queue's length shows its progress.

use std::time::{Duration, Instant};

/// When to look at the send queue, and what a look means.
#[derive(Default)]
pub(super) struct SendQueue {
    last_look: Option<Look>,
    /// The server has taken all that there is to write.
    is_emptied: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Look {
    pub(super) at: Instant,
    pub(super) queued: usize,
    /// How much had been written by then.
    pub(super) written: u64,
}

impl SendQueue {
    /// When to look next, during a wait for the server that began at `quiet_since` and may last for
    /// `limit`. A server that stops is found out at most one interval late.
    pub(super) fn next_look(&self, quiet_since: Instant, limit: Duration) -> Instant {
        let since = self.last_look.map_or(quiet_since, |look| look.at.max(quiet_since));
        since + (limit / LOOKS_PER_LIMIT).min(LONGEST_INTERVAL)
    }

    /// Whether a look could show anything.
    pub(super) fn may_hold_bytes(&self, written: u64) -> bool {
        written > ONE_PACKET && !self.is_emptied
    }

    /// Whether the last look found bytes that the server had not taken.
    pub(super) fn held_bytes(&self) -> bool {
        self.last_look.is_some_and(|look| look.queued > 0)
    }

    /// Returns whether the server is to be counted as active at this look.
    pub(super) fn handle_look(&mut self, look: Look, has_more_to_write: bool) -> bool {
        self.is_emptied = look.queued == 0 && !has_more_to_write;
        match self.last_look.replace(look) {
            Some(before) if before.written == look.written => look.queued != before.queued,
            // Writes that only pile up, as further requests do on a dead connection, are no progress.
            Some(before) => {
                let added = look.written - before.written;
                look.queued > 0 && (look.queued as u64) < before.queued as u64 + added
            }
            // The first look has nothing to compare with, so it starts the clock.
            None => look.queued > 0,
        }
    }
}

/// A request of this size is taken at once or not at all, so it has no progress to show.
const ONE_PACKET: u64 = 1400;
const LOOKS_PER_LIMIT: u32 = 16;
const LONGEST_INTERVAL: Duration = Duration::from_millis(250);
