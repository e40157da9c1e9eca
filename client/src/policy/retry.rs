//! Which failures are worth another try, and how long to wait before it.

use std::error::Error as _;
use std::io;
use std::time::{Duration, SystemTime};

use super::replay;
use crate::config::{Replay, Retry, Verdict};
use crate::message::{Error, ErrorKind, Fields, Head, Info, Message, ResponseHead};
use crate::sync::catch;

/// What an attempt has come to.
pub(crate) type Attempted<'a> = Result<&'a Head<'a>, &'a Error>;

/// Whether another attempt can be made, and can do no harm.
pub(super) fn is_safe(message: &Message, info: &Info, policy: Replay) -> bool {
    let was_never_sent = info.attempts == 0;
    message.body.can_be_sent_again()
        && (was_never_sent || replay::is_safe_to_repeat(&message.method, policy))
}

/// Whether an error comes from the network or the server. Any other is the caller's wish, its own
/// fault, or this client shedding load, and is never retried.
pub(crate) fn is_downstream(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    kind.is_of_dial() || matches!(kind, ReadTimeout | ConnectionClosed | Reset | Protocol)
}

/// Whether a retry needs no budget, since the attempt reached no server. The pool paces the dials to
/// a host that is down, however many requests wait for it.
pub(crate) fn is_free(attempted: Attempted<'_>) -> bool {
    use ErrorKind::*;
    attempted.is_err_and(|error| matches!(error.kind(), Resolve | Connect | ConnectTimeout))
}

/// Fails if the user's classifier panics.
pub(super) fn is_worthwhile(retry: &Retry, attempted: Attempted<'_>) -> Result<bool, Error> {
    if attempted.is_err_and(|error| !is_downstream(error.kind())) {
        return Ok(false);
    }
    let verdict = match &retry.classifier {
        Some(classify) => catch("the retry classifier", || match attempted {
            Ok(head) => classify(Ok(&ResponseHead::new(head, None))),
            Err(error) => classify(Err(error)),
        })?,
        None => Verdict::Default,
    };
    Ok(match verdict {
        Verdict::Yes => true,
        Verdict::No => false,
        Verdict::Default => attempted.map_or_else(may_pass, |head| says_try_later(head.status)),
    })
}

/// The wait before the retry that follows `earlier` ones, for a `chance` from 0 to 1. It is `None` if
/// the server has `asked_for` too long a one.
pub(super) fn backoff(
    retry: &Retry,
    earlier: u32,
    asked_for: Duration,
    chance: f64,
) -> Option<Duration> {
    let doubled = retry.first_backoff.saturating_mul(2_u32.saturating_pow(earlier));
    let ceiling = doubled.min(retry.longest_backoff);
    let own = ceiling - (ceiling / 2).mul_f64(chance);
    // Clients that were all given one time must not all come back at it.
    let spread = (asked_for / 10).min(retry.first_backoff.saturating_mul(4)).mul_f64(chance);
    (asked_for <= retry.max_retry_after).then(|| own.max(asked_for.saturating_add(spread)))
}

/// The wait that `Retry-After` asks for (RFC 9110 10.2.3). It is zero if the field is absent, is
/// malformed or lies in the past.
pub(super) fn retry_after(fields: Fields<'_>, wall_clock: fn() -> SystemTime) -> Duration {
    let until = |date: SystemTime| {
        // The server's own `Date` is by the same clock, which ours may not agree with.
        let now = fields.values("date").find_map(parse_date).unwrap_or_else(wall_clock);
        date.duration_since(now).ok()
    };
    let wait = |value| parse_seconds(value).or_else(|| until(parse_date(value)?));
    fields.values("retry-after").filter_map(wait).max().unwrap_or_default()
}

fn says_try_later(status: u16) -> bool {
    matches!(status, 429 | 502 | 503 | 504)
}

/// Whether an error [from downstream](is_downstream) may be gone at the next attempt.
fn may_pass(error: &Error) -> bool {
    #[cfg(feature = "socks")]
    if let Some(cause) = error.socks_error() {
        return cause.may_pass();
    }
    match error.kind() {
        ErrorKind::Tls | ErrorKind::Proxy => match error.status() {
            Some(status) => says_try_later(status.as_u16()),
            // The socket has failed under the opening. What TLS itself refuses, it refuses again.
            None => error.source().is_some_and(|cause| cause.is::<io::Error>()),
        },
        ErrorKind::Reset => error.http2_code().is_none_or(|code| !LASTING_RESETS.contains(&code)),
        ErrorKind::ProxyAuth | ErrorKind::Protocol => false,
        _ => true,
    }
}

/// A fraction is not in the grammar, but some servers send one, and mean it.
fn parse_seconds(value: &[u8]) -> Option<Duration> {
    let is_number = value.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.');
    let seconds = str::from_utf8(value).ok().filter(|_| is_number)?.parse().ok()?;
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

fn parse_date(value: &[u8]) -> Option<SystemTime> {
    httpdate::parse_http_date(str::from_utf8(value).ok()?).ok()
}

/// `PROTOCOL_ERROR`, `INADEQUATE_SECURITY` and `HTTP_1_1_REQUIRED` (RFC 9113 7).
const LASTING_RESETS: [u32; 3] = [0x1, 0xc, 0xd];
