//! Asks the rules what happens next to a request, and prepares it for another attempt.
//!
//! A redirect is decided at its head, in `handle_head`. The wire then drains its body and ends the
//! lease, and only after that does `Engine::resend` call `prepare_resend`.

use std::time::{Instant, SystemTime};

use moorline_pool::Entry;

use super::Request;
use crate::message::{Delivery, Error, Head, Phase};
use crate::meters::Meters;
use crate::policy::next::{self, Circumstances, Moment, Next, Outcome, Resend};
use crate::policy::replay::Attempt;
use crate::policy::retry::{self, Attempted};
use crate::sync::contain;

impl Request {
    pub(crate) fn handle_head(
        &mut self,
        head: &Head<'_>,
        circumstances: Circumstances,
        now: Instant,
    ) -> Next {
        let next = self.decide(Outcome::Head(head, circumstances));
        if self.common.options.extras.is_none() {
            return next;
        }
        let next = match self.ask_hooks(head, next, now) {
            Ok(Next::Deliver) if !self.is_switched_by(head.status) => self.retry_head(head, now),
            Ok(next) => next,
            Err(error) => Next::Fail(error),
        };
        if !matches!(next, Next::Resend(_)) {
            self.fallback = None;
        }
        next
    }

    /// Fails the request, or returns it if it is to be sent again. Call this on a reactor only.
    #[must_use]
    pub(crate) fn handle_failure(
        mut self: Box<Self>,
        error: Error,
        attempt: Option<Attempt>,
        now: Instant,
    ) -> Option<(Box<Self>, Resend)> {
        if self.yields_to_rival() {
            contain("dropping a request's body", || drop(self));
            return None;
        }
        if self.common.trace.delivery() == Delivery::NotSent {
            self.common.handle.signals().set_committed(false);
        }
        self.forget_refusal();
        match self.decide(Outcome::Failed(error, attempt)) {
            Next::Resend(resend) => return Some((self, resend)),
            Next::Fail(error) => match self.retry_error(error, now) {
                Ok(resend) => return Some((self, resend)),
                Err(error) => self.fall_back_or_fail(error, now),
            },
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
        let redirected = matches!(resend, Resend::Redirect(_)).then(|| self.message.url.clone());
        let waits = resend.waits();
        let entry = resend.apply(&mut self.message, &mut self.history);
        self.common.trace.enter(Phase::Queue, now);
        match entry {
            // The next request begins when the wait is over.
            _ if waits => self.finish_meter(None),
            Entry::Replay => self.common.meter.count_replay(),
            // OpenTelemetry counts each request that follows from a response as one of its own.
            Entry::FollowUp => {
                self.finish_meter(None);
                self.begin_follow_up(meters, now);
            }
            Entry::New | Entry::Requeue | Entry::Retry => {}
        }
        self.common.trace.forget_attempt();
        if let Some(from) = redirected {
            self.fallback = None;
            self.common.trace.begin_hop(&from);
        }
        entry
    }

    /// To the metrics, a request of its own starts now.
    pub(crate) fn begin_follow_up(&mut self, meters: &Meters, now: Instant) {
        self.common.trace.enter(Phase::Queue, now);
        self.common.meter =
            meters.request(&self.message, &self.common.options, self.common.trace.info.timings);
    }

    /// The backoff is over.
    pub(crate) fn begin_retry(&mut self, meters: &Meters, now: Instant) {
        self.common.trace.begin_retry();
        self.begin_follow_up(meters, now);
        self.common.meter.count_retry();
    }

    fn retry_head(&mut self, head: &Head<'_>, now: Instant) -> Next {
        match self.plan_retry(Ok(head), now) {
            Ok(Some(not_before)) => Next::Resend(Resend::Retry(not_before)),
            Ok(None) => Next::Deliver,
            Err(error) => Next::Fail(error),
        }
    }

    /// Gives an error back if no retry follows.
    fn retry_error(&mut self, error: Error, now: Instant) -> Result<Resend, Error> {
        let has_had_head = self.common.trace.status.is_some();
        if has_had_head || self.common.options.retry().is_none() {
            return Err(error);
        }
        let error = self.common.stamp(error, &self.message.url, now);
        let Some(not_before) = self.plan_retry(Err(&error), now)? else { return Err(error) };
        self.finish_meter(Some(error.kind()));
        self.keep_as_fallback(Err(error));
        Ok(Resend::Retry(not_before))
    }

    /// When to try again, if the rules allow it and the budget pays. This comes before anything of
    /// the attempt is thrown away.
    fn plan_retry(
        &mut self,
        attempted: Attempted<'_>,
        now: Instant,
    ) -> Result<Option<Instant>, Error> {
        let Self { common, message, history, .. } = self;
        let (info, deadline, options) = (&common.trace.info, common.deadline, &common.options);
        let moment =
            Moment { info, now, deadline, wall_clock: SystemTime::now, chance: fastrand::f64 };
        let Some(not_before) = next::decide_retry(message, history, options, attempted, moment)?
        else {
            return Ok(None);
        };
        if !retry::is_free(attempted) {
            let owner = common.handle.owner();
            if !owner.pay_for_retry(&message.url, options, history.paid_retries, now) {
                common.trace.info.retry_refused = true;
                common.meter.count_refused_retry();
                return Ok(None);
            }
            history.paid_retries += 1;
        }
        log::debug!(
            "{} to {}{} is retried in {:?}",
            message.method,
            message.url.host_and_port(),
            options.in_lane(),
            not_before - now
        );
        Ok(Some(not_before))
    }

    fn decide(&self, outcome: Outcome<'_>) -> Next {
        next::decide(&self.message, &self.history, &self.common.options, outcome)
    }
}
