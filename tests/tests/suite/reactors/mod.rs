//! The client's threads, the user's code on them, and the process around them.

mod callbacks;
mod panics;
mod system;
mod wake_ups;
