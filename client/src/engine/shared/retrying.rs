//! A retry is paid for, sits out its backoff in the pool, and then asks for a lease.

use std::time::Instant;

use moorline_pool::{Entry, Leased, WaiterId};

use super::{Engine, Waiter, pool_errors};
use crate::config::Options;
use crate::message::Url;
use crate::policy::route::Route;

impl Engine {
    pub(super) fn spend_on_retry(
        &self,
        url: &Url,
        options: &Options,
        earlier: u32,
        now: Instant,
    ) -> bool {
        Route::new(url, options, &self.config).is_ok_and(|route| {
            self.change_pool(|pool, actions| pool.pay_for_retry(&route, earlier, now, actions))
        })
    }

    /// Has the pool keep `waiter` until `not_before`, where a cancel or a shutdown finds it.
    /// Returns its id there, unless it has failed.
    pub(super) fn park(
        &self,
        waiter: Waiter,
        not_before: Instant,
        now: Instant,
    ) -> Option<WaiterId> {
        let mut id = None;
        self.come_back(waiter, now, |waiter, route| {
            self.pool
                .enter(self, now, |pool, actions| {
                    let parked = pool.park(route, not_before, waiter, now, actions);
                    if let Leased::Queued(given) = parked {
                        id = Some(given);
                    }
                    parked
                })
                .map_err(|(waiter, refusal)| (waiter, pool_errors::refused(refusal)))
        });
        id
    }

    /// The backoff, or the wait for credentials, is over. Call this on a reactor only.
    pub(in crate::engine) fn retry(&self, waiter: Waiter) {
        let Waiter::Request(mut request) = waiter else {
            unreachable!("only a request backs off");
        };
        let now = Instant::now();
        if request.awaited_round().is_some() {
            return self.resume_after_refresh(request, now);
        }
        request.begin_retry(&self.meters, now);
        self.lease_again(Waiter::Request(request), Entry::Retry, now);
    }
}
