//! What an operator asks of the pool. A call that visits every route lets go of the lock after each
//! page.

use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_pool::{Limits, Page, Pool, RouteReport, RouteSettings, Stats};

use super::Engine;
use crate::policy::route::Route;

impl Engine {
    pub(crate) fn stats(&self) -> Stats {
        let now = Instant::now();
        self.pool.read(|pool| pool.stats(now))
    }

    pub(crate) fn route_stats(&self, route: &Arc<Route>) -> Stats {
        let now = Instant::now();
        self.pool.read(|pool| pool.route_stats(route, now))
    }

    pub(crate) fn report_routes(&self) -> Vec<RouteReport<Arc<Route>>> {
        let (mut reports, mut next) = (Vec::new(), Some(Page::default()));
        while let Some(page) = next {
            reports.reserve(REPORTS_PER_PAGE);
            let now = Instant::now();
            next = self.pool.read_page(|pool| pool.report_routes(page, now, &mut reports));
        }
        reports
    }

    pub(crate) fn limits(&self) -> Limits {
        self.pool.read(Pool::limits)
    }

    pub(crate) fn change_limits(&self, change: impl FnOnce(&mut Limits)) {
        let now = Instant::now();
        self.change_pool(|pool, actions| {
            let mut limits = pool.limits();
            change(&mut limits);
            pool.set_limits(limits, now, actions);
        });
        let mut next = Some(Page::default());
        while let Some(page) = next {
            next = self.change_pool(|pool, actions| pool.apply_limits(page, now, actions));
        }
    }

    pub(crate) fn configure_route(
        &self,
        route: &Arc<Route>,
        change: impl FnOnce(&mut RouteSettings),
    ) {
        let now = Instant::now();
        self.change_pool(|pool, actions| pool.configure_route(route, change, now, actions));
    }

    pub(crate) fn close_idle(&self, idle_for: Duration) -> usize {
        let now = Instant::now();
        self.change_pool(|pool, actions| pool.close_idle(idle_for, now, actions))
    }

    pub(crate) fn close_expired(&self) -> usize {
        let now = Instant::now();
        self.change_pool(|pool, actions| pool.close_expired(now, actions))
    }
}

/// Room for a page and the remembered routes, so that the list does not grow under the lock.
const REPORTS_PER_PAGE: usize = 128;
