//! Failures that come from this process's lack of descriptors or memory, and not from the peer.

use std::io;
use std::os::unix::net::UnixDatagram;

pub(super) fn is_our_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS))
}

/// Why no descriptor can be had at this moment, if none can.
pub(super) fn lack_of_descriptors() -> Option<io::Error> {
    UnixDatagram::unbound().err().filter(is_our_shortage)
}
