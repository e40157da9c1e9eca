//! A body that can be read only once goes again if its request is disowned, and only then.

use std::io::Cursor;

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use moorline::{ErrorKind, Replay, Upload};
use moorline_tests::{KIB, MIB, assert_same, noise};

use crate::mock::Script;
use crate::mock::frame::*;
use crate::rig::Rig;

#[test]
fn a_streamed_body_that_is_disowned_goes_again_from_its_start() {
    let rig = Rig::new();
    rig.warm();
    let (mut sender, upload) = Upload::channel(None);
    let call = rig.open(Method::POST, |request| request.body(upload));
    sender.send_blocking("one ").unwrap();
    call.drain_to(4);
    call.link.go_away(1, NO_ERROR);

    let call = call.again(&rig.origin);
    sender.send_blocking("two").unwrap();
    let trailer = (HeaderName::from_static("x-sum"), HeaderValue::from_static("7"));
    sender.finish_with_trailers(HeaderMap::from_iter([trailer]));
    call.drain();
    call.reset(REFUSED_STREAM);

    let call = call.again(&rig.origin);
    call.drain();
    assert_eq!(call.record().upload, b"one two");
    assert_eq!(call.record().trailers.unwrap().get("x-sum"), Some("7"));
    call.serve();
}

#[test]
fn a_reader_that_is_disowned_goes_again_whatever_its_length() {
    for length in [0, 10, 64 * KIB, 3 * MIB] {
        for stated in [None, Some(length as u64)] {
            let rig = Rig::scripted(Script { refills_streams: false, ..Script::default() });
            let upload = Upload::from_reader(Cursor::new(noise(length)), stated);
            let call = rig.open(Method::POST, |request| request.body(upload));
            call.until(|record| record.is_uploaded || record.upload.len() == 65_535);
            call.reset(REFUSED_STREAM);

            let call = call.again(&rig.origin);
            call.grant(3 * MIB);
            call.drain();
            assert_same(&call.record().upload, &noise(length));
            call.serve();
        }
    }
}

#[test]
#[cfg(feature = "multipart")]
fn a_form_that_is_disowned_within_a_reader_goes_again_with_all_its_parts() {
    use moorline::multipart::{Form, Part};

    let rig = Rig::scripted(Script { refills_streams: false, ..Script::default() });
    let reader = |letter| Part::reader(Cursor::new(vec![letter; MIB]), Some(MIB as u64));
    let form = Form::new().part("a", reader(b'<')).part("b", reader(b'>'));
    let call = rig.open(Method::POST, |request| request.multipart(form));
    call.until(|record| record.upload.len() == 65_535);
    let start = call.record().upload;
    call.reset(REFUSED_STREAM);

    let call = call.again(&rig.origin);
    call.grant(3 * MIB);
    call.drain();
    let mut upload = call.record().upload;
    assert!(upload.starts_with(&start) && upload.ends_with(b"--\r\n"));
    upload.retain(|byte| b"<>".contains(byte));
    assert_same(&upload, &[vec![b'<'; MIB], vec![b'>'; MIB]].concat());
    call.serve();
}

#[test]
fn a_streamed_body_that_may_have_been_taken_is_not_replayed() {
    let rig = Rig::new();
    rig.warm();
    let upload = Upload::from_reader(Cursor::new("order"), None);
    let call = rig.open(Method::PUT, |request| request.replay(Replay::Always).body(upload));
    call.drain();
    call.link.hang_up();
    assert_eq!(call.fail().kind(), ErrorKind::ConnectionClosed);
}
