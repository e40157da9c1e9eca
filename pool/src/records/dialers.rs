//! The routes that have dials in flight, in the orders in which they give one up.

use std::cmp::Reverse;
use std::time::Instant;

use crate::heap::Heap;
use crate::signs::Standing;

/// One route's dials in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialing {
    pub(crate) standing: Standing,
    pub(crate) count: usize,
    /// When the oldest dial has had its chance.
    pub(crate) chance_ends: Instant,
}

#[derive(Debug, Default)]
pub(crate) struct Dialers {
    /// Routes that are not doubted, by their number of dials.
    trusted: Heap<Reverse<usize>>,
    /// Doubted routes that have more dials than `PROBES`, by their number.
    storming: Heap<Reverse<usize>>,
    untried: Heap<Reverse<Instant>>,
    doubted: Heap<Instant>,
}

impl Dialers {
    #[inline]
    pub(crate) fn contains(&self, route: usize) -> bool {
        self.trusted.contains(route) || self.doubted.contains(route)
    }

    /// Puts `dialing` in place of what is on file for the route.
    pub(crate) fn file(&mut self, route: usize, dialing: Option<Dialing>) {
        if dialing.is_none() && !self.contains(route) {
            return;
        }
        let doubted = dialing.filter(|it| it.standing == Standing::Doubted);
        let trusted = dialing.filter(|it| it.standing != Standing::Doubted);
        let untried = dialing.filter(|it| it.standing == Standing::Untried);
        self.trusted.set(route, trusted.map(|it| Reverse(it.count)));
        self.storming
            .set(route, doubted.filter(|it| it.count > PROBES).map(|it| Reverse(it.count)));
        self.untried.set(route, untried.map(|it| Reverse(it.chance_ends)));
        self.doubted.set(route, doubted.map(|it| it.chance_ends));
    }

    /// How many routes of a standing that is not proven are dialling.
    pub(crate) fn unproven(&self, standing: Standing) -> usize {
        match standing {
            Standing::Proven => 0,
            Standing::Untried => self.untried.len(),
            Standing::Doubted => self.doubted.len(),
        }
    }

    /// The route with the most dials, of those that are not doubted.
    pub(crate) fn most_dials(&self) -> Option<usize> {
        self.trusted.peek().map(|(_, route)| route)
    }

    /// A doubted route that has more dials than it needs to notice that its host is back.
    pub(crate) fn storming(&self) -> Option<usize> {
        self.storming.peek().map(|(_, route)| route)
    }

    /// The untried route that began last, and so has least to lose.
    pub(crate) fn newest_untried(&self) -> Option<usize> {
        self.untried.peek().map(|(_, route)| route)
    }

    /// The doubted route whose chance ends first, and when.
    pub(crate) fn oldest_doubted(&self) -> Option<(Instant, usize)> {
        self.doubted.peek()
    }
}

/// A doubted route keeps its oldest dial, which may only be slow, and a fresh one.
pub(crate) const PROBES: usize = 2;
