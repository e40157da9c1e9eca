//! TLS: versions, names, resumption, and connections that end badly.

use std::io;
use std::io::{Read, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use moorline::{Delivery, ErrorKind, Flow, Phase, ResponseExt};
use moorline_tests::{
    AUTHORITY, Audited, Authority, Fetch, Gate, Peer, Server, assert_no_busy_loop, audited,
    beginning, block_on, builder, consume, echo_target, eventually, https, https_url, ms, ok,
    response, scenario, success, text, verdict,
};
use rustls::version::{TLS12, TLS13};

#[test]
fn both_versions_work_and_resume_their_sessions() {
    scenario(|| {
        for version in [&TLS12, &TLS13] {
            let server = Server::builder().tls(AUTHORITY.server().tls_only(version));
            let (server, client) = (server.replying(|_| ok("hi").closing()), audited());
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
        let server = Server::builder().tls(identity.tls()).start(echo_target);
        let client = Audited::new(builder().resolve("api.test", [[127, 0, 0, 1]]));
        for (host, name) in [("API.test", Some("api.test")), ("127.0.0.1", None)] {
            client.get(server.url_at(host, "/")).fetch();
            assert_eq!(server.requests().pop().unwrap().tls.unwrap().server_name.as_deref(), name);
        }
    });
}

#[test]
fn a_plain_server_behind_an_https_url_is_a_tls_error() {
    scenario(|| {
        let server = Server::start(|mut peer| {
            peer.send(response(400, &[], "")).and_then(|()| peer.wait_for_close())
        });
        let client = audited();
        let error = client.get(https_url(&server, "/")).fail();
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
                echo_target(peer)
            }
        });
        let client = audited();
        success(client.warm_up(https_url(&server, "/"), 1));
        idle.open();
        sent.wait();

        assert_no_busy_loop();
        assert!(client.post(https_url(&server, "/")).fetch().info().reused);
        assert_eq!(server.accepts(), 1);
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
                peer.send(beginning(99, "first"))?;
                eventually(|| HAS_PAUSED.load(SeqCst));
                peer.more("second").and_then(|()| end(peer))
            });
            let client = audited();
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

mod http1 {
    use super::*;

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
                let client = audited();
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
            peer.tls().writer().write_all(&ok("hello").http1())?;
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
                let client = audited();
                let error = client.get(https_url(&server, "/")).fail();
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
    fn part_of_a_record_is_not_silence() {
        scenario(|| {
            let authority = Authority::new();
            let server = Server::builder().tls(authority.server().tls()).start(|mut peer| {
                peer.request()?;
                peer.tls().writer().write_all(&ok([b'x'; 15_000]).http1())?;
                let mut record = Vec::new();
                while peer.tls().wants_write() {
                    peer.tls().write_tls(&mut record)?;
                }
                for piece in record.chunks(500) {
                    peer.socket().send(piece)?;
                    peer.delay(ms(40))?;
                }
                peer.wait_for_close()
            });
            let client = Audited::new(builder().tls(authority.trust()).read_timeout(ms(700)));
            assert_eq!(text(client.get(server.url("/")).send()).len(), 15_000);
        });
    }
}
