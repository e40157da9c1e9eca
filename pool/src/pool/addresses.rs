//! The pool learns a host's addresses from its dials, and their health from its requests.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::Pool;
use crate::records::State;
use crate::signs::{Baselines, Finding, Grade, Others, Speed};
use crate::{Action, AddressStats, Aim, ConnectionId, Opened, Outcome, Reached, Sample, Types};

impl<T: Types> Pool<T> {
    /// As [`handle_dialed`](Self::handle_dialed), for a route that has addresses. All dials of such
    /// a route must end here.
    pub fn handle_dialed_to(
        &mut self,
        id: ConnectionId,
        opened: Opened<T::Handle>,
        reached: Reached<'_>,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Instant> {
        if let Some(State::Connecting { is_scout, .. }) = self.connections.state(id) {
            self.note_peer(id.key, reached, is_scout, now);
        }
        self.handle_dialed(id, opened, now, actions)
    }

    /// A request has ended on a connection whose [`Grant::is_steered`](crate::Grant::is_steered).
    /// Call this before its lease ends. Returns the address, if its state has changed between
    /// healthy, slow and failing.
    pub fn handle_sample(
        &mut self,
        id: ConnectionId,
        sample: Sample,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<AddressStats> {
        let Some(State::Leased { .. } | State::Idle { .. }) = self.connections.state(id) else {
            return None;
        };
        let record = &self.connections[id.key];
        let (route, key) = (record.route, usize::from(record.address));
        let addresses = self.routes[route].holdings.addresses.as_deref_mut()?;
        let finding = finding(sample, &addresses.baselines)?;
        let before = addresses[key].health.grade();

        if let Outcome::Answered(Some(time)) = sample.outcome {
            addresses[key].health.handle_latency(time);
            if before != Grade::Slow {
                addresses.baselines.handle_answer(sample.endpoint, time);
            }
        }
        let others = if matches!(finding, Finding::Failure | Finding::Timed(Speed::Slow, _)) {
            let others = addresses.iter().filter(|&(other, _)| other != key);
            addresses[key].health.compare(others.map(|(_, address)| &address.health))
        } else {
            Others::default()
        };
        let demands = addresses.demands;
        let address = &mut addresses[key];
        address.next_scout = None;
        address.health.handle_finding(finding, others, demands, now);
        if address.health.grade() == before {
            return None;
        }

        let stats = address.stats(now);
        if address.health.grade() == Grade::Healthy {
            addresses.handle_recovery();
        }
        self.count(route, |count| count.sick_addresses += u64::from(before == Grade::Healthy));
        self.reconcile(route, now, actions);
        Some(stats)
    }

    /// Where a dial of `route` is to go, if its waiter would `avoid` an address.
    pub(super) fn aim(&self, route: usize, avoid: Option<SocketAddr>, now: Instant) -> Aim {
        let Some(addresses) = self.routes[route].addresses() else {
            return Aim::AnyBefore(Vec::from_iter(avoid));
        };
        let best = addresses.best_dialable(avoid);
        let last = addresses.iter().filter_map(|(_, address)| {
            let (is_out, rank) = (address.has_just_failed_to_connect(now), address.rank(avoid));
            (is_out || best.is_some_and(|best| best < rank)).then_some((is_out, rank, address.peer))
        });
        let mut last = Vec::from_iter(last);
        last.sort_unstable();
        Aim::AnyBefore(last.into_iter().map(|(.., peer)| peer).collect())
    }

    /// A route has a table of addresses only while it knows of more than one.
    fn note_peer(&mut self, dial: usize, reached: Reached<'_>, is_scout: bool, now: Instant) {
        let route = &mut self.routes[self.connections[dial].route];
        let earlier = route.peer.replace(reached.peer).filter(|_| route.holdings.open() > 0);
        if !route.is_steered() {
            let first = earlier.unwrap_or(reached.peer);
            if first == reached.peer && reached.addresses.len() <= 1 {
                return;
            }
            self.connections.begin_steering(&mut route.holdings, first, now);
        }
        let addresses = route.holdings.addresses.as_deref_mut().expect("the route is steered");
        let address = addresses.update(reached, is_scout, now);
        if addresses.len() == 1 {
            route.holdings.addresses = None;
        }
        self.connections.set_address(dial, address);
    }
}

/// A request that was given up counts only if its answer was overdue by then. Lateness that the
/// client's `lag` explains is not held against the address.
fn finding(Sample { endpoint, outcome, lag }: Sample, baselines: &Baselines) -> Option<Finding> {
    let speed_at_best = |time: Duration| baselines.speed(endpoint, time.saturating_sub(lag));
    match outcome {
        Outcome::Failed => Some(Finding::Failure),
        Outcome::Answered(None) => Some(Finding::Success),
        Outcome::Answered(Some(time)) => match baselines.speed(endpoint, time) {
            Some(Speed::Slow) if speed_at_best(time) != Some(Speed::Slow) => Some(Finding::Success),
            Some(speed) => Some(Finding::Timed(speed, time)),
            None => Some(Finding::Success),
        },
        Outcome::TimedOut(time) => match baselines.speed(endpoint, time) {
            Some(Speed::Slow | Speed::Middling) => Some(Finding::Failure),
            Some(Speed::Quick) => None,
            // An endpoint that never answers, on a route that does, is a long poll.
            None => baselines.is_empty().then_some(Finding::Failure),
        },
        // The loser of a hedge is cancelled long before its answer would have proved slow.
        Outcome::Cancelled(time) => match speed_at_best(time)? {
            Speed::Slow | Speed::Middling => Some(Finding::Timed(Speed::Slow, time)),
            Speed::Quick => None,
        },
    }
}
