//! Requests that are sent on to another URL.

mod credentials;
mod following;
mod history;
