//! What only the caller-driven mode has. `MOORLINE_MODE=driven` runs the other suites in that mode.

mod rig;
mod turning;
