//! TLS, and whom each side trusts.

mod certificates;
mod pem;
mod rotation;
mod sessions;
mod trust;
mod verdicts;
