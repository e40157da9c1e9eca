//! Hand-offs between threads, and guards around the user's code.
//!
//! Code that decides a race takes its locks and atomics from here, so that the model check can
//! compile the same files against loom's.

pub(crate) mod oneshot;
mod panics;
mod park;
pub(crate) mod pipe;
mod process;

pub(crate) use parking_lot::Mutex;

pub(crate) use self::panics::contain;
pub(crate) use self::park::block_on;
pub(crate) use self::process::Process;
