//! GOAWAY, refusal and closing, and what each proves about a request.

use moorline_http2::*;

use crate::link::*;
use crate::transcript::request;
use crate::wire::*;

/// Each failed stream's number, and how far it got.
fn reaches(events: &[Event]) -> Vec<(u32, Reach)> {
    let reach = |event: &Event| match event {
        Event::Failed { stream, reach, .. } => Some((stream.number(), *reach)),
        _ => None,
    };
    events.iter().filter_map(reach).collect()
}

#[test]
fn a_two_step_goaway_finishes_accepted_streams_and_disowns_the_rest_in_order() {
    in_pieces(|link| {
        let accepted = link.post();
        for _ in 0..20 {
            link.post();
        }
        link.feed(go_away(MAX_U31, ErrorCode::NO_ERROR, b""));
        assert!(matches!(link.events()[..], [Event::Retire(Retire::GoAway(_))]));
        assert_eq!(link.try_open(&request("GET", BodyLength::None), &[]), Err(OpenError::Retired));

        link.feed([go_away(1, ErrorCode::NO_ERROR, b"restarting"), ping(0)].concat());
        let disowned: Vec<_> = (3..=41).step_by(2).map(|it| (it, Reach::Unprocessed)).collect();
        assert_eq!(reaches(&link.events()), disowned);
        assert_eq!(link.sent(), [Sent::PingAck(b"12345678".into())]);
        assert!(link.upload().iter().all(|&(stream, _)| stream == 1));

        link.client.send_data(accepted, b"", true);
        link.feed([ok(1, false), data(1, "done", true)].concat());
        link.client.handle_eof();
        assert_eq!(link.whole(accepted).body, b"done");
        assert!(matches!(link.events()[..], [Event::Closed(ConnectionError::GoAway(_))]));
    });
}

#[test]
fn a_stream_at_the_last_id_may_have_been_processed_and_its_error_has_the_servers_words() {
    let mut link = Link::new(&[]);
    link.post();
    link.feed(go_away(1, ErrorCode::INTERNAL_ERROR, b"out of\n\"memory\""));
    link.client.handle_eof();
    let Event::Failed { error, reach: Reach::MaybeProcessed, .. } = &link.events()[1] else {
        panic!()
    };
    let text =
        r#"the server closed the connection with GOAWAY and INTERNAL_ERROR: "out of\n\"memory\"""#;
    assert_eq!(error.to_string(), text);
}

#[test]
fn a_goaway_keeps_a_bounded_text_and_tells_of_too_many_pings() {
    for (text, kept, is_pings) in [(&b"too_many_pings"[..], 14, true), (&[b'a'; 257], 256, false)] {
        let mut link = Link::new(&[]);
        link.feed(go_away(0, ErrorCode::ENHANCE_YOUR_CALM, text));
        let [Event::Retire(Retire::GoAway(notice))] = &link.events()[..] else { panic!() };
        assert_eq!((notice.debug_text().len(), notice.is_too_many_pings()), (kept, is_pings));
    }
}

#[test]
fn of_all_resets_only_a_refusal_proves_that_a_request_was_not_processed() {
    let mut link = Link::new(&[]);
    for code in (0..=12).map(ErrorCode) {
        let stream = link.post();
        link.feed(reset(stream.number(), code));
        let is_refusal = code == ErrorCode::REFUSED_STREAM;
        let reach = if is_refusal { Reach::Unprocessed } else { Reach::MaybeProcessed };
        assert_eq!(link.events(), [failed(stream, StreamError::Reset(code), reach)]);
    }
    assert_eq!(link.sent(), []);
}

#[test]
fn a_server_cannot_disown_a_request_that_it_has_begun_to_answer() {
    for answer in [ok(1, false), block(1, b"\x08\x03100", false)] {
        for denial in [reset(1, ErrorCode::REFUSED_STREAM), go_away(0, ErrorCode::NO_ERROR, b"")] {
            let mut link = Link::new(&[]);
            link.post();
            link.feed([&answer[..], &denial].concat());
            assert_eq!(reaches(&link.events()), [(1, Reach::MaybeProcessed)]);
        }
    }
}

#[test]
fn a_connection_retires_at_its_limit_of_refusals() {
    let mut link = Link::new(&[]);
    for count in 1..=MAX_REFUSALS {
        let stream = link.get();
        link.feed(reset(stream.number(), ErrorCode::REFUSED_STREAM));
        assert_eq!(link.events()[0] == Event::Retire(Retire::Refusals), count == MAX_REFUSALS);
    }
}

#[test]
fn a_demand_for_http1_is_told_by_the_error_and_retires_the_connection() {
    let code = ErrorCode::HTTP_1_1_REQUIRED;
    for demand in [reset(1, code), go_away(0, code, b""), go_away(1, code, b"")] {
        let mut link = Link::new(&[]);
        link.get();
        link.feed(demand);
        link.client.handle_eof();
        let [Event::Retire(_), Event::Failed { error, .. }, _] = &link.events()[..] else {
            panic!()
        };
        assert!(error.requires_http1());
    }
    assert!(!StreamError::Reset(ErrorCode::CANCEL).requires_http1());
}

#[test]
fn a_request_is_unsent_only_if_none_of_it_was_written_and_then_it_never_is() {
    for (written, second) in [(0, Reach::Unsent), (1, Reach::MaybeProcessed)] {
        let mut link = Link::new(&[]);
        let head = request("POST", BodyLength::Known(0));
        link.get();
        link.try_open(&head, &[]).unwrap();
        let second_head = link.client.poll_transmit().unwrap().to_vec();
        link.try_open(&head, &[]).unwrap();
        link.client.handle_transmitted(written, &mut link.scratch);

        link.client.close();
        let expected = [(1, Reach::MaybeProcessed), (3, second), (5, Reach::Unsent)];
        assert_eq!(reaches(&link.events()), expected);
        let rest = if written == 0 { &[] } else { &second_head[written..] };
        let farewell = go_away(0, ErrorCode::NO_ERROR, b"");
        assert_eq!(link.client.poll_transmit().unwrap(), [rest, &farewell].concat());
    }
}

#[test]
fn a_closed_connection_says_and_sends_nothing_more() {
    let mut link = Link::new(&[]);
    let stream = link.post();
    let cancelled = link.get();
    link.cancel(cancelled);
    link.client.handle_eof();
    link.assert_closed(ConnectionError::Closed);

    link.feed([ok(1, true), ping(0)].concat());
    link.client.send_data(stream, b"x", true);
    link.client.handle_timeout(link.now + RESET_PERIOD);
    link.client.close();
    link.cancel(stream);
    assert_eq!((link.events(), link.sent(), link.client.next_timeout()), (vec![], vec![], None));
    assert_eq!(link.response(stream), Response::default());
}
