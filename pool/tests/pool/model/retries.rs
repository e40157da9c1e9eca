//! The budget and the parked waiters. Nothing else in the model knows of a parked waiter, so a dial
//! or a timeout for one would have no reason.

use std::time::Instant;

use moorline_pool::{BudgetSettings, Entry, Leased, Refusal};

use super::state::{Model, Waiter};
use super::{Actions, Run};
use crate::sim::{Route, Ticket, ms, secs};

pub(super) const BUDGET: BudgetSettings = BudgetSettings { ratio: 0.25, reserve: 2 };

#[derive(Debug)]
pub(super) struct Parked {
    ticket: Ticket,
    pub(super) route: Route,
    pub(super) not_before: Instant,
}

pub(super) struct Account {
    balance: f64,
    unsettled: usize,
    last_asked: Option<Instant>,
    /// Since the route was last quiet.
    retries_asked: u32,
}

impl Default for Account {
    fn default() -> Self {
        Self { balance: BUDGET.reserve.into(), unsettled: 0, last_asked: None, retries_asked: 0 }
    }
}

impl Account {
    fn add_request(&mut self, under_way: usize) {
        self.unsettled += 1;
        self.settle(under_way);
    }

    fn settle(&mut self, under_way: usize) {
        while self.unsettled > under_way {
            self.unsettled -= 1;
            self.balance = (self.balance + BUDGET.ratio).min(BUDGET.reserve.into());
        }
    }

    pub(super) fn covers(&mut self, now: Instant) -> bool {
        if self.last_asked.is_some_and(|last| now - last >= secs(10)) {
            *self = Self { unsettled: self.unsettled, ..Self::default() };
        }
        self.last_asked = Some(now);
        self.balance >= 1.0
    }

    pub(super) fn spend(&mut self) {
        self.balance -= 1.0;
    }

    fn ask(&mut self, earlier: u32, now: Instant) -> bool {
        let is_covered = self.covers(now);
        let is_alone = earlier > 0 && self.retries_asked == earlier;
        self.retries_asked += 1;
        if is_covered {
            self.spend();
            return true;
        }
        if earlier == 0 && self.unsettled > 0 {
            self.unsettled -= 1;
        }
        is_alone
    }
}

impl Run {
    /// Pays for a retry, and parks a waiter whatever the answer: another may come between the two.
    pub(super) fn retry(&mut self, route: Route, out: &mut Actions) {
        let (now, earlier) = (self.model.now, self.rng.u32(..3));
        let has_room = self.model.parked.len() < self.model.limits.max_pending;
        let facts = &mut self.model.routes[route];
        let is_paid = has_room && facts.account.ask(earlier, now);
        facts.counters.refused_retries += u64::from(!is_paid);
        assert_eq!(self.pool.pay_for_retry(&route, earlier, now, out), is_paid);
        if has_room && !is_paid {
            self.model.note("RefusedRetry");
        }
        // The pool may forget the route between the two calls.
        self.conclude(std::mem::take(out));

        let (ticket, not_before) = (self.next_ticket(), now + ms(50 * self.rng.u64(..20)));
        let refusal = match self.model.closed {
            true => Some(Refusal::Closed),
            false => (!has_room).then_some(Refusal::QueueFull(self.model.limits.max_pending)),
        };
        match self.pool.park(&route, not_before, ticket, now, out) {
            Leased::Queued(id) if refusal.is_none() => {
                self.waiter_ids.push((id, ticket));
                self.model.parked.push(Parked { ticket, route, not_before });
            }
            Leased::Refused(given, back) => assert_eq!((Some(given), back), (refusal, ticket)),
            other => panic!("{other:?}, where the refusal is {refusal:?}"),
        }
    }
}

impl Model {
    pub(super) fn note_for_budget(&mut self, waiter: &Waiter, refusal: Option<Refusal>) {
        let Some(demand) = waiter.demand().filter(|_| !self.closed) else { return };
        let others = self.under_way(waiter.route);
        let facts = &mut self.routes[waiter.route];
        match demand.entry {
            Entry::Retry => facts.counters.retries += 1,
            Entry::New | Entry::FollowUp if demand.earns_budget && refusal.is_none() => {
                facts.account.add_request(1 + others);
            }
            _ => {}
        }
    }

    /// A lease of `route` has just ended in an answer.
    pub(super) fn settle_budget(&mut self, route: Route) {
        let under_way = self.under_way(route);
        self.routes[route].account.settle(under_way);
    }

    fn under_way(&self, route: Route) -> usize {
        let leases: usize = self.on(route).map(|one| one.leases.len()).sum();
        let parked = self.parked.iter().filter(|one| one.route == route).count();
        leases + self.line(route).len() + parked
    }

    pub(super) fn unpark(&mut self, ticket: Ticket) -> Option<Parked> {
        let at = self.parked.iter().position(|parked| parked.ticket == ticket)?;
        Some(self.parked.remove(at))
    }

    pub(super) fn judge_due(&mut self, ticket: Ticket) {
        let parked = self.unpark(ticket).expect("it is given back once");
        assert!(parked.not_before <= self.now, "{parked:?} is early");
        self.note("Due");
    }
}
