//! One service at several addresses, and the troubles that it can be given.

use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ValueEnum)]
pub(crate) enum Trouble {
    None,
    /// One answer in a hundred, at random, takes a hundred times as long.
    SlowAnswers,
    /// The sick address answers 503 at once.
    FailingAddress,
    /// The sick address takes thirty times as long.
    SlowAddress,
    /// Every address answers 503 at once.
    Outage,
}

pub(crate) struct Replicas {
    trouble: Trouble,
    random: Rng,
    /// How many requests each address has had.
    pub(super) requests: [u64; Self::COUNT],
}

impl Replicas {
    pub(crate) const COUNT: usize = 3;
    /// The address that a trouble of one address strikes.
    pub(crate) const SICK: usize = 0;
    /// Every contestant is told this name's addresses, so none looks it up.
    pub(crate) const HOST: &str = "replicas.test";

    pub(super) fn new() -> Self {
        Self { trouble: Trouble::None, random: Rng::with_seed(0), requests: [0; Self::COUNT] }
    }

    pub(super) fn set_trouble(&mut self, trouble: Trouble, seed: u64) {
        self.trouble = trouble;
        self.random.seed(seed);
    }

    /// Counts a request, and returns how long its answer takes, or `None` for a 503 at once.
    pub(super) fn handle_request(&mut self, replica: usize) -> Option<Duration> {
        self.requests[replica] += 1;
        match self.trouble {
            Trouble::SlowAnswers if self.random.u8(..100) == 0 => Some(USUAL_TIME * 100),
            Trouble::SlowAddress if replica == Self::SICK => Some(USUAL_TIME * 30),
            Trouble::FailingAddress if replica == Self::SICK => None,
            Trouble::Outage => None,
            _ => Some(USUAL_TIME),
        }
    }
}

const USUAL_TIME: Duration = Duration::from_millis(2);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_trouble_strikes_the_share_of_requests_that_it_should() {
        for (trouble, percent) in [
            (Trouble::None, 0),
            (Trouble::SlowAnswers, 1),
            (Trouble::FailingAddress, 33),
            (Trouble::SlowAddress, 33),
            (Trouble::Outage, 100),
        ] {
            let mut replicas = Replicas::new();
            replicas.set_trouble(trouble, 1);
            let answers = (0..30_000).map(|n| replicas.handle_request(n % Replicas::COUNT));
            let struck = answers.filter(|&time| time != Some(USUAL_TIME)).count();
            assert_eq!((struck + 150) / 300, percent);
            assert_eq!(replicas.requests, [10_000; 3]);
        }
    }
}
