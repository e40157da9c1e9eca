//! Name lookups. They block, so they run on the helper threads `moorline-dns`.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::bounded::MOST_ENTRIES;
use super::lane::Lane;
use super::names::NameKind;
use super::shortage::lack_of_descriptors;
use crate::timers::earliest;
use crate::{Spawner, ThreadRole};

/// Turns a host name into addresses. A closure `Fn(&str) -> io::Result<Vec<IpAddr>>` is a resolver.
///
/// A resolver is called on a helper thread and may block. Dials that need the same name at the same
/// time share one call. A panic fails those dials only.
pub trait Resolver: Send + Sync + 'static {
    /// The addresses of `host`, which is in lower case. The first one's IP family is preferred.
    fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>>;
}

impl<F: Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static> Resolver for F {
    fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        self(host)
    }
}

/// The operating system's resolver, `getaddrinfo`.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemResolver;

impl Resolver for SystemResolver {
    fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        Ok((host, 0).to_socket_addrs()?.map(|address| address.ip()).collect())
    }
}

pub(super) struct Answer {
    pub(super) host: String,
    /// A success has at least one address.
    pub(super) result: io::Result<Vec<IpAddr>>,
    pub(super) took: Duration,
}

/// The lookups in progress, and the dials that wait for each.
///
/// The threads are never joined, since nothing can interrupt a lookup. Each ends once this is
/// dropped and its lookup has returned.
pub(super) struct Lookups {
    resolver: Arc<dyn Resolver>,
    spawner: Spawner,
    wake: Arc<dyn Fn() + Send + Sync>,
    by_host: HashMap<String, Lookup>,
    lanes: Lanes,
    job_sender: Sender<Job>,
    jobs: Receiver<Job>,
    answer_sender: Sender<Answer>,
    /// Answers avoid the reactor's mailbox, so that they never wait behind other messages.
    answers: Receiver<Answer>,
    threads: usize,
}

/// Names that have resolved before have threads of their own, which no new name can use up.
#[derive(Default)]
struct Lanes {
    new: Lane,
    known: Lane,
}

struct Lookup {
    dials: Vec<usize>,
    since: Instant,
    kind: NameKind,
    /// The name's place in its lane.
    place: u64,
}

enum Job {
    Resolve(String),
    Quit,
}

impl Lookups {
    /// `wake` is called when [`poll_answer`](Self::poll_answer) has something new.
    pub(super) fn new(
        resolver: Arc<dyn Resolver>,
        spawner: Spawner,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let (job_sender, jobs) = unbounded();
        let (answer_sender, answers) = unbounded();
        Self {
            resolver,
            spawner,
            wake: Arc::new(wake),
            by_host: HashMap::new(),
            lanes: Lanes::default(),
            job_sender,
            jobs,
            answer_sender,
            answers,
            threads: 0,
        }
    }

    /// Returns when the lookup was first asked for.
    pub(super) fn join(
        &mut self,
        host: &str,
        kind: NameKind,
        dial: usize,
        now: Instant,
    ) -> Instant {
        let lookup = self.by_host.entry(host.to_owned()).or_insert_with(|| {
            let place = self.lanes.of(kind).push(host.to_owned());
            Lookup { dials: Vec::new(), since: now, kind, place }
        });
        lookup.dials.push(dial);
        let since = lookup.since;
        self.start_due(now);
        since
    }

    /// A lookup that has begun stays on record, so that a name that hangs takes one thread only. So
    /// does one of a known name, whose later dials then need not wait to learn that it hangs.
    pub(super) fn leave(&mut self, host: &str, dial: usize) {
        let Some(lookup) = self.by_host.get_mut(host) else { return };
        lookup.dials.retain(|&other| other != dial);
        let lane = self.lanes.of(lookup.kind);
        let is_wanted = !lookup.dials.is_empty()
            || (lookup.kind == NameKind::Known && lane.waiting() < MOST_ENTRIES);
        if !is_wanted && lane.withdraw(lookup.place) {
            self.by_host.remove(host);
        }
    }

    /// An answer that has come, and the dials that wait for it.
    pub(super) fn poll_answer(&mut self) -> Option<(Answer, Vec<usize>)> {
        let answer = self.answers.try_recv().ok()?;
        let lookup = self.by_host.remove(&answer.host).expect("a running lookup stays on record");
        self.lanes.of(lookup.kind).finish(&answer.host);
        Some((answer, lookup.dials))
    }

    /// When to call [`start_due`](Self::start_due), apart from after an answer.
    pub(super) fn next_timeout(&self) -> Option<Instant> {
        earliest([self.lanes.new.next_timeout(), self.lanes.known.next_timeout()])
    }

    pub(super) fn start_due(&mut self, now: Instant) {
        while let Some(host) =
            self.lanes.known.poll_start(now).or_else(|| self.lanes.new.poll_start(now))
        {
            match self.ensure_thread() {
                Ok(()) => _ = self.job_sender.send(Job::Resolve(host)),
                Err(error) => {
                    let answer = Answer { host, result: Err(error), took: Duration::ZERO };
                    _ = self.answer_sender.send(answer);
                    (self.wake)();
                }
            }
        }
        while self.threads > self.running() + MOST_IDLE_THREADS {
            _ = self.job_sender.send(Job::Quit);
            self.threads -= 1;
        }
    }

    fn running(&self) -> usize {
        self.lanes.new.running() + self.lanes.known.running()
    }

    fn ensure_thread(&mut self) -> io::Result<()> {
        if self.threads >= self.running() {
            return Ok(());
        }
        let (resolver, wake) = (self.resolver.clone(), self.wake.clone());
        let (jobs, answers) = (self.jobs.clone(), self.answer_sender.clone());
        self.spawner.spawn(ThreadRole::Dns, move || {
            while let Ok(Job::Resolve(host)) = jobs.recv() {
                _ = answers.send(look_up(&*resolver, host));
                wake();
            }
        })?;
        self.threads += 1;
        Ok(())
    }
}

impl Lanes {
    fn of(&mut self, kind: NameKind) -> &mut Lane {
        match kind {
            NameKind::New => &mut self.new,
            NameKind::Known => &mut self.known,
        }
    }
}

fn look_up(resolver: &dyn Resolver, host: String) -> Answer {
    let start = Instant::now();
    let result = match panic::catch_unwind(AssertUnwindSafe(|| resolver.resolve(&host))) {
        Ok(Ok(addresses)) if addresses.is_empty() => {
            Err(io::Error::new(io::ErrorKind::NotFound, "the name has no address"))
        }
        Ok(Ok(addresses)) => Ok(addresses),
        // `getaddrinfo` calls a name unknown when it cannot open its files and sockets.
        Ok(Err(error)) => Err(lack_of_descriptors().unwrap_or(error)),
        Err(_) => Err(io::Error::other("the resolver panicked")),
    };
    Answer { host, result, took: start.elapsed() }
}

/// The threads that a burst or an outage needed end with it.
const MOST_IDLE_THREADS: usize = 4;
