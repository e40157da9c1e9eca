//! Lookups and dials: how many start, who waits for them, and whom their failure fails.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline::{Delivery, Error, ErrorKind, Phase, ResponseExt};
use moorline_tests::{
    AUTHORITY, Audited, BlackHole, Fetch, Gate, Launch, PATIENCE, ROOMY, Refusing, SHORT, Server,
    arrival, assert_no_busy_loop, audited, block_on, builder, builder_with_system_resolver, cause,
    echo_target, eventually, failure, holding, holding_handshakes, https_url, loopback, ms,
    process, scenario, success, text, thread_name, verdict,
};
use parking_lot::Mutex;

#[test]
fn localhost_is_found_by_the_systems_resolver() {
    scenario(|| {
        let (server, client) =
            (Server::start(echo_target), Audited::new(builder_with_system_resolver()));
        let answer = client.get(server.url_at("localhost", "/")).fetch();
        assert_eq!(answer.info().peer, Some(server.address()));
    });
}

#[test]
fn every_address_is_tried() {
    scenario(|| {
        let server = Server::builder().at(loopback(3, 0)).start(echo_target);
        let _refusing = [4, 5].map(|host| Refusing::at(loopback(host, server.port())));
        for hosts in [[4, 5, 3], [4, 3, 5], [3, 4, 5]] {
            let addresses = hosts.map(|host| loopback(host, 0).ip());
            let client = Audited::new(builder().resolver(move |_: &str| Ok(addresses.to_vec())));
            let answer = client.get(server.url_at("many.test", "/")).fetch();
            assert_eq!(answer.info().peer, Some(server.address()));
        }
    });
}

#[test]
fn a_blocked_lookup_runs_once_and_holds_up_no_deadline_other_host_or_drop() {
    scenario(|| {
        let (unblock, lookups) = (Gate::new(), Arc::new(Mutex::new(Vec::new())));
        let resolver = {
            let (unblock, lookups) = (unblock.clone(), lookups.clone());
            move |host: &str| {
                lookups.lock().push(format!("{host} on {}", thread_name()));
                if host == "a.test" {
                    unblock.opens_within(2 * PATIENCE);
                }
                Ok(vec![IpAddr::from([127, 0, 0, 1])])
            }
        };
        let (server, client) = (Server::start(echo_target), builder().resolver(resolver).launch());
        let blocked =
            [(); 100].map(|()| client.get(server.url_at("a.test", "/")).timeout(SHORT).send());
        eventually(|| !lookups.lock().is_empty());

        assert_eq!(text(client.get(server.url_at("b.test", "/b")).send()), "/b");
        assert!(blocked.map(failure).iter().all(|error| error.kind() == ErrorKind::Timeout));
        assert_eq!(*lookups.lock(), ["a.test on moorline-dns", "b.test on moorline-dns"]);
        assert_eq!((client.stats().leased, client.stats().pending), (0, 0));

        drop(client);
        eventually(|| {
            Vec::from_iter(process::threads("moorline-").into_iter().map(|it| it.name))
                == ["moorline-dns"]
        });
        unblock.open();
    });
}

#[test]
fn a_server_that_closes_at_once_causes_one_error_and_no_redial() {
    scenario(|| {
        for scheme in ["http", "https"] {
            let (server, client) = (Server::start(|peer| peer.close()), audited());
            let error = client.get(format!("{scheme}://{}/", server.address())).fail();
            assert!(
                matches!(error.kind(), ErrorKind::ConnectionClosed | ErrorKind::Tls),
                "{error:?}"
            );
            assert_no_busy_loop();
            assert_eq!((server.accepts(), client.stats().counters.dials), (1, 1));
        }
    });
}

#[test]
fn a_dial_starts_only_while_waiters_outnumber_dials_and_outlives_its_request() {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) = (holding_handshakes(&gate), audited());
        let get = || client.get(https_url(&server, "/")).send();
        drop([get(), get(), get()]);
        drop([get(), get()]);
        assert_eq!((client.stats().connecting, client.stats().pending), (3, 0));

        gate.open();
        eventually(|| client.stats().available == 3);
        assert!(success(get()).info().reused);
        assert_eq!((server.accepts(), server.requests().len()), (3, 1));
    });
}

#[test]
fn a_waiter_takes_a_released_connection_if_that_comes_before_its_dial() {
    scenario(|| {
        let (gate, config) = (Gate::new(), AUTHORITY.server().tls());
        let serve = holding(&gate);
        let server = Server::start(move |mut peer| match peer.index() {
            0 => peer.start_tls(&config).and_then(|()| serve(peer)),
            _ => peer.stall(),
        });
        let client = audited();
        let holder = client.get(https_url(&server, "/held")).send();
        arrival(&server, "/held");
        let waiter = client.get(https_url(&server, "/waiter")).send();
        eventually(|| server.accepts() == 2);

        gate.open();
        assert_eq!([holder, waiter].map(text), ["/held", "/waiter"]);
        assert_eq!(client.stats().connecting, 1);
    });
}

#[test]
fn deadlines_shorter_than_the_handshake_do_not_keep_the_pool_cold() {
    scenario(|| {
        let config = AUTHORITY.server().tls();
        let server = Server::start(move |mut peer| {
            peer.delay(ms(100))?;
            peer.start_tls(&config)?;
            echo_target(peer)
        });
        let client = audited();
        let get = || client.get(https_url(&server, "/")).timeout(ms(20));

        let error = get().fail();
        eventually(|| get().try_fetch().is_ok());
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::Timeout, Delivery::NotSent));
        assert_eq!(client.stats().counters.failed_dials, 0);
    });
}

#[test]
fn expiring_waiters_at_a_black_hole_add_only_probes_and_no_memory() {
    scenario(|| {
        let hole = BlackHole::new();
        let client = Audited::new(
            builder().max_per_route(4).connect_timeout(Duration::MAX).lease_timeout(Duration::MAX),
        );
        let (url, start) = (&hole.url("/"), Instant::now());
        let _patient = client.get(url).send();
        let expire = |thousands| {
            for _ in 0..thousands {
                let batch =
                    Vec::from_iter((0..1000).map(|_| client.get(url).timeout(ms(1)).send()));
                assert!(
                    batch.into_iter().all(|request| failure(request).kind() == ErrorKind::Timeout)
                );
            }
            process::resident_memory()
        };

        let (warm, at_the_end) = (expire(20), expire(80));
        // That is 50 bytes for each request since.
        assert!(at_the_end < warm + 4_000_000, "memory grew from {warm} to {at_the_end} bytes");
        let stats = client.stats();
        let probes = stats.counters.aborted_dials;
        assert_eq!((stats.pending, stats.connecting, stats.counters.dials), (1, 4, 4 + probes));
        assert!(ms(350 * probes) <= start.elapsed(), "{probes} probes");
    });
}

#[test]
fn a_waiter_that_a_dial_covers_reports_that_dials_error_and_not_a_lease_timeout() {
    scenario(|| {
        let hole = BlackHole::new();
        let client =
            Audited::new(builder().max_per_route(1).lease_timeout(ms(10)).connect_timeout(ROOMY));
        let requests = [(); 2].map(|()| client.get(hole.url("/")).send());
        assert_eq!(
            requests.map(|it| failure(it).kind()),
            [ErrorKind::ConnectTimeout, ErrorKind::LeaseTimeout]
        );
    });
}

#[test]
fn a_failed_dial_fails_the_oldest_waiter_and_the_last_one_fails_them_all() {
    scenario(|| {
        let gates = [Gate::new(), Gate::new()];
        let server = Server::start({
            let gates = gates.clone();
            move |mut peer| peer.wait_for(&gates[peer.index()])
        });
        let client = Audited::new(builder().max_per_route(2));
        let [oldest, others @ ..] = [(); 6].map(|()| client.get(https_url(&server, "/")).send());
        eventually(|| server.accepts() == 2);

        gates[1].open();
        assert_eq!(verdict(&failure(oldest)), (ErrorKind::Tls, Phase::Tls, Delivery::NotSent));
        assert_eq!(client.stats().pending, 5);
        gates[0].open();
        assert_eq!(others.map(|request| failure(request).kind()), [ErrorKind::Tls; 5]);
        assert_eq!(server.accepts(), 2);
    });
}

#[test]
fn with_a_connection_open_failed_dials_fail_nobody_back_off_and_explain_lease_timeouts() {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) = (Server::start(holding(&gate)), audited());
        let holder = client.get(server.url("/held")).send();
        arrival(&server, "/held");
        server.stop_listening();

        let start = Instant::now();
        let patient = client.get(server.url("/patient")).send();
        let error = client.get(server.url("/")).lease_timeout(ROOMY).fail();
        assert_eq!(error.kind(), ErrorKind::LeaseTimeout);
        assert_eq!(cause::<Error>(&error).unwrap().kind(), ErrorKind::Connect);
        let failed_dials = client.stats().counters.failed_dials as u32;
        assert!(
            failed_dials < 3 || start.elapsed() / failed_dials > ms(25),
            "{failed_dials} dials"
        );

        gate.open();
        assert_eq!([holder, patient].map(text), ["/held", "/patient"]);
    });
}

#[test]
fn a_server_that_comes_back_is_reached_by_the_next_request() {
    scenario(|| {
        let (port, client) = (Refusing::new(), audited());
        for _ in 0..8 {
            assert_eq!(client.get(port.url("/")).fail().kind(), ErrorKind::Connect);
        }
        let server = Server::builder().at(port.address()).start(echo_target);
        assert!(block_on(client.get(server.url("/")).send()).is_ok());
    });
}
