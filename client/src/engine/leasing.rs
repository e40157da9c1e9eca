//! The only holder of the pool's lock. The pool decides under it, and this acts once it is free.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use moorline_pool::{
    Action, Bottleneck, CloseReason, ConnectionId, Demand, Entry, Failure, GiveUp, Home, IdleTerms,
    Leased, Limits, Page, Pool, Refusal, RouteReport, RouteSettings, Stats, Types, WaiterId,
};
use moorline_reactor::Token;

use super::Engine;
use super::dialing::DialFailure;
use super::mail::Mail;
use super::request::{Ticket, Waiter};
use super::signals::Place;
use crate::config::StateToken;
use crate::message::{Error, ErrorKind, Phase};
use crate::policy::deadlines;
use crate::policy::route::Route;

#[derive(Debug)]
pub(super) struct PoolTypes;

impl Types for PoolTypes {
    type Route = Arc<Route>;
    type Tag = StateToken;
    type Waiter = Waiter;
    type Handle = Token;
    type Error = DialFailure;
}

type Actions = Vec<Action<PoolTypes>>;

/// Waiters.
impl Engine {
    /// Lets a new waiter in, or refuses it without a call to its callback.
    #[inline]
    pub(super) fn admit(&self, waiter: Waiter, route: &Route, now: Instant) -> Result<(), Error> {
        if self.undelivered.load(Relaxed) > MOST_UNDELIVERED {
            let message = "the reactors are too far behind with the callbacks of failed requests";
            return Err(waiter.refuse(Error::new(ErrorKind::QueueFull, message)));
        }
        self.lease(waiter, route, Entry::New, now).map_err(|(waiter, error)| waiter.refuse(error))
    }

    pub(super) fn admit_warm_up(
        &self,
        waiter: Waiter,
        route: &Arc<Route>,
        count: usize,
    ) -> Result<(), Error> {
        // No dial covers a warm-up, so it is given time for one on top of the wait for room.
        let timeout =
            waiter.ticket().options.lease_timeout.saturating_add(self.config.connect_timeout);
        let now = Instant::now();
        self.enter(|pool, actions| pool.warm_up(route, count, timeout, waiter, now, actions))
            .map_err(|(waiter, error)| waiter.refuse(error))
    }

    /// Finds another connection for a waiter that was admitted before.
    pub(super) fn lease_again(&self, mut waiter: Waiter, entry: Entry) {
        let now = Instant::now();
        if waiter.ticket().is_overdue(now) {
            let error = waiter.ticket().overdue();
            return self.post_failure(waiter, error);
        }
        waiter.ticket_mut().trace.enter(Phase::Queue, now);
        let leased = match Route::new(waiter.url(), &waiter.ticket().options, &self.config) {
            Ok(route) => self.lease(waiter, &route, entry, now),
            Err(error) => Err((waiter, error)),
        };
        if let Err((waiter, error)) = leased {
            self.post_failure(waiter, error);
        }
    }

    /// Cancels a waiter. If it has left the queue, whoever took it will see the signal.
    pub(super) fn withdraw(&self, id: WaiterId) {
        let now = Instant::now();
        if let Some(waiter) = self.transact(|pool, actions| pool.cancel(id, now, actions)) {
            self.post_failure(waiter, Error::cancelled());
        }
    }

    pub(super) fn handle_pool_timer(&self, now: Instant) {
        self.transact(|pool, actions| pool.handle_timeout(now, actions));
    }

    #[inline]
    fn lease(
        &self,
        mut waiter: Waiter,
        route: &Route,
        entry: Entry,
        now: Instant,
    ) -> Result<(), (Waiter, Error)> {
        let Ticket { options, deadline, meter, .. } = waiter.ticket_mut();
        meter.set_waiting(true);
        let demand = Demand {
            tag: options.routing.as_ref().and_then(|routing| routing.state_token.clone()),
            near: self.current_reactor(),
            entry,
            lease_timeout: options.lease_timeout,
            deadline: *deadline,
        };
        self.enter(|pool, actions| pool.lease(route, demand, waiter, now, actions))
    }

    #[inline]
    fn enter(
        &self,
        ask: impl FnOnce(&mut Pool<PoolTypes>, &mut Actions) -> Leased<PoolTypes>,
    ) -> Result<(), (Waiter, Error)> {
        let (leased, is_wanted) = self.transact(|pool, actions| {
            let leased = ask(pool, actions);
            // Under the lock, or this could overwrite the place that a quick grant has led to.
            let is_wanted = match leased {
                Leased::Queued(id) => (pool.waiter(id)).is_none_or(|waiter| {
                    waiter.ticket().handle.signals().move_to(Place::Queued(id))
                }),
                _ => true,
            };
            (leased, is_wanted)
        });
        match leased {
            Leased::Granted(grant, waiter) => {
                self.post(grant.home.owner, Mail::Grant(grant, waiter))
            }
            Leased::Queued(id) if !is_wanted => self.withdraw(id),
            Leased::Queued(_) => {}
            Leased::Refused(refusal, waiter) => return Err((waiter, refusal_error(refusal))),
        }
        Ok(())
    }
}

/// Connections. Where a time is returned, the idle connection's timer must be set to it.
impl Engine {
    pub(super) fn add_connection(
        &self,
        id: ConnectionId,
        home: Home<Token>,
        now: Instant,
    ) -> Option<Instant> {
        let ttl = deadlines::jittered(self.config.connection_ttl, fastrand::f64());
        let idle_life = self.config.idle_timeout;
        self.transact(|pool, actions| pool.handle_dialed(id, home, ttl, idle_life, now, actions))
    }

    pub(super) fn report_failed_dial(&self, id: ConnectionId, failure: DialFailure) {
        let now = Instant::now();
        self.transact(|pool, actions| match failure.error.kind() {
            ErrorKind::OutOfResources => pool.handle_dial_starved(id, failure, now, actions),
            _ => pool.handle_dial_failed(id, failure, now, actions),
        });
    }

    pub(super) fn report_give_up(&self, id: ConnectionId, give_up: GiveUp, now: Instant) {
        self.transact(|pool, actions| pool.handle_give_up(id, give_up, now, actions));
    }

    #[inline]
    pub(super) fn release(
        &self,
        id: ConnectionId,
        terms: IdleTerms,
        now: Instant,
    ) -> Option<Instant> {
        self.transact(|pool, actions| pool.release(id, terms, now, actions))
    }

    pub(super) fn hand_back(
        &self,
        id: ConnectionId,
        terms: IdleTerms,
        quiet_since: Instant,
    ) -> Option<Instant> {
        let now = Instant::now();
        let quiet_for = now.saturating_duration_since(quiet_since);
        self.transact(|pool, actions| pool.hand_back(id, terms, quiet_for, now, actions))
    }

    pub(super) fn check_idle(&self, id: ConnectionId) -> Option<Instant> {
        let now = Instant::now();
        self.transact(|pool, actions| pool.handle_idle_timeout(id, now, actions))
    }

    pub(super) fn remove_connection(&self, id: ConnectionId, reason: CloseReason) {
        let now = Instant::now();
        self.transact(|pool, actions| pool.remove(id, reason, now, actions));
    }
}

/// The operator's calls. Those that visit every route let go of the lock after each page.
impl Engine {
    pub(crate) fn stats(&self) -> Stats {
        let now = Instant::now();
        self.pool.lock().stats(now)
    }

    pub(crate) fn route_stats(&self, route: &Arc<Route>) -> Stats {
        let now = Instant::now();
        self.pool.lock().route_stats(route, now)
    }

    pub(crate) fn report_routes(&self) -> Vec<RouteReport<Arc<Route>>> {
        let (mut reports, mut next) = (Vec::new(), Some(Page::default()));
        while let Some(page) = next {
            reports.reserve(REPORTS_PER_PAGE);
            let now = Instant::now();
            let pool = self.pool.lock();
            next = pool.report_routes(page, now, &mut reports);
            // A plain unlock would let this loop take the lock again ahead of a waiting reactor.
            parking_lot::MutexGuard::unlock_fair(pool);
        }
        reports
    }

    pub(crate) fn limits(&self) -> Limits {
        self.pool.lock().limits()
    }

    pub(crate) fn change_limits(&self, change: impl FnOnce(&mut Limits)) {
        let now = Instant::now();
        self.transact(|pool, actions| {
            let mut limits = pool.limits();
            change(&mut limits);
            pool.set_limits(limits, now, actions);
        });
        let mut next = Some(Page::default());
        while let Some(page) = next {
            next = self.transact(|pool, actions| pool.apply_limits(page, now, actions));
        }
    }

    pub(crate) fn configure_route(
        &self,
        route: &Arc<Route>,
        change: impl FnOnce(&mut RouteSettings),
    ) {
        let now = Instant::now();
        self.transact(|pool, actions| pool.configure_route(route, change, now, actions));
    }

    pub(crate) fn close_idle(&self, idle_for: Duration) -> usize {
        let now = Instant::now();
        self.transact(|pool, actions| pool.close_idle(idle_for, now, actions))
    }

    pub(crate) fn close_expired(&self) -> usize {
        let now = Instant::now();
        self.transact(|pool, actions| pool.close_expired(now, actions))
    }

    pub(super) fn close_pool(&self) {
        let now = Instant::now();
        while !self.transact(|pool, actions| pool.close(now, actions)) {}
    }
}

impl Engine {
    #[inline]
    fn transact<R>(&self, change: impl FnOnce(&mut Pool<PoolTypes>, &mut Actions) -> R) -> R {
        // A client may be dropped by a thread-local's destructor, after ours has run.
        let mut actions = SPARE_ACTIONS.try_with(Cell::take).unwrap_or_default();
        let result = change(&mut self.pool.lock(), &mut actions);
        if !actions.is_empty() {
            self.perform(&mut actions);
        }
        _ = SPARE_ACTIONS.try_with(|spare| spare.set(actions));
        result
    }

    fn perform(&self, actions: &mut Actions) {
        let mut closing_on = None;
        for action in actions.drain(..) {
            match action {
                Action::Grant(grant, waiter) => {
                    self.post(grant.home.owner, Mail::Grant(grant, waiter))
                }
                Action::Warm(waiter) => self.post(self.any_reactor(), Mail::Warm(waiter)),
                Action::Fail(failure, mut waiter) => {
                    let error = self.failure_error(failure, waiter.ticket_mut());
                    self.post_failure(waiter, error);
                }
                Action::Close(home, reason) => {
                    closing_on = Some(home.owner);
                    self.post(home.owner, Mail::Close(home.handle, reason));
                }
                Action::Dial(id, route) => {
                    self.dials.add(id, route, self.config.connect_timeout);
                    match closing_on {
                        // A shutdown has looked for dials already, or is about to.
                        _ if self.has_stopped() => self.fail_dial(id, Error::shutdown()),
                        Some(reactor) => self.post(reactor, Mail::Dial(id)),
                        None => self.start_dial(id),
                    }
                }
                Action::Abort(id) => self.abort_dial(id),
                Action::Timer(time) => self.dialer.timer_by(time),
                Action::DropRoute(_) | Action::DropError(_) => {}
            }
        }
        actions.shrink_to(SPARE_ACTIONS_CAPACITY);
    }

    fn failure_error(&self, failure: Failure<DialFailure>, ticket: &mut Ticket) -> Error {
        let (error, dial_error) = match failure {
            Failure::LeaseTimeout { bottleneck, dial_error } => {
                (lease_timeout(ticket.options.lease_timeout, bottleneck), dial_error)
            }
            Failure::Deadline { dial, dial_error } => {
                if let Some(marks) = dial.and_then(|dial| self.dials.marks(dial)) {
                    ticket.trace.follow_dial(&marks);
                }
                (ticket.overdue(), dial_error)
            }
            Failure::Dial(failure) => {
                ticket.trace.follow_dial(&failure.marks);
                return failure.error;
            }
            Failure::Displaced(limit) => {
                let message = format!(
                    "{limit} requests wait for a connection, most of them on this route, \
                     and another route needed a place in the queue"
                );
                return Error::new(ErrorKind::QueueFull, message).with_setting("max_pending");
            }
            Failure::Closed => return Error::shutdown(),
        };
        match dial_error {
            Some(failure) => error.because_of("the route's last dial failed", failure.error),
            None => error,
        }
    }
}

fn lease_timeout(timeout: Duration, bottleneck: Option<Bottleneck>) -> Error {
    let waited = format!("no connection became free within the `lease_timeout` of {timeout:?}");
    let (message, setting) = match bottleneck.map(name_and_value) {
        Some((setting, limit)) => (format!("{waited}, with `{setting}` at {limit}"), setting),
        None => (waited, "lease_timeout"),
    };
    Error::new(ErrorKind::LeaseTimeout, message).with_setting(setting)
}

pub(super) fn refusal_error(refusal: Refusal) -> Error {
    match refusal {
        Refusal::QueueFull(limit) => {
            let message = format!("{limit} requests wait for a connection already");
            Error::new(ErrorKind::QueueFull, message).with_setting("max_pending")
        }
        Refusal::OverLimit(bottleneck) => {
            let (setting, limit) = name_and_value(bottleneck);
            let message = format!("cannot warm more connections than the `{setting}` of {limit}");
            Error::new(ErrorKind::InvalidConfig, message).with_setting(setting)
        }
        Refusal::Closed => Error::shutdown(),
    }
}

fn name_and_value(bottleneck: Bottleneck) -> (&'static str, usize) {
    match bottleneck {
        Bottleneck::Route(limit) => ("max_per_route", limit),
        Bottleneck::OwnLimit(limit) => ("route_limit", limit),
        Bottleneck::Total(limit) => ("max_total", limit),
    }
}

thread_local! {
    /// Kept between calls, so that a release that serves a waiter allocates nothing.
    static SPARE_ACTIONS: Cell<Actions> = const { Cell::new(Vec::new()) };
}

const SPARE_ACTIONS_CAPACITY: usize = 16;
/// Room for a page and the remembered routes, so that the list does not grow under the lock.
const REPORTS_PER_PAGE: usize = 128;
/// Reached only while callbacks block the reactors and the senders go on regardless.
const MOST_UNDELIVERED: usize = 1 << 17;
