//! The pool against a naive model, over random events.
//!
//! The model is two vectors that it searches for every question. It does not predict the pool's
//! choices where the rules leave one. Instead `judge` demands a reason for all that the pool does,
//! and `audit`, after each step, demands that it has left nothing undone. That checks the books.
//! Whether the choices are good ones is for the simulation in `tests/outcomes`.

mod audit;
mod judge;
mod state;

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use moorline_pool::{
    CloseReason, ConnectionId, Demand, Entry, Home, IdleTerms, Leased, Limits, Pool, ReuseOrder,
    RouteSettings, WaiterId,
};

use self::state::{Model, Phase, ROUTES, Want};
use crate::seeded::for_each_seed;
use crate::sim::{Actions, Plain, Ticket, change_limits, ms};

#[test]
fn the_pool_agrees_with_a_naive_model() {
    let mut seen = BTreeSet::new();
    for_each_seed(100, |rng| {
        let mut run = Run::new(rng.fork());
        for _ in 0..400 {
            run.step();
        }
        run.wind_down();
        seen.append(&mut run.model.seen);
    });
    // Otherwise the events have become too tame to test some rule.
    let outcomes = "Abort Deadline Dial Displaced Grant IdleTimeout LeaseTimeout MadeRoom OnDemand \
        OverLimit QueueFull Shutdown Ttl Warm";
    for outcome in outcomes.split(' ') {
        assert!(seen.contains(outcome), "no run came to {outcome}");
    }
}

struct Run {
    rng: Rng,
    pool: Pool<Plain>,
    model: Model,
    /// Every id so far, so that stale ones are tried too.
    waiter_ids: Vec<(WaiterId, Ticket)>,
    tickets: usize,
    // Runs differ in character, so that some get far without tags, failures or expiry.
    routes: usize,
    tags: &'static str,
    failure_rate: f64,
    shortest_life: u64,
}

impl Run {
    fn new(mut rng: Rng) -> Self {
        let limits = random_limits(&mut rng);
        let order = [ReuseOrder::NewestFirst, ReuseOrder::OldestFirst][rng.usize(..2)];
        Self {
            pool: Pool::new(limits, order),
            model: Model::new(limits, order),
            waiter_ids: Vec::new(),
            tickets: 0,
            routes: rng.usize(1..=ROUTES),
            tags: ["", "x", "xy"][rng.usize(..3)],
            failure_rate: [0.0, 0.1, 0.5][rng.usize(..3)],
            shortest_life: [0, 200, 2000][rng.usize(..3)],
            rng,
        }
    }

    fn step(&mut self) {
        let (now, route) = (self.model.now, self.rng.usize(..self.routes));
        let mut actions = Vec::new();
        let out = &mut actions;
        match self.rng.u8(..100) {
            0..26 => self.lease(route, out),
            26..28 => self.warm_up(route, out),
            28..47 => self.release(out),
            47..65 => self.end_dial(out),
            65..69 => self.remove(out),
            69..73 => self.cancel(out),
            73..83 => self.model.now += ms([1, 10, 50, 50, 250, 3000][self.rng.usize(..6)]),
            83..89 => {
                self.model.timer = None;
                self.pool.handle_timeout(now, out);
            }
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
                assert_eq!(self.pool.close_idle(idle_for, now, out), expected);
            }
            _ => {
                let expected = self.model.idle().filter(|idle| idle.is_expired(now)).count();
                assert_eq!(self.pool.close_expired(now, out), expected);
            }
        }
        self.conclude(actions);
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
        assert!(self.model.waiters.is_empty());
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
        let entries = [Entry::FollowUp, Entry::Again, Entry::Replay];
        let demand = Demand {
            tag: self.tags.chars().nth(rng.usize(..4)),
            near: rng.bool().then(|| rng.usize(..4)),
            entry: entries.get(rng.usize(..16)).copied().unwrap_or(Entry::New),
            lease_timeout: duration(rng, 0),
            deadline: now.checked_add(duration(rng, 0)),
        };
        let ticket = self.next_ticket();
        let outcome = self.pool.lease(&route, demand.clone(), ticket, now, out);
        self.enter(route, Want::Lease(demand), ticket, outcome);
    }

    fn warm_up(&mut self, route: usize, out: &mut Actions) {
        let (count, timeout) = (self.rng.usize(..5), duration(&mut self.rng, 0));
        let ticket = self.next_ticket();
        let outcome = self.pool.warm_up(&route, count, timeout, ticket, self.model.now, out);
        self.enter(route, Want::WarmUp { count, timeout }, ticket, outcome);
    }

    fn enter(&mut self, route: usize, want: Want, ticket: Ticket, outcome: Leased<Plain>) {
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
        let expected = cancelled.map(|_| ticket);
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
        let (ttl, life) = (self.life(), self.life());
        self.model.handle_dialed(id, home.owner, ttl, life);
        let check = self.pool.handle_dialed(id, home, ttl, life, now, out);
        self.model.set_idle_timer(id, check);
    }

    fn release(&mut self, out: &mut Actions) {
        let Some(id) = self.pick(|phase| phase == Phase::Leased) else { return };
        let terms = IdleTerms { life: self.life(), nearly_spent: self.rng.u8(..10) == 0 };
        let quiet_for = (self.rng.u8(..5) == 0).then(|| ms(50 * self.rng.u64(..6)));
        self.model.handle_release(id, terms, quiet_for);
        let check = match quiet_for {
            Some(quiet_for) => self.pool.hand_back(id, terms, quiet_for, self.model.now, out),
            None => self.pool.release(id, terms, self.model.now, out),
        };
        self.model.set_idle_timer(id, check);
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
        self.tickets += 1;
        Ticket(self.tickets)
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
