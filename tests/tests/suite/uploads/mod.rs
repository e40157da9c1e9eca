//! Request bodies, and the answers that come while one is being sent.

mod backlog;
mod dropping;
mod early_answers;
mod early_bodies;
mod expect;
mod failures;
mod files;
#[cfg(feature = "multipart")]
mod multipart;
mod pump;
mod slow_readers;
mod sources;
mod threads;
