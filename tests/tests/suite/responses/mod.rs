//! The ways to take a response.

mod buffered;
mod collected;
mod consumers;
mod events;
mod refused_consumers;
mod streaming;
