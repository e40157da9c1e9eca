//! Resets, their budget, and the probe for a dead connection.

use std::time::Duration;

use moorline_http2::*;

use crate::link::*;
use crate::wire::*;

const TICK: Duration = Duration::from_millis(1);

fn cancel_of(stream: u32) -> Sent {
    Sent::Reset(stream, ErrorCode::CANCEL)
}

/// Opens a stream, and cancels it when its head has come.
fn cancel_one(link: &mut Link) {
    let stream = link.get();
    link.feed(ok(stream.number(), false));
    link.cancel(stream);
    assert_eq!(link.sent(), [cancel_of(stream.number())]);
}

#[test]
fn a_stream_is_reset_once_and_its_late_frames_still_reach_the_table_and_the_window() {
    let mut link = Link::with(&small_windows(), &[]);
    let [neighbour, stream] = [link.get(), link.get()];
    link.cancel(stream);
    link.cancel(stream);
    assert_eq!(link.sent(), [Sent::Ping, cancel_of(3)]);

    let late = [(":status", "203"), ("x-late", "entry")];
    link.feed_fields(stream, &late, false);
    link.feed(
        [data(3, [0; MAX_PAYLOAD], false), grant(3, 1), reset(3, ErrorCode::CANCEL)].concat(),
    );
    assert_eq!(link.sent(), [Sent::Grant(0, 16_384)]);
    assert_eq!(link.response(stream), Response::default());
    link.feed_fields(neighbour, &late, true);
    assert_eq!(link.whole(neighbour).fields, pairs(&late[1..]));
    link.assert_healthy();
}

#[test]
fn a_stream_may_be_reset_in_the_middle_of_a_frame() {
    let wire = [ok(1, false), padded(DATA, END_STREAM, 1, b"hello", 3)].concat();
    for cut in 0..wire.len() - 3 {
        let mut link = Link::new(&[]);
        let stream = link.get();
        link.feed(&wire[..cut]);
        link.cancel(stream);
        let before = link.response(stream);
        link.feed(&wire[cut..]);
        assert_eq!(link.response(stream), before);
        link.assert_healthy();
    }
}

#[test]
fn a_stream_that_is_over_gets_no_reset_and_its_waiting_event_is_withdrawn() {
    let mut link = Link::new(&[]);
    let [finished, refused, stopped] = [link.get(), link.get(), link.post()];
    link.feed([ok(1, true), reset(3, ErrorCode::REFUSED_STREAM)].concat());
    link.feed([ok(5, true), reset(5, ErrorCode::NO_ERROR)].concat());
    for stream in [finished, refused, stopped] {
        link.cancel(stream);
    }
    assert_eq!((link.events(), link.sent()), (vec![], vec![]));
}

#[test]
fn a_reset_frees_its_slot_and_its_turn() {
    let mut link = Link::new(&[(STREAM_LIMIT, 1)]);
    let stream = link.post();
    link.cancel(stream);
    assert_eq!(link.client.poll_writable(), None);
    link.assert_healthy();
}

#[test]
fn resets_past_the_budget_retire_the_connection_and_wait_for_the_next_period() {
    let mut link = Link::new(&[]);
    let [bystander, first, second] = [link.get(), link.get(), link.get()];
    for _ in 0..MAX_RESETS_PER_PERIOD {
        assert_eq!(link.events(), []);
        cancel_one(&mut link);
    }
    assert_eq!(link.events(), [Event::Retire(Retire::Resets)]);

    link.cancel(first);
    link.cancel(second);
    link.feed(reset(first.number(), ErrorCode::CANCEL));
    link.wait(RESET_PERIOD - TICK);
    assert_eq!(link.sent(), []);
    link.wait(TICK);
    assert_eq!((link.sent(), link.client.next_timeout()), (vec![cancel_of(second.number())], None));
    link.feed(ok(1, true));
    link.whole(bystander);
}

#[test]
fn slow_resets_retire_a_connection_only_if_they_are_half_of_its_streams() {
    for (answered, retires) in [(MAX_RESETS_IN_MAJORITY, true), (MAX_RESETS_IN_MAJORITY + 1, false)]
    {
        let mut link = Link::new(&[]);
        (0..answered).for_each(|_| link.assert_healthy());
        for _ in 0..MAX_RESETS_IN_MAJORITY {
            assert_eq!(link.events(), []);
            link.wait(RESET_PERIOD / 100);
            cancel_one(&mut link);
        }
        assert_eq!(link.events() == [Event::Retire(Retire::Resets)], retires);
    }
}

#[test]
fn resets_for_malformed_responses_spend_the_same_budget() {
    let mut link = Link::new(&[]);
    for _ in 0..MAX_RESETS_PER_PERIOD {
        let stream = link.get();
        link.feed_data(stream, "no head", false);
    }
    assert!(link.events().contains(&Event::Retire(Retire::Resets)));
}

#[test]
fn a_silent_connection_first_takes_no_new_streams_and_later_fails_its_old_ones() {
    let mut link = Link::new(&[]);
    let [old, first, second] = [link.get(), link.get(), link.get()];
    assert_eq!(link.client.next_timeout(), None);
    link.cancel(first);
    link.wait(PROBE_TIMEOUT - TICK);
    link.cancel(second);
    link.client.handle_timeout(link.now);
    assert_eq!(
        (link.sent(), link.events()),
        (vec![Sent::Ping, cancel_of(3), cancel_of(5)], vec![])
    );

    link.wait(TICK);
    assert_eq!(link.events(), [Event::Retire(Retire::Silence)]);
    link.wait(SILENCE_TIMEOUT - TICK);
    assert_eq!(link.events(), []);
    link.wait(TICK);
    let error = ConnectionError::Unresponsive;
    let failure = failed(old, StreamError::Connection(error.clone()), Reach::MaybeProcessed);
    assert_eq!(link.events(), [failure, Event::Closed(error)]);
}

#[test]
fn any_byte_answers_a_probe() {
    let mut link = Link::new(&[]);
    let stream = link.get();
    link.cancel(stream);
    link.feed([0]);
    assert_eq!((link.client.next_timeout(), link.events()), (None, vec![]));
}

#[test]
fn a_server_that_answers_no_ping_keeps_its_open_streams() {
    let mut link = Link::new(&[]);
    let [long_poll, stream] = [link.get(), link.get()];
    link.cancel(stream);
    link.wait(PROBE_TIMEOUT);
    assert_eq!(link.sent(), [Sent::Ping, cancel_of(3), Sent::Settings(vec![])]);
    link.feed(frame(SETTINGS, ACK, 0, &[]));
    link.wait(10 * SILENCE_TIMEOUT);
    link.feed(ok(1, true));
    link.whole(long_poll);
}

#[test]
fn a_connection_that_dies_in_the_middle_of_a_response_is_probed() {
    let mut link = Link::new(&[]);
    let stream = link.get();
    link.feed(ok(1, false));
    link.wait(PROBE_TIMEOUT);
    link.cancel(stream);
    assert_eq!(link.sent(), [Sent::Ping, cancel_of(1)]);
}

#[test]
fn no_second_ping_is_sent_until_the_server_sends_headers_or_data() {
    let mut link = Link::new(&[]);
    let time_out = |link: &mut Link, after| {
        let stream = link.get();
        link.wait(after);
        link.cancel(stream);
        let sent = link.sent();
        link.feed(ping(ACK));
        sent
    };
    assert_eq!(time_out(&mut link, TICK), [Sent::Ping, cancel_of(1)]);
    assert_eq!(time_out(&mut link, TICK), [cancel_of(3)]);
    assert_eq!(time_out(&mut link, PROBE_TIMEOUT), [Sent::Settings(vec![]), cancel_of(5)]);
    link.assert_healthy();
    assert_eq!(time_out(&mut link, TICK), [Sent::Ping, cancel_of(9)]);
}

#[test]
fn keep_alive_pings_after_each_period_of_silence() {
    let period = Duration::from_secs(60);
    let busy_only = Config { keep_alive: Some(period), ..Config::default() };
    assert_eq!(Link::cold(&busy_only).client.next_timeout(), None);

    let always = Config { keep_alive_while_idle: true, ..busy_only };
    let mut link = Link::with(&always, &[]);
    for _ in 0..2 {
        link.feed(ping(ACK));
        link.wait(period - TICK);
        assert_eq!(link.sent(), []);
        link.wait(TICK);
        assert_eq!(link.sent(), [Sent::Ping]);
    }
    link.wait(PROBE_TIMEOUT + SILENCE_TIMEOUT);
    link.assert_closed(ConnectionError::Unresponsive);

    let never = Config { keep_alive: Some(Duration::MAX), ..always };
    assert_eq!(Link::cold(&never).client.next_timeout(), None);
}
