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
    /// The idle time before TCP keepalive probes. It is rounded up to seconds.
    pub keepalive: Option<Duration>,
    /// The time between those probes, if it is not `keepalive`.
    pub keepalive_interval: Option<Duration>,
    /// How many of them may go unanswered.
    pub keepalive_retries: Option<u32>,
    /// `TCP_USER_TIMEOUT`, rounded up to milliseconds. Except on Linux, it fails each connect.
    pub user_timeout: Option<Duration>,
    /// `SO_BINDTODEVICE`. Except on Linux, it fails each connect.
    pub interface: Option<String>,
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
            keepalive_interval: None,
            keepalive_retries: None,
            user_timeout: None,
            interface: None,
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
            let mut probes = TcpKeepalive::new()
                .with_time(keepalive_time(time))
                .with_interval(keepalive_time(self.keepalive_interval.unwrap_or(time)));
            if let Some(retries) = self.keepalive_retries {
                probes = probes.with_retries(retries);
            }
            socket.set_tcp_keepalive(&probes)?;
        }
        self.set_linux_options(socket)?;
        if let Some(address) = self.local_address {
            // The port is then chosen at the connect, and need only be unique for this peer. A bind
            // alone would take it from every other peer too.
            #[cfg(target_os = "linux")]
            setsockopt(socket, sockopt::IpBindAddressNoPort, &true)?;
            socket.bind(&SocketAddr::new(address, 0).into())?;
        }
        Ok(())
    }

    #[cfg(target_os = "linux")]
    fn set_linux_options(&self, socket: &Socket) -> io::Result<()> {
        if let Some(time) = self.user_timeout {
            // Zero would turn it off, and the kernel refuses more than a C `int`.
            let millis = time.as_nanos().div_ceil(1_000_000).clamp(1, i32::MAX as u128);
            socket.set_tcp_user_timeout(Some(Duration::from_millis(millis as u64)))?;
        }
        if let Some(name) = &self.interface {
            socket.bind_device(Some(name.as_bytes())).map_err(|error| {
                io::Error::new(error.kind(), format!("the `interface` {name:?}: {error}"))
            })?;
        }
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    fn set_linux_options(&self, _: &Socket) -> io::Result<()> {
        if self.user_timeout.is_some() || self.interface.is_some() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(())
    }
}

fn keepalive_time(time: Duration) -> Duration {
    let seconds = time.as_nanos().div_ceil(1_000_000_000).clamp(1, LONGEST_KEEPALIVE_SECS);
    Duration::from_secs(seconds as u64)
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

/// Linux refuses more (`MAX_TCP_KEEPIDLE`, `MAX_TCP_KEEPINTVL`).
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
