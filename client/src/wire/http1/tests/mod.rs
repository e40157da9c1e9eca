//! The parts of the wire that need no socket.

mod head;
mod keep_alive;
