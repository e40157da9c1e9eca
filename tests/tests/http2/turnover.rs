//! GOAWAY, refused streams and early answers: what may be sent again, and how often.

use std::io::{self, Write};

use http::Method;
use moorline::{CloseReason, Delivery, ErrorKind, Replay, ResponseExt, Upload};
use moorline_tests::{Fetch, MIB, assert_same, cause, closes, eventually, noise, success};

use crate::mock::frame::*;
use crate::mock::{OnRequest, Script, Stream};
use crate::rig::{Rig, knowing};

#[test]
fn after_a_warning_new_requests_go_elsewhere_and_an_accepted_one_finishes() {
    let rig = Rig::new();
    let call = rig.post(10);
    call.head(200, &[]);
    call.data("first");
    call.link.go_away(LAST_ID, NO_ERROR);
    call.link.sync();
    assert_ne!(rig.warm(), call.link);
    call.link.go_away(call.id, NO_ERROR);
    call.end("second");
    call.link.hang_up();
    call.succeed();
    eventually(|| closes(&rig.client) == [(CloseReason::ServerDeclined, 1)]);
}

#[test]
fn an_upload_goes_on_after_a_goaway_that_accepts_it() {
    let rig = Rig::scripted(Script { refills_streams: false, ..Script::default() });
    let call = rig.post(100_000);
    let link = call.link.clone();
    link.go_away(call.id, NO_ERROR);
    link.sync();
    call.grant(100_000);
    call.serve();
    link.wait_for_close();
}

#[test]
fn a_post_that_the_server_disowns_is_sent_again_whole() {
    let ways: [fn(&Stream); 3] = [
        |stream| stream.link.go_away(stream.id - 2, NO_ERROR),
        |stream| stream.link.go_away(stream.id - 2, ENHANCE_YOUR_CALM),
        |stream| stream.reset(REFUSED_STREAM),
    ];
    for (disown, length) in ways.into_iter().flat_map(|way| [(way, 10), (way, 200_000)]) {
        let rig = Rig::with(knowing().replay(Replay::Never), Script::default());
        rig.warm();
        let call = rig.post(length);
        call.drain();
        disown(&call);
        let call = call.again(&rig.origin);
        call.drain();
        assert_same(&call.record().upload, &noise(length));
        assert_eq!(call.serve().info().attempts, 2);
    }
}

#[test]
fn a_post_that_may_have_run_fails_and_is_not_repeated() {
    let ways: [(fn(&Stream), _, _); 4] = [
        (
            |stream| stream.link.go_away(stream.id, NO_ERROR),
            ErrorKind::ConnectionClosed,
            Some(NO_ERROR),
        ),
        (
            |stream| stream.link.go_away(stream.id, ENHANCE_YOUR_CALM),
            ErrorKind::ConnectionClosed,
            Some(ENHANCE_YOUR_CALM),
        ),
        (|stream| stream.reset(INTERNAL_ERROR), ErrorKind::Reset, Some(INTERNAL_ERROR)),
        (|_| {}, ErrorKind::ConnectionClosed, None),
    ];
    for (end, kind, code) in ways {
        let rig = Rig::new();
        rig.warm();
        let call = rig.post(10);
        call.drain();
        end(&call);
        call.link.hang_up();
        // Otherwise the next request may race the FIN.
        call.link.wait_for_close();
        let error = rig.fails(call);
        assert_eq!(
            (error.kind(), error.http2_code(), error.delivery()),
            (kind, code, Delivery::MaybeSent),
            "{error}"
        );
    }
}

#[test]
fn a_refusal_after_the_response_has_begun_is_not_believed() {
    let rig = Rig::new();
    let call = rig.post(10);
    call.head(200, &[]);
    call.reset(REFUSED_STREAM);
    assert_eq!(rig.fails(call).delivery(), Delivery::ResponseBegun);
    assert_eq!(rig.origin.arrivals("").len(), 2);
}

#[test]
fn a_streamed_body_that_is_past_its_first_mebibyte_is_not_sent_again() {
    let rig = Rig::new();
    let (mut sender, upload) = Upload::channel(None);
    let call = rig.open(Method::POST, |request| request.body(upload));
    sender.send_blocking(noise(MIB + 1)).unwrap();
    call.drain_to(MIB + 1);
    sender.send_blocking("gone").unwrap();
    call.drain_to(MIB + 5);
    call.reset(REFUSED_STREAM);
    assert_eq!(rig.fails(call).http2_code(), Some(REFUSED_STREAM));
    assert!(sender.send_blocking("more").is_err());
}

#[test]
fn a_request_that_is_always_turned_away_is_sent_nine_times() {
    let ways: [(OnRequest, _); 3] = [
        (|session, _| session.go_away(0, NO_ERROR), NO_ERROR),
        (|session, _| session.go_away(0, ENHANCE_YOUR_CALM), ENHANCE_YOUR_CALM),
        (|session, id| session.reset(id, REFUSED_STREAM), REFUSED_STREAM),
    ];
    for (turn_away, code) in ways {
        let rig = Rig::scripted(Script::on_request(turn_away));
        let error = rig.client.post(rig.origin.url("/")).body("order").fail();
        assert_eq!(error.http2_code(), Some(code), "{error}");
        assert_eq!((rig.origin.arrivals("").len(), error.info().attempts), (9, 9), "{error}");
    }
}

#[test]
fn constant_turnover_fails_no_post_and_repeats_none() {
    let every_tenth: OnRequest = |session, id| {
        if id == 19 {
            session.go_away(id, NO_ERROR);
        }
    };
    for script in [Script::default(), Script::secure()] {
        let rig = Rig::with(knowing().io_threads(2), Script { on_request: every_tenth, ..script });
        for length in [0, 100, 20_000] {
            rig.burst(150, length).succeed();
        }
        assert_eq!(rig.origin.arrivals("").iter().filter(|it| !it.is_disowned).count(), 450);
        assert!(rig.origin.accepts() >= 45);
    }
}

/// Were their order lost, those in the middle would be left out again and again.
#[test]
fn requests_that_a_goaway_leaves_out_keep_their_place_in_line() {
    let rig = Rig::scripted(Script::on_request(|session, id| {
        if id == 9 {
            session.go_away(id, NO_ERROR);
        }
    }));
    rig.burst(1_000, 10).succeed();
}

#[test]
fn a_server_that_takes_one_request_for_each_connection_serves_a_burst() {
    let rig = Rig::scripted(Script::on_request(|session, id| {
        if id == 1 {
            session.go_away(id, NO_ERROR);
        }
    }));
    rig.burst(200, 10).succeed();
}

#[test]
fn an_idle_connection_that_is_sent_away_is_closed() {
    let rig = Rig::new();
    let link = rig.warm();
    link.go_away(1, NO_ERROR);
    link.wait_for_close();
    assert_eq!(rig.post(10).serve().info().attempts, 1);
    assert_eq!(closes(&rig.client), [(CloseReason::ClosedByPeer, 1)]);
}

#[test]
fn a_server_that_sends_idle_connections_away_is_no_churn() {
    let rig = Rig::new();
    let earlier = rig.client.snapshot();
    success(rig.client.warm_up(rig.origin.url("/"), 20));
    for link in (0..20).map(|index| rig.origin.link(index)) {
        link.sync();
        link.go_away(0, NO_ERROR);
        link.wait_for_close();
    }
    assert_eq!(rig.client.snapshot().diagnose(&earlier), []);
}

#[test]
fn a_reset_after_a_whole_response_stops_the_upload_and_keeps_the_response() {
    for status in [200, 413] {
        let rig = Rig::scripted(Script { refills_streams: false, ..Script::default() });
        let call = rig.post(MIB);
        call.drain_to(1);
        call.head(status, &[]);
        call.end("enough");
        call.reset(NO_ERROR);
        assert!(rig.succeeds(call).info().upload_cut);
    }
}

#[test]
fn a_goaway_is_found_behind_a_failed_write() {
    let rig = Rig::new();
    let link = rig.warm();
    let release = rig.block_reactor();
    let burst = rig.burst(5, 100_000);
    link.go_away(3, NO_ERROR);
    link.until(|session| session.outbox.is_empty());
    link.abort();
    link.wait_for_reset();
    release.open();
    burst.succeed();
}

#[test]
fn a_reset_that_a_write_has_met_is_the_source_of_the_error() {
    let rig = Rig::new();
    let call = rig.post(10);
    call.drain();
    // A callback's request is written before the reactor polls again.
    let (link, next) = (call.link.clone(), rig.client.get(rig.origin.url("/auto")));
    let reset_and_send = move |_| {
        link.abort();
        link.wait_for_reset();
        _ = next.send_then(drop);
    };
    rig.client.get(rig.origin.url("/auto")).send_then(reset_and_send).unwrap();
    let error = call.fail();
    assert_eq!(
        cause::<io::Error>(&error).map(io::Error::kind),
        Some(io::ErrorKind::ConnectionReset)
    );
}

#[test]
fn a_file_that_was_refused_is_sent_again_from_its_start() {
    let (rig, mut file) = (Rig::new(), tempfile::tempfile().unwrap());
    file.write_all(&noise(MIB)).unwrap();
    let upload = Upload::from_file_range(file, 0..MIB as u64).unwrap();
    let call = rig.open(Method::POST, |request| request.body(upload));
    call.drain_to(1);
    call.reset(REFUSED_STREAM);
    let call = call.again(&rig.origin);
    call.drain();
    assert_same(&call.record().upload, &noise(MIB));
    call.serve();
}

#[test]
fn the_gets_on_a_lost_connection_are_replayed_together_and_its_posts_fail() {
    let rig = Rig::new();
    let link = rig.warm();
    let (gets, post) = (Vec::from_iter((0..20).map(|_| rig.get())), rig.post(10));
    link.abort();
    assert_eq!(post.fail().setting(), Some("replay"));
    for call in gets {
        assert_eq!(call.again(&rig.origin).serve().info().attempts, 2);
    }
    assert!(rig.origin.accepts() <= 3, "{} connections", rig.origin.accepts());
}
