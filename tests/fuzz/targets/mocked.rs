//! A client whose answers come from the fuzzer, for the targets that need all of it.

use std::cell::RefCell;
use std::time::Duration;

use moorline::testing::Mock;
use moorline::{Client, Driver, Retry};

pub(crate) const BASE_URL: &str = "https://api.example.com/v2/";

/// Runs `test` with a client that outlives it, since a new one costs a thread.
pub(crate) fn with_client(test: impl FnOnce(&Client, &mut Driver, &Mock)) {
    thread_local!(static KEPT: RefCell<Option<(Client, Driver, Mock, u32)>> = const { RefCell::new(None) });
    KEPT.with_borrow_mut(|kept| {
        let (client, driver, mock, runs) = kept.get_or_insert_with(launch);
        test(client, driver, mock);
        *runs += 1;
        if *runs == RUNS_PER_CLIENT {
            *kept = None;
        }
    });
}

fn launch() -> (Client, Driver, Mock, u32) {
    let mock = Mock::new();
    let at_once = Duration::ZERO;
    let (client, driver) = Client::builder()
        .mock(&mock)
        .base_url(BASE_URL)
        .retry(Retry::times(1).backoff(at_once, at_once).max_retry_after(at_once))
        .max_redirects(2)
        .max_body_size(4 << 20)
        .timeout(Duration::MAX)
        .build_driven()
        .expect("the settings are valid");
    (client, driver, mock, 0)
}

/// A mock keeps every request.
const RUNS_PER_CLIENT: u32 = 50;
