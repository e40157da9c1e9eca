//! From a host to an open connection.

mod addresses;
mod bad_addresses;
mod bad_names;
mod dials;
mod failures;
mod ports;
mod unix;
