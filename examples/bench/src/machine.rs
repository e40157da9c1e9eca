//! What the benchmark asks of the operating system. Pinning and memory figures need Linux.

use std::time::Duration;
use std::{env, fmt, fs, thread};

use anyhow::Result;
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::time::TimeValLike;

/// Which cores the servers and the clients get. Child processes inherit them.
pub(crate) struct Placement {
    cores: usize,
    /// The server's core and then the clients', or empty for no pinning.
    pinned: Vec<usize>,
}

impl Placement {
    pub(crate) fn choose(pin: bool) -> Result<Self> {
        let pinned = Some(os::allowed_cores()?).filter(|cores| pin && cores.len() > 1);
        let cores = thread::available_parallelism()?.get();
        Ok(Self { cores, pinned: pinned.unwrap_or_default() })
    }

    pub(crate) fn enter_server_core(&self) -> Result<()> {
        self.pinned.get(..1).map_or(Ok(()), os::pin)
    }

    pub(crate) fn enter_client_cores(&self) -> Result<()> {
        self.pinned.get(1..).map_or(Ok(()), os::pin)
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cores, ", self.cores)?;
        match self.pinned.split_first() {
            Some((server, clients)) => write!(f, "server on core {server}, client on {clients:?}"),
            None => write!(f, "nothing pinned"),
        }
    }
}

pub(crate) fn describe() -> String {
    let processor = field("/proc/cpuinfo", "model name");
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let system = format!("{} {release}", env::consts::OS);
    format!("{}, {}", processor.as_deref().unwrap_or(env::consts::ARCH), system.trim())
}

/// Raises the limit as far as the benchmark can use and the system allows, and returns it.
pub(crate) fn raise_open_file_limit() -> Result<usize> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let wanted = hard.min(1 << 16);
    let raised = setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_ok();
    Ok(usize::try_from(if raised { wanted } else { soft })?)
}

/// What all this process's threads have used so far.
pub(crate) struct Usage {
    /// User and system time.
    pub(crate) cpu: Duration,
    pub(crate) page_faults: i64,
    /// Context switches, whether a thread slept or was preempted.
    pub(crate) switches: i64,
}

/// The call doubles as the marker that [`crate::syscalls`] looks for.
pub(crate) fn usage() -> Usage {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("RUSAGE_SELF is always valid");
    let switches = usage.voluntary_context_switches() + usage.involuntary_context_switches();
    Usage { cpu: cpu_time(&usage), page_faults: usage.minor_page_faults(), switches }
}

/// User and system time of the child processes that have ended.
pub(crate) fn children_cpu() -> Duration {
    cpu_time(&getrusage(UsageWho::RUSAGE_CHILDREN).expect("RUSAGE_CHILDREN is always valid"))
}

fn cpu_time(usage: &nix::sys::resource::Usage) -> Duration {
    let time = usage.user_time() + usage.system_time();
    Duration::from_micros(time.num_microseconds().unsigned_abs())
}

pub(crate) fn threads() -> Option<f64> {
    status("Threads")
}

pub(crate) fn resident_mib() -> Option<f64> {
    Some(status("VmRSS")? / 1024.0)
}

pub(crate) fn peak_resident_mib() -> Option<f64> {
    Some(status("VmHWM")? / 1024.0)
}

pub(crate) use os::sharpen_sleep;

fn status(name: &str) -> Option<f64> {
    field("/proc/self/status", name)?.trim_end_matches(" kB").parse().ok()
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}

#[cfg(target_os = "linux")]
mod os {
    use anyhow::Result;
    use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
    use nix::unistd::Pid;

    /// Stops the kernel from adding up to 50 µs to this thread's sleeps.
    pub(crate) fn sharpen_sleep() -> Result<()> {
        Ok(nix::sys::prctl::set_timerslack(1)?)
    }

    pub(super) fn allowed_cores() -> Result<Vec<usize>> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        Ok((0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect())
    }

    pub(super) fn pin(cores: &[usize]) -> Result<()> {
        let mut set = CpuSet::new();
        cores.iter().try_for_each(|&core| set.set(core))?;
        Ok(sched_setaffinity(THIS_THREAD, &set)?)
    }

    const THIS_THREAD: Pid = Pid::from_raw(0);
}

#[cfg(not(target_os = "linux"))]
mod os {
    use anyhow::{Result, bail};

    pub(crate) fn sharpen_sleep() -> Result<()> {
        Ok(())
    }

    pub(super) fn allowed_cores() -> Result<Vec<usize>> {
        Ok(Vec::new())
    }

    pub(super) fn pin(_: &[usize]) -> Result<()> {
        bail!("pinning needs Linux")
    }
}
