//! The ways in which a wait for credentials can end without any.

use std::{io, thread};

use moorline::{Delivery, ErrorKind, Refresh};
use moorline_tests::{
    Fetch, Launch, MIB, ROOMY, SHORT, Server, builder, cause, failure, ms, read_all, response,
    success,
};

use super::{asking, guard, wait_until_parked};

#[test]
fn when_a_refresh_is_dropped_each_request_gets_its_own_401() {
    let server = Server::replying(|request| response(401, &[], &request.target));
    let (builder, refreshes) = asking();
    let client = builder.launch();
    let collected = client.get(server.url("/one")).send();
    let streamed = client.get(server.url("/two")).send_streaming();
    wait_until_parked(&client, 2);
    drop(refreshes.get());

    let (collected, mut streamed) = (success(collected), success(streamed));
    assert_eq!((collected.status().as_u16(), &collected.body()[..]), (401, &b"/one"[..]));
    assert_eq!(read_all(streamed.body_mut()).0, b"/two");
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_401_that_is_too_long_to_keep_is_an_error_only_if_it_is_needed_later() {
    let server = Server::replying(|_| response(401, &[], vec![0; 2 * MIB]));
    let client = builder().on_unauthorized(|_, _, refresh| refresh.decline()).launch();
    assert_eq!(client.get(server.url("/")).fetch().body().len(), 2 * MIB);

    let (builder, refreshes) = asking();
    let client = builder.launch();
    let request = client.get(server.url("/")).send();
    wait_until_parked(&client, 1);
    refreshes.get().decline();
    assert_eq!(failure(request).status().map(u16::from), Some(401));
}

#[test]
fn a_refresher_that_fails_or_panics_fails_those_that_wait() {
    let (server, (builder, refreshes)) = (Server::replying(guard), asking());
    let client = builder.launch();
    let endings: [(fn(Refresh), _, _); 3] = [
        (|it| it.fail(io::Error::other("sealed")), ErrorKind::Hook, "`on_unauthorized`"),
        (|it| it.bearer_auth("two\nlines"), ErrorKind::Hook, "CR, LF"),
        (|_it| panic!("as planned"), ErrorKind::Panicked, "`on_unauthorized`"),
    ];
    for (index, (end, kind, words)) in endings.into_iter().enumerate() {
        let requests = [(); 2].map(|()| client.get(server.url("/")).send());
        wait_until_parked(&client, 2);
        let refresh = refreshes.get();
        _ = thread::spawn(move || end(refresh)).join();
        for error in requests.map(failure) {
            assert_eq!((error.kind(), error.delivery()), (kind, Delivery::ResponseBegun));
            assert!(error.to_string().contains(words), "{error}");
            assert_eq!(cause::<io::Error>(&error).is_some(), index == 0);
        }
    }
}

#[test]
fn a_panic_in_the_hook_itself_fails_its_request_and_the_next_asks_anew() {
    let server = Server::replying(guard);
    let client = builder()
        .on_unauthorized(|attempt, _, refresh| {
            assert_ne!(attempt.url().path_and_query(), "/panic", "as planned");
            refresh.bearer_auth("good");
        })
        .launch();
    assert_eq!(client.get(server.url("/panic")).fail().kind(), ErrorKind::Panicked);
    assert_eq!(client.get(server.url("/")).fetch().status(), 200);
}

#[test]
fn a_refresher_that_never_answers_is_given_up_and_its_late_answer_replaces_no_newer_one() {
    let (server, (builder, refreshes)) = (Server::replying(guard), asking());
    let client = builder.refresh_timeout(ROOMY).launch();
    let error = client.get(server.url("/")).fail();
    assert_eq!((error.kind(), error.setting()), (ErrorKind::Hook, Some("refresh_timeout")));
    let silent = refreshes.get();

    let next = client.get(server.url("/")).send();
    refreshes.get().bearer_auth("good");
    assert_eq!(success(next).status(), 200);
    silent.bearer_auth("stale");
    assert_eq!(client.get(server.url("/")).succeed().attempts, 1);
}

#[test]
fn a_deadline_a_cancel_and_a_shutdown_end_a_wait_for_credentials() {
    let (server, (builder, refreshes)) = (Server::replying(guard), asking());
    let client = builder.launch();
    let [cancelled, last] = [(); 2].map(|()| client.get(server.url("/")).send());
    wait_until_parked(&client, 2);
    let refresh = refreshes.get();

    assert_eq!(client.get(server.url("/")).timeout(SHORT).fail().kind(), ErrorKind::Timeout);
    cancelled.handle().unwrap().cancel();
    assert_eq!(failure(cancelled).kind(), ErrorKind::Cancelled);
    client.shutdown(ms(0)).unwrap();
    assert_eq!(failure(last).kind(), ErrorKind::Shutdown);
    refresh.bearer_auth("good");
    assert_eq!(client.stats().backing_off, 0);
}

#[test]
fn no_more_requests_wait_for_credentials_than_max_pending() {
    let (server, (builder, refreshes)) = (Server::replying(guard), asking());
    let client = builder.max_pending(1).launch();
    let first = client.get(server.url("/")).send();
    wait_until_parked(&client, 1);
    assert_eq!(client.get(server.url("/")).fail().kind(), ErrorKind::QueueFull);
    refreshes.get().bearer_auth("good");
    assert_eq!(success(first).status(), 200);
}
