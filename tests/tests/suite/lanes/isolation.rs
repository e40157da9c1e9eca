//! What is a lane's own, and what it shares.

use moorline::{CloseReason, ErrorKind};
use moorline_tests::{
    Audited, Backend, Fetch, SHORT, audited, builder, connection_of, eventually, finish, gauges, ms,
};

#[test]
fn a_lane_is_served_while_the_clients_route_and_queue_are_full() {
    let (backend, client) =
        (Backend::start(), Audited::new(builder().max_per_route(1).max_pending(2)));
    let mut orders = backend.hold(&client, 1);
    backend.wait_for_requests(1);
    orders.extend(backend.hold(&client, 2));
    assert_eq!(client.get(backend.url("/")).fail().kind(), ErrorKind::QueueFull);

    client.lane("cancel").get(backend.url("/cancel")).succeed();
    backend.release();
    finish(orders);
}

#[test]
fn a_lane_at_its_own_limits_leaves_the_client_alone() {
    let backend = Backend::start();
    let client = Audited::new(builder().lane("watch", |lane| lane.max_per_route(1).max_pending(1)));
    let lane = client.lane("watch");
    let mut watches = backend.hold(&lane, 1);
    backend.wait_for_requests(1);
    let timed_out = lane.get(backend.url("/")).lease_timeout(SHORT).fail();
    assert_eq!(timed_out.setting(), Some("max_per_route"));
    watches.extend(backend.hold(&lane, 1));
    assert_eq!(lane.get(backend.url("/")).fail().setting(), Some("max_pending"));

    watches.extend(backend.hold(&client, 3));
    backend.wait_for_requests(4);
    backend.release();
    finish(watches);
}

#[test]
fn what_a_lanes_min_idle_keeps_is_there_in_a_full_pool_also_after_its_connections_close() {
    let (backend, other) = (Backend::start(), Backend::start());
    let lane = |lane: moorline::LaneBuilder| lane.min_idle(backend.url("/"), 1);
    let client = Audited::new(builder().max_total(3).lane("cancel", lane));
    let cancels = client.lane("cancel");
    let orders = backend.hold(&client, 10);
    backend.wait_for_requests(2);
    // A route that has no connection is the one that may take from an ordinary `min_idle`.
    let starved = client.get(other.url("/")).lease_timeout(ms(1200)).fail();
    assert_eq!((starved.kind(), starved.setting()), (ErrorKind::LeaseTimeout, Some("max_total")));

    for _ in 0..5 {
        cancels.get(backend.url("/close")).succeed();
    }
    assert_eq!(client.route_stats(backend.url("/")).unwrap().leased, 2);
    backend.release();
    finish(orders);
}

#[test]
fn lanes_share_max_total_and_no_connection() {
    let (backend, client) = (Backend::start(), Audited::new(builder().max_total(2)));
    let clients = [client.clone(), client.lane("one")];
    let [own, of_lane] = clients.each_ref().map(|it| connection_of(it.get(backend.url("/"))));
    assert_ne!(own, of_lane);

    let held = Vec::from_iter(clients.iter().flat_map(|it| backend.hold(it, 1)));
    let error = client.lane("two").get(backend.url("/")).lease_timeout(SHORT).fail();
    assert_eq!(error.setting(), Some("max_total"));
    backend.release();
    finish(held);
}

#[test]
fn a_lane_follows_the_clients_limits_until_it_has_its_own() {
    let (url, client) = ("http://origin.test/", audited());
    let limits = || [&*client, &client.lane("a")].map(|it| it.route_stats(url).unwrap().max);
    client.set_max_per_route(7).unwrap();
    assert_eq!(limits(), [7, 7]);
    client.lane("a").set_max_per_route(3).unwrap();
    client.set_max_per_route(9).unwrap();
    assert_eq!(limits(), [9, 3]);
    client.lane("a").set_route_limit(url, Some(2)).unwrap();
    assert_eq!(limits(), [9, 2]);
}

#[test]
fn close_idle_on_a_lane_closes_its_own_and_on_the_client_all() {
    let (backend, client) = (Backend::start(), audited());
    for each in [client.clone(), client.lane("a"), client.lane("b")] {
        each.get(backend.url("/")).succeed();
    }
    assert_eq!(client.lane("a").close_idle(Default::default()), 1);
    assert_eq!(gauges(&client.lane("b").stats()), [0, 1, 0, 0]);
    assert_eq!(client.close_idle(Default::default()), 2);
    assert_eq!(client.lane("b").stats().counters.closes.get(CloseReason::OnDemand), 1);
    eventually(|| backend.open() == 0);
}
