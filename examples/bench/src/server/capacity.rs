//! A fixed number of workers behind a queue, which is what gives a real server its capacity.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Requests a second.
pub(crate) const CAPACITY: usize = WORKERS * 1000 / SERVICE_TIME.as_millis() as usize;

/// Requests are served in order of arrival. One that has been started is always finished.
pub(super) struct Workers<Request> {
    /// When each busy worker will have finished, soonest first.
    busy: VecDeque<Instant>,
    queue: VecDeque<(Request, Instant)>,
}

impl<Request> Workers<Request> {
    pub(super) fn new() -> Self {
        Self { busy: VecDeque::new(), queue: VecDeque::new() }
    }

    pub(super) fn enqueue(&mut self, request: Request, now: Instant) {
        self.queue.push_back((request, now));
    }

    /// Gives a free worker the next request that is still wanted. Returns when its answer is due.
    pub(super) fn start_next(
        &mut self,
        now: Instant,
        is_wanted: impl Fn(&Request) -> bool,
    ) -> Option<(Instant, Request)> {
        let is_full = self.busy.len() == WORKERS;
        if is_full && self.busy[0] > now {
            return None;
        }
        while !is_wanted(&self.queue.front()?.0) {
            self.queue.pop_front();
        }
        let (request, arrival) = self.queue.pop_front()?;
        // The work counts from when it could have begun, so that waking late costs no capacity.
        let start = if is_full { self.busy.pop_front()?.max(arrival) } else { arrival };
        self.busy.push_back(start + SERVICE_TIME);
        Some((start + SERVICE_TIME, request))
    }
}

const WORKERS: usize = 50;
const SERVICE_TIME: Duration = Duration::from_millis(50);

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    #[test]
    fn a_second_serves_the_capacity_and_spends_none_on_clients_that_left() {
        let (mut workers, start) = (Workers::new(), Instant::now());
        (0..10 * CAPACITY).for_each(|request| workers.enqueue(request, start));
        let mut started = Vec::new();
        // Each wake-up is up to 6 ms late.
        for now in (0..1000).step_by(7).map(|millis| start + Duration::from_millis(millis)) {
            started.extend(iter::from_fn(|| workers.start_next(now, |request| request % 2 == 0)));
        }
        assert_eq!(started.len(), CAPACITY);
        assert_eq!(started.last(), Some(&(start + Duration::from_secs(1), 2 * (CAPACITY - 1))));
    }
}
