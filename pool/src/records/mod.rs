//! The pool's tables. Each keeps its own lists in step, and decides nothing.

mod addresses;
mod budget;
mod claims;
mod connection;
mod connections;
mod dialers;
mod holdings;
mod lanes;
mod leases;
mod memories;
mod parked;
mod queue;
mod routes;
mod shelves;
mod waiters;

pub(crate) use self::addresses::{Address, Addresses};
pub(crate) use self::budget::Tariff;
pub(crate) use self::claims::{Claim, Claims, Need, Purpose};
pub(crate) use self::connection::{Connection, Outlook, State, Vacancy};
pub(crate) use self::connections::Connections;
pub(crate) use self::dialers::{Dialers, Dialing, PROBES};
pub(crate) use self::lanes::Reserve;
pub(crate) use self::leases::Lease;
pub(crate) use self::parked::Parked;
pub(crate) use self::queue::Takers;
pub(crate) use self::routes::{DialFailure, Past, Route, Routes};
pub(crate) use self::waiters::{Kind, Waiter, Waiters};

/// A table that has grown past this gives its memory back once it has emptied.
const KEPT_CAPACITY: usize = 1024;
