//! How a thread with driven reactors blocks: it turns them all.
//!
//! What it waits for may depend on any of them, as when one client uploads what another downloads.

use std::os::fd::AsFd;
use std::rc::Rc;
use std::task::Waker;
use std::time::{Duration, Instant};

use moorline_reactor::sleep_on;

use super::{Caller, DrivenReactor, residents};
use crate::sync::time_left;

/// Turns until `poll` returns true, `end` has passed, or no reactor is left running. There is a turn
/// even if `end` has passed already, so that a loop of short waits gets on.
pub(super) fn turn_until_ready(end: Option<Instant>, poll: &mut dyn FnMut(&Waker) -> bool) {
    while let Some(reactor) = residents::find(DrivenReactor::is_running) {
        let wakes = reactor.alarm.wakes();
        if poll(reactor.alarm.waker()) {
            return;
        }
        let is_woken = || reactor.alarm.wakes() != wakes;
        // There is a turn between any two polls, so that a future which wakes itself starves no IO.
        while reactor.is_running() {
            reactor.turn_with_neighbours(time_left(end), &is_woken);
            if time_left(end) == Some(Duration::ZERO) {
                return;
            }
            if is_woken() {
                break;
            }
        }
    }
}

impl DrivenReactor {
    /// Turns until the engine has stopped, or for `limit`.
    pub(in crate::engine) fn turn_for(&self, limit: Duration) {
        let start = Instant::now();
        while self.is_running() && start.elapsed() < limit {
            self.turn_with_neighbours(Some(limit.saturating_sub(start.elapsed())), &|| false);
        }
    }

    fn turn_with_neighbours(&self, timeout: Option<Duration>, is_woken: &dyn Fn() -> bool) {
        match residents::several() {
            Some(reactors) => turn_together(&reactors, timeout, is_woken),
            None => self.turn_unless(timeout, Caller::Blocking(is_woken)),
        }
    }
}

/// Sleeps until one of `reactors` has work, and then turns each once.
pub(super) fn turn_together(
    reactors: &[Rc<DrivenReactor>],
    timeout: Option<Duration>,
    is_woken: &dyn Fn() -> bool,
) {
    let limit = reactors.iter().filter_map(|it| it.prepare_to_sleep()).chain(timeout).min();
    if limit != Some(Duration::ZERO) && !is_woken() {
        spin_then_sleep(reactors, limit);
    }
    for reactor in reactors {
        reactor.end_sleep();
    }
    for reactor in reactors {
        // An earlier one's callback may have dropped this one's driver.
        if reactor.is_running() {
            reactor.turn_unless(Some(Duration::ZERO), Caller::Loop);
        }
    }
}

fn spin_then_sleep(reactors: &[Rc<DrivenReactor>], limit: Option<Duration>) {
    let sleep = |timeout| sleep_on(reactors.iter().map(|it| it.as_fd()), timeout);
    let spin = reactors.iter().map(|it| it.busy_poll).max().unwrap_or_default();
    let (spin, start) = (spin.min(limit.unwrap_or(spin)), Instant::now());
    while start.elapsed() < spin {
        if sleep(Some(Duration::ZERO)) {
            return;
        }
    }
    sleep(limit.map(|limit| limit.saturating_sub(start.elapsed())));
}
