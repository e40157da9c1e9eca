//! Which request gets which connection, and how long connections are kept.

mod expiry;
mod limits;
mod pressure;
mod reuse;
mod sharing;
mod warmth;
mod width;
