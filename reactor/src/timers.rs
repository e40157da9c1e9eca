//! One timer for each small integer key.

use std::collections::BTreeSet;
use std::time::Instant;

/// A timer for each key, such as a socket's or a stream's index in a slab. Memory grows with the
/// largest key, so keys must be small and reused. It reads no clock.
///
/// A timer only ever moves earlier, so pushing a deadline back, as every read and write does, costs
/// one comparison. In return it may fire early: its owner checks what is due, and sets it again.
#[derive(Debug, Default)]
pub struct Timers {
    by_time: BTreeSet<(Instant, usize)>,
    by_key: Vec<Option<Instant>>,
}

impl Timers {
    /// Makes `key` fire no later than `time`.
    #[inline]
    pub fn fire_by(&mut self, key: usize, time: Instant) {
        if !matches!(self.by_key.get(key), Some(Some(armed)) if *armed <= time) {
            self.rearm(key, time);
        }
    }

    /// Disarms the timer of `key`, if it is armed.
    pub fn cancel(&mut self, key: usize) {
        if let Some(armed) = self.by_key.get_mut(key).and_then(Option::take) {
            self.by_time.remove(&(armed, key));
        }
    }

    /// When the earliest timer is due.
    pub fn next_timeout(&self) -> Option<Instant> {
        self.by_time.first().map(|&(time, _)| time)
    }

    /// Disarms and returns the earliest key that is due.
    pub fn pop_due(&mut self, now: Instant) -> Option<usize> {
        let &(_, key) = self.by_time.first().filter(|&&(time, _)| time <= now)?;
        self.cancel(key);
        Some(key)
    }

    fn rearm(&mut self, key: usize, time: Instant) {
        self.cancel(key);
        self.by_key.resize(self.by_key.len().max(key + 1), None);
        self.by_key[key] = Some(time);
        self.by_time.insert((time, key));
    }
}

/// The earliest of the times that are set.
pub(crate) fn earliest<const N: usize>(times: [Option<Instant>; N]) -> Option<Instant> {
    times.into_iter().flatten().min()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn timers_agree_with_a_naive_model() {
        let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
        let seed = setting("MOORLINE_SEED", 1);
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut timers, mut model) = (Timers::default(), [None::<Instant>; 24]);
        let (mut now, mut fired) = (Instant::now(), 0);

        for step in 0..20_000 * setting("MOORLINE_EFFORT", 1) {
            let (key, span) =
                (random.usize(..model.len()), Duration::from_millis(random.u64(..50)));
            match random.u8(..8) {
                0..4 => {
                    timers.fire_by(key, now + span);
                    model[key] = Some(model[key].map_or(now + span, |at| at.min(now + span)));
                }
                4 => {
                    timers.cancel(key);
                    model[key] = None;
                }
                5 => now += span / 4,
                _ => {
                    let armed = (0..model.len()).filter_map(|key| Some((model[key]?, key)));
                    let due = armed.min().filter(|&(at, _)| at <= now).map(|(_, key)| key);
                    assert_eq!(timers.pop_due(now), due, "seed {seed}, step {step}");
                    if let Some(key) = due {
                        model[key] = None;
                        fired += 1;
                    }
                }
            }
            let armed = model.iter().flatten();
            assert_eq!(
                timers.next_timeout(),
                armed.clone().min().copied(),
                "seed {seed}, step {step}"
            );
            assert_eq!(timers.by_time.len(), armed.count(), "seed {seed}, step {step}");
        }
        assert!(fired > 1_000);
    }
}
