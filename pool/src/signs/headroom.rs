//! How many free slots streams will soon want back.
//!
//! An idle connection holds its slot between requests, but a stream's slot is free as soon as the
//! stream ends. In a full pool a richer route would dial into it, and lose that connection to the
//! next stream: a handshake for every request. So once a stream has had to take a slot, richer
//! routes leave room for as many streams as there were then.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Headroom {
    /// When a stream last took a slot from another route.
    pub(crate) since: Instant,
    /// How many streams the whole pool had then.
    pub(crate) streams: usize,
    /// How many slots that stream's route had then.
    pub(crate) slots_of_taker: usize,
}

impl Headroom {
    /// Until when a route that has `slots` must not dial into the `free` ones, with `streams` in
    /// the pool. It waits for `unneeded_after`, as it would for another route's idle connection.
    pub(crate) fn holds_back(
        &self,
        slots: usize,
        free: usize,
        streams: usize,
        unneeded_after: Duration,
    ) -> Option<Instant> {
        let is_wanted = free <= self.streams.saturating_sub(streams);
        (is_wanted && slots > self.slots_of_taker).then(|| self.since + unneeded_after)
    }
}
