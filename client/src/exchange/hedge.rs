//! An exchange's part in a hedge: it says when its answer is late, and holds its head back while it
//! does not have the recipient.
//!
//! A held head pauses the exchange, so the wire keeps the body, however long that is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_pool::LeaseId;

use super::Exchange;
use crate::message::OwnedHead;
use crate::policy::next::Circumstances;
use crate::policy::pace::{Lateness, Pace, Position, SHORTEST_DELAY};
use crate::request::Request;
use crate::sync::Mutex;

/// What says when a copy is due.
pub(crate) enum Trigger {
    Fixed(Duration),
    Adaptive(Arc<Mutex<Pace>>),
}

/// Times the wait for the head of a request that may be hedged.
pub(super) struct Watch {
    trigger: Trigger,
    written: Option<Instant>,
    /// For an adaptive trigger, the positions of the request and of its copy.
    position: Position,
    position_of_copy: Position,
    /// When to ask for a copy, until there is one.
    looks: Option<Looks>,
}

#[derive(Clone, Copy)]
struct Looks {
    first: Instant,
    next: Instant,
}

impl Exchange {
    pub(crate) fn watch(&mut self, trigger: Trigger) {
        let (position, position_of_copy) = Default::default();
        let watch = Watch { trigger, written: None, position, position_of_copy, looks: None };
        self.watch = Some(Box::new(watch));
    }

    /// Whether to ask the pool for a copy now. The pool may have no connection for one, so this
    /// comes again, less and less often, until [`fork`](Self::fork) or a head.
    pub(crate) fn poll_lateness(&mut self, now: Instant) -> Lateness {
        let Some(Watch { trigger, written: Some(written), position, looks: Some(looks), .. }) =
            self.watch.as_deref_mut()
        else {
            return Lateness::Tolerable;
        };
        if now < looks.next {
            return Lateness::Tolerable;
        }
        looks.next = now + ((now - looks.first) / 4).max(SHORTEST_DELAY);
        match trigger {
            Trigger::Fixed(_) => Lateness::Overdue,
            Trigger::Adaptive(pace) => pace.lock().judge(*position, now - *written),
        }
    }

    pub(crate) fn wants_copy(&self) -> bool {
        self.next_look().is_some()
    }

    pub(crate) fn has_retries_on(&self) -> bool {
        self.request.common.options.retry().is_some()
    }

    /// Makes the copy that is to be sent on `lease`. The engine must have counted it in.
    pub(crate) fn fork(&mut self, lease: LeaseId, now: Instant) -> Box<Request> {
        if let Some(watch) = &mut self.watch {
            watch.looks = None;
            if let Trigger::Adaptive(pace) = &watch.trigger {
                watch.position_of_copy = pace.lock().handle_copy(watch.position);
            }
        }
        self.request.fork(lease, now)
    }

    /// Whether another attempt at the request has won.
    pub(crate) fn is_outrun(&mut self) -> bool {
        self.request.has_lost_race()
    }

    /// The exchange is about to be given up.
    pub(crate) fn stop_watching(&mut self, now: Instant) {
        if let Some(mut watch) = self.watch.take() {
            // The copy has no watch of its own, so its answer is reported here.
            watch.position = watch.position_of_copy;
            watch.stop(self.is_outrun(), now);
        }
    }

    pub(super) fn next_look(&self) -> Option<Instant> {
        Some(self.watch.as_ref()?.looks?.next)
    }
}

impl Watch {
    /// The whole request has been written.
    pub(super) fn start(&mut self, now: Instant) {
        let delay = match &self.trigger {
            Trigger::Fixed(delay) => *delay,
            Trigger::Adaptive(pace) => {
                let mut pace = pace.lock();
                self.position = pace.handle_request();
                pace.first_look()
            }
        };
        self.written = Some(now);
        self.looks = now.checked_add(delay).map(|first| Looks { first, next: first });
    }

    /// The wait is over at `now`. A poor answer counts as none, since it may have been quick for
    /// doing no work.
    pub(super) fn stop(self, was_answered_well: bool, now: Instant) {
        let (Trigger::Adaptive(pace), Some(written)) = (self.trigger, self.written) else { return };
        let waited = now.saturating_duration_since(written);
        if was_answered_well {
            pace.lock().handle_answer(self.position, waited);
        } else {
            pace.lock().handle_no_answer(waited);
        }
    }
}

/// Whether a response is one that another attempt may improve on.
pub(super) fn is_poor(status: u16) -> bool {
    matches!(status, 408 | 429 | 500..)
}

/// A head that waits for the recipient.
pub(super) struct HeldHead {
    pub(super) head: OwnedHead,
    pub(super) circumstances: Circumstances,
    /// The response has ended behind it.
    pub(super) is_whole: bool,
}
