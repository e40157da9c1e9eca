//! The addresses of a route whose host has several, each with its connections and its health.
//!
//! A route with one address has no such table. [`Connections`](super::Connections) keeps the lists.

use std::net::SocketAddr;
use std::ops::{Index, IndexMut};
use std::time::{Duration, Instant};

use slab::Slab;

use super::{Connection, Outlook, Vacancy};
use crate::list::{Links, List};
use crate::signs::{Baselines, Grade, Health, Sickness, Survey};
use crate::{AddressState, AddressStats, Reached, Types};

#[derive(Debug)]
pub(crate) struct Addresses {
    records: Slab<Address>,
    pub(crate) baselines: Baselines,
    /// How many demands the route has had.
    pub(crate) demands: u64,
    pub(crate) survey: Survey,
    /// The address that a scout is to be sent to, once there is a slot.
    pub(crate) wanted: Option<usize>,
    /// Where the last scout went.
    pub(crate) scouted: Option<SocketAddr>,
    /// The IP family that dials end up in. The other most often leads to the same servers.
    uses_ipv4: bool,
}

#[derive(Debug)]
pub(crate) struct Address {
    pub(crate) peer: SocketAddr,
    /// The host still had this address at the last dial.
    pub(crate) is_listed: bool,
    pub(crate) health: Health,
    pub(crate) outage: Option<Outage>,
    failed_connects: u64,
    /// Until then it gets no further scout, unless a request ends there first.
    pub(crate) next_scout: Option<Instant>,

    pub(crate) connections: usize,
    /// Those that have no tag, and are neither retired nor being replaced.
    pub(crate) lasting: usize,
    pub(crate) leases: usize,
    /// The most leases that it has had since the last survey.
    pub(crate) peak: usize,
    /// It has been without a vacancy since the last survey.
    pub(crate) was_full: bool,
    // The untagged connections that have a vacancy.
    pub(crate) idle: List,
    pub(crate) shared: List,
    pub(crate) replaced: List,
}

/// No attempt to connect has succeeded since one failed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outage {
    since: Instant,
    pub(crate) last_failure: Instant,
}

impl Addresses {
    /// `first` gets the key 0.
    pub(super) fn new(first: SocketAddr, now: Instant) -> Self {
        let mut records = Slab::new();
        records.insert(Address::new(first));
        Self {
            records,
            baselines: Baselines::default(),
            demands: 0,
            survey: Survey::new(now),
            wanted: None,
            scouted: None,
            uses_ipv4: first.is_ipv4(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &Address)> + Clone {
        self.records.iter()
    }

    pub(crate) fn find(&self, peer: SocketAddr) -> Option<usize> {
        self.iter().find(|(_, address)| address.peer == peer).map(|(key, _)| key)
    }

    pub(crate) fn is_in_family(&self, address: &Address) -> bool {
        address.peer.is_ipv4() == self.uses_ipv4
    }

    /// The best rank that a dial can be expected to reach.
    pub(crate) fn best_dialable(&self, avoid: Option<SocketAddr>) -> Option<Rank> {
        let dialable = self.iter().filter(|(_, it)| it.is_listed && it.outage.is_none());
        dialable.map(|(_, address)| address.rank(avoid)).min()
    }

    /// Takes in what a dial has found, and returns the key of its peer.
    pub(crate) fn update(&mut self, reached: Reached<'_>, is_scout: bool, now: Instant) -> usize {
        // A connection has two bytes for the key. Past that many addresses, it shares another's.
        let key = self.find(reached.peer).or((self.len() > u16::MAX.into()).then_some(0));
        let key = key.unwrap_or_else(|| self.records.insert(Address::new(reached.peer)));
        self.records[key].outage = None;
        if !is_scout {
            self.uses_ipv4 = reached.peer.is_ipv4();
        }

        // Of a host with very many addresses, the healthy ones without a connection go first.
        let mut excess = self.len().saturating_sub(MOST_ADDRESSES);
        for spares_sick in [true, false] {
            self.records.retain(|other, address| {
                address.is_listed = reached.addresses.contains(&address.peer);
                let is_spared = excess == 0 || (spares_sick && address.health.sickness.is_some());
                let is_kept =
                    other == key || address.connections > 0 || (address.is_listed && is_spared);
                excess = excess.saturating_sub(usize::from(!is_kept));
                is_kept
            });
        }
        self.wanted = self.wanted.filter(|&wanted| self.records.contains(wanted));

        for &peer in reached.addresses.iter().take(MOST_ADDRESSES) {
            if self.len() < MOST_ADDRESSES && self.find(peer).is_none() {
                self.records.insert(Address::new(peer));
            }
        }
        for &peer in reached.missed.iter().take(MOST_ADDRESSES) {
            self.handle_failed_connect(peer, now);
        }
        key
    }

    /// If the address that has recovered is the only healthy one, the trouble was the whole
    /// service's, and the others are likely to be over it too.
    pub(crate) fn handle_recovery(&mut self) {
        let is_serving = |it: &Address| it.health.sickness.is_none() && it.health.requests > 0;
        if self.iter().filter(|(_, address)| is_serving(address)).count() == 1 {
            let sick = self.records.iter_mut().filter_map(|(_, it)| it.health.sickness.as_mut());
            sick.for_each(Sickness::hasten);
        }
    }

    pub(crate) fn forget_peaks(&mut self) {
        for (_, address) in &mut self.records {
            address.peak = 0;
            address.was_full = false;
        }
    }

    pub(crate) fn handle_failed_connect(&mut self, peer: SocketAddr, now: Instant) {
        let Some(key) = self.find(peer) else { return };
        let address = &mut self.records[key];
        let since = address.outage.map_or(now, |outage| outage.since);
        address.outage = Some(Outage { since, last_failure: now });
        address.failed_connects += 1;
    }

    #[inline(never)]
    pub(super) fn add<T: Types>(&mut self, links: &mut Links, key: usize, record: &Connection<T>) {
        let address = &mut self.records[usize::from(record.address)];
        address.connections += 1;
        address.lasting += usize::from(is_lasting(record));
        address.leases += record.leases.len();
        if let Some(list) = address.list(record) {
            links.push_back(list, key);
        }
        address.peak = address.peak.max(address.leases);
        address.was_full |= !address.has_vacancy();
    }

    #[inline(never)]
    pub(super) fn remove<T: Types>(
        &mut self,
        links: &mut Links,
        key: usize,
        record: &Connection<T>,
    ) {
        let address = &mut self.records[usize::from(record.address)];
        address.connections -= 1;
        address.lasting -= usize::from(is_lasting(record));
        address.leases -= record.leases.len();
        if let Some(list) = address.list(record) {
            links.remove(list, key);
        }
    }

    /// In the order of the addresses.
    pub(crate) fn stats(&self, now: Instant) -> Vec<AddressStats> {
        let mut stats = Vec::from_iter(self.iter().map(|(_, address)| address.stats(now)));
        stats.sort_unstable_by_key(|stats| stats.address);
        stats
    }
}

/// How good an address is for a demand. Lower is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub(crate) grade: Grade,
    is_avoided: bool,
}

impl Address {
    pub(crate) fn new(peer: SocketAddr) -> Self {
        Self {
            peer,
            is_listed: true,
            health: Health::default(),
            outage: None,
            failed_connects: 0,
            next_scout: None,
            connections: 0,
            lasting: 0,
            leases: 0,
            peak: 0,
            was_full: false,
            idle: List::default(),
            shared: List::default(),
            replaced: List::default(),
        }
    }

    pub(crate) fn rank(&self, avoid: Option<SocketAddr>) -> Rank {
        Rank { grade: self.health.grade(), is_avoided: avoid == Some(self.peer) }
    }

    pub(crate) fn has_just_failed_to_connect(&self, now: Instant) -> bool {
        self.outage.is_some_and(|outage| now < outage.last_failure + AVOIDED_FOR)
    }

    pub(crate) fn has_vacancy(&self) -> bool {
        self.idle.len() + self.shared.len() + self.replaced.len() > 0
    }

    pub(crate) fn is_due_a_probe(&self, demands: u64, now: Instant) -> bool {
        self.health.sickness.as_ref().is_some_and(|it| it.is_due_a_probe(demands, now))
    }

    pub(crate) fn stats(&self, now: Instant) -> AddressStats {
        let outage = self.outage.filter(|_| self.connections == 0);
        let state = match self.health.grade() {
            _ if outage.is_some() => AddressState::Unreachable,
            Grade::Healthy if self.health.requests == 0 => AddressState::Unjudged,
            Grade::Healthy => AddressState::Healthy,
            Grade::Slow => AddressState::Slow,
            Grade::Failing => AddressState::Failing,
        };
        let sick_since = self.health.sickness.as_ref().map(|sickness| sickness.since);
        let sick_since = crate::earliest(sick_since, outage.map(|outage| outage.since));
        AddressStats {
            address: self.peer,
            state,
            sick_for: sick_since.map(|since| now.saturating_duration_since(since)),
            latency: self.health.latency,
            requests: self.health.requests,
            failures: self.health.failures,
            failed_connects: self.failed_connects,
            connections: self.connections,
            leased: self.leases,
        }
    }

    fn list<T: Types>(&mut self, record: &Connection<T>) -> Option<&mut List> {
        match record.vacancy().filter(|_| record.tag.is_none())? {
            Vacancy::Paused | Vacancy::Withheld => None,
            _ if record.outlook == Outlook::Replaced => Some(&mut self.replaced),
            Vacancy::Whole => Some(&mut self.idle),
            Vacancy::Stream => Some(&mut self.shared),
        }
    }
}

fn is_lasting<T: Types>(record: &Connection<T>) -> bool {
    record.tag.is_none() && matches!(record.outlook, Outlook::Sound | Outlook::Expiring)
}

impl Index<usize> for Addresses {
    type Output = Address;

    fn index(&self, key: usize) -> &Address {
        &self.records[key]
    }
}

impl IndexMut<usize> for Addresses {
    fn index_mut(&mut self, key: usize) -> &mut Address {
        &mut self.records[key]
    }
}

/// Beyond this many, the table keeps only addresses that have a connection, which the limits bound.
const MOST_ADDRESSES: usize = 32;
/// Longer than the time between scouts, so that on a busy route no waiter's dial meets the outage.
const AVOIDED_FOR: Duration = Duration::from_secs(10);
