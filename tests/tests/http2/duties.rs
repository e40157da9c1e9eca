//! What the client owes the server: acknowledgements, and respect for its windows and limits.
//! The mock server asserts these on every frame.

use http::Method;
use moorline::{Delivery, ErrorKind};
use moorline_tests::{Fetch, MIB, ROOMY, assert_same, eventually, noise};

use crate::mock::Script;
use crate::mock::frame::*;
use crate::rig::{Call, Rig};

fn with_fixed_window(bytes: u32) -> Rig {
    let rig =
        Rig::scripted(Script { refills_streams: false, ..Script::with_setting(WINDOW, bytes) });
    rig.warm();
    rig
}

#[test]
fn each_settings_frame_is_acknowledged_once_even_within_a_response() {
    let rig = Rig::new();
    let call = rig.get();
    call.head(200, &[]);
    call.link.with(|session| {
        session.settings(&[]);
        session.settings(&[(MAX_STREAMS, 50)]);
        session.settings(&[(WINDOW, 100_000)]);
    });
    call.link.sync();
    call.end("hello");
    rig.succeeds(call);
}

#[test]
fn each_ping_is_answered_once_whether_idle_or_busy() {
    let rig = Rig::new();
    let link = rig.warm();
    link.sync();
    let call = rig.get();
    link.with(|session| (0..20).for_each(|payload| session.ping(payload)));
    link.sync();
    call.reply();
    rig.succeeds(call);
}

#[test]
fn an_upload_gets_through_a_window_of_seven_bytes() {
    let rig = Rig::scripted(Script::with_setting(WINDOW, 7));
    rig.warm();
    rig.burst(1, 500).succeed();
    assert_same(&rig.origin.arrivals("/auto")[0].upload, &noise(500));
}

#[test]
fn an_upload_waits_at_a_closed_window_and_holds_up_no_other_request() {
    let rig = with_fixed_window(0);
    let call = rig.post(1_000);
    assert_eq!(rig.warm(), call.link);
    call.grant(999);
    call.drain_to(999);
    call.link.settle();
    call.grant(1);
    call.reply();
    assert_same(&call.record().upload, &noise(1_000));
    rig.succeeds(call);
}

#[test]
fn an_upload_that_never_gets_window_times_out_and_is_reset() {
    let rig = with_fixed_window(10);
    let call = rig.open(Method::POST, |request| request.body(noise(1_000)).read_timeout(ROOMY));
    assert_eq!(call.wait_for_reset(), CANCEL);
    assert_eq!(call.fail().kind(), ErrorKind::ReadTimeout);
}

#[test]
fn a_window_that_settings_took_below_zero_is_paid_off_first() {
    let rig = with_fixed_window(30_000);
    let call = rig.post(50_000);
    call.drain_to(30_000);
    call.link.settings(&[(WINDOW, 10_000)]);
    call.grant(20_000);
    call.link.settle();
    assert_eq!(call.record().upload.len(), 30_000);
    call.grant(20_000);
    call.reply();
    rig.succeeds(call);
}

#[test]
fn a_window_that_settings_widen_lets_an_upload_go_on() {
    let rig = with_fixed_window(0);
    let call = rig.post(50_000);
    call.link.settings(&[(WINDOW, 50_000)]);
    call.serve();
}

#[test]
fn uploads_share_the_connections_window() {
    let script = Script { refills_connection: false, ..Script::with_setting(WINDOW, MIB as u32) };
    let rig = Rig::scripted(script);
    let link = rig.warm();
    let burst = rig.burst(4, 50_000);
    link.until(|session| session.upload_window == 0);
    link.settle();
    link.with(|session| {
        session.script.refills_connection = true;
        session.grant(0, 10_000);
    });
    burst.succeed();
}

#[test]
fn a_large_head_and_a_wide_window_still_make_small_frames() {
    let rig = Rig::scripted(Script::with_setting(WINDOW, 4 * MIB as u32));
    rig.warm().with(|session| session.grant(0, 4 * MIB));
    let path = format!("/auto?{}", "XZ".repeat(20_000));
    let neighbour = rig.burst(1, MIB);
    rig.client.post(rig.origin.url(&path)).body(noise(MIB)).succeed();
    neighbour.succeed();
    assert_eq!(rig.origin.arrivals(&path).len(), 1);
}

#[test]
fn a_head_over_the_servers_limit_is_refused_unsent() {
    let rig = Rig::scripted(Script::with_setting(MAX_HEAD_SIZE, 2_000));
    let link = rig.warm();
    let error = rig.client.get(rig.origin.url("/auto")).header("x-long", "a".repeat(3_000)).fail();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::InvalidRequest, Delivery::NotSent));
    assert_eq!(rig.warm(), link);
}

#[test]
fn a_table_size_of_zero_is_announced_and_kept() {
    let rig = Rig::new();
    rig.warm().settings(&[(TABLE_SIZE, 0)]);
    let call = rig.get();
    assert_eq!(call.record().head.encoded[0], 0x20);
    call.reply();
    rig.succeeds(call);
}

#[test]
fn requests_beyond_the_stream_limit_all_succeed() {
    let rig = Rig::scripted(Script::with_setting(MAX_STREAMS, 2));
    rig.warm();
    rig.burst(30, 10).succeed();
}

#[test]
fn a_stream_limit_of_zero_is_a_pause() {
    let rig = Rig::new();
    let link = rig.warm();
    link.settings(&[(MAX_STREAMS, 0)]);
    let burst = rig.burst(1, 10);
    link.settle();
    link.settings(&[(MAX_STREAMS, 1)]);
    burst.succeed();
}

#[test]
fn a_server_that_allows_no_streams_is_not_dialled_in_a_loop() {
    let rig = Rig::scripted(Script::with_setting(MAX_STREAMS, 0));
    let error = rig.client.post(rig.origin.url("/auto")).timeout(ROOMY).fail();
    assert!(error.is_timeout(), "{error}");
    assert!(rig.origin.accepts() <= 2, "{} dials", rig.origin.accepts());
}

#[test]
fn streams_refused_for_a_limit_that_was_not_yet_known_are_sent_again() {
    let rig = Rig::scripted(Script { starts_mute: true, ..Script::with_setting(MAX_STREAMS, 2) });
    let paths = Vec::from_iter((0..6).map(|_| rig.request(Method::POST)));
    let calls = Vec::from_iter(paths.into_iter().map(|(request, path)| (request.send(), path)));
    eventually(|| rig.origin.arrivals("").len() == 6);
    assert_eq!(rig.origin.arrivals("").iter().filter(|it| it.is_disowned).count(), 4);
    rig.origin.link(0).with(|session| session.is_mute = false);
    let streams = Vec::from_iter(calls.iter().map(|(_, path)| rig.origin.take(path)));
    for (stream, (pending, _)) in streams.into_iter().zip(calls) {
        Call { pending, stream }.serve();
    }
}
