//! The routes that want a slot, and may have one by their own limit and record. A claim that stands
//! marks a route that only `max_total` holds back.

use std::time::Instant;

use crate::heap::Heap;
use crate::signs::Standing;

/// Why a route wants a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// For a waiter. The route's standing says what the slot is likely to be worth.
    Waiter(Standing),
    /// To have as many connections as its `min_idle`.
    Minimum,
    /// For anything else that nobody waits for.
    Standby,
}

impl Need {
    fn index(self) -> usize {
        match self {
            Self::Waiter(standing) => standing as usize,
            Self::Minimum => 3,
            Self::Standby => 4,
        }
    }
}

/// What a route will do with a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Dial,
    /// A further lease on a connection that has some.
    Stream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    pub(crate) need: Need,
    pub(crate) purpose: Purpose,
    /// The slots that the route has. Whoever has fewest goes first.
    pub(crate) slots: usize,
    /// The claim's place among those of routes that have as many.
    pub(crate) turn: Instant,
    pub(crate) filed: Instant,
    /// The slot is one of the route's reserve.
    pub(crate) is_reserved: bool,
}

impl Claim {
    /// Claims are ranked within a class. There is one for each need, and one for reserved slots.
    pub(crate) const CLASSES: usize = 6;

    fn class(self) -> usize {
        if self.is_reserved { Self::CLASSES - 1 } else { self.need.index() }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Claims {
    /// For each class, routes by `slots` and `turn`.
    by_class: [Heap<(usize, Instant)>; Claim::CLASSES],
    by_route: Vec<Option<Claim>>,
    len: usize,
}

impl Claims {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(crate) fn of(&self, route: usize) -> Option<Claim> {
        *self.by_route.get(route)?
    }

    pub(crate) fn has_other_than(&self, route: usize) -> bool {
        self.len > usize::from(self.of(route).is_some())
    }

    /// The best claim of `class`, and its route.
    pub(crate) fn first(&self, class: usize) -> Option<(usize, Claim)> {
        let (_, route) = self.by_class[class].peek()?;
        Some((route, self.of(route)?))
    }

    /// Puts `claim` in place of the one that the route has.
    pub(crate) fn file(&mut self, route: usize, claim: Option<Claim>) {
        if self.of(route) == claim {
            return;
        }
        self.by_route.resize(self.by_route.len().max(route + 1), None);
        if let Some(old) = std::mem::replace(&mut self.by_route[route], claim) {
            self.by_class[old.class()].set(route, None);
            self.len -= 1;
        }
        if let Some(new) = claim {
            self.by_class[new.class()].set(route, Some((new.slots, new.turn)));
            self.len += 1;
        }
    }
}
