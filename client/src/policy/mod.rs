//! The rules, as pure functions: no socket, lock or clock.

pub(crate) mod coding;
pub(crate) mod deadlines;
pub(crate) mod keep_alive;
pub(crate) mod proxy;
pub(crate) mod redirect;
pub(crate) mod replay;
pub(crate) mod request_head;
pub(crate) mod route;

#[cfg(test)]
mod tests;
