//! The pool's refusals and failures, in the user's words.

use std::time::Duration;

use moorline_pool::{Bottleneck, Failure, Refusal};

use super::dials::{DialFailure, Dials};
use crate::message::{Error, ErrorKind};
use crate::request::Common;

/// The error for a waiter that gets no connection. Its record gains the dial that it waited for.
pub(super) fn failed(failure: Failure<DialFailure>, common: &mut Common, dials: &Dials) -> Error {
    let (error, dial_error) = match failure {
        Failure::LeaseTimeout { bottleneck, dial_error } => {
            (lease_timeout(common.options.lease_timeout, bottleneck), dial_error)
        }
        Failure::Deadline { dial, dial_error } => {
            if let Some(marks) = dial.and_then(|dial| dials.marks(dial)) {
                common.trace.follow_dial(&marks);
            }
            (common.overdue(), dial_error)
        }
        Failure::Dial(failure) => {
            common.trace.follow_dial(&failure.marks);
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

fn lease_timeout(timeout: Duration, bottleneck: Option<Bottleneck>) -> Error {
    let waited = format!("no connection became free within the `lease_timeout` of {timeout:?}");
    let (message, setting) = match bottleneck.map(name_and_value) {
        Some((setting, limit)) => (format!("{waited}, with `{setting}` at {limit}"), setting),
        None => (waited, "lease_timeout"),
    };
    Error::new(ErrorKind::LeaseTimeout, message).with_setting(setting)
}

pub(super) fn refused(refusal: Refusal) -> Error {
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
