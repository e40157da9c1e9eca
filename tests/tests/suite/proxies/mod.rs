//! Requests through a proxy.

mod forwarding;
pub(crate) mod https;
mod settings;
#[cfg(feature = "socks")]
mod socks;
#[cfg(feature = "socks")]
mod socks4;
mod tinyproxy;
mod upgrades;
mod variables;
