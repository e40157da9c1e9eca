use std::time::Duration;

use moorline_http1::KeepAlive;

use crate::policy::tests::ms;
use crate::wire::http1::keep_alive::{idle_life, uses_left};

#[test]
fn idle_life_is_the_servers_less_a_margin_and_never_over_ours() {
    for (theirs, expected) in [
        (None, 20_000),
        (Some(Duration::ZERO), 0),
        (Some(ms(1000)), 750),
        (Some(ms(4000)), 3000),
        (Some(ms(15_000)), 14_000),
        (Some(ms(20_000)), 19_000),
        (Some(Duration::MAX), 20_000),
    ] {
        assert_eq!(idle_life(KeepAlive { timeout: theirs, max: None }, ms(20_000)), ms(expected));
    }
}

/// How many requests a connection serves, up to 100, if its responses say these in turn.
fn served(maxes: impl IntoIterator<Item = Option<u64>>) -> usize {
    let mut left = None;
    let is_kept = |max: &_| {
        left = uses_left(left, *max);
        left != Some(0)
    };
    1 + maxes.into_iter().take(99).take_while(is_kept).count()
}

#[test]
fn a_cap_holds_whether_it_is_repeated_counted_down_or_said_once() {
    assert_eq!(served([Some(3); 9]), 3);
    assert_eq!(served([3, 2, 1, 0].map(Some)), 3);
    assert_eq!(served([Some(3), None, None, None, None]), 3);
}

#[test]
fn a_cap_can_fall_and_cannot_rise() {
    assert_eq!(served([50, 1, 50, 50].map(Some)), 3);
    assert_eq!(served([2, 50, 50, 50].map(Some)), 2);
}

#[test]
fn the_extremes_are_one_request_and_no_end() {
    assert_eq!([served([Some(0); 9]), served([Some(1); 9])], [1, 1]);
    assert_eq!([served([None; 200]), served([Some(u64::MAX); 200])], [100, 100]);
}
