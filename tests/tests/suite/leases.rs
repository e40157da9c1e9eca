//! Explicit leases.

use std::collections::HashSet;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use moorline::{Client, CloseReason, Delivery, ErrorKind, ResponseExt};
use moorline_tests::{
    Backend, Fetch, Gate, Launch, Mode, PATIENCE, Protocol, Refusing, at_rest, audited, block_on,
    builder, client, closes, connection_of, dawdle, dialing_after, eventually, finish, gauges,
    lease, ms, outlast, proxy, scenario, text, thread_name,
};

fn with_one_connection() -> (Backend, Client) {
    (Backend::start(), builder().max_per_route(1).launch())
}

#[test]
fn requests_on_a_lease_run_and_complete_in_order_on_its_connection() {
    let (backend, client) = (Backend::start(), client());
    block_on(client.warm_up(backend.url("/"), 3)).unwrap();
    let (lease, (sender, done)) = (lease(&client, &backend), mpsc::channel());
    let paths = Vec::from_iter((0..40).map(|number| format!("/{number}")));
    for path in &paths {
        let sender = sender.clone();
        lease.post(backend.url(path)).send_then(move |it| sender.send(it).unwrap()).unwrap();
    }

    for path in &paths {
        let response = done.recv_timeout(PATIENCE).unwrap().unwrap();
        assert_eq!(response.body(), path);
        assert_eq!(response.info().connection_id, Some(lease.connection_id()));
    }
    assert_eq!(backend.targets(), paths);
    assert_eq!(backend.requests().last().unwrap().earlier, 39);
    assert_eq!(lease.peer(), Some(backend.address()));
}

#[test]
fn a_lease_arrives_on_the_reactor_that_owns_its_connection_whether_new_idle_or_released() {
    let backend = Backend::start();
    let client = builder().io_threads(2).max_per_route(2).launch();
    let ask = || {
        let (sender, granted) = mpsc::channel();
        let deliver = move |lease: Result<_, _>| _ = sender.send((lease.unwrap(), thread_name()));
        client.lease(backend.url("/")).acquire_then(deliver).unwrap();
        granted
    };
    let check = |granted: mpsc::Receiver<(moorline::Lease, String)>| {
        let (lease, granted_on) = granted.recv_timeout(PATIENCE).unwrap();
        let (sender, served_on) = mpsc::channel();
        lease.get(backend.url("/")).send_then(move |_| _ = sender.send(thread_name())).unwrap();
        assert_eq!(served_on.recv_timeout(PATIENCE).unwrap(), granted_on);
        (lease, granted_on)
    };

    let new = [ask(), ask()].map(check);
    let reactors = HashSet::<_>::from_iter(new.iter().map(|(_, name)| name.as_str()));
    assert_eq!(
        reactors,
        ["moorline-io-0", "moorline-io-1"].into_iter().take(Mode::reactors(2)).collect()
    );
    let waiting = [ask(), ask()];
    drop(new);
    drop(waiting.map(check));
    at_rest(&client);
    drop([ask(), ask()].map(check));
    assert_eq!(backend.accepts(), 2);
}

#[test]
fn a_lease_keeps_others_out_until_it_is_dropped() {
    let (backend, client) = with_one_connection();
    let lease = lease(&client, &backend);
    let outsider = client.get(backend.url("/outsider")).send();
    lease.get(backend.url("/first")).succeed();
    lease.get(backend.url("/second")).succeed();
    assert_eq!(gauges(&client.stats()), [1, 0, 1, 0]);

    drop(lease);
    block_on(outsider).unwrap();
    assert_eq!(backend.targets(), ["/first", "/second", "/outsider"]);
    assert_eq!(backend.accepts(), 1);
}

#[test]
fn a_dropped_lease_finishes_its_requests_before_it_is_released() {
    let (backend, client) = with_one_connection();
    let lease = lease(&client, &backend);
    let mut requests = Vec::from(["/hold", "/own"].map(|it| lease.get(backend.url(it)).send()));
    drop(lease);
    requests.push(client.get(backend.url("/outsider")).send());

    backend.release();
    finish(requests);
    assert_eq!(backend.targets(), ["/hold", "/own", "/outsider"]);
    assert_eq!(gauges(&client.stats()), [0, 1, 0, 0]);
}

#[test]
fn a_callback_that_panics_still_releases_its_lease() {
    let (backend, client) = with_one_connection();
    client.lease(backend.url("/")).acquire_then(|_lease| panic!("on purpose")).unwrap();
    assert!(client.get(backend.url("/")).succeed().reused);
}

#[test]
fn the_wait_for_a_lease_times_out() {
    let (backend, client) = with_one_connection();
    let (_held, start) = (lease(&client, &backend), Instant::now());
    let error = block_on(client.lease(backend.url("/")).timeout(ms(40)).acquire()).unwrap_err();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::LeaseTimeout, Delivery::NotSent));
    assert!(start.elapsed() >= ms(40));
    assert_eq!((client.stats().pending, client.stats().counters.lease_timeouts), (0, 1));
}

#[test]
fn a_deadline_ends_the_wait_for_a_dial_which_then_joins_the_pool() {
    let (backend, resolved) = (Backend::start(), Gate::new());
    let client = dialing_after(&resolved).launch();
    let asked = client.lease(backend.url_at("db.test", "/")).deadline(Instant::now() + ms(30));
    assert_eq!(block_on(asked.acquire()).unwrap_err().kind(), ErrorKind::Timeout);
    resolved.open();
    eventually(|| gauges(&client.stats()) == [0, 1, 0, 0]);
}

#[test]
fn a_lease_reports_the_failure_of_its_dial() {
    let refusing = Refusing::new();
    let error = block_on(client().lease(refusing.url("/")).acquire()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Connect);
}

#[test]
fn the_wait_for_a_lease_is_cancelled_by_its_handle_or_by_a_drop() {
    let (backend, client) = with_one_connection();
    let held = lease(&client, &backend);
    let [cancelled, dropped] = [(); 2].map(|()| client.lease(backend.url("/")).acquire());
    assert_eq!(client.stats().pending, 2);

    cancelled.handle().unwrap().cancel();
    drop(dropped);
    assert_eq!(client.stats().pending, 0);
    assert_eq!(block_on(cancelled).unwrap_err().kind(), ErrorKind::Cancelled);
    drop(held);
    eventually(|| gauges(&client.stats()) == [0, 1, 0, 0]);
}

#[test]
fn a_lease_that_is_granted_and_never_collected_is_released() {
    let (backend, client) = with_one_connection();
    client.get(backend.url("/")).succeed();
    for pause in 0..300 {
        let asked = client.lease(backend.url("/")).acquire();
        dawdle(Duration::from_micros(pause % 100));
        drop(asked);
    }
    assert!(client.get(backend.url("/")).succeed().reused);
    assert_eq!(backend.accepts(), 1);
}

#[test]
fn a_request_in_line_that_is_cancelled_or_overdue_is_never_sent() {
    let (backend, client) = with_one_connection();
    let lease = lease(&client, &backend);
    let [first, cancelled] = ["/hold", "/cancelled"].map(|it| lease.get(backend.url(it)).send());
    let overdue = lease.get(backend.url("/overdue")).timeout(ms(30)).send();
    let last = lease.get(backend.url("/last-in-line")).send();

    cancelled.handle().unwrap().cancel();
    for (request, kind) in [(cancelled, ErrorKind::Cancelled), (overdue, ErrorKind::Timeout)] {
        let error = block_on(request).unwrap_err();
        assert_eq!((error.kind(), error.delivery()), (kind, Delivery::NotSent));
    }
    backend.release();
    finish(vec![first, last]);
    assert_eq!(backend.targets(), ["/hold", "/last-in-line"]);
}

#[test]
fn a_lease_outlives_a_request_that_is_given_up_and_drained() {
    let (backend, client) = (Backend::start(), builder().drain_timeout(PATIENCE).launch());
    let lease = lease(&client, &backend);
    let [late, next] = ["/hold", "/next"].map(|it| lease.get(backend.url(it)).send());
    backend.wait_for_requests(1);
    late.handle().unwrap().cancel();
    assert_eq!(block_on(late).unwrap_err().kind(), ErrorKind::Cancelled);
    backend.release();
    assert_eq!(block_on(next).unwrap().body(), "/next");
}

#[test]
fn when_its_connection_dies_a_lease_frees_its_slot_and_moves_no_request_elsewhere() {
    let (backend, client) = with_one_connection();
    let lease = lease(&client, &backend);
    lease.get(backend.url("/")).succeed();
    let [written, in_line] = ["/stale", "/in-line"].map(|it| lease.get(backend.url(it)).send());
    let errors = [written, in_line].map(|request| block_on(request).unwrap_err());
    let later = lease.get(backend.url("/later")).fail();

    let outcomes = [&errors[0], &errors[1], &later].map(|it| (it.kind(), it.delivery()));
    let deliveries = [Delivery::MaybeSent, Delivery::NotSent, Delivery::NotSent];
    assert_eq!(outcomes, deliveries.map(|it| (ErrorKind::ConnectionClosed, it)));
    assert_eq!(backend.targets(), ["/", "/stale"]);

    // The dead lease's drop must not release the connection that took its place.
    let successor = self::lease(&client, &backend);
    drop(lease);
    successor.get(backend.url("/")).succeed();
    assert_eq!(gauges(&client.stats()), [1, 0, 0, 0]);
}

#[test]
fn a_request_for_another_route_is_refused_and_the_lease_goes_on() {
    let (backend, other, client) = (Backend::start(), Backend::start(), client());
    let lease = lease(&client, &backend);
    assert_eq!(lease.get(other.url("/")).fail().kind(), ErrorKind::InvalidRequest);
    assert_eq!(connection_of(lease.get(backend.url("/own"))), lease.connection_id());
    assert_eq!((backend.targets(), other.accepts()), (vec!["/own".to_owned()], 0));
}

#[test]
fn a_held_connection_outlasts_its_idle_life_and_is_not_pooled_afterwards() {
    let (backend, client) = (Backend::start(), builder().idle_timeout(ms(40)).launch());
    let lease = lease(&client, &backend);
    eventually(|| client.stats().oldest_lease > Some(ms(80)));
    lease.get(backend.url("/")).succeed();
    outlast(ms(80));
    drop(lease);
    at_rest(&client);
    assert_eq!(closes(&client), [(CloseReason::IdleTimeout, 1)]);
}

#[test]
fn shutdown_fails_the_requests_on_a_lease_and_those_who_wait_for_it() {
    let (backend, client) = with_one_connection();
    let lease = lease(&client, &backend);
    let requests = ["/hold", "/in-line"].map(|it| lease.get(backend.url(it)).send());
    let waiting = client.lease(backend.url("/")).acquire();
    backend.wait_for_requests(1);

    client.shutdown(Duration::ZERO).unwrap();
    assert_eq!(requests.map(|it| block_on(it).unwrap_err().kind()), [ErrorKind::Shutdown; 2]);
    assert_eq!(block_on(waiting).unwrap_err().kind(), ErrorKind::Shutdown);
    assert_eq!(gauges(&client.stats()), [0; 4]);
}

#[test]
fn a_lease_works_after_the_last_client_is_dropped_and_its_drop_ends_the_connection() {
    let backend = Backend::start();
    let lease = lease(&client(), &backend);
    lease.get(backend.url("/")).succeed();
    drop(lease);
    eventually(|| backend.open() == 0);
}

#[test]
fn a_lease_can_have_a_proxy_or_a_socket_of_its_own() {
    scenario(|| {
        let (proxy, client, url) = (proxy(), audited(), "http://service.test/a");
        let through = moorline::Proxy::all(&proxy.url("")).unwrap();
        let lease = client.lease(url).proxy(through).acquire().wait().unwrap();
        assert_eq!(text(lease.get(url).send()), "arrived");
        assert_eq!(proxy.targets(), Protocol::either(vec![url], vec!["service.test:80", "/a"]));

        let error = client.lease(url).unix_socket("no-such.sock").acquire().wait().unwrap_err();
        assert!(error.to_string().contains("no-such.sock"), "{error}");
    });
}
