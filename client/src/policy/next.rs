//! What happens next to a request: it is delivered, it fails, or it is sent again.
//!
//! Every head and every failure passes through [`decide`]. Each reason to resend has a bound in the
//! request's [`History`], and none applies once the recipient has had a head. Where that would end a
//! request that has retries on, [`decide_retry`] has the last word.

use std::time::{Duration, Instant, SystemTime};

use moorline_pool::Entry;

use super::history::{Binding, History};
use super::redirect::{self, Hop};
use super::replay::{self, Attempt, Disowned};
use super::retry::{self, Attempted};
use crate::config::{Options, Replay};
use crate::message::{Delivery, Error, ErrorKind, Head, Info, Message};

pub(crate) enum Outcome<'a> {
    /// The head of a final response has come.
    Head(&'a Head<'a>, Circumstances),
    /// The request has met an error: on a connection, with what is known of that attempt, or else
    /// in the pool, by a timeout or by a cancel.
    Failed(Error, Option<Attempt>),
}

/// What had happened on the connection when a head came.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Circumstances {
    pub(crate) reused: bool,
    pub(crate) expected_continue: bool,
    /// The body was still waiting for `100 Continue`.
    pub(crate) body_was_held_back: bool,
    /// A 1xx has shown that the server was reading this request.
    pub(crate) had_interim: bool,
    /// The server has closed the connection behind the response, or says that it will.
    pub(crate) is_closing: bool,
}

/// Where a request stands when a retry is considered. The functions are called only for a retry.
pub(crate) struct Moment<'a> {
    pub(crate) info: &'a Info,
    pub(crate) now: Instant,
    pub(crate) deadline: Option<Instant>,
    pub(crate) wall_clock: fn() -> SystemTime,
    /// A random number from 0 to 1.
    pub(crate) chance: fn() -> f64,
}

#[derive(Debug)]
pub(crate) enum Next {
    /// The response is the caller's.
    Deliver,
    Fail(Error),
    Resend(Resend),
}

/// Why a request is sent again.
#[derive(Debug)]
pub(crate) enum Resend {
    /// Its connection was gone before a byte had left.
    Unsent,
    /// It was written to a connection that had died while it was idle.
    Replay,
    Disowned(Disowned),
    Redirect(Box<Hop>),
    /// The server, or a proxy, cannot do `100 Continue` (RFC 9110 10.1.1).
    WithoutExpect,
    /// The attempt has failed, and the route's budget has paid for another, not before this time.
    Retry(Instant),
    /// It has had a 401, and there are newer credentials.
    Credentials,
    /// It has had a 401, and a hook has been asked for credentials.
    AwaitCredentials,
    /// It has had a 401 with a Digest challenge.
    #[cfg(feature = "digest")]
    Challenge,
}

impl Resend {
    /// Whether the request is parked first, and may come to need the response that has led to this.
    pub(crate) fn waits(&self) -> bool {
        matches!(self, Self::Retry(_) | Self::AwaitCredentials)
    }

    /// Turns the request into the next one. Returns how that comes to the pool.
    pub(crate) fn apply(self, message: &mut Message, history: &mut History) -> Entry {
        match self {
            Self::Unsent => Entry::Requeue,
            Self::Replay => {
                history.replays += 1;
                Entry::Replay
            }
            Self::Disowned(Disowned::Turnover) => {
                history.turnovers += 1;
                Entry::Requeue
            }
            Self::Disowned(Disowned::Refused) => {
                history.refusals += 1;
                Entry::Requeue
            }
            // Only a connection that is opened from now on is sure to speak HTTP/1.1.
            Self::Disowned(Disowned::Http1Required) => {
                history.refusals += 1;
                Entry::Replay
            }
            Self::Redirect(hop) => {
                hop.apply(message, history);
                Entry::FollowUp
            }
            Self::WithoutExpect => {
                history.withheld.expectation = true;
                Entry::FollowUp
            }
            Self::Retry(_) => {
                // Or a connection that died during the backoff would use up a try.
                history.replays = 0;
                (history.has_new_credentials, history.challenges) = (false, 0);
                Entry::Retry
            }
            Self::Credentials | Self::AwaitCredentials => {
                history.replays = 0;
                history.has_new_credentials = true;
                Entry::FollowUp
            }
            #[cfg(feature = "digest")]
            Self::Challenge => {
                history.replays = 0;
                history.challenges += 1;
                Entry::FollowUp
            }
        }
    }
}

pub(crate) fn decide(
    message: &Message,
    history: &History,
    options: &Options,
    outcome: Outcome<'_>,
) -> Next {
    match (outcome, history.binding) {
        (Outcome::Head(head, circumstances), Binding::Pool) => {
            after_head(message, history, options, head, circumstances)
        }
        (Outcome::Failed(error, Some(attempt)), Binding::Pool) => {
            after_failure(message, history, options.replay, error, attempt)
        }
        (Outcome::Head(..), Binding::Reservation) => Next::Deliver,
        (Outcome::Failed(error, _), _) => Next::Fail(error),
    }
}

/// When to try again, if at all, after an attempt that [`decide`] would end the request with. The
/// recipient must not have had a head. Fails if the user's classifier panics.
pub(crate) fn decide_retry(
    message: &Message,
    history: &History,
    options: &Options,
    attempted: Attempted<'_>,
    moment: Moment<'_>,
) -> Result<Option<Instant>, Error> {
    let Some(settings) = options.retry() else { return Ok(None) };
    let is_possible = history.binding == Binding::Pool
        && moment.info.retries < settings.times
        && retry::is_safe(message, moment.info, options.replay);
    if !is_possible || !retry::is_worthwhile(settings, attempted)? {
        return Ok(None);
    }
    let asked_for =
        attempted.map_or(Duration::ZERO, |head| retry::retry_after(head.fields, moment.wall_clock));
    let backoff = retry::backoff(settings, moment.info.retries, asked_for, (moment.chance)());
    let not_before = backoff.and_then(|backoff| moment.now.checked_add(backoff));
    Ok(not_before.filter(|&time| moment.deadline.is_none_or(|deadline| time < deadline)))
}

/// Whether a request that has had a 401 may go again. The server says that it has not acted on it.
pub(crate) fn may_go_again_with_credentials(
    message: &Message,
    history: &History,
    options: &Options,
) -> bool {
    history.binding == Binding::Pool
        && message.body.can_be_sent_again()
        && replay::may_repeat_on_request(&message.method, options.replay)
}

/// Whether a Digest challenge is worth an answer. A second one means a wrong password, unless the
/// server says that the nonce of the first `is_stale`.
#[cfg(feature = "digest")]
pub(crate) fn is_worth_an_answer(history: &History, is_stale: bool) -> bool {
    history.challenges < 1 + u8::from(is_stale)
}

fn after_head(
    message: &Message,
    history: &History,
    options: &Options,
    head: &Head<'_>,
    circumstances: Circumstances,
) -> Next {
    let resend = match head.status {
        status if redirect::is_redirect(status) => {
            let locations = head.fields.values("location");
            match redirect::next_hop(message, status, locations, history.redirects, options) {
                Ok(hop) => hop.map(|hop| Resend::Redirect(Box::new(hop))),
                Err(error) => return Next::Fail(error),
            }
        }
        // This 408 is the server's goodbye to an idle connection (RFC 9110 15.5.9).
        408 if circumstances.is_closing && !circumstances.had_interim => {
            let attempt = Attempt {
                delivery: Delivery::MaybeSent,
                reused: circumstances.reused,
                disowned: None,
            };
            replay::may_go_again(message, history, options.replay, attempt)
                .then_some(Resend::Replay)
        }
        417 if circumstances.expected_continue && message.body.can_be_sent_again() => {
            let may_go_again = circumstances.body_was_held_back
                || replay::may_repeat_on_request(&message.method, options.replay);
            may_go_again.then_some(Resend::WithoutExpect)
        }
        _ => None,
    };
    resend.map_or(Next::Deliver, Next::Resend)
}

fn after_failure(
    message: &Message,
    history: &History,
    policy: Replay,
    error: Error,
    attempt: Attempt,
) -> Next {
    let may_go_again = |policy| replay::may_go_again(message, history, policy, attempt);
    let is_closed = error.kind() == ErrorKind::ConnectionClosed;
    if is_closed && attempt.delivery == Delivery::NotSent && may_go_again(policy) {
        Next::Resend(Resend::Unsent)
    } else if let Some(disowned) =
        attempt.disowned.filter(|_| attempt.delivery < Delivery::ResponseBegun)
    {
        if replay::may_go_again_disowned(message, history, disowned) {
            Next::Resend(Resend::Disowned(disowned))
        } else {
            Next::Fail(error)
        }
    } else if !is_closed {
        Next::Fail(error)
    } else if may_go_again(policy) {
        Next::Resend(Resend::Replay)
    } else if may_go_again(Replay::Always) && error.setting().is_none() {
        Next::Fail(error.with_setting("replay"))
    } else {
        Next::Fail(error)
    }
}
