//! Notices a `fork`.
//!
//! The child has copies of a client's descriptors and locks, and none of its threads. A write there
//! would reach the parent's connections, and a lock that was held stays held. So whatever it has
//! inherited must do nothing.

use crate::message::{Error, ErrorKind};

/// The process in which it was made. A check reads one counter, which `pthread_atfork` raises.
#[derive(Clone, Default)]
pub(crate) struct Process(forkguard::Guard);

impl Process {
    /// Whether we are in a child of that process.
    pub(crate) fn has_forked(&self) -> bool {
        // The guard reports a fork once, so a copy is asked.
        self.0.clone().detected_fork()
    }

    pub(crate) fn refuse_if_forked(&self) -> Result<(), Error> {
        if !self.has_forked() {
            return Ok(());
        }
        let message = "the client belongs to the parent process, as its threads do not survive \
                       `fork`: build a new client in the child";
        Err(Error::new(ErrorKind::Shutdown, message))
    }
}
