//! A bound on frames that cost work and advance nothing.
//!
//! The bound is a rate, not a count: honest servers send empty frames as heartbeats for days.

use std::time::{Duration, Instant};

use crate::{Flood, MAX_FUTILE_FRAMES};

/// The frames since a request or a response last advanced.
pub(crate) struct FutileFrames {
    count: usize,
    since: Instant,
}

impl FutileFrames {
    pub(crate) fn new(now: Instant) -> Self {
        Self { count: 0, since: now }
    }

    #[inline]
    pub(crate) fn handle_progress(&mut self) {
        self.count = 0;
    }

    pub(crate) fn add(&mut self, frames: usize, now: Instant) -> Result<(), Flood> {
        if self.count == 0 || now.duration_since(self.since) >= Duration::from_secs(1) {
            *self = Self::new(now);
        }
        self.count += frames;
        if self.count > MAX_FUTILE_FRAMES {
            return Err(Flood::FutileFrames);
        }
        Ok(())
    }
}
