//! What stands in for `on.rs` without the `metrics` feature.

use moorline_pool::CloseReason;

use crate::engine::trace::Trace;
use crate::message::{ErrorKind, Message};
use crate::policy::route::Route;

#[derive(Default)]
pub(in crate::engine) struct Meters {}

impl Meters {
    pub(in crate::engine) fn request(&self, _: &Message) -> RequestMeter {
        RequestMeter {}
    }

    pub(in crate::engine) fn connection(&self, _: &Route) -> ConnectionMeter {
        ConnectionMeter {}
    }

    pub(in crate::engine) fn dial_failed(&self, _: &Route, _: ErrorKind) {}
}

#[derive(Default)]
pub(in crate::engine) struct RequestMeter {}

impl RequestMeter {
    pub(in crate::engine) fn set_waiting(&mut self, _: bool) {}

    pub(in crate::engine) fn count_replay(&self) {}

    pub(in crate::engine) fn follow_up(&mut self, _: &Meters, _: &mut Trace, _: &Message) {}

    pub(in crate::engine) fn finish(&mut self, _: &Trace, _: Option<ErrorKind>) {}
}

#[derive(Default)]
pub(in crate::engine) struct ConnectionMeter {}

impl ConnectionMeter {
    pub(in crate::engine) fn set_active(&mut self, _: bool) {}

    pub(in crate::engine) fn close(self, _: CloseReason) {}
}
