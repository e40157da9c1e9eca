//! How a shared connection ends, and what is recorded of its life.

use std::time::Duration;

use http::Method;
use moorline::{Client, CloseReason, Delivery, ErrorKind, ResponseExt};
use moorline_tests::{
    Fetch, PATIENCE, ROOMY, SHORT, background, closes, eventually, outlast, settled,
};

use crate::mock::Script;
use crate::mock::frame::NO_ERROR;
use crate::rig::{Rig, knowing};

#[test]
fn a_connection_past_its_ttl_finishes_its_streams_and_takes_no_more() {
    let rig = Rig::with(knowing().connection_ttl(ROOMY), Script::default());
    let old = rig.get();
    let link = old.link.clone();
    outlast(ROOMY);
    let new = rig.get();
    assert_ne!(new.link, link);
    old.serve();
    link.wait_for_close();
    eventually(|| closes(&rig.client) == [(CloseReason::Ttl, 1)]);
    new.serve();
}

#[test]
fn only_a_connection_without_streams_is_idle() {
    let rig = Rig::with(knowing().idle_timeout(SHORT), Script::default());
    let call = rig.get();
    let link = rig.warm();
    outlast(2 * SHORT);
    assert_eq!(rig.client.close_idle(Duration::ZERO), 0);
    call.serve();
    link.wait_for_close();
    assert_eq!(link.with(|session| session.goodbye), Some(NO_ERROR));
    eventually(|| closes(&rig.client) == [(CloseReason::IdleTimeout, 1)]);
}

#[test]
fn a_servers_pings_do_not_keep_an_idle_connection() {
    let rig = Rig::with(knowing().idle_timeout(ROOMY), Script::default());
    let link = rig.warm();
    eventually(|| {
        link.with(|session| {
            session.ping(0);
            session.is_closed
        })
    });
    eventually(|| closes(&rig.client) == [(CloseReason::IdleTimeout, 1)]);
}

#[test]
fn a_shutdown_lets_open_streams_finish() {
    let rig = Rig::new();
    let calls = [rig.get(), rig.post(100_000)];
    let (link, client) = (calls[0].link.clone(), Client::clone(&rig.client));
    let shutdown = background(move || client.shutdown(PATIENCE));
    eventually(|| {
        let outcome = rig.client.get(rig.origin.url("/auto")).try_fetch();
        outcome.is_err_and(|error| error.kind() == ErrorKind::Shutdown)
    });
    for call in calls {
        call.serve();
    }
    shutdown().unwrap();
    link.wait_for_close();
    assert_eq!(link.with(|session| session.goodbye), Some(NO_ERROR));
}

#[test]
fn a_shutdown_without_grace_fails_each_stream_and_says_how_far_it_got() {
    let rig = Rig::new();
    let (waiting, begun) = (rig.post(10), rig.get());
    begun.head(200, &[]);
    begun.link.sync();
    rig.client.shutdown(Duration::ZERO).unwrap();
    for (call, delivery) in [(waiting, Delivery::MaybeSent), (begun, Delivery::ResponseBegun)] {
        let error = call.fail();
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::Shutdown, delivery));
    }
    assert_eq!(rig.client.stats().connections, 0);
}

#[test]
fn each_stream_has_its_own_timings_and_record() {
    let rig = Rig::scripted(Script::secure());
    let first = rig.get();
    let second = rig.open(Method::POST, |request| request.body("order"));
    second.head(200, &[]);
    second.link.sync();
    outlast(SHORT);
    second.end("late");
    let [first, second] = [first.serve(), second.succeed()].map(|it| it.info().clone());

    assert!(
        !first.reused && first.timings.tls > Duration::ZERO && first.timings.first_byte >= SHORT,
        "{first:?}"
    );
    assert!(
        second.reused && second.timings.tls == Duration::ZERO && second.timings.body >= SHORT,
        "{second:?}"
    );
    assert_eq!(
        (first.connection_id, first.peer),
        (second.connection_id, Some(rig.origin.address()))
    );
    let counters = settled(&rig.client).counters;
    assert_eq!((counters.requests, counters.reuses, counters.dials), (2, 1, 1));
}

#[cfg(feature = "metrics")]
#[test]
fn metrics_count_streams_as_requests_and_their_connection_once() {
    use metrics_util::debugging::{DebugValue, DebuggingRecorder};

    moorline_tests::child::isolated(|| {
        let recorder = DebuggingRecorder::new();
        let reader = recorder.snapshotter();
        recorder.install().unwrap();
        let rig = Rig::new();
        let [first, _second, _third] = [rig.get(), rig.get(), rig.get()];
        let link = first.link.clone();
        first.serve();
        link.sync();

        let series = reader.snapshot().into_vec();
        let level = |name: &str, label: &str| {
            let found = series.iter().find(|(key, ..)| {
                key.key().name() == name && key.key().labels().any(|it| it.value() == label)
            });
            match found.map(|(.., value)| value) {
                Some(DebugValue::Gauge(level)) => level.into_inner(),
                Some(DebugValue::Counter(count)) => *count as f64,
                Some(DebugValue::Histogram(samples)) => samples.len() as f64,
                None => 0.0,
            }
        };
        assert_eq!(level("http.client.active_requests", "http"), 2.0);
        assert_eq!(level("http.client.request.duration", "200"), 1.0);
        assert_eq!(level("http.client.open_connections", "active"), 1.0);
        assert_eq!(level("http.client.open_connections", "idle"), 0.0);
        assert_eq!(level("moorline.connections.opened", "http"), 1.0);
    });
}
