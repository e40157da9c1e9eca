//! Which lookup gets a thread next. It is pure.
//!
//! Nothing can interrupt a lookup, so names that hang use threads up. The first threads go to names
//! in their order of arrival. The rest are kept for names that come after the trouble began, and
//! are handed out one by one, so that a burst of bad names cannot take them all.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

#[derive(Debug, Default)]
pub(super) struct Lane {
    /// The names that wait for a thread, by order of arrival.
    backlog: BTreeMap<u64, String>,
    arrivals: u64,
    /// The lookups that have a thread, in the order in which they began.
    running: Vec<Running>,
}

#[derive(Debug)]
struct Running {
    host: String,
    since: Instant,
    /// How many names had arrived when the lookup began.
    arrivals: u64,
}

impl Lane {
    /// Returns the name's place.
    pub(super) fn push(&mut self, host: String) -> u64 {
        self.arrivals += 1;
        self.backlog.insert(self.arrivals, host);
        self.arrivals
    }

    /// Returns false if the lookup has begun.
    pub(super) fn withdraw(&mut self, place: u64) -> bool {
        self.backlog.remove(&place).is_some()
    }

    pub(super) fn finish(&mut self, host: &str) {
        self.running.retain(|running| running.host != host);
    }

    /// The next name that is to be looked up now.
    pub(super) fn poll_start(&mut self, now: Instant) -> Option<String> {
        let (_, host) = if self.running.len() < FIRST_THREADS {
            self.backlog.pop_first()?
        } else {
            self.next_timeout().filter(|&time| time <= now)?;
            self.backlog.pop_last()?
        };
        self.running.push(Running { host: host.clone(), since: now, arrivals: self.arrivals });
        Some(host)
    }

    /// When the newest name may have one of the threads that are kept back.
    pub(super) fn next_timeout(&self) -> Option<Instant> {
        let (latest, (&newest, _)) = (self.running.last()?, self.backlog.last_key_value()?);
        let is_eligible = newest > latest.arrivals && self.running.len() < MOST_THREADS;
        is_eligible.then(|| latest.since + HUNG_AFTER)
    }

    pub(super) fn running(&self) -> usize {
        self.running.len()
    }

    pub(super) fn waiting(&self) -> usize {
        self.backlog.len()
    }
}

const FIRST_THREADS: usize = 32;
/// At one for each `HUNG_AFTER`, the threads last the 10 s after which `getaddrinfo` gives up by default.
const MOST_THREADS: usize = 128;
const HUNG_AFTER: Duration = Duration::from_millis(100);

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    #[test]
    fn a_burst_that_hangs_leaves_threads_for_later_names() {
        let (mut lane, mut now) = (Lane::default(), Instant::now());
        (0..1000).for_each(|number| _ = lane.push(format!("bad{number}")));
        for _ in 0..200 {
            now += HUNG_AFTER;
            while lane.poll_start(now).is_some() {}
            ["a", "b"].into_iter().for_each(|good| _ = lane.push(good.to_owned()));
            now += HUNG_AFTER;
            let started = iter::from_fn(|| lane.poll_start(now).inspect(|host| lane.finish(host)));
            assert_eq!(Vec::from_iter(started), ["b", "a"]);
        }
        assert_eq!((lane.running(), lane.next_timeout()), (FIRST_THREADS, None));
    }

    #[test]
    fn threads_are_bounded() {
        let (mut lane, start) = (Lane::default(), Instant::now());
        for number in 0..1000 {
            lane.push(format!("bad{number}"));
            lane.poll_start(start + number * HUNG_AFTER);
        }
        assert_eq!(lane.running(), MOST_THREADS);
    }
}
