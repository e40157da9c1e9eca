//! How a client ends, and what a `fork` makes of it.

mod fork;
mod lease_grace;
mod shutdown;
