//! Types that every layer shares. Nothing here knows of the engine.

mod authority;
pub(crate) mod body_fields;
pub(crate) mod config;
pub(crate) mod error;
pub(crate) mod fields;
pub(crate) mod file;
pub(crate) mod head;
pub(crate) mod info;
pub(crate) mod message;
mod no_proxy;
pub(crate) mod oneshot;
pub(crate) mod pipe;
pub(crate) mod process;
pub(crate) mod proxy;
pub mod tls;
pub(crate) mod url;

/// An error of the user's own, such as that of a body's source.
pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[cfg(test)]
mod tests;
