//! Loopback addresses at which no server answers.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Shutdown, SocketAddr, TcpStream};

use socket2::{Domain, Socket, Type};

use crate::{PATIENCE, ms};

/// `127.0.0.{host}`.
pub fn ip(host: u8) -> IpAddr {
    Ipv4Addr::new(127, 0, 0, host).into()
}

/// `127.0.0.{host}:{port}`. Binding to port 0 picks a free one.
pub fn loopback(host: u8, port: u16) -> SocketAddr {
    (ip(host), port).into()
}

/// An address at which a connect neither succeeds nor fails: a listener whose accept backlog is
/// full.
#[derive(Debug)]
pub struct BlackHole {
    listener: Socket,
    _backlog: Vec<TcpStream>,
}

impl BlackHole {
    /// A black hole on a free port of 127.0.0.1.
    pub fn new() -> Self {
        Self::at(loopback(1, 0))
    }

    /// A black hole at `address`.
    pub fn at(address: SocketAddr) -> Self {
        let listener = bind(address);
        listener.listen(0).expect("listen");
        // The first has no short timeout, which a pause of this thread could use up.
        let first = TcpStream::connect_timeout(&local_address(&listener), PATIENCE);
        let mut backlog = vec![first.expect("the listener takes one connection")];
        loop {
            match TcpStream::connect_timeout(&local_address(&listener), ms(50)) {
                Ok(stream) => backlog.push(stream),
                Err(error) if error.kind() != io::ErrorKind::TimedOut => {
                    panic!("cannot fill the backlog: {error}")
                }
                Err(_) => return Self { listener, _backlog: backlog },
            }
        }
    }

    /// Where it is.
    pub fn address(&self) -> SocketAddr {
        local_address(&self.listener)
    }

    /// An `http` URL for `path` there.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }
}

impl Drop for BlackHole {
    fn drop(&mut self) {
        // A child process that another test is starting holds a copy of the listener for a moment.
        let _ = self.listener.shutdown(Shutdown::Both);
    }
}

impl Default for BlackHole {
    fn default() -> Self {
        Self::new()
    }
}

/// An address that refuses connections: a socket that is bound and does not listen.
///
/// While it lives, nobody who asks for a free port is given this one, but a server that names the
/// port can listen on it. So it also reserves a port for a server that starts later.
#[derive(Debug)]
pub struct Refusing(Socket);

impl Refusing {
    /// A free port of 127.0.0.1.
    pub fn new() -> Self {
        Self::at(loopback(1, 0))
    }

    /// Holds `address`.
    pub fn at(address: SocketAddr) -> Self {
        Self(bind(address))
    }

    /// Where it is.
    pub fn address(&self) -> SocketAddr {
        local_address(&self.0)
    }

    /// An `http` URL for `path` there.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }
}

impl Default for Refusing {
    fn default() -> Self {
        Self::new()
    }
}

pub(crate) fn bind(address: SocketAddr) -> Socket {
    assert!(address.ip().is_loopback(), "tests stay on loopback, and {address} is not");
    let socket =
        Socket::new(Domain::for_address(address), Type::STREAM, None).expect("a TCP socket");
    socket.set_reuse_address(true).expect("SO_REUSEADDR");
    // A server can so take over from a black hole, with no moment in which the port refuses.
    socket.set_reuse_port(address.port() != 0).expect("SO_REUSEPORT");
    socket.bind(&address.into()).unwrap_or_else(|error| panic!("cannot bind {address}: {error}"));
    socket
}

fn local_address(socket: &Socket) -> SocketAddr {
    socket.local_addr().ok().and_then(|address| address.as_socket()).expect("a bound TCP socket")
}
