//! One route's waiters, and which of them could have a connection. [`Waiters`](super::Waiters)
//! keeps the lists.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::waiters::{Kind, Waiter};
use crate::Types;
use crate::list::List;

/// The two ends of a line of waiters that could all take a certain connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Takers {
    pub(crate) first: usize,
    pub(crate) newest: usize,
}

/// Each list is in the order of service.
#[derive(Debug)]
pub(crate) struct Queue<T: Types> {
    pub(super) replays: Line,
    pub(super) ordinary: Line,
    /// The ordinary waiters that have a tag.
    pub(super) by_tag: HashMap<T::Tag, List>,
    /// The ordinary waiters that have no tag and are not exclusive.
    pub(super) plain: List,
    /// How many waiters are exclusive.
    pub(super) exclusive: usize,
    pub(super) warm_ups: List,
    /// The count and key of each warm-up, so that a large one does not hold up a small one.
    pub(super) warm_ups_by_count: BTreeSet<(usize, usize)>,
}

impl<T: Types> Queue<T> {
    /// Waiters of every kind.
    pub(crate) fn len(&self) -> usize {
        self.waiting() + self.warm_ups.len()
    }

    /// Waiters for a lease, so not warm-ups.
    pub(crate) fn waiting(&self) -> usize {
        self.replays.len() + self.ordinary.len()
    }

    pub(crate) fn first(&self) -> Option<usize> {
        self.replays.first().or(self.ordinary.first())
    }

    pub(crate) fn replays(&self) -> &Line {
        &self.replays
    }

    pub(crate) fn ordinary(&self) -> &Line {
        &self.ordinary
    }

    pub(crate) fn warm_ups(&self) -> &List {
        &self.warm_ups
    }

    /// The count and key of the warm-up that asks for the fewest connections.
    pub(crate) fn smallest_warm_up(&self) -> Option<(usize, usize)> {
        self.warm_ups_by_count.first().copied()
    }

    pub(crate) fn largest_warm_up_count(&self) -> usize {
        self.warm_ups_by_count.last().map_or(0, |&(count, _)| count)
    }

    /// The ordinary waiters that could have a connection with `tag` and no lease.
    pub(crate) fn takers_of_whole(&self, tag: Option<&T::Tag>) -> Option<Takers> {
        match tag {
            Some(tag) => ends(self.by_tag.get(tag)?),
            None => Some(Takers { first: self.ordinary.first()?, newest: self.ordinary.newest()? }),
        }
    }

    /// The ordinary waiters that could join the leases of a connection with `tag`. With a tag, some
    /// of them may be exclusive.
    pub(crate) fn takers_of_stream(&self, tag: Option<&T::Tag>) -> Option<Takers> {
        match tag {
            Some(tag) => ends(self.by_tag.get(tag)?),
            None => ends(&self.plain),
        }
    }

    /// How many connections the waiters need at least, because some cannot share with others.
    pub(crate) fn parties(&self) -> usize {
        let has_plain = self.plain.len() + self.replays.len() > 0;
        self.exclusive + self.by_tag.len() + usize::from(has_plain)
    }

    pub(super) fn list(&mut self, record: &Waiter<T>) -> &mut List {
        let line = match record.kind {
            Kind::Replay => &mut self.replays,
            Kind::Ordinary => &mut self.ordinary,
            Kind::WarmUp(_) => return &mut self.warm_ups,
        };
        if record.is_covered() { &mut line.covered } else { &mut line.uncovered }
    }

    /// The list of those with which an ordinary waiter could share a connection.
    pub(super) fn party(&mut self, record: &Waiter<T>) -> Option<&mut List> {
        match (record.kind, &record.tag) {
            (Kind::Ordinary, Some(tag)) => Some(self.by_tag.entry(tag.clone()).or_default()),
            (Kind::Ordinary, None) if !record.is_exclusive => Some(&mut self.plain),
            _ => None,
        }
    }
}

fn ends(list: &List) -> Option<Takers> {
    Some(Takers { first: list.front()?, newest: list.back()? })
}

/// Waiters of one kind: first those that the dials in flight cover, and then the rest.
#[derive(Debug, Default)]
pub(crate) struct Line {
    pub(super) covered: List,
    pub(super) uncovered: List,
}

impl Line {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.covered.len() + self.uncovered.len()
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<usize> {
        self.covered.front().or(self.uncovered.front())
    }

    #[inline]
    pub(crate) fn newest(&self) -> Option<usize> {
        self.uncovered.back().or(self.covered.back())
    }
}

impl<T: Types> Default for Queue<T> {
    fn default() -> Self {
        Self {
            replays: Line::default(),
            ordinary: Line::default(),
            by_tag: HashMap::default(),
            plain: List::default(),
            exclusive: 0,
            warm_ups: List::default(),
            warm_ups_by_count: BTreeSet::new(),
        }
    }
}
