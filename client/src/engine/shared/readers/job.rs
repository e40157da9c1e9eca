//! One upload's copying, from its reader into its pipe.

use std::io::{self, Read};
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use bytes::Bytes;
use moorline_reactor::Lender;
use parking_lot::Mutex;

use super::Readers;
use super::worker::Activity;
use crate::message::Error;
use crate::sync::{contain, pipe};

/// It is in one place at a time: in the queue, with a worker, or in its full pipe as the waker.
pub(super) struct Job {
    /// A worker takes it out for each `read`, so that the user's code runs under no lock.
    reader: Mutex<Option<Box<dyn Read + Send>>>,
    pipe: pipe::Writer<Result<(), Error>>,
    readers: Arc<Readers>,
}

impl Job {
    pub(super) fn new(
        reader: Box<dyn Read + Send>,
        pipe: pipe::Writer<Result<(), Error>>,
        readers: Arc<Readers>,
    ) -> Arc<Self> {
        readers.state.lock().jobs += 1;
        Arc::new(Self { reader: Mutex::new(Some(reader)), pipe, readers })
    }

    /// Copies for one turn. Returns the job if it can go on at once.
    pub(super) fn run(
        self: Arc<Self>,
        scratch: &mut Lender,
        activity: &Activity,
    ) -> Option<Arc<Self>> {
        let mut can_go_on = false;
        if !contain("an upload's reader", || can_go_on = self.copy(scratch, activity)) {
            self.fail(Error::source_failed("the reader panicked".into()));
        }
        can_go_on.then_some(self)
    }

    pub(super) fn fail(&self, error: Error) {
        self.pipe.end(Err(error));
    }

    fn copy(self: &Arc<Self>, scratch: &mut Lender, activity: &Activity) -> bool {
        let waker = Waker::from(self.clone());
        for _ in 0..READS_PER_TURN {
            if !matches!(self.pipe.poll_room(&waker), Poll::Ready(Ok(()))) {
                return false;
            }
            let mut reader = self.reader.lock().take().expect("one worker has the job");
            let result = activity.during_read(|| reader.read(scratch.buffer()));
            *self.reader.lock() = Some(reader);
            match result {
                Ok(0) => {
                    self.pipe.end(Ok(()));
                    return false;
                }
                // A pipe counts a piece by its length, so none may hold on to much more.
                Ok(length) if length < READ_BYTES / 2 => {
                    self.pipe.push(Bytes::copy_from_slice(&scratch.buffer()[..length]));
                }
                Ok(length) => self.pipe.push(scratch.lend(length)),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.fail(Error::source_failed(error.into()));
                    return false;
                }
            }
        }
        true
    }
}

/// The pipe has room again, or its request has ended.
impl Wake for Job {
    fn wake(self: Arc<Self>) {
        self.readers.clone().enqueue(self);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        contain("dropping an upload's reader", || drop(self.reader.get_mut().take()));
        let mut state = self.readers.state.lock();
        state.jobs -= 1;
        if state.jobs == 0 {
            self.readers.wake_supervisor.notify_one();
        }
    }
}

pub(super) const READ_BYTES: usize = 64 * 1024;
/// Few, since a new upload waits for a turn of each that is ahead. A small one needs two, as it
/// takes a `read` to find the end.
const READS_PER_TURN: usize = 2;
