//! The connections that outlive the requests which were given up on them.

use std::io;
use std::time::{Duration, Instant};

use moorline::{Client, CloseReason, Delivery, ErrorKind, Phase, ResponseExt};
use moorline_tests::{
    Backend, Fetch, Gate, Launch, PATIENCE, Peer, Server, at_rest, block_on, builder, client,
    closes, eventually, gauges, ms, outlast,
};

/// One warm connection, and more time to drain it than a busy machine can use up.
fn warm_and_patient(server: &Server) -> Client {
    let client = builder().max_per_route(1).drain_timeout(PATIENCE * 2).launch();
    block_on(client.warm_up(server.url("/"), 1)).unwrap();
    client
}

/// The request for `/hold` has been given up, and its answer is still to come.
fn assert_drained_and_reused(backend: &Backend, client: &Client) {
    let next = client.get(backend.url("/next")).send();
    assert_eq!(gauges(&client.stats()), [1, 0, 1, 0], "a draining connection counts as leased");
    backend.release();
    let response = block_on(next).unwrap();
    assert_eq!(response.body(), "/next");
    assert!(response.info().reused);
    assert_eq!((backend.accepts(), closes(client)), (1, vec![]));
    at_rest(client);
}

#[test]
fn after_a_timeout_the_late_answer_is_drained_and_the_next_request_gets_its_own() {
    let backend = Backend::start();
    let (client, start) = (warm_and_patient(&backend), Instant::now());
    let error = client.get(backend.url("/hold")).timeout(ms(300)).fail();
    assert!(start.elapsed() >= ms(300));
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Timeout, Delivery::MaybeSent));
    assert_drained_and_reused(&backend, &client);
}

#[test]
fn after_a_read_timeout_the_late_answer_is_drained_too() {
    let backend = Backend::start();
    let client = warm_and_patient(&backend);
    let error = client.get(backend.url("/hold")).read_timeout(ms(50)).fail();
    assert_eq!(error.kind(), ErrorKind::ReadTimeout);
    assert_drained_and_reused(&backend, &client);
}

#[test]
fn after_a_cancel_the_late_answer_is_drained_and_the_next_request_gets_its_own() {
    let backend = Backend::start();
    let client = warm_and_patient(&backend);
    let request = client.get(backend.url("/hold")).send();
    backend.wait_for_requests(1);
    request.handle().unwrap().cancel();
    assert_eq!(block_on(request).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_drained_and_reused(&backend, &client);
}

/// Cancels a request, lets `answer` go on only then, and expects the connection to be closed.
fn assert_abandoned(drain_timeout: Duration, answer: fn(&mut Peer) -> io::Result<()>) {
    let cancelled = Gate::new();
    let late = cancelled.clone();
    let server = Server::start(move |mut peer| {
        peer.request()?;
        peer.wait_for(&late)?;
        answer(&mut peer)?;
        peer.wait_for_close()
    });
    let client = builder().drain_timeout(drain_timeout).launch();
    let request = client.get(server.url("/")).send();
    eventually(|| server.requests().len() == 1);
    request.handle().unwrap().cancel();
    block_on(request).unwrap_err();
    cancelled.open();

    eventually(|| server.open() == 0);
    at_rest(&client);
    assert_eq!(closes(&client), [(CloseReason::Abandoned, 1)]);
}

fn endless(peer: &mut Peer, chunk: usize, gap: Duration) -> io::Result<()> {
    peer.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")?;
    loop {
        peer.send(format!("{chunk:x}\r\n{}\r\n", "x".repeat(chunk)))?;
        peer.delay(gap)?;
    }
}

#[test]
fn an_endless_late_body_is_closed_at_drain_limit() {
    assert_abandoned(PATIENCE * 2, |peer| endless(peer, 4096, Duration::ZERO));
}

#[test]
fn a_dripping_late_body_is_closed_at_drain_timeout() {
    assert_abandoned(ms(100), |peer| endless(peer, 1, ms(10)));
}

#[test]
fn a_late_body_that_says_it_is_over_drain_limit_is_not_waited_for() {
    assert_abandoned(PATIENCE * 2, |peer| {
        peer.send("HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
    });
}

#[test]
fn an_answer_that_never_comes_is_given_up_at_drain_timeout() {
    assert_abandoned(ms(100), |_| Ok(()));
}

#[test]
fn a_drain_timeout_of_zero_always_closes() {
    assert_abandoned(Duration::ZERO, |peer| peer.ok("late"));
}

#[test]
fn a_server_that_has_been_silent_for_four_drain_timeouts_is_not_drained() {
    let (backend, client) = (Backend::start(), client());
    let request = client.get(backend.url("/hold")).send();
    backend.wait_for_requests(1);
    outlast(ms(450));
    request.handle().unwrap().cancel();
    block_on(request).unwrap_err();
    assert_eq!(closes(&client), [(CloseReason::Abandoned, 1)]);
}

#[test]
fn a_request_that_is_half_written_is_not_drained() {
    let server = Server::builder().receive_buffer(4096).start(|mut peer| {
        peer.head()?;
        peer.stall()
    });
    let client = warm_and_patient(&server);
    let error = client.post(server.url("/")).body(vec![0; 32 << 20]).timeout(ms(300)).fail();
    assert_eq!((error.kind(), error.phase()), (ErrorKind::Timeout, Phase::Write));
    assert_eq!(closes(&client), [(CloseReason::Abandoned, 1)]);
}
