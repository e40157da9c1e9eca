//! What the servers and the callers saw of each request.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use moorline::{Delivery, Error, ErrorKind, Handle};
use moorline_tests::Protocol;
use parking_lot::Mutex;

use crate::PROTOCOL;
use crate::plan::{Cancel, Fault, Limit, Plan, Source, Way, Weather};

pub(crate) struct Ledger {
    seed: u64,
    pub(crate) weather: Weather,
    entries: Vec<Mutex<Entry>>,
    completed: AtomicUsize,
    first_breach: Mutex<Option<String>>,
    /// Handles that wait for their moment to cancel, by id.
    cancels: Mutex<BTreeMap<usize, (Cancel, Handle)>>,
    pub(crate) is_shutting_down: AtomicBool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Entry {
    /// How often its head reached the target that redirects, and the one that answers.
    pub(crate) arrivals: [u8; 2],
    pub(crate) met_its_fault: bool,
    /// It arrived on a connection that was serving others.
    pub(crate) had_neighbours: bool,
    /// What `cancel_if_unsent` said.
    pub(crate) was_unsent: Option<bool>,
    pub(crate) outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Answered,
    Failed(ErrorKind, Delivery),
    /// The caller dropped its future or body, and so never learnt.
    Dropped,
}

/// As much of a response as the caller was given.
#[derive(Default)]
pub(crate) struct Received {
    /// The value of `x-id`, once there is a head.
    pub(crate) id: Option<Vec<u8>>,
    pub(crate) body: Vec<u8>,
}

impl Ledger {
    pub(crate) fn new(seed: u64, weather: Weather, requests: usize) -> Self {
        Self {
            seed,
            weather,
            entries: (0..requests).map(|_| Mutex::default()).collect(),
            completed: AtomicUsize::new(0),
            first_breach: Mutex::default(),
            cancels: Mutex::default(),
            is_shutting_down: AtomicBool::new(false),
        }
    }

    pub(crate) fn seed(&self) -> u64 {
        self.seed
    }

    pub(crate) fn requests(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn completed(&self) -> usize {
        self.completed.load(Relaxed)
    }

    pub(crate) fn plan(&self, id: usize) -> Plan {
        Plan::new(self.seed, self.weather, id)
    }

    pub(crate) fn entry(&self, id: usize) -> Entry {
        *self.entries[id].lock()
    }

    pub(crate) fn edit<R>(&self, plan: &Plan, change: impl FnOnce(&mut Entry) -> R) -> R {
        change(&mut self.entries[plan.id].lock())
    }

    /// Notes a broken promise. A panic would be lost on a reactor, which contains it.
    pub(crate) fn breach(&self, what: impl Display) {
        self.first_breach.lock().get_or_insert_with(|| what.to_string());
    }

    pub(crate) fn first_breach(&self) -> Option<String> {
        self.first_breach.lock().clone()
    }

    pub(crate) fn require(&self, plan: &Plan, holds: bool, otherwise: impl Display) {
        if !holds {
            self.breach(format_args!("{otherwise}\n{plan:?}\n{:?}", self.entry(plan.id)));
        }
    }

    /// Books the end of a request, which is `None` if its caller gave up on it.
    pub(crate) fn complete(&self, plan: &Plan, got: &Received, end: Option<Result<(), Error>>) {
        let answer = plan.answer();
        let is_own = got.id.as_ref().is_none_or(|id| *id == plan.id.to_string().as_bytes());
        self.require(plan, is_own && answer.starts_with(&got.body), "it got another's answer");
        let outcome = match end {
            Some(Ok(())) => {
                let is_whole = got.body == answer && !plan.fault.is_some_and(Fault::is_fatal);
                self.require(plan, is_whole, "a cut answer passed as whole");
                Outcome::Answered
            }
            Some(Err(error)) => {
                let has_cause = self.explains(plan, error.kind());
                self.require(plan, has_cause, format_args!("it failed for no reason: {error:?}"));
                Outcome::Failed(error.kind(), error.delivery())
            }
            None => Outcome::Dropped,
        };
        let earlier = self.edit(plan, |entry| entry.outcome.replace(outcome));
        self.require(plan, earlier.is_none(), "it completed twice");
        self.completed.fetch_add(1, Relaxed);
    }

    /// Whether anything was done to this request that may end it so. Another request's cancel,
    /// deadline or fault is no excuse.
    fn explains(&self, plan: &Plan, kind: ErrorKind) -> bool {
        match kind {
            ErrorKind::Cancelled => plan.cancel.is_some(),
            ErrorKind::Timeout => matches!(plan.limit, Some(Limit::Whole(_))),
            ErrorKind::LeaseTimeout => matches!(plan.limit, Some(Limit::Lease(_))),
            ErrorKind::ReadTimeout => plan.needs_read_timeout(),
            ErrorKind::Protocol => plan.fault == Some(Fault::Garbage),
            ErrorKind::Upload => plan.source == Some(Source::BrokenChannel),
            ErrorKind::Connect | ErrorKind::Tls => plan.site.restarts(),
            ErrorKind::Hook | ErrorKind::Panicked => plan.mischief.is_some() || plan.is_challenged,
            ErrorKind::QueueFull => true,
            ErrorKind::Shutdown => self.is_shutting_down.load(Relaxed),
            ErrorKind::Reset => match plan.fault {
                Some(Fault::Reset | Fault::CutBody | Fault::CutUnframed) => {
                    *PROTOCOL == Protocol::Http2
                }
                Some(Fault::RefuseStream) => !plan.can_move(),
                _ => false,
            },
            // Any request may be left out of a GOAWAY.
            ErrorKind::ConnectionClosed if *PROTOCOL == Protocol::Http2 => {
                plan.site.restarts() || !plan.can_move()
            }
            ErrorKind::ConnectionClosed => {
                // One replay saves a GET from one dead connection, and a redirect or a 401 may meet two.
                let is_saved_by_replay = plan.source.is_none()
                    && plan.way != Way::Lease
                    && !plan.is_redirected
                    && !plan.is_challenged;
                let may_lose_answer = plan.fault.is_some_and(|fault| {
                    fault.is_fatal() || matches!(fault, Fault::ResetAfterAnswer)
                });
                !is_saved_by_replay || may_lose_answer || plan.site.restarts()
            }
            _ => false,
        }
    }
}

/// Cancels from other threads than the caller's.
impl Ledger {
    pub(crate) fn arm_cancel(&self, plan: &Plan, handle: Handle) {
        match plan.cancel {
            None | Some(Cancel::Implicitly) => {}
            Some(Cancel::AtOnce) => handle.cancel(),
            Some(Cancel::IfUnsent) if plan.dice().bool() => self.cancel_if_unsent(plan.id, &handle),
            Some(moment) => _ = self.cancels.lock().insert(plan.id, (moment, handle)),
        }
    }

    pub(crate) fn cancel_if(&self, plan: &Plan, moment: Cancel) {
        let armed = (plan.cancel == Some(moment)).then(|| self.cancels.lock().remove(&plan.id));
        if let Some((_, handle)) = armed.flatten() {
            handle.cancel();
        }
    }

    /// Cancels those that are due `Soon` or were armed too late. It also cancels those that have
    /// ended: their connections serve others by now, who must not feel it.
    pub(crate) fn sweep_cancels(&self) {
        let mut due = Vec::new();
        self.cancels.lock().retain(|&id, (moment, handle)| {
            let Entry { arrivals, outcome, .. } = self.entry(id);
            let was_missed = *moment == Cancel::OnArrival && arrivals != [0; 2];
            let is_soon = matches!(moment, Cancel::Soon | Cancel::IfUnsent);
            let is_due = is_soon || was_missed || outcome.is_some();
            due.extend(is_due.then(|| (id, *moment, handle.clone())));
            !is_due
        });
        for (id, moment, handle) in due {
            match moment {
                Cancel::IfUnsent => self.cancel_if_unsent(id, &handle),
                _ => handle.cancel(),
            }
        }
    }

    fn cancel_if_unsent(&self, id: usize, handle: &Handle) {
        let was_unsent = handle.cancel_if_unsent();
        self.entries[id].lock().was_unsent = Some(was_unsent);
    }
}
