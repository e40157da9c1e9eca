//! The length of a backoff, and which errors may pass.

use std::time::{Duration, SystemTime};

use http::StatusCode;

use super::ms;
use crate::config::Retry;
use crate::message::{Error, ErrorKind, Fields};
use crate::policy::retry::{backoff, is_worthwhile, retry_after};

#[test]
fn the_backoff_doubles_up_to_the_longest_and_jitter_takes_up_to_half() {
    let retry = Retry::times(9).backoff(ms(100), ms(500));
    let waits = |chance| {
        [0, 1, 2, 3, u32::MAX].map(|earlier| backoff(&retry, earlier, Duration::ZERO, chance))
    };
    assert_eq!(waits(0.0), [100, 200, 400, 500, 500].map(|time| Some(ms(time))));
    assert_eq!(waits(1.0), [50, 100, 200, 250, 250].map(|time| Some(ms(time))));
}

#[test]
fn jitter_only_lengthens_the_wait_that_a_server_asks_for() {
    let wait = |asked_for, chance| backoff(&Retry::times(1), 0, ms(asked_for), chance);
    assert_eq!([wait(1000, 0.0), wait(1000, 1.0)], [Some(ms(1000)), Some(ms(1100))]);
    assert_eq!([wait(60_000, 0.0), wait(60_001, 0.0)], [Some(ms(60_000)), None]);
}

#[test]
fn a_date_with_no_date_field_beside_it_counts_from_our_own_clock() {
    let dates = [
        "Thu, 01 Jan 1970 00:01:40 GMT",
        "Thursday, 01-Jan-70 00:01:40 GMT",
        "Thu Jan  1 00:01:40 1970",
    ];
    for date in dates {
        let bytes = format!("Retry-After{date}").into_bytes();
        let fields = Fields { bytes: &bytes, spans: &[(0..11, 11..bytes.len())] };
        assert_eq!(retry_after(fields, || SystemTime::UNIX_EPOCH + ms(70_000)), ms(30_000));
    }
}

#[test]
fn a_proxy_or_a_reset_is_retried_unless_it_would_say_the_same_again() {
    let refusal = |status| Error::new(ErrorKind::Proxy, "").with_status(status);
    let reset = |code| Error::new(ErrorKind::Reset, "").with_http2_code(Some(code));
    let cases = [
        (refusal(StatusCode::BAD_GATEWAY), true),
        (refusal(StatusCode::FORBIDDEN), false),
        (Error::new(ErrorKind::ProxyAuth, ""), false),
        (Error::new(ErrorKind::Protocol, ""), false),
        (reset(0x2), true),
        (reset(0xd), false),
    ];
    for (error, is_retried) in cases {
        assert_eq!(is_worthwhile(&Retry::times(1), Err(&error)).unwrap(), is_retried, "{error:?}");
    }
}
