use std::time::Duration;

use crate::policy::pace::{Lateness, Pace};

/// One caller, on a simulated clock, whose copies always find a connection.
struct Caller {
    pace: Pace,
    random: fastrand::Rng,
    latencies: Vec<Duration>,
    copies: usize,
}

impl Caller {
    fn new() -> Self {
        let random = fastrand::Rng::with_seed(7);
        Self { pace: Pace::default(), random, latencies: Vec::new(), copies: 0 }
    }

    /// Sends `count` requests to a server that takes what `millis` makes of a number from 0 to 1.
    fn send(&mut self, count: usize, millis: impl Fn(f64) -> f64) -> &mut Self {
        (self.latencies, self.copies) = (Vec::new(), 0);
        for _ in 0..count {
            let mut answer = || Duration::from_secs_f64(millis(self.random.f64()) / 1000.0);
            let (original, copy) = (answer(), answer());
            let position = self.pace.handle_request();
            let looks = (0..).map(|look| self.pace.first_look() + MILLI * look);
            let hedged_at = looks
                .take_while(|&waited| waited < original)
                .find(|&waited| self.pace.judge(position, waited) != Lateness::Tolerable);
            let latency = hedged_at.map_or(original, |at| original.min(at + copy));
            if hedged_at.is_some() {
                self.pace.handle_copy(position);
                self.copies += 1;
            }
            self.pace.handle_answer(position, latency);
            self.latencies.push(latency);
        }
        self.latencies.sort();
        self
    }

    fn permille(&self, rank: usize) -> Duration {
        self.latencies[self.latencies.len() * rank / 1000]
    }
}

/// 2 ms and a long tail of jitter, which one answer in a hundred takes to over 6 ms.
fn jittery(chance: f64) -> f64 {
    2.0 - (1.0 - chance).ln()
}

#[test]
fn nearly_every_slow_answer_is_hedged_in_spite_of_jitter() {
    let mut caller = Caller::new();
    caller.send(20_000, |chance| if chance < 0.01 { 200.0 } else { jittery(chance) });
    assert!(caller.permille(999) < MILLI * 20, "{:?}", caller.permille(999));
    assert!(caller.copies <= 1000, "{}", caller.copies);
}

#[test]
fn a_steady_route_has_no_copies() {
    assert_eq!(Caller::new().send(5000, |chance| 20.0 + chance).copies, 0);
}

#[test]
fn no_route_has_more_copies_than_its_allowance() {
    let shapes: [fn(f64) -> f64; 3] =
        [jittery, |chance| if chance < 0.08 { 200.0 } else { 2.0 }, |chance| 1.0 / (chance + 1e-3)];
    for millis in shapes {
        let copies = Caller::new().send(2000, millis).copies;
        assert!((1..=93).contains(&copies), "{copies}");
    }
}

#[test]
fn four_slow_answers_in_a_hundred_are_still_hedged() {
    let mut caller = Caller::new();
    caller.send(20_000, |chance| if chance < 0.04 { 200.0 } else { 2.0 });
    assert!(caller.permille(990) < MILLI * 50, "{:?}", caller.permille(990));
}

#[test]
fn the_delay_follows_the_route_up_and_down() {
    let mut caller = Caller::new();
    caller.send(1000, |_| 2.0).send(40, |_| 50.0);
    assert!(caller.pace.first_look() > MILLI * 50);
    caller.send(1000, |_| 50.0).send(256, |_| 2.0);
    assert!(caller.pace.first_look() < MILLI * 3);
}

#[test]
fn a_route_that_stops_answering_in_time_raises_its_delay() {
    let mut caller = Caller::new();
    caller.send(1000, |_| 2.0);
    (0..40).for_each(|_| caller.pace.handle_no_answer(MILLI * 100));
    assert!(caller.pace.first_look() > MILLI * 100);
}

#[test]
fn early_cancels_do_not_lower_the_delay() {
    let mut caller = Caller::new();
    caller.send(1000, |_| 50.0);
    (0..1000).for_each(|_| caller.pace.handle_no_answer(MILLI));
    assert!(caller.pace.first_look() > MILLI * 50);
}

const MILLI: Duration = Duration::from_millis(1);
