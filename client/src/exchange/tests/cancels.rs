//! A caller that loses interest, at each stage.

use super::fakes::Reaction::{Cancel, Continue, Pause};
use super::rig::{Part, Plan, Rig, get, upload};
use crate::message::Delivery::{self, MaybeSent, NotSent, ResponseBegun};
use crate::message::ErrorKind::Cancelled;

#[test]
fn a_cancel_ends_every_stage_at_once_and_says_how_far_the_request_got() {
    type Steps = fn(&mut Rig) -> &mut Rig;
    let stages: [(Plan, Steps, Delivery); 10] = [
        (get().with_room(0), |rig| rig, NotSent),
        (get().with_room(1), |rig| rig, MaybeSent),
        (upload(None).expecting_continue(), |rig| rig, MaybeSent),
        (upload(None), |rig| rig.feed("a"), MaybeSent),
        (get(), |rig| rig, MaybeSent),
        (get(), |rig| rig.receive([Part::Interim(103)]), ResponseBegun),
        (get(), |rig| rig.head(200).data("a"), ResponseBegun),
        (get().reacting([Pause]), |rig| rig.head(200).data("a").end(), ResponseBegun),
        (upload(None), |rig| rig.head(200).end(), ResponseBegun),
        (get(), |rig| rig.receive([Part::Head(302, &[("location", "/")], None)]), ResponseBegun),
    ];
    for (stage, (plan, steps, delivery)) in stages.into_iter().enumerate() {
        let mut rig = plan.start();
        let body = steps(&mut rig).body();
        let error = rig.cancel().error();
        assert_eq!((error.kind(), error.delivery()), (Cancelled, delivery), "stage {stage}");
        assert!(rig.source.is_let_go() && rig.body() == body, "stage {stage}");
    }
}

#[test]
fn a_recipient_that_cancels_gets_no_more_data() {
    for (reactions, body) in [(vec![Cancel], ""), (vec![Continue, Cancel], "a")] {
        let mut rig = get().reacting(reactions).start();
        let data = ["a", "b"].map(|text| Part::Data(text.into()));
        rig.receive([Part::Head(200, &[], None)].into_iter().chain(data));
        assert_eq!((rig.error().kind(), rig.body()), (Cancelled, body.into()));
    }
}

#[test]
fn a_cancel_wins_over_a_resume_that_comes_with_it() {
    let mut rig = get().reacting([Pause]).start();
    rig.head(200).data("a").end().handle.cancel();
    assert_eq!((rig.resume().error().kind(), rig.body()), (Cancelled, vec![]));
}

#[test]
fn a_dropped_body_ends_a_request_that_has_nothing_to_send() {
    for (plan, status) in [(get(), 200), (get().reacting([Pause]), 200), (upload(None), 413)] {
        assert_eq!(plan.start().head(status).data("a").drop_body().error().kind(), Cancelled);
    }
}

#[test]
fn a_dropped_body_lets_an_accepted_upload_finish() {
    let mut rig = upload(None).start();
    assert!(rig.feed("a").head(200).drop_body().feed("b").is_running());
    let error = rig.end_feed().error();
    assert_eq!((error.kind(), error.info().upload_cut, rig.uploaded()), (Cancelled, false, "ab"));
}

/// A server that echoes would otherwise stop reading the upload.
#[test]
fn a_dropped_body_ends_its_pause() {
    let mut rig = upload(None).reacting([Pause]).start();
    assert_eq!(rig.head(200).data("a").drop_body().body(), b"a");
}

#[test]
fn a_cancel_cuts_the_upload_that_a_dropped_body_left_running() {
    let error = upload(None).start().head(200).drop_body().cancel().error();
    assert_eq!((error.kind(), error.info().upload_cut), (Cancelled, true));
}
