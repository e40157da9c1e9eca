//! Requests through a proxy.

mod forwarding;
mod settings;
#[cfg(feature = "socks")]
mod socks;
mod tinyproxy;
mod variables;
