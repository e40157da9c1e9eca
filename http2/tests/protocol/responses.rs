//! The many forms of a valid response, and the responses that must never look whole.

use moorline_http2::*;

use crate::link::*;
use crate::wire::*;

const OK: (&str, &str) = (":status", "200");

#[test]
fn any_final_status_is_a_response() {
    in_pieces(|link| {
        for status in [200, 201, 404, 421, 500, 999] {
            let stream = link.get();
            link.feed_fields(stream, &[(":status", &status.to_string()), ("a", "b")], false);
            link.feed_data(stream, "hello", true);
            let response = link.whole(stream);
            assert_eq!((response.status, response.body_length), (status, None));
            assert_eq!((response.fields, response.body), (pairs(&[("a", "b")]), b"hello".into()));
        }
        assert_eq!((link.client.open_streams(), link.sent()), (0, vec![]));
    });
}

#[test]
fn a_head_that_ends_the_stream_is_a_whole_response_without_a_body() {
    in_pieces(|link| {
        let stream = link.get();
        link.feed_fields(stream, &[OK, ("grpc-status", "5")], true);
        assert_eq!(link.whole(stream).body_length, Some(0));
    });
}

#[test]
fn interim_responses_come_before_the_head_and_trailers_after_the_body() {
    in_pieces(|link| {
        let stream = link.get();
        link.feed_fields(stream, &[(":status", "100")], false);
        link.feed_fields(stream, &[(":status", "103"), ("content-length", "9")], false);
        link.feed_fields(stream, &[OK, ("content-length", "2")], false);
        link.feed_data(stream, "hi", false);
        assert_eq!(link.response(stream).end, None);
        link.feed_fields(stream, &[("grpc-status", "0")], true);
        let response = link.whole(stream);
        assert_eq!((response.interim, response.body_length), (vec![100, 103], Some(2)));
        assert_eq!(response.trailers, pairs(&[("grpc-status", "0")]));
    });
}

#[test]
fn padding_and_empty_frames_are_no_part_of_the_body() {
    in_pieces(|link| {
        let stream = link.get();
        link.feed(padded(HEADERS, END_HEADERS | HAS_PRIORITY, 1, b"\0\0\0\0\0\x88", 17));
        link.feed([data(1, "", false), padded(DATA, 0, 1, b"one", 0)].concat());
        link.feed([padded(DATA, 0, 1, b"two", 255), padded(DATA, END_STREAM, 1, b"", 9)].concat());
        assert_eq!(link.whole(stream).body, b"onetwo");

        let stream = link.get();
        link.feed([ok(3, false), block(3, b"", true)].concat());
        assert_eq!(link.whole(stream).trailers, []);
        link.assert_healthy();
    });
}

#[test]
fn unknown_frames_settings_and_flags_and_the_reserved_bit_are_ignored() {
    in_pieces(|link| {
        let stream = link.get();
        link.feed(settings(&[(0x0a0a, 7), (0xf00f, u32::MAX)]));
        link.feed([frame(0xfa, 0xff, 0, &[1; 300]), frame(PRIORITY, 0, 99, &[0; 5])].concat());
        link.feed([ok(1, false), frame(0x2b, END_STREAM, 1, b"not the body")].concat());
        link.feed(frame(DATA, END_STREAM | 0xd2, 1 | 1 << 31, b"hello"));
        assert_eq!(link.whole(stream).body, b"hello");
        link.assert_healthy();
    });
}

#[test]
fn interleaved_responses_reach_their_own_streams() {
    in_pieces(|link| {
        let streams: Vec<_> = (0..8).map(|_| link.get()).collect();
        for &stream in streams.iter().rev() {
            link.feed_fields(stream, &[OK, ("x-stream", &stream.number().to_string())], false);
        }
        for turn in 0..5 {
            for &stream in &streams {
                link.feed_data(stream, [stream.number() as u8; 3], turn == 4);
            }
        }
        for stream in streams {
            let response = link.whole(stream);
            assert_eq!(response.fields[0].1, stream.number().to_string());
            assert_eq!(response.body, [stream.number() as u8; 15]);
        }
    });
}

#[test]
fn a_response_that_has_no_body_by_its_kind_may_state_any_length() {
    in_pieces(|link| {
        for (method, status) in [("HEAD", "200"), ("GET", "204"), ("GET", "304")] {
            let head = [(":status", status), ("content-length", "1234")];
            for body in [None, Some(""), Some("x")] {
                let stream = link.open(method, BodyLength::None);
                link.feed_fields(stream, &head, body.is_none());
                body.inspect(|body| link.feed_data(stream, body, true));
                match body {
                    Some("x") => link.assert_failed(stream, Malformed::BodyTooLong),
                    _ => assert_eq!(link.whole(stream).body_length, Some(0)),
                }
            }
        }
    });
}

#[test]
fn a_tunnel_ignores_content_length() {
    let mut link = Link::new(&[]);
    let stream = link.open("CONNECT", BodyLength::Unknown);
    link.feed_fields(stream, &[OK, ("content-length", "0")], false);
    link.feed_data(stream, "bytes", false);
    assert_eq!(link.response(stream).body, b"bytes");
}

#[test]
fn sloppy_fields_that_can_mean_only_one_thing_do_not_fail_a_response() {
    in_pieces(|link| {
        let stream = link.get();
        let lengths = [("content-length", "2, 2"), ("content-length", " 02")];
        let odd = [("a", " \tb c\t "), ("bell", "\x07"), ("(x)", "y"), ("d", "é"), ("e", "")];
        link.feed_fields(stream, &[&[OK][..], &odd, &lengths].concat(), false);
        link.feed_data(stream, "hi", true);
        assert_eq!(link.whole(stream).fields[..3], pairs(&[("a", "b c"), ("d", "é"), ("e", "")]));
    });
}

#[test]
fn every_field_that_is_yielded_fits_the_types_of_the_http_crate() {
    let mut link = Link::new(&[]);
    for byte in 0..=u8::MAX {
        for (name, value) in [([b'a', byte], [b'a'; 3]), ([b'a'; 2], [b'a', byte, b'a'])] {
            let stream = link.get();
            link.feed(block(
                stream.number(),
                &[&b"\x88\x00\x02"[..], &name, b"\x03", &value].concat(),
                true,
            ));
            let fits = http::HeaderName::from_bytes(&name)
                .is_ok_and(|it| it.as_str().as_bytes() == name)
                && http::HeaderValue::from_bytes(&value).is_ok();
            assert_eq!(link.response(stream).fields.len(), usize::from(fits), "{name:?} {value:?}");
        }
    }
}

#[test]
fn a_malformed_head_fails_its_stream_alone_also_when_it_comes_from_the_table() {
    let mut cases = vec![
        (vec![], Malformed::MissingStatus),
        (vec![("server", "terse")], Malformed::MissingStatus),
        (vec![("a", "b"), OK], Malformed::MissingStatus),
        (vec![OK, OK], Malformed::PseudoField),
        (vec![OK, (":path", "/")], Malformed::PseudoField),
        (vec![OK, (":new", "x")], Malformed::PseudoField),
        (vec![OK, ("content-length", "1"), ("content-length", "2")], Malformed::InvalidLength),
    ];
    for status in ["", "20", "2000", "099", "2x0", " 200", "101"] {
        cases.push((vec![(":status", status)], Malformed::Status));
    }
    for name in ["X-Loud", "", "a b", "a:b", "é", "a\n"] {
        cases.push((vec![OK, (name, "x")], Malformed::FieldName));
    }
    for value in ["a\0", "a\rb", "\nb"] {
        cases.push((vec![OK, ("x-odd", value)], Malformed::FieldValue));
    }
    for name in ["connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"] {
        cases.push((vec![OK, (name, "x")], Malformed::ConnectionField));
    }
    for length in ["", "-1", "+1", "0x1", "1 1", "1,", "1,2", "5\x01", "18446744073709551616"] {
        cases.push((vec![OK, ("content-length", length)], Malformed::InvalidLength));
    }
    for (fields, fault) in cases {
        in_pieces(|link| {
            for _ in 0..2 {
                let stream = link.get();
                link.feed_fields(stream, &fields, false);
                link.feed_data(stream, "hello", true);
                link.assert_failed(stream, fault);
                assert_eq!(link.response(stream), Response::default());
                assert_eq!(link.sent(), [Sent::Reset(stream.number(), ErrorCode::PROTOCOL_ERROR)]);
            }
            link.assert_healthy();
        });
    }
}

#[test]
fn parts_out_of_order_or_a_body_of_the_wrong_length_fail_the_stream_alone() {
    let five = || block(1, b"\x88\x0f\x0d\x015", false);
    let early_hints = |ends| block(1, b"\x08\x03103", ends);
    let trailers = |ends| block(1, b"\x00\x01a\x01b", ends);
    for (frames, fault, is_reset) in [
        (vec![data(1, "x", false)], Malformed::MissingHead, true),
        (vec![early_hints(false), data(1, "", true)], Malformed::MissingHead, false),
        (vec![early_hints(true)], Malformed::MissingHead, false),
        (vec![ok(1, false), trailers(false)], Malformed::TrailersWithoutEnd, true),
        (vec![ok(1, false), ok(1, true)], Malformed::PseudoField, false),
        (vec![five(), data(1, "four", true)], Malformed::BodyTooShort, false),
        (vec![five(), data(1, "four", false), trailers(true)], Malformed::BodyTooShort, false),
        (vec![block(1, b"\x88\x0f\x0d\x015", true)], Malformed::BodyTooShort, false),
        (vec![five(), data(1, "sixsix", true)], Malformed::BodyTooLong, false),
        (vec![five(), data(1, "hello", false), data(1, "!", false)], Malformed::BodyTooLong, true),
    ] {
        in_pieces(|link| {
            let stream = link.get();
            link.feed(frames.concat());
            link.assert_failed(stream, fault);
            assert!(link.response(stream).body.len() <= 5);
            assert_eq!(link.sent().len(), usize::from(is_reset), "{fault:?}");
            link.assert_healthy();
        });
    }
}

#[test]
fn a_reset_never_ends_a_body_whatever_its_code() {
    for code in [ErrorCode::NO_ERROR, ErrorCode::INTERNAL_ERROR, ErrorCode(0xbeef)] {
        in_pieces(|link| {
            let stream = link.get();
            link.feed([ok(1, false), data(1, "half", false), reset(1, code)].concat());
            link.assert_failed(stream, StreamError::Reset(code));
            assert_eq!(link.sent(), []);
            link.assert_healthy();
        });
    }
}

#[test]
fn a_close_anywhere_before_the_end_of_the_stream_fails_it() {
    let wire =
        [block(1, b"\x88\x0f\x0d\x014", false), data(1, "ha", false), data(1, "lf", true)].concat();
    for cut in 0..wire.len() {
        let mut link = Link::new(&[]);
        let stream = link.get();
        link.feed(&wire[..cut]);
        link.client.handle_eof();
        let error = StreamError::Connection(ConnectionError::Closed);
        assert_eq!(link.events()[0], failed(stream, error, Reach::MaybeProcessed));
        assert_eq!(link.response(stream).end, None);
    }
}

#[test]
fn nothing_undoes_a_whole_response_that_came_during_the_upload() {
    let endings: [fn(&mut Link); 4] = [
        |link| link.feed(reset(1, ErrorCode::NO_ERROR)),
        |link| link.feed(go_away(0, ErrorCode::NO_ERROR, b"")),
        |link| link.feed(data(1, "more", false)),
        |link| link.client.handle_eof(),
    ];
    for ending in endings {
        let mut link = Link::new(&[]);
        let stream = link.post();
        link.feed([ok(1, false), data(1, "too large", true)].concat());
        assert_eq!(link.response(stream).end, Some(Remaining::Upload));
        ending(&mut link);
        let mut events = link.events();
        events.retain(|event| !matches!(event, Event::Retire(_) | Event::Closed(_)));
        assert_eq!(events, [Event::UploadStopped(stream)]);
        assert_eq!((link.client.open_streams(), link.uploaded()), (0, 0));
    }
}

#[test]
fn debug_shows_no_value_body_or_path() {
    let mut link = Link::new(&[]);
    let head =
        RequestHead { path: b"/secret", ..crate::transcript::request("GET", BodyLength::None) };
    link.try_open(&head, &[("x-key", "secret")]).unwrap();
    let mut shown = format!("{head:?} {:?} {:?}", RequestField::new("a", "secret"), link.client);
    let head = link.encode(&[OK, ("set-cookie", "secret")]);
    let wire = [block(1, &head, false), data(1, "secret", true)].concat();
    let mut input = &wire[..];
    while let Some(received) = link.client.handle_input(&mut input, &mut link.scratch, link.now) {
        shown += &format!("{received:?}");
    }
    shown += &format!("{:?}", link.scratch);
    assert!(shown.contains("set-cookie") && shown.contains("6 bytes"), "{shown}");
    assert!(!shown.contains("secret") && !shown.contains("115, 101"), "{shown}");
}
