//! Faults that end the connection.

use moorline_http2::*;

use crate::link::*;
use crate::wire::*;

#[test]
fn a_server_that_speaks_something_else_is_named_and_is_sent_nothing_more() {
    for (answer, error) in [
        (&b"HTTP/1.1 400 Bad Request\r\n\r\n"[..], ConnectionError::Http1),
        (b"HTTP/1.0 505", ConnectionError::Http1),
        (b"<!DOCTYPE HTML>", ConnectionError::NotHttp2),
        (b"SSH-2.0-OpenSSH", ConnectionError::NotHttp2),
        (&ping(0), ConnectionError::NotHttp2),
        (&frame(SETTINGS, ACK, 0, &[]), ConnectionError::NotHttp2),
        (b"", ConnectionError::ClosedAtStart),
    ] {
        for piece in [1, usize::MAX] {
            let mut link = Link::cold(&Config::default());
            link.piece = piece;
            link.feed(answer);
            if answer.is_empty() {
                link.client.handle_eof();
            }
            link.assert_closed(error.clone());
            assert_eq!(link.sent(), []);
        }
    }
}

#[test]
fn a_broken_frame_fails_every_stream_and_is_answered_with_goaway() {
    let open_block = || frame(HEADERS, 0, 1, b"\x88");
    let frame_size = vec![
        data(1, [0; MAX_PAYLOAD + 1], false)[..9].to_vec(),
        frame(0xfa, 0, 0, &[0; MAX_PAYLOAD + 1]),
        frame(DATA, PADDED, 1, &[]),
        frame(HEADERS, END_HEADERS | PADDED, 1, &[]),
        frame(HEADERS, END_HEADERS | HAS_PRIORITY, 1, &[0; 4]),
        frame(PRIORITY, 0, 1, &[0; 4]),
        frame(RST_STREAM, 0, 1, &[0; 5]),
        frame(SETTINGS, 0, 0, &[0; 7]),
        frame(SETTINGS, ACK, 0, &[0; 6]),
        frame(PING, 0, 0, &[0; 7]),
        frame(PING, ACK, 0, &[0; 9]),
        frame(GOAWAY, 0, 0, &[0; 7]),
        frame(WINDOW_UPDATE, 0, 1, &[1; 3]),
    ];
    let padding = vec![
        frame(DATA, PADDED, 1, &[3, 0, 0]),
        frame(HEADERS, END_HEADERS | PADDED, 1, &[2, 0x88]),
        frame(HEADERS, PADDED | HAS_PRIORITY, 1, &[1, 0, 0, 0, 0, 0]),
    ];
    let wrong_stream = vec![
        data(0, "x", false),
        ok(0, true),
        frame(PRIORITY, 0, 0, &[0; 5]),
        reset(0, ErrorCode::CANCEL),
        frame(SETTINGS, 0, 1, &[]),
        frame(PING, 0, 1, &[0; 8]),
        frame(GOAWAY, 0, 1, &[0; 8]),
    ];
    let idle = vec![data(5, "", false), ok(2, true), reset(5, ErrorCode::CANCEL), grant(4, 1)];
    let broken_block = vec![
        frame(CONTINUATION, END_HEADERS, 1, b"\x88"),
        [open_block(), frame(CONTINUATION, END_HEADERS, 3, &[])].concat(),
        [open_block(), ping(0)].concat(),
        [open_block(), frame(0xfa, 0, 1, &[])].concat(),
        [open_block(), open_block()].concat(),
    ];
    let push =
        vec![frame(PUSH_PROMISE, END_HEADERS, 1, &[0, 0, 0, 2]), settings(&[(ENABLE_PUSH, 1)])];
    let setting = vec![settings(&[(FRAME_SIZE, 16_383)]), settings(&[(FRAME_SIZE, 1 << 24)])];
    let overflow = vec![
        grant(0, MAX_U31 - 65_534),
        settings(&[(WINDOW, MAX_U31 + 1)]),
        [grant(1, 1), settings(&[(WINDOW, MAX_U31)])].concat(),
    ];
    for (wires, violation, code) in [
        (frame_size, Violation::FrameSize, ErrorCode::FRAME_SIZE_ERROR),
        (padding, Violation::Padding, ErrorCode::PROTOCOL_ERROR),
        (wrong_stream, Violation::WrongStream, ErrorCode::PROTOCOL_ERROR),
        (idle, Violation::IdleStream, ErrorCode::PROTOCOL_ERROR),
        (broken_block, Violation::BrokenBlock, ErrorCode::PROTOCOL_ERROR),
        (push, Violation::Push, ErrorCode::PROTOCOL_ERROR),
        (setting, Violation::Setting, ErrorCode::PROTOCOL_ERROR),
        (vec![grant(0, 0)], Violation::EmptyGrant, ErrorCode::PROTOCOL_ERROR),
        (overflow, Violation::WindowOverflow, ErrorCode::FLOW_CONTROL_ERROR),
    ] {
        for wire in wires {
            assert_ends_connection(&wire, violation.into(), code);
        }
    }
}

#[test]
fn a_block_that_cannot_be_decoded_ends_the_connection() {
    let error = ConnectionError::Compression(hpack::Error::Index);
    assert_ends_connection(&block(1, b"\x88\xfe", true), error, ErrorCode::COMPRESSION_ERROR);
}

fn assert_ends_connection(wire: &[u8], error: ConnectionError, code: ErrorCode) {
    in_pieces(|link| {
        let streams = [link.post(), link.get()];
        link.feed([wire, &ok(3, true)].concat());
        let cause = StreamError::Connection(error.clone());
        let [first, second] = streams.map(|it| failed(it, cause.clone(), Reach::MaybeProcessed));
        assert_eq!(
            link.events(),
            [first, second, Event::Closed(error.clone())],
            "{:x?}",
            &wire[..9]
        );
        assert_eq!(link.sent(), [Sent::GoAway(code)]);
    });
}
