//! All the connections of a route are replaced, because the way in which they are opened has changed.

use std::collections::BTreeSet;
use std::time::Instant;

use super::Pool;
use crate::records::Outlook;
use crate::{Action, CloseReason, Page, Types};

impl<T: Types> Pool<T> {
    /// Renews the routes on one page that `is_affected` picks, and returns the next page.
    ///
    /// No connection or dial that such a route has gets a further lease. Its leases go on, its
    /// waiters keep their places, and it opens as many connections as it had.
    pub fn renew_routes(
        &mut self,
        page: Page,
        is_affected: impl Fn(&T::Route) -> bool,
        now: Instant,
        actions: &mut Vec<Action<T>>,
    ) -> Option<Page> {
        let (keys, next) = self.keys_on(page);
        for key in keys {
            if self.routes.get(key).is_some_and(|route| is_affected(&route.name)) {
                self.renew(key, now, actions);
            }
        }
        self.serve_claims(now, actions);
        next
    }

    fn renew(&mut self, key: usize, now: Instant, actions: &mut Vec<Action<T>>) {
        let holdings = &self.routes[key].holdings;
        let warmth = holdings.usable() + holdings.dials().len();
        let dials = self.connections.oldest_first(holdings.dials()).chain(holdings.scout());
        let leased = self.connections.leases().of_route(holdings.leases()).map(|it| it.connection);
        let (dials, leased) = (Vec::from_iter(dials), BTreeSet::from_iter(leased));

        for dial in dials {
            self.abort(dial, actions);
        }
        for connection in leased {
            if !self.connections[connection].is_retired() {
                let outlook = Outlook::Retired(CloseReason::TlsReplaced);
                self.connections.set_outlook(&mut self.routes, connection, outlook);
            }
        }
        self.close_idle_of(key, CloseReason::TlsReplaced, now, actions);

        // The change may be the very cure for dials that have failed.
        let route = &mut self.routes[key];
        route.reach.forget_failures();
        actions.extend(route.failure.take().map(|failure| Action::DropError(failure.error)));
        route.replacements = route.replacements.max(warmth);
        self.review(key, now, actions);
    }
}
