//! How long a route's answers should take, so that a slow address can be told from a slow endpoint.
//!
//! Each endpoint's baseline leans towards its quicker answers, since those are what a healthy
//! address can do. Endpoints that share a bucket look like one whose answers vary, which
//! [`Health`](super::Health) allows for.

use std::time::Duration;

/// In seconds. Zero is a bucket that has had no answer.
#[derive(Debug)]
pub(crate) struct Baselines([f32; BUCKETS]);

/// How an answer's time compares with its endpoint's baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Speed {
    Quick,
    Middling,
    Slow,
}

impl Baselines {
    /// `None` is an endpoint that has had no answer.
    pub(crate) fn speed(&self, endpoint: u64, time: Duration) -> Option<Speed> {
        let (baseline, time) = (self.0[bucket(endpoint)], time.as_secs_f32());
        if baseline == 0.0 {
            None
        } else if time > (baseline * SLOW_FACTOR).max(baseline + NOISE) {
            Some(Speed::Slow)
        } else if time > (baseline * QUICK_FACTOR).max(baseline + NOISE / 2.0) {
            Some(Speed::Middling)
        } else {
            Some(Speed::Quick)
        }
    }

    /// Whether no endpoint has had an answer.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.iter().all(|&baseline| baseline == 0.0)
    }

    pub(crate) fn handle_answer(&mut self, endpoint: u64, time: Duration) {
        let speed = self.speed(endpoint, time);
        let (baseline, time) = (&mut self.0[bucket(endpoint)], time.as_secs_f32().max(SHORTEST));
        *baseline = match speed {
            None => time,
            // If the whole service has become slow, this makes that the new normal.
            Some(Speed::Slow) => *baseline * CREEP,
            // The baseline may have been learnt from the slow address.
            Some(_) if time * SLOW_FACTOR < *baseline => (time * *baseline).sqrt(),
            Some(_) => *baseline + (time - *baseline) / 8.0,
        };
    }
}

impl Default for Baselines {
    fn default() -> Self {
        Self([0.0; BUCKETS])
    }
}

fn bucket(endpoint: u64) -> usize {
    (endpoint % BUCKETS as u64) as usize
}

const BUCKETS: usize = 128;
/// Replicas on unequal machines, or in different zones, are within this of each other.
const SLOW_FACTOR: f32 = 5.0;
const QUICK_FACTOR: f32 = 2.0;
/// In seconds. A smaller difference is as likely to be the scheduler's doing as the server's.
const NOISE: f32 = 0.002;
const CREEP: f32 = 1.02;
/// In seconds. A baseline of zero could never grow.
const SHORTEST: f32 = 1e-5;
