//! Uploads: beside their own response, as gRPC needs, and beside other requests.

use http::{HeaderMap, HeaderValue, Method};
use moorline::{Body, ErrorKind, ResponseExt, Upload, UploadSender};
use moorline_tests::{
    KIB, MIB, assert_same, background, block_on, eventually, noise, read_all, success,
};

use crate::mock::frame::*;
use crate::mock::{Script, Stream};
use crate::rig::Rig;

/// A call whose two bodies are both open.
fn conversation(rig: &Rig) -> (UploadSender, Body, Stream) {
    let (sender, upload) = Upload::channel(None);
    let (pending, stream) = rig.open_by(Method::POST, |it| it.body(upload).send_streaming());
    stream.head(200, &[]);
    (sender, success(pending).into_body(), stream)
}

#[test]
fn both_bodies_flow_at_once_and_both_end_with_trailers() {
    for script in [Script::default(), Script::secure()] {
        let rig = Rig::scripted(script);
        let (mut sender, mut body, stream) = conversation(&rig);
        for round in 1..=5 {
            sender.send_blocking("ping").unwrap();
            stream.drain_to(4 * round);
            stream.data("pong");
            assert_eq!(block_on(body.chunk()).unwrap().unwrap(), "pong");
        }
        let (mut trailers, mut secret) = (HeaderMap::new(), HeaderValue::from_static("s"));
        secret.set_sensitive(true);
        trailers.insert("x-checksum", HeaderValue::from_static("42"));
        trailers.insert("x-signature", secret);
        trailers.insert("connection", HeaderValue::from_static("close"));
        sender.finish_with_trailers(trailers);
        stream.drain();
        let trailers = stream.record().trailers.unwrap();
        assert_eq!((trailers.get("x-checksum"), trailers.fields.len()), (Some("42"), 2));
        assert_eq!(trailers.never_indexed, ["x-signature"]);

        stream.trailers(&[("grpc-status", "0")]);
        assert!(matches!(read_all(&mut body), (rest, Ok(())) if rest.is_empty()));
        assert_eq!(body.trailers().unwrap()["grpc-status"], "0");
        assert_eq!(rig.warm(), stream.link);
        assert_eq!(stream.record().reset, None);
    }
}

#[test]
fn trailers_wait_behind_data_that_has_no_window_and_follow_a_stated_length() {
    for length in [None, Some(100_000)] {
        let rig = Rig::scripted(Script { refills_streams: false, ..Script::default() });
        let (mut sender, upload) = Upload::channel(length);
        let call = rig.open(Method::POST, |request| request.body(upload));
        for piece in noise(100_000).chunks(80_000) {
            sender.send_blocking(piece.to_vec()).unwrap();
        }
        call.drain_to(65_535);
        let checksum = ("x-checksum".try_into().unwrap(), HeaderValue::from_static("42"));
        sender.finish_with_trailers(HeaderMap::from_iter([checksum]));
        call.link.settle();
        call.grant(100_000 - 65_535);
        call.drain();
        assert_same(&call.record().upload, &noise(100_000));
        assert_eq!(call.record().trailers.expect("trailers").get("x-checksum"), Some("42"));
        call.serve();
    }
}

#[test]
fn an_upload_ends_without_window() {
    let rig = Rig::scripted(Script::with_setting(WINDOW, 0));
    rig.warm();
    let (sender, upload) = Upload::channel(None);
    let call = rig.open(Method::POST, |request| request.body(upload));
    sender.finish();
    call.drain();
    assert!(call.record().trailers.is_none());
    call.serve();
}

#[test]
fn an_upload_from_memory_goes_on_under_a_response() {
    let rig = Rig::scripted(Script { refills_streams: false, ..Script::default() });
    let call = rig.post(300_000);
    call.head(200, &[]);
    for _ in 0..5 {
        call.data(noise(1_000));
        call.link.sync();
        call.grant(50_000);
    }
    call.drain();
    call.end("done");
    assert!(!rig.succeeds(call).info().upload_cut);
}

#[test]
fn a_server_may_end_the_call_while_the_caller_has_more_to_send() {
    let rig = Rig::new();
    let (mut sender, mut body, stream) = conversation(&rig);
    stream.trailers(&[("grpc-status", "3")]);
    stream.reset(NO_ERROR);
    read_all(&mut body).1.unwrap();
    assert_eq!(body.trailers().unwrap()["grpc-status"], "3");
    eventually(|| sender.send_blocking("late").is_err());
    assert_eq!(rig.warm(), stream.link);
}

#[test]
fn a_success_that_ends_without_a_reset_still_gets_the_rest_of_the_upload() {
    let rig = Rig::new();
    let (mut sender, mut body, stream) = conversation(&rig);
    stream.trailers(&[("x-checksum", "0")]);
    stream.link.sync();
    sender.send_blocking("rest").unwrap();
    sender.finish();
    stream.drain();
    assert_eq!(stream.record().upload, b"rest");
    read_all(&mut body).1.unwrap();
}

#[test]
fn a_grpc_status_ends_the_call_although_the_server_sends_no_reset() {
    let rig = Rig::new();
    let (mut sender, mut body, stream) = conversation(&rig);
    stream.trailers(&[("grpc-status", "3")]);
    stream.wait_for_reset();
    read_all(&mut body).1.unwrap();
    assert_eq!(body.trailers().unwrap()["grpc-status"], "3");
    eventually(|| sender.send_blocking("late").is_err());

    // An error may be a head alone.
    let rig = Rig::scripted(Script { refills_streams: false, ..Script::default() });
    let call = rig.post(MIB);
    call.only_head(200, &[("grpc-status", "12")]);
    call.wait_for_reset();
    assert!(rig.succeeds(call).info().upload_cut);
}

#[test]
fn a_refusal_that_ends_the_response_stops_the_upload_and_frees_the_stream() {
    let rig = Rig::scripted(Script { refills_streams: false, ..Script::default() });
    let call = rig.post(MIB);
    call.only_head(413, &[]);
    call.wait_for_reset();
    assert!(rig.succeeds(call).info().upload_cut);
}

#[test]
fn an_upload_that_is_given_up_is_reset_and_never_looks_whole() {
    let ways: [fn(UploadSender); 2] = [drop, |sender| sender.abort("no more")];
    let rig = Rig::new();
    for give_up in ways {
        let (mut sender, mut body, stream) = conversation(&rig);
        sender.send_blocking("half").unwrap();
        stream.drain_to(4);
        give_up(sender);
        stream.wait_for_reset();
        assert!(!stream.record().is_uploaded);
        assert_eq!(read_all(&mut body).1.unwrap_err().kind(), ErrorKind::Upload);
    }
    assert_eq!(rig.origin.accepts(), 1);
}

#[test]
fn an_upload_waits_for_100_continue() {
    let rig = Rig::new();
    let call = rig.open(Method::POST, |request| request.body("order").expect_continue());
    assert_eq!(call.record().head.get("expect"), Some("100-continue"));
    assert_eq!(call.record().upload, b"");
    call.head(100, &[]);
    call.serve();
}

#[test]
fn a_small_upload_does_not_wait_for_large_ones() {
    let script = Script { refills_connection: false, ..Script::with_setting(WINDOW, LAST_ID) };
    let rig = Rig::scripted(script);
    let link = rig.warm();
    let large = [rig.post(4 * MIB), rig.post(4 * MIB)];
    link.until(|session| session.upload_window == 0);
    let small = rig.post(100);
    // One frame for each of the three.
    link.with(|session| session.grant(0, 3 * 16 * KIB));
    small.serve();

    link.with(|session| session.grant(0, MIB));
    link.until(|session| session.upload_window == 0);
    let [first, second] = large.each_ref().map(|call| call.record().upload.len());
    assert!(first.abs_diff(second) <= 100 * KIB, "{first} and {second}");
}

#[test]
fn a_request_overtakes_an_upload_that_has_filled_the_socket() {
    let rig = Rig::scripted(Script::with_setting(WINDOW, LAST_ID));
    let link = rig.warm();
    link.with(|session| session.grant(0, 1 << 30));
    link.sync();
    let (mut sender, upload) = Upload::channel(None);
    let large = rig.open(Method::POST, |request| request.body(upload));
    let piece = noise(256 * KIB);
    let feeder =
        background(move || (0..1_024).all(|_| sender.send_blocking(piece.clone()).is_ok()));
    large.drain_to(MIB);
    rig.burst(5, 100).succeed();
    drop(large);
    assert!(!feeder(), "the small requests waited for 256 MiB");
}
