//! How long to wait for a server's verdict on our certificate, or on our lack of one.
//!
//! In TLS 1.3 the client's handshake ends before the server has seen its certificate (RFC 8446
//! 4.4.2.4). A refusal comes as an alert, and consent as a session ticket or as nothing at all. The
//! wait costs a round trip or more, so it is skipped on a route that has consented before.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use parking_lot::Mutex;

use crate::policy::route::Route;

/// The last verdict of each route whose server asks for a certificate.
#[derive(Default)]
pub(crate) struct Verdicts {
    /// By hash, so that no TLS config is kept alive. A collision only changes a wait.
    by_route: Mutex<HashMap<u64, Verdict>>,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
pub(crate) enum Verdict {
    Accepted,
    Refused,
}

impl Verdicts {
    /// How long silence must last to count as consent, after a handshake that took `handshake`.
    pub(super) fn wait(&self, route: &Route, handshake: Duration) -> Duration {
        let key = self.hasher.hash_one(route);
        match self.by_route.lock().get(&key) {
            Some(Verdict::Accepted) => Duration::ZERO,
            Some(Verdict::Refused) => LONGEST_WAIT,
            None => (2 * handshake).clamp(SHORTEST_WAIT, LONGEST_WAIT),
        }
    }

    pub(crate) fn note(&self, route: &Route, verdict: Verdict) {
        let key = self.hasher.hash_one(route);
        let mut by_route = self.by_route.lock();
        if by_route.len() >= MOST_ROUTES && !by_route.contains_key(&key) {
            by_route.clear();
        }
        by_route.insert(key, verdict);
    }
}

/// Time for a busy server nearby to check a certificate.
const SHORTEST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// To forget them costs each route one more wait.
const MOST_ROUTES: usize = 16_384;
