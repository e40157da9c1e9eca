//! SOCKS5 proxies: a scripted one, and microsocks.

use std::io::{self, Read};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::thread;

use moorline::{Client, Delivery, Error, ErrorKind, Phase, Proxy, ResponseExt, Retry, SocksError};
use moorline_tests::{
    AUTHORITY, Daemon, Fetch, Launch, MIB, Peer, Protocol, Refusing, Scratch, Server, assert_same,
    block_on, builder, builder_with_environment, child, client, echo, ip, last_request, logs,
    loopback, ms, noise, ok, scenario, secure_echo, settled, verdict,
};
use parking_lot::Mutex;

const OPENED: [u8; 10] = [5, 0, 0, 1, 127, 0, 0, 1, 0, 0];

pub(super) fn socks(scheme: &str, address: SocketAddr) -> Proxy {
    Proxy::all(&format!("{scheme}://{address}")).unwrap()
}

pub(super) fn read<const N: usize>(peer: &mut Peer) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    peer.read_exact(&mut bytes).map(|()| bytes)
}

fn read_counted(peer: &mut Peer) -> io::Result<String> {
    let [length] = read(peer)?;
    io::read_to_string(peer.take(length.into()))
}

/// Plays a proxy up to its reply. Returns `[user:password@]host:port`, with a name in quotes.
fn negotiate(peer: &mut Peer) -> io::Result<String> {
    assert_eq!(read(peer)?, [5]);
    let mut login = String::new();
    if read_counted(peer)?.contains('\x02') {
        peer.send([5, 2])?;
        assert_eq!(read(peer)?, [1]);
        login = format!("{}:{}@", read_counted(peer)?, read_counted(peer)?);
        peer.send([1, 0])?;
    } else {
        peer.send([5, 0])?;
    }
    let host = match read(peer)? {
        [5, 1, 0, 1] => IpAddr::from(read::<4>(peer)?).to_string(),
        [5, 1, 0, 3] => format!("'{}'", read_counted(peer)?),
        [5, 1, 0, 4] => format!("[{}]", IpAddr::from(read::<16>(peer)?)),
        other => panic!("{other:?} is no request to connect"),
    };
    Ok(format!("{login}{host}:{}", u16::from_be_bytes(read(peer)?)))
}

/// A proxy that plays the origin too, and answers with what it was asked for. It refuses
/// 127.0.0.2, never replies for 127.0.0.3, and takes no address in fd00::/8.
fn reporting() -> Server {
    let tls = AUTHORITY.server_named(&["other.test", "::1"]).tls();
    Server::start(move |mut peer| {
        let asked = negotiate(&mut peer)?;
        match asked.split(':').next() {
            Some("127.0.0.2") => return peer.send([5, 5]),
            Some("[fd00") => return peer.send([5, 8]),
            Some("127.0.0.3") => return peer.wait_for_close(),
            _ => peer.drip(OPENED, ms(1))?,
        }
        if asked.ends_with(":443") {
            peer.start_tls(&tls)?;
        }
        peer.serve(|_| ok(&asked))
    })
}

/// A proxy that gives each message the next of `answers`, and then hangs up.
pub(super) fn answering(answers: &[&[u8]]) -> Server {
    let answers = Vec::from_iter(answers.iter().map(|answer| answer.to_vec()));
    Server::start(move |mut peer| {
        answers.iter().try_for_each(|answer| {
            peer.read(&mut [0; 1024]).and_then(|_| peer.send(answer.as_slice()))
        })
    })
}

fn failure(proxy: &Server, client: Client) -> Error {
    let settings = socks("socks5h", proxy.address()).basic_auth("me", "hunter2").unwrap();
    let error = client.post("http://other.test/").proxy(settings).body("x").fail();
    assert_eq!((error.phase(), error.delivery()), (Phase::Tunnel, Delivery::NotSent), "{error}");
    assert_eq!(settled(&client).connecting, 0);
    error
}

#[test]
fn socks5h_leaves_the_name_to_the_proxy_and_pools_a_tunnel_for_each_origin() {
    scenario(|| {
        let proxy = reporting();
        let client = builder().proxy(socks("socks5h", proxy.address())).launch();
        for _ in 0..2 {
            for (url, asked) in [
                // The client's resolver would give an address for the first, and fail the second.
                ("http://origin.test/a?b", "'origin.test':80"),
                ("https://Other.test/a?b", "'other.test':443"),
                ("http://127.0.0.9:81/a?b", "127.0.0.9:81"),
                ("https://[::1]/a?b", "[::1]:443"),
            ] {
                let response = client.get(url).header("proxy-authorization", "mine").fetch();
                assert_eq!(response.body(), asked);
                assert_eq!(response.info().peer, Some(proxy.address()));
                let request = last_request(&proxy);
                assert_eq!(
                    (&*request.target, request.header("proxy-authorization")),
                    ("/a?b", None)
                );
            }
        }
        assert_eq!(proxy.accepts(), 4);
    });
}

#[test]
fn socks5_asks_the_clients_resolver_off_the_reactors_and_heeds_fixed_addresses() {
    let (proxy, asked) = (reporting(), Arc::new(Mutex::new(Vec::new())));
    let record = asked.clone();
    let resolver = move |host: &str| {
        record.lock().push(format!("{host} on {}", thread::current().name().unwrap()));
        Ok(vec!["::1".parse().unwrap()])
    };
    let settings = builder().resolver(resolver).resolve_to_addrs("fixed.test", [loopback(7, 81)]);
    // The proxy can reach a family that our own sockets cannot.
    let client = settings.local_address(ip(1)).proxy(socks("socks5", proxy.address())).launch();
    for _ in 0..2 {
        assert_eq!(client.get("https://other.test/").closing().fetch().body(), "[::1]:443");
    }
    assert_eq!(client.get("http://fixed.test/").fetch().body(), "127.0.0.7:81");
    assert_eq!(last_request(&proxy).header("host"), Some("fixed.test"));
    assert_eq!(*asked.lock(), ["other.test on moorline-dns"]);
}

#[test]
fn a_failed_lookup_says_whose_name_it_was() {
    let (proxy, client) = (reporting(), client());
    let error = client.get("http://unknown.test/").proxy(socks("socks5", proxy.address())).fail();
    assert_eq!(verdict(&error), (ErrorKind::Resolve, Phase::Dns, Delivery::NotSent));
    assert!(error.to_string().contains("cannot resolve the host"), "{error}");
    assert_eq!(proxy.accepts(), 0);

    let unknown = Proxy::all("socks5://unknown.test").unwrap();
    let error = client.get("http://origin.test/").proxy(unknown).fail();
    assert!(error.to_string().contains("resolve the proxy socks5://unknown.test:1080"), "{error}");
}

#[test]
fn socks5_moves_on_from_an_address_that_is_refused_or_silent() {
    scenario(|| {
        let proxy = reporting();
        let settings = builder().resolve("other.test", [2, 3, 4].map(ip)).connect_timeout(ms(2000));
        let client = settings.proxy(socks("socks5", proxy.address())).launch();
        assert_eq!(client.get("http://other.test/").fetch().body(), "127.0.0.4:80");
        assert_eq!((proxy.accepts(), client.stats().counters.dials), (3, 1));
    });
}

#[test]
fn socks5_starts_with_the_address_that_last_worked() {
    let proxy = reporting();
    let settings = builder().resolve("other.test", [2, 4].map(ip));
    let client = settings.proxy(socks("socks5", proxy.address())).launch();
    // A lease keeps its connection, so each of these dials.
    let lease = || block_on(client.lease("http://other.test/").acquire()).unwrap();
    let _leases = [lease(), lease(), lease()];
    assert_eq!((proxy.accepts(), client.stats().counters.dials), (4, 3));
}

#[test]
fn an_address_that_needs_most_of_the_timeout_is_still_reached_by_the_next_dial() {
    let proxy = Server::start(|mut peer| {
        if negotiate(&mut peer)?.starts_with('[') {
            return peer.send([5, 8]);
        }
        peer.delay(ms(2100))?;
        peer.send(OPENED)?;
        peer.serve(|_| ok(""))
    });
    let addresses = ["fd00::1".parse().unwrap(), ip(4)];
    let settings = builder().resolve("other.test", addresses).connect_timeout(ms(4000));
    let client = settings.proxy(socks("socks5", proxy.address())).launch();
    let lease = || block_on(client.lease("http://other.test/").acquire()).unwrap();
    let _leases = [lease(), lease()];
    assert_eq!(client.stats().counters.failed_dials, 0);
}

#[test]
fn the_error_is_that_of_the_address_that_came_furthest() {
    let (proxy, ipv6) = (reporting(), "fd00::1".parse().unwrap());
    for (addresses, kind, cause) in [
        ([ipv6, ip(2)], ErrorKind::Proxy, Some(SocksError::ConnectionRefused)),
        ([ipv6, ip(3)], ErrorKind::ConnectTimeout, None),
        ([ipv6, ip(4)], ErrorKind::Tls, None),
        ([ip(2), ip(4)], ErrorKind::Tls, None),
    ] {
        let settings = builder().resolve("misnamed.test", addresses).connect_timeout(ms(2000));
        let client = settings.proxy(socks("socks5", proxy.address())).launch();
        let error = client.get("https://misnamed.test/").fail();
        assert_eq!((error.kind(), error.socks_error()), (kind, cause), "{addresses:?}: {error}");
    }
}

#[test]
fn a_name_whose_addresses_were_all_refused_is_looked_up_again() {
    let (proxy, answers) = (reporting(), Mutex::new(vec![ip(4), ip(2)]));
    let settings = builder().resolver(move |_: &str| Ok(Vec::from_iter(answers.lock().pop())));
    let client = settings.proxy(socks("socks5", proxy.address())).launch();
    let error = client.get("http://other.test/").fail();
    assert_eq!(error.socks_error(), Some(SocksError::ConnectionRefused));
    assert_eq!(client.get("http://other.test:81/").fetch().body(), "127.0.0.4:81");
}

#[test]
fn a_login_arrives_as_it_was_given_and_is_part_of_the_route() {
    let (proxy, client, longest) = (reporting(), client(), "p".repeat(255));
    let in_url = |login| Proxy::all(&format!("SOCKS5H://{login}@{}/", proxy.address())).unwrap();
    for (settings, login) in [
        (in_url(r"corp\me:p@ss/w%6Frd"), r"corp\me:p@ss/word"),
        (in_url("token"), "token:"),
        (in_url("old:old").basic_auth("a:b", &longest).unwrap(), &format!("a:b:{longest}")),
    ] {
        let response = client.get("http://other.test/").proxy(settings).fetch();
        assert_eq!(response.body(), &format!("{login}@'other.test':80"));
    }
    assert!(in_url("me").basic_auth("me", &(longest + "p")).is_err());
    assert!(in_url("me").authorization("Bearer token").is_err());
}

#[test]
fn each_reply_code_has_its_error_and_only_a_passing_one_is_retried() {
    use SocksError::*;
    for (code, expected, tries) in [
        (1, GeneralFailure, 2),
        (2, NotAllowed, 1),
        (3, NetworkUnreachable, 2),
        (4, HostUnreachable, 2),
        (5, ConnectionRefused, 2),
        (6, TtlExpired, 2),
        (7, CommandNotSupported, 1),
        (8, AddressTypeNotSupported, 1),
        (0xf0, Other(0xf0), 1),
    ] {
        let proxy = answering(&[&[5, 0], &[5, code, 0, 1, 0, 0, 0, 0, 0, 0]]);
        let error = failure(&proxy, builder().retry(Retry::times(1)).launch());
        assert_eq!((error.kind(), error.socks_error()), (ErrorKind::Proxy, Some(expected)));
        assert_eq!(proxy.accepts(), tries, "{error}");
    }
}

#[test]
fn a_peer_that_is_not_socks5_is_named_whether_it_answers_hangs_up_or_waits() {
    scenario(|| {
        for (proxy, kind) in [
            (answering(&[b"HTTP/1.1 400 Bad Request\r\n\r\n"]), ErrorKind::Protocol),
            (answering(&[&[0, 91, 0, 0, 0, 0, 0, 0]]), ErrorKind::Protocol),
            (answering(&[b""]), ErrorKind::Proxy),
            (Server::start(|mut peer| peer.wait_for_close()), ErrorKind::ConnectTimeout),
        ] {
            let error = failure(&proxy, builder().connect_timeout(ms(500)).launch());
            assert_eq!(error.kind(), kind, "{error}");
            assert!(
                error.to_string().contains("not SOCKS of that version")
                    || error.to_string().contains("not be a SOCKS5"),
                "{error}"
            );
        }
    });
}

#[test]
fn the_connect_timeout_covers_the_wait_for_the_reply() {
    let proxy = Server::start(|mut peer| negotiate(&mut peer).and_then(|_| peer.wait_for_close()));
    let error = failure(&proxy, builder().connect_timeout(ms(500)).launch());
    assert_eq!(error.kind(), ErrorKind::ConnectTimeout);
    assert!(!error.to_string().contains("SOCKS5"), "{error}");
}

#[test]
fn a_socks_password_is_in_no_log_error_or_snapshot() {
    if !child::is_current() {
        return child::rerun(&[]);
    }
    logs::capture();
    let (working, refusing) = (reporting(), answering(&[&[5, 2], &[1, 1]]));
    let settings = Proxy::all(&format!("socks5h://me:hunter2@{}", working.address())).unwrap();
    let client = builder().proxy(settings.clone()).launch();
    client.get("http://other.test/").fetch();
    let error = failure(&refusing, client.clone());
    assert_eq!(error.socks_error(), Some(SocksError::LoginRefused));

    let (snapshot, lines) = (client.snapshot(), logs::lines(log::Level::Trace));
    let shown = format!("{error} {error:?} {settings:?} {client:?} {snapshot:?} {lines:?}");
    assert!(shown.contains("via proxy socks5h://127.0.0.1"), "{shown}");
    assert!(!shown.contains("hunter2") && !shown.contains("104, 117, 110"), "{shown}");
}

#[test]
fn a_variable_can_name_a_socks_proxy() {
    if !child::is_current() {
        let proxy = reporting();
        return child::rerun(&[("ALL_PROXY", &format!("socks://me:pw@{}/", proxy.address()))]);
    }
    let response = builder_with_environment().launch().get("http://other.test/").fetch();
    assert_eq!(response.body(), "me:pw@'other.test':80");
}

/// A microsocks that wants `user:pass`.
pub(super) fn microsocks() -> (Daemon, SocketAddr) {
    let mut scratch = Scratch::new();
    let address = scratch.reserve();
    let port = address.port().to_string();
    let arguments = ["-i", "127.0.0.1", "-p", &port, "-u", "user", "-P", "pass"];
    (Daemon::start(scratch, "microsocks", &arguments), address)
}

#[test]
#[ignore = "needs microsocks"]
fn microsocks_carries_both_schemes_with_either_lookup() {
    let (_daemon, address) = microsocks();
    for scheme in ["socks5", "socks5h"] {
        let proxy = socks(scheme, address).basic_auth("user", "pass").unwrap();
        for origin in [echo(), secure_echo()] {
            let _refusing = Refusing::at(loopback(2, origin.port()));
            let client =
                builder().resolve("localhost", [ip(2), ip(1)]).proxy(proxy.clone()).launch();
            for length in [0, 10, 4 * MIB] {
                let response =
                    client.put(origin.url_at("localhost", "/")).body(noise(length)).fetch();
                assert_same(response.body(), &noise(length));
                assert_eq!(response.info().peer, Some(address));
            }
            assert_eq!(origin.accepts(), 1);
        }
    }
}

#[test]
#[ignore = "needs microsocks"]
fn http2_is_negotiated_through_microsocks() {
    let (_daemon, address) = microsocks();
    let origin = Protocol::Http2.server().tls(AUTHORITY.server().tls()).replying(|_| ok(""));
    let proxy = socks("socks5h", address).basic_auth("user", "pass").unwrap();
    let client = Client::builder().tls(AUTHORITY.trust()).proxy(proxy).launch();
    assert_eq!(client.get(origin.url("/")).fetch().version(), http::Version::HTTP_2);
}

#[test]
#[ignore = "needs microsocks"]
fn the_refusals_of_microsocks_are_told_apart() {
    let ((_daemon, address), origin, client) = (microsocks(), Refusing::new(), client());
    let with = |password| socks("socks5h", address).basic_auth("user", password).unwrap();
    for (proxy, kind, cause) in [
        (socks("socks5h", address), ErrorKind::ProxyAuth, SocksError::LoginRequired),
        (with("wrong"), ErrorKind::ProxyAuth, SocksError::LoginRefused),
        (with("pass"), ErrorKind::Proxy, SocksError::ConnectionRefused),
    ] {
        let error = client.get(origin.url("/")).proxy(proxy).fail();
        assert_eq!((error.kind(), error.socks_error()), (kind, Some(cause)), "{error}");
    }
}
