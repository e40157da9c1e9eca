//! The table of connections, each in the lists that its state calls for.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::ops::Index;
use std::time::{Duration, Instant};

use slab::Slab;

use super::holdings::Holdings;
use super::leases::Leases;
use super::shelves::Shelves;
use super::{Addresses, Connection, Lease, Outlook, Routes, State, Vacancy};
use crate::list::{Links, List};
use crate::{ConnectionId, LeaseId, Opened, Types};

#[derive(Debug)]
pub(crate) struct Connections<T: Types> {
    records: Slab<Connection<T>>,
    last_serial: u64,
    leases: Leases,
    dials: usize,
    /// How many routes have a connection or a dial.
    holders: usize,
    /// The idle connections of all routes, oldest first, but for those in `kept`.
    unkept: List,
    /// Idle connections that were found to be kept by a `min_idle`. They are set apart so that the
    /// search for a slot passes each only once.
    kept: List,
    pool_links: Links,
    route_links: Links,
    shelf_links: Links,
    address_links: Links,
}

/// Reading.
impl<T: Types> Connections<T> {
    /// What counts against `max_total`.
    pub(crate) fn slots(&self) -> usize {
        self.leases.len() + self.idle_count() + self.dials
    }

    /// The slots that a route has on average, of those that have any. It is rounded down.
    pub(crate) fn average_slots(&self) -> usize {
        self.slots() / self.holders.max(1)
    }

    /// The leases beyond the first of each connection.
    pub(crate) fn streams(&self) -> usize {
        self.slots() - self.records.len()
    }

    pub(crate) fn open_count(&self) -> usize {
        self.records.len() - self.dials
    }

    pub(crate) fn dial_count(&self) -> usize {
        self.dials
    }

    pub(crate) fn idle_count(&self) -> usize {
        self.unkept.len() + self.kept.len()
    }

    pub(crate) fn leases(&self) -> &Leases {
        &self.leases
    }

    pub(crate) fn mark_long_lived(&mut self, lease: LeaseId) {
        self.leases.mark_long_lived(lease);
    }

    pub(crate) fn id(&self, key: usize) -> ConnectionId {
        ConnectionId { key, serial: self.records[key].serial }
    }

    /// The connection, unless its id is stale.
    pub(crate) fn find(&self, id: ConnectionId) -> Option<&Connection<T>> {
        self.records.get(id.key).filter(|record| record.serial == id.serial)
    }

    /// The state of a connection, unless its id is stale.
    pub(crate) fn state(&self, id: ConnectionId) -> Option<State> {
        self.find(id).map(|record| record.state)
    }

    /// Every connection of a route that has room for a further lease with `tag`.
    pub(crate) fn all_shared(
        &self,
        holdings: &Holdings<T>,
        tag: Option<&T::Tag>,
    ) -> impl Iterator<Item = usize> {
        let Shelves { by_tag, by_owner, replaced, .. } = &holdings.shared;
        let tagged = tag.and_then(|tag| by_tag.get(tag));
        let untagged = by_owner.iter().chain([replaced]).filter(move |_| tag.is_none());
        untagged.chain(tagged).flat_map(|shelf| self.shelf_links.iter(shelf))
    }

    /// All idle connections, oldest first, but those that are kept last.
    pub(crate) fn all_idle(&self) -> impl Iterator<Item = usize> {
        self.unkept().chain(self.kept())
    }

    /// The idle connections that are not known to be kept, oldest first.
    pub(crate) fn unkept(&self) -> impl Iterator<Item = usize> {
        self.pool_links.iter(&self.unkept)
    }

    pub(crate) fn newest_unkept(&self) -> Option<usize> {
        self.unkept.back()
    }

    /// The idle connections that are known to be kept, oldest first.
    pub(crate) fn kept(&self) -> impl Iterator<Item = usize> {
        self.pool_links.iter(&self.kept)
    }

    /// A route's dials, or its idle connections.
    pub(crate) fn oldest_first(&self, list: &List) -> impl Iterator<Item = usize> {
        self.route_links.iter(list)
    }

    /// One of the lists of an address, oldest first.
    pub(crate) fn at_address(&self, list: &List) -> impl Iterator<Item = usize> {
        self.address_links.iter(list)
    }

    pub(crate) fn newest_at_address(&self, list: &List) -> impl Iterator<Item = usize> {
        self.address_links.iter_back(list)
    }

    /// The oldest idle connection of a route that is not sound.
    pub(crate) fn oldest_ending(&self, holdings: &Holdings<T>) -> Option<usize> {
        if holdings.ending == 0 {
            return None;
        }
        self.oldest_first(&holdings.idle).find(|&key| self.records[key].outlook != Outlook::Sound)
    }
}

/// Changing. A connection is taken out of the lists that a change affects, and then put back. Once
/// those steps are inlined, the compiler drops the ones that do nothing in the state at hand.
impl<T: Types> Connections<T> {
    pub(crate) fn add_dial(
        &mut self,
        routes: &mut Routes<T>,
        route: usize,
        state: State,
        now: Instant,
    ) -> usize {
        let holdings = &mut routes[route].holdings;
        self.last_serial += 1;
        self.holders += usize::from(holdings.is_empty());
        let key = self.records.insert(Connection::new(self.last_serial, route, state, now));
        self.link(holdings, key);
        key
    }

    /// Gives a route a table of addresses. The connections that it has are all at `peer`.
    pub(crate) fn begin_steering(
        &mut self,
        holdings: &mut Holdings<T>,
        peer: SocketAddr,
        now: Instant,
    ) {
        let leased = self.leases.of_route(&holdings.leases).map(|lease| lease.connection);
        let mut open = Vec::from_iter(leased.collect::<BTreeSet<_>>());
        open.extend(self.route_links.iter(&holdings.idle));
        let addresses = holdings.addresses.insert(Box::new(Addresses::new(peer, now)));
        for key in open {
            self.records[key].address = 0;
            addresses.add(&mut self.address_links, key, &self.records[key]);
        }
    }

    /// The connection must still be a dial.
    pub(crate) fn set_address(&mut self, key: usize, address: usize) {
        self.records[key].address = u16::try_from(address).expect("the table bounds its keys");
    }

    /// Notes what a dial has found. The caller must lease the connection, idle it or remove it.
    pub(crate) fn set_opened(
        &mut self,
        key: usize,
        opened: Opened<T::Handle>,
        last_waiter: u64,
        now: Instant,
    ) {
        self.records[key].open(opened, last_waiter, now);
    }

    #[inline(always)]
    pub(crate) fn add_lease(
        &mut self,
        routes: &mut Routes<T>,
        lease: Lease,
        tag: Option<T::Tag>,
        is_exclusive: bool,
    ) -> LeaseId {
        let key = lease.connection;
        let holdings = &mut routes[self.records[key].route].holdings;
        self.unlink(holdings, key);
        let record = &mut self.records[key];
        if record.leases.is_empty() {
            record.state = State::Leased { is_exclusive };
            record.since = lease.since;
            record.tag = tag;
        }
        if record.outlook == Outlook::Expiring {
            record.outlook = Outlook::Sound;
        }
        record.uses = record.uses.saturating_add(1);
        let id = self.leases.add(lease, &mut holdings.leases, &mut record.leases);
        self.link(holdings, key);
        id
    }

    /// After a connection's last lease, the caller must lease it again, idle it or remove it.
    #[inline(always)]
    pub(crate) fn remove_lease(&mut self, routes: &mut Routes<T>, lease: usize) {
        let key = self.leases[lease].connection;
        let holdings = &mut routes[self.records[key].route].holdings;
        self.unshelve(holdings, key);
        self.leases.remove(lease, &mut holdings.leases, &mut self.records[key].leases);
        self.shelve(holdings, key);
    }

    #[inline(always)]
    pub(crate) fn set_idle(
        &mut self,
        routes: &mut Routes<T>,
        key: usize,
        life: Duration,
        now: Instant,
    ) {
        let holdings = &mut routes[self.records[key].route].holdings;
        self.unlink(holdings, key);
        let record = &mut self.records[key];
        record.state = State::Idle { life, is_kept: false };
        record.since = now;
        self.link(holdings, key);
    }

    /// The connection must be leased.
    pub(crate) fn set_outlook(&mut self, routes: &mut Routes<T>, key: usize, outlook: Outlook) {
        let holdings = &mut routes[self.records[key].route].holdings;
        self.unlink(holdings, key);
        self.records[key].outlook = outlook;
        self.link(holdings, key);
    }

    /// The connection must be idle. It keeps its place, and can still be leased.
    pub(crate) fn set_expiring(&mut self, routes: &mut Routes<T>, key: usize) {
        let record = &mut self.records[key];
        if record.outlook == Outlook::Sound {
            let holdings = &mut routes[record.route].holdings;
            holdings.ready -= usize::from(record.is_serving() && is_ready(record));
            holdings.ending += 1;
            record.outlook = Outlook::Expiring;
        }
    }

    pub(crate) fn set_capacity(&mut self, routes: &mut Routes<T>, key: usize, capacity: u32) {
        let record = &mut self.records[key];
        // An idle connection keeps its place, unless a pause begins or ends.
        if record.vacancy() == Some(Vacancy::Whole) && capacity > 0 {
            record.set_capacity(capacity);
            return;
        }
        let holdings = &mut routes[record.route].holdings;
        self.unshelve(holdings, key);
        self.records[key].set_capacity(capacity);
        self.shelve(holdings, key);
    }

    pub(crate) fn set_withheld(&mut self, routes: &mut Routes<T>, key: usize, is_withheld: bool) {
        let holdings = &mut routes[self.records[key].route].holdings;
        self.unshelve(holdings, key);
        self.records[key].is_withheld = is_withheld;
        self.shelve(holdings, key);
    }

    /// Sets an idle connection apart as one that `min_idle` keeps, or takes that back.
    pub(crate) fn set_kept(&mut self, key: usize, is_kept_now: bool) {
        let State::Idle { is_kept, .. } = &mut self.records[key].state else { return };
        match (std::mem::replace(is_kept, is_kept_now), is_kept_now) {
            (false, true) => {
                self.pool_links.remove(&mut self.unkept, key);
                self.pool_links.push_back(&mut self.kept, key);
            }
            (true, false) => {
                self.pool_links.remove(&mut self.kept, key);
                self.pool_links.push_front(&mut self.unkept, key);
            }
            (false, false) | (true, true) => {}
        }
    }

    /// The connection must have no lease.
    pub(crate) fn remove(&mut self, routes: &mut Routes<T>, key: usize) -> Connection<T> {
        let holdings = &mut routes[self.records[key].route].holdings;
        self.unlink(holdings, key);
        self.holders -= usize::from(holdings.is_empty());
        self.records.remove(key)
    }

    #[inline(always)]
    fn link(&mut self, holdings: &mut Holdings<T>, key: usize) {
        let record = &self.records[key];
        match record.state {
            State::Connecting { is_scout, .. } => {
                self.route_links.push_back(holdings.dials_mut(is_scout), key);
                self.dials += 1;
                return;
            }
            State::Leased { .. } => holdings.retired += usize::from(record.is_retired()),
            State::Idle { .. } => {
                self.route_links.push_back(&mut holdings.idle, key);
                self.pool_links.push_back(&mut self.unkept, key);
                holdings.ending += usize::from(record.outlook != Outlook::Sound);
            }
        }
        holdings.open += 1;
        self.shelve(holdings, key);
    }

    #[inline(always)]
    fn unlink(&mut self, holdings: &mut Holdings<T>, key: usize) {
        let record = &self.records[key];
        match record.state {
            State::Connecting { is_scout, .. } => {
                self.route_links.remove(holdings.dials_mut(is_scout), key);
                self.dials -= 1;
                return;
            }
            State::Leased { .. } => holdings.retired -= usize::from(record.is_retired()),
            State::Idle { is_kept, .. } => {
                self.route_links.remove(&mut holdings.idle, key);
                let list = if is_kept { &mut self.kept } else { &mut self.unkept };
                self.pool_links.remove(list, key);
                holdings.ending -= usize::from(record.outlook != Outlook::Sound);
            }
        }
        holdings.open -= 1;
        self.unshelve(holdings, key);
    }

    #[inline(always)]
    fn shelve(&mut self, holdings: &mut Holdings<T>, key: usize) {
        let record = &self.records[key];
        if let Some(addresses) = &mut holdings.addresses {
            addresses.add(&mut self.address_links, key, record);
        }
        let shelves = match record.vacancy() {
            Some(Vacancy::Whole) => &mut holdings.whole,
            Some(Vacancy::Stream) => &mut holdings.shared,
            Some(Vacancy::Paused) => {
                holdings.paused += 1;
                return;
            }
            Some(Vacancy::Withheld) => {
                holdings.withheld += 1;
                return;
            }
            None => return,
        };
        shelves.add(&mut self.shelf_links, key, record);
        holdings.ready += usize::from(is_ready(record));
    }

    #[inline(always)]
    fn unshelve(&mut self, holdings: &mut Holdings<T>, key: usize) {
        let record = &self.records[key];
        if let Some(addresses) = &mut holdings.addresses {
            addresses.remove(&mut self.address_links, key, record);
        }
        let shelves = match record.vacancy() {
            Some(Vacancy::Whole) => &mut holdings.whole,
            Some(Vacancy::Stream) => &mut holdings.shared,
            Some(Vacancy::Paused) => {
                holdings.paused -= 1;
                return;
            }
            Some(Vacancy::Withheld) => {
                holdings.withheld -= 1;
                return;
            }
            None => return,
        };
        shelves.remove(&mut self.shelf_links, key, record);
        holdings.ready -= usize::from(is_ready(record));
    }
}

/// Whether a connection that is on a shelf counts towards `min_idle`.
fn is_ready<T: Types>(record: &Connection<T>) -> bool {
    record.outlook == Outlook::Sound && record.tag.is_none()
}

impl<T: Types> Default for Connections<T> {
    fn default() -> Self {
        Self {
            records: Slab::new(),
            last_serial: 0,
            leases: Leases::default(),
            dials: 0,
            holders: 0,
            unkept: List::default(),
            kept: List::default(),
            pool_links: Links::default(),
            route_links: Links::default(),
            shelf_links: Links::default(),
            address_links: Links::default(),
        }
    }
}

impl<T: Types> Index<usize> for Connections<T> {
    type Output = Connection<T>;

    fn index(&self, key: usize) -> &Connection<T> {
        &self.records[key]
    }
}
