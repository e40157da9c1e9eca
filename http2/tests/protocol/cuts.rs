//! What a connection does never depends on where its input was cut.

use moorline_http2::*;

use crate::link::*;
use crate::seeded::for_each_seed;
use crate::transcript::Transcript;
use crate::wire::*;

#[test]
fn every_kind_of_frame_may_be_cut_at_any_two_places() {
    let head = b"\x88\x5c\x016\x40\x03x-a\x82\x1c\x64";
    let wire = [
        settings(&[(STREAM_LIMIT, 9), (WINDOW, 7)]),
        frame(SETTINGS, ACK, 0, &[]),
        padded(HEADERS, HAS_PRIORITY, 1, &[&[0; 5], &head[..3]].concat(), 2),
        frame(CONTINUATION, 0, 1, &[]),
        frame(CONTINUATION, END_HEADERS, 1, &head[3..]),
        padded(DATA, 0, 1, b"one", 3),
        ping(0),
        frame(0xfa, 0xff, 1, b"?"),
        frame(PRIORITY, 0, 1, &[0; 5]),
        grant(0, 1),
        data(1, "two", false),
        reset(3, ErrorCode::CANCEL),
        go_away(1, ErrorCode::NO_ERROR, b"bye"),
        block(1, b"\xbe", true),
    ]
    .concat();
    let play = |pieces: &[&[u8]]| {
        let mut link = Link::cold(&Config::default());
        let streams = [link.get(), link.get(), link.get()];
        pieces.iter().for_each(|piece| link.feed(piece));
        (link.whole(streams[0]), link.events(), link.sent())
    };

    let whole = play(&[&wire]);
    assert_eq!(whole.0.body, b"onetwo");
    assert_eq!(whole.0.trailers, pairs(&[("x-a", "abc")]));
    assert_eq!((whole.1.len(), whole.2.len()), (4, 2));
    for second in 0..wire.len() {
        for first in 0..=second {
            assert_eq!(play(&[&wire[..first], &wire[first..second], &wire[second..]]), whole);
        }
    }
}

#[test]
fn data_is_lent_from_the_input_before_its_frame_is_whole() {
    let mut link = Link::new(&[]);
    link.get();
    link.feed(ok(1, false));
    let wire = data(1, [7; 1000], true);
    for (piece, content) in [(&wire[..300], &wire[9..300]), (&wire[300..], &wire[300..])] {
        let received = link.client.handle_input(&mut { piece }, &mut link.scratch, link.now);
        assert!(matches!(received.unwrap().part, Part::Data(lent) if std::ptr::eq(lent, content)));
    }
}

#[test]
fn random_scripts_end_each_stream_once_however_they_are_cut() {
    let mut whole_responses = 0;
    for_each_seed(300, |rng| {
        // The first four actions feed noise, which soon ends a connection.
        let step = |rng: &mut fastrand::Rng| {
            let action = if rng.u8(..) == 0 { rng.u8(..4) } else { rng.u8(4..32) };
            [action, rng.u8(..), if rng.bool() { rng.u8(..3) } else { rng.u8(..) }, rng.u8(..)]
        };
        let script: Vec<u8> = [1].into_iter().chain((0..150).flat_map(|_| step(rng))).collect();
        let whole = Transcript::of(&script, usize::MAX);
        assert_eq!(Transcript::of(&script, rng.usize(1..40)), whole);
        parse(
            &whole.output[PREFACE.len().min(whole.output.len())..],
            &mut loona_hpack::Decoder::new(),
        );
        whole_responses += whole.whole_responses;
    });
    assert!(whole_responses > 300, "the scripts are too shallow: {whole_responses}");
}
