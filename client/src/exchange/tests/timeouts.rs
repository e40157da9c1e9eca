//! Each limit runs out at its very time, is postponed by the right activity, and is the one blamed.

use std::time::Duration;

use super::fakes::Reaction::{Continue, Pause};
use super::rig::{HEAD, Part, READ, Rig, STALL, START, TICK, assert_blames, get, post, upload};
use crate::config::Options;
use crate::message::ErrorKind::{ReadTimeout, Stalled, Timeout};
use crate::message::{Delivery, Phase};
use crate::policy::tests::{bytes, ms};

#[test]
fn a_silent_server_is_blamed_before_and_after_its_head() {
    let error = get().start().error_after(READ);
    assert_blames(&error, ReadTimeout, "read_timeout", "the server was silent for 10s");
    assert_eq!((error.phase(), error.delivery()), (Phase::FirstByte, Delivery::MaybeSent));

    let error = get().start().head(200).error_after(READ);
    assert_blames(&error, ReadTimeout, "read_timeout", "was silent");
    assert_eq!((error.phase(), error.delivery()), (Phase::Body, Delivery::ResponseBegun));
}

#[test]
fn each_part_of_a_response_postpones_the_read_timeout() {
    let mut rig = get().start();
    rig.pass(READ - TICK).receive([Part::Interim(103)]);
    rig.pass(READ - TICK).head(200).pass(READ - TICK).data("a");
    assert_eq!(rig.error_after(READ).kind(), ReadTimeout);
}

#[test]
fn a_server_that_takes_no_more_of_the_request_is_blamed_for_that() {
    for (room, delivery) in [(0, Delivery::NotSent), (HEAD.len() + 1, Delivery::MaybeSent)] {
        let error = post(bytes("body")).with_room(room).start().error_after(READ);
        assert_blames(&error, ReadTimeout, "read_timeout", "the server took no byte for 10s");
        assert_eq!((error.phase(), error.delivery()), (Phase::Write, delivery));
    }
    let mut rig = post(bytes("body")).start();
    rig.link.is_in_transit = true;
    assert_blames(&rig.error_after(READ), ReadTimeout, "read_timeout", "took no byte");
}

#[test]
fn each_byte_that_the_server_takes_postpones_the_read_timeout() {
    let mut rig = post(bytes("body")).with_room(HEAD.len()).start();
    rig.pass(READ - TICK).take(1).pass(READ - TICK).take(1);
    assert_eq!((rig.error_after(READ).kind(), rig.uploaded()), (ReadTimeout, "bo"));
}

#[test]
fn a_sign_of_life_postpones_the_read_timeout_and_an_older_one_does_not_advance_it() {
    let mut rig = get().start();
    rig.pass(READ - TICK);
    let exchange = rig.exchange.as_mut().unwrap();
    exchange.handle_activity(rig.now);
    exchange.handle_activity(*START);
    assert_eq!(rig.error_after(READ).kind(), ReadTimeout);
}

#[test]
fn a_needless_resume_does_not_postpone_the_read_timeout() {
    let error = get().start().head(200).pass(ms(4000)).resume().error_after(READ - ms(4000));
    assert_eq!(error.kind(), ReadTimeout);
}

#[test]
fn a_pause_is_blamed_on_the_reader() {
    let error = get().reacting([Pause]).start().head(200).error_after(STALL);
    assert_blames(&error, Stalled, "stall_timeout", "the response body was not read for 25s");
}

#[test]
fn a_reader_that_takes_from_its_buffer_postpones_the_stall() {
    let mut rig = get().reacting([Pause]).start();
    rig.head(200).pass(STALL - TICK);
    rig.record.lock().last_read = Some(rig.now);
    assert_eq!(rig.error_after(STALL).kind(), Stalled);
}

#[test]
fn a_read_from_before_the_pause_does_not_shorten_it() {
    let mut rig = get().reacting([Continue, Pause]).start();
    rig.record.lock().last_read = Some(rig.now);
    assert_eq!(rig.head(200).pass(READ - TICK).data("a").error_after(STALL).kind(), Stalled);
}

#[test]
fn after_a_pause_the_server_has_its_whole_time() {
    let mut rig = get().reacting([Pause]).start();
    assert_eq!(rig.head(200).pass(STALL - TICK).resume().error_after(READ).kind(), ReadTimeout);
}

#[test]
fn a_signal_that_has_not_been_read_yet_averts_the_stall() {
    let mut rig = get().reacting([Pause]).start();
    rig.head(200).pass(STALL - TICK);
    rig.record.lock().is_paused = false;
    rig.handle.resume();
    assert_eq!(rig.pass(TICK).error_after(READ).kind(), ReadTimeout);

    let mut rig = upload(None).start();
    rig.pass(STALL - TICK).source.push_data("a");
    assert_eq!(rig.pass(TICK).error_after(STALL).kind(), Stalled);
}

#[test]
fn an_upload_that_is_not_fed_is_blamed_on_its_source() {
    let mut rig = upload(None).start();
    let error = rig.pass(STALL - TICK).feed("a").error_after(STALL);
    assert_blames(&error, Stalled, "stall_timeout", "the request body was not fed for 25s");
}

#[test]
fn an_empty_piece_does_not_postpone_the_stall() {
    let error = upload(None).start().pass(ms(4000)).feed("").error_after(STALL - ms(4000));
    assert_eq!(error.kind(), Stalled);
}

#[test]
fn the_last_piece_postpones_the_stall_although_it_is_held_back() {
    let error = upload(Some(4)).start().pass(STALL - TICK).feed("body").error_after(STALL);
    assert_eq!(error.kind(), Stalled);
}

#[test]
fn after_a_slow_source_the_server_has_its_whole_time() {
    let mut rig = upload(None).with_room(HEAD.len()).start();
    let error = rig.pass(STALL - TICK).feed("a").error_after(READ);
    assert_blames(&error, ReadTimeout, "read_timeout", "took no byte");
}

#[test]
fn a_body_waits_for_continue_for_a_second_or_the_read_timeout() {
    for (read_timeout, wait) in [(READ, ms(1000)), (ms(300), ms(300))] {
        let plan = post(bytes("body")).with(|it| it.read_timeout = read_timeout);
        let mut rig = plan.expecting_continue().start();
        assert_eq!(rig.pass(wait - TICK).uploaded(), "");
        assert_eq!(rig.pass(TICK).uploaded(), "body");
        assert_blames(&rig.error_after(read_timeout), ReadTimeout, "read_timeout", "was silent");
    }
}

#[test]
fn the_wait_for_continue_begins_when_the_head_has_left() {
    let mut rig = post(bytes("body")).expecting_continue().with_room(1).start();
    assert_eq!(rig.pass(READ - TICK).take(100).pass(ms(1000) - TICK).uploaded(), "");
    assert_eq!(rig.pass(TICK).uploaded(), "body");
}

#[test]
fn the_wait_for_continue_is_not_blamed_on_the_source() {
    let mut rig = upload(None).with(|it| it.stall_timeout = ms(500)).expecting_continue().start();
    assert_eq!(rig.error_after(ms(1000) + ms(500)).kind(), Stalled);
}

#[test]
fn the_deadline_ends_every_wait() {
    let limit = |options: &mut Options| options.timeout = Some(ms(700));
    let mut paused = get().with(limit).reacting([Pause]).start();
    paused.head(200);
    let waits = [
        get().with(limit).start(),
        get().with(limit).with_room(0).start(),
        upload(None).with(limit).start(),
        upload(None).with(limit).expecting_continue().start(),
        paused,
    ];
    for mut rig in waits {
        assert_blames(&rig.error_after(ms(700)), Timeout, "timeout", "timed out after 700ms");
    }
}

#[test]
fn no_activity_postpones_the_deadline() {
    let mut rig = get().with(|it| it.deadline = Some(*START + ms(900))).start();
    let error = rig.pass(ms(300)).head(200).pass(ms(300)).data("a").error_after(ms(300));
    assert_blames(&error, Timeout, "deadline", "the deadline passed");
}

#[test]
fn the_deadline_is_blamed_when_another_limit_runs_out_with_it() {
    let error = get().with(|it| it.timeout = Some(READ)).start().error_after(READ);
    assert_eq!(error.kind(), Timeout);
}

#[test]
fn the_longest_limits_never_run_out() {
    let plan = upload(None).reacting([Pause]).with(|it| {
        (it.read_timeout, it.stall_timeout) = (Duration::MAX, Duration::MAX);
        it.timeout = Some(Duration::MAX);
    });
    let timer = |rig: &Rig| rig.exchange.as_ref().unwrap().next_timeout();
    let mut rig = plan.start();
    assert_eq!(timer(&rig), None);
    assert_eq!(timer(rig.end_feed()), None);
    // The one timer after the head is that which finds the response to be long-lived.
    assert_eq!(timer(rig.head(200).pass(Duration::from_secs(1))), None);
}

#[test]
fn the_timings_say_where_the_time_went() {
    let mut rig = post(bytes("body")).with_room(1).start();
    rig.pass(ms(1)).take(100).pass(ms(20)).head(200).pass(ms(300)).end();
    let timings = rig.finished().info.timings;
    assert_eq!((timings.write, timings.first_byte, timings.body), (ms(1), ms(20), ms(300)));
}
