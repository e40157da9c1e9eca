//! The public API, over the engine.

pub(crate) mod builder;
pub(crate) mod client;
pub(crate) mod driver;
#[cfg(feature = "serde")]
pub(crate) mod from_file;
mod hooks;
pub(crate) mod lane;
pub(crate) mod lease;
pub(crate) mod local;
#[cfg(feature = "multipart")]
pub mod multipart;
pub(crate) mod pending;
pub(crate) mod refresh;
pub(crate) mod request;
pub(crate) mod response;
mod settings;
pub(crate) mod shutdown;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "tower")]
mod tower;
pub(crate) mod upgrade;
pub(crate) mod upload;
