//! What a route's server has shown on earlier connections, for the next dial to start from.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::time::Duration;

use parking_lot::Mutex;

use super::Verdict;
use crate::policy::route::Route;

/// Only the routes that have something unusual to be remembered are here.
#[derive(Default)]
pub(crate) struct Lessons {
    /// By hash, so that no TLS config is kept alive. A wrong lesson costs time, and never a request.
    by_route: Mutex<HashMap<u64, Lesson>>,
    hasher: RandomState,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Lesson {
    /// The last one, if the server asks for a certificate.
    pub(crate) verdict: Option<Verdict>,
    /// The server has reset a stream with `HTTP_1_1_REQUIRED`.
    pub(crate) requires_http1: bool,
    /// How many streams it allows, if that is fewer than a new connection assumes.
    pub(crate) stream_limit: Option<u32>,
    /// The least time between keep-alive PINGs, if it has objected to more.
    pub(crate) ping_interval: Option<Duration>,
    /// The origin's address that a proxy has reached, after it failed to reach another.
    pub(crate) detour: Option<SocketAddr>,
}

impl Lessons {
    pub(crate) fn of(&self, route: &Route) -> Lesson {
        let key = self.hasher.hash_one(route);
        self.by_route.lock().get(&key).copied().unwrap_or_default()
    }

    pub(crate) fn note(&self, route: &Route, learn: impl FnOnce(&mut Lesson)) {
        let key = self.hasher.hash_one(route);
        let mut by_route = self.by_route.lock();
        let mut lesson = by_route.remove(&key).unwrap_or_default();
        learn(&mut lesson);
        if lesson != Lesson::default() {
            if by_route.len() >= MOST_ROUTES {
                by_route.clear();
            }
            by_route.insert(key, lesson);
        }
    }

    /// What servers have said of one certificate tells nothing of the next.
    pub(crate) fn forget_verdicts(&self) {
        self.by_route.lock().retain(|_, lesson| {
            lesson.verdict = None;
            *lesson != Lesson::default()
        });
    }
}

/// To forget them costs each route one more wait, or one more resend.
const MOST_ROUTES: usize = 16_384;
