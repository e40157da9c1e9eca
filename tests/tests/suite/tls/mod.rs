//! TLS, and whom each side trusts.

mod certificates;
mod pem;
mod rotation;
mod server_chain;
mod sessions;
mod settings;
mod trust;
mod verdicts;
