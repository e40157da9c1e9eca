//! The many legal ways to send a response.

use http::Method;
use moorline_tests::{MIB, assert_same, noise};

use crate::mock::Script;
use crate::mock::frame::*;
use crate::rig::Rig;

#[test]
fn ordinary_exchanges_share_one_connection() {
    for script in [Script::default(), Script::secure()] {
        let rig = Rig::scripted(script);
        for (method, length, status) in [
            (Method::GET, 0, 200),
            (Method::POST, 1, 201),
            (Method::PUT, 70_000, 404),
            (Method::DELETE, 0, 500),
        ] {
            let call = rig.open(method.clone(), |request| request.body(noise(length)));
            call.drain();
            assert_eq!(call.record().head.get(":method"), Some(method.as_str()));
            assert_same(&call.record().upload, &noise(length));
            call.head(status, &[]);
            call.end("done");
            call.succeed();
        }
        assert_eq!(rig.origin.accepts(), 1);
    }
}

#[test]
fn a_field_block_may_be_cut_anywhere_and_into_empty_pieces() {
    let (rig, long) = (Rig::new(), "abc".repeat(2_000));
    let call = rig.get();
    call.link.with(|session| {
        let block = session.encode(call.id, Some(200), &[("x-long", &long)]);
        session.send(HEADERS, 0, call.id, &block[..1]);
        for piece in [1..4, 4..4, 4..3_000] {
            session.send(CONTINUATION, 0, call.id, &block[piece]);
        }
        session.send(CONTINUATION, END_HEADERS, call.id, &block[3_000..]);
    });
    call.end("hello");
    assert_eq!(rig.succeeds(call).headers()["x-long"], long);
}

#[test]
fn padding_and_priority_belong_to_neither_head_nor_body() {
    let rig = Rig::new();
    let call = rig.get();
    call.link.with(|session| {
        let block = session.encode(call.id, Some(200), &[("content-length", "6")]);
        session.send(PRIORITY, 0, call.id, &[0; 5]);
        let payload = [&[0; 5], &block[..]].concat();
        session.outbox.extend(padded(HEADERS, END_HEADERS | HAS_PRIORITY, call.id, &payload, 17));
        session.data(call.id, b"one", 0, Some(0));
        session.data(call.id, b"two", 0, Some(255));
        session.data(call.id, b"", END_STREAM, Some(9));
    });
    rig.succeeds(call);
}

#[test]
fn interim_responses_are_passed_over() {
    let rig = Rig::new();
    let call = rig.post(10);
    call.head(100, &[]);
    call.head(103, &[("link", "</a.css>; rel=preload")]);
    call.reply();
    assert!(!rig.succeeds(call).headers().contains_key("link"));
}

#[test]
fn empty_data_ends_a_body_only_with_end_stream() {
    let rig = Rig::new();
    let call = rig.get();
    call.head(200, &[]);
    for part in ["", "before", "", "after"] {
        call.data(part);
    }
    call.end("");
    rig.succeeds(call);
}

#[test]
fn unknown_frames_settings_and_flags_are_ignored() {
    let settings = vec![(0x0a0a, 7), (MAX_STREAMS, 100), (0xf00f, u32::MAX)];
    let rig = Rig::scripted(Script { settings, ..Script::default() });
    let call = rig.get();
    call.link.raw(&frame(0xfa, 0xff, 0, &noise(300)));
    call.head(200, &[]);
    call.link.raw(&frame(0x2b, END_STREAM, call.id, b"not the body"));
    call.data("hello");
    call.link.raw(&frame(DATA, END_STREAM | 0xd2, call.id | 1 << 31, b""));
    rig.succeeds(call);
}

#[test]
fn the_server_may_empty_its_table_and_start_again() {
    let rig = Rig::new();
    for size in [4096, 4096, 0, 0, 4096, 4096] {
        let call = rig.get();
        call.link.with(|session| {
            session.encoder.set_max_table_size(size);
            let mut block = loona_hpack::encoder::encode_integer(size, 5);
            block[0] |= 0x20;
            block.extend(session.encode(call.id, Some(202), &[("x-kept", "value")]));
            session.send(HEADERS, END_HEADERS, call.id, &block);
        });
        call.end("");
        assert_eq!(call.succeed().headers()["x-kept"], "value");
    }
    assert_eq!(rig.origin.accepts(), 1);
}

#[test]
fn every_form_of_field_is_decoded_while_the_table_evicts() {
    const HUFFMAN_CACHE_CONTROL: &[u8] = b"\x0f\x09\x85\xae\xc3\x77\x1a\x4b";
    const NEVER_INDEXED_COOKIE: &[u8] = b"\x1f\x28\x04id=7";
    let rig = Rig::new();
    for n in 0..40 {
        let (call, name, value) =
            (rig.get(), format!("x-{}", n / 2), "~Zq7".repeat(40 * (n / 2 % 5)));
        call.link.with(|session| {
            let block =
                session.encode(call.id, Some([201, 202, 203, 418][n % 4]), &[(&name, &value)]);
            let block = [&block, HUFFMAN_CACHE_CONTROL, NEVER_INDEXED_COOKIE].concat();
            session.send(HEADERS, END_HEADERS, call.id, &block);
        });
        call.end(noise(n));
        let response = call.succeed();
        let values = [&*name, "cache-control", "set-cookie"].map(|name| &response.headers()[name]);
        assert_eq!(values, [&*value, "private", "id=7"]);
    }
}

#[test]
fn interleaved_responses_each_reach_their_own_request() {
    let rig = Rig::new();
    let calls = Vec::from_iter((0..8).map(|_| rig.get()));
    for call in calls.iter().rev() {
        call.head(200, &[("x-stream", &call.id.to_string())]);
    }
    for turn in 0..10 {
        for call in &calls {
            call.data(noise(500 + 20 * call.id as usize + turn));
        }
    }
    for call in calls {
        let id = call.id.to_string();
        call.end("");
        assert_eq!(call.succeed().headers()["x-stream"], id);
    }
    assert_eq!(rig.origin.accepts(), 1);
}

#[test]
fn everything_may_arrive_one_byte_at_a_time() {
    for script in [Script::default(), Script::secure()] {
        let rig = Rig::scripted(Script { writes_single_bytes: true, ..script });
        let call = rig.get();
        call.head(200, &[("content-length", "20"), ("server", "slow")]);
        call.data(noise(7));
        call.end(noise(13));
        rig.succeeds(call);
    }
}

#[test]
fn some_responses_have_a_length_and_no_content() {
    let rig = Rig::new();
    for (method, status) in [(Method::HEAD, 200), (Method::GET, 304), (Method::DELETE, 204)] {
        let call = rig.open(method, |request| request);
        call.only_head(status, &[("content-length", "1234")]);
        assert_eq!(rig.succeeds(call).headers()["content-length"], "1234");
    }
}

#[test]
fn bodies_may_be_larger_than_the_windows() {
    for script in [Script::default(), Script::secure()] {
        let rig = Rig::scripted(script);
        let call = rig.post(4 * MIB);
        call.drain();
        assert_same(&call.record().upload, &noise(4 * MIB));
        call.head(200, &[("content-length", &(10 * MIB).to_string())]);
        call.end(noise(10 * MIB));
        rig.succeeds(call);
    }
}

#[test]
fn a_421_is_a_response_and_is_not_sent_again() {
    let rig = Rig::scripted(Script::secure());
    let call = rig.get();
    call.only_head(421, &[]);
    rig.succeeds(call);
    assert_eq!(rig.origin.arrivals("").len(), 2);
}
