//! TLS: versions, names, trust, resumption, and connections that end badly.

use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use moorline::{Client, Delivery, ErrorKind, Flow, Phase, ResponseExt};
use moorline_tests::{
    Audited, Authority, Gate, Peer, Scratch, Server, block_on, child, eventually, failure,
    loopback, ms, ok, response, scenario, success, text,
};
use rustls::CertificateError;
use rustls::version::{TLS12, TLS13};

use crate::kit::*;

#[test]
fn both_versions_work_and_resume_their_sessions() {
    scenario(|| {
        for version in [&TLS12, &TLS13] {
            let server = Server::builder().tls(AUTHORITY.server().tls_only(version));
            let (server, client) =
                (server.replying(|_| response(200, &[("Connection", "close")], "hi")), client());
            for resumed in [false, true, true] {
                assert_eq!(text(client.get(server.url("/")).send()), "hi");
                let session = server.requests().pop().unwrap().tls.unwrap();
                assert_eq!((session.version, session.resumed), (version.version, resumed));
            }
        }
    });
}

#[test]
fn sni_carries_a_name_and_never_an_address() {
    scenario(|| {
        let identity = AUTHORITY.server_named(&["api.test", "127.0.0.1"]);
        let server = Server::builder().tls(identity.tls()).start(echo);
        let client = Audited::new(builder().resolve("api.test", [[127, 0, 0, 1]]));
        for (host, name) in [("API.test", Some("api.test")), ("127.0.0.1", None)] {
            success(client.get(server.url_at(host, "/")).send());
            assert_eq!(server.requests().pop().unwrap().tls.unwrap().server_name.as_deref(), name);
        }
    });
}

#[test]
fn an_untrusted_expired_or_misnamed_certificate_is_refused() {
    scenario(|| {
        let refusal = |identity: moorline_tests::Identity| {
            let (server, client) = (Server::builder().tls(identity.tls()).start(echo), client());
            let error = failure(client.get(server.url_at("localhost", "/")).send());
            assert_eq!(verdict(&error), (ErrorKind::Tls, Phase::Tls, Delivery::NotSent));
            assert!(server.requests().is_empty());
            match cause(&error) {
                Some(rustls::Error::InvalidCertificate(why)) => (why.clone(), error.setting()),
                other => panic!("the source is {other:?}"),
            }
        };
        assert_eq!(
            refusal(Authority::new().server()),
            (CertificateError::UnknownIssuer, Some("add_roots_pem"))
        );
        assert!(matches!(refusal(AUTHORITY.expired()).0, CertificateError::ExpiredContext { .. }));
        assert!(matches!(
            refusal(AUTHORITY.misnamed()).0,
            CertificateError::NotValidForNameContext { .. }
        ));
    });
}

/// Runs `check` with a default client and the URL of an HTTPS server, in a process whose system
/// roots are the PEM text `roots`.
fn with_system_roots(roots: impl FnOnce() -> String, check: impl FnOnce(&Client, String)) {
    if child::is_current() {
        return scenario(|| check(&Audited::new(Client::builder()), std::env::var("URL").unwrap()));
    }
    let (scratch, server) = (Scratch::new(), https().start(echo));
    let file = scratch.write("roots.pem", roots());
    child::rerun(&[
        ("SSL_CERT_FILE", file.to_str().unwrap()),
        ("SSL_CERT_DIR", ""),
        ("URL", &server.url("/secure")),
    ]);
}

#[test]
fn the_systems_roots_are_trusted_by_default() {
    with_system_roots(
        || AUTHORITY.pem(),
        |client, url| assert_eq!(text(client.get(url).send()), "/secure"),
    );
}

#[test]
fn missing_system_roots_fail_https_only() {
    with_system_roots(String::new, |client, url| {
        let error = failure(client.get(url).send());
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::Tls, Delivery::NotSent));
        assert!(error.to_string().contains("root certificates"), "{error}");

        let plain = Server::start(echo);
        assert_eq!(text(client.get(plain.url("/plain")).send()), "/plain");
    });
}

#[test]
fn a_plain_server_behind_an_https_url_is_a_tls_error() {
    scenario(|| {
        let server = Server::start(|mut peer| {
            peer.send(response(400, &[], "")).and_then(|()| peer.wait_for_close())
        });
        let client = client();
        let error = failure(client.get(https_url(&server, "/")).send());
        assert_eq!(verdict(&error), (ErrorKind::Tls, Phase::Tls, Delivery::NotSent));
    });
}

#[test]
fn tickets_and_key_updates_do_not_evict_an_idle_connection() {
    scenario(|| {
        let (idle, sent, config) = (Gate::new(), Gate::new(), AUTHORITY.server().tls_only(&TLS13));
        let server = Server::start({
            let (idle, sent) = (idle.clone(), sent.clone());
            move |mut peer| {
                peer.start_tls(&config)?;
                peer.wait_for(&idle)?;
                assert!(peer.tls().wants_write(), "the tickets have been held back");
                peer.flush()?;
                peer.tls().refresh_traffic_keys().unwrap();
                peer.flush()?;
                sent.open();
                echo(peer)
            }
        });
        let client = client();
        success(client.warm_up(https_url(&server, "/"), 1));
        idle.open();
        sent.wait();

        assert_no_busy_loop();
        assert!(success(client.post(https_url(&server, "/")).send()).info().reused);
        assert_eq!(server.accepts(), 1);
    });
}

#[test]
fn without_close_notify_only_a_whole_framed_body_succeeds() {
    const LENGTH: &str = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";
    const CHUNKED: &str =
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n";
    const UNTIL_CLOSE: &str = "HTTP/1.1 200 OK\r\n\r\nhello";
    scenario(|| {
        // The request's body is the response to send.
        let server = https().start(|mut peer| {
            let request = peer.request()?;
            peer.send(request.body)?;
            if request.target == "/notify" { peer.close() } else { peer.cut() }
        });
        for (target, bytes, is_whole) in [
            ("/cut", LENGTH, true),
            ("/cut", CHUNKED, true),
            ("/cut", UNTIL_CLOSE, false),
            ("/cut", &LENGTH[..LENGTH.len() - 1], false),
            ("/cut", &CHUNKED[..CHUNKED.len() - 5], false),
            ("/notify", UNTIL_CLOSE, true),
            ("/notify", &LENGTH[..LENGTH.len() - 1], false),
        ] {
            let client = client();
            let outcome = block_on(client.post(server.url(target)).body(bytes).send());
            let wanted =
                if is_whole { Ok("hello".into()) } else { Err(ErrorKind::ConnectionClosed) };
            assert_eq!(
                outcome.map(|it| it.into_body()).map_err(|it| it.kind()),
                wanted,
                "{target} {bytes:?}"
            );
        }
    });
}

#[test]
fn a_cut_at_any_point_is_an_error_and_no_busy_loop() {
    type Script = fn(&mut Peer) -> io::Result<()>;
    fn handshake(peer: &mut Peer) -> io::Result<()> {
        peer.start_tls(&AUTHORITY.server().tls())
    }
    fn half_a_record(peer: &mut Peer) -> io::Result<()> {
        let mut record = Vec::new();
        peer.tls().writer().write_all(&ok("hello"))?;
        peer.tls().write_tls(&mut record)?;
        peer.socket().write_all(&record[..record.len() / 2])
    }
    let scripts: [(&str, Script); 6] = [
        ("before the hello", |_| Ok(())),
        ("after the hello", |peer| peer.read_exact(&mut [0; 5])),
        ("within the server's hello", |peer| peer.send([22, 3, 3, 0, 90, 2, 0, 0])),
        ("after the handshake", handshake),
        ("after the request", |peer| handshake(peer).and_then(|()| peer.request().map(drop))),
        ("within a record", |peer| {
            handshake(peer).and_then(|()| peer.request()).and_then(|_| half_a_record(peer))
        }),
    ];
    scenario(|| {
        for (point, script) in scripts {
            // The socket stays half open, and so stays readable for a client that does not close
            // it.
            let server = Server::start(move |mut peer| {
                script(&mut peer)?;
                peer.half_close()?;
                peer.stall()
            });
            let client = client();
            let error = failure(client.get(https_url(&server, "/")).send());
            assert!(
                matches!(error.kind(), ErrorKind::Tls | ErrorKind::ConnectionClosed),
                "{point}: {error:?}"
            );
            assert_no_busy_loop();
            assert_eq!((server.accepts(), client.stats().available), (1, 0), "{point}");
        }
    });
}

#[test]
fn a_cut_while_reading_is_paused_is_no_busy_loop_and_is_reported_on_resuming() {
    static HAS_PAUSED: AtomicBool = AtomicBool::new(false);
    scenario(|| {
        for end in [Peer::cut, Peer::reset] {
            HAS_PAUSED.store(false, SeqCst);
            let server = https().start(move |mut peer| {
                peer.request()?;
                peer.send("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nfirst")?;
                eventually(|| HAS_PAUSED.load(SeqCst));
                peer.send("second").and_then(|()| end(peer))
            });
            let client = client();
            let pause_once =
                || if HAS_PAUSED.swap(true, SeqCst) { Flow::Continue } else { Flow::Pause };
            let (handle, report) = consume(client.get(server.url("/")), pause_once);
            eventually(|| HAS_PAUSED.load(SeqCst) && server.open() == 0);

            assert_no_busy_loop();
            handle.resume();
            let error = report.get().unwrap_err();
            assert_eq!(
                verdict(&error),
                (ErrorKind::ConnectionClosed, Phase::Body, Delivery::ResponseBegun)
            );
        }
    });
}

#[test]
fn part_of_a_record_is_not_silence() {
    scenario(|| {
        let authority = Authority::new();
        let server = Server::builder().tls(authority.server().tls()).start(|mut peer| {
            peer.request()?;
            peer.tls().writer().write_all(&ok([b'x'; 15_000]))?;
            let mut record = Vec::new();
            while peer.tls().wants_write() {
                peer.tls().write_tls(&mut record)?;
            }
            for piece in record.chunks(500) {
                peer.socket().send(piece)?;
                peer.sleep(ms(40))?;
            }
            peer.wait_for_close()
        });
        let client = Audited::new(builder().tls(authority.trust()).read_timeout(ms(700)));
        assert_eq!(text(client.get(server.url("/")).send()).len(), 15_000);
    });
}

#[test]
fn an_address_that_accepts_and_fails_the_handshake_is_skipped_for_a_while() {
    scenario(|| {
        let authority = Authority::new();
        let identity = authority.server_named(&["service.test"]).tls();
        let good = Server::builder().at(loopback(2, 0)).tls(identity).start(echo);
        let bad = Server::builder().at(loopback(1, good.port())).start(|peer| {
            peer.socket().peek(&mut [std::mem::MaybeUninit::uninit()])?;
            peer.reset()
        });
        let addresses = [[127, 0, 0, 1], [127, 0, 0, 2]];
        let client =
            Audited::new(builder().tls(authority.trust()).resolve("service.test", addresses));
        let url = format!("https://service.test:{}/", good.port());
        let works = |_| client.get(&url).header("connection", "close").send().wait().is_ok();
        assert_eq!([(); 5].map(works), [true; 5]);
        assert_eq!(bad.accepts(), 1);
    });
}
