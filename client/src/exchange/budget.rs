//! How much decoding a reactor does in one turn.
//!
//! A few bytes can expand to megabytes, or be thousands of chunks, so the bytes read are no
//! measure. An exchange decodes one slice at a time. The slices of a turn come from three budgets
//! of the same size: one for the turn's events, and one for each of two queues.

use std::time::{Duration, Instant};

/// Where an exchange waits that has more to decode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DecodeQueue {
    /// It came when the events' budget was spent, and has had no slice. No heavy one is ahead of it.
    Light,
    /// It has used a whole slice, or has a large window.
    Heavy,
    /// It needs memory for a large window.
    Window,
}

/// Work is counted in units of about a nanosecond.
pub(crate) struct Budget {
    /// `None` while the turn's events are handled.
    serving: Option<DecodeQueue>,
    left: u64,
    slice_size: u64,
    slice_used: u64,
    longest_step: Duration,
    stopwatch: fn() -> Instant,
}

impl Budget {
    pub(super) fn new(stopwatch: fn() -> Instant) -> Self {
        let longest_step = Duration::ZERO;
        Self { serving: None, left: BUDGET, slice_size: 0, slice_used: 0, longest_step, stopwatch }
    }

    /// Starts the budget of a queue, or with `None` that of a turn's events.
    pub(crate) fn renew(&mut self, serving: Option<DecodeQueue>) {
        *self = Self { serving, ..Self::new(self.stopwatch) };
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.left == 0
    }

    pub(crate) fn longest_step(&self) -> Duration {
        self.longest_step
    }

    /// Another exchange is about to decode.
    pub(crate) fn begin_slice(&mut self) {
        self.slice_size = if self.is_spent() { 0 } else { SLICE };
        self.slice_used = 0;
    }

    /// The queue to wait in before more framing is parsed. A short plain response never waits.
    pub(crate) fn queue_for_framing(&self) -> Option<DecodeQueue> {
        if self.slice_used < FREE_FRAMING { None } else { self.queue_after_slice() }
    }

    /// The queue to wait in before a step of decompression.
    pub(crate) fn queue_for_step(&self, has_large_window: bool) -> Option<DecodeQueue> {
        if has_large_window && self.serving != Some(DecodeQueue::Heavy) {
            return Some(DecodeQueue::Heavy);
        }
        self.queue_after_slice()
    }

    /// Counts a head or a chunk that had `bytes` of framing.
    pub(crate) fn charge_framing(&mut self, bytes: usize) {
        self.charge(PIECE + bytes as u64);
    }

    pub(super) fn begin_step(&self) -> Instant {
        (self.stopwatch)()
    }

    /// Counts a step of decompression. Its time shows work that yields nothing, and its output stands
    /// for the recipient's work.
    pub(super) fn charge_step(&mut self, began: Instant, output: usize) {
        let time = (self.stopwatch)().saturating_duration_since(began);
        self.longest_step = self.longest_step.max(time);
        let nanoseconds = time.as_nanos().min(BUDGET.into()) as u64;
        self.charge(PIECE + nanoseconds.max(output as u64));
    }

    fn charge(&mut self, work: u64) {
        self.slice_used += work;
        self.left = self.left.saturating_sub(work);
    }

    fn queue_after_slice(&self) -> Option<DecodeQueue> {
        match self.slice_size {
            0 => Some(DecodeQueue::Light),
            size => (self.slice_used >= size).then_some(DecodeQueue::Heavy),
        }
    }
}

/// A millisecond, a megabyte of output or 8,000 chunks, whichever comes first.
const BUDGET: u64 = 1024 * 1024;
const SLICE: u64 = BUDGET / 4;
/// What a call of the recipient costs, however little it is given.
const PIECE: u64 = 128;
/// A head and a dozen chunks.
const FREE_FRAMING: u64 = 4096;
