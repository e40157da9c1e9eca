//! Starts every thread of a client: names it, places it, and shows it to the hook.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{fmt, io};

/// What one of a client's threads is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ThreadRole {
    /// `moorline-io-N`, the IO reactor of this index. It serves connections and runs callbacks.
    Io(usize),
    /// `moorline-dial`, which connects. It starts the `Dns` and `Spawn` threads.
    Dial,
    /// `moorline-dns`, one of the threads that look names up.
    Dns,
    /// `moorline-upload`, one of the threads that read files and readers for uploads.
    Upload,
    /// `moorline-spawn`, which starts the `Upload` threads.
    Spawn,
}

impl ThreadRole {
    fn thread_name(self) -> String {
        match self {
            Self::Io(index) => format!("moorline-io-{index}"),
            Self::Dial => "moorline-dial".into(),
            Self::Dns => "moorline-dns".into(),
            Self::Upload => "moorline-upload".into(),
            Self::Spawn => "moorline-spawn".into(),
        }
    }
}

/// Starts threads, each of which calls a hook before its work.
#[derive(Clone, Default)]
pub struct Spawner {
    hook: Option<Arc<dyn Fn(ThreadRole) + Send + Sync>>,
}

impl Spawner {
    /// A spawner with this hook, which must not panic.
    pub fn with_hook(hook: impl Fn(ThreadRole) + Send + Sync + 'static) -> Self {
        Self { hook: Some(Arc::new(hook)) }
    }

    /// Starts a thread, which may run wherever its starter may.
    pub fn spawn(
        &self,
        role: ThreadRole,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        self.spawn_after(role, || {}, work)
    }

    /// Starts a thread that keeps off its starter's core, if the starter has pinned itself. The
    /// threads that it starts in turn inherit that.
    pub(crate) fn spawn_aside(
        &self,
        role: ThreadRole,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let Some(cores) = cores::beside_pinned_thread() else { return self.spawn(role, work) };
        let (moved, has_moved) = mpsc::channel();
        let move_aside = move || {
            cores::move_to(&cores);
            _ = moved.send(());
        };
        let thread = self.spawn_after(role, move_aside, work)?;
        // A starter with a real-time priority might never let the new thread have the core again.
        _ = has_moved.recv();
        Ok(thread)
    }

    fn spawn_after(
        &self,
        role: ThreadRole,
        prepare: impl FnOnce() + Send + 'static,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let hook = self.hook.clone();
        thread::Builder::new().name(role.thread_name()).spawn(move || {
            prepare();
            if let Some(hook) = hook {
                hook(role);
            }
            work();
        })
    }
}

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawner").finish_non_exhaustive()
    }
}

#[cfg(target_os = "linux")]
mod cores {
    use std::fs;

    use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
    use nix::unistd::Pid;

    /// If this thread has one core, the other cores of the oldest thread that has several.
    ///
    /// Those stand for what the operator has allowed the process. If no thread has several, nothing
    /// tells a program that has pinned itself from one under `taskset`, which must stay confined.
    pub(super) fn beside_pinned_thread() -> Option<CpuSet> {
        let own = sched_getaffinity(THIS_THREAD).ok()?;
        if has_several(&own) {
            return None;
        }
        let ids = fs::read_dir("/proc/self/task")
            .ok()?
            .filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok().map(Pid::from_raw));
        let mut allowed = ids.filter_map(|id| sched_getaffinity(id).ok()).find(has_several)?;
        allowed.unset(members(&own).next()?).ok()?;
        Some(allowed)
    }

    pub(super) fn move_to(cores: &CpuSet) {
        if let Err(error) = sched_setaffinity(THIS_THREAD, cores) {
            log::warn!("a helper thread stays on the core that its starter is pinned to: {error}");
        }
    }

    fn has_several(cores: &CpuSet) -> bool {
        members(cores).nth(1).is_some()
    }

    fn members(cores: &CpuSet) -> impl Iterator<Item = usize> {
        (0..CpuSet::count()).filter(|&core| cores.is_set(core) == Ok(true))
    }

    const THIS_THREAD: Pid = Pid::from_raw(0);
}

/// Other systems have no pinning, or none that a thread inherits in this way.
#[cfg(not(target_os = "linux"))]
mod cores {
    pub(super) fn beside_pinned_thread() -> Option<()> {
        None
    }

    pub(super) fn move_to(_: &()) {}
}
