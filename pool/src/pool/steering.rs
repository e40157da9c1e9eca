//! Which address a lease goes to, on a route whose host has several.
//!
//! Of the best addresses that have a vacancy, it is the one with the fewest leases. Chance breaks
//! ties, since taking turns could fall in step with the caller's own pattern of requests.
//!
//! A sick address's connections are the first to come free, so a demand passes them over and waits
//! for a dial to a better address. It does so only while that dial can be expected in good time.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::Pool;
use crate::records::{Address, Addresses, Outlook, State, Waiter};
use crate::signs::{Grade, Standing};
use crate::{Action, Demand, Entry, ReuseOrder, Types};

/// What an untagged connection is wanted for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wish {
    pub(super) takes: Takes,
    pub(super) near: Option<usize>,
    pub(super) avoid: Option<SocketAddr>,
    /// A connection that will not do.
    pub(super) not_on: Option<usize>,
    pub(super) probes: Probes,
}

/// Whether a request may be sent to a sick address, to see whether that has recovered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Probes {
    Never,
    /// A token or an explicit lease would stay on the address, so it goes only if nothing else does.
    IfNeglected,
    IfDue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Takes {
    Idle,
    Stream,
    Either,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Pick {
    pub(super) connection: usize,
    /// A dial could reach a better address.
    pub(super) is_second_best: bool,
}

impl Wish {
    pub(super) fn new(takes: Takes) -> Self {
        Self { takes, near: None, avoid: None, not_on: None, probes: Probes::Never }
    }

    /// A request that avoids an address has failed once already, and is no probe.
    fn of(takes: Takes, avoid: Option<SocketAddr>, is_plain: bool) -> Self {
        let probes = match (avoid, is_plain) {
            (Some(_), _) => Probes::Never,
            (None, false) => Probes::IfNeglected,
            (None, true) => Probes::IfDue,
        };
        Self { avoid, probes, ..Self::new(takes) }
    }

    fn of_waiter<T: Types>(waiter: &Waiter<T>, takes: Takes) -> Self {
        Self::of(takes, waiter.avoid(), waiter.tag.is_none() && !waiter.is_exclusive)
    }
}

impl<T: Types> Pool<T> {
    /// `find_connection`, for a steered route that has no idle connection with the demand's tag.
    #[inline(never)]
    pub(super) fn find_steered(
        &mut self,
        route: usize,
        demand: &Demand<T::Tag>,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<(usize, Duration)> {
        // A token stays with the server that has its state.
        if demand.tag.is_some()
            && let Some(key) = self.stream_at_once(route, demand, now)
        {
            return Some((key, Duration::ZERO));
        }
        let is_plain = demand.tag.is_none() && !demand.exclusive;
        self.survey(route, is_plain, now);
        loop {
            let may_share = is_plain && self.may_stream_at_once(route, demand);
            let takes = if may_share { Takes::Either } else { Takes::Idle };
            let mut wish = Wish { near: demand.near, ..Wish::of(takes, demand.avoid, is_plain) };
            // The time of a later attempt cannot be told from that of the earlier ones.
            if demand.entry != Entry::New {
                wish.probes = Probes::Never;
            }
            let key = self.pick(route, &wish, now, demand.deadline, now)?;
            if let Some(idle_for) = self.check_age(key, now, actions) {
                self.note_steered(key, now);
                return Some((key, idle_for));
            }
        }
    }

    /// The connection on which `waiter` is to have a stream. Follow its use with `note_steered`.
    pub(super) fn steered_stream(&self, waiter: usize, now: Instant) -> Option<usize> {
        self.pick_for_waiter(waiter, Takes::Stream, now)
    }

    /// Whether a connection that has come free is worse for `waiter` than a dial. If so it goes
    /// idle, and `serve_passed_over` has the last word.
    pub(super) fn is_passed_over(&self, key: usize, waiter: usize) -> bool {
        let record = &self.connections[key];
        let Some(addresses) = self.routes[record.route].addresses() else { return false };
        let (address, avoid) =
            (&addresses[usize::from(record.address)], self.waiters[waiter].avoid());
        record.tag.is_none() && self.is_second_best(record.route, addresses, address, avoid)
    }

    /// Gives idle connections to the waiters that no longer pass them over. Returns when the next
    /// will have waited long enough.
    pub(super) fn serve_passed_over(
        &mut self,
        route: usize,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        while !self.routes[route].holdings.idle().is_empty()
            && !self.closed
            && let Some(takers) = self.routes[route].queue.takers_of_whole(None)
            && let Some(key) = self.pick_for_waiter(takers.first, Takes::Idle, now)
        {
            if self.check_age(key, now, actions).is_some() {
                self.note_steered(key, now);
                self.serve(takers.first, key, now, actions);
            }
        }
        let first = &self.waiters[self.routes[route].queue.ordinary().first()?];
        let wish = Wish { probes: Probes::Never, ..Wish::of_waiter(first, Takes::Either) };
        self.best_steered(route, &wish, now).filter(|pick| pick.is_second_best)?;
        self.waits_until(route, first.since, first.deadline, now)
    }

    /// A connection is about to be leased. If its address is sick, the request is a probe.
    pub(super) fn note_steered(&mut self, key: usize, now: Instant) {
        let record = &self.connections[key];
        let Some(addresses) = self.routes[record.route].holdings.addresses.as_deref_mut() else {
            return;
        };
        let demands = addresses.demands;
        match &mut addresses[usize::from(record.address)].health.sickness {
            Some(sickness) if sickness.is_due_a_probe(demands, now) => {
                sickness.handle_probe(demands, now);
            }
            Some(sickness) => sickness.handle_use(),
            None => {}
        }
    }

    /// The best connection of a steered route for `wish`. It may be past its idle life or TTL.
    pub(super) fn best_steered(&self, route: usize, wish: &Wish, now: Instant) -> Option<Pick> {
        let addresses = self.routes[route].addresses()?;
        let candidates = addresses.iter().filter_map(|(key, address)| {
            let connection = self.best_at(address, wish)?;
            let record = &self.connections[connection];
            let is_probe = address.health.sickness.as_ref().is_some_and(|it| match wish.probes {
                Probes::Never => false,
                Probes::IfNeglected => it.is_neglected(addresses.demands, now),
                Probes::IfDue => it.is_due_a_probe(addresses.demands, now),
            });
            // As on any route, a stream stays near unless that has over half as much again.
            let is_near = record.capacity > 1 && record.home.map(|it| it.owner) == wish.near;
            let load = if is_near { address.leases * 2 / 3 } else { address.leases };
            let is_replaced = record.outlook == Outlook::Replaced;
            let lot = lot(addresses.demands, key);
            Some(((!is_probe, address.rank(wish.avoid), is_replaced, load, lot), key, connection))
        });
        let ((is_no_probe, ..), key, connection) = candidates.min()?;
        let is_second_best =
            is_no_probe && self.is_second_best(route, addresses, &addresses[key], wish.avoid);
        Some(Pick { connection, is_second_best })
    }

    fn pick_for_waiter(&self, waiter: usize, takes: Takes, now: Instant) -> Option<usize> {
        let waiter = &self.waiters[waiter];
        self.pick(waiter.route, &Wish::of_waiter(waiter, takes), waiter.since, waiter.deadline, now)
    }

    /// The best connection, unless a demand that came at `since` is better off waiting for a dial.
    fn pick(
        &self,
        route: usize,
        wish: &Wish,
        since: Instant,
        deadline: Option<Instant>,
        now: Instant,
    ) -> Option<usize> {
        let pick = self.best_steered(route, wish, now)?;
        let waits = pick.is_second_best && self.waits_until(route, since, deadline, now).is_some();
        (!waits).then_some(pick.connection)
    }

    fn is_second_best(
        &self,
        route: usize,
        addresses: &Addresses,
        address: &Address,
        avoid: Option<SocketAddr>,
    ) -> bool {
        if address.health.grade() == Grade::Healthy && avoid != Some(address.peer) {
            return false;
        }
        // A sick address's connection is closed to make room for a dial, and a healthy one's is not.
        let (dials, waiting) =
            (self.routes[route].holdings.dials().len(), self.routes[route].queue.waiting());
        let avoid = avoid.filter(|_| self.has_slot_on(route) || dials >= waiting.max(1));
        addresses.best_dialable(avoid).is_some_and(|best| best < address.rank(avoid))
    }

    /// Until when a demand that came at `since` is to wait for a dial, if it is to now. It keeps half
    /// of its time for the second best.
    fn waits_until(
        &self,
        key: usize,
        since: Instant,
        deadline: Option<Instant>,
        now: Instant,
    ) -> Option<Instant> {
        let route = &self.routes[key];
        let began = match route.holdings.dials().front() {
            _ if route.reach.standing() != Standing::Proven => return None,
            Some(dial) => self.connections[dial].since.max(since),
            None if self.is_due_a_first_dial(key, now) => now,
            // No dial starts while a connection that was probed may come back.
            None if self.hopes_for_withheld_until(key).is_some_and(|end| now < end) => since,
            None => return None,
        };
        let left = deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(began));
        let wait = self.patience(key).min(left / 2);
        let is_enough = route.reach.dial_time().is_none_or(|usual| usual <= wait);
        Some(began + wait).filter(|&until| is_enough && now < until)
    }

    /// The connection of one address that suits `wish` best. One that is being replaced comes last.
    fn best_at(&self, address: &Address, wish: &Wish) -> Option<usize> {
        let suits = |&key: &usize| {
            let is_idle = self.connections[key].leases.is_empty();
            wish.not_on != Some(key)
                && wish.takes != if is_idle { Takes::Stream } else { Takes::Idle }
        };
        let is_far = |key: usize| self.connections[key].home.map(|it| it.owner) != wish.near;
        let oldest_first = |list| self.connections.at_address(list).take(LOOKS).filter(suits);

        let idle = match self.order {
            ReuseOrder::NewestFirst => {
                let newest_first = self.connections.newest_at_address(&address.idle);
                let looks = if wish.near.is_some() { LOOKS } else { 2 };
                newest_first.take(looks).filter(suits).min_by_key(|&key| is_far(key))
            }
            ReuseOrder::OldestFirst => oldest_first(&address.idle).next(),
        };
        let load =
            |&key: &usize| self.connections[key].leases.len() * (2 + usize::from(is_far(key)));
        idle.or_else(|| oldest_first(&address.shared).min_by_key(load))
            .or_else(|| self.connections.at_address(&address.replaced).find(suits))
    }

    /// How long a connection has been idle. If its timer is late, it is closed or retired instead.
    pub(super) fn check_age(
        &mut self,
        key: usize,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Duration> {
        let record = &self.connections[key];
        let State::Idle { .. } = record.state else {
            return (!self.retire_if_past_ttl(key, now)).then_some(Duration::ZERO);
        };
        let idle_for = now.saturating_duration_since(record.since);
        let Some(reason) = record.expiry(idle_for, now) else { return Some(idle_for) };
        self.close_connection(key, reason, now, actions);
        None
    }
}

/// A number that looks random, by the finaliser of SplitMix64. The pool stays deterministic.
fn lot(demand: u64, address: usize) -> u64 {
    let mut lot = (demand << 16 | address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    lot = (lot ^ lot >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (lot ^ lot >> 27).wrapping_mul(0x94d0_49bb_1331_11eb)
}

/// How many connections of an address are looked at for one that is near, or has few leases.
const LOOKS: usize = 4;
