//! How long things may take. `None` is never, which is what `Duration::MAX` comes to.

use std::time::{Duration, Instant};

use crate::config::{COLLECTED_TIMEOUT, Config, Options};
use crate::message::{Error, ErrorKind};

/// The end of the whole request, over all its replays and redirects.
pub(crate) fn of_request(options: &Options, collected: bool, now: Instant) -> Option<Instant> {
    let by_default = (collected && options.deadline.is_none()).then_some(COLLECTED_TIMEOUT);
    let timeout = options.timeout.or(by_default);
    earliest(timeout.and_then(|timeout| now.checked_add(timeout)), options.deadline)
}

/// The error for a request that has passed `deadline`.
pub(crate) fn overdue(options: &Options, deadline: Option<Instant>) -> Error {
    if deadline == options.deadline {
        return Error::new(ErrorKind::Timeout, "the deadline passed").with_setting("deadline");
    }
    let timeout = options.timeout.unwrap_or(COLLECTED_TIMEOUT);
    Error::new(ErrorKind::Timeout, format!("timed out after {timeout:?}")).with_setting("timeout")
}

/// Whether to wait for the rest of a response that nobody wants, to keep its connection.
///
/// A peer that has been silent for several drain windows is unlikely to finish within the next, and
/// the path to it may be dead. Beside so long a wait a handshake costs little.
pub(crate) fn is_worth_draining(config: &Config, remaining: Option<u64>, silent: Duration) -> bool {
    remaining.is_none_or(|remaining| remaining <= config.drain_limit)
        && silent < config.drain_timeout.saturating_mul(SILENT_WINDOWS)
}

/// Shortens `ttl` by up to a fifth, for a `chance` from 0 to 1, so that connections that were opened
/// together are not replaced together.
pub(crate) fn jittered(ttl: Duration, chance: f64) -> Duration {
    if ttl == Duration::MAX { ttl } else { ttl - (ttl / 5).mul_f64(chance) }
}

pub(crate) fn earliest(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        _ => one.or(other),
    }
}

const SILENT_WINDOWS: u32 = 4;
