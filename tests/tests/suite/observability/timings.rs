//! Each delay shows in its own phase of the record, on responses and on errors.

use std::time::{Duration, Instant};
use std::{io, thread};

use moorline::tls::TlsConfig;
use moorline::{ClientBuilder, ErrorKind, Info, Phase, ResponseExt, Timings};
use moorline_tests::{
    Authority, Backend, BlackHole, Fetch, Gate, Launch, Peer, Refusing, Server, beginning,
    block_on, builder, client, dialing_after, https_url, ip, lease, ms, slow_to_dial,
};

const DELAY: Duration = ms(500);

/// The delay is booked on `phase`. Since the sum fits in the time taken, it is booked only there.
///
/// Half will do, as a server's clock starts a little before or after the client's.
#[track_caller]
fn assert_spent_in(phase: Phase, timings: Timings, start: Instant) {
    let spent = match phase {
        Phase::Queue => timings.queue,
        Phase::Dns => timings.dns,
        Phase::Connect => timings.connect,
        Phase::Tls => timings.tls,
        Phase::Write => timings.write,
        Phase::FirstByte => timings.first_byte,
        _ => timings.body,
    };
    assert!(spent >= DELAY / 2 && timings.total() <= start.elapsed(), "{phase}: {timings:?}");
}

/// An HTTPS server that takes `delay` in the part of its work that the client sees as `phase`.
fn slow_in(phase: Phase, delay: Duration) -> (Server, ClientBuilder) {
    let authority = Authority::new();
    let config = authority.server().tls();
    let server = Server::builder().receive_buffer(64 << 10).start(move |mut peer| {
        let pause = |peer: &mut Peer, now| if now == phase { peer.delay(delay) } else { Ok(()) };
        pause(&mut peer, Phase::Tls)?;
        peer.start_tls(&config)?;
        let request = peer.head()?;
        pause(&mut peer, Phase::Write)?;
        peer.copy_body(&request, &mut io::sink())?;
        pause(&mut peer, Phase::FirstByte)?;
        peer.send(beginning(4, ""))?;
        pause(&mut peer, Phase::Body)?;
        peer.more("body").and_then(|()| peer.wait_for_close())
    });
    let trusting = TlsConfig::builder().system_roots(false).add_roots_pem(authority.pem());
    (server, builder().send_buffer_size(64 << 10).tls(trusting.build().unwrap()))
}

/// Runs `check` for each phase that a server can prolong, side by side, with a body to send.
fn for_each_phase_of_a_server(check: fn(Phase, Vec<u8>)) {
    thread::scope(|scope| {
        for phase in [Phase::Tls, Phase::Write, Phase::FirstByte, Phase::Body] {
            let length = if phase == Phase::Write { 2 << 20 } else { 1 };
            scope.spawn(move || check(phase, vec![0; length]));
        }
    });
}

#[test]
fn a_slow_server_shows_in_the_phase_in_which_it_is_slow() {
    for_each_phase_of_a_server(|phase, body| {
        let (server, builder) = slow_in(phase, DELAY);
        let (client, start) = (builder.launch(), Instant::now());
        assert_spent_in(
            phase,
            client.post(https_url(&server, "/")).body(body).succeed().timings,
            start,
        );
    });
}

#[test]
fn a_timeout_tells_the_phase_in_which_the_server_is_stuck() {
    for_each_phase_of_a_server(|phase, body| {
        let (server, builder) = slow_in(phase, Duration::MAX);
        let (client, start) = (builder.launch(), Instant::now());
        let error = client.post(https_url(&server, "/")).body(body).timeout(DELAY * 3).fail();
        assert_eq!((error.phase(), error.info().peer), (phase, Some(server.address())));
        assert_eq!(error.info().attempts, u32::from(phase != Phase::Tls));
        assert_spent_in(phase, error.info().timings, start);
    });
}

#[test]
fn the_wait_for_a_free_connection_shows_as_queue() {
    let (backend, client) = (Backend::start(), builder().max_per_route(1).launch());
    let (held, start) = (lease(&client, &backend), Instant::now());
    let patient = client.get(backend.url("/")).send();
    let error = client.get(backend.url("/")).lease_timeout(DELAY).fail();
    assert_eq!((error.phase(), error.info().connection_id), (Phase::Queue, None));
    assert_spent_in(Phase::Queue, error.info().timings, start);
    drop(held);
    assert_spent_in(Phase::Queue, block_on(patient).unwrap().info().timings, start);
}

#[test]
fn a_slow_lookup_shows_as_dns_and_only_for_the_request_that_waited() {
    let (backend, client) = (Backend::start(), slow_to_dial(DELAY).launch());
    let (url, start) = (backend.url_at("db.test", "/"), Instant::now());
    assert_spent_in(Phase::Dns, client.get(&url).succeed().timings, start);
    let Timings { dns, connect, tls, .. } = client.get(&url).succeed().timings;
    assert_eq!([dns, connect, tls], [Duration::ZERO; 3]);
}

#[test]
fn a_slow_connect_shows_as_connect() {
    let hole = BlackHole::new();
    let good = Backend::at(2, hole.address().port());
    let client = builder().resolve("db.test", [ip(1), ip(2)]).launch();
    let start = Instant::now();
    let info = client.get(good.url_at("db.test", "/")).succeed();
    assert_spent_in(Phase::Connect, info.timings, start);
}

#[test]
fn a_stuck_dial_shows_its_phase_whichever_timeout_ends_the_wait() {
    let (hole, resolved) = (BlackHole::new(), Gate::new());
    let named = format!("http://db.test:{}/", hole.address().port());
    for (url, phase) in [(named, Phase::Dns), (hole.url("/"), Phase::Connect)] {
        for (limited, kind) in [
            (dialing_after(&resolved).timeout(DELAY), ErrorKind::Timeout),
            (dialing_after(&resolved).connect_timeout(DELAY), ErrorKind::ConnectTimeout),
        ] {
            let (client, start) = (limited.launch(), Instant::now());
            let error = client.get(&url).fail();
            assert_eq!((error.kind(), error.phase()), (kind, phase));
            assert_spent_in(phase, error.info().timings, start);
        }
    }
    resolved.open();
}

#[test]
fn a_response_tells_its_url_peer_and_connection() {
    let (backend, client) = (Backend::start(), client());
    for (path, expected) in [("/a", (1, false)), ("/close", (1, true)), ("/b", (2, false))] {
        let Info { url, peer, connection_id, reused, attempts, .. } =
            client.get(backend.url(path)).succeed();
        assert_eq!(url.unwrap().as_str(), backend.url(path));
        assert_eq!((peer, attempts), (Some(backend.address()), 1));
        assert_eq!((connection_id.unwrap(), reused), expected);
    }
}

#[test]
fn a_refused_request_tells_the_address_that_refused() {
    let refusing = Refusing::new();
    let error = client().get(refusing.url("/")).fail();
    let Info { peer, connection_id, attempts, .. } = *error.info();
    assert_eq!((peer, connection_id, attempts), (Some(refusing.address()), None, 0));
}

#[test]
fn a_streamed_body_has_the_whole_record_at_its_end() {
    let (server, builder) = slow_in(Phase::Body, DELAY);
    let (client, start) = (builder.launch(), Instant::now());
    let mut response = block_on(client.get(https_url(&server, "/")).send_streaming()).unwrap();
    assert_eq!(response.info().peer, Some(server.address()));
    while block_on(response.body_mut().chunk()).unwrap().is_some() {}
    assert_spent_in(Phase::Body, response.body().info().unwrap().timings, start);
}
