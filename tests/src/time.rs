//! Real time, for the tests in which its passing is the point.

use std::thread;
use std::time::Duration;

use moorline::{Client, ErrorKind};

use crate::{Fetch, holding_for_ever, ms, process};

/// A timeout that a test waits out.
pub const SHORT: Duration = ms(150);
/// A timeout that a test waits out, and within which a request must first get somewhere.
pub const ROOMY: Duration = ms(700);

/// Lets a timeout, an age or a cache's time run out, where no event shows that it has.
pub fn outlast(limit: Duration) {
    thread::sleep(limit);
}

/// Is slow on purpose: as a caller or its code, to pace traffic, or to vary a race.
/// A server has [`Peer::delay`](crate::Peer::delay) for that.
pub fn dawdle(time: Duration) {
    thread::sleep(time);
}

/// Returns once the only reactor of `client` has fired a timer that is set now for `time`, and so
/// every timer that was due before it.
#[track_caller]
pub fn wait_for_timer(client: &Client, time: Duration) {
    let server = holding_for_ever();
    let witness = client.get(server.url("/held")).read_timeout(Duration::MAX).timeout(time);
    assert_eq!(witness.fail().kind(), ErrorKind::Timeout);
}

/// Fails if a thread is spinning. Processor time, unlike elapsed time, does not grow with load.
#[track_caller]
pub fn assert_no_busy_loop() {
    let before = process::cpu_time();
    thread::sleep(ms(150));
    let used = process::cpu_time() - before;
    assert!(used < ms(25), "{used:?} of processor time went by with nothing to do");
}
