//! Lanes: clients on the same threads, with routes, limits, queues and defaults of their own.

mod isolation;
mod life;
mod reports;
mod settings;
