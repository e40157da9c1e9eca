//! Asks a SOCKS4 proxy for a tunnel: one request, and one reply of eight bytes.

use std::net::{Ipv4Addr, SocketAddr};

use super::destination::Destination;
use crate::message::SocksError;

pub(super) struct Socks4 {
    /// How many bytes of the reply have come.
    received: usize,
}

impl Socks4 {
    /// Writes the request to `out`. `user` holds no zero.
    pub(super) fn new(destination: Destination<'_>, user: &[u8], out: &mut Vec<u8>) -> Self {
        let (ip, name, port) = match destination {
            Destination::Address(SocketAddr::V4(it)) if !announces_name(*it.ip()) => {
                (*it.ip(), None, it.port())
            }
            Destination::Address(it) => (NAME_FOLLOWS, Some(it.ip().to_string()), it.port()),
            Destination::Name(name, port) => (NAME_FOLLOWS, Some(name.to_owned()), port),
        };
        out.extend(
            [&[VERSION, CONNECT], &port.to_be_bytes()[..], &ip.octets(), user, &[0]].concat(),
        );
        if let Some(name) = name {
            out.extend(name.bytes().chain([0]));
        }
        Self { received: 0 }
    }

    /// Once the tunnel is open, returns the part of `input` that has come through it.
    pub(super) fn handle_input<'a>(
        &mut self,
        mut input: &'a [u8],
    ) -> Result<Option<&'a [u8]>, SocksError> {
        while let [byte, rest @ ..] = input {
            input = rest;
            self.received += 1;
            match (self.received, *byte) {
                (1, REPLY_VERSION) | (2, GRANTED) => {}
                (1, _) => return Err(SocksError::NotSocks),
                (2, REJECTED) => return Err(SocksError::Rejected),
                (2, NO_IDENT | OTHER_IDENT) => return Err(SocksError::IdentFailed),
                (2, code) => return Err(SocksError::Other(code)),
                (REPLY_LENGTH, _) => return Ok(Some(input)),
                _ => {}
            }
        }
        Ok(None)
    }
}

/// In SOCKS4a, an address of 0.0.0.x says that a name follows the user.
fn announces_name(ip: Ipv4Addr) -> bool {
    matches!(ip.octets(), [0, 0, 0, 1..=u8::MAX])
}

const NAME_FOLLOWS: Ipv4Addr = Ipv4Addr::new(0, 0, 0, 1);
const VERSION: u8 = 4;
const CONNECT: u8 = 1;
const REPLY_VERSION: u8 = 0;
const REPLY_LENGTH: usize = 8;

// Reply codes.
const GRANTED: u8 = 90;
const REJECTED: u8 = 91;
const NO_IDENT: u8 = 92;
const OTHER_IDENT: u8 = 93;
