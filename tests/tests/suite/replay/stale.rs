//! Connections that die around their reuse: what is sent again, and what never is.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use moorline::{Client, Delivery, ErrorKind, Phase, ResponseExt, Upload};
use moorline_tests::{
    Audited, Fetch, Gate, Peer, ROOMY, Server, audited, block_on, block_reactor, builder, client,
    eventually, http_and_https, ms, scenario, success, text, verdict,
};

/// Echoes, but closes without a word when `/fatal` comes on a connection that was used before.
fn fragile(mut peer: Peer) -> io::Result<()> {
    loop {
        let request = peer.request()?;
        if request.target == "/fatal" && request.earlier > 0 {
            return peer.close();
        }
        peer.ok(&request.target)?;
    }
}

/// Leaves one used connection to `server` in the pool.
fn warm(client: &Client, server: &Server) {
    client.get(server.url("/warm")).fetch();
}

#[test]
fn an_idempotent_request_is_replayed_with_its_body() {
    scenario(|| {
        for server in http_and_https() {
            let (server, client) = (server.start(fragile), audited());
            warm(&client, &server);
            for method in ["GET", "PUT", "DELETE", "OPTIONS"] {
                let request = client.request(method.parse().unwrap(), server.url("/fatal"));
                assert_eq!(request.body(method).fetch().info().attempts, 2);
                assert_eq!(server.requests().pop().unwrap().body, method);
            }
            assert_eq!((server.accepts(), client.stats().counters.replays), (5, 4));
        }
    });
}

#[test]
fn a_request_that_is_not_idempotent_or_cannot_be_read_again_is_not_replayed() {
    scenario(|| {
        let (server, client) = (Server::start(fragile), audited());
        let url = &server.url("/fatal");
        let streamed = client.put(url).body(Upload::from_reader(&b"once"[..], None));
        for request in [client.post(url), client.patch(url), streamed] {
            warm(&client, &server);
            let error = request.fail();
            assert_eq!(
                verdict(&error),
                (ErrorKind::ConnectionClosed, Phase::FirstByte, Delivery::MaybeSent)
            );
        }
        assert_eq!(server.targets(), ["/warm", "/fatal"].repeat(3));
    });
}

#[test]
fn a_request_is_not_replayed_from_a_new_connection() {
    scenario(|| {
        let (server, client) = (Server::start(|mut peer| peer.request().map(drop)), audited());
        let error = client.get(server.url("/")).fail();
        assert_eq!(
            (error.kind(), error.delivery()),
            (ErrorKind::ConnectionClosed, Delivery::MaybeSent)
        );
        assert_eq!(server.accepts(), 1);
    });
}

#[test]
fn a_replay_passes_over_the_other_used_connections() {
    scenario(|| {
        let (server, client) = (Server::start(fragile), Audited::new(builder().max_per_route(3)));
        let leases = [(); 3].map(|()| success(client.lease(server.url("/")).acquire()));
        for lease in leases {
            lease.get(server.url("/warm")).fetch();
        }
        eventually(|| client.stats().available == 3);

        assert_eq!(client.get(server.url("/fatal")).fetch().info().attempts, 2);
        assert_eq!(server.requests().pop().unwrap().connection, 3);
    });
}

#[test]
fn a_replay_goes_first_in_the_queue() {
    scenario(|| {
        let (server, client) =
            (Server::start(fragile), Audited::new(builder().io_threads(1).max_per_route(1)));
        warm(&client, &server);
        let release = block_reactor(&client);
        let requests = ["/fatal", "/second", "/third"].map(|it| client.get(server.url(it)).send());
        release.open();

        assert_eq!(requests.map(text), ["/fatal", "/second", "/third"]);
        assert_eq!(server.targets(), ["/warm", "/fatal", "/fatal", "/second", "/third"]);
    });
}

#[test]
fn a_replay_has_only_what_is_left_of_the_deadline() {
    scenario(|| {
        // Each attempt alone would end in time.
        let server = Server::start(|mut peer| {
            while peer.request()?.target == "/warm" {
                peer.ok("")?;
            }
            peer.delay(ROOMY)?;
            if peer.index() == 0 { peer.close() } else { peer.ok("too late") }
        });
        let client = audited();
        warm(&client, &server);
        let error = client.get(server.url("/")).timeout(2 * ROOMY - ms(50)).fail();
        assert_eq!((error.kind(), error.info().attempts), (ErrorKind::Timeout, 2));
    });
}

#[test]
fn a_replay_that_cannot_connect_still_may_have_been_sent() {
    scenario(|| {
        let (server, client) = (Server::start(fragile), audited());
        warm(&client, &server);
        server.stop_listening();
        let error = client.get(server.url("/fatal")).fail();
        assert_eq!(verdict(&error), (ErrorKind::Connect, Phase::Connect, Delivery::MaybeSent));
    });
}

#[test]
fn a_post_that_meets_a_dead_connection_before_it_is_written_is_served_unseen() {
    scenario(|| {
        // A reset fails the write. A FIN does not, so it has to be looked for.
        let endings: [(fn(Peer) -> _, _); 2] =
            [(Peer::reset, Duration::MAX), (Peer::close, Duration::ZERO)];
        for (end, validate_after) in endings {
            let die = Gate::new();
            let server = Server::start({
                let die = die.clone();
                move |mut peer| {
                    peer.request().and_then(|request| peer.ok(request.body))?;
                    peer.wait_for(&die).and_then(|()| end(peer))
                }
            });
            let client =
                Audited::new(builder().io_threads(1).validate_after_inactivity(validate_after));
            warm(&client, &server);

            let release = block_reactor(&client);
            die.open();
            eventually(|| server.open() == 0);
            let post = client.post(server.url("/post")).body("once").send();
            assert_eq!(client.stats().leased, 1, "it was given the dead connection");
            release.open();

            let answer = success(post);
            assert_eq!((&answer.body()[..], answer.info().attempts), (&b"once"[..], 1));
            assert_eq!(server.targets(), ["/warm", "/post"]);
        }
    });
}

/// Answers one request, and after each answer may end the connection at one moment or another.
fn moody(mut peer: Peer) -> io::Result<()> {
    let mut random = fastrand::Rng::with_seed(peer.index() as u64);
    loop {
        peer.request().and_then(|request| peer.ok(request.target))?;
        let mood = random.u8(..5);
        match mood {
            0 => continue,
            1 => _ = peer.request()?,
            2 => {}
            _ => peer.delay(Duration::from_micros(random.u64(..300)))?,
        }
        return if random.bool() { peer.close() } else { peer.reset() };
    }
}

#[test]
fn a_get_always_survives_a_close_around_its_reuse() {
    scenario(|| {
        for server in http_and_https() {
            let (server, client) = (server.start(moody), audited());
            for target in (0..150).map(|number| format!("/{number}")) {
                assert_eq!(text(client.get(server.url(&target)).send()), target);
            }
            assert!(client.stats().counters.replays > 0);
        }
    });
}

#[test]
fn a_post_that_meets_such_a_close_arrives_at_most_once_and_says_whether_it_left() {
    scenario(|| {
        for server in http_and_https() {
            let (server, client) = (server.start(moody), audited());
            let (mut may_have_left, mut failures) = (HashSet::new(), 0);
            for target in (0..150).map(|number| format!("/{number}")) {
                match block_on(client.post(server.url(&target)).body("order").send()) {
                    Ok(answer) => assert_eq!(*answer.body(), target),
                    Err(error) if error.delivery() == Delivery::NotSent => continue,
                    Err(_) => failures += 1,
                }
                may_have_left.insert(target);
            }
            assert!(failures > 0);
            for target in server.targets() {
                assert!(
                    may_have_left.remove(&target),
                    "{target} came twice, or was said not to have left"
                );
            }
        }
    });
}

#[test]
fn a_stream_that_has_been_read_from_is_never_replayed() {
    let server = Server::start(|mut peer| {
        peer.request()?;
        peer.ok("")?;
        peer.request().map(drop)
    });
    let client = client();
    client.get(server.url("/warm")).fetch();
    let error = client.put(server.url("/once")).body(Upload::from_reader(&b"x"[..], None)).fail();
    assert_eq!(
        (error.kind(), error.delivery()),
        (ErrorKind::ConnectionClosed, Delivery::MaybeSent)
    );
    assert_eq!(server.targets(), ["/warm", "/once"]);
}

mod http1 {
    use super::*;

    #[test]
    fn a_request_is_not_replayed_once_a_byte_of_response_has_come() {
        scenario(|| {
            for beginning in ["H", "HTTP/1.1 103 Early Hints\r\n\r\n"] {
                let server = Server::start(move |mut peer| {
                    peer.request().and_then(|_| peer.ok(""))?;
                    peer.request().and_then(|_| peer.send(beginning))
                });
                let client = audited();
                warm(&client, &server);
                let error = client.get(server.url("/")).fail();
                assert_eq!(
                    (error.kind(), error.delivery()),
                    (ErrorKind::ConnectionClosed, Delivery::ResponseBegun)
                );
                assert_eq!(server.accepts(), 1);
            }
        });
    }
}
