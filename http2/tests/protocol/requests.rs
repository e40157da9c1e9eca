//! What the client sends, and how many streams it opens.

use moorline_http2::*;

use crate::link::*;
use crate::transcript::request;
use crate::wire::*;

const GET: RequestHead<'_> = RequestHead {
    method: "GET",
    scheme: "https",
    authority: b"example.com",
    path: b"/a",
    body: BodyLength::None,
};

/// The fields that the server sees, and whether they end the request.
fn seen(link: &mut Link, head: &RequestHead<'_>, fields: &[(&str, &str)]) -> (Pairs, bool) {
    link.try_open(head, fields).unwrap();
    match link.sent().pop() {
        Some(Sent::Fields { fields, ends, .. }) => (fields, ends),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_preface_and_the_first_requests_leave_in_one_write_before_the_server_speaks() {
    let mut link = Link::cold(&Config::default());
    link.try_open(&GET, &[]).unwrap();
    link.try_open(&GET, &[]).unwrap();
    let expected = [
        PREFACE,
        &settings(&[(ENABLE_PUSH, 0), (WINDOW, 4 << 20), (HEAD_LIMIT, 256 << 10)]),
        &grant(0, (1 << 30) - 65_535),
        &block(1, b"\x82\x41\x0bexample.com\x87\x05\x02/a", true),
        &block(3, b"\x82\xbe\x87\x05\x02/a", true),
    ];
    assert_eq!(link.client.poll_transmit().unwrap(), expected.concat());
}

#[test]
fn output_may_be_written_a_byte_at_a_time() {
    let mut link = Link::new(&[]);
    link.try_open(&GET, &[]).unwrap();
    let all = link.client.poll_transmit().unwrap().to_vec();
    for written in 0..all.len() {
        assert_eq!(link.client.poll_transmit(), Some(&all[written..]));
        link.client.handle_transmitted(1, &mut link.scratch);
    }
    assert_eq!(link.client.poll_transmit(), None);
}

#[test]
fn the_fields_of_an_http1_connection_are_left_out_and_host_becomes_the_authority() {
    let fields = [
        ("x-hop", "1"),
        ("connection", "keep-alive, X-Hop"),
        ("connection", "TE"),
        ("keep-alive", "timeout=5"),
        ("proxy-connection", "close"),
        ("transfer-encoding", "chunked"),
        ("upgrade", "websocket"),
        ("te", "gzip"),
        ("te", "deflate, Trailers"),
        ("content-length", "99"),
        ("host", "other.example"),
        ("x-kept", " a b\t"),
    ];
    let expected = [
        (":method", "GET"),
        (":authority", "other.example"),
        (":scheme", "https"),
        (":path", "/a"),
        ("te", "trailers"),
        ("x-kept", "a b"),
    ];
    assert_eq!(seen(&mut Link::new(&[]), &GET, &fields).0, pairs(&expected));
}

#[test]
fn the_length_of_the_body_decides_content_length_and_the_end_of_the_stream() {
    for (body, length, ends) in [
        (BodyLength::None, None, true),
        (BodyLength::Known(0), Some("0"), true),
        (BodyLength::Known(u64::MAX), Some("18446744073709551615"), false),
        (BodyLength::ExpectedEmpty, Some("0"), false),
        (BodyLength::Unknown, None, false),
    ] {
        let mut link = Link::new(&[]);
        let (fields, has_ended) = seen(&mut link, &request("PUT", body), &[]);
        assert_eq!(fields.get(4), length.map(|it| ("content-length".into(), it.into())).as_ref());
        assert_eq!((has_ended, link.client.poll_writable().is_none()), (ends, ends));
    }
}

#[test]
fn connect_has_no_scheme_or_path() {
    let (fields, _) = seen(&mut Link::new(&[]), &request("CONNECT", BodyLength::Unknown), &[]);
    assert_eq!(fields, pairs(&[(":method", "CONNECT"), (":authority", "example.com")]));
}

#[test]
fn a_head_of_any_size_is_cut_into_frames_of_the_least_size() {
    let mut link = Link::new(&[(FRAME_SIZE, 1 << 20)]);
    for size in (MAX_PAYLOAD - 30..MAX_PAYLOAD).chain(2 * MAX_PAYLOAD - 30..2 * MAX_PAYLOAD) {
        let path = "/".repeat(size);
        let (fields, ends) = seen(&mut link, &RequestHead { path: path.as_bytes(), ..GET }, &[]);
        assert!(fields[3].1 == path && ends);
    }
}

#[test]
fn a_head_over_the_servers_limit_is_refused_and_harms_nothing() {
    let limit = 300;
    let mut link = Link::new(&[(HEAD_LIMIT, limit as u32)]);
    let fits =
        "v".repeat(limit - 5 * 32 - ":methodGET:authorityexample.com:schemehttps:path/ax".len());
    let error = link.try_open(&GET, &[("y", &(fits.clone() + "v"))]);
    assert_eq!(error, Err(OpenError::HeadTooLarge { size: limit + 1, limit }));
    assert_eq!(link.sent(), []);
    assert_eq!(seen(&mut link, &GET, &[("x", &fits)]).0[4].1, fits);
}

#[test]
fn trailers_end_a_request_once_and_need_no_window() {
    let mut link = Link::new(&[(WINDOW, 0)]);
    let [first, second] = [link.post(), link.post()];
    let trailers = [RequestField::new("upgrade", "x"), RequestField::new("x-sum", "7")];
    for _ in 0..2 {
        link.client.send_trailers(first, trailers);
        link.client.send_trailers(second, trailers[..1].to_vec());
    }
    let fields = Sent::Fields { stream: 1, fields: pairs(&[("x-sum", "7")]), ends: true };
    assert_eq!(link.sent(), [fields, Sent::Data { stream: 3, length: 0, ends: true }]);
}

#[test]
fn each_settings_and_each_ping_gets_one_answer_and_an_answer_gets_none() {
    in_pieces(|link| {
        link.feed([settings(&[]), ping(0), frame(SETTINGS, ACK, 0, &[]), ping(ACK)].concat());
        assert_eq!(link.sent(), [Sent::SettingsAck, Sent::PingAck(b"12345678".into())]);
        link.assert_healthy();
    });
}

#[test]
fn the_assumed_stream_limit_holds_until_the_first_settings() {
    for (config, assumed) in
        [(Config::default(), 100), (Config { assumed_stream_limit: 3, ..Config::default() }, 3)]
    {
        let mut link = Link::cold(&config);
        for place in 0..assumed {
            assert_eq!(link.get().number(), 2 * place + 1);
        }
        assert_eq!(link.try_open(&GET, &[]), Err(OpenError::AtLimit));
        link.feed(settings(&[]));
        assert_eq!(link.events(), [Event::StreamLimit(u32::MAX)]);
        link.assert_healthy();
    }
}

#[test]
fn a_lowered_stream_limit_spares_open_streams_and_zero_is_a_pause() {
    let mut link = Link::new(&[(STREAM_LIMIT, 2)]);
    let streams = [link.get(), link.get()];
    link.feed(
        [settings(&[(STREAM_LIMIT, 0)]), settings(&[(STREAM_LIMIT, 0)]), settings(&[])].concat(),
    );
    assert_eq!(link.events(), [Event::StreamLimit(0)]);
    for stream in streams {
        link.feed(ok(stream.number(), true));
        link.whole(stream);
        assert_eq!(link.try_open(&GET, &[]), Err(OpenError::AtLimit));
    }
    link.feed(settings(&[(STREAM_LIMIT, 1)]));
    assert_eq!(link.events(), [Event::StreamLimit(1)]);
    link.assert_healthy();
}

#[test]
fn a_smaller_table_is_announced_in_the_next_block_and_kept_to() {
    let mut link = Link::new(&[]);
    let before = seen(&mut link, &GET, &[("a", "b")]);
    link.feed(settings(&[(TABLE_SIZE, 0), (TABLE_SIZE, 50)]));
    assert_eq!(link.sent(), [Sent::SettingsAck]);
    link.try_open(&GET, &[]).unwrap();
    assert!(link.client.poll_transmit().unwrap()[9..].starts_with(b"\x20\x3f\x13\x82"));
    link.decoder.set_max_allowed_table_size(50);
    for _ in 0..3 {
        assert_eq!(seen(&mut link, &GET, &[("a", "b")]), before);
    }
}
