//! How streams share connections, and what the limits count.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use http::Method;
use moorline::{Delivery, ErrorKind, ResponseExt};
use moorline_tests::{
    AUTHORITY, Audited, Fetch, Gate, Protocol, ROOMY, SHORT, eventually, failure, finish, gauges,
    in_callback, outlast, settled, success, thread_name,
};

use crate::mock::frame::*;
use crate::mock::{Origin, Script};
use crate::rig::{Call, Rig, knowing, negotiating};

/// Sends GETs all at once, and waits until all have arrived.
fn hold(rig: &Rig, count: usize) -> Vec<Call> {
    let requests = (0..count).map(|_| rig.request(Method::GET));
    let sent = Vec::from_iter(requests.map(|(request, path)| (request.send(), path)));
    sent.into_iter()
        .map(|(pending, path)| Call { pending, stream: rig.origin.take(&path) })
        .collect()
}

fn serve(calls: Vec<Call>) {
    for call in calls {
        call.serve();
    }
}

#[test]
fn a_cold_burst_shares_one_or_two_connections() {
    for (client, script) in [(knowing(), Script::default()), (negotiating(), Script::secure())] {
        let rig = Rig::with(client.io_threads(2), script);
        serve(hold(&rig, 50));
        assert!(rig.origin.accepts() <= 2, "{} connections", rig.origin.accepts());
    }
}

/// Each handshake but the very first waits until the whole burst has connected, so dials that took
/// turns would never end.
#[test]
fn a_cold_burst_to_an_http1_server_waits_for_one_handshake_and_only_once() {
    const BURST: usize = 8;
    let rounds = [Gate::new(), Gate::new()];
    let (gates, tls, heads) =
        (rounds.clone(), AUTHORITY.server().tls(), Arc::new(AtomicUsize::new(0)));
    let server = Protocol::Http1.server().start(move |mut peer| {
        let gate = &gates[(peer.index() / BURST).min(1)];
        if peer.index() > 0 {
            peer.wait_for(gate)?;
        }
        peer.start_tls(&tls)?;
        peer.request()?;
        heads.fetch_add(1, SeqCst);
        // No connection is free before each request has its own.
        eventually(|| heads.load(SeqCst) >= (peer.index() / BURST + 1) * BURST);
        peer.ok("")?;
        peer.wait_for_close()
    });
    let client = Audited::new(negotiating());
    let url = format!("https://{}/", server.address());
    for (round, gate) in rounds.iter().enumerate() {
        let burst = Vec::from_iter((0..BURST).map(|_| client.get(&url).send()));
        assert!(round == 0 || client.stats().connecting == BURST, "the route has forgotten");
        eventually(|| server.accepts() == (round + 1) * BURST);
        gate.open();
        finish(burst);
        settled(&client);
        assert_eq!(client.close_idle(Duration::ZERO), BURST);
    }
}

#[test]
fn more_connections_open_at_the_stream_limit() {
    let rig = Rig::scripted(Script::with_setting(MAX_STREAMS, 4));
    rig.warm();
    let calls = hold(&rig, 12);
    let stats = rig.client.stats();
    assert_eq!((stats.leased, stats.connections, rig.origin.accepts()), (12, 3, 3));
    assert_eq!(rig.origin.arrivals("").len(), 13, "a new connection starts from the known limit");
    serve(calls);
    assert_eq!(gauges(&settled(&rig.client)), [0, 3, 0, 0]);
}

#[test]
fn sustained_load_comes_to_use_every_reactor() {
    let rig = Rig::with(knowing().io_threads(3), Script::default());
    let (held, mut reactors) = (hold(&rig, 6), HashSet::new());
    eventually(|| {
        rig.burst(20, 10).succeed();
        rig.client.stats().connections == 3
    });
    serve(held);
    settled(&rig.client);
    let send = |_| rig.open_by(Method::GET, |request| in_callback(request, |_| thread_name()));
    for ((_, report), stream) in Vec::from_iter((0..3).map(send)) {
        stream.reply();
        reactors.insert(report.get());
    }
    assert_eq!((reactors.len(), rig.origin.accepts()), (3, 3));
}

#[test]
fn a_few_long_streams_come_to_use_each_address_of_their_host() {
    let first = Origin::start(Script::default());
    let origins = [first.beside(Script::default()), first];
    let addresses = origins.each_ref().map(|origin| origin.address().ip());
    let client = Audited::new(knowing().resolve("wide.test", addresses));
    let url = |path| format!("http://wide.test:{}{path}", origins[0].address().port());
    let _long = [client.get(url("/held")).send(), client.get(url("/held")).send()];
    eventually(|| client.stats().leased == 2);
    outlast(ROOMY);
    assert_eq!(client.stats().connections, 1);

    let before = client.get(url("/auto")).succeed().peer;
    eventually(|| client.stats().connections == 2);
    assert_ne!(client.get(url("/auto")).succeed().peer, before);
}

#[test]
fn a_connection_carries_at_most_256_streams() {
    let client = knowing().max_total(300).max_per_route(300);
    let rig = Rig::with(client, Script::with_setting(MAX_STREAMS, 10_000));
    let link = rig.warm();
    let calls = hold(&rig, 300);
    assert!(calls.iter().filter(|call| call.link == link).count() <= 256);
    serve(calls);
}

#[test]
fn a_lower_limit_on_streams_holds_from_the_first_burst() {
    let rig = Rig::with(knowing().http2_max_streams(4), Script::default());
    let calls = hold(&rig, 12);
    for call in &calls {
        assert!(calls.iter().filter(|other| other.link == call.link).count() <= 4);
    }
    assert_eq!(rig.origin.accepts(), 3);
    serve(calls);
}

#[test]
fn the_limits_count_streams() {
    for client in [knowing().max_per_route(3), knowing().max_total(3)] {
        let rig = Rig::with(client, Script::default());
        let mut calls = hold(&rig, 3);
        let error = rig.client.get(rig.origin.url("/auto")).lease_timeout(SHORT).fail();
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::LeaseTimeout, Delivery::NotSent));

        let waiting = rig.burst(2, 10);
        let stats = rig.client.stats();
        assert_eq!((gauges(&stats), stats.connections), ([3, 0, 2, 0], 1));
        calls.pop().unwrap().serve();
        waiting.succeed();
        serve(calls);
        let stats = settled(&rig.client);
        assert_eq!((gauges(&stats), stats.connections), ([0, 1, 0, 0], 1));
    }
}

#[test]
fn a_lease_has_its_connection_to_itself() {
    let rig = Rig::new();
    let before = rig.get();
    let lease = success(rig.client.lease(rig.origin.url("/")).acquire());
    let pending = lease.request(Method::GET, rig.origin.url("/own")).send();
    let own = Call { pending, stream: rig.origin.take("/own") };
    let (link, after) = (own.link.clone(), rig.get());
    assert!(link != before.link && link != after.link);
    assert_eq!(own.serve().info().connection_id, Some(lease.connection_id()));

    let timed = lease.request(Method::GET, rig.origin.url("/timed")).timeout(ROOMY);
    assert_eq!(timed.fail().kind(), ErrorKind::Timeout);
    let info = lease.request(Method::GET, rig.origin.url("/auto")).succeed();
    assert_eq!(info.connection_id, Some(lease.connection_id()));
    serve(vec![before, after]);
}

#[test]
fn a_lease_whose_connection_is_sent_away_fails_its_requests_and_moves_none() {
    let rig = Rig::new();
    let lease = success(rig.client.lease(rig.origin.url("/")).acquire());
    let [first, second] =
        ["/1", "/2"].map(|path| lease.request(Method::POST, rig.origin.url(path)).send());
    let first = Call { pending: first, stream: rig.origin.take("/1") };
    first.link.go_away(first.id, NO_ERROR);
    first.serve();
    let error = failure(second);
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::ConnectionClosed, Delivery::NotSent));
    assert_eq!(rig.origin.accepts(), 1);
}

#[test]
fn streams_share_a_connection_only_if_their_state_tokens_are_equal() {
    let rig = Rig::new();
    let open = |token: &str| rig.open(Method::GET, |request| request.state_token(token));
    let calls = vec![open("ann"), open("bob"), rig.get(), open("ann"), open("bob"), rig.get()];
    let links = Vec::from_iter(calls.iter().map(|call| call.link.clone()));
    assert_eq!(links[..3], links[3..]);
    assert!(links[0] != links[1] && links[1] != links[2] && links[0] != links[2]);
    serve(calls);
}

#[test]
fn warm_up_and_min_idle_count_connections() {
    for script in [Script::default(), Script::secure()] {
        let rig = Rig::scripted(script);
        success(rig.client.warm_up(rig.origin.url("/"), 3));
        assert_eq!((rig.client.stats().available, rig.client.stats().connections), (3, 3));
        for index in 0..3 {
            rig.origin.link(index).sync();
        }
        assert!(rig.get().serve().info().reused);
        rig.client.set_min_idle(rig.origin.url("/"), 4).unwrap();
        eventually(|| rig.client.stats().available == 4);
        assert_eq!(rig.client.stats().connections, 4);
    }
}
