//! Connections that are there before they are needed.

use std::time::{Duration, Instant};

use moorline::tls::TlsConfig;
use moorline::{Client, CloseReason, ErrorKind, ResponseExt};
use moorline_tests::{
    Authority, Backend, Fetch, Gate, Launch, Refusing, Server, at_rest, block_on, builder, client,
    dawdle, dialing_after, eventually, gauges, lease, ms, ok, slow_to_dial,
};

#[test]
fn warm_up_opens_connections_and_sends_no_request() {
    let (backend, client) = (Backend::start(), client());
    block_on(client.warm_up(backend.url("/"), 4)).unwrap();
    assert_eq!(gauges(&client.stats()), [0, 4, 0, 0]);
    eventually(|| backend.accepts() == 4);
    assert!(backend.requests().is_empty());

    let _held = [(); 4].map(|()| lease(&client, &backend));
    assert_eq!(client.stats().counters.dials, 4);
}

#[test]
fn warm_up_counts_the_connections_that_are_open_already() {
    let (backend, client) = (Backend::start(), client());
    let _held = lease(&client, &backend);
    for (count, dials) in [(0, 1), (1, 1), (3, 3), (2, 3)] {
        block_on(client.warm_up(backend.url("/"), count)).unwrap();
        assert_eq!(client.stats().counters.dials, dials);
    }
}

#[test]
fn warm_up_includes_the_tls_handshake() {
    let authority = Authority::new();
    let server = Server::builder().tls(authority.server().tls()).replying(|_| ok(""));
    let trusting = TlsConfig::builder().add_roots_pem(authority.pem()).build().unwrap();
    let warm = builder().tls(trusting).launch();
    block_on(warm.warm_up(server.url("/"), 2)).unwrap();
    let info = warm.get(server.url("/")).succeed();
    assert_eq!((info.reused, info.timings.tls), (true, Duration::ZERO));

    let untrusted = block_on(client().warm_up(server.url("/"), 2)).unwrap_err();
    assert_eq!(untrusted.kind(), ErrorKind::Tls);
}

#[test]
fn warm_up_fails_with_its_dial_and_refuses_more_than_the_limit() {
    let (refusing, client) = (Refusing::new(), builder().max_per_route(3).launch());
    let warm_up = |count| block_on(client.warm_up(refusing.url("/"), count)).unwrap_err();
    assert_eq!(warm_up(3).kind(), ErrorKind::Connect);
    assert_eq!(warm_up(4).setting(), Some("max_per_route"));
    at_rest(&client);
}

#[test]
fn a_warm_up_ends_on_cancel_and_on_shutdown() {
    let (backend, resolved) = (Backend::start(), Gate::new());
    let client = dialing_after(&resolved).launch();
    let [cancelled, left] = [1, 2].map(|it| client.warm_up(backend.url_at("db.test", "/"), it));
    cancelled.handle().unwrap().cancel();
    assert_eq!(block_on(cancelled).unwrap_err().kind(), ErrorKind::Cancelled);
    client.shutdown(Duration::ZERO).unwrap();
    assert_eq!(block_on(left).unwrap_err().kind(), ErrorKind::Shutdown);
    assert_eq!(gauges(&client.stats()), [0; 4]);
    resolved.open();
}

#[test]
fn min_idle_is_refilled_without_a_request_and_backs_off_while_refused() {
    let (port, close_two, close_all) = (Refusing::new(), Gate::new(), Gate::new());
    let gates = [close_two.clone(), close_all.clone()];
    let server = Server::builder()
        .at(port.address())
        .start(move |mut peer| peer.wait_for(&gates[usize::from(peer.index() >= 2)]));
    let client = builder().min_idle(server.url("/"), 4).launch();
    eventually(|| client.stats().available == 4 && server.accepts() == 4);

    close_two.open();
    eventually(|| server.accepts() == 6 && client.stats().available == 4);
    assert_eq!(client.stats().counters.requests, 0);

    server.stop_listening();
    let start = Instant::now();
    close_all.open();
    // Four may fail together. Then one at a time probes, at least 50, 100 and 200 ms apart.
    eventually(|| client.stats().counters.failed_dials >= 7);
    assert!(start.elapsed() >= ms(350), "seven dials in {:?}", start.elapsed());

    drop(server);
    let revived = Backend::at(1, port.address().port());
    eventually(|| client.stats().available == 4);
    assert!(revived.requests().is_empty());
}

#[test]
fn min_idle_is_kept_beside_the_leased_connections_and_within_the_limit() {
    let (backend, client) = (Backend::start(), builder().max_per_route(4).launch());
    client.set_min_idle(backend.url("/"), 2).unwrap();
    let mut held = Vec::new();
    for available in [2, 2, 2, 1] {
        eventually(|| gauges(&client.stats()) == [held.len(), available, 0, 0]);
        held.push(lease(&client, &backend));
    }
    assert_eq!(client.stats().counters.dials, 4);
}

#[test]
fn min_idle_can_be_turned_off() {
    let backend = Backend::start();
    let client = builder().min_idle(backend.url("/"), 2).launch();
    eventually(|| client.stats().available == 2);
    client.set_min_idle(backend.url("/"), 0).unwrap();
    assert_eq!(client.close_idle(Duration::ZERO), 2);
    client.get(backend.url("/")).succeed();
    assert_eq!(client.stats().counters.dials, 3);
}

/// A quarter of it is the time for a replacement, which a busy machine must be able to meet.
const TTL: Duration = ms(800);

/// Sends `width` requests at once, again and again, through a client whose dials take 20 ms.
fn assert_no_wait_across_ten_ttls(width: usize, prepare: impl Fn(&Client, &str)) {
    let backend = Backend::start();
    let url = backend.url_at("db.test", "/");
    let client = slow_to_dial(ms(20)).connection_ttl(TTL).launch();
    block_on(client.warm_up(&url, width)).unwrap();
    prepare(&client, &url);

    let start = Instant::now();
    while start.elapsed() < TTL * 10 {
        let requests = Vec::from_iter((0..width).map(|_| client.get(&url).send()));
        assert_eq!(client.stats().pending, 0, "a request waits after {:?}", start.elapsed());
        for request in requests {
            let response = block_on(request).unwrap();
            let info = response.info();
            assert!(info.reused && info.timings.dns.is_zero(), "{info:?}");
        }
        dawdle(ms(5));
    }
    assert!(client.stats().counters.closes.get(CloseReason::Ttl) >= 9 * width as u64);
}

#[test]
fn with_min_idle_no_request_waits_for_a_handshake_across_ten_ttls() {
    assert_no_wait_across_ten_ttls(4, |client, url| client.set_min_idle(url, 4).unwrap());
}

#[test]
fn a_connection_in_use_is_replaced_in_time_across_ten_ttls_without_min_idle() {
    assert_no_wait_across_ten_ttls(1, |_, _| {});
}
