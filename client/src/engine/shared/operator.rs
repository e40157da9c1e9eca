//! What an operator asks of the pool. A call that visits every route lets go of the lock after each
//! page. One that is given a lane covers only its routes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_pool::{Limits, Page, RouteReport, RouteSettings, Stats};

use super::Engine;
use crate::config::Lane;
use crate::config::tls::TlsConfig;
use crate::policy::route::Route;

impl Engine {
    pub(crate) fn stats(&self, lane: Option<&Lane>) -> Stats {
        let now = Instant::now();
        let Some(own) = lane else { return self.pool.read(|pool| pool.stats(now)) };
        let mut sum = self.pool.read(|pool| pool.lane_stats(own.id));
        let mut next = Some(first_page(lane));
        while let Some(page) = next {
            next = self.pool.read_page(|pool| pool.add_up(page, now, &mut sum));
        }
        sum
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

    pub(crate) fn limits(&self, lane: Option<&Lane>) -> Limits {
        self.pool.read(|pool| pool.limits_in(lane.map(|lane| lane.id)))
    }

    pub(crate) fn change_limits(&self, change: impl FnOnce(&mut Limits)) {
        let now = Instant::now();
        self.change_pool(|pool, actions| {
            let mut limits = pool.limits();
            change(&mut limits);
            pool.set_limits(limits, now, actions);
        });
        self.apply_limits(Page::default());
    }

    pub(super) fn apply_limits(&self, first: Page) {
        let (mut next, now) = (Some(first), Instant::now());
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

    /// The identity changes first. So a dial that has the old one is in the pool when its route is
    /// renewed, and one that starts later has the new.
    pub(crate) fn replace_tls(&self, lane: Option<&Lane>, config: TlsConfig) {
        let _old = self.config.in_lane(lane).tls.replace(config);
        self.lessons.forget_verdicts();
        let is_affected = |route: &Arc<Route>| {
            let follows = |other: &Arc<Lane>| lane.is_some() || other.config.tls.is_inherited();
            route.uses_tls_slot() && route.lane.as_ref().is_none_or(follows)
        };
        let (mut next, now) = (Some(first_page(lane)), Instant::now());
        while let Some(page) = next {
            next = self
                .change_pool(|pool, actions| pool.renew_routes(page, is_affected, now, actions));
        }
    }

    pub(crate) fn close_idle(&self, lane: Option<&Lane>, idle_for: Duration) -> usize {
        let (lane, now) = (lane.map(|lane| lane.id), Instant::now());
        self.change_pool(|pool, actions| pool.close_idle(lane, idle_for, now, actions))
    }

    pub(crate) fn close_expired(&self) -> usize {
        let now = Instant::now();
        self.change_pool(|pool, actions| pool.close_expired(now, actions))
    }
}

fn first_page(lane: Option<&Lane>) -> Page {
    Page::first_of(lane.map(|lane| lane.id))
}

/// Room for a page and the remembered routes, so that the list does not grow under the lock.
const REPORTS_PER_PAGE: usize = 128;
