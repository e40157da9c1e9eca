//! The origin's addresses, for a proxy that is not left to look them up.
//!
//! A proxy hangs up when it cannot reach an address. So such a dial is a lookup, and then a round of
//! connecting to the proxy for each address, until one is open.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Instant;

use moorline_reactor::Deadline;

pub(super) enum Destinations {
    /// The route has no proxy, or one that is given the name.
    NotNeeded,
    Awaited,
    /// The first is being tried.
    Known(VecDeque<SocketAddr>),
}

impl Destinations {
    pub(super) fn current(&self) -> Option<SocketAddr> {
        let Self::Known(addresses) = self else { return None };
        addresses.front().copied()
    }

    /// Returns whether there was another address to move on to.
    pub(super) fn move_on(&mut self) -> bool {
        let Self::Known(addresses) = self else { return false };
        addresses.len() > 1 && addresses.pop_front().is_some()
    }

    /// The deadline of the next round. An address that is silent leaves the others half of the time.
    pub(super) fn share_of(&self, deadline: Deadline, now: Instant) -> Deadline {
        match (self, deadline.halfway(now)) {
            (Self::Known(addresses), Some(halfway)) if addresses.len() > 1 => {
                Deadline::new(now, halfway - now)
            }
            _ => deadline,
        }
    }
}
