//! Asks the rules what happens next to a request, and prepares it for another attempt.
//!
//! A redirect is decided at its head, in `handle_head`. The wire then drains its body and ends the
//! lease, and only after that does `Engine::resend` call `prepare_resend`.

use std::time::Instant;

use moorline_pool::Entry;

use super::Request;
use crate::message::{Error, Head, Phase};
use crate::meters::Meters;
use crate::policy::next::{self, Circumstances, Next, Outcome, Resend};
use crate::policy::replay::Attempt;

impl Request {
    pub(crate) fn handle_head(&self, head: &Head<'_>, circumstances: Circumstances) -> Next {
        self.decide(Outcome::Head(head, circumstances))
    }

    /// Fails the request, or returns it if it is to be sent again. Call this on a reactor only.
    #[must_use]
    pub(crate) fn handle_failure(
        self: Box<Self>,
        error: Error,
        attempt: Option<Attempt>,
        now: Instant,
    ) -> Option<(Box<Self>, Resend)> {
        match self.decide(Outcome::Failed(error, attempt)) {
            Next::Resend(resend) => return Some((self, resend)),
            Next::Fail(error) => self.fail(error, now),
            Next::Deliver => unreachable!("a failure has nothing to deliver"),
        }
        None
    }

    /// Turns this into the request that `resend` calls for. Returns how that comes to the pool.
    pub(crate) fn prepare_resend(
        &mut self,
        resend: Resend,
        meters: &Meters,
        now: Instant,
    ) -> Entry {
        let is_new_hop = matches!(resend, Resend::Redirect(_));
        let entry = resend.apply(&mut self.message, &mut self.history);
        self.common.trace.enter(Phase::Queue, now);
        match entry {
            Entry::Replay => self.common.meter.count_replay(),
            // OpenTelemetry counts each request that follows from a response as one of its own.
            Entry::FollowUp => {
                self.finish_meter(None);
                self.common.meter = meters.request(&self.message, self.common.trace.info.timings);
            }
            Entry::New | Entry::Requeue | Entry::Retry => {}
        }
        self.common.trace.forget_attempt();
        if is_new_hop {
            self.common.trace.begin_hop(self.history.redirects);
        }
        entry
    }

    fn decide(&self, outcome: Outcome<'_>) -> Next {
        next::decide(&self.message, &self.history, &self.common.options, outcome)
    }
}
