//! For how long, and for how many more requests, a connection is kept.

use std::time::Duration;

use moorline_http1::{KeepAlive, NoReuse};
use moorline_pool::CloseReason;

/// The terms on which a response lets its connection be kept.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) idle_life: Duration,
    pub(super) max_uses: Option<u64>,
}

/// Joins what the server has `offered` with what the user's strategy has `chosen`.
pub(super) fn terms(
    offered: KeepAlive,
    chosen: Option<Duration>,
    idle_timeout: Duration,
) -> Result<Terms, CloseReason> {
    match chosen.unwrap_or_else(|| idle_life(offered, idle_timeout)) {
        Duration::ZERO => Err(CloseReason::ClientDeclined),
        idle_life => Ok(Terms { idle_life, max_uses: offered.max }),
    }
}

/// The idle life that the server's terms allow.
///
/// It ends before the server's own timeout, so that no request crosses the server's close.
pub(super) fn idle_life(terms: KeepAlive, idle_timeout: Duration) -> Duration {
    let safe = |timeout: Duration| timeout - (timeout / 4).min(LARGEST_MARGIN);
    terms.timeout.map_or(idle_timeout, |timeout| safe(timeout).min(idle_timeout))
}

/// How many more requests a connection may serve, after a response that said `max`.
///
/// Some servers count `max` down, and others repeat their total in every response. The first value
/// is read as a total and later ones as what is left, which is within the cap either way.
pub(super) fn uses_left(before: Option<u32>, max: Option<u64>) -> Option<u32> {
    let max = max.map(|max| u32::try_from(max).unwrap_or(u32::MAX));
    match (before, max) {
        (Some(before), max) => Some(before.saturating_sub(1).min(max.unwrap_or(u32::MAX))),
        (None, max) => max.map(|max| max.saturating_sub(1)),
    }
}

pub(super) fn close_reason(verdict: NoReuse) -> CloseReason {
    match verdict {
        NoReuse::ConnectionClose | NoReuse::Http10 => CloseReason::ServerDeclined,
        NoReuse::KeepAliveSpent => CloseReason::UseLimit,
        NoReuse::BodyUntilClose | NoReuse::AmbiguousFraming | NoReuse::LeftHttp => {
            CloseReason::Unreusable
        }
    }
}

const LARGEST_MARGIN: Duration = Duration::from_secs(1);
