//! The user's say in what is retried.

use std::sync::{Arc, OnceLock};

use moorline::{Client, Delivery, ErrorKind, ResponseExt, Verdict};
use moorline_tests::{Fetch, Refusing, Server, beginning, ok, response};

use super::{at_once, busy, retrying, scripted};

#[test]
fn a_classifier_says_yes_or_no_or_leaves_it_to_the_default() {
    let client = retrying(at_once(9).classify(|outcome| match outcome {
        Ok(head) if head.header("x-final").is_some() => Verdict::No,
        Ok(head) if head.status() == 500 || head.header("grpc-status").is_some() => Verdict::Yes,
        Err(error) if error.delivery() == Delivery::NotSent && error.info().retries == 2 => {
            Verdict::No
        }
        _ => Verdict::Default,
    }));
    let server = scripted([
        response(500, &[], ""),
        response(200, &[("grpc-status", "14")], ""),
        busy(),
        response(503, &[("X-Final", "1")], "last"),
    ]);
    assert_eq!(client.get(server.url("/")).fetch().body(), "last");
    let refusing = Refusing::new();
    assert_eq!(client.get(refusing.url("/")).fail().info().retries, 2);
}

#[test]
fn a_classifier_cannot_repeat_a_post_or_a_response_that_has_begun() {
    let client = retrying(at_once(3).classify(|outcome| match outcome {
        Ok(head) if head.status() == 200 => Verdict::No,
        _ => Verdict::Yes,
    }));
    let server = scripted([busy()]);
    assert_eq!(client.post(server.url("/")).fetch().status(), 503);

    let cutting = Server::start(|mut peer| {
        peer.request()?;
        peer.send(beginning(10, "cut"))
    });
    assert_eq!(client.get(cutting.url("/")).fail().info().attempts, 1);
}

#[test]
fn a_classifier_may_use_the_client_and_its_panic_fails_only_its_request() {
    let shared = Arc::new(OnceLock::<Client>::new());
    let own = Arc::downgrade(&shared);
    let retry = at_once(1).classify(move |outcome| {
        own.upgrade().unwrap().get().unwrap().stats();
        assert!(outcome.is_ok_and(|head| head.status() == 200), "on purpose");
        Verdict::Default
    });
    let client = shared.get_or_init(|| retrying(retry));
    let (server, refusing) = (scripted([busy(), ok("")]), Refusing::new());
    assert_eq!(client.get(server.url("/")).fail().kind(), ErrorKind::Panicked);
    assert_eq!(client.get(refusing.url("/")).fail().kind(), ErrorKind::Panicked);
    assert_eq!(client.get(server.url("/")).fetch().info().retries, 0);
}
