//! The end of a dial's time.

use std::time::{Duration, Instant};

/// When a dial is out of time.
///
/// A dial takes several steps, and each waits for us to take it. If the process was stopped or a
/// reactor blocked, the peer has had no chance at the later ones, so that time is given back.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    end: Option<Instant>,
    /// The most that can be given back. It is zero once any was, so that no peer can draw it out.
    allowance: Duration,
}

impl Deadline {
    /// The deadline of a dial that begins at `now`.
    pub fn new(now: Instant, timeout: Duration) -> Self {
        Self { end: now.checked_add(timeout), allowance: timeout }
    }

    /// The time, unless it is too far off to name.
    pub fn end(&self) -> Option<Instant> {
        self.end
    }

    /// Whether the time is up.
    pub fn has_passed(&self, now: Instant) -> bool {
        self.end.is_some_and(|end| end <= now)
    }

    /// The next step is ours. If we come to it after the deadline, the dial gets as much more time
    /// as we are late. Returns whether it did.
    pub fn allow_for_delay(&mut self, now: Instant) -> bool {
        let late = self.end.map_or(Duration::ZERO, |end| now.saturating_duration_since(end));
        let extra = late.min(self.allowance);
        if extra.is_zero() {
            return false;
        }
        self.end = now.checked_add(extra);
        self.allowance = Duration::ZERO;
        true
    }

    /// The middle of the time that is left.
    pub fn halfway(&self, now: Instant) -> Option<Instant> {
        self.end.map(|end| now + end.saturating_duration_since(now) / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lateness_is_given_back_once_and_up_to_the_timeout() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        for (now, end) in [(1, 2), (3, 4), (9, 11)] {
            let mut deadline = Deadline::new(start, 2 * second);
            deadline.allow_for_delay(start + now * second);
            assert_eq!(deadline.end(), Some(start + end * second));
        }
        let mut deadline = Deadline::new(start, second);
        assert!(deadline.allow_for_delay(start + 2 * second));
        assert!(!deadline.allow_for_delay(start + 4 * second));
    }
}
