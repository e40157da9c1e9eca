//! What must hold after any test: no lease, waiter, descriptor or thread is left.

use std::ops::Deref;
use std::thread;
use std::time::Duration;

use moorline::{Client, ClientBuilder, Stats};

use crate::{Launch, child, eventually, process};

/// Runs a test in a [`child`], and then checks that every descriptor is closed and that the
/// client's threads have ended.
#[track_caller]
pub fn scenario(body: impl FnOnce()) {
    child::isolated(|| {
        let before = process::descriptors();
        body();
        eventually(|| process::threads("moorline-").is_empty());
        assert_eq!(process::descriptors(), before, "descriptors are left open");
    });
}

/// A client that, when dropped, must come to have no lease and no waiter, and is then shut down.
#[derive(Debug)]
pub struct Audited(Client);

impl Audited {
    /// Builds the client.
    #[track_caller]
    pub fn new(builder: ClientBuilder) -> Self {
        Self(builder.launch())
    }
}

impl Deref for Audited {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}

impl Drop for Audited {
    fn drop(&mut self) {
        if !thread::panicking() {
            eventually(|| matches!(self.stats(), Stats { leased: 0, pending: 0, .. }));
            self.shutdown(Duration::ZERO).expect("a shutdown");
            let Stats { available, connecting, .. } = self.stats();
            assert_eq!((available, connecting), (0, 0), "connections outlive the shutdown");
        }
    }
}
