//! The records of waiters, each in its route's line and with its timer set.

use std::cmp::Reverse;
use std::ops::Index;
use std::time::Instant;

use slab::Slab;

use super::routes::{Route, Routes};
use crate::heap::Heap;
use crate::list::{Links, List};
use crate::{Demand, Entry, Types, WaiterId, earliest};

#[derive(Debug)]
pub(crate) struct Waiter<T: Types> {
    serial: u64,
    pub(crate) route: usize,
    line: Line,
    pub(crate) tag: Option<T::Tag>,
    pub(crate) since: Instant,
    pub(crate) deadline: Option<Instant>,
    lease_deadline: Option<Instant>,
    /// Its lease timeout ran out while a dial covered it, so its timer is at `deadline` for now.
    reprieved: bool,
    pub(crate) payload: T::Waiter,
}

/// Which of its route's lists a waiter is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Line {
    Replay,
    Covered,
    Uncovered,
    /// It waits until this many connections are open.
    WarmUp(usize),
}

#[derive(Debug)]
pub(crate) struct Waiters<T: Types> {
    records: Slab<Waiter<T>>,
    last_serial: u64,
    /// Over all routes, oldest first.
    all: List,
    pool_links: Links,
    line_links: Links,
    tag_links: Links,
    timers: Heap<Instant>,
    /// Routes by their number of waiters that may be displaced, most first.
    longest: Heap<Reverse<usize>>,
}

impl<T: Types> Waiters<T> {
    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn find(&self, id: WaiterId) -> Option<&Waiter<T>> {
        self.records.get(id.key).filter(|record| record.serial == id.serial)
    }

    pub(crate) fn oldest(&self) -> Option<usize> {
        self.all.front()
    }

    pub(crate) fn next_timeout(&self) -> Option<(Instant, usize)> {
        self.timers.peek()
    }

    pub(crate) fn longest_route(&self) -> Option<usize> {
        self.longest.peek().map(|(_, route)| route)
    }

    pub(crate) fn add(
        &mut self,
        routes: &mut Routes<T>,
        route_key: usize,
        line: Line,
        demand: Demand<T::Tag>,
        payload: T::Waiter,
        now: Instant,
    ) -> WaiterId {
        let route = &mut routes[route_key];
        let key = self.records.vacant_key();
        let goes_first = demand.entry == Entry::Again && line != Line::Replay;
        let push = if goes_first { Links::push_front } else { Links::push_back };
        // In front of everyone means in front of the covered. `cover` restores their number.
        let line = if goes_first { Line::Covered } else { line };
        // The first in line stands for the age of the line, so it must not look younger.
        let overtaken = route.first_ordinary_waiter().filter(|_| goes_first);
        let since = overtaken.map_or(now, |first| self.records[first].since);

        push(&mut self.line_links, list(route, line), key);
        if let (Some(tag), Line::Covered | Line::Uncovered) = (&demand.tag, line) {
            push(&mut self.tag_links, route.waiters_by_tag.entry(tag.clone()).or_default(), key);
        }
        if let Line::WarmUp(count) = line {
            route.warm_ups_by_count.insert((count, key));
        }
        match overtaken {
            Some(first) => self.pool_links.insert_before(&mut self.all, key, first),
            None => self.pool_links.push_back(&mut self.all, key),
        }
        let lease_deadline = now.checked_add(demand.lease_timeout);
        self.timers.set(key, earliest(lease_deadline, demand.deadline));
        self.rank(route_key, route);

        self.last_serial += 1;
        self.records.insert(Waiter {
            serial: self.last_serial,
            route: route_key,
            line,
            tag: demand.tag,
            since,
            deadline: demand.deadline,
            lease_deadline,
            reprieved: false,
            payload,
        });
        WaiterId { key, serial: self.last_serial }
    }

    pub(crate) fn remove(&mut self, routes: &mut Routes<T>, key: usize) -> Waiter<T> {
        let record = self.records.remove(key);
        let route = &mut routes[record.route];
        self.line_links.remove(list(route, record.line), key);
        if let (Some(tag), Line::Covered | Line::Uncovered) = (&record.tag, record.line) {
            let same_tag = route.waiters_by_tag.get_mut(tag).expect("`add` made this list");
            self.tag_links.remove(same_tag, key);
            if same_tag.is_empty() {
                route.waiters_by_tag.remove(tag);
            }
        }
        if let Line::WarmUp(count) = record.line {
            route.warm_ups_by_count.remove(&(count, key));
        }
        self.pool_links.remove(&mut self.all, key);
        self.timers.set(key, None);
        self.rank(record.route, route);
        if self.records.is_empty() && self.records.capacity() > KEPT_CAPACITY {
            *self = Self { last_serial: self.last_serial, ..Self::default() };
        }
        record
    }

    /// Whether a dial in flight will serve this waiter, unless something else does first.
    pub(crate) fn is_covered(&self, route: &Route<T>, key: usize) -> bool {
        match self.records[key].line {
            Line::Covered => true,
            Line::Replay => {
                let replays = self.line_links.iter(&route.replays);
                replays.take(route.connecting.len()).any(|replay| replay == key)
            }
            Line::Uncovered | Line::WarmUp(_) => false,
        }
    }

    /// Suspends the lease timeout of a covered waiter, which is to report its dial's result.
    pub(crate) fn reprieve(&mut self, key: usize) {
        self.records[key].reprieved = true;
        self.timers.set(key, self.records[key].deadline);
    }

    /// Moves the border between covered and uncovered waiters to match the dials in flight.
    pub(crate) fn cover(&mut self, route: &mut Route<T>) {
        // Probes follow one another without a gap, so they would suspend a lease timeout for good.
        let is_probing = route.dial_error.is_some() && route.open() > 0;
        let dials = if is_probing { 0 } else { route.connecting.len() };
        let dials = dials.saturating_sub(route.replays.len());
        while route.covered.len() < dials
            && let Some(key) = route.uncovered.front()
        {
            self.line_links.remove(&mut route.uncovered, key);
            self.line_links.push_back(&mut route.covered, key);
            self.records[key].line = Line::Covered;
        }
        while route.covered.len() > dials
            && let Some(key) = route.covered.back()
        {
            self.line_links.remove(&mut route.covered, key);
            self.line_links.push_front(&mut route.uncovered, key);
            self.records[key].line = Line::Uncovered;
            end_reprieve(&mut self.records[key], key, &mut self.timers);
        }
        // Each replay stands for a connection that died, so these are few.
        for key in self.line_links.iter(&route.replays).skip(route.connecting.len()) {
            end_reprieve(&mut self.records[key], key, &mut self.timers);
        }
    }

    fn rank(&mut self, key: usize, route: &Route<T>) {
        let length = route.covered.len() + route.uncovered.len();
        self.longest.set(key, (length > 0).then_some(Reverse(length)));
    }
}

/// Lets an overdue lease timeout fire after all.
fn end_reprieve<T: Types>(record: &mut Waiter<T>, key: usize, timers: &mut Heap<Instant>) {
    if std::mem::take(&mut record.reprieved) {
        timers.set(key, record.lease_deadline);
    }
}

fn list<T: Types>(route: &mut Route<T>, line: Line) -> &mut List {
    match line {
        Line::Replay => &mut route.replays,
        Line::Covered => &mut route.covered,
        Line::Uncovered => &mut route.uncovered,
        Line::WarmUp(_) => &mut route.warm_ups,
    }
}

impl<T: Types> Default for Waiters<T> {
    fn default() -> Self {
        Self {
            records: Slab::new(),
            last_serial: 0,
            all: List::default(),
            pool_links: Links::default(),
            line_links: Links::default(),
            tag_links: Links::default(),
            timers: Heap::default(),
            longest: Heap::default(),
        }
    }
}

impl<T: Types> Index<usize> for Waiters<T> {
    type Output = Waiter<T>;

    fn index(&self, key: usize) -> &Waiter<T> {
        &self.records[key]
    }
}

/// The memory of a longer queue is given back once it has emptied.
const KEPT_CAPACITY: usize = 1024;
