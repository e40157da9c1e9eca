//! A waiter comes in, comes back for another connection, or fails.
//!
//! From here the pool has it, until a `Mail::Grant` brings it to `worker/grant.rs`.

use std::sync::Arc;
use std::time::Instant;

use moorline_pool::{Demand, Entry, Grant};
use moorline_reactor::Token;

use super::lifecycle::Caller;
use super::waiter::PoolWait;
use super::{Engine, Mail, Reservation, Waiter, pool_errors};
use crate::config::Options;
use crate::message::{Delivery, Error, ErrorKind, Info, Phase, Timings, Url};
use crate::policy::deadlines;
use crate::policy::draft::Draft;
use crate::policy::next::Resend;
use crate::policy::replay::Attempt;
use crate::policy::route::Route;
use crate::request::{Common, Handle, Racer, Recipient, Request};

impl Engine {
    /// Admits a request. After `Ok` the recipient gets exactly one end, and after `Err` no call.
    pub(crate) fn send(
        self: &Arc<Self>,
        mut draft: Box<Draft>,
        options: Options,
        reservation: Option<&Reservation>,
        recipient: impl Recipient + 'static,
    ) -> Result<Handle, Error> {
        let now = Instant::now();
        let caller = if reservation.is_some() { Caller::LeaseHolder } else { Caller::Client };
        let route = draft.finish().and_then(|()| self.enlist(&draft.message.url, &options, caller));
        let route = route.map_err(|error| refusal(error, &draft.message.url))?;
        let deadline = deadlines::of_request(&options, recipient.collects(), now);
        let mut common = Common::new(self.clone(), options, deadline, now);
        common.meter = self.meters.request(&draft.message, &common.options, Timings::default());

        let handle = common.handle.clone();
        let request = if common.options.hedge().is_some() {
            hedged_request(common, draft, recipient)
        } else {
            Request::new(common, draft.into_message(), recipient)
        };
        match reservation {
            Some(reservation) => reservation.enqueue(request, &route)?,
            None => self.admit(Waiter::Request(request), &route, now)?,
        }
        Ok(handle)
    }

    /// Asks for a connection to keep. The callback runs on the reactor that owns it.
    pub(crate) fn reserve(
        self: &Arc<Self>,
        url: Url,
        options: Options,
        callback: impl FnOnce(Result<Reservation, Error>) + Send + 'static,
    ) -> Result<Handle, Error> {
        let route = self.enlist(&url, &options, Caller::Client).map_err(|it| refusal(it, &url))?;
        let (deadline, now) = (options.deadline, Instant::now());
        let common = Common::new(self.clone(), options, deadline, now);
        let handle = common.handle.clone();
        self.admit(Waiter::Lease(PoolWait::new(url, common, Box::new(callback))), &route, now)?;
        Ok(handle)
    }

    /// Has connections opened until the route of `url` has `count`.
    pub(crate) fn warm_up(
        self: &Arc<Self>,
        url: Url,
        options: Options,
        count: usize,
        callback: impl FnOnce(Result<(), Error>) + Send + 'static,
    ) -> Result<Handle, Error> {
        let now = Instant::now();
        let route = self.enlist(&url, &options, Caller::Client).map_err(|it| refusal(it, &url))?;
        // No dial covers a warm-up, so it is given time for one on top of the wait for room.
        let timeout =
            options.lease_timeout.saturating_add(route.config(&self.config).connect_timeout);
        let common = Common::new(self.clone(), options, None, now);
        let (handle, route) = (common.handle.clone(), Arc::new(route));
        let waiter = Waiter::WarmUp(PoolWait::new(url, common, Box::new(callback)));
        self.pool
            .enter(&**self, now, |pool, actions| {
                pool.warm_up(&route, count, timeout, waiter, now, actions)
            })
            .map_err(|(waiter, refusal)| waiter.refuse(pool_errors::refused(refusal)))?;
        Ok(handle)
    }

    /// The one way in which a waiter meets an error. A request may be sent again in spite of it.
    /// Call this on a reactor only: other threads use `post_failure`.
    pub(in crate::engine) fn handle_failure(
        &self,
        waiter: Waiter,
        error: Error,
        attempt: Option<Attempt>,
    ) {
        match waiter {
            Waiter::Request(request) => {
                if let Some((request, resend)) =
                    request.handle_failure(error, attempt, Instant::now())
                {
                    self.resend(request, resend);
                }
            }
            // After a new connection, going back could loop with a server that closes at once.
            Waiter::Lease(_) if attempt.is_some_and(Attempt::met_stale_connection) => {
                self.lease_again(waiter, Entry::Requeue, Instant::now());
            }
            Waiter::Lease(wait) => wait.complete(Err(error)),
            Waiter::WarmUp(wait) => wait.complete(Err(error)),
        }
    }

    /// Puts a request back into the pool, as the next hop of a redirect or as another attempt.
    pub(in crate::engine) fn resend(&self, mut request: Box<Request>, resend: Resend) {
        let now = Instant::now();
        let not_before = if let Resend::Retry(time) = resend { Some(time) } else { None };
        let awaits_credentials = matches!(resend, Resend::AwaitCredentials);
        let entry = request.prepare_resend(resend, &self.meters, now);
        match not_before {
            Some(time) => _ = self.park(Waiter::Request(request), time, now),
            None if awaits_credentials => self.await_credentials(request, now),
            None => self.lease_again(Waiter::Request(request), entry, now),
        }
    }

    /// Counts in the copy that `fork` makes of a running request, and sends it where `grant` says.
    pub(in crate::engine) fn send_copy(
        &self,
        grant: Grant<Token>,
        fork: impl FnOnce() -> Box<Request>,
    ) {
        self.lifecycle.extend();
        self.mailboxes.post(grant.home.owner, Mail::Grant(grant, Waiter::Request(fork())));
    }

    /// Works out the route, and counts a waiter in. Its [`Common`] counts it out.
    fn enlist(&self, url: &Url, options: &Options, caller: Caller) -> Result<Route, Error> {
        let route = Route::new(url, options, &self.config)?;
        self.process.refuse_if_forked()?;
        if !self.lifecycle.enlist(caller, || self.stop()) {
            return Err(Error::shutdown());
        }
        Ok(route)
    }

    /// Lets a new waiter into the pool, or refuses it without a call to its callback.
    fn admit(&self, waiter: Waiter, route: &Route, now: Instant) -> Result<(), Error> {
        if self.mailboxes.are_flooded() {
            let message = "the reactors are too far behind with the callbacks of failed requests";
            return Err(waiter.refuse(Error::new(ErrorKind::QueueFull, message)));
        }
        self.lease(waiter, route, Entry::New, now).map_err(|(waiter, error)| waiter.refuse(error))
    }

    /// Finds another connection for a waiter that was admitted before.
    pub(in crate::engine) fn lease_again(&self, waiter: Waiter, entry: Entry, now: Instant) {
        self.come_back(waiter, now, |waiter, route| self.lease(waiter, route, entry, now));
    }

    /// Lets `enter` put a waiter that was admitted before into the pool, or fails the waiter.
    pub(super) fn come_back(
        &self,
        waiter: Waiter,
        now: Instant,
        enter: impl FnOnce(Waiter, &Route) -> Result<(), (Waiter, Error)>,
    ) {
        let common = waiter.common();
        let route = common
            .check_deadline(now)
            .and_then(|()| Route::new(waiter.url(), &common.options, &self.config));
        let leased = match route {
            Ok(route) => enter(waiter, &route),
            Err(error) => Err((waiter, error)),
        };
        if let Err((waiter, error)) = leased {
            self.mailboxes.post_failure(waiter, error);
        }
    }

    fn lease(
        &self,
        mut waiter: Waiter,
        route: &Route,
        entry: Entry,
        now: Instant,
    ) -> Result<(), (Waiter, Error)> {
        let exclusive = matches!(waiter, Waiter::Lease(_));
        let Common { options, deadline, meter, trace, .. } = waiter.common_mut();
        meter.set_waiting(true);
        let demand = Demand {
            tag: options.routing.as_ref().and_then(|routing| routing.state_token.clone()),
            near: self.mailboxes.current_reactor(),
            // The trace still has the address of the attempt that failed.
            avoid: if entry == Entry::Retry { trace.info.peer } else { None },
            entry,
            exclusive,
            earns_budget: !exclusive && options.uses_budget(),
            lease_timeout: options.lease_timeout,
            deadline: *deadline,
        };
        self.pool
            .enter(self, now, |pool, actions| pool.lease(route, demand, waiter, now, actions))
            .map_err(|(waiter, refusal)| (waiter, pool_errors::refused(refusal)))
    }
}

/// Kept apart, so that other requests do not carry its code and stack.
#[inline(never)]
fn hedged_request(
    common: Common,
    draft: Box<Draft>,
    recipient: impl Recipient + 'static,
) -> Box<Request> {
    Request::new(common, draft.into_message(), Racer::new(recipient))
}

/// Makes `error` that of a request for `url` that was never counted in.
#[cold]
pub(crate) fn refusal(error: Error, url: &Url) -> Error {
    let info = Info { url: Some(url.clone()), ..Info::default() };
    error.with_context(Phase::Prepare, Delivery::NotSent, info)
}
