//! Responses that must never look complete, and floods.

use moorline::{Delivery, ErrorKind};

use crate::mock::frame::*;
use crate::mock::{Fields, Link, Script, Stream};
use crate::rig::Rig;

fn respond(stream: &Stream, status: Option<u16>, fields: Fields<'_>) {
    stream.link.with(|session| {
        session.headers(stream.id, status, fields, 0);
        session.data(stream.id, b"hello", END_STREAM, None);
    });
}

#[test]
fn a_malformed_response_fails_its_stream_and_no_other() {
    let cases: [(_, fn(&Stream)); 13] = [
        ("short body", |it| respond(it, Some(200), &[("content-length", "6")])),
        ("long body", |it| respond(it, Some(200), &[("content-length", "4")])),
        ("no status", |it| respond(it, None, &[("server", "terse")])),
        ("two statuses", |it| respond(it, Some(200), &[(":status", "200")])),
        ("a request's pseudo-field", |it| respond(it, Some(200), &[(":path", "/")])),
        ("upper case", |it| respond(it, Some(200), &[("X-Loud", "yes")])),
        ("line break", |it| respond(it, Some(200), &[("x-two", "a\r\nb: c")])),
        ("connection field", |it| respond(it, Some(200), &[("transfer-encoding", "chunked")])),
        ("101", |it| respond(it, Some(101), &[])),
        ("large head", |it| respond(it, Some(200), &[("x-long", &"a".repeat(300_000))])),
        ("interim as the end", |it| it.only_head(103, &[])),
        ("data first", |it| it.end("hello")),
        ("status in trailers", |it| {
            it.head(200, &[]);
            it.trailers(&[(":status", "200")]);
        }),
    ];
    let rig = Rig::new();
    let neighbour = rig.get();
    for (name, answer) in cases {
        let call = rig.post(0);
        answer(&call);
        assert_eq!(rig.fails(call).kind(), ErrorKind::Protocol, "{name}");
    }
    neighbour.serve();
    assert_eq!(rig.origin.accepts(), 1);
}

#[test]
fn a_reset_does_not_end_a_body_whatever_its_code() {
    let rig = Rig::new();
    let neighbour = rig.get();
    for code in [INTERNAL_ERROR, NO_ERROR, CANCEL, 0xdead_beef] {
        let call = rig.post(0);
        call.head(200, &[]);
        call.data("half");
        call.reset(code);
        let stream = call.stream.clone();
        let error = rig.fails(call);
        assert_eq!((error.kind(), error.http2_code()), (ErrorKind::Reset, Some(code)));
        assert_eq!(stream.record().reset, None, "a reset gets none in answer");
    }
    neighbour.reply();
    rig.succeeds(neighbour);
}

#[test]
fn a_close_does_not_end_a_body() {
    for script in [Script::default(), Script::secure()] {
        let rig = Rig::scripted(script);
        for close in [Link::hang_up, Link::abort] {
            let call = rig.get();
            call.head(200, &[]);
            call.data("half");
            call.link.sync();
            close(&call.link);
            let error = rig.fails(call);
            assert_eq!(
                (error.kind(), error.delivery()),
                (ErrorKind::ConnectionClosed, Delivery::ResponseBegun)
            );
        }
    }
}

#[test]
fn a_broken_frame_fails_every_stream_and_closes_the_connection() {
    let cases = [
        ("index beyond the table", frame(HEADERS, END_HEADERS | END_STREAM, 1, b"\x88\xfe")),
        ("push", frame(PUSH_PROMISE, END_HEADERS, 1, b"\0\0\0\x02\x82")),
        ("stream that was never opened", frame(HEADERS, END_HEADERS, 99, b"\x88")),
        ("window overflow", frame(WINDOW_UPDATE, 0, 0, &LAST_ID.to_be_bytes())),
        ("short PING", frame(PING, 0, 0, b"short")),
    ];
    for (name, bytes) in cases {
        let rig = Rig::new();
        let calls = [rig.post(0), rig.post(0)];
        let link = calls[0].link.clone();
        link.raw(&bytes);
        for call in calls {
            assert_eq!(rig.fails(call).kind(), ErrorKind::Protocol, "{name}");
        }
        link.wait_for_close();
        assert!(link.with(|session| session.goodbye > Some(NO_ERROR)), "{name}");
    }
}

#[test]
fn a_flood_of_frames_ends_the_connection() {
    let field = [b"\x00\x03x-a\x64", &[b'a'; 100][..]].concat();
    let open_block = frame(HEADERS, 0, 1, b"\x88");
    let cases = [
        ("CONTINUATION", &open_block[..], frame(CONTINUATION, 0, 1, &field.repeat(150))),
        ("empty CONTINUATION", &open_block, frame(CONTINUATION, 0, 1, b"")),
        ("PING", &[], frame(PING, 0, 0, &[0; 8])),
        ("SETTINGS", &[], frame(SETTINGS, 0, 0, b"")),
        ("empty DATA", &frame(HEADERS, END_HEADERS, 1, b"\x88"), frame(DATA, 0, 1, b"")),
    ];
    for (name, first, unit) in cases {
        let rig = Rig::new();
        let call = rig.post(0);
        call.link.sync();
        call.link.with(|session| session.is_deaf = true);
        call.link.raw(first);
        call.link.flood(&unit);
        assert_eq!(rig.fails(call).kind(), ErrorKind::Protocol, "{name}");
    }
}
