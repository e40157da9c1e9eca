//! The ways to take a response.

mod collected;
mod consumers;
mod refused_consumers;
mod streaming;
