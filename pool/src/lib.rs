//! Decides who gets which connection, and when. It touches no socket, thread or clock.
//!
//! The driver keeps one [`Pool`] behind one lock, tells it what happened and what time it is, and
//! carries out the [`Action`]s that come back once the lock is released. Every waiter that goes in
//! comes out exactly once, by value, so whoever takes it out has won any race for it.
//!
//! ```text
//!            Action::Dial         handle_dialed      last release
//!   (none) ──────────────► connecting ─────► leased ◄──────────► idle
//!                              │                │    first lease   │
//!           handle_dial_failed │                │                  │
//!                Action::Abort ▼         remove ▼                  ▼ remove, Action::Close
//! ```
//!
//! A connection carries as many **leases** at a time as its **capacity** allows, which is one for
//! HTTP/1.1. A lease that joins others on a connection is a **stream**. The limits count **slots**:
//! each lease, idle connection and dial has one. So a stream needs a free slot, just as a dial
//! does.
//!
//! What holds after every call:
//!
//! - `leased + available + connecting` is within each limit, unless the limit was just lowered.
//! - No waiter waits while an idle connection suits it, or while a stream or a dial for it is
//!   allowed. A connection that is paused, or withheld during a probe, suits none.
//!   One whose address is sick may not suit a waiter that a dial will soon serve.
//! - A slot that the `min_idle` of a lane's route reserves goes to no other route.
//! - A route with nothing in it and no settings of its own is gone.
//!
//! A call takes at most logarithmic time for each action that it yields, whatever the number of
//! waiters and routes. Calls that visit every route, or fail a whole queue, do so a page at a time.
//! A few rare ones walk connections or leases, which the limits bound. Those for a host with several
//! addresses walk these: at most 32, or as many as have a connection. The pool's tables grow and
//! shrink inside calls, so a call may allocate.

#![forbid(unsafe_code)]

mod action;
mod address;
mod heap;
mod list;
mod pool;
mod records;
#[cfg(test)]
#[path = "../tests/pool/seeded.rs"]
mod seeded;
mod settings;
mod signs;
mod stats;

pub use action::{
    Action, Bottleneck, Capacity, ConnectionId, Demand, Entry, Failure, GiveUp, Grant, HedgeTerms,
    Home, IdleTerms, LaneId, LeaseId, Leased, Opened, Refusal, Types, WaiterId,
};
pub use address::{AddressState, AddressStats, Aim, Outcome, Reached, Sample};
pub use pool::Pool;
pub use settings::{BudgetSettings, LaneSettings, Limits, ReuseOrder, RouteSettings};
pub use stats::{CloseReason, Closes, Counters, Page, RouteReport, Stats};

/// The earlier of two times, where `None` is never.
fn earliest<Time: Ord>(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        (one, other) => one.or(other),
    }
}
