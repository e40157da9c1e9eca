//! Which idle connection a request gets: the order of reuse, and state tokens.

use std::collections::HashMap;

use moorline::{ClientBuilder, CloseReason, ResponseExt, ReuseOrder};
use moorline_tests::{
    Backend, Fetch, Gate, Launch, Server, arrival, at_rest, audited, block_on, builder, client,
    closes, connection_of, eventually, finish, holding, lease, scenario, success,
};

/// Releases three connections in turn, and tells which of them four requests then get.
fn order_of_reuse(builder: ClientBuilder) -> [usize; 4] {
    let (backend, client) = (Backend::start(), builder.io_threads(2).launch());
    let mut released = Vec::new();
    for lease in [(); 3].map(|()| lease(&client, &backend)) {
        released.push(lease.connection_id());
        drop(lease);
        eventually(|| client.stats().available == released.len());
    }
    let used = [(); 4].map(|()| connection_of(client.get(backend.url("/"))));
    used.map(|id| released.iter().position(|&it| it == id).expect("a pooled connection"))
}

#[test]
fn by_default_the_newest_idle_connection_is_reused() {
    assert_eq!(order_of_reuse(builder()), [2, 2, 2, 2]);
}

#[test]
fn oldest_first_rotates_over_all_connections() {
    assert_eq!(order_of_reuse(builder().reuse_order(ReuseOrder::OldestFirst)), [0, 1, 2, 0]);
}

#[test]
fn a_token_tags_an_untagged_connection_which_nobody_else_gets_again() {
    let (backend, client) = (Backend::start(), client());
    let get = || client.get(backend.url("/"));
    let first = connection_of(get());
    assert_eq!(connection_of(get().state_token("x")), first);

    let untagged = connection_of(get());
    assert_ne!(untagged, first);
    // The equal token wins, although the untagged connection is the newer.
    assert_eq!(connection_of(get().state_token("x")), first);
    assert_eq!(connection_of(get().state_token("y")), untagged);
    assert_eq!(backend.accepts(), 2);
}

#[test]
fn a_route_full_of_another_state_closes_one_connection_and_opens_one() {
    let (backend, client) = (Backend::start(), builder().max_per_route(3).launch());
    let take = || block_on(client.lease(backend.url("/")).state_token("x").acquire()).unwrap();
    let tagged = [(); 3].map(|()| take()).map(|lease| lease.connection_id());
    at_rest(&client);

    assert!(!tagged.contains(&connection_of(client.get(backend.url("/")).state_token("y"))));
    assert_eq!(closes(&client), [(CloseReason::MadeRoom, 1)]);
    eventually(|| (backend.accepts(), backend.open()) == (4, 3));
}

#[test]
fn under_contention_no_connection_passes_from_one_state_to_another() {
    let (backend, client) = (Backend::start(), builder().max_per_route(3).launch());
    let mut random = fastrand::Rng::with_seed(3);
    let requests = (0..200).map(|_| match random.choice(["a", "b", "c", "d", ""]).unwrap() {
        "" => client.get(backend.url("/")).send(),
        token => client.get(backend.url(&format!("/{token}"))).state_token(token).send(),
    });
    finish(requests.collect());

    let mut states = HashMap::new();
    for request in backend.requests() {
        let before = states.insert(request.connection, request.target.clone());
        let is_allowed = before.as_ref().is_none_or(|it| it == "/" || *it == request.target);
        assert!(is_allowed, "{} came after {before:?}", request.target);
    }
    at_rest(&client);
}

#[test]
fn the_connection_that_came_back_last_is_used_first() {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) = (Server::start(holding(&gate)), audited());
        let slow = client.get(server.url("/held")).send();
        arrival(&server, "/held");
        let older = client.get(server.url("/")).fetch().info().connection_id;
        gate.open();
        let newer = success(slow).info().connection_id;

        assert_ne!(older, newer);
        for _ in 0..3 {
            assert_eq!(client.get(server.url("/")).fetch().info().connection_id, newer);
        }
    });
}
