//! The outcomes that are no plain redirect or replay.

use http::Version;

use super::{bytes, message, spent_stream};
use crate::config::Options;
use crate::message::{Delivery, Error, ErrorKind, Fields, Head, Message};
use crate::policy::history::{Binding, History};
use crate::policy::next::{Circumstances, Next, Outcome, Resend, decide};
use crate::policy::replay::{Attempt, Disowned};

const STALE: Attempt = Attempt { delivery: Delivery::MaybeSent, reused: true, disowned: None };
const QUIET: Circumstances = Circumstances {
    reused: true,
    expected_continue: false,
    body_was_held_back: false,
    had_interim: false,
    is_closing: false,
};
const GOODBYE: Circumstances = Circumstances { is_closing: true, ..QUIET };
const WAITING: Circumstances =
    Circumstances { expected_continue: true, body_was_held_back: true, ..QUIET };

fn request(method: &str) -> Message {
    message(method, "http://shop.test", &[], bytes("body"))
}

fn answered(
    message: &Message,
    history: &History,
    status: u16,
    circumstances: Circumstances,
) -> Next {
    let fields = Fields { bytes: b"location/next", spans: &[(0..8, 8..13)] };
    let head = Head {
        status,
        version: Version::HTTP_11,
        fields,
        body_length: Some(0),
        keep_alive_timeout: None,
    };
    decide(message, history, &Options::default(), Outcome::Head(&head, circumstances))
}

fn failed(history: &History, kind: ErrorKind, attempt: Option<Attempt>) -> Next {
    let outcome = Outcome::Failed(Error::new(kind, "it failed"), attempt);
    decide(&request("GET"), history, &Options::default(), outcome)
}

#[test]
fn only_a_lost_connection_is_a_failure_to_get_past() {
    let history = History::default();
    assert!(matches!(failed(&history, ErrorKind::ConnectionClosed, Some(STALE)), Next::Resend(_)));
    for kind in [ErrorKind::Cancelled, ErrorKind::Timeout, ErrorKind::Shutdown, ErrorKind::Panicked]
    {
        for attempt in [None, Some(STALE)] {
            assert!(matches!(failed(&history, kind, attempt), Next::Fail(it) if it.kind() == kind));
        }
    }
}

#[test]
fn a_request_on_an_explicit_lease_is_never_sent_again() {
    let history = History { binding: Binding::Reservation, ..History::default() };
    assert!(matches!(failed(&history, ErrorKind::ConnectionClosed, Some(STALE)), Next::Fail(_)));
    for (status, circumstances) in [(307, QUIET), (408, GOODBYE), (417, WAITING)] {
        let on_the_pool = answered(&request("PUT"), &History::default(), status, circumstances);
        assert!(matches!(on_the_pool, Next::Resend(_)), "{status}");
        assert!(matches!(
            answered(&request("PUT"), &history, status, circumstances),
            Next::Deliver
        ));
    }
}

#[test]
fn a_408_is_the_answer_unless_it_ends_an_idle_connection() {
    for (method, circumstances) in [
        ("GET", QUIET),
        ("GET", Circumstances { reused: false, ..GOODBYE }),
        ("GET", Circumstances { had_interim: true, ..GOODBYE }),
        ("POST", GOODBYE),
    ] {
        let next = answered(&request(method), &History::default(), 408, circumstances);
        assert!(matches!(next, Next::Deliver), "{method} {circumstances:?}");
    }
}

#[test]
fn a_417_is_the_answer_if_nothing_was_expected_or_the_body_is_spent() {
    let (history, spent) =
        (History::default(), message("PUT", "http://shop.test", &[], spent_stream()));
    assert!(matches!(
        answered(&request("POST"), &history, 417, WAITING),
        Next::Resend(Resend::WithoutExpect)
    ));
    assert!(matches!(answered(&request("POST"), &history, 417, QUIET), Next::Deliver));
    assert!(matches!(answered(&spent, &history, 417, WAITING), Next::Deliver));
}

#[test]
fn a_post_that_is_always_disowned_goes_again_as_often_as_the_manual_says() {
    for (disowned, expected) in
        [(Disowned::Turnover, 128), (Disowned::Refused, 8), (Disowned::Http1Required, 8)]
    {
        let (mut message, mut history) = (request("POST"), History::default());
        let attempt = Attempt { disowned: Some(disowned), ..STALE };
        let goes_again = |_: &u32| {
            let outcome = Outcome::Failed(Error::new(ErrorKind::Reset, "reset"), Some(attempt));
            let Next::Resend(resend) = decide(&message, &history, &Options::default(), outcome)
            else {
                return false;
            };
            resend.apply(&mut message, &mut history);
            true
        };
        assert_eq!((0..1000).take_while(goes_again).count(), expected);
    }
}

#[test]
fn a_server_that_always_asks_for_another_attempt_gets_a_bounded_number() {
    let (mut message, mut history, mut attempts) = (request("GET"), History::default(), 1);
    loop {
        let mut next = answered(&message, &history, 408, GOODBYE);
        if matches!(next, Next::Deliver) {
            next = answered(&message, &history, 307, QUIET);
        }
        let Next::Resend(resend) = next else { break };
        resend.apply(&mut message, &mut history);
        attempts += 1;
        assert!(attempts < 1000, "it goes round for ever");
    }
    assert_eq!(attempts, 2 * (1 + Options::default().max_redirects));
}
