//! A **scout** is a dial to one certain address, which no waiter counts on and whose failure says
//! nothing of the route. A steered route has at most one at a time. It goes to an address that:
//!
//! 1. is sick, is due a probe, and has no connection for it;
//! 2. has no connection, so that there is something to compare a slow address with, or has failed
//!    to take one;
//! 3. has too few connections for its share, as after a recovery.
//!
//! At a limit, the scout takes the slot of a connection whose address is sick or has clearly more.

use std::time::{Duration, Instant};

use super::Pool;
use crate::records::{Address, Addresses, State};
use crate::signs::{Grade, Standing};
use crate::{Action, Aim, CloseReason, Types};

impl<T: Types> Pool<T> {
    /// A demand has come to a steered route. Now and then this decides where a scout is wanted.
    /// Unless the demand `is_plain`, it keeps its connection, and spreading would be of no use to it.
    pub(super) fn survey(&mut self, key: usize, is_plain: bool, now: Instant) {
        let route = &mut self.routes[key];
        // Where slots may run short, a connection that no request needs is not worth one.
        let is_crowded = (self.connections.slots() - route.slots()) * 2 >= self.limits.max_total;
        // A dial in flight may be bound for the very address that has no connection.
        let may_spread = !is_crowded && route.holdings.connecting() == 0;
        // Requests that pile up before any has ended may all be on a slow or hanging address.
        let is_unanswered = route.counters.releases == 0;
        let idle_life = if is_unanswered { Some(Duration::MAX) } else { route.idle_life };
        let idle_life = idle_life.filter(|_| may_spread).unwrap_or_default();
        let Some(addresses) = route.holdings.addresses.as_deref_mut() else { return };
        addresses.demands += 1;
        if is_unanswered {
            addresses.survey.hurry();
        }
        let Some(gap) = addresses.survey.handle_demand(now) else { return };
        addresses.wanted = short_of_a_probe(addresses, now);
        if addresses.wanted.is_none() && is_plain {
            addresses.wanted = unconnected(addresses, gap, idle_life, now);
            if addresses.wanted.is_none()
                && let Some(short) = short_of_its_share(addresses, now)
            {
                addresses.wanted = Some(short);
                // It may be short of hundreds.
                addresses.survey.hurry();
            }
        }
        addresses.forget_peaks();
    }

    /// The route is to have a further shared connection. Returns whether its next review will send a
    /// scout for that, to an address that has none.
    pub(super) fn widen_by_scout(&mut self, route: usize, now: Instant) -> bool {
        let Some(addresses) = self.routes[route].holdings.addresses.as_deref_mut() else {
            return false;
        };
        let unconnected = unconnected(addresses, Duration::ZERO, Duration::MAX, now);
        addresses.wanted = addresses.wanted.or(unconnected);
        self.may_scout(route)
    }

    /// Starts the scout that is wanted, and gives up one that is overdue. Returns when to look again.
    pub(super) fn scout(
        &mut self,
        route: usize,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        if self.may_scout(route) {
            if !self.has_slot_on(route) {
                let idle = self.connections.oldest_first(self.routes[route].holdings.idle());
                let spare = idle.take(LOOKS).find(|&key| self.is_spare(key))?;
                self.close_connection(spare, CloseReason::MadeRoom, now, actions);
            }
            self.start_scout(route, now, actions);
        }
        let scout = self.routes[route].holdings.scout()?;
        let State::Connecting { chance_ends, .. } = self.connections[scout].state else {
            unreachable!("a scout is a dial")
        };
        if now < chance_ends {
            return Some(chance_ends);
        }
        self.abort(scout, actions);
        self.blame_scouted(route, now);
        None
    }

    /// Whether a connection that has come free is to be closed, so that a scout has its slot.
    pub(super) fn yields_to_scout(&self, key: usize) -> bool {
        let route = self.connections[key].route;
        self.may_scout(route) && !self.has_slot_on(route) && self.is_spare(key)
    }

    fn may_scout(&self, key: usize) -> bool {
        let route = &self.routes[key];
        route.wants_scout()
            && route.holdings.scout().is_none()
            && route.reach.standing() == Standing::Proven
            // A scout that hangs must not hold the only slot that the route can have.
            && self.attainable(key, 2) == 2
            && !self.closed
            && !self.claims.has_other_than(key)
            && !self.is_over_a_limit(key)
    }

    /// Whether the wanted address has a better right to this connection's slot.
    fn is_spare(&self, key: usize) -> bool {
        let record = &self.connections[key];
        let Some(addresses) = self.routes[record.route].addresses() else { return false };
        let Some(wanted) = addresses.wanted.map(|wanted| &addresses[wanted]) else { return false };
        let own = &addresses[usize::from(record.address)];
        let is_worse = own.health.grade() > wanted.health.grade();
        record.tag.is_none() && (is_worse || own.lasting >= wanted.lasting + 2)
    }

    fn start_scout(&mut self, route: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let chance_ends = now + self.patience(route) * 2;
        let Some(addresses) = self.routes[route].holdings.addresses.as_deref_mut() else { return };
        let Some(wanted) = addresses.wanted.take() else { return };
        let peer = addresses[wanted].peer;
        addresses[wanted].next_scout = Some(now + SCOUT_PAUSE);
        addresses.scouted = Some(peer);

        let state = State::Connecting { chance_ends, is_scout: true };
        let scout = self.connections.add_dial(&mut self.routes, route, state, now);
        self.count(route, |count| count.dials += 1);
        let name = self.routes[route].name.clone();
        actions.push(Action::Dial(self.connections.id(scout), name, Aim::Only(peer)));
    }

    pub(super) fn blame_scouted(&mut self, route: usize, now: Instant) {
        if let Some(addresses) = self.routes[route].holdings.addresses.as_deref_mut()
            && let Some(peer) = addresses.scouted
        {
            addresses.handle_failed_connect(peer, now);
        }
    }
}

/// The addresses that may be sent a scout now.
fn scoutable(addresses: &Addresses, now: Instant) -> impl Iterator<Item = (usize, &Address)> {
    addresses.iter().filter(move |(_, address)| {
        let after_outage = address.outage.map(|outage| outage.last_failure + SCOUT_PAUSE);
        address.is_listed && address.next_scout.max(after_outage).is_none_or(|next| next <= now)
    })
}

fn short_of_a_probe(addresses: &Addresses, now: Instant) -> Option<usize> {
    scoutable(addresses, now)
        .find(|(_, address)| {
            address.is_due_a_probe(addresses.demands, now) && !address.has_vacancy()
        })
        .map(|(key, _)| key)
}

/// A further address is worth a connection if demands that come `gap` apart can keep all in use.
/// One that has failed to connect is tried again in any case, since no other dial goes there.
fn unconnected(
    addresses: &Addresses,
    gap: Duration,
    idle_life: Duration,
    now: Instant,
) -> Option<usize> {
    let is_healthy = |address: &Address| address.health.grade() == Grade::Healthy;
    let in_use = addresses.iter().filter(|(_, it)| is_healthy(it) && it.lasting > 0).count();
    let stays_warm = gap.saturating_mul(USES_PER_IDLE_LIFE * (in_use as u32 + 1)) < idle_life;
    let has_room = stays_warm && in_use < MOST_SPREAD;
    scoutable(addresses, now)
        .filter(|(_, it)| is_healthy(it) && addresses.is_in_family(it))
        .filter(|(_, address)| (has_room && address.lasting == 0) || address.outage.is_some())
        .min_by_key(|&(key, address)| (address.outage.is_some(), address.next_scout, key))
        .map(|(key, _)| key)
}

/// An address whose connections were all busy, while another had two more of them in use.
fn short_of_its_share(addresses: &Addresses, now: Instant) -> Option<usize> {
    let most = addresses.iter().map(|(_, address)| address.peak.min(address.lasting)).max()?;
    scoutable(addresses, now)
        .filter(|(_, it)| it.health.grade() == Grade::Healthy && it.was_full)
        .filter(|(_, address)| address.lasting > 0 && address.lasting + 2 <= most)
        .min_by_key(|(_, address)| address.lasting)
        .map(|(key, _)| key)
}

/// The least time between scouts to an address that fail, or whose connection serves nobody.
const SCOUT_PAUSE: Duration = Duration::from_secs(3);
/// A light load is spread over at most this many addresses, as each costs a handshake.
const MOST_SPREAD: usize = 8;
/// A connection that is used this often on average very seldom expires.
const USES_PER_IDLE_LIFE: u32 = 8;
/// How many of the oldest idle connections are looked at for a spare one.
const LOOKS: usize = 8;
