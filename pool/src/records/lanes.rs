//! The record of a lane, and the table of them. Routes that are in no lane share the first record.

use std::cmp::Reverse;
use std::ops::{Index, IndexMut};

use slab::Slab;

use super::memories::Memories;
use crate::heap::Heap;
use crate::{Counters, LaneId, LaneSettings};

#[derive(Debug, Default)]
pub(crate) struct Lane {
    pub(crate) settings: LaneSettings,
    /// The first record keeps none, as the pool's own are reported for it.
    pub(crate) counters: Counters,
    /// How many waiters are in its routes' queues, and how many sit out a backoff.
    pub(crate) pending: usize,
    pub(crate) parked: usize,
    /// The key of each of its routes, by the route's place.
    pub(super) routes: Slab<usize>,
    /// Places by their routes' number of waiters that may be displaced, most first. A heap of keys
    /// would be as large as the table of all routes.
    pub(super) longest: Heap<Reverse<usize>>,
    pub(super) memories: Memories,
}

impl Lane {
    pub(crate) fn route_at(&self, place: usize) -> Option<usize> {
        self.routes.get(place).copied()
    }

    /// Every place is below this.
    pub(crate) fn place_bound(&self) -> usize {
        self.routes.capacity()
    }

    pub(crate) fn longest_route(&self) -> Option<usize> {
        self.longest.peek().map(|(_, place)| self.routes[place])
    }
}

/// A route's part in its lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Membership {
    pub(crate) id: Option<LaneId>,
    pub(super) place: usize,
    /// A copy, so that a lease need not look the lane up.
    pub(crate) settings: LaneSettings,
}

/// The slots that are set aside for one of a lane's routes, or for all such routes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reserve {
    pub(crate) size: usize,
    /// How many of its slots the route did not have when the reserve was last settled.
    pub(crate) owed: usize,
}

/// The records are boxed, so that the table is small again after a crowd of lanes.
#[derive(Debug)]
pub(crate) struct Lanes(Slab<Box<Lane>>);

impl Lanes {
    pub(crate) fn add(&mut self) -> LaneId {
        LaneId(self.0.insert(Box::default()))
    }

    pub(crate) fn remove(&mut self, id: LaneId) {
        self.0.remove(id.0);
    }
}

impl Default for Lanes {
    fn default() -> Self {
        let mut lanes = Self(Slab::new());
        lanes.add();
        lanes
    }
}

impl Index<Option<LaneId>> for Lanes {
    type Output = Lane;

    #[inline]
    fn index(&self, id: Option<LaneId>) -> &Lane {
        &self.0[id.map_or(0, |id| id.0)]
    }
}

impl IndexMut<Option<LaneId>> for Lanes {
    #[inline]
    fn index_mut(&mut self, id: Option<LaneId>) -> &mut Lane {
        &mut self.0[id.map_or(0, |id| id.0)]
    }
}
