//! Metrics. Without the `metrics` feature each type here is empty, and each call is nothing.

#[cfg_attr(feature = "metrics", path = "on.rs")]
#[cfg_attr(not(feature = "metrics"), path = "off.rs")]
mod chosen;

pub(crate) use chosen::{ConnectionMeter, Meters, RequestMeter};
