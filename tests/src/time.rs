//! Real time, for the tests in which its passing is the point.

use std::thread;
use std::time::Duration;

use crate::{ms, process};

/// A timeout that a test waits out.
pub const SHORT: Duration = ms(150);
/// A timeout that a test waits out, and within which a request must first get somewhere.
pub const ROOMY: Duration = ms(700);

/// Fails if a thread is spinning. Processor time, unlike elapsed time, does not grow with load.
#[track_caller]
pub fn assert_no_busy_loop() {
    let before = process::cpu_time();
    thread::sleep(ms(150));
    let used = process::cpu_time() - before;
    assert!(used < ms(25), "{used:?} of processor time went by with nothing to do");
}
