//! The two ways in which a client ends: `shutdown`, and the drop of its last clone.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use moorline::{Delivery, ErrorKind, Flow};
use moorline_tests::{
    Audited, BlackHole, Gate, Launch, Mode, PATIENCE, SHORT, Server, arrival, audited, beginning,
    block_on, builder, consume, dawdle, echo_target, eventually, failure, holding,
    holding_for_ever, holding_handshakes, https, https_url, in_callback, large_body, process,
    scenario, success, text,
};

#[test]
fn shutdown_completes_a_request_at_each_stage_once() {
    static READING: AtomicUsize = AtomicUsize::new(0);
    scenario(|| {
        let (resolving, resolved) = (Gate::new(), Gate::new());
        let resolver = {
            let (resolving, resolved) = (resolving.clone(), resolved.clone());
            move |_: &str| {
                resolving.open();
                resolved.wait();
                Ok(Vec::new())
            }
        };
        let (hole, handshaking, silent) =
            (BlackHole::new(), holding_handshakes(&Gate::new()), holding_for_ever());
        let deaf = Server::builder()
            .receive_buffer(64 << 10)
            .start(|mut peer| peer.head().and_then(|_| peer.stall()));
        let halfway = Server::start(|mut peer| {
            peer.request()?;
            peer.send(beginning(9, "some"))?;
            peer.stall()
        });
        let client = Audited::new(builder().max_per_route(1).resolver(resolver));

        let stages = [
            ("resolving", client.get("http://slow.test/"), Delivery::NotSent),
            ("connecting", client.get(hole.url("/")), Delivery::NotSent),
            ("handshaking", client.get(https_url(&handshaking, "/")), Delivery::NotSent),
            ("writing", client.put(deaf.url("/")).body(large_body()), Delivery::MaybeSent),
            ("waiting", client.get(silent.url("/held")), Delivery::MaybeSent),
            ("queued", client.get(silent.url("/queued")), Delivery::NotSent),
        ]
        .map(|(stage, request, delivery)| {
            (stage, in_callback(request, Result::unwrap_err).1, delivery)
        });
        let (_, reading) = consume(client.get(halfway.url("/")), || {
            READING.fetch_add(1, SeqCst);
            Flow::Continue
        });
        resolving.wait();
        arrival(&deaf, "/");
        arrival(&silent, "/held");
        eventually(|| handshaking.accepts() == 1 && READING.load(SeqCst) > 0);

        client.shutdown(Duration::ZERO).unwrap();
        let ending = |error: moorline::Error| (error.kind(), error.delivery());
        for (stage, report, delivery) in stages {
            let endings = Vec::from_iter(report.0.try_iter().map(ending));
            assert_eq!(endings, [(ErrorKind::Shutdown, delivery)], "{stage}");
        }
        let endings = Vec::from_iter(reading.0.try_iter().map(|end| ending(end.unwrap_err())));
        assert_eq!(endings, [(ErrorKind::Shutdown, Delivery::ResponseBegun)]);
        resolved.open();
    });
}

#[test]
fn requests_in_flight_and_in_the_queue_finish_within_the_grace_and_new_ones_are_refused() {
    scenario(|| {
        let gate = Gate::new();
        let (server, other) = (Server::start(holding(&gate)), Server::start(echo_target));
        let client = Audited::new(builder().max_per_route(1));
        let admitted = ["/held", "/queued"].map(|target| client.get(server.url(target)).send());

        let start = Instant::now();
        thread::scope(|scope| {
            scope.spawn(|| client.shutdown(PATIENCE).unwrap());
            eventually(|| {
                block_on(client.get(other.url("/")).send())
                    .is_err_and(|it| it.kind() == ErrorKind::Shutdown)
            });
            gate.open();
        });
        assert!(start.elapsed() < PATIENCE, "it waited out the grace with nothing left to do");
        assert_eq!(admitted.map(text), ["/held", "/queued"]);
    });
}

#[test]
fn what_is_left_after_the_grace_fails() {
    scenario(|| {
        let (server, client) = (holding_for_ever(), audited());
        let (pending, start) = (client.get(server.url("/held")).send(), Instant::now());
        client.shutdown(SHORT).unwrap();
        assert!(start.elapsed() >= SHORT);
        assert_eq!(failure(pending).kind(), ErrorKind::Shutdown);
    });
}

#[test]
fn every_caller_of_shutdown_waits_for_a_callback_that_is_running() {
    scenario(|| {
        let (server, client) = (Server::start(echo_target), audited());
        let entered = Gate::new();
        let (inner, left) = (entered.clone(), Gate::new());
        let leaving = left.clone();
        in_callback(client.get(server.url("/")), move |_| {
            inner.open();
            dawdle(SHORT);
            leaving.open();
        });
        entered.wait();

        let shut_down = || {
            client.shutdown(Duration::ZERO).unwrap();
            assert!(left.is_open());
        };
        thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(shut_down)));
    });
}

#[test]
fn no_descriptor_is_left_after_shutdown_although_the_client_is_kept() {
    scenario(|| {
        let server = https().start(echo_target);
        let before = process::descriptors();
        let client = audited();
        success(client.warm_up(server.url("/"), 4));
        client.shutdown(Duration::ZERO).unwrap();
        eventually(|| server.accepts() == 4 && server.open() == 0);
        // Each holds the server's end of a connection until it ends.
        eventually(|| process::threads("mock-peer").is_empty());
        if Mode::under_test() == Mode::Driven {
            // A driver keeps its own descriptor until its thread drops it.
            eventually(|| process::threads("moorline-io").is_empty());
        }
        assert_eq!(process::descriptors(), before);
    });
}

#[test]
fn a_request_that_races_a_shutdown_is_refused_or_completed() {
    scenario(|| {
        let server = Server::builder().unrecorded().start(echo_target);
        for round in 0..30 {
            let client = Audited::new(builder().max_per_route(2));
            let (admitted, completed) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
            let send = || {
                let completed = completed.clone();
                client.get(server.url("/")).send_then(move |_| _ = completed.fetch_add(1, SeqCst))
            };
            let flood =
                || _ = admitted.fetch_add((0..2000).map_while(|_| send().ok()).count(), SeqCst);

            let completed_by_then = thread::scope(|scope| {
                (0..2).for_each(|_| _ = scope.spawn(flood));
                eventually(|| completed.load(SeqCst) >= round % 4 * 10);
                client.shutdown(Duration::ZERO).unwrap();
                completed.load(SeqCst)
            });
            assert_eq!(
                (completed_by_then, completed.load(SeqCst)),
                (admitted.load(SeqCst), admitted.load(SeqCst))
            );
        }
    });
}

#[test]
fn requests_outlive_the_last_client_and_then_the_threads_end() {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) = (Server::start(holding(&gate)), builder().max_per_route(1).launch());
        let admitted = ["/held", "/queued"].map(|target| client.get(server.url(target)).send());
        drop(client);

        arrival(&server, "/held");
        gate.open();
        assert_eq!(admitted.map(text), ["/held", "/queued"]);
        eventually(|| server.open() == 0 && process::threads("moorline-").is_empty());
    });
}

#[test]
fn the_last_client_may_be_dropped_in_a_callback() {
    scenario(|| {
        let gate = Gate::new();
        let (server, client) = (Server::start(holding(&gate)), builder().launch());
        let (_, report) = in_callback(client.get(server.url("/held")), move |outcome| {
            drop(client);
            outcome
        });
        gate.open();
        assert_eq!(report.get().unwrap().body(), "/held");
    });
}
