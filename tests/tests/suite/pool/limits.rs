//! Limits of one route, and limits that change while the client runs.

use moorline::{Client, CloseReason, ErrorKind};
use moorline_tests::{
    Backend, Fetch, Launch, at_rest, block_on, builder, client, closes, eventually, finish, gauges,
    lease, ms,
};

#[test]
fn a_route_with_its_own_limit_ignores_max_per_route() {
    let [narrow, usual, wide] = [(); 3].map(|()| Backend::start());
    let client = (builder().max_per_route(2))
        .route_limit(narrow.url("/"), 1)
        .route_limit(wide.url("/any/path"), 4)
        .launch();

    for (backend, limit) in [(&narrow, 1), (&usual, 2), (&wide, 4)] {
        let requests = backend.hold(&client, 6);
        backend.wait_for_requests(limit);
        let stats = client.route_stats(backend.url("/")).unwrap();
        assert_eq!((gauges(&stats), stats.max), ([limit, 0, 6 - limit, 0], limit));
        backend.release();
        finish(requests);
        assert_eq!(backend.accepts(), limit);
    }
    at_rest(&client);
}

/// Three requests wait behind a fourth, until `raise` makes room for them.
fn waiters_start_at_once(backend: &Backend, client: Client, raise: impl Fn(&Client)) {
    let requests = backend.hold(&client, 4);
    backend.wait_for_requests(1);
    assert_eq!(gauges(&client.stats()), [1, 0, 3, 0]);

    raise(&client);
    backend.wait_for_requests(4);
    assert_eq!(gauges(&client.stats()), [4, 0, 0, 0]);
    backend.release();
    finish(requests);
    at_rest(&client);
}

#[test]
fn raising_max_per_route_starts_the_waiters() {
    let client = builder().max_per_route(1).launch();
    waiters_start_at_once(&Backend::start(), client, |it| it.set_max_per_route(4).unwrap());
}

#[test]
fn raising_max_total_starts_the_waiters() {
    let client = builder().max_total(1).launch();
    waiters_start_at_once(&Backend::start(), client, |it| it.set_max_total(4).unwrap());
}

#[test]
fn raising_or_removing_a_route_limit_starts_the_waiters() {
    for limit in [Some(4), None] {
        let backend = Backend::start();
        let url = backend.url("/");
        let client = builder().route_limit(&url, 1).launch();
        waiters_start_at_once(&backend, client, |it| it.set_route_limit(&url, limit).unwrap());
    }
}

#[test]
fn a_lowered_limit_closes_idle_connections_now_and_leased_ones_on_release() {
    for set_limit in [Client::set_max_per_route, Client::set_max_total] {
        let (backend, client) = (Backend::start(), client());
        block_on(client.warm_up(backend.url("/"), 5)).unwrap();
        let requests = backend.hold(&client, 3);
        backend.wait_for_requests(3);

        set_limit(&client, 1).unwrap();
        assert_eq!(gauges(&client.stats()), [3, 0, 0, 0]);
        backend.release();
        finish(requests);
        assert_eq!(gauges(&client.stats()), [0, 1, 0, 0]);
        assert_eq!(closes(&client), [(CloseReason::OverLimit, 4)]);
        eventually(|| backend.open() == 1);
    }
}

#[test]
fn a_lowered_max_pending_refuses_new_requests_and_keeps_the_waiting_ones() {
    let (backend, client) = (Backend::start(), builder().max_per_route(1).launch());
    let requests = backend.hold(&client, 4);
    backend.wait_for_requests(1);

    client.set_max_pending(2).unwrap();
    let error = client.get(backend.url("/")).fail();
    assert_eq!((error.kind(), error.setting()), (ErrorKind::QueueFull, Some("max_pending")));
    backend.release();
    finish(requests);
}

#[test]
fn a_live_limit_of_zero_is_refused_by_name_and_changes_nothing() {
    let (client, url) = (client(), "http://127.0.0.1:1/");
    for (result, setting) in [
        (client.set_max_total(0), "max_total"),
        (client.set_max_per_route(0), "max_per_route"),
        (client.set_max_pending(0), "max_pending"),
        (client.set_route_limit(url, Some(0)), "route_limit"),
    ] {
        let error = result.unwrap_err();
        assert_eq!((error.kind(), error.setting()), (ErrorKind::InvalidConfig, Some(setting)));
    }
    assert_eq!((client.stats().max, client.route_stats(url).unwrap().max), (200, 50));
}

#[test]
fn a_lease_timeout_names_the_limit_that_binds() {
    let backend = Backend::start();
    for (limited, setting) in [
        (builder().max_per_route(1), "max_per_route"),
        (builder().max_total(1), "max_total"),
        (builder().route_limit(backend.url("/"), 1), "route_limit"),
    ] {
        let client = limited.launch();
        let _held = lease(&client, &backend);
        let error = client.get(backend.url("/")).lease_timeout(ms(10)).fail();
        assert_eq!((error.kind(), error.setting()), (ErrorKind::LeaseTimeout, Some(setting)));
    }
}
