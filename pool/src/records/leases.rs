//! The records of leases, listed oldest first for the pool, each route and each connection.

use std::ops::Index;
use std::time::{Duration, Instant};

use slab::Slab;

use super::KEPT_CAPACITY;
use crate::LeaseId;
use crate::list::{Links, List};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Lease {
    pub(crate) connection: usize,
    pub(crate) since: Instant,
    /// How long the connection had been idle, or `None` if it came straight from its dial.
    pub(crate) idle_before: Option<Duration>,
    /// How long the holder had waited for the lease.
    pub(crate) waited: Duration,
    /// It is meant to last, so its length says nothing of the server's speed.
    pub(crate) is_long_lived: bool,
}

impl Lease {
    #[inline]
    pub(crate) fn new(
        connection: usize,
        since: Instant,
        idle_before: Option<Duration>,
        waited: Duration,
    ) -> Self {
        Self { connection, since, idle_before, waited, is_long_lived: false }
    }

    /// When the peer had last shown, before this lease, that the connection is alive.
    pub(crate) fn last_heard(&self) -> Instant {
        self.since - self.idle_before.unwrap_or_default()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Leases {
    /// Each lease with its serial number.
    records: Slab<(u64, Lease)>,
    last_serial: u64,
    all: List,
    pool_links: Links,
    route_links: Links,
    connection_links: Links,
}

impl Leases {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    /// The lease, unless its id is stale.
    #[inline]
    pub(crate) fn find(&self, id: LeaseId) -> Option<&Lease> {
        let (serial, lease) = self.records.get(id.key)?;
        (*serial == id.serial).then_some(lease)
    }

    pub(super) fn mark_long_lived(&mut self, id: LeaseId) {
        if self.find(id).is_some() {
            self.records[id.key].1.is_long_lived = true;
        }
    }

    pub(crate) fn oldest(&self) -> Option<usize> {
        self.all.front()
    }

    /// The leases of a route, oldest first.
    pub(crate) fn of_route(&self, list: &List) -> impl Iterator<Item = &Lease> {
        self.route_links.iter(list).map(|key| &self[key])
    }

    #[inline]
    pub(super) fn add(
        &mut self,
        lease: Lease,
        of_route: &mut List,
        of_connection: &mut List,
    ) -> LeaseId {
        self.last_serial += 1;
        let key = self.records.insert((self.last_serial, lease));
        self.pool_links.push_back(&mut self.all, key);
        self.route_links.push_back(of_route, key);
        self.connection_links.push_back(of_connection, key);
        LeaseId { key, serial: self.last_serial }
    }

    #[inline]
    pub(super) fn remove(&mut self, key: usize, of_route: &mut List, of_connection: &mut List) {
        self.records.remove(key);
        self.pool_links.remove(&mut self.all, key);
        self.route_links.remove(of_route, key);
        self.connection_links.remove(of_connection, key);
        if self.records.is_empty() && self.records.capacity() > KEPT_CAPACITY {
            *self = Self { last_serial: self.last_serial, ..Self::default() };
        }
    }
}

impl Index<usize> for Leases {
    type Output = Lease;

    #[inline]
    fn index(&self, key: usize) -> &Lease {
        &self.records[key].1
    }
}
