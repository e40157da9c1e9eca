//! The pool has given a slot on one of this reactor's connections to a waiter. A request becomes an
//! exchange here, and goes to the connection's wire.

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use moorline_pool::{Entry, Grant, LeaseId};
use moorline_reactor::Token;

use super::connection::{Connection, Holder, State, open};
use super::reserved::Reserved;
use super::{Context, Worker};
use crate::engine::shared::{Hold, Line, Reservation, Waiter};
use crate::exchange::{Ending, Exchange};
use crate::message::{Delivery, Error};
use crate::policy::replay::Attempt;
use crate::request::{Address, Request};
use crate::wire::{Event, Slot, Wire};

impl Worker {
    pub(super) fn take_grant(&mut self, cx: &mut Context, grant: Grant<Token>, mut waiter: Waiter) {
        let (token, reused, now) = (grant.home.handle, grant.idle_for.is_some(), Instant::now());
        let slot = Slot { lease: grant.lease, number: self.next_number() };
        let common = waiter.common_mut();
        common.meter.set_waiting(false);
        let Some(Connection { id, route, peer, state: State::Open(open) }) =
            self.validate(cx, token, now)
        else {
            let attempt = Attempt { delivery: Delivery::NotSent, reused, disowned: None };
            return self.engine.handle_failure(waiter, self.connection_gone(), Some(attempt));
        };
        open.meter.set_active(true);
        open.is_steered = grant.is_steered;
        if let Holder::New(marks) = mem::replace(&mut open.holder, Holder::Pool)
            && !reused
        {
            common.trace.follow_dial(&marks);
        }
        if route.has_outlived_tls_of(&common.options, &self.engine.config) {
            self.hand_back(cx, token, grant.lease);
            return self.engine.lease_again(waiter, Entry::Requeue, now);
        }

        let address = Address { home: grant.home, number: slot.number };
        let checked = if self.engine.has_stopped_sending() {
            Err(Error::shutdown())
        } else {
            common.check(!common.handle.signals().commit_to(address), now)
        };
        if let Err(error) = checked {
            self.hand_back(cx, token, grant.lease);
            return self.engine.handle_failure(waiter, error, None);
        }
        match waiter {
            Waiter::Request(request) => self.begin(cx, token, slot, request, reused, now),
            Waiter::Lease(wait) => {
                let (hold, line) = (Hold::new(self.engine.clone()), Arc::<Line>::default());
                let reserved = Reserved::new(grant.lease, reused, line.clone(), hold);
                open.holder = Holder::User(Box::new(reserved));
                let own_tls = wait.options().own_tls().cloned();
                wait.complete(Ok(Reservation::new(
                    self.engine.clone(),
                    *id,
                    grant.home,
                    route.clone(),
                    *peer,
                    own_tls,
                    line,
                )));
            }
            Waiter::WarmUp(_) => unreachable!("the pool grants no connection to a warm-up"),
        }
    }

    /// The connection, if it is there and alive. A dead one is closed.
    pub(super) fn validate<'a>(
        &mut self,
        cx: &'a mut Context,
        token: Token,
        now: Instant,
    ) -> Option<&'a mut Connection> {
        if open(cx, token)?.wire.needs_validation(&self.engine.config, now) {
            self.call_wire(cx, token, Wire::validate);
        }
        let (transport, Connection { state: State::Open(open), .. }) = cx.sockets.get_mut(token)?
        else {
            return None;
        };
        if let Err(reason) =
            open.wire.check_alive(transport, &mut cx.buffer, &self.engine.config, now)
        {
            self.close(cx, token, reason, None);
        }
        cx.sockets.get_mut(token).map(|(_, connection)| connection)
    }

    /// The connection must have been validated.
    pub(super) fn begin(
        &mut self,
        cx: &mut Context,
        token: Token,
        slot: Slot,
        mut request: Box<Request>,
        reused: bool,
        mut now: Instant,
    ) {
        let (_, connection) = cx.sockets.get_mut(token).expect("it has just been validated");
        let info = &mut request.common.trace.info;
        info.connection_id = Some(connection.id.serial());
        info.peer = connection.peer;
        if let State::Open(open) = &connection.state {
            info.server_certificates.clone_from(&open.certificates);
        }
        if request.common.options.hooks().is_some() {
            let ran = self.run_hooks(connection, &mut request);
            now = Instant::now();
            if let Err(error) = ran.and_then(|()| request.common.check_deadline(now)) {
                self.events.push_back(Event::Returned(slot.lease));
                self.events.push_back(Event::Ended(Ending::Failed(request, error, None)));
                return self.handle_events(cx, token);
            }
        }
        let trigger = self.hedge_trigger(&mut request, &connection.route);
        let is_long_poll = request.common.options.expects_long_silence(&self.engine.config);
        let mut exchange = Exchange::new(request, reused, now);
        if is_long_poll {
            exchange.expect_long_poll(now);
        }
        if let Some(trigger) = trigger {
            exchange.watch(trigger);
        }
        if reused {
            log::debug!("connection {} to {} reused", connection.id, connection.route);
        }
        self.call_wire(cx, token, |wire, io| wire.start(slot, exchange, io));
    }

    fn run_hooks(&self, connection: &Connection, request: &mut Request) -> Result<(), Error> {
        let Connection { route, state: State::Open(open), .. } = connection else {
            unreachable!("only an open connection is validated");
        };
        open.wire.run_hooks(request, route, route.config(&self.engine.config))
    }

    /// Ends a lease that has not just been used.
    pub(super) fn hand_back(&mut self, cx: &mut Context, token: Token, lease: LeaseId) {
        let Some(open) = open(cx, token) else { return };
        open.meter.set_active(!open.wire.is_idle());
        let ((terms, quiet_since), now) = (open.wire.idle_terms(), Instant::now());
        let quiet_for = now.saturating_duration_since(quiet_since);
        let next = self
            .engine
            .change_pool(|pool, actions| pool.hand_back(lease, terms, quiet_for, now, actions));
        cx.schedule.timer_by(token, next);
    }
}
