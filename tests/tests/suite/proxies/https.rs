//! Proxies that are reached over TLS: a relay of our own, and Apache httpd.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use http::Version;
use moorline::{
    Client, CloseReason, Delivery, ErrorKind, Phase, Proxy, ResponseExt, Retry, Upload,
};
use moorline_tests::{
    AUTHORITY, Authority, Daemon, Fetch, Gate, Identity, KIB, Launch, MIB, Peer, Protocol, Scratch,
    Server, apache, assert_no_busy_loop, assert_same, builder, builder_with_environment, cause,
    child, client, echo, eventually, https, last_login, last_request, metered, ms, noise, ok,
    read_all, scenario, secure_echo, trusting, verdict,
};
use rustix::event::{PollFd, PollFlags, poll};
use rustls::ServerConfig;

/// A proxy that relays each tunnel to its port on 127.0.0.1, and answers other requests itself.
///
/// It would choose HTTP/2, if that were offered.
fn relaying(tls: Arc<ServerConfig>) -> Server {
    let mut tls = Arc::unwrap_or_clone(tls);
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Protocol::Http1.server().tls(tls.into()).start(|mut peer| {
        assert_eq!(peer.tls().alpn_protocol(), Some(&b"http/1.1"[..]));
        loop {
            let request = peer.request()?;
            if request.method == "CONNECT" {
                let port = request.target.rsplit(':').next().unwrap().parse().unwrap();
                let origin = TcpStream::connect(("127.0.0.1", port))?;
                peer.send("HTTP/1.1 200 OK\r\n\r\n")?;
                return relay(peer, origin);
            }
            peer.ok(&request.body)?;
        }
    })
}

/// Copies both ways. When the origin closes, the client gets the proxy's `close_notify`. When the
/// client ends its direction, the whole tunnel is dropped.
fn relay(mut peer: Peer, mut origin: TcpStream) -> io::Result<()> {
    let (socket, mut buffer) = (peer.socket().try_clone()?, vec![0; 64 * KIB]);
    socket.set_send_buffer_size(64 * KIB)?;
    origin.set_nodelay(true)?;
    loop {
        let mut ends = [PollFd::new(&socket, PollFlags::IN), PollFd::new(&origin, PollFlags::IN)];
        poll(&mut ends, None)?;
        let [from_client, from_origin] = ends.map(|end| !end.revents().is_empty());
        if from_client {
            let has_ended = peer.tls().read_tls(&mut &socket)? == 0;
            let state = peer.tls().process_new_packets().map_err(io::Error::other)?;
            let length = state.plaintext_bytes_to_read() as u64;
            io::copy(&mut peer.tls().reader().take(length), &mut origin)?;
            if has_ended || state.peer_has_closed() {
                return Ok(());
            }
        }
        if from_origin {
            match origin.read(&mut buffer)? {
                0 => return peer.close(),
                length => peer.write_all(&buffer[..length]).and_then(|()| peer.flush())?,
            }
        }
    }
}

pub(crate) fn trusted_proxy() -> Server {
    relaying(AUTHORITY.server().tls())
}

fn at(proxy: &Server) -> Proxy {
    Proxy::all(&format!("https://user:pass@{}", proxy.address())).unwrap()
}

fn through(proxy: &Server) -> Client {
    builder().proxy(at(proxy)).launch()
}

#[test]
fn large_bodies_cross_both_ways_on_one_pooled_connection_for_either_scheme() {
    scenario(|| {
        for origin in [echo(), secure_echo()] {
            let proxy = trusted_proxy();
            let client = through(&proxy);
            for length in [0, 10, 8 * MIB] {
                let response = client.put(origin.url("/")).body(noise(length)).fetch();
                assert_same(response.body(), &noise(length));
                assert_eq!(response.info().peer, Some(proxy.address()));
            }
            assert_eq!((proxy.accepts(), &*last_login(&proxy)), (1, "Basic dXNlcjpwYXNz"));
            assert!(origin.requests().iter().all(|it| it.header("proxy-authorization").is_none()));
        }
    });
}

#[test]
fn each_handshake_has_its_own_name_and_resumes_its_own_session() {
    let proxy = relaying(AUTHORITY.server_named(&["origin.test"]).tls());
    let origin = Server::builder().tls(AUTHORITY.server_named(&["other.test"]).tls());
    let origin = origin.replying(|_| ok(""));
    let client = builder().proxy(Proxy::all(&proxy.url_at("origin.test", "")).unwrap()).launch();
    for resumed in [false, true] {
        client.get(origin.url_at("other.test", "/")).closing().fetch();
        for (server, name) in [(&proxy, "origin.test"), (&origin, "other.test")] {
            let session = last_request(server).tls.unwrap();
            assert_eq!((session.server_name.as_deref(), session.resumed), (Some(name), resumed));
        }
    }
}

#[test]
fn a_response_has_the_origins_certificates_and_never_the_proxys() {
    let (proxy, identity, plain) = (trusted_proxy(), AUTHORITY.server(), echo());
    let secure = Server::builder().tls(identity.tls()).replying(|_| ok(""));
    let chain =
        |origin: &Server| through(&proxy).get(origin.url("/")).succeed().server_certificates;
    assert_eq!(*chain(&secure).unwrap(), [identity.certificate()]);
    assert_eq!(chain(&plain), None);
}

#[test]
fn an_error_says_whose_certificate_was_refused() {
    let (bad_proxy, good_proxy) = (relaying(AUTHORITY.expired().tls()), trusted_proxy());
    let origin = Server::builder().tls(AUTHORITY.expired().tls()).replying(|_| ok(""));
    let client = builder().retry(Retry::times(1)).launch();
    for (proxy, kind, phase) in
        [(&bad_proxy, ErrorKind::Proxy, Phase::ProxyTls), (&good_proxy, ErrorKind::Tls, Phase::Tls)]
    {
        let error = client.get(origin.url("/")).proxy(at(proxy)).fail();
        assert_eq!(verdict(&error), (kind, phase, Delivery::NotSent), "{error}");
        assert_eq!(error.to_string().contains("with the proxy"), kind == ErrorKind::Proxy);
        assert!(matches!(cause(&error), Some(rustls::Error::InvalidCertificate(_))), "{error}");
        assert_eq!(proxy.accepts(), 1);
    }
    assert_eq!((bad_proxy.requests().len(), origin.accepts()), (0, 1));
}

#[test]
fn a_proxy_without_tls_is_told_no_login() {
    for (answer, kind, hint) in [
        ("HTTP/1.1 400 Bad Request\r\n\r\n", ErrorKind::Proxy, "use `http://`"),
        ("", ErrorKind::ConnectTimeout, "handshake with the proxy"),
    ] {
        let proxy = Protocol::Http1.server().start(move |mut peer| {
            peer.send(answer)?;
            let mut received = Vec::new();
            _ = peer.read_to_end(&mut received);
            assert!(!String::from_utf8_lossy(&received).contains("dXNlcjpwYXNz"));
            Ok(())
        });
        let client = builder().connect_timeout(ms(500)).proxy(at(&proxy)).launch();
        let error = client.get("http://other.test/").fail();
        assert_eq!(verdict(&error), (kind, Phase::ProxyTls, Delivery::NotSent));
        assert!(error.to_string().contains(hint), "{error}");
    }
}

#[test]
fn the_proxys_roots_and_a_requests_are_kept_apart() {
    let (private, client) = (Authority::new(), client());
    let (private_proxy, proxy) = (relaying(private.server().tls()), trusted_proxy());
    let private_origin = Server::builder().tls(private.server().tls()).replying(|_| ok(""));
    let (origin, own) = (secure_echo(), at(&private_proxy).tls(private.trust()));

    client.get(origin.url("/")).proxy(own.clone()).fetch();
    assert_eq!(client.get(private_origin.url("/")).proxy(own).fail().kind(), ErrorKind::Tls);

    let request = || client.get(private_origin.url("/")).tls(private.trust());
    request().proxy(at(&proxy)).fetch();
    let error = request().proxy(at(&private_proxy)).fail();
    assert_eq!((error.kind(), error.setting()), (ErrorKind::Proxy, Some("proxy")));
    assert!(error.to_string().contains("`Proxy::tls`"), "{error}");

    // The connection that the proxy's own roots have opened is not for those who lack them.
    let error = client.get(origin.url("/")).proxy(at(&private_proxy)).fail();
    assert_eq!(error.kind(), ErrorKind::Proxy);
}

fn showing(identity: &Identity) -> moorline::tls::TlsConfig {
    trusting(&AUTHORITY).identity_pem(&identity.certificate_pem, &identity.key_pem).build().unwrap()
}

#[test]
fn each_client_certificate_goes_only_to_whom_it_is_for() {
    let inviting = || AUTHORITY.server().tls_inviting_clients_of(&AUTHORITY);
    let (proxy, origin) = (relaying(inviting()), Server::builder().tls(inviting()));
    let origin = origin.replying(|_| ok(""));
    let [for_origin, for_proxy] = ["origin", "proxy"].map(|name| AUTHORITY.client(name));
    let client = builder().tls(showing(&for_origin)).launch();
    let shown = |settings: Proxy| {
        client.get(origin.url("/")).proxy(settings).fetch();
        [&proxy, &origin].map(|server| last_request(server).tls.unwrap().client_certificate)
    };
    assert_eq!(shown(at(&proxy)), [None, Some(for_origin.certificate())]);
    let both = [&for_proxy, &for_origin].map(|identity| Some(identity.certificate()));
    assert_eq!(shown(at(&proxy).tls(showing(&for_proxy))), both);
}

#[test]
fn a_proxy_that_demands_a_certificate_fails_the_dial_in_its_own_name() {
    let proxy = relaying(AUTHORITY.server().tls_requiring_clients_of(&AUTHORITY));
    for url in ["http://other.test/", "https://other.test/"] {
        let error = through(&proxy).post(url).fail();
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::Proxy, Delivery::NotSent));
        let text = error.to_string();
        assert!(text.contains("client certificate") && text.contains("`Proxy::tls`"), "{text}");
    }
}

#[test]
fn set_tls_renews_the_proxys_connections_unless_it_has_settings_of_its_own() {
    let (proxy, origin, client) = (trusted_proxy(), echo(), client());
    let own = at(&proxy).tls(AUTHORITY.trust());
    for settings in [at(&proxy), own.clone()] {
        client.get(origin.url("/")).proxy(settings).fetch();
    }
    client.set_tls(Authority::new().trust());
    assert_eq!(client.get(origin.url("/")).proxy(at(&proxy)).fail().kind(), ErrorKind::Proxy);
    assert!(client.get(origin.url("/")).proxy(own).succeed().reused);
    assert_eq!(client.stats().counters.closes.get(CloseReason::TlsReplaced), 1);
}

#[test]
fn a_body_that_is_not_read_holds_the_origin_back() {
    scenario(|| {
        let (body, proxy) = (noise(32 * MIB), trusted_proxy());
        let (origin, sent) = metered(https(), body.clone());
        let client = through(&proxy);
        let mut stream = client.get(origin.url("/")).stream();
        assert!(sent.at_rest() < body.len());
        assert_no_busy_loop();
        let (received, end) = read_all(&mut stream);
        end.unwrap();
        assert_same(&received, &body);
    });
}

#[test]
fn an_idle_tunnel_that_the_origin_closes_leaves_the_pool() {
    let (proxy, idle) = (trusted_proxy(), Gate::new());
    let gate = idle.clone();
    let origin = https().start(move |mut peer| {
        peer.request().and_then(|_| peer.ok(""))?;
        peer.wait_for(&gate)
    });
    let client = through(&proxy);
    client.post(origin.url("/")).fetch();
    idle.open();
    eventually(|| client.stats().connections == 0);
    assert_eq!(client.stats().counters.closes.get(CloseReason::ClosedByPeer), 1);
    assert_eq!(client.post(origin.url("/")).succeed().attempts, 1);
}

#[test]
fn a_variable_can_name_an_https_proxy() {
    let variable = |name| std::env::var(name).unwrap();
    if child::is_current() {
        let tls = trusting(&AUTHORITY).add_roots_pem(variable("ROOT")).build().unwrap();
        builder_with_environment().tls(tls).launch().get(variable("URL")).fetch();
        return;
    }
    let origin = Server::builder().tls(AUTHORITY.server_named(&["other.test"]).tls());
    let (origin, proxy) = (origin.replying(|_| ok("")), trusted_proxy());
    let url = origin.url_at("other.test", "/");
    child::rerun(&[("https_proxy", &proxy.url("/")), ("ROOT", &AUTHORITY.pem()), ("URL", &url)]);
    assert_eq!((proxy.accepts(), origin.accepts()), (1, 1));
}

/// Apache httpd as a forward proxy, which opens tunnels to the port of `origin` only.
pub(super) fn apache_proxy(origin: &Server) -> (Daemon, SocketAddr) {
    let (scratch, identity, port) = (Scratch::new(), AUTHORITY.server(), origin.port());
    scratch.write("identity.pem", identity.certificate_pem + &identity.key_pem);
    let settings = format!(
        "SSLEngine on
        SSLCertificateFile identity.pem
        ProxyRequests on
        AllowCONNECT {port}"
    );
    apache(scratch, &["ssl", "proxy", "proxy_connect", "proxy_http"], &settings)
}

#[test]
#[ignore = "needs Apache httpd"]
fn apache_carries_either_scheme_in_either_version() {
    for (protocol, version) in
        [(Protocol::Http1, Version::HTTP_11), (Protocol::Http2, Version::HTTP_2)]
    {
        // The second client leaves the version to ALPN.
        for (origin, settings) in [
            (protocol.server(), protocol.client()),
            (protocol.server().tls(AUTHORITY.server().tls()), Client::builder()),
        ] {
            let origin = origin.replying(|request| ok(&request.body));
            let (_daemon, address) = apache_proxy(&origin);
            let proxy = Proxy::all(&format!("https://{address}")).unwrap();
            let client = settings.tls(AUTHORITY.trust()).proxy(proxy).launch();
            for length in [0, 10, 8 * MIB] {
                let upload = Upload::from_reader(io::Cursor::new(noise(length)), None);
                let response = client.put(origin.url("/")).body(upload).fetch();
                assert_same(response.body(), &noise(length));
                assert_eq!((response.version(), response.info().peer), (version, Some(address)));
            }
            assert_eq!(client.stats().counters.dials, 1);

            let error = client.get(secure_echo().url("/")).fail();
            assert_eq!(error.status().map(u16::from), Some(403), "{error}");
        }
    }
}

mod http1 {
    use super::*;

    #[test]
    fn plain_http_goes_to_the_proxy_in_absolute_form() {
        let proxy = trusted_proxy();
        through(&proxy).get("http://other.test/a?b").fetch();
        assert_eq!(proxy.targets(), ["http://other.test/a?b"]);
    }

    #[test]
    fn only_the_origins_close_notify_ends_a_body_that_has_no_length() {
        let proxy = trusted_proxy();
        let origin = https().start(|mut peer| {
            let request = peer.request()?;
            peer.send("HTTP/1.1 200 OK\r\n\r\nbody")?;
            if request.target == "/whole" { peer.close() } else { peer.cut() }
        });
        let client = through(&proxy);
        assert_eq!(client.get(origin.url("/whole")).fetch().body(), "body");
        assert_eq!(client.get(origin.url("/cut")).fail().kind(), ErrorKind::ConnectionClosed);
    }

    #[test]
    fn an_early_answer_without_a_length_comes_whole_although_the_upload_is_cut() {
        let proxy = trusted_proxy();
        let origin = https().start(|mut peer| {
            peer.head()?;
            peer.send("HTTP/1.1 413 Too Large\r\n\r\n")?;
            peer.send(noise(8 * MIB))?;
            peer.close()
        });
        let (_sender, upload) = Upload::channel(None);
        let response = through(&proxy).put(origin.url("/")).body(upload).fetch();
        assert!(response.info().upload_cut);
        assert_same(response.body(), &noise(8 * MIB));
    }
}
