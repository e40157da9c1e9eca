//! Outages, one small case of each kind, with the finding that names it. The pool's own simulation
//! covers the mixes and sizes.

use std::env;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use http::Method;
use moorline::{Client, CloseReason, Delivery, ErrorKind, FindingKind, Snapshot};
use moorline_tests::{
    Backend, BlackHole, Fetch, Launch, Outcome, Protocol, Refusing, Server, block_on, builder,
    builder_with_system_resolver, child, client, dawdle, eventually, finish, ip, lease, ms, ok,
    process, settled, success,
};

fn kinds(client: &Client, earlier: &Snapshot) -> Vec<FindingKind> {
    client.snapshot().diagnose(earlier).iter().map(|finding| finding.kind).collect()
}

#[test]
fn dead_routes_cannot_take_the_slots_that_a_healthy_one_needs() {
    let (holes, backend) = ([(); 4].map(|()| BlackHole::new()), Backend::start());
    // Nothing but the pool's own choice can free a slot.
    let client = builder().connect_timeout(Duration::MAX).min_idle(backend.url("/"), 8).launch();
    eventually(|| client.stats().available == 8);
    let earlier = client.snapshot();
    let storm = || {
        let urls = holes.iter().flat_map(|hole| vec![hole.url("/"); 50]);
        Vec::from_iter(urls.map(|url| client.get(url).timeout(ms(200)).send()))
    };
    for _ in 0..4 {
        let doomed = storm();
        let newcomer = Backend::start();
        client.get(newcomer.url("/")).succeed();
        assert!(client.get(backend.url("/")).succeed().reused);
        doomed.into_iter().for_each(|request| assert!(block_on(request).is_err()));
    }
    let healthy = client.route_stats(backend.url("/")).unwrap().counters;
    assert_eq!(healthy.closes.total(), 0);
    let dead = client.route_stats(holes[0].url("/")).unwrap().counters;
    assert!(dead.dials < 100, "{} dials for 200 requests", dead.dials);
    assert_eq!(kinds(&client, &earlier), [FindingKind::DeadRoute; 4]);
}

#[test]
fn overload_costs_only_the_excess_which_is_never_sent() {
    let (backend, client) = (Backend::start(), builder().max_per_route(10).launch());
    let (url, earlier, start) = (backend.url("/after/100"), client.snapshot(), Instant::now());
    // Three times what ten connections can serve, for four timeouts.
    let requests = Vec::from_iter((0..1200).map(|number| {
        dawdle((start + ms(10) * number / 3).saturating_duration_since(Instant::now()));
        client.get(&url).timeout(ms(1000)).send()
    }));
    assert_eq!(kinds(&client, &earlier), [FindingKind::Shedding]);

    // Counts are compared with each other, so that a slow machine changes nothing.
    let results = Vec::from_iter(requests.into_iter().skip(600).map(block_on));
    let served = results.iter().filter(|result| result.is_ok()).count();
    let errors = Vec::from_iter(results.iter().filter_map(|result| result.as_ref().err()));
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::Timeout));
    let wasted = errors.iter().filter(|error| error.delivery() != Delivery::NotSent).count();
    assert!(served > 4 * wasted, "{served} were served, and {wasted} sent in vain");
}

#[test]
fn more_busy_routes_than_slots_take_turns_and_seldom_dial() {
    let backend = Backend::start();
    let client = builder().max_total(10).resolver(|_: &str| Ok(vec![ip(1)])).launch();
    let (earlier, served) = (client.snapshot(), Arc::new([(); 12].map(|()| AtomicUsize::new(0))));
    fn chain(client: Client, url: String, route: usize, served: Arc<[AtomicUsize; 12]>) {
        _ = client.clone().get(&url).send_then(move |result| {
            if result.is_ok() && served[route].fetch_add(1, SeqCst) < 100_000 {
                chain(client, url, route, served);
            }
        });
    }
    for route in (0..12).chain(0..12) {
        chain(
            client.clone(),
            backend.url_at(&format!("host{route}.test"), "/"),
            route,
            served.clone(),
        );
    }
    // In steps, so that the wait is for progress and not for a rate.
    for least in (50..=400).step_by(50) {
        eventually(|| served.iter().all(|count| count.load(SeqCst) > least));
    }
    assert_eq!(kinds(&client, &earlier), [FindingKind::TooManyRoutes]);
    let counters = client.stats().counters;
    client.shutdown(Duration::ZERO).unwrap();
    assert!(counters.dials * 20 < counters.requests, "{counters:?}");
}

#[test]
fn what_min_idle_keeps_is_not_taken_for_routes_that_have_connections() {
    let (quick, slow) = (Backend::start(), [(); 2].map(|()| Backend::start()));
    let client = builder().max_total(10).min_idle(quick.url("/"), 4).launch();
    eventually(|| client.stats().available == 4 && quick.accepts() == 4);
    // Each has a connection before either asks for more, or the later one could find none left.
    let first = slow.each_ref().map(|backend| backend.hold(&client, 1));
    eventually(|| client.stats().leased == 2);
    let rest = slow.each_ref().map(|backend| backend.hold(&client, 9));
    eventually(|| client.stats().leased == 6);
    (0..20).for_each(|_| assert!(client.get(quick.url("/")).succeed().reused));
    assert_eq!(quick.accepts(), 4);
    slow.iter().for_each(Backend::release);
    first.into_iter().chain(rest).for_each(finish);
}

#[test]
fn a_route_that_is_shut_out_gets_one_of_the_connections_that_min_idle_keeps() {
    let [quick, slow, late] = [(); 3].map(|()| Backend::start());
    let client = builder().max_total(10).min_idle(quick.url("/"), 4).launch();
    eventually(|| client.stats().available == 4 && quick.accepts() == 4);
    let first = slow.hold(&client, 10);
    slow.wait_for_requests(6);
    let second = late.hold(&client, 10);
    late.wait_for_requests(1);
    (0..20).for_each(|_| assert!(client.get(quick.url("/")).succeed().reused));
    assert_eq!((quick.accepts(), late.requests().len()), (4, 1));
    [&slow, &late].into_iter().for_each(Backend::release);
    [first, second].into_iter().for_each(finish);
}

/// Sends ten requests in turn, by a client that has `idle` dead connections. A timeout keeps an HTTP/2
/// connection until its PING has gone unanswered too, so there the next request waits for that.
/// Under HTTP/2 a connection that has timed out keeps its slot while it is probed, so on a full route
/// a dead one makes room for a dial.
fn dropped_unanswered(client: &Client) -> u64 {
    let closes = client.stats().counters.closes;
    let made_room = Protocol::either(0, closes.get(CloseReason::MadeRoom));
    closes.get(CloseReason::PresumedDead) + made_room
}

fn count_failures(send: impl Fn() -> Outcome) -> usize {
    (0..10).filter(|_| send().is_err()).count()
}

#[test]
fn idle_connections_that_die_without_a_word_cost_three_requests() {
    for (is_reset, finding) in
        [(false, FindingKind::SilentlyDropped), (true, FindingKind::FoundDead)]
    {
        let server = Server::start(move |mut peer| match (peer.index() < 50, is_reset) {
            (true, true) => peer.head().and_then(|_| peer.reset()),
            (true, false) => peer.stall(),
            (false, _) => peer.serve(|_| ok("")),
        });
        let client = client();
        success(client.warm_up(server.url("/"), 50));
        let earlier = client.snapshot();
        let post = || client.post(server.url("/")).read_timeout(ms(700)).try_fetch();
        assert_eq!(count_failures(post), 3);
        finish(Vec::from_iter((0..50).map(|_| client.post(server.url("/")).send())));
        let presumed = if is_reset { 47 } else { Protocol::either(47, 50) };
        eventually(|| dropped_unanswered(&client) == presumed);
        assert_eq!(kinds(&client, &earlier), [finding]);
    }
}

#[test]
fn idle_connections_that_die_without_a_word_cost_explicit_leases_no_more() {
    let server = Server::start(|peer| match peer.index() {
        ..20 => peer.stall(),
        _ => peer.serve(|_| ok("")),
    });
    let client = client();
    success(client.warm_up(server.url("/"), 20));
    let earlier = client.snapshot();
    let post = || {
        let lease = lease(&client, &server);
        let result = lease.request(Method::POST, server.url("/")).read_timeout(ms(700)).try_fetch();
        drop(lease);
        settled(&client);
        result
    };
    assert_eq!(count_failures(post), 3);
    eventually(|| dropped_unanswered(&client) == Protocol::either(17, 20));
    assert_eq!(kinds(&client, &earlier), [FindingKind::SilentlyDropped]);
}

#[test]
fn a_server_that_is_merely_slow_does_not_cost_the_warm_pool() {
    let (backend, client) = (Backend::start(), client());
    success(client.warm_up(backend.url("/"), 50));
    (0..5).for_each(|_| _ = client.get(backend.url("/hold")).timeout(ms(50)).fail());
    (0..5).for_each(|_| _ = client.get(backend.url("/")).succeed());
    assert!(client.stats().available >= 45, "{:?}", client.stats());
}

#[test]
fn a_server_that_was_away_is_soon_dialled_again_although_a_lease_stayed_open() {
    let port = Refusing::new();
    let (old, client) = (Backend::at(1, port.address().port()), client());
    let _lease = lease(&client, &old);
    // A connection that is still in the backlog would be reset with the listener.
    eventually(|| old.accepts() == 1);
    old.stop_listening();
    let waiting = client.get(port.url("/")).send();
    // A backoff that doubled without end would by now be five seconds long, and take longer than
    // this test's patience to get here.
    eventually(|| client.stats().counters.failed_dials >= 12);
    let _new = Backend::at(1, port.address().port());
    success(waiting);
}

#[test]
fn a_silent_host_is_reached_by_a_fresh_dial_when_it_is_back() {
    let port = Refusing::new();
    let (hole, client) = (BlackHole::at(port.address()), client());
    client.get(port.url("/")).timeout(ms(20)).fail();
    let waiting = client.get(port.url("/")).send();
    eventually(|| client.stats().counters.aborted_dials > 0);
    assert_eq!(client.stats().connecting, 2);
    let _back = Backend::at(1, port.address().port());
    drop(hole);
    success(waiting);
}

#[test]
fn a_port_that_refuses_is_probed_and_not_stormed() {
    let (port, client, start) = (Refusing::new(), client(), Instant::now());
    (0..2000).for_each(|_| assert_eq!(client.get(port.url("/")).fail().kind(), ErrorKind::Connect));
    let dials = client.stats().counters.dials as u32;
    assert!(ms(100) * dials.saturating_sub(17) <= start.elapsed(), "{dials} dials");
}

#[test]
fn at_the_descriptor_limit_an_idle_connection_makes_room() {
    if !child::is_current() {
        let [first, second] = [(); 2].map(|()| Backend::start());
        return child::rerun(&[("FIRST", &first.url("/")), ("SECOND", &second.url("/"))]);
    }
    let ([first, second], client) = (["FIRST", "SECOND"].map(|it| env::var(it).unwrap()), client());
    success(client.warm_up(first, 28));
    process::limit_descriptors(64);
    let _hoard = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
    finish(Vec::from_iter((0..20).map(|_| client.get(&second).send())));
}

#[test]
fn at_the_descriptor_limit_an_idle_connection_makes_room_for_a_lookup() {
    if !child::is_current() {
        let backend = Backend::start();
        let (by_address, by_name) = (backend.url("/"), backend.url_at("localhost", "/"));
        return child::rerun(&[("BY_ADDRESS", &by_address), ("BY_NAME", &by_name)]);
    }
    let [by_address, by_name] = ["BY_ADDRESS", "BY_NAME"].map(|it| env::var(it).unwrap());
    let client = builder_with_system_resolver().launch();
    success(client.warm_up(&by_address, 28));
    process::limit_descriptors(64);
    let _hoard = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
    finish(Vec::from_iter((0..20).map(|_| client.get(&by_name).send())));
    assert!(client.route_stats(&by_address).unwrap().available > 0);
}
