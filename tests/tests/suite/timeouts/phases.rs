//! Each timeout: what it covers, and what it leaves alone.

use std::time::Instant;

use moorline::{Delivery, Error, ErrorKind, Phase, RequestBuilder, ResponseExt};
use moorline_tests::{
    Audited, BlackHole, Fetch, Gate, Protocol, ROOMY, SHORT, Server, arrival, audited, beginning,
    block_reactor, builder, echo_target, eventually, failure, holding, holding_for_ever,
    http_and_https, https_url, large_body, ms, ok, scenario, text, verdict, wait_for_timer,
};

/// Sends a request that must time out, and not before [`SHORT`].
#[track_caller]
fn time_out(request: RequestBuilder) -> Error {
    let start = Instant::now();
    let error = request.fail();
    assert!(error.is_timeout() && start.elapsed() >= SHORT, "after {:?}: {error}", start.elapsed());
    error
}

#[test]
fn the_lease_timeout_names_the_limit_that_was_reached() {
    scenario(|| {
        let limited =
            [(builder().max_per_route(1), "max_per_route"), (builder().max_total(1), "max_total")];
        for (builder, setting) in limited {
            let (server, client) = (holding_for_ever(), Audited::new(builder.lease_timeout(SHORT)));
            let _holder = client.get(server.url("/held")).send();
            arrival(&server, "/held");

            let error = time_out(client.get(server.url("/")));
            assert_eq!(verdict(&error), (ErrorKind::LeaseTimeout, Phase::Queue, Delivery::NotSent));
            assert_eq!(error.setting(), Some(setting));
        }
    });
}

#[test]
fn the_connect_timeout_ends_a_connect_that_gets_no_answer() {
    scenario(|| {
        let (hole, client) = (BlackHole::new(), Audited::new(builder().connect_timeout(SHORT)));
        let error = time_out(client.get(hole.url("/")));
        assert_eq!(verdict(&error), (ErrorKind::ConnectTimeout, Phase::Connect, Delivery::NotSent));
        assert_eq!((error.setting(), client.stats().connecting), (Some("connect_timeout"), 0));
    });
}

#[test]
fn the_connect_timeout_covers_a_silent_or_dripping_handshake_and_frees_the_slot() {
    scenario(|| {
        let silent = Server::start(|peer| peer.stall());
        let dripping = Server::start(|mut peer| {
            // The head of a handshake record of 16 KiB.
            peer.send([22, 3, 3, 0x40, 0])?;
            peer.drip([2; 0x4000], ms(10))
        });
        let good = Server::start(echo_target);
        let client = Audited::new(builder().max_total(1).connect_timeout(ROOMY));
        for server in [&silent, &dripping] {
            let error = time_out(client.get(https_url(server, "/")));
            assert_eq!(verdict(&error), (ErrorKind::ConnectTimeout, Phase::Tls, Delivery::NotSent));
            assert_eq!(text(client.get(good.url("/next")).send()), "/next");
        }
    });
}

#[test]
fn the_read_timeout_ends_silence_before_the_head_and_within_the_body() {
    scenario(|| {
        let server = Server::start(|mut peer| {
            if peer.request()?.target == "/body" {
                peer.send(beginning(9, "some"))?;
            }
            peer.wait_for_close()
        });
        let client = Audited::new(builder().read_timeout(SHORT));

        let error = time_out(client.get(server.url("/head")));
        assert_eq!(
            verdict(&error),
            (ErrorKind::ReadTimeout, Phase::FirstByte, Delivery::MaybeSent)
        );
        assert_eq!(error.setting(), Some("read_timeout"));
        let error = time_out(client.get(server.url("/body")).read_timeout(ROOMY));
        assert_eq!(verdict(&error), (ErrorKind::ReadTimeout, Phase::Body, Delivery::ResponseBegun));
        let broken_off = Protocol::either((0, 0), (1, 2));
        eventually(|| {
            server.requests().len() == 2 && (server.open(), server.resets()) == broken_off
        });
    });
}

#[test]
fn the_read_timeout_ends_a_write_that_is_not_taken() {
    scenario(|| {
        for server in http_and_https() {
            let (server, client) =
                (server.receive_buffer(64 << 10).start(|peer| peer.stall()), audited());
            let error =
                time_out(client.post(server.url("/")).body(large_body()).read_timeout(SHORT));
            assert_eq!(
                verdict(&error),
                (ErrorKind::ReadTimeout, Phase::Write, Delivery::MaybeSent)
            );
        }
    });
}

#[test]
fn the_read_timeout_does_not_count_idle_time() {
    scenario(|| {
        let (server, client) =
            (Server::start(echo_target), Audited::new(builder().io_threads(1).read_timeout(ROOMY)));
        client.get(server.url("/")).fetch();
        wait_for_timer(&client, ROOMY);
        assert!(client.get(server.url("/")).fetch().info().reused);
        assert_eq!(server.accepts(), 1);
    });
}

#[test]
fn the_whole_request_timeout_applies_in_every_phase() {
    scenario(|| {
        let resolved = Gate::new();
        let resolver = {
            let resolved = resolved.clone();
            move |_: &str| {
                resolved.wait();
                Ok(Vec::new())
            }
        };
        let (hole, silent) = (BlackHole::new(), holding_for_ever());
        let deaf = Server::builder().receive_buffer(64 << 10).start(|peer| peer.stall());
        let dripping = Server::start(|mut peer| {
            peer.request()?;
            peer.send(beginning(5000, ""))?;
            (0..5000).try_for_each(|_| peer.more("x").and_then(|()| peer.delay(ms(5))))
        });
        let client = Audited::new(builder().resolver(resolver).timeout(ROOMY));

        let phases = [
            (client.get("http://slow.test/"), Phase::Dns, Delivery::NotSent),
            (client.get(hole.url("/")), Phase::Connect, Delivery::NotSent),
            (client.get(https_url(&deaf, "/")), Phase::Tls, Delivery::NotSent),
            (client.put(deaf.url("/")).body(large_body()), Phase::Write, Delivery::MaybeSent),
            (client.get(silent.url("/held")), Phase::FirstByte, Delivery::MaybeSent),
            (client.get(dripping.url("/")), Phase::Body, Delivery::ResponseBegun),
        ];
        for (pending, phase, delivery) in phases.map(|(request, at, got)| (request.send(), at, got))
        {
            let error = failure(pending);
            assert_eq!(verdict(&error), (ErrorKind::Timeout, phase, delivery));
            assert_eq!(error.setting(), Some("timeout"));
            assert!(error.info().timings.total() >= ROOMY, "early: {:?}", error.info());
        }
        resolved.open();
    });
}

#[test]
fn requests_behind_a_silent_server_fail_together_and_only_one_was_sent() {
    scenario(|| {
        let (server, client) = (holding_for_ever(), Audited::new(builder().max_per_route(1)));
        let deadline = Instant::now() + ROOMY;
        let requests =
            [(); 10].map(|()| client.post(server.url("/held")).deadline(deadline).send());
        let errors = requests.map(failure);

        // One after the other, they would take ten times as long.
        assert!((deadline..deadline + 4 * ROOMY).contains(&Instant::now()));
        assert!(errors.iter().all(|error| error.kind() == ErrorKind::Timeout), "{errors:?}");
        assert_eq!(errors.iter().filter(|error| error.delivery() == Delivery::NotSent).count(), 9);
        assert_eq!(server.requests().len(), 1);
    });
}

#[test]
fn a_request_that_expires_between_grant_and_write_is_not_written() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), Audited::new(builder().io_threads(1)));
        client.get(server.url("/before")).fetch();
        let release = block_reactor(&client);
        let expired = client.post(server.url("/expired")).timeout(ms(10)).send();
        eventually(|| client.stats().oldest_lease > Some(ms(10)));
        release.open();

        assert_eq!(
            verdict(&failure(expired)),
            (ErrorKind::Timeout, Phase::Queue, Delivery::NotSent)
        );
        client.get(server.url("/after")).fetch();
        assert_eq!(server.targets(), ["/before", "/after"]);
    });
}

#[test]
fn a_short_timeout_is_not_held_up_by_a_longer_one_that_came_first() {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) =
            (Server::start(holding(&gate)), Audited::new(builder().max_per_route(1)));
        client.get(server.url("/")).fetch();
        // On the connection's timer, and then on the pool's.
        time_out(client.get(server.url("/held")).timeout(SHORT));
        let patient = ["/held/1", "/held/2"].map(|target| client.get(server.url(target)).send());
        time_out(client.get(server.url("/")).timeout(SHORT));

        gate.open();
        assert_eq!(patient.map(text), ["/held/1", "/held/2"]);
    });
}

mod http1 {
    use super::*;

    #[test]
    fn the_read_timeout_starts_again_with_every_byte() {
        scenario(|| {
            let server = Server::start(|mut peer| {
                let bytes = ok("slow but steady").http1();
                peer.request()?;
                peer.drip(&bytes, 2 * ROOMY / bytes.len() as u32)
            });
            let client = Audited::new(builder().read_timeout(ROOMY));
            assert_eq!(text(client.get(server.url("/")).send()), "slow but steady");
        });
    }
}
