//! The thread that starts workers, `moorline-spawn`. It runs no reader, so nothing blocks it.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use moorline_reactor::ThreadRole;

use super::worker::{self, Activity};
use super::{Readers, SHARED_WORKERS, Supervision};

pub(super) fn spawn(readers: Arc<Readers>) -> io::Result<()> {
    let spawner = readers.spawner.clone();
    let supervisor =
        Supervisor { readers, workers: Vec::new(), batch: SHARED_WORKERS, stuck_since: None };
    spawner.spawn(ThreadRole::Spawn, || supervisor.run()).map(drop)
}

struct Supervisor {
    readers: Arc<Readers>,
    workers: Vec<Arc<Activity>>,
    /// How many workers to start when all are blocked. It doubles while they keep blocking, so that
    /// a job behind a thousand blocking ones waits for few rounds.
    batch: usize,
    /// Since when all workers have been blocked, and no other could be started.
    stuck_since: Option<Instant>,
}

impl Supervisor {
    fn run(mut self) {
        while let Some(unserved) = self.wait_for_unserved_jobs() {
            self.add_workers(unserved);
            thread::sleep(ROUND);
        }
    }

    /// Returns how many there are. After `None` the supervisor ends.
    fn wait_for_unserved_jobs(&mut self) -> Option<usize> {
        let mut state = self.readers.state.lock();
        loop {
            if state.is_stopped || (state.jobs == 0 && state.workers == 0) {
                state.supervisor = Supervision::Absent;
                return None;
            }
            if state.unserved() > 0 {
                return Some(state.unserved());
            }
            self.batch = SHARED_WORKERS;
            self.stuck_since = None;
            self.readers.wake_supervisor.wait(&mut state);
        }
    }

    fn add_workers(&mut self, unserved: usize) {
        self.workers.retain(|worker| Arc::strong_count(worker) > 1);
        let free = self.workers.iter().filter(|it| !it.is_blocked()).take(SHARED_WORKERS).count();
        let mut wanted = SHARED_WORKERS - free;
        if free == 0 && !self.workers.is_empty() {
            wanted = self.batch;
            self.batch = (2 * self.batch).min(self.workers.len()).max(SHARED_WORKERS);
        }
        for started in 0..wanted.min(unserved) {
            match worker::spawn(&self.readers) {
                Ok(worker) => self.workers.push(worker),
                Err(error) if free + started == 0 => return self.handle_no_thread(error),
                Err(_) => break,
            }
        }
        self.stuck_since = None;
    }

    /// No worker is free and none can be started. A blocked one is given some time to come back.
    fn handle_no_thread(&mut self, error: io::Error) {
        let stuck_since = *self.stuck_since.get_or_insert_with(Instant::now);
        if self.workers.is_empty() || stuck_since.elapsed() >= PATIENCE {
            self.readers.fail_queued(error);
        }
    }
}

/// How often the workers are looked at, while jobs wait for one.
const ROUND: Duration = Duration::from_millis(1);
const PATIENCE: Duration = Duration::from_secs(1);
