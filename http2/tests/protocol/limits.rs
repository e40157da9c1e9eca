//! Each bound on what a server may send, at the bound and just past it.

use std::time::Duration;

use moorline_http2::*;

use crate::link::*;
use crate::wire::*;

/// A field that is not indexed, whose name and value have `size` bytes.
fn field_of(size: usize) -> Vec<u8> {
    let length = loona_hpack::encoder::encode_integer(size - 1, 7);
    [&b"\x00\x01a"[..], &length, &vec![b'v'; size - 1]].concat()
}

/// Feeds the fields once as a head and once as trailers, which `fields` is told by its argument.
fn assert_section(fields: impl Fn(bool) -> Vec<u8>, fault: Option<Malformed>) {
    let head = block(1, &[b"\x88", &fields(true)[..]].concat(), true);
    let trailers = [ok(1, false), block(1, &fields(false), true)].concat();
    for wire in [head, trailers] {
        let mut link = Link::new(&[]);
        let stream = link.get();
        link.feed(wire);
        match fault {
            Some(fault) => link.assert_failed(stream, fault),
            None => drop(link.whole(stream)),
        }
        link.assert_healthy();
    }
}

#[test]
fn a_head_and_trailers_may_fill_their_size_limit_and_past_it_fail_one_stream() {
    let sized = |size| move |is_head| field_of(size - usize::from(is_head) * ":status200".len());
    assert_section(sized(MAX_HEAD_BYTES), None);
    assert_section(sized(MAX_HEAD_BYTES + 1), Some(Malformed::HeadTooLarge));
}

#[test]
fn a_head_and_trailers_may_have_the_most_fields_and_past_that_fail_one_stream() {
    assert_section(|_| field_of(2).repeat(MAX_FIELDS), None);
    assert_section(|_| field_of(2).repeat(MAX_FIELDS + 1), Some(Malformed::TooManyFields));
}

#[test]
fn the_most_interim_responses_may_come_and_one_more_fails_the_stream() {
    let mut link = Link::new(&[]);
    let stream = link.get();
    let interim = block(1, b"\x08\x03102", false);
    link.feed(interim.repeat(MAX_INTERIM_RESPONSES));
    assert_eq!(link.response(stream).interim.len(), MAX_INTERIM_RESPONSES);
    link.feed(interim);
    link.assert_failed(stream, Malformed::TooManyInterimResponses);
}

/// Feeds `most`, which is borne, and then `more`, which is not.
#[track_caller]
fn assert_flood(link: &mut Link, most: &[u8], more: &[u8], flood: Flood) {
    link.feed(most);
    assert_eq!(link.events(), []);
    link.feed(more);
    link.assert_closed(flood);
    assert_eq!(link.sent().pop(), Some(Sent::GoAway(ErrorCode::ENHANCE_YOUR_CALM)));
}

#[test]
fn a_block_without_end_is_given_up_at_its_size_or_its_count_of_frames() {
    for (size, count, flood) in [
        (MAX_PAYLOAD, MAX_BLOCK_BYTES / MAX_PAYLOAD, Flood::BlockBytes),
        (0, MAX_CONTINUATIONS, Flood::Continuations),
    ] {
        let mut link = Link::new(&[]);
        link.get();
        link.feed(frame(HEADERS, 0, 1, &[]));
        let most = frame(CONTINUATION, 0, 1, &vec![0; size]).repeat(count);
        assert_flood(&mut link, &most, &frame(CONTINUATION, 0, 1, &[0]), flood);
    }
}

#[test]
fn a_small_block_cannot_grow_past_the_limit() {
    // An entry that counts for 4 KiB, and then references to it.
    let entry = [&[0x40], &field_of(4096 - 32)[1..]].concat();
    let bomb = |references| block(1, &[&entry[..], &vec![0xbe; references]].concat(), true);
    let mut link = Link::new(&[]);
    let stream = link.get();
    link.feed(bomb(MAX_BLOCK_BYTES / 4096 - 1));
    link.assert_failed(stream, Malformed::MissingStatus);
    link.feed(bomb(MAX_BLOCK_BYTES / 4096));
    link.assert_closed(ConnectionError::Compression(hpack::Error::TooLarge));
}

#[test]
fn answers_that_the_server_does_not_read_are_bounded() {
    for question in [ping(0), settings(&[]), data(1, [0; MAX_PAYLOAD], false)] {
        let mut link = Link::with(&small_windows(), &[]);
        let stream = link.get();
        link.cancel(stream);
        link.sent();
        let most = question.repeat(MAX_UNSENT_ANSWERS);
        link.feed(&most);
        assert_eq!(link.sent().len(), MAX_UNSENT_ANSWERS);
        assert_flood(&mut link, &most, &question, Flood::UnsentAnswers);
    }
}

#[test]
fn frames_that_advance_nothing_are_bounded_only_while_they_come_fast_and_in_a_row() {
    for futile in [
        data(3, "", false),
        padded(DATA, 0, 3, b"", 0),
        data(1, "", true),
        reset(1, ErrorCode::CANCEL),
        grant(0, 1),
        ping(ACK),
        frame(PRIORITY, 0, 3, &[0; 5]),
        frame(0xfa, 0, 0, &[]),
    ] {
        let mut link = Link::new(&[]);
        link.get();
        link.get();
        link.feed([ok(1, true), ok(3, false)].concat());
        let most = futile.repeat(MAX_FUTILE_FRAMES);
        link.feed([&most[..], &data(3, "x", false), &most].concat());
        link.wait(Duration::from_secs(1));
        assert_flood(&mut link, &most, &futile, Flood::FutileFrames);
    }
}

#[test]
fn late_blocks_are_bounded_by_their_decoded_size_whatever_comes_between_them() {
    for (late, count) in [(field_of(2), MAX_FUTILE_FRAMES), (field_of(1024), MAX_FUTILE_FRAMES / 2)]
    {
        let mut link = Link::new(&[]);
        link.get();
        link.get();
        link.feed([ok(1, true), ok(3, false)].concat());
        let most = [block(1, &late, true), data(3, "x", false)].concat().repeat(count);
        assert_flood(&mut link, &most, &ok(1, true), Flood::FutileFrames);
    }
}

#[test]
fn a_body_may_come_in_any_number_of_tiny_frames() {
    let mut link = Link::new(&[]);
    let stream = link.get();
    link.feed(
        [ok(1, false), data(1, "x", false).repeat(5 * MAX_FUTILE_FRAMES), data(1, "", true)]
            .concat(),
    );
    assert_eq!(link.whole(stream).body.len(), 5 * MAX_FUTILE_FRAMES);
}
