//! Copies of late requests, on connections that are open. `tests/pool/hedges.rs` has their dials.

use std::time::Duration;

use moorline_pool::{Demand, Entry, HedgeTerms};

use super::state::{Waiter, Want};
use super::{Actions, Run};

impl Run {
    pub(super) fn hedge(&mut self, out: &mut Actions) {
        let leases = self.model.connections.iter().flat_map(|one| {
            one.leases.iter().map(move |&(lease, _)| (lease, one.id, one.route, one.tag))
        });
        let Some((original, busy, route, tag)) = self.rng.choice(Vec::from_iter(leases)) else {
            return;
        };
        let (now, ticket) = (self.model.now, self.next_ticket());
        let demand = Demand {
            tag,
            exclusive: false,
            near: None,
            entry: Entry::New,
            avoid: None,
            earns_budget: false,
            lease_timeout: Duration::ZERO,
            deadline: None,
        };
        let copy = Waiter { ticket, route, want: Want::Lease(demand), entered: now, since: now };
        let terms = HedgeTerms { may_dial: false, spares_retries: false };
        let grant = self.pool.lease_for_hedge(original, terms, now, out);
        self.judge_expiries(out);

        let model = &mut self.model;
        let is_allowed = !model.closed
            && model.line(route).is_empty()
            && model.routes[route].account.covers(now);
        let idle = model.idle().filter(|one| one.route == route && !one.is_expired(now));
        let mut places = Vec::from_iter(idle.filter(|one| one.suits(&copy)).map(|one| one.id));
        let Some(grant) = grant else {
            return assert!(!is_allowed || places.is_empty(), "{places:?} could take the copy");
        };
        if places.is_empty() && model.has_free_slot(route) {
            let shared = model.on(route).filter(|one| one.has_stream_for(&copy, now));
            places.extend(shared.map(|one| one.id).filter(|&id| id != busy));
        }
        assert!(
            is_allowed && places.contains(&grant.connection),
            "{grant:?} is none of {places:?}"
        );
        model.routes[route].account.spend();
        model.routes[route].counters.hedges += 1;
        model.lease(grant, &copy, false);
        model.note("Hedge");
    }
}
