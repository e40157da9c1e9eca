//! A request that is given up costs one stream. A connection that has gone silent is left.

use std::time::Instant;

use http::Method;
use moorline::{CloseReason, Delivery, ErrorKind, Flow};
use moorline_tests::{
    Fetch, MIB, ROOMY, SHORT, block_on, closes, consume, eventually, failure, ms, noise, outlast,
    success,
};

use crate::mock::Script;
use crate::mock::frame::*;
use crate::rig::{Call, Rig, knowing};

#[test]
fn giving_up_resets_one_stream_and_spares_its_neighbour() {
    let rig = Rig::new();
    let neighbour = rig.get();

    let timed = rig.open(Method::GET, |request| request.timeout(ROOMY));
    let silent = rig.open(Method::GET, |request| request.read_timeout(ROOMY));
    let cancelled = rig.get();
    cancelled.pending.handle().unwrap().cancel();
    let oversized = rig.open(Method::GET, |request| request.max_body_size(3));
    oversized.head(200, &[]);
    oversized.data("four");
    for (call, kind) in [
        (timed, ErrorKind::Timeout),
        (silent, ErrorKind::ReadTimeout),
        (cancelled, ErrorKind::Cancelled),
        (oversized, ErrorKind::BodyTooLarge),
    ] {
        assert_eq!((call.wait_for_reset(), &call.link), (CANCEL, &neighbour.link));
        assert_eq!(call.fail().kind(), kind);
    }

    let Call { pending, stream } = rig.get();
    drop(pending);
    assert_eq!(stream.wait_for_reset(), CANCEL);

    let (pending, stream) = rig.open_by(Method::GET, |request| request.send_streaming());
    stream.head(200, &[]);
    drop(success(pending));
    assert_eq!(stream.wait_for_reset(), CANCEL);

    let (_report, stream) = rig.open_by(Method::GET, |request| consume(request, || Flow::Cancel));
    stream.head(200, &[]);
    stream.data("enough");
    assert_eq!(stream.wait_for_reset(), CANCEL);

    neighbour.reply();
    rig.succeeds(neighbour);
}

#[test]
fn a_stream_that_ends_well_is_not_reset() {
    let rig = Rig::new();
    rig.burst(20, 100).succeed();
    rig.warm().settle();
    assert!(rig.origin.arrivals("").iter().all(|record| record.reset.is_none()));
}

#[test]
fn a_head_that_crosses_our_reset_still_changes_the_table() {
    let rig = Rig::new();
    let (neighbour, Call { pending, stream }) = (rig.get(), rig.get());
    drop(pending);
    stream.wait_for_reset();
    stream.only_head(203, &[("x-late", "entry")]);
    neighbour.only_head(203, &[("x-late", "entry")]);
    assert_eq!(rig.succeeds(neighbour).headers()["x-late"], "entry");
}

/// The connection's window is 1 GiB, and its credit comes back in large steps.
#[test]
fn data_that_crosses_our_reset_is_given_back_to_the_connections_window() {
    let rig = Rig::new();
    let link = rig.warm();
    let (full, piece) = (link.with(|session| session.download_window), noise(4 * MIB));
    let mut sent = 0;
    while link.with(|session| session.download_window) == full - sent {
        assert!(sent < full, "no credit has come back");
        let Call { pending, stream } = rig.get();
        assert_eq!(stream.link, link);
        stream.head(200, &[]);
        drop(pending);
        stream.wait_for_reset();
        stream.data(&piece);
        sent += piece.len() as i64;
        link.with(|session| session.stream(stream.id).download = Vec::new());
        link.sync();
    }
    assert_eq!(rig.warm(), link);
}

#[test]
fn a_storm_of_timeouts_stays_under_the_reset_limits_of_servers() {
    const STORM: usize = 600;
    let client = knowing().max_total(2 * STORM).max_per_route(2 * STORM);
    let rig = Rig::with(client, Script::with_setting(MAX_STREAMS, 1_000));
    rig.warm();
    let bystander = rig.get();
    let storm = (0..STORM).map(|_| rig.request(Method::GET).0.read_timeout(ROOMY).send());
    for pending in Vec::from_iter(storm) {
        assert!(failure(pending).is_timeout());
    }
    rig.burst(10, 10).succeed();
    let first = bystander.link.clone();
    bystander.serve();
    // The server has then read every reset on it.
    first.wait_for_close();

    let resets = Vec::from_iter((0..rig.origin.accepts()).map(|index| {
        let link = rig.origin.link(index);
        link.with(|session| session.streams.values().filter(|it| it.reset.is_some()).count())
    }));
    assert_eq!(resets.iter().max(), Some(&150), "{resets:?}");
}

/// Each round stays under the limit of 150 in 30 s.
#[test]
#[ignore = "takes half a minute"]
fn resets_that_are_half_of_its_streams_replace_a_connection_at_200() {
    let rig = Rig::with(knowing().idle_timeout(ms(60_000)), Script::default());
    let link = rig.warm();
    for round in 0..2 {
        outlast(ms(30_000) * round);
        for _ in 0..100 {
            let Call { pending, stream } = rig.get();
            drop(pending);
            assert_eq!((stream.wait_for_reset(), &stream.link), (CANCEL, &link));
        }
    }
    link.wait_for_close();
    assert_ne!(rig.warm(), link);
    assert_eq!(closes(&rig.client), [(CloseReason::Abandoned, 1)]);
}

#[test]
fn a_timeout_on_a_sound_connection_costs_no_dial() {
    let rig = Rig::new();
    let link = rig.warm();
    for _ in 0..3 {
        assert!(rig.request(Method::GET).0.timeout(ROOMY).fail().is_timeout());
        assert_eq!(rig.warm(), link);
    }
}

#[test]
fn no_request_follows_one_that_has_met_silence() {
    let rig = Rig::new();
    rig.warm().with(|session| session.is_deaf = true);
    let request = || rig.client.post(rig.origin.url("/auto")).timeout(ROOMY);
    assert_eq!(request().fail().kind(), ErrorKind::Timeout);
    assert!(!request().succeed().reused);
}

#[test]
#[ignore = "takes 16 s"]
fn a_connection_that_stays_silent_fails_its_remaining_requests() {
    let rig = Rig::new();
    let patient = rig.post(10);
    patient.link.sync();
    patient.link.with(|session| session.is_deaf = true);
    let began = Instant::now();
    assert!(rig.request(Method::GET).0.timeout(ROOMY).fail().is_timeout());
    outlast(ms(10_000));
    let error = patient.fail();
    assert_eq!(
        (error.kind(), error.delivery()),
        (ErrorKind::ConnectionClosed, Delivery::MaybeSent)
    );
    assert!(began.elapsed() >= ms(16_000), "{error}");
    assert_eq!(closes(&rig.client), [(CloseReason::FoundDead, 1)]);
    rig.warm();
}

#[test]
fn a_silent_connection_is_found_and_left() {
    let rig = Rig::new();
    let silent = rig.warm();
    silent.with(|session| session.is_deaf = true);
    let request = || rig.client.get(rig.origin.url("/auto")).timeout(SHORT);
    assert_eq!(request().fail().kind(), ErrorKind::Timeout);
    eventually(|| closes(&rig.client) == [(CloseReason::PresumedDead, 1)]);
    assert_ne!(rig.warm(), silent);
}

#[test]
fn a_connection_that_only_seemed_silent_still_serves_its_streams() {
    let rig = Rig::new();
    let patient = rig.get();
    patient.link.sync();
    patient.link.with(|session| session.is_deaf = true);
    eventually(|| block_on(rig.client.get(rig.origin.url("/auto")).timeout(SHORT).send()).is_ok());
    // The probe's timer is due before this one.
    assert!(rig.request(Method::GET).0.timeout(ms(1100)).fail().is_timeout());
    patient.link.with(|session| session.is_deaf = false);
    let link = patient.link.clone();
    patient.serve();
    link.wait_for_close();
}
