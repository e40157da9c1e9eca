//! What only HTTP/2 has, end to end against a server that is scripted frame by frame.
//!
//! Section numbers are those of RFC 9113. The `suite` program tests what all versions share.

mod broken;
mod cancelling;
mod duplex;
mod duties;
mod fields;
mod lanes;
mod lifecycle;
mod mock;
mod negotiation;
mod panics;
mod pings;
mod pool;
mod rewinding;
mod rig;
mod slow_links;
mod slow_readers;
mod turnover;
mod variety;
