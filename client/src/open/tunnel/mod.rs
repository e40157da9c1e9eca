//! Has a proxy open a tunnel to the origin. Only this file touches the socket.

mod connect;
#[cfg(feature = "socks")]
mod destination;
#[cfg(feature = "socks")]
mod socks4;
#[cfg(feature = "socks")]
mod socks5;

use std::io::{self, IoSlice};
use std::net::SocketAddr;

use moorline_reactor::{Input, Outcome, ReadBuffer, Transport};

use self::connect::Connect;
#[cfg(feature = "socks")]
use self::{
    destination::Destination,
    socks4::Socks4,
    socks5::{Socks5, Stage},
};
use super::{Io, Progress, unfinished};
#[cfg(feature = "socks")]
use crate::config::SocksVersion;
use crate::config::{Config, Protocol, ProxyKind};
use crate::message::{Error, ErrorKind, blame_proxy};
use crate::policy::route::Route;

pub(super) struct Tunnel {
    unsent: Vec<u8>,
    dialogue: Dialogue,
}

enum Dialogue {
    Connect(Connect),
    #[cfg(feature = "socks")]
    Socks4(Socks4),
    #[cfg(feature = "socks")]
    Socks5(Socks5),
}

impl Tunnel {
    /// `destination` is the origin's address, if the lookup is not left to the proxy.
    #[cfg_attr(not(feature = "socks"), expect(unused_variables))]
    pub(super) fn new(route: &Route, destination: Option<SocketAddr>, config: &Config) -> Self {
        let proxy = route.proxy().expect("only a route with a proxy plans a tunnel");
        let mut unsent = Vec::new();
        let dialogue = match &proxy.kind {
            ProxyKind::Http { .. } => {
                Dialogue::Connect(Connect::new(&route.host_and_port(), proxy, config, &mut unsent))
            }
            #[cfg(feature = "socks")]
            ProxyKind::Socks(socks) => {
                let destination = destination.map_or_else(
                    || Destination::of(route.host(), route.port),
                    Destination::Address,
                );
                match socks.version {
                    SocksVersion::Four => {
                        let [user, _] = socks.login().unwrap_or_default();
                        Dialogue::Socks4(Socks4::new(destination, user, &mut unsent))
                    }
                    SocksVersion::Five => {
                        Dialogue::Socks5(Socks5::new(destination, socks.login(), &mut unsent))
                    }
                }
            }
        };
        Self { unsent, dialogue }
    }

    /// `early` takes what follows the proxy's answer, if the origin may speak first.
    pub(super) fn advance(
        &mut self,
        io: &mut Io<'_>,
        early: &mut Vec<u8>,
    ) -> Result<Progress, Error> {
        let input = self.send_and_receive(io.transport, io.buffer).map_err(|it| self.lost(it))?;
        let rest = match &mut self.dialogue {
            _ if input.is_empty() => return Ok(unfinished(io.transport)),
            Dialogue::Connect(connect) => connect.handle_input(input)?,
            #[cfg(feature = "socks")]
            Dialogue::Socks4(socks) => socks.handle_input(input)?,
            #[cfg(feature = "socks")]
            Dialogue::Socks5(socks) => socks.handle_input(input, &mut self.unsent)?,
        };
        // There may be a next message to send.
        let Some(rest) = rest else { return Ok(Progress::Yield) };
        // In TLS and in HTTP/1 the client speaks first.
        let may_speak_first = io.route.protocol == Protocol::Http2 && !io.route.is_https();
        if !self.unsent.is_empty() || !(rest.is_empty() || may_speak_first) {
            return Err(Error::if_http2_greeting(rest).unwrap_or_else(|| {
                Error::new(ErrorKind::Protocol, "the proxy sent bytes of its own into the tunnel")
            }));
        }
        early.extend(rest);
        Ok(Progress::Done)
    }

    /// What a failure says of the proxy's address. `None` if no other would do better.
    pub(super) fn judge(&self, error: &Error) -> Option<Outcome> {
        match (&self.dialogue, error.status().map(|status| status.as_u16())) {
            _ if error.kind() == ErrorKind::ProxyAuth => None,
            #[cfg(feature = "socks")]
            (Dialogue::Socks4(_), _) if error.kind() != ErrorKind::Protocol => {
                Some(Outcome::FailedBeyond)
            }
            #[cfg(feature = "socks")]
            (Dialogue::Socks5(socks), _) if socks.stage() == Stage::Request => {
                Some(Outcome::FailedBeyond)
            }
            // Proxies say this both of their own trouble and of the origin's.
            (_, Some(500 | 503)) => Some(Outcome::FailedBeyond),
            // The proxy works, and has given its answer.
            (_, Some(_)) => None,
            (_, None) => Some(Outcome::AddressFailed),
        }
    }

    /// Adds to the error of a timeout or a close what it may mean at this point.
    pub(super) fn explain_silence(&self, error: Error) -> Error {
        let hint: Option<&str> = match &self.dialogue {
            #[cfg(feature = "socks")]
            Dialogue::Socks4(_) => {
                Some("the proxy may not reach the host, or may not speak SOCKS4")
            }
            #[cfg(feature = "socks")]
            Dialogue::Socks5(socks) if socks.stage() == Stage::Greeting => {
                Some("the greeting had no answer, so this may not be a SOCKS5 proxy")
            }
            _ => None,
        };
        match hint.map(|hint| format!("{}; {hint}", error.message())) {
            Some(message) => error.with_message(message),
            None => error,
        }
    }

    fn send_and_receive<'a>(
        &mut self,
        transport: &mut Transport,
        buffer: &'a mut ReadBuffer,
    ) -> io::Result<&'a [u8]> {
        let sent = self.send(transport);
        if sent.is_ok() && !transport.is_readable() {
            return Ok(&[]);
        }
        // What the proxy said before it closed tells more than the write that then failed.
        match transport.read(buffer)? {
            Input::Bytes([]) => sent.map(|()| &[][..]),
            Input::Bytes(input) => Ok(input),
            Input::End => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    fn send(&mut self, transport: &mut Transport) -> io::Result<()> {
        while transport.flush()? && transport.is_writable() && !self.unsent.is_empty() {
            let written = transport.write(&[IoSlice::new(&self.unsent)])?;
            self.unsent.drain(..written);
        }
        Ok(())
    }

    fn lost(&self, cause: io::Error) -> Error {
        let error = Error::from_io(ErrorKind::Proxy, "the proxy dropped the connection", cause);
        // In TLS 1.3 a proxy's refusal of our certificate comes only now.
        self.explain_silence(blame_proxy(error))
    }
}
