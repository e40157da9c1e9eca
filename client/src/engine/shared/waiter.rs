//! Whatever waits for a connection: a request, an explicit lease or a warm-up.

use std::fmt;
use std::time::Instant;

use super::Reservation;
use crate::config::Options;
use crate::message::{Error, Url};
use crate::request::{Common, Request};
use crate::sync::contain;

pub(in crate::engine) enum Waiter {
    Request(Box<Request>),
    Lease(Box<PoolWait<Reservation>>),
    WarmUp(Box<PoolWait<()>>),
}

impl Waiter {
    pub(super) fn url(&self) -> &Url {
        match self {
            Self::Request(request) => &request.message.url,
            Self::Lease(wait) => &wait.url,
            Self::WarmUp(wait) => &wait.url,
        }
    }

    pub(in crate::engine) fn common(&self) -> &Common {
        match self {
            Self::Request(request) => &request.common,
            Self::Lease(wait) => &wait.common,
            Self::WarmUp(wait) => &wait.common,
        }
    }

    pub(in crate::engine) fn common_mut(&mut self) -> &mut Common {
        match self {
            Self::Request(request) => &mut request.common,
            Self::Lease(wait) => &mut wait.common,
            Self::WarmUp(wait) => &mut wait.common,
        }
    }

    /// Drops a waiter that was not admitted, without a call. Returns the error for its sender.
    pub(super) fn refuse(self, error: Error) -> Error {
        match self {
            Self::Request(request) => request.refuse(error, Instant::now()),
            Self::Lease(wait) => wait.refuse(error),
            Self::WarmUp(wait) => wait.refuse(error),
        }
    }
}

impl fmt::Debug for Waiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waiter").finish_non_exhaustive()
    }
}

/// A wait for the pool that sends nothing itself.
pub(in crate::engine) struct PoolWait<T> {
    /// It is there until it has been called, or must never be.
    callback: Option<Callback<T>>,
    url: Url,
    common: Common,
}

type Callback<T> = Box<dyn FnOnce(Result<T, Error>) + Send>;

impl<T> PoolWait<T> {
    pub(super) fn new(url: Url, common: Common, callback: Callback<T>) -> Box<Self> {
        Box::new(Self { callback: Some(callback), url, common })
    }

    pub(in crate::engine) fn options(&self) -> &Options {
        &self.common.options
    }

    /// Call this on a reactor only.
    pub(in crate::engine) fn complete(mut self, result: Result<T, Error>) {
        self.call(result);
    }

    fn refuse(mut self, error: Error) -> Error {
        self.callback = None;
        self.common.stamp(error, &self.url, Instant::now())
    }

    fn call(&mut self, result: Result<T, Error>) {
        let Some(callback) = self.callback.take() else { return };
        let result = result.map_err(|error| self.common.stamp(error, &self.url, Instant::now()));
        contain("a lease's callback", || callback(result));
    }
}

/// A wait that a panic takes with it still completes.
impl<T> Drop for PoolWait<T> {
    fn drop(&mut self) {
        if self.callback.is_some() {
            self.call(Err(Error::panicked()));
        }
    }
}
