//! A dead host on loopback: a listener whose backlog is full, so that Linux drops every SYN.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

pub(crate) struct BlackHole {
    pub(crate) address: SocketAddr,
    _sockets: (TcpListener, TcpStream),
}

impl BlackHole {
    pub(crate) fn new() -> io::Result<Self> {
        // A backlog of zero has room for one connection.
        let listener = super::listen_with_backlog(0)?;
        let address = listener.local_addr()?;
        let plug = TcpStream::connect_timeout(&address, Duration::from_secs(5))?;
        Ok(Self { address, _sockets: (listener, plug) })
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_connect_is_neither_accepted_nor_refused() {
        let hole = BlackHole::new().unwrap();
        let error = TcpStream::connect_timeout(&hole.address, Duration::from_millis(100));
        assert_eq!(error.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
