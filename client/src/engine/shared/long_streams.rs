//! The responses that go on and on, which a snapshot tells from leases that have leaked.

use std::sync::{Arc, Weak};

use crate::exchange::LongStream;
use crate::sync::Mutex;

/// A stream leaves the list by ending, so that its end takes no lock.
#[derive(Default)]
pub(crate) struct LongStreams(Mutex<Vec<Weak<LongStream>>>);

impl LongStreams {
    pub(in crate::engine) fn add(&self, stream: &Arc<LongStream>) {
        let mut streams = self.0.lock();
        if streams.len() == streams.capacity() {
            streams.retain(|stream| stream.strong_count() > 0);
            // With room for as many again, the next sweep is paid for by the additions before it.
            let living = streams.len();
            streams.reserve(living);
        }
        streams.push(Arc::downgrade(stream));
    }

    pub(crate) fn all(&self) -> Vec<Arc<LongStream>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
