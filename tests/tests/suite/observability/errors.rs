//! What an error tells: kind, phase, host, delivery, source and setting.

use std::io;

use moorline::{Delivery, ErrorKind, Phase};
use moorline_tests::{
    Audited, Fetch, Refusing, SHORT, Server, audited, block_on, builder, cause, holding_for_ever,
    scenario, verdict,
};

#[test]
fn a_refused_connect_keeps_the_address_and_the_systems_error() {
    scenario(|| {
        let (refusing, client) = (Refusing::new(), audited());
        let error = client.get(refusing.url("/")).fail();
        assert_eq!(verdict(&error), (ErrorKind::Connect, Phase::Connect, Delivery::NotSent));
        assert_eq!(
            (error.host(), error.info().peer),
            (Some("127.0.0.1"), Some(refusing.address()))
        );
        assert_eq!((error.setting(), error.is_timeout()), (None, false));
        // A clone has the source too.
        assert_eq!(
            cause::<io::Error>(&error.clone()).unwrap().kind(),
            io::ErrorKind::ConnectionRefused
        );
    });
}

#[test]
fn a_failed_or_empty_lookup_names_the_host_and_keeps_the_resolvers_error() {
    scenario(|| {
        let client = Audited::new(builder().resolver(|host: &str| match host {
            "empty.test" => Ok(Vec::new()),
            _ => Err(io::Error::new(io::ErrorKind::NotFound, "no such name")),
        }));
        let errors = ["empty.test", "unknown.test"].map(|host| {
            let error = client.get(format!("http://{host}/")).fail();
            assert_eq!(verdict(&error), (ErrorKind::Resolve, Phase::Dns, Delivery::NotSent));
            assert_eq!(error.host(), Some(host));
            assert!(error.to_string().contains(host), "{error}");
            error
        });
        assert_eq!(cause::<io::Error>(&errors[1]).unwrap().to_string(), "no such name");
    });
}

#[test]
fn a_reset_keeps_the_systems_error() {
    scenario(|| {
        let (server, client) =
            (Server::start(|mut peer| peer.request().and_then(|_| peer.reset())), audited());
        let error = client.get(server.url("/")).fail();
        assert_eq!(
            verdict(&error),
            (ErrorKind::ConnectionClosed, Phase::FirstByte, Delivery::MaybeSent)
        );
        assert_eq!(cause::<io::Error>(&error).unwrap().kind(), io::ErrorKind::ConnectionReset);
    });
}

#[test]
fn the_text_alone_gives_host_phase_delivery_and_setting() {
    scenario(|| {
        let (server, client) = (holding_for_ever(), audited());
        let text = client.get(server.url("/held")).read_timeout(SHORT).fail().to_string();
        let (host, phase) = (server.address().to_string(), Phase::FirstByte.to_string());
        for part in [&host, &phase, &Delivery::MaybeSent.to_string(), "read_timeout"] {
            assert!(text.contains(part), "{part:?} is not in: {text}");
        }
    });
}

mod http1 {
    use super::*;

    #[test]
    fn a_broken_response_is_told_from_a_cut_one() {
        scenario(|| {
            let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
            for (bytes, kind) in [
                ("SSH-2.0-server\r\n\r\n".to_owned(), ErrorKind::Protocol),
                (format!("{chunked}zz\r\n"), ErrorKind::Protocol),
                ("HTTP/1.1 200 OK\r\nServ".to_owned(), ErrorKind::ConnectionClosed),
                (format!("{chunked}5\r\nhel"), ErrorKind::ConnectionClosed),
            ] {
                let server =
                    Server::start(move |mut peer| peer.request().and_then(|_| peer.send(&bytes)));
                let client = audited();
                let error = client.get(server.url("/")).fail();
                assert_eq!(verdict(&error), (kind, Phase::Body, Delivery::ResponseBegun));
                assert!(std::error::Error::source(&error).is_some(), "{error} has no source");
            }
        });
    }

    #[test]
    fn no_mangled_response_panics_a_reactor_or_reaches_the_next_request() {
        const SOUND: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n\
            HTTP/1.1 200 OK\r\nKeep-Alive: timeout=5, max=9\r\nX-Folded: a\r\n b\r\n\
            Transfer-Encoding: chunked\r\n\r\n5;a=b\r\nhello\r\n0\r\nX-End: 1\r\n\r\n";
        scenario(|| {
            let server = Server::start(|mut peer| {
                loop {
                    let request = peer.request()?;
                    if request.body.is_empty() {
                        peer.ok(request.target)?;
                    } else {
                        return peer.send(request.body);
                    }
                }
            });
            let (client, mut random) = (audited(), fastrand::Rng::with_seed(1));
            for target in (0..400).map(|number| format!("/{number}")) {
                let mut bytes = SOUND.to_vec();
                for _ in 0..random.u8(1..4) {
                    let (at, byte) =
                        (random.usize(..bytes.len()), random.choice(*b"\0\t\n\r :;,09F\x7f\xff"));
                    bytes.splice(at..at + random.usize(..2), byte.filter(|_| random.u8(..4) > 0));
                }
                if let Err(error) = block_on(client.put(server.url("/")).body(bytes.clone()).send())
                {
                    let is_the_peers =
                        matches!(error.kind(), ErrorKind::Protocol | ErrorKind::ConnectionClosed);
                    assert!(is_the_peers, "{error:?} from {}", bytes.escape_ascii());
                }
                assert_eq!(moorline_tests::text(client.get(server.url(&target)).send()), target);
            }
        });
    }
}
