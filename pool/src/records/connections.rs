//! The records of connections, each in the lists that its state calls for.

use std::ops::{Index, IndexMut};
use std::time::{Duration, Instant};

use slab::Slab;

use super::routes::{Route, Routes};
use crate::list::{Links, List};
use crate::{CloseReason, ConnectionId, Home, ReuseOrder, Types};

#[derive(Debug)]
pub(crate) struct Connection<T: Types> {
    serial: u64,
    pub(crate) route: usize,
    /// `None` until the dial has finished.
    pub(crate) home: Option<Home<T::Handle>>,
    /// May change only while the connection is not idle.
    pub(crate) tag: Option<T::Tag>,
    pub(crate) ttl: Option<Ttl>,
    /// How often it has been leased.
    pub(crate) uses: u32,
    /// When it entered its state.
    pub(crate) since: Instant,
    state: State,
    /// It is in `Connections::reserved`, and not in `idle`.
    is_reserved: bool,
}

impl<T: Types> Connection<T> {
    pub(crate) fn state(&self) -> State {
        self.state
    }

    /// Why an idle connection may no longer be used, if so.
    #[inline]
    pub(crate) fn expiry(&self, idle_for: Duration, now: Instant) -> Option<CloseReason> {
        match self.state {
            _ if self.ttl.is_some_and(|ttl| now >= ttl.ends) => Some(CloseReason::Ttl),
            State::Idle { life, .. } if idle_for >= life => {
                // It is for its age that a replaced connection was left idle.
                Some(if self.is_replaced() { CloseReason::Ttl } else { CloseReason::IdleTimeout })
            }
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn is_replaced(&self) -> bool {
        self.ttl.is_some_and(|ttl| ttl.replaced)
    }

    /// Whether it has served nobody, and was opened less than `time` ago.
    pub(crate) fn went_unused_within(&self, time: Duration, now: Instant) -> bool {
        self.uses == 0 && now.saturating_duration_since(self.since) < time
    }

    /// When the peer last showed that the connection is alive.
    pub(crate) fn last_heard(&self) -> Instant {
        match self.state {
            State::Leased(lease) => self.since - lease.idle_before.unwrap_or_default(),
            State::Connecting { .. } | State::Idle { .. } => self.since,
        }
    }

    /// What is about to end a connection that is idle and expiring.
    pub(crate) fn why_expiring(&self, now: Instant) -> CloseReason {
        let idle_for = now.saturating_duration_since(self.since);
        match self.state {
            _ if self.ttl.is_some_and(|ttl| now >= ttl.renews) => CloseReason::Ttl,
            State::Idle { life, .. } if idle_for >= life - lead(life) => CloseReason::IdleTimeout,
            _ => CloseReason::UseLimit,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum State {
    Connecting {
        /// Until then no other doubted route may have its slot.
        chance_ends: Instant,
    },
    Leased(Lease),
    Idle {
        life: Duration,
        expiring: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Lease {
    /// How long the connection had been idle, or `None` if it came straight from its dial.
    pub(crate) idle_before: Option<Duration>,
    /// How long the holder had waited for it.
    pub(crate) waited: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ttl {
    pub(crate) ends: Instant,
    /// From here on a replacement is due.
    pub(crate) renews: Instant,
    /// A replacement has been called for. May change only while the connection is not idle.
    pub(crate) replaced: bool,
}

#[derive(Debug)]
pub(crate) struct Connections<T: Types> {
    records: Slab<Connection<T>>,
    last_serial: u64,
    /// How many routes have a connection or a dial.
    holders: usize,
    // Over all routes, oldest first.
    idle: List,
    /// Idle connections that were found to be kept by a `min_idle`. They are set apart so that the
    /// search for a slot passes each only once.
    reserved: List,
    pub(crate) leased: List,
    pool_links: Links,
    route_links: Links,
    /// For a route's idle connections by owner or by tag.
    shelf_links: Links,
}

impl<T: Types> Connections<T> {
    /// What counts against `max_total`.
    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    /// The slots that a route has on average, of those that have any. It is rounded down.
    pub(crate) fn average_held(&self) -> usize {
        self.len() / self.holders.max(1)
    }

    pub(crate) fn id(&self, key: usize) -> ConnectionId {
        ConnectionId { key, serial: self.records[key].serial }
    }

    /// The state of a connection, unless its id is stale.
    #[inline]
    pub(crate) fn state(&self, id: ConnectionId) -> Option<State> {
        self.records.get(id.key).filter(|record| record.serial == id.serial).map(Connection::state)
    }

    pub(crate) fn add(
        &mut self,
        routes: &mut Routes<T>,
        route: usize,
        chance_ends: Instant,
        now: Instant,
    ) -> usize {
        self.last_serial += 1;
        self.holders += usize::from(routes[route].held() == 0);
        let key = self.records.insert(Connection {
            serial: self.last_serial,
            route,
            home: None,
            tag: None,
            ttl: None,
            uses: 0,
            since: now,
            state: State::Connecting { chance_ends },
            is_reserved: false,
        });
        self.link(&mut routes[route], key);
        key
    }

    #[inline]
    pub(crate) fn set_state(
        &mut self,
        routes: &mut Routes<T>,
        key: usize,
        state: State,
        now: Instant,
    ) {
        let route = &mut routes[self.records[key].route];
        self.unlink(route, key);
        let record = &mut self.records[key];
        record.state = state;
        record.since = now;
        record.is_reserved = false;
        self.link(route, key);
    }

    /// Stops counting an idle connection as a spare. It keeps its place, and can still be leased.
    pub(crate) fn mark_expiring(&mut self, routes: &mut Routes<T>, key: usize) {
        let record = &mut self.records[key];
        if let State::Idle { expiring: expiring @ false, .. } = &mut record.state {
            *expiring = true;
            routes[record.route].expiring += 1;
            routes[record.route].spare -= usize::from(record.tag.is_none());
        }
    }

    pub(crate) fn remove(&mut self, routes: &mut Routes<T>, key: usize) -> Connection<T> {
        let route = &mut routes[self.records[key].route];
        self.unlink(route, key);
        self.holders -= usize::from(route.held() == 0);
        self.records.remove(key)
    }

    /// The idle connection that suits a demand best.
    ///
    /// One that is being replaced comes last. Otherwise it could keep the load off a connection
    /// that will be needed next, which would then expire unused and with no replacement.
    #[inline]
    pub(crate) fn pick(
        &self,
        route: &Route<T>,
        tag: Option<&T::Tag>,
        near: Option<usize>,
        order: ReuseOrder,
    ) -> Option<usize> {
        let tagged = tag.and_then(|tag| route.idle_by_tag.get(tag));
        let shelves = &route.untagged_idle_by_owner;
        let since = |key: &usize| self.records[*key].since;
        match order {
            ReuseOrder::NewestFirst => tagged
                .and_then(List::back)
                .or_else(|| shelves.get(near?)?.back())
                .or_else(|| shelves.iter().filter_map(List::back).max_by_key(since))
                .or_else(|| route.replaced_idle.back()),
            // Staying near would keep the rotation away from the other owners' connections.
            ReuseOrder::OldestFirst => tagged
                .and_then(List::front)
                .or_else(|| shelves.iter().filter_map(List::front).min_by_key(since))
                .or_else(|| route.replaced_idle.front()),
        }
    }

    pub(crate) fn idle_count(&self) -> usize {
        self.idle.len() + self.reserved.len()
    }

    /// All idle connections, oldest first, but those that are reserved last.
    pub(crate) fn all_idle(&self) -> impl Iterator<Item = usize> {
        self.unreserved().chain(self.pool_links.iter(&self.reserved))
    }

    /// The idle connections that are not known to be reserved, oldest first.
    pub(crate) fn unreserved(&self) -> impl Iterator<Item = usize> {
        self.pool_links.iter(&self.idle)
    }

    pub(crate) fn newest_unreserved(&self) -> Option<usize> {
        self.idle.back()
    }

    pub(crate) fn oldest_reserved(&self) -> Option<usize> {
        self.reserved.front()
    }

    /// Sets an idle connection apart as one that `min_idle` keeps, or takes that back.
    pub(crate) fn set_reserved(&mut self, key: usize, is_reserved: bool) {
        match (std::mem::replace(&mut self.records[key].is_reserved, is_reserved), is_reserved) {
            (false, true) => {
                self.pool_links.remove(&mut self.idle, key);
                self.pool_links.push_back(&mut self.reserved, key);
            }
            (true, false) => {
                self.pool_links.remove(&mut self.reserved, key);
                self.pool_links.push_front(&mut self.idle, key);
            }
            (false, false) | (true, true) => {}
        }
    }

    /// The members of one of a route's lists of connections, oldest first.
    pub(crate) fn oldest_first(&self, list: &List) -> impl Iterator<Item = usize> {
        self.route_links.iter(list)
    }

    pub(crate) fn oldest_expiring(&self, route: &Route<T>) -> Option<usize> {
        let mut idle = self.route_links.iter(&route.idle);
        idle.find(|&key| matches!(self.records[key].state, State::Idle { expiring: true, .. }))
    }

    #[inline]
    fn link(&mut self, route: &mut Route<T>, key: usize) {
        let record = &self.records[key];
        match record.state {
            State::Connecting { .. } => self.route_links.push_back(&mut route.connecting, key),
            State::Leased(_) => {
                self.route_links.push_back(&mut route.leased, key);
                self.pool_links.push_back(&mut self.leased, key);
            }
            State::Idle { expiring, .. } => {
                self.route_links.push_back(&mut route.idle, key);
                self.pool_links.push_back(&mut self.idle, key);
                self.shelf_links.push_back(shelf(route, record), key);
                route.expiring += usize::from(expiring);
                route.spare += usize::from(!expiring && record.tag.is_none());
            }
        }
    }

    #[inline]
    fn unlink(&mut self, route: &mut Route<T>, key: usize) {
        let record = &self.records[key];
        match record.state {
            State::Connecting { .. } => self.route_links.remove(&mut route.connecting, key),
            State::Leased(_) => {
                self.route_links.remove(&mut route.leased, key);
                self.pool_links.remove(&mut self.leased, key);
            }
            State::Idle { expiring, .. } => {
                self.route_links.remove(&mut route.idle, key);
                let list = if record.is_reserved { &mut self.reserved } else { &mut self.idle };
                self.pool_links.remove(list, key);
                let shelf = shelf(route, record);
                self.shelf_links.remove(shelf, key);
                if let Some(tag) = &record.tag
                    && shelf.is_empty()
                {
                    route.idle_by_tag.remove(tag);
                }
                route.expiring -= usize::from(expiring);
                route.spare -= usize::from(!expiring && record.tag.is_none());
            }
        }
    }
}

/// The list in which `pick` looks for this connection while it is idle.
#[inline]
fn shelf<'a, T: Types>(route: &'a mut Route<T>, record: &Connection<T>) -> &'a mut List {
    if let Some(tag) = &record.tag {
        return route.idle_by_tag.entry(tag.clone()).or_default();
    }
    if record.is_replaced() {
        return &mut route.replaced_idle;
    }
    let owner = record.home.expect("an idle connection has been dialled").owner;
    if owner >= route.untagged_idle_by_owner.len() {
        route.untagged_idle_by_owner.resize(owner + 1, List::default());
    }
    &mut route.untagged_idle_by_owner[owner]
}

impl<T: Types> Default for Connections<T> {
    fn default() -> Self {
        Self {
            records: Slab::new(),
            last_serial: 0,
            holders: 0,
            idle: List::default(),
            reserved: List::default(),
            leased: List::default(),
            pool_links: Links::default(),
            route_links: Links::default(),
            shelf_links: Links::default(),
        }
    }
}

impl<T: Types> Index<usize> for Connections<T> {
    type Output = Connection<T>;

    fn index(&self, key: usize) -> &Connection<T> {
        &self.records[key]
    }
}

impl<T: Types> IndexMut<usize> for Connections<T> {
    fn index_mut(&mut self, key: usize) -> &mut Connection<T> {
        &mut self.records[key]
    }
}

/// How long before the end of `life` a replacement is dialled.
#[inline]
pub(crate) fn lead(life: Duration) -> Duration {
    (life / 4).min(LONGEST_LEAD)
}

/// Enough for a slow handshake, and little of a long life.
const LONGEST_LEAD: Duration = Duration::from_secs(5);
