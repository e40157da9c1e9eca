//! The protocol from outside, against a scripted server, a model, and two other implementations.

mod cancelling;
mod cuts;
mod faults;
mod flow;
mod hpack;
mod limits;
mod link;
mod memory;
mod model;
mod oracle;
mod requests;
mod responses;
mod seeded;
mod transcript;
mod turnover;
mod wire;
