//! A socket's send queue: its length, and its limit. This is the one place in the libraries with `unsafe`.

#![allow(unsafe_code, reason = "none of std, socket2, rustix and nix has a safe `SIOCOUTQ`")]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

/// What the peer has not taken yet. For TCP that is the bytes without an acknowledgement (tcp(7)),
/// and for a Unix socket the memory of the unread ones.
pub(crate) fn length(socket: BorrowedFd<'_>) -> io::Result<usize> {
    let mut length: libc::c_int = 0;
    // SAFETY: the descriptor is open while it is borrowed. `TIOCOUTQ`, which is libc's name for
    // `SIOCOUTQ`, writes one `int`, and the pointer is to one that outlives the call.
    if unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut length) } == -1 {
        return Err(io::Error::last_os_error());
    }
    usize::try_from(length).map_err(io::Error::other)
}

/// Sets `TCP_NOTSENT_LOWAT`. A Unix socket has no such option, and some sandboxes lack it.
#[cfg(target_os = "linux")]
pub(crate) fn limit_unsent(socket: &socket2::Socket, bytes: u32) {
    if let Err(error) = socket.set_tcp_notsent_lowat(bytes) {
        log::trace!("cannot set TCP_NOTSENT_LOWAT: {error}");
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn limit_unsent(_: &socket2::Socket, _: u32) {}
