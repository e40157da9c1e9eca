//! The record of a route, and the table of them.

use std::borrow::Borrow;
use std::collections::{BTreeSet, VecDeque};
use std::hash::Hash;
use std::ops::{Index, IndexMut};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use slab::Slab;

use super::memories::{Memories, Memory};
use super::{Claim, Dialing};
use crate::list::List;
use crate::signs::{Doubt, Load, Reach, Rhythm};
use crate::{Action, Bottleneck, Counters, Limits, RouteSettings, Types};

#[derive(Debug)]
pub(crate) struct Route<T: Types> {
    pub(crate) name: T::Route,
    pub(crate) settings: RouteSettings,
    pub(crate) counters: Counters,

    // Connections, oldest first. `Connections` keeps these.
    pub(crate) connecting: List,
    pub(crate) leased: List,
    pub(crate) idle: List,
    pub(crate) untagged_idle_by_owner: Vec<List>,
    /// Untagged too, but their replacements have been called for, so they are leased last.
    pub(crate) replaced_idle: List,
    pub(crate) idle_by_tag: HashMap<T::Tag, List>,
    /// Idle connections that are about to be retired.
    pub(crate) expiring: usize,
    /// Idle connections that count towards `min_idle`: untagged, and not expiring.
    pub(crate) spare: usize,

    // Waiters, in the order of service. `Waiters` keeps these.
    pub(crate) replays: List,
    /// The first waiters after `replays`, one for each dial that no replay needs.
    pub(crate) covered: List,
    pub(crate) uncovered: List,
    pub(crate) waiters_by_tag: HashMap<T::Tag, List>,
    pub(crate) warm_ups: List,
    /// The count and key of each warm-up, so that a large one does not hold up a small one.
    pub(crate) warm_ups_by_count: BTreeSet<(usize, usize)>,

    /// Dials due for busy connections that are near their time to live.
    pub(crate) replacements: usize,
    /// The idle life of the last release. A connection that has served nothing gets the same.
    pub(crate) idle_life: Option<Duration>,
    /// Why the last dial failed, until one succeeds.
    pub(crate) dial_error: Option<T::Error>,
    /// How many of the first waiters, and of the first warm-ups, are yet to be told that error.
    pub(crate) doomed: usize,
    pub(crate) doomed_warm_ups: usize,

    pub(crate) reach: Reach,
    pub(crate) rhythm: Rhythm,
    pub(crate) load: Load,
    pub(crate) doubt: Option<Doubt>,

    // What the pool's other tables have on file for it.
    pub(crate) claim: Option<Claim>,
    pub(crate) dialing: Option<Dialing>,
    pub(crate) next_review: Option<Instant>,
}

impl<T: Types> Route<T> {
    fn new(name: T::Route, counters: Counters, memory: Memory, now: Instant) -> Self {
        Self {
            name,
            settings: RouteSettings::default(),
            counters,
            connecting: List::default(),
            leased: List::default(),
            idle: List::default(),
            untagged_idle_by_owner: Vec::new(),
            replaced_idle: List::default(),
            idle_by_tag: HashMap::default(),
            expiring: 0,
            spare: 0,
            replays: List::default(),
            covered: List::default(),
            uncovered: List::default(),
            waiters_by_tag: HashMap::default(),
            warm_ups: List::default(),
            warm_ups_by_count: BTreeSet::new(),
            replacements: 0,
            idle_life: None,
            dial_error: None,
            doomed: 0,
            doomed_warm_ups: 0,
            reach: memory.reach.recalled(now),
            rhythm: memory.rhythm,
            load: Load::default(),
            doubt: None,
            claim: None,
            dialing: None,
            next_review: None,
        }
    }

    pub(crate) fn open(&self) -> usize {
        self.leased.len() + self.idle.len()
    }

    /// What counts against the limits.
    pub(crate) fn held(&self) -> usize {
        self.open() + self.connecting.len()
    }

    pub(crate) fn limit(&self, limits: &Limits) -> usize {
        self.settings.max.unwrap_or(limits.max_per_route)
    }

    pub(crate) fn bottleneck(&self, limits: &Limits) -> Bottleneck {
        self.settings.max.map_or(Bottleneck::Route(limits.max_per_route), Bottleneck::OwnLimit)
    }

    /// Waiters for a lease, so not warm-ups.
    pub(crate) fn waiting(&self) -> usize {
        self.replays.len() + self.covered.len() + self.uncovered.len()
    }

    pub(crate) fn first_waiter(&self) -> Option<usize> {
        self.replays.front().or(self.first_ordinary_waiter())
    }

    /// The first waiter that will take a connection that is not new.
    pub(crate) fn first_ordinary_waiter(&self) -> Option<usize> {
        self.covered.front().or(self.uncovered.front())
    }

    /// The waiter that came last, of those that will take a connection that is not new.
    pub(crate) fn newest_ordinary_waiter(&self) -> Option<usize> {
        self.uncovered.back().or(self.covered.back())
    }

    /// The waiters that a failed dial leaves without hope. An open connection is none for a replay,
    /// which takes only a new one.
    pub(crate) fn hopeless(&self) -> usize {
        if self.open() == 0 { self.waiting() } else { self.replays.len() }
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.held() + self.waiting() + self.warm_ups.len() + self.replacements == 0
            && self.next_review.is_none()
            && self.settings == RouteSettings::default()
    }
}

#[derive(Debug)]
pub(crate) struct Routes<T: Types> {
    records: Slab<Route<T>>,
    keys: HashMap<T::Route, usize>,
    /// The counters of the routes deleted last. A route whose server closes every connection is
    /// deleted after each request, and is the very one whose counters the user needs.
    history: VecDeque<(T::Route, Counters)>,
    memories: Memories,
}

impl<T: Types> Routes<T> {
    pub(crate) fn find(&self, name: &T::Route) -> Option<usize> {
        self.keys.get(name).copied()
    }

    #[inline]
    pub(crate) fn find_or_add<Name>(&mut self, name: &Name, now: Instant) -> usize
    where
        Name: Clone + Eq + Hash + Into<T::Route>,
        T::Route: Borrow<Name>,
    {
        self.keys.get(name).copied().unwrap_or_else(|| self.add(name.clone().into(), now))
    }

    #[cold]
    fn add(&mut self, name: T::Route, now: Instant) -> usize {
        let remembered = self.history.iter().rposition(|(old, _)| *old == name);
        let (name, counters) = remembered
            .and_then(|index| self.history.remove(index))
            .unwrap_or_else(|| (name, Counters::default()));
        let memory = self.memories.take(&name);
        let key = self.records.insert(Route::new(name.clone(), counters, memory, now));
        self.keys.insert(name, key);
        key
    }

    pub(crate) fn delete(&mut self, key: usize, actions: &mut Vec<Action<T>>) {
        let route = self.records.remove(key);
        self.keys.remove(&route.name);
        self.memories.store(&route.name, Memory { reach: route.reach, rhythm: route.rhythm });
        actions.extend(route.dial_error.map(Action::DropError));
        if self.history.len() == HISTORY {
            actions.extend(self.history.pop_front().map(|(name, _)| Action::DropRoute(name)));
        }
        self.history.push_back((route.name, route.counters));
    }

    pub(crate) fn get(&self, key: usize) -> Option<&Route<T>> {
        self.records.get(key)
    }

    pub(crate) fn history(&self) -> impl Iterator<Item = &(T::Route, Counters)> {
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
            memories: Memories::default(),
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

/// How many deleted routes keep their counters. The list is searched when a route is added.
const HISTORY: usize = 64;
