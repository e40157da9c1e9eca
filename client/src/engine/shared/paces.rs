//! The pace of each route that has had a request with `Hedge::adaptive`.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::mem;
use std::sync::Arc;

use crate::policy::pace::Pace;
use crate::policy::route::Route;
use crate::sync::Mutex;

/// It is apart from the pool, which forgets a route whenever its last connection closes.
#[derive(Default)]
pub(in crate::engine) struct Paces {
    generations: Mutex<Generations>,
    hasher: RandomState,
}

/// By hash, so that no TLS config is kept alive. When `newer` is full it becomes `older`, so a route
/// in use is never forgotten.
#[derive(Default)]
struct Generations {
    newer: HashMap<u64, Arc<Mutex<Pace>>>,
    older: HashMap<u64, Arc<Mutex<Pace>>>,
}

impl Paces {
    pub(in crate::engine) fn of(&self, route: &Route) -> Arc<Mutex<Pace>> {
        let key = self.hasher.hash_one(route);
        let Generations { newer, older } = &mut *self.generations.lock();
        if let Some(pace) = newer.get(&key) {
            return pace.clone();
        }
        let pace = older.remove(&key).unwrap_or_default();
        if newer.len() == ROUTES_PER_GENERATION {
            *older = mem::take(newer);
        }
        newer.insert(key, pace.clone());
        pace
    }
}

/// A pace takes up to a kilobyte.
const ROUTES_PER_GENERATION: usize = 2048;
