//! The exchange as its caller and its server see it, on a simulated clock.

mod cancels;
#[cfg(feature = "gzip")]
mod compressed;
mod early_answers;
mod fakes;
mod limits;
mod panics;
mod pauses;
mod random_orders;
mod rig;
mod timeouts;
mod uploads;
#[cfg(feature = "zstd")]
mod windows;
