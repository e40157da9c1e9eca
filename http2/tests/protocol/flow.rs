//! Windows in both directions, and the turns of uploads.

use moorline_http2::*;

use crate::link::*;
use crate::transcript::request;
use crate::wire::*;

#[test]
fn an_upload_gets_through_a_tiny_window_and_waits_at_a_closed_one() {
    let mut link = Link::new(&[(WINDOW, 0)]);
    link.post();
    assert_eq!(link.uploaded(), 0);
    link.assert_healthy();
    for _ in 0..3 {
        link.feed(grant(1, 7));
        assert_eq!(link.upload(), [(1, 7)]);
    }
    link.feed(settings(&[(WINDOW, 5)]));
    assert_eq!(link.upload(), [(1, 5)]);
}

#[test]
fn a_window_that_settings_takes_below_zero_is_paid_off_first() {
    let mut link = Link::new(&[(WINDOW, 30_000)]);
    link.post();
    assert_eq!(link.uploaded(), 30_000);
    link.feed([settings(&[(WINDOW, 10_000)]), grant(1, 20_000)].concat());
    assert_eq!(link.uploaded(), 0);
    link.feed(grant(1, 3));
    assert_eq!(link.uploaded(), 3);
}

#[test]
fn uploads_take_turns_at_the_connections_window_which_settings_leaves_alone() {
    let mut link = Link::new(&[(WINDOW, 1 << 20)]);
    for _ in 0..3 {
        link.post();
    }
    assert_eq!(link.upload(), [(1, 16_384), (3, 16_384), (5, 16_384), (1, 16_383)]);
    link.feed(settings(&[(WINDOW, 2 << 20)]));
    assert_eq!(link.uploaded(), 0);
    link.feed(grant(0, 20_000));
    assert_eq!(link.upload(), [(3, 16_384), (5, 3_616)]);
}

#[test]
fn a_request_waits_behind_only_a_bounded_part_of_an_upload() {
    let mut link = Link::new(&[(WINDOW, MAX_U31)]);
    link.feed(grant(0, 1 << 30));
    let upload = link.post();
    let mut queued = 0;
    while link.client.poll_writable().is_some() {
        queued += link.client.send_data(upload, &[0; 100_000], false);
    }
    assert_eq!(queued, MAX_QUEUED_UPLOAD_BYTES);
    assert_eq!(link.client.send_data(upload, b"x", false), 0);
    link.assert_healthy();
    assert_eq!(link.client.poll_writable(), Some((upload, MAX_PAYLOAD)));
}

#[test]
fn a_body_with_nothing_to_send_is_not_asked_again_until_it_is_resumed() {
    let mut link = Link::new(&[]);
    let stream = link.post();
    assert!(link.client.poll_writable().is_some());
    assert_eq!(link.client.send_data(stream, b"", false), 0);
    link.feed([grant(0, 1), grant(1, 1)].concat());
    assert_eq!((link.client.poll_writable(), link.sent()), (None, vec![]));
    link.client.resume_upload(stream);
    link.client.resume_upload(stream);
    assert!(link.client.poll_writable().is_some());
    assert_eq!(link.client.poll_writable(), None);
}

#[test]
fn a_body_ends_only_with_its_last_byte_and_may_follow_its_head_at_once() {
    let mut link = Link::new(&[(WINDOW, 3)]);
    let stream = link.try_open(&request("POST", BodyLength::Known(5)), &[]).unwrap();
    assert_eq!(link.client.send_data(stream, b"hello", true), 3);
    assert_eq!(link.sent()[1..], [Sent::Data { stream: 1, length: 3, ends: false }]);
    link.feed(grant(1, 9));
    assert_eq!(link.client.send_data(stream, b"lo", true), 2);
    assert_eq!(link.client.send_data(stream, b"late", true), 0);
    assert_eq!(link.sent(), [Sent::Data { stream: 1, length: 2, ends: true }]);
    assert_eq!(link.client.poll_writable(), None);
}

#[test]
fn an_upload_goes_on_during_the_response_and_after_it() {
    let mut link = Link::new(&[(WINDOW, 0)]);
    let stream = link.post();
    link.feed(ok(1, false));
    for turn in 0..3 {
        link.feed([data(1, "pong", turn == 2), grant(1, 4)].concat());
        assert_eq!(link.uploaded(), 4);
    }
    assert_eq!(
        (link.response(stream).end, link.client.open_streams()),
        (Some(Remaining::Upload), 1)
    );
    link.client.send_data(stream, b"", true);
    assert_eq!(link.sent(), [Sent::Data { stream: 1, length: 0, ends: true }]);
    assert_eq!(link.client.open_streams(), 0);
    link.assert_healthy();
}

#[test]
fn a_paused_stream_gets_no_credit_and_holds_up_no_other() {
    let mut link = Link::with(&small_windows(), &[]);
    let paused = link.get();
    link.feed(ok(1, false));
    for _ in 0..3 {
        link.feed_data(paused, [0; MAX_PAYLOAD], false);
        assert_eq!(link.sent(), [Sent::Grant(0, 16_384)]);
    }
    link.assert_healthy();
    link.client.release_capacity(paused, 16_382);
    assert_eq!(link.sent(), []);
    link.client.release_capacity(paused, 1);
    assert_eq!(link.sent(), [Sent::Grant(1, 16_383)]);
    link.client.release_capacity(paused, usize::MAX);
    assert_eq!(link.sent(), [Sent::Grant(1, 3 * 16_384 - 16_383)]);
}

#[test]
fn a_stream_may_fill_its_window_and_fails_alone_past_it() {
    let mut link = Link::with(&small_windows(), &[]);
    let stream = link.get();
    link.feed([ok(1, false), data(1, [0; 13_107], false).repeat(5)].concat());
    assert_eq!(link.events(), []);
    link.feed_data(stream, "x", false);
    link.assert_failed(stream, Violation::WindowExceeded);
    assert_eq!(link.response(stream).body.len(), 65_535);
    assert_eq!(link.sent().pop(), Some(Sent::Reset(1, ErrorCode::FLOW_CONTROL_ERROR)));
    link.assert_healthy();
}

/// hyper's window of 2 MiB is the most that it can get in a round trip.
#[test]
fn the_default_windows_carry_three_mebibytes_in_each_round_trip() {
    let mut link = Link::new(&[]);
    let stream = link.get();
    link.feed(ok(1, false));
    let frame = data(1, [0; MAX_PAYLOAD], false);
    let mut credit = Config::default().stream_window as usize;
    for _ in 0..5 {
        assert!(credit >= 3 << 20);
        while credit >= MAX_PAYLOAD {
            link.feed(&frame);
            link.client.release_capacity(stream, MAX_PAYLOAD);
            credit -= MAX_PAYLOAD;
        }
        let grants = link.sent();
        assert!(grants.len() <= 4);
        for sent in grants {
            let Sent::Grant(1, increment) = sent else { panic!("{sent:?}") };
            credit += increment as usize;
        }
    }
}

#[test]
fn a_bad_grant_fails_its_stream_alone() {
    for (increment, violation, code) in [
        (0, Violation::EmptyGrant, ErrorCode::PROTOCOL_ERROR),
        (1, Violation::WindowOverflow, ErrorCode::FLOW_CONTROL_ERROR),
    ] {
        let mut link = Link::new(&[]);
        let stream = link.post();
        link.feed(grant(1, MAX_U31 - 65_535));
        assert_eq!(link.events(), []);
        link.feed(grant(1, increment));
        link.assert_failed(stream, violation);
        assert_eq!(link.sent(), [Sent::Reset(1, code)]);
        link.assert_healthy();
    }
}
