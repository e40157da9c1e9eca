//! The routes that want a dial, and may have one by their own limit and record. A claim that stands
//! marks a route that only `max_total` holds back.

use std::time::Instant;

use crate::heap::Heap;
use crate::signs::Standing;

/// Why a route wants a dial.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// For a waiter. The route's standing says what the dial is likely to be worth.
    Waiter(Standing),
    /// To have as many connections as its `min_idle`.
    Minimum,
    /// For anything else that nobody waits for.
    Spare,
}

impl Need {
    pub(crate) const ALL: [Self; 5] = [
        Self::Waiter(Standing::Proven),
        Self::Waiter(Standing::Untried),
        Self::Waiter(Standing::Doubted),
        Self::Minimum,
        Self::Spare,
    ];

    fn index(self) -> usize {
        match self {
            Self::Waiter(standing) => standing as usize,
            Self::Minimum => 3,
            Self::Spare => 4,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    pub(crate) need: Need,
    /// The slots that the route has. Whoever has fewest goes first.
    pub(crate) held: usize,
    /// Its place among claims that hold as many.
    pub(crate) turn: Instant,
    pub(crate) filed: Instant,
}

#[derive(Debug, Default)]
pub(crate) struct Claims {
    /// For each need, routes by `held` and `turn`.
    by_need: [Heap<(usize, Instant)>; Need::ALL.len()],
    len: usize,
}

impl Claims {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The route with the best claim for `need`.
    pub(crate) fn first(&self, need: Need) -> Option<usize> {
        self.by_need[need.index()].peek().map(|(_, route)| route)
    }

    /// Puts `claim` in place of the route's `standing` one.
    pub(crate) fn file(
        &mut self,
        route: usize,
        standing: &mut Option<Claim>,
        claim: Option<Claim>,
    ) {
        if *standing == claim {
            return;
        }
        if let Some(old) = std::mem::replace(standing, claim) {
            self.by_need[old.need.index()].set(route, None);
            self.len -= 1;
        }
        if let Some(new) = claim {
            self.by_need[new.need.index()].set(route, Some((new.held, new.turn)));
            self.len += 1;
        }
    }
}
