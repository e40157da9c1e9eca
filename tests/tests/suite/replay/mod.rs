//! Requests that are sent again because their connection had died.

mod policy;
mod stale;
