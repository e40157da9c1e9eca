//! A connection's whole life, and what the pool says about it, over real sockets.

mod addresses;
mod counters;
mod diagnosis;
mod draining;
mod expiry;
mod leases;
mod limits;
#[cfg(feature = "metrics")]
mod metrics;
mod pressure;
mod replay;
mod reuse;
mod support;
mod thresholds;
mod timings;
mod warmth;
