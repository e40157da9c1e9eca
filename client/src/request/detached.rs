//! A handle with no client behind it, for a consumer that a test feeds. Its signals only stand.

use std::sync::Arc;
use std::time::Instant;

use moorline_pool::{LeaseId, WaiterId};

use super::signals::Place;
use super::{Address, Handle, Owner};
use crate::config::Options;
use crate::message::Url;
use crate::sync::Process;

impl Handle {
    /// The handle of a request that has been sent.
    pub(crate) fn detached() -> Self {
        let handle = Self::new(Arc::new(Nobody(Process::default())));
        handle.signals().set_committed(true);
        handle
    }
}

struct Nobody(Process);

impl Owner for Nobody {
    fn tell(&self, _: Place<WaiterId, Address>) {}

    fn pay_for_retry(&self, _: &Url, _: &Options, _: u32, _: Instant) -> bool {
        false
    }

    fn note_hedge_won(&self, _: LeaseId) {}

    fn unpark(&self, _: WaiterId) {}

    fn retire(&self) {}

    fn help_to_wake(&self) {}

    fn process(&self) -> &Process {
        &self.0
    }
}
