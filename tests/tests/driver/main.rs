//! What only the caller-driven mode has. `MOORLINE_MODE=driven` runs the other suites in that mode.

mod blocking;
mod ending;
mod local;
mod own_loop;
mod rig;
mod stopping;
mod threads;
mod turning;
