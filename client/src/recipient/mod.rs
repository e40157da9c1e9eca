//! The three ways to take a response: collected, streamed, or piece by piece on the reactor.

mod body;
mod collect;
mod consumer;
mod stream;

pub use self::body::Body;
pub(crate) use self::collect::Collector;
pub use self::collect::Trailers;
pub use self::consumer::{Consumer, Refused};
pub(crate) use self::consumer::{Feeder, lend};
pub(crate) use self::stream::Streamer;
