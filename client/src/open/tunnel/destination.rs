//! What a SOCKS proxy is asked to connect to.

use std::net::SocketAddr;

#[derive(Clone, Copy)]
pub(super) enum Destination<'a> {
    Address(SocketAddr),
    /// A name of at most 255 bytes for the proxy to look up, and a port.
    Name(&'a str, u16),
}

impl<'a> Destination<'a> {
    pub(super) fn of(host: &'a str, port: u16) -> Self {
        host.parse().map_or(Self::Name(host, port), |ip| Self::Address(SocketAddr::new(ip, port)))
    }
}
