use std::time::{Duration, Instant};

use super::{config, ms};
use crate::config::{Options, Proxy};
use crate::policy::deadlines::{is_worth_draining, jittered, of_request, overdue};

#[test]
fn only_a_collected_response_has_a_limit_by_default() {
    let now = Instant::now();
    assert_eq!(of_request(&Options::default(), true, now), Some(now + ms(300_000)));
    assert_eq!(of_request(&Options::default(), false, now), None);
}

#[test]
fn the_earlier_of_timeout_and_deadline_counts_and_is_blamed() {
    let (now, hour) = (Instant::now(), ms(3_600_000));
    for (timeout, deadline, end, blamed) in [
        (Some(ms(5)), None, ms(5), "timeout"),
        (Some(ms(5)), Some(ms(9)), ms(5), "timeout"),
        (Some(ms(9)), Some(ms(5)), ms(5), "deadline"),
        (Some(Duration::MAX), Some(ms(5)), ms(5), "deadline"),
        // The default limit gives way to either.
        (Some(hour), None, hour, "timeout"),
        (None, Some(hour), hour, "deadline"),
    ] {
        let options =
            Options { timeout, deadline: deadline.map(|it| now + it), ..Options::default() };
        for collected in [true, false] {
            assert_eq!(of_request(&options, collected, now), Some(now + end));
        }
        assert_eq!(overdue(&options, Some(now + end)).setting(), Some(blamed));
    }
}

#[test]
fn the_longest_duration_is_never() {
    let options = Options { timeout: Some(Duration::MAX), ..Options::default() };
    assert_eq!(of_request(&options, true, Instant::now()), None);
    assert_eq!(jittered(Duration::MAX, 1.0), Duration::MAX);
}

#[test]
fn draining_is_tried_for_a_short_rest_from_a_live_peer() {
    let mut config = config(Proxy::none());
    for (remaining, silent, expected) in
        [(None, 0, true), (Some(1000), 399, true), (Some(1001), 0, false), (Some(1), 400, false)]
    {
        assert_eq!(is_worth_draining(&config, remaining, ms(silent)), expected);
    }
    config.drain_timeout = Duration::ZERO;
    assert!(!is_worth_draining(&config, Some(1), Duration::ZERO));
    config.drain_timeout = Duration::MAX;
    assert!(is_worth_draining(&config, Some(1), ms(u64::MAX)));
}

#[test]
fn jitter_takes_off_at_most_a_fifth() {
    assert_eq!(
        [0.0, 0.5, 1.0].map(|chance| jittered(ms(10_000), chance)),
        [10_000, 9000, 8000].map(ms)
    );
    assert!(jittered(Duration::MAX - ms(1), 1.0) > Duration::MAX / 2);
}
