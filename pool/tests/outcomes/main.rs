//! The pool, judged by what its callers get.
//!
//! A discrete-event simulation runs the real pool between model servers and model callers, on a
//! virtual clock. The tests know none of the pool's rules. They draw a world at random, and assert
//! what a user would measure.

mod callers;
mod dials;
mod hedges;
mod isolation;
mod lanes;
mod overload;
mod recovery;
mod replicas;
mod retries;
#[path = "../pool/seeded.rs"]
mod seeded;
mod servers;
mod steering;
mod streams;
mod width;
mod world;
