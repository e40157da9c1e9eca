//! A lane, as its requests and routes know it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use moorline_pool::LaneId;

use super::Config;

/// It lasts as long as a handle, a request or a route of the pool has it.
pub(crate) struct Lane {
    pub(crate) name: Arc<str>,
    pub(crate) id: LaneId,
    /// It began as a copy of the client's.
    pub(crate) config: Config,
    pub(crate) keeper: Weak<dyn LaneKeeper>,
}

/// Whoever has records of a lane.
pub(crate) trait LaneKeeper: Send + Sync {
    fn forget_lane(&self, name: &str, id: LaneId);
}

impl Drop for Lane {
    fn drop(&mut self) {
        if let Some(keeper) = self.keeper.upgrade() {
            keeper.forget_lane(&self.name, self.id);
        }
    }
}

/// No two lanes of a client have one id at a time.
impl PartialEq for Lane {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Lane {}

/// Some tables know a route only by its hash, and a later lane with this id must not inherit their entries.
impl Hash for Lane {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// The name, quoted and escaped, so that it cannot forge a log line.
impl fmt::Debug for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// Writes ` in lane "name"`, or nothing.
pub(crate) struct InLane<'a>(pub(crate) Option<&'a Lane>);

impl fmt::Display for InLane<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |lane| write!(f, " in lane {lane:?}"))
    }
}
