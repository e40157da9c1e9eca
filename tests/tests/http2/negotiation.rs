//! How the version is chosen, and what the errors say when the two sides differ.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::Duration;

use http::{Method, Version};
use moorline::tls::TlsConfig;
use moorline::{ClientBuilder, Delivery, Error, ErrorKind, Proxy, ResponseExt};
use moorline_tests::{
    AUTHORITY, Audited, Fetch, Gate, Protocol, Server, failure, ok, success, trusting,
};
use rustls::ServerConnection;
use rustls::version::{TLS12, TLS13};

use crate::mock::frame::*;
use crate::mock::{Origin, Script, Session, Stream};
use crate::rig::{Rig, knowing, negotiating};

/// The version in which a POST is answered.
fn version_of(client: ClientBuilder, demand: Option<Version>, url: &str) -> Result<Version, Error> {
    let client = Audited::new(client);
    let request = demand.into_iter().fold(client.post(url), |it, version| it.version(version));
    request.body("order").try_fetch().map(|response| response.version())
}

fn own_rustls(names: &[&str]) -> ClientBuilder {
    let provider = AUTHORITY.server().tls().crypto_provider().clone();
    let builder = rustls::ClientConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let mut config = builder.with_root_certificates(AUTHORITY.roots()).with_no_client_auth();
    config.alpn_protocols = names.iter().map(|name| name.as_bytes().to_vec()).collect();
    negotiating().tls(TlsConfig::from_rustls(config))
}

fn offering(names: &[&str]) -> Origin {
    Origin::start(Script::offering(names, AUTHORITY.server().tls()))
}

#[test]
fn alpn_chooses_http2_unless_a_setting_or_the_server_rules_it_out() {
    let (one, two) = (Version::HTTP_11, Version::HTTP_2);
    let both: &[&str] = &["h2", "http/1.1"];
    let cases = [
        (negotiating(), None, both, two),
        (negotiating(), None, &["http/1.1"], one),
        (negotiating(), Some(one), both, one),
        (negotiating(), Some(two), &["http/1.1", "h2"], two),
        (negotiating().http1_only(), None, both, one),
        (negotiating().http1_only(), Some(two), both, two),
        (knowing(), None, &["http/1.1", "h2"], two),
        (knowing(), Some(one), both, one),
        (own_rustls(both), None, both, two),
        (own_rustls(both).http1_only(), None, both, one),
        (own_rustls(&["h2"]).http1_only(), None, both, one),
        (own_rustls(&["http/1.1"]), None, both, one),
        (own_rustls(&[]).http2_prior_knowledge(), None, both, two),
    ];
    for (index, (client, demand, names, expected)) in cases.into_iter().enumerate() {
        let origin = offering(names);
        assert_eq!(version_of(client, demand, &origin.url("/auto")).unwrap(), expected, "{index}");
    }
}

#[test]
fn without_alpn_the_version_is_http1_unless_told() {
    let plain = Protocol::Http1.server().replying(|_| ok(""));
    let secure = Protocol::Http1.server().tls(AUTHORITY.server().tls()).replying(|_| ok(""));
    for url in [plain.url("/"), secure.url("/")] {
        assert_eq!(version_of(negotiating(), None, &url).unwrap(), Version::HTTP_11);
    }
    let origin = Origin::start(Script::default());
    let version = version_of(negotiating(), Some(Version::HTTP_2), &origin.url("/auto"));
    assert_eq!(version.unwrap(), Version::HTTP_2);
}

#[test]
fn a_demanded_version_has_connections_of_its_own() {
    let rig = Rig::scripted(Script::secure());
    let link = rig.warm();
    let response = rig.client.get(rig.origin.url("/auto")).version(Version::HTTP_11).fetch();
    assert_eq!(response.version(), Version::HTTP_11);
    assert_eq!(rig.warm(), link);
}

#[test]
fn settings_may_come_with_the_handshake() {
    for version in [&TLS12, &TLS13] {
        let script = Script::offering(&["h2"], AUTHORITY.server().tls_only(version));
        let rig = Rig::scripted(Script { speaks_early: true, ..script });
        success(rig.client.warm_up(rig.origin.url("/"), 1));
        rig.origin.link(0).sync();
        rig.burst(3, 10).succeed();
        assert_eq!(rig.origin.accepts(), 1);
    }
}

#[test]
fn a_client_certificate_is_shown_and_its_lack_is_a_tls_error() {
    let script = Script::offering(&["h2"], AUTHORITY.server().tls_requiring_clients_of(&AUTHORITY));
    let identity = AUTHORITY.client("orders");
    let tls = trusting(&AUTHORITY).identity_pem(identity.certificate_pem, identity.key_pem);
    let rig = Rig::with(negotiating().tls(tls.build().unwrap()), script);
    assert!(rig.warm().with(|session| session.has_client_certificate));

    let error = version_of(negotiating(), None, &rig.origin.url("/auto")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Tls, "{error}");
}

/// A proxy that leads every tunnel to `origin`. It sends the origin's first `early` bytes together
/// with its own answer.
fn tunnel_to(origin: &Origin, early: usize) -> Server {
    let address = origin.address();
    Protocol::Http1.server().start(move |mut peer| {
        assert_eq!(peer.request()?.method, "CONNECT");
        let (upstream, mut first) = (TcpStream::connect(address)?, vec![0; early]);
        (&upstream).read_exact(&mut first)?;
        let mut downstream = peer.socket();
        downstream.write_all(&[b"HTTP/1.1 200 OK\r\n\r\n", &first[..]].concat())?;
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &upstream, &mut { downstream }));
            _ = io::copy(&mut { downstream }, &mut &upstream);
            upstream.shutdown(Shutdown::Both)
        })
    })
}

#[test]
fn http2_goes_through_a_tunnel_by_alpn_or_by_prior_knowledge() {
    for (client, script, early) in [
        (negotiating(), Script::secure(), 0),
        (knowing(), Script::default(), 0),
        (knowing(), Script::default(), 12),
    ] {
        let origin = Origin::start(script);
        let proxy = tunnel_to(&origin, early);
        let setting = Proxy::all(&proxy.url("")).unwrap().basic_auth("user", "secret").unwrap();
        let version = version_of(client.proxy(setting), None, &origin.url("/auto"));
        assert_eq!(version.unwrap(), Version::HTTP_2);
        assert_eq!(proxy.targets(), [origin.address().to_string()]);
        assert!(proxy.requests()[0].header("proxy-authorization").is_some());
        assert_eq!(origin.arrivals("/auto")[0].head.get("proxy-authorization"), None);
    }
}

#[test]
fn http2_goes_over_a_unix_socket() {
    for (client, script, url) in [
        (knowing(), Script::default(), "http://localhost/auto"),
        (negotiating(), Script::secure(), "https://localhost/auto"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket");
        let _origin = Origin::unix(&path, script);
        assert_eq!(version_of(client.unix_socket(&path), None, url).unwrap(), Version::HTTP_2);
    }
}

#[track_caller]
fn assert_names(outcome: Result<Version, Error>, setting: &str) {
    let error = outcome.unwrap_err();
    let text = error.to_string();
    assert_eq!(error.setting(), Some(setting), "{text}");
    assert!(
        text.contains(setting) && (text.contains("HTTP/2") || text.contains("HTTP/1")),
        "{text}"
    );
}

#[test]
fn demanding_http2_of_an_http1_server_names_the_setting() {
    let answering = |answer: &'static str| {
        Protocol::Http1.server().start(move |mut peer| {
            peer.read_exact(&mut [0; 16])?;
            peer.send(answer)?;
            peer.half_close()?;
            peer.wait_for_close()
        })
    };
    let servers = [
        answering("HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n"),
        answering("<html>400 Bad Request</html>"),
        answering(""),
        Protocol::Http1.server().start(|mut peer| {
            peer.read_exact(&mut [0; 16])?;
            peer.reset()
        }),
        Protocol::Http1.server().tls(AUTHORITY.server().tls()).replying(|_| ok("")),
    ];
    let with_alpn = offering(&["http/1.1"]);
    for url in servers.iter().map(|server| server.url("/")).chain([with_alpn.url("/")]) {
        assert_names(version_of(knowing(), None, &url), "http2_prior_knowledge");
        assert_names(version_of(negotiating(), Some(Version::HTTP_2), &url), "version");
    }
}

#[test]
fn demanding_http1_of_an_http2_server_names_the_setting() {
    let origin = offering(&["h2"]);
    assert_names(version_of(negotiating().http1_only(), None, &origin.url("/")), "http1_only");
    assert_names(version_of(negotiating(), Some(Version::HTTP_11), &origin.url("/")), "version");
}

#[test]
fn http1_to_a_cleartext_http2_server_names_prior_knowledge() {
    let goodbye = frame(GOAWAY, 0, 0, &[0, 0, 0, 0, 0, 0, 0, 1]);
    for (speaks_first, bytes) in [
        (true, frame(SETTINGS, 0, 0, &[0, 3, 0, 0, 0, 100])),
        (false, [frame(SETTINGS, 0, 0, b""), goodbye.clone()].concat()),
        (false, goodbye),
    ] {
        let server = Protocol::Http1.server().start(move |mut peer| {
            if !speaks_first {
                peer.request()?;
            }
            peer.send(&bytes)?;
            peer.wait_for_close()
        });
        assert_names(version_of(negotiating(), None, &server.url("/")), "http2_prior_knowledge");
    }
}

const WAYS_TO_REQUIRE_HTTP1: [fn(&Stream); 2] = [
    |stream| stream.reset(HTTP_1_1_REQUIRED),
    |stream| stream.link.go_away(stream.id - 2, HTTP_1_1_REQUIRED),
];

#[test]
fn a_server_that_requires_http1_gets_the_request_again_and_is_remembered() {
    for require in WAYS_TO_REQUIRE_HTTP1 {
        let rig = Rig::scripted(Script::secure());
        let neighbour = rig.get();
        let call = rig.open(Method::POST, |request| request.body("order"));
        require(&call);
        let response = success(call.pending);
        assert_eq!((response.version(), response.info().attempts), (Version::HTTP_11, 2));
        assert_eq!(response.body(), "order");
        neighbour.serve();

        rig.client.close_idle(Duration::ZERO);
        let response = rig.client.get(rig.origin.url("/auto")).fetch();
        assert_eq!((response.version(), response.info().attempts), (Version::HTTP_11, 1));
    }
}

#[test]
fn a_burst_to_a_server_that_requires_http1_all_succeeds() {
    let on_request = |session: &mut Session, id| session.reset(id, HTTP_1_1_REQUIRED);
    let rig = Rig::scripted(Script { on_request, ..Script::secure() });
    let send = |n| rig.client.post(rig.origin.url("/")).body(format!("{n}")).send();
    for (n, pending) in Vec::from_iter((0..40).map(send)).into_iter().enumerate() {
        assert_eq!(success(pending).body(), &n.to_string());
    }
}

#[test]
fn a_server_that_requires_http1_fails_a_demand_for_http2() {
    for require in WAYS_TO_REQUIRE_HTTP1 {
        let rig = Rig::with(knowing(), Script::secure());
        rig.warm();
        let call = rig.post(10);
        require(&call);
        let error = call.fail();
        assert_eq!(
            (error.http2_code(), error.delivery()),
            (Some(HTTP_1_1_REQUIRED), Delivery::MaybeSent)
        );
        assert_names(Err(error), "http2_prior_knowledge");
    }
}

#[test]
fn settings_that_come_before_an_http1_request_is_written_name_prior_knowledge() {
    let spoke = Gate::new();
    let gate = spoke.clone();
    let plain = Protocol::Http1.server().start(move |mut peer| {
        peer.send(frame(SETTINGS, 0, 0, b""))?;
        gate.open();
        peer.wait_for_close()
    });
    let rig = Rig::scripted(Script::secure());
    let release = rig.block_reactor();
    let pending = rig.client.get(plain.url("/")).send();
    spoke.wait();
    release.open();
    assert_names(Err(failure(pending)), "http2_prior_knowledge");
}

#[test]
fn settings_that_come_with_a_handshake_without_alpn_name_prior_knowledge() {
    for version in [&TLS12, &TLS13] {
        let tls = Script::offering(&[], AUTHORITY.server().tls_only(version)).tls.unwrap();
        let server = Protocol::Http1.server().start(move |peer| {
            let (mut session, mut socket) =
                (ServerConnection::new(tls.clone()).unwrap(), peer.socket());
            session.writer().write_all(&frame(SETTINGS, 0, 0, b""))?;
            io::copy(&mut rustls::Stream::new(&mut session, &mut socket), &mut io::sink()).map(drop)
        });
        let url = format!("https://{}/", server.address());
        assert_names(version_of(own_rustls(&[]), None, &url), "http2_prior_knowledge");
    }
}
