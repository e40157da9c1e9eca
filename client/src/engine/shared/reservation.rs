//! The user's side of an explicit lease. The connection's side is in `worker/reserved.rs`.

use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use moorline_pool::{CloseReason, ConnectionId, Home, Refusal};
use moorline_reactor::Token;

use super::{Engine, Mail, Waiter, pool_errors};
use crate::config::tls::TlsConfig;
use crate::message::{Error, ErrorKind};
use crate::policy::route::Route;
use crate::request::{Owner, Request};

/// A connection that the user holds. Its drop releases that, after the requests that were sent on it.
pub(crate) struct Reservation {
    engine: Arc<Engine>,
    home: Home<Token>,
    route: Arc<Route>,
    /// The TLS config that the lease was asked for with, if it named one.
    own_tls: Option<TlsConfig>,
    max_pending: usize,
    line: Arc<Line>,
    pub(crate) connection_id: u64,
    pub(crate) peer: Option<SocketAddr>,
}

/// What both sides know of the requests' way to the connection.
#[derive(Default)]
pub(in crate::engine) struct Line {
    /// Requests that were sent and have not begun.
    waiting: AtomicUsize,
    close_reason: OnceLock<CloseReason>,
}

impl Line {
    /// The connection takes no more requests. The first reason stands.
    pub(in crate::engine) fn close(&self, reason: CloseReason) {
        _ = self.close_reason.set(reason);
    }
}

impl Reservation {
    pub(in crate::engine) fn new(
        engine: Arc<Engine>,
        id: ConnectionId,
        home: Home<Token>,
        route: Arc<Route>,
        peer: Option<SocketAddr>,
        own_tls: Option<TlsConfig>,
        line: Arc<Line>,
    ) -> Self {
        let (max_pending, connection_id) =
            (engine.limits(route.lane.as_deref()).max_pending, id.serial());
        Self { engine, home, route, own_tls, max_pending, line, connection_id, peer }
    }

    /// After a `fork` the connection is the parent's.
    pub(crate) fn close_reason(&self) -> Option<CloseReason> {
        let has_ended = self.engine.process.has_forked() || self.engine.has_stopped_sending();
        self.line.close_reason.get().copied().or(has_ended.then_some(CloseReason::Shutdown))
    }

    pub(super) fn enqueue(&self, mut request: Box<Request>, route: &Route) -> Result<(), Error> {
        match self.take_place(route, request.common.options.own_tls()) {
            Ok(place) => {
                request.bind_to_reservation();
                self.post(Mail::Enqueue(self.home.handle, request, place));
                Ok(())
            }
            Err(error) => Err(Waiter::Request(request).refuse(error)),
        }
    }

    fn take_place(&self, route: &Route, own_tls: Option<&TlsConfig>) -> Result<LinePlace, Error> {
        // The config that both name may have become the client's since, or have ceased to be.
        let is_alike =
            || own_tls == self.own_tls.as_ref() && route.differs_only_in_identity(&self.route);
        if *route != *self.route && !is_alike() {
            let message = format!("the lease is on {}, and the request is for {route}", self.route);
            let error = Error::new(ErrorKind::InvalidRequest, message);
            // A route's name leaves out its version, which for an upgrade is always HTTP/1.1.
            let is_other_version = route.protocol != self.route.protocol;
            return Err(if is_other_version { error.with_setting("version") } else { error });
        }
        let ahead = self.line.waiting.fetch_add(1, Relaxed);
        let place = LinePlace(self.line.clone());
        if ahead >= self.max_pending {
            return Err(pool_errors::refused(Refusal::QueueFull(self.max_pending)));
        }
        Ok(place)
    }

    fn post(&self, mail: Mail) {
        self.engine.mailboxes.post_in_order(self.home.owner, mail);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.engine.process.has_forked() {
            self.post(Mail::Release(self.home.handle));
        }
    }
}

/// A request's share of its reservation's `max_pending`, until its exchange begins.
pub(in crate::engine) struct LinePlace(Arc<Line>);

impl Drop for LinePlace {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

/// Keeps the threads running for an explicit lease.
pub(in crate::engine) struct Hold(Arc<Engine>);

impl Hold {
    /// The caller must hold a waiter, so that the engine has not stopped.
    pub(in crate::engine) fn new(engine: Arc<Engine>) -> Self {
        engine.lifecycle.extend();
        Self(engine)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.retire();
    }
}
