//! From a name to a connection: lookups, their cache, and a host with several addresses.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline::{ClientBuilder, ErrorKind, Phase, Resolver, ResponseExt};
use moorline_tests::{
    Backend, BlackHole, Fetch, Launch, Refusing, at_rest, block_on, builder, child, eventually, ip,
    loopback, ms, outlast, process,
};
use parking_lot::Mutex;

/// A resolver whose answer can be changed, and which records what it is asked.
#[derive(Clone, Default)]
struct Zone {
    answer: Arc<Mutex<Option<IpAddr>>>,
    questions: Arc<Mutex<Vec<String>>>,
}

impl Zone {
    fn pointing_at(host: u8) -> (Self, ClientBuilder) {
        let zone = Self::default();
        zone.point_at(Some(host));
        (zone.clone(), builder().resolver(zone))
    }

    fn point_at(&self, host: Option<u8>) {
        *self.answer.lock() = host.map(ip);
    }

    fn questions(&self) -> Vec<String> {
        self.questions.lock().clone()
    }
}

impl Resolver for Zone {
    fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        self.questions.lock().push(host.to_owned());
        self.answer.lock().map(|it| vec![it]).ok_or_else(|| io::Error::other("no such name"))
    }
}

#[test]
fn the_resolver_is_asked_for_names_in_lower_case_and_not_for_addresses_or_overrides() {
    let (backend, (zone, builder)) = (Backend::start(), Zone::pointing_at(1));
    let pinned = Backend::at(2, backend.port());
    let client = builder.resolve("Pinned.Test", [ip(2)]).launch();
    let peer_of = |host| client.get(backend.url_at(host, "/")).succeed().peer.unwrap();

    assert_eq!(["DB.Test", "127.0.0.1"].map(peer_of), [backend.address(); 2]);
    assert_eq!(peer_of("pinned.TEST"), pinned.address());
    assert_eq!(zone.questions(), ["db.test"]);
    let host = format!("pinned.test:{}", backend.port());
    assert_eq!(pinned.requests()[0].header("host"), Some(host.as_str()));
}

#[test]
fn an_answer_serves_further_dials_for_dns_cache_time() {
    for (cache_time, lookups) in [(ms(60_000), 1), (ms(20), 3), (Duration::ZERO, 3)] {
        let (backend, (zone, builder)) = (Backend::start(), Zone::pointing_at(1));
        let client = builder.dns_cache_time(cache_time).launch();
        for _ in 0..3 {
            client.get(backend.url_at("db.test", "/close")).succeed();
            outlast(ms(25));
        }
        assert_eq!(zone.questions().len(), lookups, "{cache_time:?}");
    }
}

#[test]
fn a_failed_lookup_is_not_cached() {
    let (backend, (zone, builder)) = (Backend::start(), Zone::pointing_at(1));
    let (client, url) = (builder.launch(), backend.url_at("db.test", "/"));
    zone.point_at(None);
    let error = client.get(&url).fail();
    assert_eq!((error.kind(), error.phase()), (ErrorKind::Resolve, Phase::Dns));
    assert!(error.to_string().contains("no such name"), "{error}");
    zone.point_at(Some(1));
    client.get(&url).succeed();
}

#[test]
fn a_cached_answer_is_dropped_when_none_of_its_addresses_works() {
    let (old, (zone, builder)) = (Refusing::new(), Zone::pointing_at(1));
    let new = Backend::at(2, old.address().port());
    let client = builder.dns_cache_time(ms(60_000)).launch();
    assert_eq!(client.get(new.url_at("db.test", "/")).fail().kind(), ErrorKind::Connect);
    zone.point_at(Some(2));
    assert_eq!(client.get(new.url_at("db.test", "/")).succeed().peer, Some(new.address()));
}

#[test]
fn steady_traffic_follows_a_moved_name_within_ttl_plus_cache_time() {
    // The slack is for a dial that has its address and has not finished.
    let (ttl, cache_time, slack) = (ms(300), ms(150), ms(500));
    let (old, (zone, builder)) = (Backend::start(), Zone::pointing_at(1));
    let new = Backend::at(2, old.port());
    let client = builder.connection_ttl(ttl).dns_cache_time(cache_time).launch();
    let round = || {
        let requests = [(); 3].map(|()| client.post(old.url_at("db.test", "/after/2")).send());
        requests.map(|request| block_on(request).unwrap().info().peer.unwrap())
    };
    assert_eq!(round(), [old.address(); 3]);

    zone.point_at(Some(2));
    let moved = Instant::now();
    while moved.elapsed() < ttl + cache_time + slack {
        round();
    }
    (0..20).for_each(|_| assert_eq!(round(), [new.address(); 3]));
    eventually(|| old.open() == 0);
    at_rest(&client);
}

#[test]
fn connections_spread_evenly_and_a_dead_address_is_skipped_for_a_while() {
    let first = Backend::start();
    let [second, third, dying] = [2, 3, 4].map(|host| Backend::at(host, first.port()));
    let client = builder().resolve("db.test", [1, 2, 3, 4].map(ip)).launch();
    let reconnect = |count| {
        client.close_idle(Duration::ZERO);
        block_on(client.warm_up(first.url_at("db.test", "/"), count)).unwrap();
    };
    let accepts = || [&first, &second, &third].map(|backend| backend.accepts());

    reconnect(16);
    eventually(|| accepts() == [4; 3] && dying.accepts() == 4);

    drop(dying);
    reconnect(16);
    eventually(|| accepts().iter().sum::<usize>() == 28);
    let before = accepts();

    // Only an address that answers again can show that it is not being tried.
    let revived = Backend::at(4, first.port());
    reconnect(15);
    eventually(|| accepts() == before.map(|count| count + 5));
    assert_eq!((revived.accepts(), client.stats().counters.failed_dials), (0, 0));
}

#[test]
fn a_black_hole_costs_one_dial_250_ms_and_its_attempt_is_closed() {
    child::isolated(|| {
        let hole = BlackHole::new();
        let good = Backend::at(2, hole.address().port());
        let client = builder().resolve("db.test", [ip(1), ip(2)]).launch();
        let before = process::descriptors();

        let info = client.get(good.url_at("db.test", "/")).succeed();
        assert_eq!(info.peer, Some(good.address()));
        assert!(info.timings.connect >= ms(250), "{info:?}");
        assert_eq!(process::descriptors(), before + 2, "both ends of one connection");

        let start = Instant::now();
        (0..12).for_each(|_| _ = client.get(good.url_at("db.test", "/close")).succeed());
        assert!(start.elapsed() < ms(250) * 5, "every second dial went to the hole first");
    });
}

#[test]
fn a_slow_first_address_still_wins_after_the_second_has_refused() {
    let reserved = Refusing::new();
    let port = reserved.address().port();
    let (hole, _second) = (BlackHole::at(reserved.address()), Refusing::at(loopback(2, port)));
    let client = builder().resolve("db.test", [ip(1), ip(2)]).launch();
    let request = client.get(format!("http://db.test:{port}/")).send();

    // The kernel sends the dropped SYN again after a second, and by then there is a server.
    outlast(ms(500));
    let slow = Backend::at(1, port);
    drop(hole);
    let response = block_on(request).unwrap();
    assert_eq!(response.info().peer, Some(slow.address()));
    let counters = client.stats().counters;
    assert_eq!((counters.dials, counters.failed_dials, slow.accepts()), (1, 0, 1));
}
