//! The record of a route, and the table of them.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::hash::Hash;
use std::net::SocketAddr;
use std::ops::{Index, IndexMut};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use slab::Slab;

use super::Addresses;
use super::budget::Budget;
use super::holdings::Holdings;
use super::lanes::{Lane, Lanes, Membership, Reserve};
use super::memories::Memory;
use super::queue::Queue;
use crate::signs::{Load, Reach, Rhythm, Surge, Suspicion};
use crate::{Action, Bottleneck, Capacity, Counters, Limits, RouteSettings, Types};

#[derive(Debug)]
pub(crate) struct Route<T: Types> {
    pub(crate) name: T::Route,
    pub(crate) settings: RouteSettings,
    pub(crate) lane: Membership,
    pub(crate) reserve: Reserve,
    pub(crate) counters: Counters,
    pub(crate) holdings: Holdings<T>,
    pub(crate) queue: Queue<T>,
    /// Dials that are due in place of connections that were in use, and have ended or soon will.
    pub(crate) replacements: usize,
    /// How many of its waiters sit out a backoff.
    pub(crate) parked: usize,
    pub(crate) budget: Budget,

    // What the pool has learnt of the route.
    /// What the next connection is expected to carry.
    pub(crate) capacity: Capacity,
    /// Over how many shared connections a sustained load is spread.
    pub(crate) width: usize,
    /// The idle life of the last release. A connection that has served nothing gets the same.
    pub(crate) idle_life: Option<Duration>,
    /// Where the last dial ended up.
    pub(crate) peer: Option<SocketAddr>,
    /// How the last dial failed, until one succeeds.
    pub(crate) failure: Option<DialFailure<T::Error>>,
    pub(crate) reach: Reach,
    pub(crate) rhythm: Rhythm,
    pub(crate) load: Load,
    pub(crate) surge: Surge,
    pub(crate) suspicion: Option<Suspicion>,
    /// When a connection was last withheld.
    pub(crate) last_withheld: Option<Instant>,
}

#[derive(Debug)]
pub(crate) struct DialFailure<E> {
    pub(crate) error: E,
    /// How many of the first waiters are yet to be told the error.
    pub(crate) doomed: usize,
    /// How many of the first warm-ups are yet to be told it.
    pub(crate) doomed_warm_ups: usize,
}

impl<T: Types> Route<T> {
    fn new(past: Past<T>, lane: Membership, memory: Memory, now: Instant) -> Self {
        let Past { name, counters, addresses } = past;
        Self {
            capacity: memory.capacity.unwrap_or_else(|| T::expected_capacity(&name)),
            name,
            settings: RouteSettings::default(),
            lane,
            reserve: Reserve::default(),
            counters,
            holdings: Holdings { addresses, ..Holdings::default() },
            queue: Queue::default(),
            replacements: 0,
            parked: 0,
            budget: memory.budget,
            width: 1,
            idle_life: None,
            peer: None,
            failure: None,
            reach: memory.reach.recalled(now),
            rhythm: memory.rhythm,
            load: Load::default(),
            surge: memory.surge,
            suspicion: None,
            last_withheld: None,
        }
    }

    #[inline]
    pub(crate) fn handle_demand(&mut self, now: Instant) {
        self.rhythm.handle_demand(now);
        if self.width > 1 {
            self.surge.handle_demand(self.holdings.leases().len(), now);
        }
    }

    /// Whether the host has several addresses.
    #[inline]
    pub(crate) fn is_steered(&self) -> bool {
        self.holdings.addresses.is_some()
    }

    pub(crate) fn addresses(&self) -> Option<&Addresses> {
        self.holdings.addresses.as_deref()
    }

    #[inline]
    pub(crate) fn wants_scout(&self) -> bool {
        self.addresses().is_some_and(|addresses| addresses.wanted.is_some())
    }

    /// How many requests have a lease, wait for one, or back off.
    pub(crate) fn under_way(&self) -> usize {
        self.holdings.leases().len() + self.queue.waiting() + self.parked
    }

    /// What counts against the limits.
    pub(crate) fn slots(&self) -> usize {
        self.holdings.slots()
    }

    pub(crate) fn limit(&self, limits: &Limits) -> usize {
        self.settings.max.or(self.lane.settings.max_per_route).unwrap_or(limits.max_per_route)
    }

    /// Whether the route's own limit leaves it a free slot.
    pub(crate) fn has_room(&self, limits: &Limits) -> bool {
        self.slots() < self.limit(limits)
    }

    pub(crate) fn bottleneck(&self, limits: &Limits) -> Bottleneck {
        self.settings.max.map_or(Bottleneck::Route(self.limit(limits)), Bottleneck::OwnLimit)
    }

    pub(crate) fn dial_error(&self) -> Option<T::Error> {
        self.failure.as_ref().map(|failure| failure.error.clone())
    }

    /// The waiters that a failed dial leaves without hope. An open connection is none for a replay,
    /// which takes only a new one.
    pub(crate) fn hopeless(&self) -> usize {
        if self.holdings.usable() == 0 { self.queue.waiting() } else { self.queue.replays().len() }
    }

    /// How many dials it takes to serve the waiters.
    pub(crate) fn dials_wanted(&self, limits: &Limits) -> usize {
        let waiting = self.queue.waiting();
        let wanted = match self.capacity {
            Capacity::Single => waiting,
            Capacity::Unknown | Capacity::Shared(0) => 1,
            Capacity::Shared(each) => {
                let servable = waiting.min(self.leases_left(limits));
                servable.div_ceil(each as usize).max(self.queue.parties())
            }
        };
        wanted.min(waiting)
    }

    /// How many waiters the dials in flight are expected to serve.
    pub(crate) fn cover(&self, limits: &Limits) -> usize {
        let dials = self.holdings.dials().len();
        let each = match self.capacity {
            Capacity::Single => return dials,
            Capacity::Shared(each) => each as usize,
            Capacity::Unknown => usize::MAX,
        };
        dials.saturating_mul(each).min(self.leases_left(limits)).max(dials)
    }

    /// How many further leases the limits would allow, if no other route had any.
    fn leases_left(&self, limits: &Limits) -> usize {
        self.limit(limits).min(limits.max_total).saturating_sub(self.holdings.leases().len())
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.slots() + self.queue.len() + self.replacements + self.parked == 0
            && (self.settings == RouteSettings::default() || self.lane.settings.has_ended)
    }
}

/// What is kept of a route that was deleted lately.
#[derive(Debug)]
pub(crate) struct Past<T: Types> {
    pub(crate) name: T::Route,
    pub(crate) counters: Counters,
    pub(crate) addresses: Option<Box<Addresses>>,
}

#[derive(Debug)]
pub(crate) struct Routes<T: Types> {
    records: Slab<Route<T>>,
    keys: HashMap<T::Route, usize>,
    /// The routes deleted last. A route whose server closes every connection is deleted after each
    /// request, and is the very one whose counters the user needs.
    history: VecDeque<Past<T>>,
    pub(crate) lanes: Lanes,
}

impl<T: Types> Routes<T> {
    pub(crate) fn find(&self, name: &T::Route) -> Option<usize> {
        self.keys.get(name).copied()
    }

    pub(crate) fn find_or_add<Name>(&mut self, name: &Name, now: Instant) -> usize
    where
        Name: Clone + Eq + Hash + Into<T::Route>,
        T::Route: Borrow<Name>,
    {
        self.keys.get(name).copied().unwrap_or_else(|| self.add(name.clone().into(), now))
    }

    #[cold]
    fn add(&mut self, name: T::Route, now: Instant) -> usize {
        let remembered = self.history.iter().rposition(|past| past.name == name);
        let past = remembered
            .and_then(|index| self.history.remove(index))
            .unwrap_or_else(|| Past { name, counters: Counters::default(), addresses: None });
        let (name, id) = (past.name.clone(), T::lane_of(&past.name));
        let lane = &mut self.lanes[id];
        let place = lane.routes.insert(self.records.vacant_key());
        let membership = Membership { id, place, settings: lane.settings };
        let key = self.records.insert(Route::new(past, membership, lane.memories.take(&name), now));
        self.keys.insert(name, key);
        key
    }

    pub(crate) fn delete(&mut self, key: usize, actions: &mut Vec<Action<T>>) {
        let route = self.records.remove(key);
        self.keys.remove(&route.name);
        let Route { reach, rhythm, surge, capacity, budget, .. } = route;
        let lane = &mut self.lanes[route.lane.id];
        lane.routes.remove(route.lane.place);
        lane.memories
            .store(&route.name, Memory { reach, rhythm, surge, budget, capacity: Some(capacity) });
        actions.extend(route.failure.map(|failure| Action::DropError(failure.error)));
        if self.history.len() == HISTORY {
            actions.extend(self.history.pop_front().map(|past| Action::DropRoute(past.name)));
        }
        let addresses = route.holdings.addresses;
        self.history.push_back(Past { name: route.name, counters: route.counters, addresses });
    }

    pub(crate) fn get(&self, key: usize) -> Option<&Route<T>> {
        self.records.get(key)
    }

    #[inline]
    pub(crate) fn lane_of(&self, key: usize) -> &Lane {
        &self.lanes[self.records[key].lane.id]
    }

    #[inline]
    pub(super) fn lane_of_mut(&mut self, key: usize) -> &mut Lane {
        &mut self.lanes[self.records[key].lane.id]
    }

    /// The length of the route's queue has changed.
    pub(super) fn rank(&mut self, key: usize) {
        let Route { lane, queue, .. } = &self.records[key];
        let length = queue.ordinary().len();
        self.lanes[lane.id].longest.set(lane.place, (length > 0).then_some(Reverse(length)));
    }

    pub(crate) fn history(&self) -> impl Iterator<Item = &Past<T>> {
        self.history.iter()
    }

    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    /// Every key is below this.
    pub(crate) fn key_bound(&self) -> usize {
        self.records.capacity()
    }
}

impl<T: Types> Default for Routes<T> {
    fn default() -> Self {
        Self {
            records: Slab::new(),
            keys: HashMap::default(),
            history: VecDeque::new(),
            lanes: Lanes::default(),
        }
    }
}

impl<T: Types> Index<usize> for Routes<T> {
    type Output = Route<T>;

    fn index(&self, key: usize) -> &Route<T> {
        &self.records[key]
    }
}

impl<T: Types> IndexMut<usize> for Routes<T> {
    fn index_mut(&mut self, key: usize) -> &mut Route<T> {
        &mut self.records[key]
    }
}

/// How many deleted routes keep their counters and addresses. The list is searched when a route is added.
const HISTORY: usize = 64;
