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
    let may_repeat = match policy {
        Replay::Idempotent => message.method.is_idempotent(),
        Replay::Always => true,
        Replay::Never => false,
    };
    attempt.delivery == Delivery::NotSent || (may_repeat && history.replays == 0)
}

/// Whether a request that has left whole may go again because its answer says so, as a 307 does.
pub(crate) fn may_repeat_on_request(method: &Method, policy: Replay) -> bool {
    policy != Replay::Never || method.is_idempotent()
}
