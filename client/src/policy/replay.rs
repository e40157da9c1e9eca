//! What becomes of a request whose connection died under it.

use http::Method;
use moorline_pool::Entry;

use crate::config::Replay;
use crate::message::{Delivery, Message};

/// What is known of the attempt that failed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attempt {
    /// How far this attempt got, whatever earlier ones did.
    pub(crate) delivery: Delivery,
    pub(crate) reused: bool,
    pub(crate) was_replayed: bool,
}

impl Attempt {
    /// Whether it looks like a connection that died while it was idle. If a new one dies, the
    /// server is at fault, and trying again would be a loop.
    pub(crate) fn met_stale_connection(self) -> bool {
        self.reused && self.delivery < Delivery::ResponseBegun
    }
}

/// How the request goes back to the pool, or `None` if it fails.
pub(crate) fn retry(message: &Message, policy: Replay, attempt: Attempt) -> Option<Entry> {
    if !attempt.met_stale_connection() || !message.body.can_be_sent_again() {
        return None;
    }
    let may_repeat = match policy {
        Replay::Idempotent => message.method.is_idempotent(),
        Replay::Always => true,
        Replay::Never => false,
    };
    match attempt.delivery {
        Delivery::NotSent => Some(Entry::Again),
        _ => (may_repeat && !attempt.was_replayed).then_some(Entry::Replay),
    }
}

/// Whether `Replay::Always` would have saved a request that [`retry`] has failed.
pub(crate) fn policy_is_to_blame(message: &Message, attempt: Attempt) -> bool {
    retry(message, Replay::Always, attempt).is_some()
}

/// Whether a request that has left whole may go again because its answer says so, as a 307 does.
pub(crate) fn may_repeat_on_request(method: &Method, policy: Replay) -> bool {
    policy != Replay::Never || method.is_idempotent()
}
