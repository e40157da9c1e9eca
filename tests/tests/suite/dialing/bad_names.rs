//! A resolver that hangs or fails, and how often it is asked.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use moorline::{ErrorKind, Resolver, ResponseExt};
use moorline_tests::{
    Audited, BlackHole, Fetch, Gate, PATIENCE, ROOMY, Refusing, Server, block_on, builder, dawdle,
    echo_target, eventually, failure, loopback, ms, process, scenario, success,
};
use parking_lot::Mutex;

/// Names that start with `hang` do so until `recovery`. Others get the current answer.
#[derive(Clone, Default)]
struct Zone {
    state: Arc<Mutex<State>>,
    recovery: Gate,
}

#[derive(Default)]
struct State {
    /// The last byte of the address.
    answer: Option<u8>,
    hangs: bool,
    questions: usize,
}

impl Zone {
    fn pointing_at(answer: Option<u8>) -> Self {
        let zone = Self::default();
        zone.state.lock().answer = answer;
        zone
    }

    fn client(&self, cache_time: Duration) -> Audited {
        Audited::new(builder().resolver(self.clone()).dns_cache_time(cache_time).max_total(2000))
    }

    fn questions(&self) -> usize {
        self.state.lock().questions
    }
}

impl Resolver for Zone {
    fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        self.state.lock().questions += 1;
        if host.starts_with("hang") {
            self.recovery.opens_within(2 * PATIENCE);
            return Err(io::ErrorKind::TimedOut.into());
        }
        if self.state.lock().hangs {
            self.recovery.opens_within(2 * PATIENCE);
        }
        let answer = self.state.lock().answer.ok_or_else(|| io::Error::other("no such name"))?;
        Ok(vec![loopback(answer, 0).ip()])
    }
}

/// Has a new connection made, and returns the last byte of its address.
fn dial(client: &Audited, host: &str, port: u16) -> Result<u8, ErrorKind> {
    let request = client.get(format!("http://{host}:{port}/")).closing();
    match block_on(request.send()).map_err(|error| error.kind())?.info().peer.unwrap().ip() {
        IpAddr::V4(address) => Ok(address.octets()[3]),
        IpAddr::V6(address) => panic!("nothing points at {address}"),
    }
}

#[test]
fn old_and_new_names_work_on_bounded_threads_while_a_thousand_hang() {
    scenario(|| {
        let (zone, old) = (Zone::pointing_at(Some(1)), Server::start(echo_target));
        let _new = Server::builder().at(loopback(2, old.port())).start(echo_target);
        let client = zone.client(Duration::ZERO);
        assert_eq!(dial(&client, "old.test", old.port()), Ok(1));

        let hung =
            Vec::from_iter((0..1000).map(|n| client.get(format!("http://hang{n}.test/")).send()));
        zone.state.lock().answer = Some(2);
        for host in ["old.test", "new.test", "old.test", "newer.test"] {
            assert_eq!(dial(&client, host, old.port()), Ok(2), "{host}");
        }
        assert!(process::threads("moorline-dns").len() <= 256);

        zone.recovery.open();
        hung.into_iter().for_each(|it| assert_eq!(failure(it).kind(), ErrorKind::Resolve));
        eventually(|| process::threads("moorline-dns").len() <= 4);
    });
}

#[test]
fn a_name_whose_refresh_hangs_keeps_its_addresses_until_the_answer_comes() {
    scenario(|| {
        let (zone, old) = (Zone::pointing_at(Some(1)), Server::start(echo_target));
        let _new = Server::builder().at(loopback(2, old.port())).start(echo_target);
        let client = zone.client(Duration::from_nanos(1));
        assert_eq!(dial(&client, "db.test", old.port()), Ok(1));

        *zone.state.lock() = State { answer: Some(2), hangs: true, questions: 0 };
        (0..5).for_each(|_| assert_eq!(dial(&client, "db.test", old.port()), Ok(1)));
        eventually(|| zone.questions() == 1);
        zone.recovery.open();
        eventually(|| dial(&client, "db.test", old.port()) == Ok(2));
    });
}

#[test]
fn a_dial_whose_old_address_is_dead_follows_a_late_answer() {
    scenario(|| {
        for is_silent in [false, true] {
            let (zone, old) = (Zone::pointing_at(Some(1)), Server::start(echo_target));
            let (address, client) = (old.address(), zone.client(Duration::from_nanos(1)));
            let _new = Server::builder().at(loopback(2, address.port())).start(echo_target);
            assert_eq!(dial(&client, "db.test", address.port()), Ok(1));
            drop(old);
            let _old = (Refusing::at(address), is_silent.then(|| BlackHole::at(address)));

            *zone.state.lock() = State { answer: Some(2), hangs: true, questions: 0 };
            thread::scope(|scope| {
                scope.spawn(|| {
                    dawdle(ms(400));
                    zone.recovery.open();
                });
                assert_eq!(dial(&client, "db.test", address.port()), Ok(2));
            });
        }
    });
}

#[test]
fn with_no_cache_time_an_old_answer_is_never_used() {
    scenario(|| {
        let (zone, server) = (Zone::pointing_at(Some(1)), Server::start(echo_target));
        let (client, url) = (zone.client(Duration::ZERO), server.url_at("db.test", "/"));
        assert_eq!(dial(&client, "db.test", server.port()), Ok(1));
        zone.state.lock().hangs = true;
        assert_eq!(client.get(url).timeout(ROOMY).fail().kind(), ErrorKind::Timeout);
        zone.recovery.open();
    });
}

#[test]
fn a_name_that_is_of_no_use_costs_few_lookups_and_is_still_followed() {
    scenario(|| {
        for (answer, kind) in [(Some(1), ErrorKind::Connect), (None, ErrorKind::Resolve)] {
            let (zone, refusing) = (Zone::pointing_at(answer), Refusing::new());
            let (client, port) = (zone.client(10 * PATIENCE), refusing.address().port());
            let start = Instant::now();
            (0..2000).for_each(|_| assert_eq!(dial(&client, "db.test", port), Err(kind)));
            let most = 6 + start.elapsed().as_secs() as usize;
            assert!(zone.questions() <= most, "{} lookups", zone.questions());

            let _new = Server::builder().at(loopback(2, port)).start(echo_target);
            zone.state.lock().answer = Some(2);
            eventually(|| dial(&client, "db.test", port) == Ok(2));
        }
    });
}

#[test]
fn the_cache_serves_10_000_names() {
    scenario(|| {
        let zone = Zone::pointing_at(Some(1));
        let (server, client) = (Server::start(|_| Ok(())), zone.client(10 * PATIENCE));
        for hundred in (0..100).chain([0]) {
            let url = |number| server.url_at(&format!("h{hundred}-{number}.test"), "/");
            let warm_ups = Vec::from_iter((0..100).map(|number| client.warm_up(url(number), 1)));
            warm_ups.into_iter().for_each(success);
        }
        assert_eq!(zone.questions(), 10_000);
    });
}
