//! The pool against a naive model, over random events.
//!
//! The model is two vectors that it searches for every question. It does not predict the pool's
//! choices where the rules leave one. Instead `judge` demands a reason for all that the pool does,
//! and `audit`, after each step, demands that it has left nothing undone. That checks the books.
//! Whether the choices are good ones is for the simulation in `tests/outcomes`.

mod audit;
mod events;
mod hedges;
mod judge;
mod retries;
mod state;

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use moorline_pool::{
    Action, CloseReason, ConnectionId, Demand, Entry, Home, IdleTerms, Leased, Limits, Opened,
    Pool, ReuseOrder, RouteSettings, WaiterId,
};

use self::state::{Mixed, Model, Phase, ROUTES, Want};
use crate::seeded::for_each_seed;
use crate::sim::{Ticket, change_limits, ms};

type Actions = Vec<Action<Mixed>>;

#[test]
fn the_pool_agrees_with_a_naive_model() {
    let mut seen = BTreeSet::new();
    for_each_seed(200, |rng| {
        let mut run = Run::new(rng.fork());
        for _ in 0..400 {
            run.step();
        }
        run.wind_down();
        seen.append(&mut run.model.seen);
    });
    // Otherwise the events have become too tame to test some rule.
    let outcomes = "Abort Deadline Dial Displaced Due Grant Hedge IdleTimeout LeaseTimeout MadeRoom \
        OnDemand OverLimit QueueFull RefusedRetry ServerDeclined SharedReplay Shutdown Stream Ttl Warm";
    for outcome in outcomes.split(' ') {
        assert!(seen.contains(outcome), "no run came to {outcome}");
    }
}

struct Run {
    rng: Rng,
    pool: Pool<Mixed>,
    model: Model,
    /// Every id so far, so that stale ones are tried too.
    waiter_ids: Vec<(WaiterId, Ticket)>,
    // Runs differ in character, so that some get far without tags, failures or expiry.
    routes: Range<usize>,
    capacities: &'static [u32],
    tags: &'static str,
    failure_rate: f64,
    shortest_life: u64,
}

impl Run {
    fn new(mut rng: Rng) -> Self {
        let limits = random_limits(&mut rng);
        let order = [ReuseOrder::NewestFirst, ReuseOrder::OldestFirst][rng.usize(..2)];
        let routes = rng.usize(1..=4);
        let (routes, capacities): (_, &[u32]) = match rng.u8(..4) {
            0 => (ROUTES - routes..ROUTES, &[2, 3, 100]),
            1 => (ROUTES - routes..ROUTES, &[0, 1, 1, 2, 2, 3, 100]),
            _ => (0..routes, &[1]),
        };
        Self {
            pool: Pool::new(limits, order).with_budget(retries::BUDGET),
            model: Model::new(limits, order),
            waiter_ids: Vec::new(),
            routes,
            capacities,
            tags: ["", "x", "xy"][rng.usize(..3)],
            failure_rate: [0.0, 0.1, 0.5][rng.usize(..3)],
            shortest_life: [0, 200, 2000][rng.usize(..3)],
            rng,
        }
    }

    fn step(&mut self) {
        let (now, route) = (self.model.now, self.rng.usize(self.routes.clone()));
        let mut actions = Vec::new();
        let out = &mut actions;
        let events = if self.capacities == [1] { 100 } else { 106 };
        match self.rng.u8(..events) {
            _ if self.rng.u8(..16) == 0 => self.retry(route, out),
            _ if self.rng.u8(..16) == 0 => self.hedge(out),
            0..26 => self.lease(route, out),
            26..28 => self.warm_up(route, out),
            28..47 => self.release(out),
            47..65 => self.end_dial(out),
            65..69 => self.remove(out),
            69..73 => self.cancel(out),
            73..83 => self.model.now += ms([1, 10, 50, 50, 250, 3000][self.rng.usize(..6)]),
            83..89 => self.fire_timer(out),
            89..95 => self.check_idle(out),
            95 => {
                self.model.limits = random_limits(&mut self.rng);
                change_limits(&mut self.pool, self.model.limits, now, out);
            }
            96..98 => {
                let max = self.rng.bool().then(|| self.rng.usize(1..6));
                let settings =
                    RouteSettings { max, min_idle: self.rng.usize(..6).saturating_sub(2) };
                self.model.routes[route].settings = settings;
                self.pool.configure_route(&route, |old| *old = settings, now, out);
            }
            98 => {
                let idle_for = ms(self.rng.u64(..100));
                let expected = self.model.expect_close_idle(idle_for);
                assert_eq!(self.pool.close_idle(None, idle_for, now, out), expected);
            }
            100..104 => self.set_capacity(out),
            104.. => self.retire(out),
            99 => {
                let expected = self.model.idle().filter(|idle| idle.is_expired(now)).count();
                assert_eq!(self.pool.close_expired(now, out), expected);
            }
        }
        self.conclude(actions);
        // The model does not follow what a late timer leaves open about a shared connection's TTL.
        if self.model.timer.is_some_and(|at| at <= self.model.now) && self.model.has_old_shared() {
            let mut actions = Vec::new();
            self.fire_timer(&mut actions);
            self.conclude(actions);
        }
    }

    fn fire_timer(&mut self, out: &mut Actions) {
        self.model.handle_timeout();
        self.pool.handle_timeout(self.model.now, out);
    }

    fn conclude(&mut self, actions: Actions) {
        actions.into_iter().for_each(|action| self.model.judge(action));
        self.model.end_step();
        self.model.audit(&self.pool);
    }

    /// Closes the pool, and sees every waiter answered and every connection gone.
    fn wind_down(&mut self) {
        let mut actions = Vec::new();
        self.model.closed = true;
        assert!(self.pool.close(self.model.now, &mut actions));
        self.conclude(actions);
        assert!(self.model.waiters.is_empty() && self.model.parked.is_empty());
        for _ in 0..10_000 {
            if self.model.connections.is_empty() {
                return;
            }
            self.step();
        }
        panic!("connections outlive the closed pool");
    }

    fn lease(&mut self, route: usize, out: &mut Actions) {
        let (rng, now) = (&mut self.rng, self.model.now);
        let entries = [Entry::FollowUp, Entry::Requeue, Entry::Replay, Entry::Retry];
        let demand = Demand {
            tag: self.tags.chars().nth(rng.usize(..4)),
            exclusive: rng.u8(..8) == 0,
            near: rng.bool().then(|| rng.usize(..4)),
            entry: entries.get(rng.usize(..16)).copied().unwrap_or(Entry::New),
            avoid: None,
            earns_budget: rng.bool(),
            lease_timeout: duration(rng, 0),
            deadline: now.checked_add(duration(rng, 0)),
        };
        let ticket = self.next_ticket();
        let outcome = self.pool.lease(&route, demand.clone(), ticket, now, out);
        if let Leased::Granted(..) = outcome {
            self.judge_expiries(out);
        }
        self.enter(route, Want::Lease(demand), ticket, outcome);
    }

    /// Expired connections are closed before a grant, which may have one of their slots.
    fn judge_expiries(&mut self, out: &mut Actions) {
        let now = self.model.now;
        while let Some(Action::Close(home, _)) = out.first()
            && self.model.idle().any(|idle| idle.id == home.handle && idle.is_expired(now))
        {
            self.model.judge(out.remove(0));
        }
    }

    fn warm_up(&mut self, route: usize, out: &mut Actions) {
        let (count, timeout) = (self.rng.usize(..5), duration(&mut self.rng, 0));
        let ticket = self.next_ticket();
        let outcome = self.pool.warm_up(&route, count, timeout, ticket, self.model.now, out);
        self.enter(route, Want::WarmUp { count, timeout }, ticket, outcome);
    }

    fn enter(&mut self, route: usize, want: Want, ticket: Ticket, outcome: Leased<Mixed>) {
        if let Leased::Queued(id) = outcome {
            self.waiter_ids.push((id, ticket));
        }
        self.model.judge_entry(route, want, ticket, outcome);
    }

    fn cancel(&mut self, out: &mut Actions) {
        let Some(&(id, ticket)) = self.rng.choice(self.waiter_ids.iter().rev().take(12)) else {
            return;
        };
        let cancelled = self.model.take_waiter(ticket);
        if let Some(waiter) = &cancelled {
            self.model.routes[waiter.route].counters.abandoned_waits += 1;
        }
        let expected =
            (cancelled.is_some() || self.model.unpark(ticket).is_some()).then_some(ticket);
        assert_eq!(self.pool.waiter(id).copied(), expected);
        assert_eq!(self.pool.cancel(id, self.model.now, out), expected);
    }

    fn end_dial(&mut self, out: &mut Actions) {
        let Some(id) = self.pick(|phase| phase == Phase::Connecting) else { return };
        let now = self.model.now;
        if self.rng.f64() < self.failure_rate {
            let error = ["refused", "timed out"][self.rng.usize(..2)];
            self.model.handle_dial_failed(id, error);
            return self.pool.handle_dial_failed(id, error, now, out);
        }
        let home = Home { owner: self.rng.usize(..3), handle: id };
        let capacity = self.capacity();
        let ttl = self.life().max(ms(u64::from(capacity != 1)));
        let opened = Opened { home, capacity, width: 1, ttl, idle_life: self.life() };
        self.model.handle_dialed(id, opened);
        let check = self.pool.handle_dialed(id, opened, now, out);
        self.model.set_idle_timer(id, check);
    }

    fn release(&mut self, out: &mut Actions) {
        let live = self.model.connections.iter().flat_map(|one| &one.leases).map(|&(id, _)| id);
        let lease = match self.rng.u8(..10) {
            0 => self.rng.choice(self.model.granted.iter().rev().take(12)).copied(),
            _ => self.rng.choice(Vec::from_iter(live)),
        };
        let Some(id) = lease else { return };
        let connection = self.model.connection_of(id);
        let terms = IdleTerms { life: self.life(), nearly_spent: self.rng.u8(..10) == 0 };
        let quiet_for = (self.rng.u8(..5) == 0).then(|| ms(50 * self.rng.u64(..6)));
        self.model.handle_release(id, terms, quiet_for);
        let check = match quiet_for {
            Some(quiet_for) => self.pool.hand_back(id, terms, quiet_for, self.model.now, out),
            None => self.pool.release(id, terms, self.model.now, out),
        };
        match connection {
            Some(connection) => self.model.set_idle_timer(connection, check),
            None => assert_eq!(check, None, "a stale call set a timer"),
        }
    }

    fn set_capacity(&mut self, out: &mut Actions) {
        let Some(id) = self.pick(|phase| phase != Phase::Connecting) else { return };
        let (capacity, now) = (self.capacity(), self.model.now);
        // The TTL's timer would be late from the start.
        if self
            .model
            .connections
            .iter()
            .any(|one| one.id == id && !one.is_watched && one.is_old(now))
        {
            return;
        }
        self.model.handle_capacity(id, capacity);
        self.pool.set_capacity(id, capacity, now, out);
    }

    fn retire(&mut self, out: &mut Actions) {
        let Some(id) = self.pick(|phase| phase != Phase::Connecting) else { return };
        self.model.handle_retire(id, CloseReason::ServerDeclined);
        self.pool.retire(id, CloseReason::ServerDeclined, self.model.now, out);
    }

    fn capacity(&mut self) -> u32 {
        self.capacities[self.rng.usize(..self.capacities.len())]
    }

    fn remove(&mut self, out: &mut Actions) {
        let Some(id) = self.pick(|phase| phase != Phase::Connecting) else { return };
        self.model.handle_peer_close(id);
        self.pool.remove(id, CloseReason::ClosedByPeer, self.model.now, out);
    }

    fn check_idle(&mut self, out: &mut Actions) {
        let Some(id) = self.pick(|phase| phase == Phase::Idle) else { return };
        let (now, check) = (self.model.now, self.pool.handle_idle_timeout(id, self.model.now, out));
        assert!(check.is_none_or(|at| at > now), "an idle timer would spin");
        self.model.handle_idle_timeout(id, check);
    }

    /// A connection in a phase that fits or, now and then, any that there has been.
    fn pick(&mut self, fits: impl Fn(Phase) -> bool) -> Option<ConnectionId> {
        if self.rng.u8(..10) == 0 {
            return self.rng.choice(self.model.dialled.iter().rev().take(12)).copied();
        }
        let fitting = self.model.connections.iter().filter(|connection| fits(connection.phase));
        self.rng.choice(fitting.map(|connection| connection.id).collect::<Vec<_>>())
    }

    fn life(&mut self) -> Duration {
        duration(&mut self.rng, self.shortest_life)
    }

    fn next_ticket(&mut self) -> Ticket {
        self.model.last_ticket += 1;
        Ticket(self.model.last_ticket)
    }
}

/// In round numbers, so that the clock often lands exactly on an end.
fn duration(rng: &mut Rng, shortest: u64) -> Duration {
    let choices = [0, 50, 200, 1000, 4000];
    choices.get(rng.usize(..7)).map_or(Duration::MAX, |&extra| ms(shortest + extra))
}

fn random_limits(rng: &mut Rng) -> Limits {
    let (max_total, max_per_route) = (rng.usize(1..10), rng.usize(1..6));
    Limits { max_total, max_per_route, max_pending: rng.usize(1..16) }
}
