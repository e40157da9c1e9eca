//! The rules, as pure functions: no socket, lock or clock.

pub(crate) mod deadlines;
pub(crate) mod draft;
pub(crate) mod fields;
pub(crate) mod history;
pub(crate) mod next;
pub(crate) mod pace;
mod proxy;
pub(crate) mod redirect;
pub(crate) mod replay;
pub(crate) mod retry;
pub(crate) mod route;
pub(crate) mod upgrade;

#[cfg(test)]
pub(crate) mod tests;
