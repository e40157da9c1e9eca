//! The table of waiters, each in its route's queue and with its timer set.

use std::net::SocketAddr;
use std::ops::Index;
use std::time::Instant;

use slab::Slab;

use super::queue::{Line, Queue};
use super::{KEPT_CAPACITY, Routes};
use crate::heap::Heap;
use crate::list::{Links, List};
use crate::{Demand, Entry, Types, WaiterId, earliest};

#[derive(Debug)]
pub(crate) struct Waiter<T: Types> {
    pub(crate) serial: u64,
    pub(crate) route: usize,
    pub(super) kind: Kind,
    cover: Cover,
    pub(crate) tag: Option<T::Tag>,
    pub(crate) is_exclusive: bool,
    avoid: Option<Box<SocketAddr>>,
    pub(crate) since: Instant,
    pub(crate) deadline: Option<Instant>,
    lease_deadline: Option<Instant>,
    pub(crate) payload: T::Waiter,
}

impl<T: Types> Waiter<T> {
    /// Few waiters have one, so it is boxed.
    pub(crate) fn avoid(&self) -> Option<SocketAddr> {
        self.avoid.as_deref().copied()
    }

    /// Whether a dial in flight will serve this waiter, unless something else does first.
    pub(crate) fn is_covered(&self) -> bool {
        self.cover != Cover::Uncovered
    }
}

/// What a waiter waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A lease on a connection that opens after the waiter came.
    Replay,
    /// Any lease.
    Ordinary,
    /// That this many connections are open.
    WarmUp(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cover {
    Uncovered,
    Covered,
    /// Covered, and past its lease timeout, so the waiter's timer is at its deadline for now.
    Reprieved,
}

#[derive(Debug)]
pub(crate) struct Waiters<T: Types> {
    records: Slab<Waiter<T>>,
    last_serial: u64,
    /// Over all routes, oldest first.
    all: List,
    pool_links: Links,
    line_links: Links,
    party_links: Links,
    timers: Heap<Instant>,
}

impl<T: Types> Waiters<T> {
    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn last_serial(&self) -> u64 {
        self.last_serial
    }

    pub(crate) fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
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

    pub(crate) fn add(
        &mut self,
        routes: &mut Routes<T>,
        route: usize,
        kind: Kind,
        demand: Demand<T::Tag>,
        payload: T::Waiter,
        now: Instant,
    ) -> WaiterId {
        let queue = &mut routes[route].queue;
        let goes_first = demand.entry == Entry::Requeue && kind == Kind::Ordinary;
        let overtaken = queue.ordinary.first().filter(|_| goes_first);
        let serial = self.next_serial();
        let key = self.records.insert(Waiter {
            serial,
            route,
            kind,
            // In front of everyone means in front of the covered. `cover` restores their number.
            cover: if goes_first { Cover::Covered } else { Cover::Uncovered },
            tag: demand.tag,
            is_exclusive: demand.exclusive,
            avoid: demand.avoid.map(Box::new),
            // The first in line stands for the age of the line, so it must not look younger.
            since: overtaken.map_or(now, |first| self.records[first].since),
            deadline: demand.deadline,
            lease_deadline: now.checked_add(demand.lease_timeout),
            payload,
        });

        let record = &self.records[key];
        let push = if goes_first { Links::push_front } else { Links::push_back };
        push(&mut self.line_links, queue.list(record), key);
        if let Some(party) = queue.party(record) {
            push(&mut self.party_links, party, key);
        }
        queue.exclusive += usize::from(record.is_exclusive);
        if let Kind::WarmUp(count) = kind {
            queue.warm_ups_by_count.insert((count, key));
        }
        match overtaken {
            Some(first) => self.pool_links.insert_before(&mut self.all, key, first),
            None => self.pool_links.push_back(&mut self.all, key),
        }
        self.timers.set(key, earliest(record.lease_deadline, record.deadline));
        routes.lane_of_mut(route).pending += 1;
        routes.rank(route);
        WaiterId { key, serial }
    }

    pub(crate) fn remove(&mut self, routes: &mut Routes<T>, key: usize) -> Waiter<T> {
        let record = self.records.remove(key);
        let queue = &mut routes[record.route].queue;
        self.line_links.remove(queue.list(&record), key);
        if let Some(party) = queue.party(&record) {
            self.party_links.remove(party, key);
            if let Some(tag) = &record.tag
                && party.is_empty()
            {
                queue.by_tag.remove(tag);
            }
        }
        queue.exclusive -= usize::from(record.is_exclusive);
        if let Kind::WarmUp(count) = record.kind {
            queue.warm_ups_by_count.remove(&(count, key));
        }
        self.pool_links.remove(&mut self.all, key);
        self.timers.set(key, None);
        routes.lane_of_mut(record.route).pending -= 1;
        routes.rank(record.route);
        if self.records.is_empty() && self.records.capacity() > KEPT_CAPACITY {
            *self = Self { last_serial: self.last_serial, ..Self::default() };
        }
        record
    }

    /// Suspends the lease timeout of a covered waiter, which is to report its dial's result.
    pub(crate) fn reprieve(&mut self, key: usize) {
        self.records[key].cover = Cover::Reprieved;
        self.timers.set(key, self.records[key].deadline);
    }

    /// Has up to this many of the first replays covered, and of the first ordinary waiters.
    pub(crate) fn cover(&mut self, queue: &mut Queue<T>, replays: usize, ordinary: usize) {
        self.cover_line(&mut queue.replays, replays);
        self.cover_line(&mut queue.ordinary, ordinary);
    }

    fn cover_line(&mut self, line: &mut Line, count: usize) {
        while line.covered.len() < count
            && let Some(key) = line.uncovered.front()
        {
            self.line_links.remove(&mut line.uncovered, key);
            self.line_links.push_back(&mut line.covered, key);
            self.records[key].cover = Cover::Covered;
        }
        while line.covered.len() > count
            && let Some(key) = line.covered.back()
        {
            self.line_links.remove(&mut line.covered, key);
            self.line_links.push_front(&mut line.uncovered, key);
            let record = &mut self.records[key];
            if record.cover == Cover::Reprieved {
                // The overdue lease timeout fires after all.
                self.timers.set(key, record.lease_deadline);
            }
            record.cover = Cover::Uncovered;
        }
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
            party_links: Links::default(),
            timers: Heap::default(),
        }
    }
}

impl<T: Types> Index<usize> for Waiters<T> {
    type Output = Waiter<T>;

    fn index(&self, key: usize) -> &Waiter<T> {
        &self.records[key]
    }
}
