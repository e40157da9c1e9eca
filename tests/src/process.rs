//! What this process holds and uses, as Linux reports it. The figures mean something only in a
//! [`child`](crate::child), where no other test runs.

use std::fs;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

/// How many descriptors are open, those of mock servers included.
pub fn descriptors() -> usize {
    // Less the one that reads the list.
    fs::read_dir("/proc/self/fd").expect("the list of descriptors").count() - 1
}

/// Allows no new descriptor numbered `limit` or above.
pub fn limit_descriptors(limit: u64) {
    setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..getrlimit(Resource::Nofile) })
        .expect("a new limit");
}

/// One thread of this process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    /// The kernel's id for it.
    pub id: i32,
    /// The first 15 bytes of its name.
    pub name: String,
    /// How often it has gone to sleep.
    pub sleeps: u64,
}

/// The threads whose names start with `prefix`.
pub fn threads(prefix: &str) -> Vec<Thread> {
    loop {
        // When a thread ends during a listing, the kernel may leave out others.
        let (count, mut threads) = (thread_count(), list_threads());
        if threads.len() == count && thread_count() == count {
            threads.retain(|thread| thread.name.starts_with(prefix));
            return threads;
        }
    }
}

fn thread_count() -> usize {
    let status = fs::read_to_string("/proc/self/status").expect("the process's status");
    field(&status, "Threads").and_then(|count| count.parse().ok()).expect("a count of threads")
}

fn list_threads() -> Vec<Thread> {
    let tasks = fs::read_dir("/proc/self/task").expect("the list of threads");
    let threads = tasks.filter_map(|task| {
        // A thread may end while it is being looked at.
        let status = fs::read_to_string(task.ok()?.path().join("status")).ok()?;
        Some(Thread {
            id: field(&status, "Pid")?.parse().ok()?,
            name: field(&status, "Name")?.to_owned(),
            sleeps: field(&status, "voluntary_ctxt_switches")?.parse().ok()?,
        })
    });
    threads.collect()
}

/// Resident memory, in bytes.
pub fn resident_memory() -> usize {
    let status = fs::read_to_string("/proc/self/status").expect("the process's status");
    let kibibytes =
        field(&status, "VmRSS").and_then(|size| size.strip_suffix(" kB")?.parse::<usize>().ok());
    kibibytes.expect("a resident size") * 1024
}

/// The processor time that all threads have used.
pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("a time that is not negative")
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}
