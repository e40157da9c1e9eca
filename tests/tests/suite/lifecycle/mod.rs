//! How a client, a lease and a wait end, and what a `fork` makes of them.

mod fork;
mod lease_grace;
mod shutdown;
mod stopping;
mod unsent;
mod waiting;
