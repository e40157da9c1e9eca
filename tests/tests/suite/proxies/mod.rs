//! Requests through a proxy.

mod forwarding;
mod https;
mod settings;
#[cfg(feature = "socks")]
mod socks;
mod tinyproxy;
mod variables;
