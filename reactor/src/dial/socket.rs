//! Makes a socket, and starts its connect.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

#[cfg(target_os = "linux")]
use nix::sys::socket::{setsockopt, sockopt};
use socket2::{SockAddr, Socket, TcpKeepalive, Type};

/// The options of each socket. Only the buffer sizes apply to a Unix socket.
#[derive(Clone, Debug)]
pub struct SocketOptions {
    /// `TCP_NODELAY`.
    pub no_delay: bool,
    /// The idle time before TCP keepalive probes, and between them. It is rounded up to seconds.
    pub keepalive: Option<Duration>,
    /// `SO_SNDBUF`. Setting it turns the kernel's own tuning off.
    pub send_buffer: Option<usize>,
    /// `SO_RCVBUF`. Setting it turns the kernel's own tuning off.
    pub receive_buffer: Option<usize>,
    /// The address to connect from. Peers of the other IP family are then not tried.
    pub local_address: Option<IpAddr>,
}

impl Default for SocketOptions {
    fn default() -> Self {
        Self {
            no_delay: true,
            keepalive: None,
            send_buffer: None,
            receive_buffer: None,
            local_address: None,
        }
    }
}

impl SocketOptions {
    /// Returns a socket that is connected, or connecting.
    pub(super) fn connect(&self, peer: &SockAddr) -> io::Result<Socket> {
        #[cfg(target_os = "linux")]
        let socket = Socket::new(peer.domain(), Type::STREAM.nonblocking(), None)?;
        #[cfg(not(target_os = "linux"))]
        let socket = Socket::new(peer.domain(), Type::STREAM, None)
            .and_then(|socket| socket.set_nonblocking(true).map(|()| socket))?;

        // The kernel takes a C `int`, and lowers it to its own limit.
        let clamp = |size: usize| size.min(i32::MAX as usize);
        if let Some(size) = self.send_buffer {
            socket.set_send_buffer_size(clamp(size))?;
        }
        if let Some(size) = self.receive_buffer {
            socket.set_recv_buffer_size(clamp(size))?;
        }
        if !peer.is_unix() {
            self.set_tcp_options(&socket)?;
        }
        match socket.connect(peer) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(socket),
        }
    }

    fn set_tcp_options(&self, socket: &Socket) -> io::Result<()> {
        if self.no_delay {
            socket.set_tcp_nodelay(true)?;
        }
        if let Some(time) = self.keepalive {
            let seconds = time.as_nanos().div_ceil(1_000_000_000).clamp(1, LONGEST_KEEPALIVE_SECS);
            let time = Duration::from_secs(seconds as u64);
            socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(time).with_interval(time))?;
        }
        if let Some(address) = self.local_address {
            // The port is then chosen at the connect, and need only be unique for this peer. A bind
            // alone would take it from every other peer too.
            #[cfg(target_os = "linux")]
            setsockopt(socket, sockopt::IpBindAddressNoPort, &true)?;
            socket.bind(&SocketAddr::new(address, 0).into())?;
        }
        Ok(())
    }
}

/// Whether a connecting socket has connected. An event alone proves nothing: it may be spurious.
pub(super) fn has_connected(socket: &Socket) -> io::Result<bool> {
    match socket.peer_addr() {
        Ok(_) => Ok(true),
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOTCONN | libc::EINPROGRESS)) => {
            socket.take_error()?.map_or(Ok(false), Err)
        }
        Err(error) => Err(socket.take_error()?.unwrap_or(error)),
    }
}

/// Linux refuses more (`MAX_TCP_KEEPIDLE`).
const LONGEST_KEEPALIVE_SECS: u128 = 32_767;

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::TcpListener;

    use nix::sys::socket::getsockopt;

    use super::*;

    #[test]
    fn a_local_address_reserves_no_port_before_the_connect() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let local_address = Some([127, 0, 0, 1].into());
        let options = SocketOptions { local_address, ..SocketOptions::default() };
        let socket = options.connect(&listener.local_addr().unwrap().into()).unwrap();
        assert!(getsockopt(&socket, sockopt::IpBindAddressNoPort).unwrap());
    }
}
