//! Building a request, and sending it.

mod base_url;
mod building;
#[cfg(feature = "idna")]
mod idna;
#[cfg(feature = "json")]
mod json;
mod refusals;
mod repeated_headers;
mod sending;
#[cfg(feature = "serde")]
mod serialized;
#[cfg(feature = "tower")]
mod tower;
mod urls;
