//! How HTTP/1 keeps a connection, and gives one up.

mod draining;
mod keep_alive;
mod parting;
