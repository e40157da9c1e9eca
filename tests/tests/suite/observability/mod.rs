//! What a client tells: errors, timings, counters, findings, metrics and its log.

mod counters;
mod diagnosis;
mod errors;
mod logging;
#[cfg(feature = "metrics")]
mod metrics;
mod streams;
mod thresholds;
mod timings;
mod turnover;
