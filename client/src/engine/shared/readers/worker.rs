//! A thread that runs jobs, `moorline-upload`, and what the supervisor can see of it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, io};

use moorline_reactor::{Lender, ThreadRole};
use parking_lot::Mutex;

use super::job::{Job, READ_BYTES};
use super::{LINGER, Readers, SHARED_WORKERS};

/// Starts a worker, which holds a clone of the result for as long as it lives.
pub(super) fn spawn(readers: &Arc<Readers>) -> io::Result<Arc<Activity>> {
    let activity = Arc::new(Activity::default());
    let (for_thread, shown) = (readers.clone(), activity.clone());
    readers.state.lock().workers += 1;
    if let Err(error) = readers.spawner.spawn(ThreadRole::Upload, move || work(&for_thread, &shown))
    {
        readers.state.lock().workers -= 1;
        return Err(error);
    }
    Ok(activity)
}

fn work(readers: &Readers, activity: &Activity) {
    if let Ok(task) = fs::read_link("/proc/thread-self") {
        activity.stat_file.get_or_init(|| Path::new("/proc").join(task).join("stat"));
    }
    let mut scratch = Lender::new(READ_BYTES);
    let mut unfinished = None;
    while let Some(job) = next_job(readers, unfinished) {
        unfinished = job.run(&mut scratch, activity);
        *activity.stage.lock() = Stage::Free;
    }
}

/// Puts `unfinished` at the back of the queue, and waits for a job. After `None` the worker ends.
fn next_job(readers: &Readers, unfinished: Option<Arc<Job>>) -> Option<Arc<Job>> {
    let mut state = readers.state.lock();
    state.queue.extend(unfinished);
    if state.queue.is_empty() && state.idle_workers < SHARED_WORKERS {
        state.idle_workers += 1;
        readers.wake_worker.wait_while_for(
            &mut state,
            |state| state.queue.is_empty() && !state.is_stopped,
            LINGER,
        );
        state.idle_workers -= 1;
    }
    let job = state.queue.pop_front();
    if job.is_none() {
        state.workers -= 1;
        readers.wake_supervisor.notify_one();
    }
    job
}

/// What one worker is doing.
#[derive(Default)]
pub(super) struct Activity {
    stage: Mutex<Stage>,
    /// Where Linux tells whether the thread sleeps.
    stat_file: OnceLock<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Free,
    /// In the user's code, since then.
    Reading(Instant),
    /// Still there, and found to be blocked.
    Blocked,
}

impl Activity {
    pub(super) fn during_read<T>(&self, read: impl FnOnce() -> T) -> T {
        *self.stage.lock() = Stage::Reading(Instant::now());
        let result = read();
        *self.stage.lock() = Stage::Free;
        result
    }

    /// Whether a reader keeps this worker from the queue.
    ///
    /// Time alone cannot tell: on a busy machine a quick `read` is slow too, and more threads would
    /// make that worse. So a `read` blocks if its thread sleeps, or once it has taken very long.
    pub(super) fn is_blocked(&self) -> bool {
        let seen = *self.stage.lock();
        let Stage::Reading(since) = seen else { return seen == Stage::Blocked };
        if since.elapsed() < LONG_READ && self.is_computing_or_at_the_disk() {
            return false;
        }
        let mut stage = self.stage.lock();
        if *stage == seen {
            *stage = Stage::Blocked;
        }
        *stage == Stage::Blocked
    }

    /// The states `R` and `D` of proc_pid_stat(5), which follow the thread's name in brackets.
    fn is_computing_or_at_the_disk(&self) -> bool {
        let stat = self.stat_file.get().and_then(|path| fs::read_to_string(path).ok());
        let fields = stat.as_deref().and_then(|stat| stat.rsplit_once(") "));
        fields.is_some_and(|(_, fields)| fields.starts_with(['R', 'D']))
    }
}

/// Far above a disk's answer. A `read` this long is on a hung mount, or computes without end.
const LONG_READ: Duration = Duration::from_millis(250);
