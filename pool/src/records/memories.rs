//! What the pool remembers of a route that has emptied.
//!
//! A dead route is empty most of the time, and so is a healthy one in a crowded pool. Without a
//! memory the pool could not tell the two apart when they come back.

use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::budget::Budget;
use crate::Capacity;
use crate::signs::{Reach, Rhythm, Surge};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Memory {
    pub(super) reach: Reach,
    pub(super) rhythm: Rhythm,
    /// A busy route is empty for a moment when its server retires its only connection.
    pub(super) surge: Surge,
    pub(super) capacity: Option<Capacity>,
    pub(super) budget: Budget,
}

/// Keyed by the hash of a route's name, since a name may keep much else alive, such as a TLS
/// config. A memory is only a hint, so a collision does no harm.
#[derive(Debug, Default)]
pub(super) struct Memories {
    recent: HashMap<u64, Memory>,
    /// The generation before. It is dropped whole when `recent` is full.
    older: HashMap<u64, Memory>,
    hasher: RandomState,
}

impl Memories {
    pub(super) fn store(&mut self, name: &impl Hash, memory: Memory) {
        if self.recent.len() == GENERATION {
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
        }
        self.recent.insert(self.hasher.hash_one(name), memory);
    }

    pub(super) fn take(&mut self, name: &impl Hash) -> Memory {
        let hash = self.hasher.hash_one(name);
        self.recent.remove(&hash).or_else(|| self.older.remove(&hash)).unwrap_or_default()
    }
}

/// At least this many routes are remembered. It just fills a table of 2^14 buckets, of under 5 MiB.
const GENERATION: usize = 14_336;
