//! Decides who gets which connection, and when. It touches no socket, thread or clock.
//!
//! The driver keeps one [`Pool`] behind one lock, tells it what happened and what time it is, and
//! carries out the [`Action`]s that come back once the lock is released. Every waiter that goes in
//! comes out exactly once, by value, so whoever takes it out has won any race for it.
//!
//! ```text
//!            Action::Dial         handle_dialed        release
//!   (none) ──────────────► connecting ─────► leased ◄──────────► idle
//!                              │                │      lease       │
//!           handle_dial_failed │                │                  │
//!                Action::Abort ▼         remove ▼                  ▼ remove, Action::Close
//! ```
//!
//! What holds after every call:
//!
//! - `leased + available + connecting` is within each limit, unless the limit was just lowered.
//! - No waiter waits while an idle connection suits it, or while a dial for it is allowed.
//! - A route with nothing in it and no settings of its own is gone.
//!
//! A call takes at most logarithmic time for each action that it yields, whatever the number of
//! waiters and routes. Calls that visit every route, or fail a whole queue, do so a page at a time.
//! A few rare ones walk the idle connections, which `max_total` bounds. Its tables grow and shrink inside calls, so a call may allocate.

#![forbid(unsafe_code)]

mod action;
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
    Action, Bottleneck, ConnectionId, Demand, Entry, Failure, GiveUp, Grant, Home, IdleTerms,
    Leased, Refusal, Types, WaiterId,
};
pub use pool::Pool;
pub use settings::{Limits, ReuseOrder, RouteSettings};
pub use stats::{CloseReason, Closes, Counters, Page, RouteReport, Stats};

/// The earlier of two times, where `None` is never.
#[inline]
fn earliest<Time: Ord>(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        (one, other) => one.or(other),
    }
}
