//! How long to wait for a server's verdict on our certificate, or on our lack of one.
//!
//! In TLS 1.3 the client's handshake ends before the server has seen its certificate (RFC 8446
//! 4.4.2.4). A refusal comes as an alert, and consent as a session ticket or as nothing at all. The
//! wait costs a round trip or more, so it is skipped on a route that has consented before.

use std::time::Duration;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Accepted,
    Refused,
}

/// How long silence must last to count as consent, after a handshake that took `handshake`.
pub(super) fn wait(last: Option<Verdict>, handshake: Duration) -> Duration {
    match last {
        Some(Verdict::Accepted) => Duration::ZERO,
        Some(Verdict::Refused) => LONGEST_WAIT,
        None => (2 * handshake).clamp(SHORTEST_WAIT, LONGEST_WAIT),
    }
}

/// Time for a busy server nearby to check a certificate.
const SHORTEST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
