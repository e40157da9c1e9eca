//! The waiters that sit out a backoff. They are in no queue, so nothing is done for them.

use std::time::Instant;

use slab::Slab;

use super::{KEPT_CAPACITY, Routes};
use crate::heap::Heap;
use crate::{Types, WaiterId};

#[derive(Debug)]
pub(crate) struct Parked<T: Types> {
    records: Slab<Record<T>>,
    timers: Heap<Instant>,
}

#[derive(Debug)]
struct Record<T: Types> {
    /// From the same series as those of the queue's waiters, so that an id fits only one table.
    serial: u64,
    route: usize,
    payload: T::Waiter,
}

impl<T: Types> Parked<T> {
    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn find(&self, id: WaiterId) -> Option<&T::Waiter> {
        let record = self.records.get(id.key).filter(|record| record.serial == id.serial)?;
        Some(&record.payload)
    }

    pub(crate) fn next_due(&self) -> Option<(Instant, usize)> {
        self.timers.peek()
    }

    pub(crate) fn add(
        &mut self,
        routes: &mut Routes<T>,
        route: usize,
        serial: u64,
        not_before: Instant,
        payload: T::Waiter,
    ) -> WaiterId {
        let key = self.records.insert(Record { serial, route, payload });
        self.timers.set(key, Some(not_before));
        routes[route].parked += 1;
        routes.lane_of_mut(route).parked += 1;
        WaiterId { key, serial }
    }

    /// Returns the waiter's route, and the waiter.
    pub(crate) fn remove(&mut self, routes: &mut Routes<T>, key: usize) -> (usize, T::Waiter) {
        let Record { route, payload, .. } = self.records.remove(key);
        self.timers.set(key, None);
        routes[route].parked -= 1;
        routes.lane_of_mut(route).parked -= 1;
        if self.records.is_empty() && self.records.capacity() > KEPT_CAPACITY {
            *self = Self::default();
        }
        (route, payload)
    }
}

impl<T: Types> Default for Parked<T> {
    fn default() -> Self {
        Self { records: Slab::new(), timers: Heap::default() }
    }
}
