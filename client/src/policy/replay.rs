//! What becomes of a request whose connection died under it.

use http::Method;

use super::history::History;
use crate::config::Replay;
use crate::message::{Delivery, Message};

/// What is known of one attempt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attempt {
    /// How far this attempt got, whatever earlier ones did.
    pub(crate) delivery: Delivery,
    /// The connection came from the pool, and not straight from its dial.
    pub(crate) reused: bool,
    pub(crate) disowned: Option<Disowned>,
}

/// How HTTP/2 has shown that a request never ran, so that any method may go again (RFC 9113 8.7).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disowned {
    /// A server that takes requests is replacing the connection, and this one came too late.
    Turnover,
    /// The server would not take it, or the connection ended before it was written.
    Refused,
    Http1Required,
}

impl Attempt {
    /// Whether it looks like a connection that died while it was idle. If a new one dies, the
    /// server is at fault, and trying again would be a loop.
    pub(crate) fn met_stale_connection(self) -> bool {
        self.reused && self.delivery < Delivery::ResponseBegun
    }
}

/// Whether a request whose connection was lost in `attempt` may go to another.
pub(super) fn may_go_again(
    message: &Message,
    history: &History,
    policy: Replay,
    attempt: Attempt,
) -> bool {
    if !attempt.met_stale_connection() || !message.body.can_be_sent_again() {
        return false;
    }
    let may_repeat = is_safe_to_repeat(&message.method, policy);
    attempt.delivery == Delivery::NotSent || (may_repeat && history.replays == 0)
}

/// Whether a request that the server may have acted on may be sent again.
pub(crate) fn is_safe_to_repeat(method: &Method, policy: Replay) -> bool {
    match policy {
        Replay::Idempotent => method.is_idempotent(),
        Replay::Always => true,
        Replay::Never => false,
    }
}

/// Whether a request that the server has disowned may go again. The counts span connections.
pub(super) fn may_go_again_disowned(
    message: &Message,
    history: &History,
    disowned: Disowned,
) -> bool {
    let has_budget = match disowned {
        Disowned::Turnover => history.turnovers < MOST_TURNOVERS,
        Disowned::Refused | Disowned::Http1Required => history.refusals < MOST_REFUSALS,
    };
    has_budget && message.body.can_be_sent_again()
}

/// Whether a request that has left whole may go again because its answer says so, as a 307 does.
pub(crate) fn may_repeat_on_request(method: &Method, policy: Replay) -> bool {
    policy != Replay::Never || method.is_idempotent()
}

const MOST_REFUSALS: u8 = 8;
/// Each turnover has served others. A server that takes ten requests on a connection leaves most of
/// a burst behind many times.
const MOST_TURNOVERS: u8 = 128;
