use moorline_pool::Entry;

use super::{bytes, message, spent_stream, stream};
use crate::config::Replay;
use crate::message::{Delivery, Payload};
use crate::policy::replay::{Attempt, retry};

/// Written for the first time, to a pooled connection that then died without a word.
const STALE: Attempt = Attempt { delivery: Delivery::MaybeSent, reused: true, was_replayed: false };
const UNWRITTEN: Attempt = Attempt { delivery: Delivery::NotSent, ..STALE };

fn verdict(method: &str, body: Payload, policy: Replay, attempt: Attempt) -> Option<Entry> {
    retry(&message(method, "http://shop.test", &[], body), policy, attempt)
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
    for attempt in [UNWRITTEN, Attempt { was_replayed: true, ..UNWRITTEN }] {
        assert_eq!(verdict("POST", stream(None), Replay::Never, attempt), Some(Entry::Again));
    }
}

#[test]
fn no_policy_replays_twice_after_an_answer_or_on_a_new_connection() {
    for attempt in [
        Attempt { was_replayed: true, ..STALE },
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
