//! The responses that go on and on, which a snapshot tells from leases that have leaked.

use std::sync::{Arc, Weak};

use crate::exchange::LongStream;
use crate::sync::{Mutex, push_sweeping};

/// A stream leaves the list by ending, so that its end takes no lock.
#[derive(Default)]
pub(crate) struct LongStreams(Mutex<Vec<Weak<LongStream>>>);

impl LongStreams {
    pub(in crate::engine) fn add(&self, stream: &Arc<LongStream>) {
        push_sweeping(&mut self.0.lock(), Arc::downgrade(stream), |it| it.strong_count() > 0);
    }

    pub(crate) fn all(&self) -> Vec<Arc<LongStream>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
