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

/// What has happened to a route's budget since the route was last quiet.
#[derive(Default)]
pub(super) struct Account {
    postings: Vec<Posting>,
    last_asked: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Posting {
    Request,
    Retry { is_first: bool },
}

impl Account {
    fn balance(&self) -> f64 {
        let reserve = f64::from(BUDGET.reserve);
        self.postings.iter().fold(reserve, |balance, posting| match posting {
            Posting::Request => (balance + BUDGET.ratio).min(reserve),
            Posting::Retry { .. } if balance >= 1.0 => balance - 1.0,
            Posting::Retry { is_first: true } => (balance - BUDGET.ratio).max(-reserve),
            Posting::Retry { is_first: false } => balance,
        })
    }

    fn ask(&mut self, earlier: u32, now: Instant) -> bool {
        if self.last_asked.replace(now).is_some_and(|last| now - last >= secs(10)) {
            self.postings.clear();
        }
        let retries = self.postings.iter().filter(|&&posting| posting != Posting::Request).count();
        let is_paid = self.balance() >= 1.0 || (earlier > 0 && retries == earlier as usize);
        self.postings.push(Posting::Retry { is_first: earlier == 0 });
        is_paid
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
        let facts = &mut self.routes[waiter.route];
        match demand.entry {
            Entry::Retry => facts.counters.retries += 1,
            Entry::New | Entry::FollowUp if demand.earns_budget && refusal.is_none() => {
                facts.account.postings.push(Posting::Request);
            }
            _ => {}
        }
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
