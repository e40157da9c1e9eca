use moorline_pool::Entry;

use super::{bytes, message, spent_stream, stream};
use crate::config::{Options, Replay};
use crate::message::{Delivery, Error, ErrorKind, Payload};
use crate::policy::history::History;
use crate::policy::next::{Next, Outcome, decide};
use crate::policy::replay::Attempt;

/// Written to a pooled connection that then died without a word.
const STALE: Attempt = Attempt { delivery: Delivery::MaybeSent, reused: true, disowned: None };
const UNWRITTEN: Attempt = Attempt { delivery: Delivery::NotSent, ..STALE };

/// How a request whose connection has closed comes back to the pool, if it does.
fn verdict(method: &str, body: Payload, policy: Replay, attempt: Attempt) -> Option<Entry> {
    verdict_after(0, method, body, policy, attempt)
}

fn verdict_after(
    replays: u32,
    method: &str,
    body: Payload,
    replay: Replay,
    attempt: Attempt,
) -> Option<Entry> {
    let mut message = message(method, "http://shop.test", &[], body);
    let mut history = History { replays, ..History::default() };
    let closed = Outcome::Failed(Error::new(ErrorKind::ConnectionClosed, "closed"), Some(attempt));
    match decide(&message, &history, &Options { replay, ..Options::default() }, closed) {
        Next::Resend(resend) => Some(resend.apply(&mut message, &mut history)),
        Next::Fail(_) => None,
        Next::Deliver => panic!("there is no response to deliver"),
    }
}

#[test]
fn the_policy_and_the_method_decide_on_a_written_request() {
    let idempotent = ["GET", "HEAD", "PUT", "DELETE", "OPTIONS", "TRACE", "QUERY"];
    for method in idempotent.into_iter().chain(["POST", "PATCH", "CONNECT", "PURGE"]) {
        let verdicts = [Replay::Idempotent, Replay::Always, Replay::Never]
            .map(|policy| verdict(method, bytes("x"), policy, STALE));
        let expected = [idempotent.contains(&method), true, false];
        assert_eq!(verdicts, expected.map(|it| it.then_some(Entry::Replay)), "{method}");
    }
}

#[test]
fn an_unwritten_request_is_served_again_whatever_the_policy() {
    for replays in [0, 1] {
        let verdict = verdict_after(replays, "POST", stream(None), Replay::Never, UNWRITTEN);
        assert_eq!(verdict, Some(Entry::Requeue));
    }
}

#[test]
fn no_policy_replays_twice_after_an_answer_or_on_a_new_connection() {
    assert_eq!(verdict_after(1, "GET", bytes(""), Replay::Always, STALE), None);
    for attempt in [
        Attempt { delivery: Delivery::ResponseBegun, ..STALE },
        Attempt { reused: false, ..STALE },
        Attempt { reused: false, ..UNWRITTEN },
    ] {
        assert_eq!(verdict("GET", bytes(""), Replay::Always, attempt), None, "{attempt:?}");
    }
}

#[test]
fn a_stream_goes_again_only_while_it_is_untouched() {
    assert_eq!(verdict("PUT", stream(None), Replay::Always, STALE), Some(Entry::Replay));
    for attempt in [STALE, UNWRITTEN] {
        assert_eq!(verdict("PUT", spent_stream(), Replay::Always, attempt), None);
    }
}
