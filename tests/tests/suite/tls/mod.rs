//! TLS, and whom each side trusts.

mod certificates;
mod pem;
mod sessions;
mod trust;
mod verdicts;
