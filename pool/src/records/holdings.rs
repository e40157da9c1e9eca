//! One route's connections, and which of them suits a demand. [`Connections`] keeps the lists.

use super::shelves::Shelves;
use super::{Addresses, Connections};
use crate::list::List;
use crate::{ReuseOrder, Types};

/// Each list is oldest first.
#[derive(Debug)]
pub(crate) struct Holdings<T: Types> {
    pub(super) dials: List,
    /// The dials that no waiter counts on, of which there is at most one.
    pub(super) scouts: List,
    pub(super) idle: List,
    pub(super) leases: List,
    /// How many connections are open, and how many of those are retired.
    pub(super) open: usize,
    pub(super) retired: usize,
    /// How many idle connections are not sound.
    pub(super) ending: usize,
    /// How many connections are sound and could serve an untagged demand now.
    pub(super) ready: usize,
    /// The idle connections.
    pub(super) whole: Shelves<T>,
    /// The leased connections that have room for a stream.
    pub(super) shared: Shelves<T>,
    /// How many connections have a capacity of zero, and are not retired.
    pub(super) paused: usize,
    /// How many connections have room that is withheld.
    pub(super) withheld: usize,
    /// The connections by address, if the host has several.
    pub(crate) addresses: Option<Box<Addresses>>,
}

impl<T: Types> Holdings<T> {
    pub(crate) fn dials(&self) -> &List {
        &self.dials
    }

    pub(crate) fn scout(&self) -> Option<usize> {
        self.scouts.front()
    }

    /// The dials and the scout.
    pub(crate) fn connecting(&self) -> usize {
        self.dials.len() + self.scouts.len()
    }

    pub(crate) fn idle(&self) -> &List {
        &self.idle
    }

    pub(crate) fn leases(&self) -> &List {
        &self.leases
    }

    /// Whether some connection that is not retired has a capacity of zero.
    pub(crate) fn is_paused(&self) -> bool {
        self.paused > 0
    }

    /// Whether some idle connection is near its end.
    pub(crate) fn has_ending(&self) -> bool {
        self.ending > 0
    }

    pub(crate) fn has_withheld(&self) -> bool {
        self.withheld > 0
    }

    pub(crate) fn open(&self) -> usize {
        self.open
    }

    /// The open connections that may yet be leased.
    pub(crate) fn usable(&self) -> usize {
        self.open - self.retired
    }

    /// What counts towards `min_idle`. A shared connection does while it has room, or else each
    /// request would be answered with a dial.
    pub(crate) fn ready(&self) -> usize {
        self.ready
    }

    /// What counts against the limits.
    pub(crate) fn slots(&self) -> usize {
        self.leases.len() + self.idle.len() + self.connecting()
    }

    /// Whether some connection has leases, and room for a further one.
    pub(crate) fn has_shared(&self) -> bool {
        self.shared.len > 0
    }

    pub(crate) fn has_idle_with(&self, tag: Option<&T::Tag>) -> bool {
        tag.is_some_and(|tag| self.whole.by_tag.contains_key(tag))
    }

    /// The tags of the connections that have room for a further lease.
    pub(crate) fn shared_tags(&self) -> impl Iterator<Item = &T::Tag> {
        self.shared.by_tag.keys()
    }

    /// The idle connection that suits a demand best.
    ///
    /// One that is being replaced comes last. Otherwise it could keep the load off a connection
    /// that will be needed next, which would then expire unused and with no replacement.
    pub(crate) fn best_idle(
        &self,
        connections: &Connections<T>,
        tag: Option<&T::Tag>,
        near: Option<usize>,
        order: ReuseOrder,
    ) -> Option<usize> {
        let Shelves { by_tag, by_owner, replaced, .. } = &self.whole;
        let tagged = tag.and_then(|tag| by_tag.get(tag));
        let since = |key: &usize| connections[*key].since;
        match order {
            ReuseOrder::NewestFirst => tagged
                .and_then(List::back)
                .or_else(|| by_owner.get(near?)?.back())
                .or_else(|| by_owner.iter().filter_map(List::back).max_by_key(since))
                .or_else(|| replaced.back()),
            // Staying near would keep the rotation away from the other owners' connections.
            ReuseOrder::OldestFirst => tagged
                .and_then(List::front)
                .or_else(|| by_owner.iter().filter_map(List::front).min_by_key(since))
                .or_else(|| replaced.front()),
        }
    }

    /// The leased connection that is best for a further lease: that of the owner with the lightest
    /// load, or a near one that has not much over half as much again. Without that bound, leases that
    /// each lead to the next would never leave the first connection. One owner's connections take
    /// turns.
    pub(crate) fn best_shared(
        &self,
        connections: &Connections<T>,
        tag: Option<&T::Tag>,
        near: Option<usize>,
    ) -> Option<usize> {
        let Shelves { by_tag, by_owner, replaced, .. } = &self.shared;
        if let Some(tag) = tag {
            return by_tag.get(tag)?.front();
        }
        let load = |key: &usize| connections[*key].leases.len();
        let Some(lightest) = by_owner.iter().filter_map(List::front).min_by_key(load) else {
            return replaced.front();
        };
        let near = near.and_then(|owner| by_owner.get(owner)?.front());
        near.filter(|near| load(near) <= load(&lightest) * 3 / 2 + 1).or(Some(lightest))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open + self.connecting() == 0
    }

    pub(super) fn dials_mut(&mut self, is_scout: bool) -> &mut List {
        if is_scout { &mut self.scouts } else { &mut self.dials }
    }
}

impl<T: Types> Default for Holdings<T> {
    fn default() -> Self {
        Self {
            dials: List::default(),
            scouts: List::default(),
            idle: List::default(),
            leases: List::default(),
            open: 0,
            retired: 0,
            ending: 0,
            ready: 0,
            whole: Shelves::default(),
            shared: Shelves::default(),
            paused: 0,
            withheld: 0,
            addresses: None,
        }
    }
}
