//! What stands in for `on.rs` without the `metrics` feature.

use moorline_pool::{AddressState, CloseReason};

use crate::config::Options;
use crate::message::{ErrorKind, Message, Timings};
use crate::policy::route::Route;

#[derive(Default)]
pub(crate) struct Meters {}

impl Meters {
    pub(crate) fn request(&self, _: &Message, _: &Options, _: Timings) -> RequestMeter {
        RequestMeter {}
    }

    pub(crate) fn connection(&self, _: &Route) -> ConnectionMeter {
        ConnectionMeter {}
    }

    pub(crate) fn dial_failed(&self, _: &Route, _: ErrorKind) {}

    pub(crate) fn address_changed(&self, _: &Route, _: AddressState) {}
}

#[derive(Default)]
pub(crate) struct RequestMeter {}

impl RequestMeter {
    pub(crate) fn set_waiting(&mut self, _: bool) {}

    pub(crate) fn count_replay(&self) {}

    pub(crate) fn count_retry(&self) {}

    pub(crate) fn count_refused_retry(&self) {}

    pub(crate) fn count_hedge(&self) {}

    pub(crate) fn count_hedge_won(&self) {}

    pub(crate) fn finish(&mut self, _: &Timings, _: Option<u16>, _: Option<ErrorKind>) {}
}

#[derive(Default)]
pub(crate) struct ConnectionMeter {}

impl ConnectionMeter {
    pub(crate) fn set_active(&mut self, _: bool) {}

    pub(crate) fn close(self, _: CloseReason) {}
}
