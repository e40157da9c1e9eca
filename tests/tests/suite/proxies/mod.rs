//! Requests through a proxy.

mod forwarding;
mod settings;
mod tinyproxy;
mod variables;
