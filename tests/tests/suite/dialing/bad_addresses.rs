//! A host with several addresses, some of which fail or stall at some stage of a dial.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use moorline::{ClientBuilder, ErrorKind, Phase, Proxy, ResponseExt};
use moorline_tests::{
    AUTHORITY, Audited, Authority, BlackHole, Fetch, Peer, ROOMY, Refusing, Server, builder, cause,
    echo_target, eventually, failure, loopback, ms, response, scenario, success,
};
use rustls::ServerConfig;

type Script = fn(Peer) -> io::Result<()>;

/// Servers on one port of 127.0.0.1, 127.0.0.2 and so on.
fn servers<const N: usize>(scripts: [Script; N]) -> [Server; N] {
    let (port, mut host) = (Refusing::new(), 0);
    scripts.map(|script| {
        host += 1;
        Server::builder().at(loopback(host, port.address().port())).start(script)
    })
}

/// A client that finds `many.test` at the first `count` loopback addresses.
fn finding(count: u8) -> ClientBuilder {
    builder().resolve("many.test", (1..=count).map(|host| loopback(host, 0).ip()))
}

fn through(proxies: &[Server]) -> Audited {
    let proxy = Proxy::all(&format!("http://many.test:{}", proxies[0].port())).unwrap();
    Audited::new(finding(proxies.len() as u8).proxy(proxy))
}

fn url(server: &Server) -> String {
    format!("https://many.test:{}/", server.port())
}

fn serve_tls(mut peer: Peer, config: Arc<ServerConfig>) -> io::Result<()> {
    peer.start_tls(&config)?;
    echo_target(peer)
}

fn good(peer: Peer) -> io::Result<()> {
    serve_tls(peer, AUTHORITY.server_named(&["many.test"]).tls())
}

fn misnamed(peer: Peer) -> io::Result<()> {
    serve_tls(peer, AUTHORITY.misnamed().tls())
}

fn silent(mut peer: Peer) -> io::Result<()> {
    peer.wait_for_close()
}

/// Plays the origin too. A host such as `s403.test` gets that status.
fn proxy(mut peer: Peer) -> io::Result<()> {
    let target = peer.request()?.target;
    if let Ok(status) = target[1..4].parse() {
        return peer.send(response(status, &[], ""));
    }
    peer.send("HTTP/1.1 200 OK\r\n\r\n")?;
    good(peer)
}

#[test]
fn no_request_fails_while_one_address_finishes_the_handshake() {
    let faults: [Script; 6] = [
        Peer::close,
        Peer::reset,
        silent,
        misnamed,
        |peer| serve_tls(peer, Authority::new().server_named(&["many.test"]).tls()),
        // The alert `internal_error`.
        |mut peer| peer.send([21, 3, 3, 0, 2, 2, 80]).and_then(|()| peer.wait_for_close()),
    ];
    scenario(|| {
        for fault in faults {
            let [bad, good] = servers([fault, good]);
            let (cold, warmed) = (Audited::new(finding(2)), Audited::new(finding(2)));
            for request in [(); 50].map(|()| cold.post(url(&good)).send()) {
                assert_eq!(success(request).info().peer, Some(good.address()));
            }
            success(warmed.warm_up(url(&good), 8));
            eventually(|| cold.stats().connecting == 0 && bad.accepts() > 0 && bad.open() == 0);
            assert_eq!([cold, warmed].map(|it| it.stats().counters.failed_dials), [0, 0]);
        }
    });
}

#[test]
fn an_address_that_was_overtaken_in_the_handshake_is_tried_last() {
    scenario(|| {
        let ([stalling, good], client) = (servers([silent, good]), Audited::new(finding(2)));
        for _ in 0..4 {
            client.get(url(&good)).closing().fetch();
        }
        assert_eq!((stalling.accepts(), client.stats().counters.dials), (1, 4));
    });
}

#[test]
fn a_host_that_is_slow_at_every_address_soon_gets_one_handshake_for_each_dial() {
    scenario(|| {
        let slow: Script = |mut peer| peer.delay(ms(900)).and_then(|()| good(peer));
        let (servers, client) = (servers([slow; 6]), Audited::new(finding(6)));
        let accepts = || servers.iter().map(Server::accepts).sum::<usize>();
        success(client.warm_up(url(&servers[0]), 1));
        let at_first = accepts();
        assert!(at_first < 6, "{at_first} handshakes");

        success(client.warm_up(url(&servers[0]), 4));
        assert_eq!(accepts(), at_first + 3);
        eventually(|| servers.iter().map(Server::open).sum::<usize>() == 4);
    });
}

#[test]
fn when_every_address_fails_the_error_is_the_one_that_tells_most() {
    scenario(|| {
        let servers = servers([Peer::reset, silent, misnamed, Peer::close]);
        let client = Audited::new(finding(5).connect_timeout(2 * ROOMY));
        let error = client.get(url(&servers[0])).fail();
        assert_eq!((error.kind(), error.phase()), (ErrorKind::Tls, Phase::Tls));
        assert!(matches!(cause(&error), Some(rustls::Error::InvalidCertificate(_))), "{error}");
        assert_eq!(error.info().peer, Some(servers[2].address()));
        assert_eq!(client.stats().counters.failed_dials, 1);
    });
}

#[test]
fn a_short_connect_timeout_leaves_time_for_every_address() {
    scenario(|| {
        for (holes, timeout) in [(1, ms(240)), (7, ROOMY)] {
            let good = Server::builder().at(loopback(holes + 1, 0)).start(echo_target);
            let _holes =
                Vec::from_iter((1..=holes).map(|n| BlackHole::at(loopback(n, good.port()))));
            let client = Audited::new(finding(holes + 1).connect_timeout(timeout));
            client.get(good.url_at("many.test", "/")).fetch();
        }
    });
}

#[test]
fn a_shutdown_closes_every_socket_of_a_dial() {
    scenario(|| {
        let (servers, client) = (servers([silent; 2]), Audited::new(finding(2)));
        let request = client.get(url(&servers[0])).send();
        eventually(|| servers.iter().all(|server| server.open() == 1));
        client.shutdown(Duration::ZERO).unwrap();
        assert_eq!(failure(request).kind(), ErrorKind::Shutdown);
        eventually(|| servers.iter().all(|server| server.open() == 0));
    });
}

#[test]
fn no_request_fails_while_one_address_of_the_proxy_opens_tunnels() {
    let faults: [Script; 4] = [
        Peer::close,
        silent,
        |mut peer| peer.request().and_then(|_| peer.send("HTTP/1.1 200 OK\r\n\r\n")),
        |mut peer| peer.request().and_then(|_| peer.send(response(503, &[], ""))),
    ];
    scenario(|| {
        for fault in faults {
            let proxies = servers([fault, proxy]);
            success(through(&proxies).warm_up("https://many.test/", 8));
            assert!(proxies[0].accepts() > 0);
        }
    });
}

#[test]
fn a_proxys_address_is_not_blamed_for_its_answer_or_for_the_origin() {
    scenario(|| {
        for (host, kind, asked) in [
            ("s403.test", ErrorKind::Proxy, 1),
            ("s407.test", ErrorKind::ProxyAuth, 1),
            ("s502.test", ErrorKind::Proxy, 1),
            ("misnamed.test", ErrorKind::Tls, 2),
        ] {
            let proxies = servers([proxy; 2]);
            let client = through(&proxies);
            assert_eq!(client.get(format!("https://{host}/")).fail().kind(), kind);
            assert_eq!(proxies[0].accepts() + proxies[1].accepts(), asked, "{host}");

            let next = || client.get("https://many.test/").closing().send();
            let peers = [(); 2].map(|()| success(next()).info().peer.unwrap());
            assert_eq!(peers, [proxies[1].address(), proxies[0].address()], "{host}");
        }
    });
}

#[test]
fn an_address_that_accepts_and_fails_the_handshake_is_skipped_for_a_while() {
    scenario(|| {
        let authority = Authority::new();
        let identity = authority.server_named(&["service.test"]).tls();
        let good = Server::builder().at(loopback(2, 0)).tls(identity).start(echo_target);
        let bad = Server::builder().at(loopback(1, good.port())).start(|peer| {
            peer.socket().peek(&mut [std::mem::MaybeUninit::uninit()])?;
            peer.reset()
        });
        let addresses = [[127, 0, 0, 1], [127, 0, 0, 2]];
        let client =
            Audited::new(builder().tls(authority.trust()).resolve("service.test", addresses));
        let url = format!("https://service.test:{}/", good.port());
        let works = |_| client.get(&url).closing().send().wait().is_ok();
        assert_eq!([(); 5].map(works), [true; 5]);
        assert_eq!(bad.accepts(), 1);
    });
}
