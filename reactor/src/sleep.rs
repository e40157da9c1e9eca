//! Sleeps on several reactors at once, or for less than the millisecond that mio rounds up to.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags};

/// Waits until one of `reactors` is readable, or for `timeout`. A signal ends the wait early.
///
/// Each must have had [`Reactor::prepare_to_sleep`](crate::Reactor::prepare_to_sleep) called. Returns
/// whether one is readable.
pub fn sleep_on<'a>(
    reactors: impl IntoIterator<Item = BorrowedFd<'a>>,
    timeout: Option<Duration>,
) -> bool {
    let mut fds = Vec::from_iter(reactors.into_iter().map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
    match poll(&mut fds, timeout.map(|timeout| timeout.min(LONGEST))) {
        Ok(ready) => ready > 0,
        // The caller's next round works out a new timeout, and tries again.
        Err(Errno::EINTR | Errno::EAGAIN | Errno::ENOMEM) => false,
        Err(error) => panic!("polling fails only if the descriptor limit is near zero: {error}"),
    }
}

#[cfg(target_os = "linux")]
fn poll(fds: &mut [PollFd<'_>], timeout: Option<Duration>) -> nix::Result<i32> {
    nix::poll::ppoll(fds, timeout.map(Into::into), None)
}

#[cfg(not(target_os = "linux"))]
fn poll(fds: &mut [PollFd<'_>], timeout: Option<Duration>) -> nix::Result<i32> {
    nix::poll::poll(fds, timeout.map(|timeout| timeout.as_micros().div_ceil(1000) as u16))
}

/// Fits the timeout of every system's call.
const LONGEST: Duration = Duration::from_secs(60);
