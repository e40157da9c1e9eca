//! Limits, routes, order and fairness, as a server sees them.

use std::io;
use std::time::Duration;

use moorline::{CloseReason, ErrorKind};
use moorline_tests::{
    AUTHORITY, Audited, BlackHole, Fetch, Gate, Outcome, Peer, Scratch, Server, arrival, builder,
    closes, echo_target, eventually, failure, gauges, holding, holding_for_ever, http_and_https,
    in_callback, ms, ok, scenario, success, text,
};

#[test]
fn limits_and_counts_are_exact_over_all_reactors() {
    scenario(|| {
        let gate = Gate::new();
        let (first, second) = (Server::start(holding(&gate)), Server::start(holding(&gate)));
        let client = Audited::new(builder().io_threads(4).max_per_route(3).max_total(5));
        let burst = |server: &Server| [(); 10].map(|()| client.get(server.url("/held")).send());
        let requests = [burst(&first), burst(&second)];
        eventually(|| first.requests().len() + second.requests().len() >= 5);

        assert_eq!((first.accepts(), second.accepts()), (3, 2));
        assert_eq!(gauges(&client.stats()), [5, 0, 15, 0]);
        assert_eq!(gauges(&client.route_stats(first.url("/")).unwrap()), [3, 0, 7, 0]);
        assert_eq!(gauges(&client.route_stats(second.url("/")).unwrap()), [2, 0, 8, 0]);
        gate.open();
        assert!(requests.into_iter().flatten().all(|request| text(request) == "/held"));
    });
}

#[test]
fn limits_hold_while_routes_take_slots_from_each_other() {
    scenario(|| {
        let servers = [(); 4].map(|()| Server::start(echo_target));
        let client = Audited::new(builder().io_threads(3).max_per_route(2).max_total(3));
        let held = |stats: moorline::Stats| stats.leased + stats.available + stats.connecting;
        let reports = Vec::from_iter(servers.iter().cycle().take(400).map(|server| {
            let (inner, url) = (client.clone(), server.url("/"));
            let look = move |outcome: Outcome| {
                outcome.map(|_| (held(inner.stats()), held(inner.route_stats(url).unwrap())))
            };
            in_callback(client.get(server.url("/")), look).1
        }));
        for (in_total, on_route) in reports.iter().map(|report| report.get().unwrap()) {
            assert!(in_total <= 3 && on_route <= 2, "{in_total} in total, {on_route} on the route");
        }
    });
}

#[test]
fn a_route_is_scheme_lower_cased_host_effective_port_and_tls_identity() {
    scenario(|| {
        // Over a Unix socket every host and port leads to the one server.
        let scratch = Scratch::new();
        let (path, config) =
            (scratch.path().join("socket"), AUTHORITY.server_named(&["a.test"]).tls());
        let _server = Server::builder().unix(&path).start(move |mut peer| {
            if peer.index() >= 3 {
                peer.start_tls(&config)?;
            }
            let index = peer.index().to_string();
            peer.serve(|_| ok(&index))
        });
        let client = Audited::new(builder().unix_socket(&path));
        for (request, connection) in [
            (client.get("http://a.test/"), "0"),
            (client.get("http://A.Test:80/other?query"), "0"),
            (client.get("http://b.test/"), "1"),
            (client.get("http://a.test:443/"), "2"),
            (client.get("https://a.test/"), "3"),
            (client.get("https://a.test:443/"), "3"),
            (client.get("https://a.test/").tls(AUTHORITY.trust()), "4"),
        ] {
            assert_eq!(text(request.send()), connection);
        }
    });
}

#[test]
fn routes_without_a_connection_do_not_pile_up() {
    scenario(|| {
        let server = Server::replying(|_| ok("").closing());
        let client = Audited::new(builder().resolver(|_: &str| Ok(vec![[127, 0, 0, 1].into()])));
        for number in 0..200 {
            client.get(server.url_at(&format!("host{number}.test"), "/")).fetch();
        }
        assert_eq!(client.snapshot().routes.len(), 64, "only the history of recent routes is kept");
    });
}

#[test]
fn waiters_are_served_first_in_first_out() {
    scenario(|| {
        let (server, client) =
            (Server::start(echo_target), Audited::new(builder().max_per_route(1)));
        let targets = Vec::from_iter((0..100).map(|number| format!("/{number}")));
        let requests =
            Vec::from_iter(targets.iter().map(|target| client.get(server.url(target)).send()));
        assert_eq!(Vec::from_iter(requests.into_iter().map(text)), targets);
        assert_eq!(server.targets(), targets);
    });
}

#[test]
fn at_max_total_the_oldest_idle_connection_of_another_route_makes_room() {
    scenario(|| {
        let servers = [(); 3].map(|()| Server::start(echo_target));
        let client = Audited::new(builder().max_total(2));
        for server in &servers {
            client.get(server.url("/")).fetch();
        }
        assert_eq!(client.stats().counters.closes.get(CloseReason::MadeRoom), 1);
        eventually(|| servers.each_ref().map(Server::open) == [0, 1, 1]);
    });
}

#[test]
fn a_release_yields_its_slot_to_a_route_that_has_no_connection() {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) = (
            Server::start(holding(&gate)),
            Audited::new(builder().max_total(1).resolve("other.test", [[127, 0, 0, 1]])),
        );
        let busy =
            ["/held", "/busy/1", "/busy/2"].map(|target| client.get(server.url(target)).send());
        let blocked = client.get(server.url_at("other.test", "/blocked")).send();
        arrival(&server, "/held");
        gate.open();

        busy.into_iter().chain([blocked]).for_each(|request| _ = success(request));
        assert_eq!(server.targets(), ["/held", "/blocked", "/busy/1", "/busy/2"]);
    });
}

#[test]
fn a_release_yields_its_slot_to_a_route_that_has_waited_long_and_holds_fewer() {
    scenario(|| {
        let gate = Gate::new();
        let held = gate.clone();
        // It never answers its backlog, so only the first releases can yield a slot.
        let rich = Server::start(move |mut peer| {
            peer.request()?;
            peer.wait_for(&held)?;
            peer.ok("")?;
            peer.wait_for_close()
        });
        let (poor, client) = (holding_for_ever(), Audited::new(builder().max_total(4)));
        let get = |server: &Server, target| client.get(server.url(target)).send();
        let _holder = get(&poor, "/held");
        let first = [(); 3].map(|()| get(&rich, "/held"));
        eventually(|| client.stats().leased == 4);
        let backlog = Vec::from_iter((0..20).map(|_| get(&rich, "/backlog")));
        let (inner, url) = (client.clone(), rich.url("/"));
        let look = move |outcome: Outcome| outcome.map(|_| inner.route_stats(url).unwrap().pending);
        let (_, starved) = in_callback(client.get(poor.url("/starved")), look);

        eventually(|| client.route_stats(poor.url("/")).unwrap().oldest_waiter >= Some(ms(200)));
        gate.open();
        assert!(starved.get().unwrap() > 0, "it had to wait for the other route's whole queue");
        drop((first, backlog));
    });
}

#[test]
fn a_dead_route_cannot_lock_others_out_of_the_queue() {
    scenario(|| {
        let (hole, server) = (BlackHole::new(), Server::start(echo_target));
        let client = Audited::new(builder().max_per_route(2).max_pending(10));
        let mut stuck = Vec::from_iter((0..10).map(|_| client.get(hole.url("/")).send()));
        assert_eq!(client.get(hole.url("/")).fail().kind(), ErrorKind::QueueFull);

        assert_eq!(text(client.get(server.url("/other")).send()), "/other");
        assert_eq!(failure(stuck.pop().unwrap()).kind(), ErrorKind::QueueFull);
        assert_eq!(client.stats().pending, 9);
    });
}

mod http1 {
    use super::*;

    #[test]
    fn an_idle_connection_is_evicted_by_a_fin_a_reset_or_stray_bytes() {
        type Ending = fn(Peer) -> io::Result<()>;
        let endings: [(Ending, _); 4] = [
            (Peer::close, CloseReason::ClosedByPeer),
            (Peer::reset, CloseReason::ClosedByPeer),
            (|mut peer| peer.half_close().and_then(|()| peer.stall()), CloseReason::ClosedByPeer),
            (|mut peer| peer.ok("stray").and_then(|()| peer.stall()), CloseReason::StrayBytes),
        ];
        scenario(|| {
            for (end, reason) in endings {
                for server in http_and_https() {
                    let idle = Gate::new();
                    let is_idle = idle.clone();
                    let server = server.start(move |mut peer| {
                        peer.request().and_then(|_| peer.ok(""))?;
                        peer.wait_for(&is_idle).and_then(|()| end(peer))
                    });
                    let client = Audited::new(builder().idle_timeout(Duration::MAX));
                    client.get(server.url("/")).fetch();
                    assert_eq!(client.stats().available, 1);

                    idle.open();
                    eventually(|| client.stats().available == 0);
                    assert_eq!(closes(&client), [(reason, 1)]);
                }
            }
        });
    }
}
