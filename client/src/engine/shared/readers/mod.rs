//! The threads that read files and readers for uploads, since a `read` may block.
//!
//! An upload is a [`Job`]. It waits in one queue while its pipe has room, and holds no thread while
//! the pipe is full. A few workers serve the queue. When their readers block, the supervisor starts
//! more, so that a reader which blocks has a thread to itself and holds up no other.
//!
//! No thread exists before the first job, or for long after the last. None is joined, since nothing
//! can interrupt a `read`.

mod job;
mod supervisor;
mod worker;

use std::collections::VecDeque;
use std::io::{self, Read};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use moorline_reactor::Spawner;
use parking_lot::{Condvar, Mutex};

use self::job::Job;
use crate::message::{Error, ErrorKind};
use crate::sync::pipe;

#[derive(Default)]
pub(super) struct Readers {
    spawner: Spawner,
    /// No job may be dropped under this lock, since its drop takes it.
    state: Mutex<State>,
    wake_worker: Condvar,
    wake_supervisor: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Arc<Job>>,
    /// All that exist: queued, being read, or waiting for room in their pipe.
    jobs: usize,
    workers: usize,
    idle_workers: usize,
    supervisor: Supervision,
    is_stopped: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Supervision {
    #[default]
    Absent,
    Wanted,
    Running,
}

impl State {
    /// How many queued jobs no idle worker is about to take.
    fn unserved(&self) -> usize {
        self.queue.len().saturating_sub(self.idle_workers)
    }
}

impl Readers {
    pub(super) fn new(spawner: Spawner) -> Self {
        Self { spawner, ..Self::default() }
    }

    /// Returns the reactor's end of a new job. Dropping that ends the job.
    pub(super) fn start(
        self: &Arc<Self>,
        reader: Box<dyn Read + Send>,
    ) -> pipe::Reader<Result<(), Error>> {
        let (writer, reading) = pipe::pipe();
        self.enqueue(Job::new(reader, writer, self.clone()));
        reading
    }

    pub(super) fn wants_supervisor(&self) -> bool {
        self.state.lock().supervisor == Supervision::Wanted
    }

    /// Starts the supervisor if a job wants one. Call this off the IO reactors.
    pub(super) fn start_supervisor(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.supervisor != Supervision::Wanted {
            return;
        }
        state.supervisor = Supervision::Running;
        drop(state);
        if let Err(error) = supervisor::spawn(self.clone()) {
            self.state.lock().supervisor = Supervision::Absent;
            self.fail_queued(error);
        }
    }

    /// Ends each thread as soon as it is out of any `read`. Every request must have completed.
    pub(super) fn stop(&self) {
        let mut state = self.state.lock();
        state.is_stopped = true;
        let _unwanted = mem::take(&mut state.queue);
        drop(state);
        self.wake_worker.notify_all();
        self.wake_supervisor.notify_one();
    }

    fn enqueue(&self, job: Arc<Job>) {
        let mut state = self.state.lock();
        if state.is_stopped {
            drop(state);
            return;
        }
        state.queue.push_back(job);
        if state.supervisor == Supervision::Absent {
            state.supervisor = Supervision::Wanted;
        }
        if state.unserved() > 0 {
            self.wake_supervisor.notify_one();
        }
        drop(state);
        self.wake_worker.notify_one();
    }

    /// Fails the jobs that wait for a thread, which could not be started.
    fn fail_queued(&self, cause: io::Error) {
        let what = "cannot start a thread to read the request body; \
                    raise the process's limit on threads, or run fewer uploads at once";
        let error = Error::from_io(ErrorKind::OutOfResources, what, cause);
        let jobs = mem::take(&mut self.state.lock().queue);
        for job in jobs {
            job.fail(error.clone());
        }
    }
}

/// How many workers run at once, apart from those that a reader blocks. Each copies gigabytes a
/// second, and a few keep a disk busy.
const SHARED_WORKERS: usize = 4;
/// How long a worker waits for a job before it ends.
const LINGER: Duration = Duration::from_millis(500);
