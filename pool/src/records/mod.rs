//! The pool's tables. Each keeps its own lists in step, and decides nothing.

mod claims;
mod connections;
mod dialers;
mod memories;
mod routes;
mod waiters;

pub(crate) use self::claims::{Claim, Claims, Need};
pub(crate) use self::connections::{Connection, Connections, Lease, State, Ttl, lead};
pub(crate) use self::dialers::{Dialers, Dialing, PROBES};
pub(crate) use self::routes::{Route, Routes};
pub(crate) use self::waiters::{Line, Waiters};
