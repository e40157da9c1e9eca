//! When an idle connection ends: timeouts, validation, and on demand.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use moorline::{Client, CloseReason, Delivery, ResponseExt};
use moorline_tests::{
    Backend, Fetch, Gate, Launch, Outcome, PATIENCE, Server, block_on, builder, client, closes,
    connection_of, dawdle, eventually, lease, ms, outlast,
};

#[test]
fn the_only_slot_is_freed_by_every_expiry() {
    let backend = Backend::start();
    let client = builder().max_total(1).idle_timeout(ms(2)).launch();
    for round in 0..100 {
        client.post(backend.url("/")).succeed();
        match round % 4 {
            0 => eventually(|| client.stats().available == 0),
            // The next request races the timer.
            pause => dawdle(ms(pause)),
        }
    }
    eventually(|| backend.open() == 0);
    assert!(backend.accepts() > 25);
    assert_eq!(closes(&client), [(CloseReason::IdleTimeout, backend.accepts() as u64)]);
    assert_eq!(backend.requests().len(), 100);
}

#[test]
fn the_ttl_closes_an_idle_connection_by_its_own_timer() {
    let (backend, client) = (Backend::start(), builder().connection_ttl(ms(100)).launch());
    let start = Instant::now();
    block_on(client.warm_up(backend.url("/"), 1)).unwrap();
    eventually(|| backend.accepts() == 1 && backend.open() == 0);
    assert!(start.elapsed() >= ms(80), "jitter takes a fifth at most");
    assert_eq!(closes(&client), [(CloseReason::Ttl, 1)]);
}

#[test]
fn the_ttl_lets_a_request_finish_and_then_closes_its_connection() {
    let (backend, client) = (Backend::start(), builder().connection_ttl(ms(50)).launch());
    client.get(backend.url("/after/100")).succeed();
    assert_eq!(closes(&client), [(CloseReason::Ttl, 1)]);
    assert!(!client.get(backend.url("/")).succeed().reused);
}

/// Sends a POST on a connection whose close the only reactor has had no chance to see.
fn post_on_a_closed_connection(validate_after: Duration) -> (Client, Outcome) {
    let (closing, closed, is_stuck) = (Gate::new(), Gate::new(), Gate::new());
    let server = Server::start({
        let closing = closing.clone();
        move |mut peer| {
            peer.request().and_then(|_| peer.ok(""))?;
            if peer.index() == 0 { peer.wait_for(&closing) } else { peer.wait_for_close() }
        }
    });
    let client = builder().io_threads(1).validate_after_inactivity(validate_after).launch();
    let (sender, posted) = mpsc::channel();
    let callback = {
        let (post, closed, is_stuck) =
            (client.post(server.url("/")), closed.clone(), is_stuck.clone());
        move |_| {
            is_stuck.open();
            closed.wait();
            sender.send(post.send()).unwrap();
        }
    };
    client.get(server.url("/")).send_then(callback).unwrap();
    is_stuck.wait();
    closing.open();
    eventually(|| server.open() == 0);
    outlast(ms(30));
    closed.open();
    let result = block_on(posted.recv_timeout(PATIENCE).unwrap());
    (client, result)
}

#[test]
fn validation_finds_a_dead_connection_before_a_post_is_written_to_it() {
    let (client, result) = post_on_a_closed_connection(ms(20));
    let response = result.unwrap();
    assert_eq!((response.info().attempts, response.info().reused), (1, false));
    assert_eq!(client.stats().counters.closes.get(CloseReason::FoundDead), 1);
    assert_eq!(client.stats().counters.replays, 0);
}

#[test]
fn without_validation_that_post_is_written_and_fails() {
    let (_, result) = post_on_a_closed_connection(Duration::MAX);
    assert_eq!(result.unwrap_err().delivery(), Delivery::MaybeSent);
}

#[test]
fn validation_keeps_a_live_connection() {
    let backend = Backend::start();
    let client = builder().validate_after_inactivity(Duration::ZERO).launch();
    let ids = [(); 3].map(|()| connection_of(client.get(backend.url("/"))));
    assert_eq!(ids, [ids[0]; 3]);
}

#[test]
fn close_idle_takes_only_what_has_been_idle_that_long() {
    let (backend, client) = (Backend::start(), client());
    let [old, young, held] = [(); 3].map(|()| lease(&client, &backend));
    drop(old);
    eventually(|| client.stats().available == 1);
    let old_is_idle = Instant::now();
    outlast(ms(500));
    let survivor = young.connection_id();
    drop(young);
    eventually(|| client.stats().available == 2);

    assert_eq!(client.close_idle(PATIENCE), 0);
    assert_eq!(client.close_idle(old_is_idle.elapsed()), 1);
    assert_eq!(connection_of(client.get(backend.url("/"))), survivor);
    assert_eq!(client.close_idle(Duration::ZERO), 1);
    eventually(|| backend.open() == 1);
    assert_eq!(closes(&client), [(CloseReason::OnDemand, 2)]);
    held.get(backend.url("/")).succeed();
}
