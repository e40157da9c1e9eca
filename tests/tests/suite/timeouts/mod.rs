//! Timeouts and deadlines.

mod deadlines;
mod pauses;
mod phases;
