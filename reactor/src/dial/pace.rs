//! When a race may try one more address. It is pure.

use std::time::{Duration, Instant};

use super::Deadline;

#[derive(Debug)]
pub(super) struct Pace {
    /// Until then, the latest connect has the race to itself.
    connect_lead: Instant,
    /// Until then, the latest opening has the race to itself.
    opening_lead: Instant,
    /// Every address is begun by then, so that the last has half of the dial's time.
    last_start: Option<Instant>,
    /// How long the host's openings have lately taken.
    usual_opening: Duration,
}

impl Pace {
    pub(super) fn new(deadline: &Deadline, usual_opening: Duration, now: Instant) -> Self {
        let last_start = deadline.halfway(now);
        // An opening that took longer than a dial may was held up by us, and says nothing.
        let usual_opening =
            if deadline.has_passed(now + usual_opening) { Duration::ZERO } else { usual_opening };
        Self { connect_lead: now, opening_lead: now, last_start, usual_opening }
    }

    pub(super) fn next_connect(&self) -> Instant {
        self.connect_lead.max(self.opening_lead)
    }

    pub(super) fn next_opening(&self) -> Instant {
        self.opening_lead
    }

    /// The deadline has moved, so the addresses that are left share the new time.
    pub(super) fn fit(&mut self, deadline: &Deadline, now: Instant) {
        self.last_start = deadline.halfway(now);
    }

    /// `behind` addresses are still to have their turn.
    pub(super) fn handle_connect_began(&mut self, behind: usize, now: Instant) {
        self.connect_lead = now + ATTEMPT_DELAY.min(self.share(behind, now));
    }

    /// `ahead` earlier openings are still going on. Each doubles the lead: a handshake costs the
    /// server work, and several slow ones point to a slow host and not to a bad address.
    pub(super) fn handle_opening_began(&mut self, ahead: usize, behind: usize, now: Instant) {
        let lead = ATTEMPT_DELAY * (1 << ahead.min(MOST_DOUBLINGS));
        // The host may have recovered, so even its usual time does not reach past `last_start`.
        let usual = (self.usual_opening + self.usual_opening / 2).min(self.share(1, now));
        self.opening_lead = now + lead.min(self.share(behind, now)).max(usual);
        self.connect_lead = now;
    }

    pub(super) fn allow_connect_at(&mut self, time: Instant) {
        self.connect_lead = time;
    }

    pub(super) fn handle_opening_failed(&mut self, now: Instant) {
        self.connect_lead = now;
        self.opening_lead = now;
    }

    /// The time until `last_start`, divided among the addresses that are `behind`.
    fn share(&self, behind: usize, now: Instant) -> Duration {
        let Some(last_start) = self.last_start else { return Duration::MAX };
        last_start.saturating_duration_since(now) / u32::try_from(behind.max(1)).unwrap_or(u32::MAX)
    }
}

/// RFC 8305 5.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
/// The longest lead is thus 16 s.
const MOST_DOUBLINGS: usize = 6;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_addresses_is_begun_in_the_first_half_of_the_time() {
        for (addresses, timeout, last) in [(2, 10_000, 250), (2, 200, 100), (1000, 200, 100)] {
            let start = Instant::now();
            let mut pace = Pace::new(&Deadline::new(start, ms(timeout)), Duration::ZERO, start);
            for behind in (1..addresses).rev() {
                pace.handle_connect_began(behind, pace.next_connect());
            }
            assert_eq!(pace.next_connect() - start, ms(last), "{addresses} in {timeout} ms");
        }
    }

    #[test]
    fn an_openings_lead_doubles_with_each_and_covers_the_usual_time() {
        let lead = |usual, ahead| {
            let now = Instant::now();
            let mut pace = Pace::new(&Deadline::new(now, ms(10_000)), ms(usual), now);
            pace.handle_opening_began(ahead, 1, now);
            pace.next_connect() - now
        };
        assert_eq!([lead(10, 0), lead(10, 2), lead(2000, 0)], [250, 1000, 3000].map(ms));
        assert_eq!(lead(20_000, 0), ms(250));
    }

    #[test]
    fn one_slow_opening_does_not_keep_later_dials_from_their_other_addresses() {
        for usual in [4_000, 7_000, 9_999] {
            let now = Instant::now();
            let mut pace = Pace::new(&Deadline::new(now, ms(10_000)), ms(usual), now);
            pace.handle_opening_began(0, 1, now);
            assert_eq!(pace.next_connect() - now, ms(5_000), "after an opening of {usual} ms");
        }
    }

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }
}
