//! The engine, end to end over loopback sockets.
//!
//! Each test is a [`scenario`](moorline_tests::scenario): it runs in a process of its own, and must
//! leave no lease, waiter, descriptor or thread behind.

mod bad_addresses;
mod bad_names;
mod callbacks;
mod cancel;
mod client_certificates;
mod dialing;
mod errors;
mod fork;
mod kit;
mod lease_grace;
mod logging;
mod panics;
mod pauses;
mod pool;
mod ports;
mod refusals;
mod replay;
mod requests;
mod shutdown;
mod system;
mod timeouts;
mod tls;
mod uploads;
