//! The pool on a simulated clock: each rule by name, and then all of them against a model.

mod anything;
mod dialing;
mod expiry;
mod fairness;
mod hedges;
mod lanes;
mod leasing;
mod limits;
mod model;
mod reporting;
mod retries;
mod seeded;
mod silence;
mod sim;
mod steering;
mod streams;
mod warmth;
mod withholding;
