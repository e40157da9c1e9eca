//! The credentials that a hook has given for each origin, and the rounds in which it is asked.
//!
//! A round begins with a 401 and ends with the hook's answer. Each attempt notes the epoch in which
//! it was sent. So its 401 begins a round only if none is running and none has ended since, and a
//! burst has one round however late its 401s come.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;

use crate::message::{Error, Url};
use crate::sync::{Mutex, Process, push_sweeping};

#[derive(Default)]
pub(crate) struct Credentials(Mutex<State>);

#[derive(Default)]
struct State {
    epoch: Epoch,
    origins: HashMap<Box<[u8]>, Origin>,
}

/// How many rounds had ended, over all origins.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Epoch(u64);

struct Origin {
    headers: Option<Arc<HeaderMap>>,
    /// The first epoch in which attempts got those headers.
    renewed: Epoch,
    /// The latest round, and the epoch that followed it.
    round: Arc<Round>,
    ended: Option<Epoch>,
}

/// What a 401 leads to.
pub(crate) enum Step {
    /// There are newer credentials than those that were refused.
    Resend,
    /// The request shares the outcome of this round, which may have ended.
    Join(Arc<Round>),
    /// The hook is to be asked.
    Ask(Ticket),
}

impl Credentials {
    /// The headers for an attempt at `url` that is sent now.
    pub(crate) fn current(&self, url: &Url) -> (Option<Arc<HeaderMap>>, Epoch) {
        let state = self.0.lock();
        (state.origins.get(url.origin()).and_then(|origin| origin.headers.clone()), state.epoch)
    }

    /// An attempt at `url` that was `sent` in that epoch has had a 401.
    pub(crate) fn handle_refusal(
        self: &Arc<Self>,
        url: &Url,
        sent: Epoch,
        timeout: Duration,
        now: Instant,
    ) -> Step {
        let mut state = self.0.lock();
        if let Some(step) = state.origins.get(url.origin()).and_then(|it| it.step_for(sent, now)) {
            return step;
        }
        let round = Arc::new(Round {
            began: state.epoch,
            expires: now + timeout.min(LONGEST_ROUND),
            timeout,
            progress: Mutex::new(Progress::Running(Vec::new())),
        });
        let _replaced = state.begin(url.origin(), round.clone(), now);
        drop(state);
        let (credentials, origin) = (self.clone(), url.origin().into());
        Step::Ask(Ticket { credentials, origin, round, process: Process::default() })
    }
}

impl State {
    /// Returns the record that has made way, which must be dropped outside the lock.
    fn begin(&mut self, name: &[u8], round: Arc<Round>, now: Instant) -> Option<Origin> {
        let mut origin = Origin { headers: None, renewed: Epoch::default(), round, ended: None };
        let earlier = self.origins.remove(name);
        if let Some(earlier) = &earlier {
            (origin.headers, origin.renewed) = (earlier.headers.clone(), earlier.renewed);
        }
        let replaced = earlier.or_else(|| self.make_room(now));
        self.origins.insert(name.into(), origin);
        replaced
    }

    fn make_room(&mut self, now: Instant) -> Option<Origin> {
        if self.origins.len() < MOST_ORIGINS {
            return None;
        }
        // The answer to a round that is running would be lost with its record.
        let worth = |it: &Origin| (it.is_asking(now), it.headers.is_some(), it.round.expires);
        let (name, _) = self.origins.iter().min_by_key(|(_, origin)| worth(origin))?;
        self.origins.remove(&name.clone())
    }
}

impl Origin {
    fn is_asking(&self, now: Instant) -> bool {
        self.ended.is_none() && now < self.round.expires
    }

    fn step_for(&self, sent: Epoch, now: Instant) -> Option<Step> {
        match self.ended {
            _ if self.is_asking(now) => Some(Step::Join(self.round.clone())),
            _ if self.renewed > sent => Some(Step::Resend),
            Some(ended) if ended > sent => Some(Step::Join(self.round.clone())),
            _ => None,
        }
    }
}

/// One call of the hook, and the requests that wait for its answer.
pub(crate) struct Round {
    began: Epoch,
    /// When requests stop waiting, and the next 401 asks anew.
    pub(crate) expires: Instant,
    pub(crate) timeout: Duration,
    progress: Mutex<Progress>,
}

enum Progress {
    Running(Vec<Box<dyn Sleeper>>),
    Ended(Outcome),
}

#[derive(Clone)]
pub(crate) enum Outcome {
    Renewed,
    /// The 401 is the response.
    Declined,
    Failed(Error),
}

impl Round {
    pub(crate) fn outcome(&self) -> Option<Outcome> {
        match &*self.progress.lock() {
            Progress::Running(_) => None,
            Progress::Ended(outcome) => Some(outcome.clone()),
        }
    }

    /// Wakes `sleeper` when the round ends, or now if it has.
    pub(crate) fn notify(&self, sleeper: Box<dyn Sleeper>) {
        if let Progress::Running(sleepers) = &mut *self.progress.lock() {
            return push_sweeping(sleepers, sleeper, |sleeper| !sleeper.is_gone());
        }
        sleeper.wake();
    }
}

/// A request that waits for the end of a round, or did.
pub(crate) trait Sleeper: Send {
    fn wake(&self);

    /// Whether the request has ended, as by its deadline.
    fn is_gone(&self) -> bool;
}

/// The right to end a round. If it is dropped, the round ends without credentials.
pub(crate) struct Ticket {
    credentials: Arc<Credentials>,
    origin: Box<[u8]>,
    pub(crate) round: Arc<Round>,
    process: Process,
}

impl Ticket {
    pub(crate) fn renew(self, headers: HeaderMap) {
        self.end(Some(Arc::new(headers)), Outcome::Renewed);
    }

    pub(crate) fn fail(self, error: Error) {
        self.end(None, Outcome::Failed(error));
    }

    /// Only the first call counts.
    fn end(&self, mut headers: Option<Arc<HeaderMap>>, outcome: Outcome) {
        if self.process.has_forked() || self.round.outcome().is_some() {
            return;
        }
        let mut state = self.credentials.0.lock();
        state.epoch.0 += 1;
        let epoch = state.epoch;
        if let Some(origin) = state.origins.get_mut(&self.origin) {
            let is_latest = Arc::ptr_eq(&origin.round, &self.round);
            // A round that has expired may still answer, unless a later one has.
            if headers.is_some() && (is_latest || origin.renewed <= self.round.began) {
                mem::swap(&mut origin.headers, &mut headers);
                origin.renewed = epoch;
            }
            if is_latest {
                origin.ended = Some(epoch);
            }
        }
        drop(state);
        let progress = mem::replace(&mut *self.round.progress.lock(), Progress::Ended(outcome));
        if let Progress::Running(sleepers) = progress {
            sleepers.iter().for_each(|sleeper| sleeper.wake());
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let error = Error::panicked().with_setting("on_unauthorized");
            self.end(None, Outcome::Failed(error));
        } else {
            self.end(None, Outcome::Declined);
        }
    }
}

/// A client that calls more forgets the origin that it has asked for least recently, at the cost of
/// one more round there.
const MOST_ORIGINS: usize = 4096;
/// Stands for never, since a request that waits needs a time.
const LONGEST_ROUND: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_origins_make_room_and_never_one_whose_round_is_running() {
        let (credentials, start) = (Arc::<Credentials>::default(), Instant::now());
        let url = |origin: usize| format!("http://host{origin}.test/").parse::<Url>().unwrap();
        let ask = |origin| {
            let (now, timeout) = (start + Duration::from_millis(origin as u64), LONGEST_ROUND);
            match credentials.handle_refusal(&url(origin), Epoch::default(), timeout, now) {
                Step::Ask(ticket) => ticket,
                Step::Resend | Step::Join(_) => panic!("origin {origin} is new"),
            }
        };
        (0..MOST_ORIGINS).for_each(|origin| ask(origin).renew(HeaderMap::new()));
        for ticket in [MOST_ORIGINS, MOST_ORIGINS + 1].map(ask) {
            ticket.renew(HeaderMap::new());
        }

        let is_forgotten = |&origin: &usize| credentials.current(&url(origin)).0.is_none();
        assert_eq!(Vec::from_iter((0..MOST_ORIGINS + 2).filter(is_forgotten)), [0, 1]);
    }
}
