//! A recipient that cannot keep up.

use super::fakes::Reaction::{Continue, Pause};
use super::rig::{Part, get, upload};

#[test]
fn each_pause_holds_the_data_back_until_its_resume() {
    let mut rig = get().reacting([Pause, Pause, Continue]).start();
    assert_eq!(rig.head(200).data("a").data("b").data("c").end().body(), b"");
    assert_eq!(rig.resume().body(), b"a");
    assert_eq!(rig.resume().body(), b"abc");
    rig.finished();
}

#[test]
fn a_pause_with_no_data_left_needs_no_resume() {
    get().reacting([Pause]).start().head(204).end().finished();
    get().reacting([Continue, Pause]).start().head(200).data("a").end().finished();
}

#[test]
fn trailers_come_after_a_pause() {
    let mut rig = get().reacting([Continue, Pause]).start();
    rig.head(200).data("a").receive([Part::Trailers(&[("checksum", "7")]), Part::End]);
    assert_eq!(rig.resume().finished().trailers.unwrap()["checksum"], "7");
}

#[test]
fn a_resume_that_was_seen_before_a_pause_does_not_end_it() {
    let mut rig = get().reacting([Pause]).start();
    assert_eq!(rig.resume().head(200).data("a").body(), b"");
}

#[test]
fn the_upload_goes_on_during_a_pause_and_does_not_end_it() {
    let mut rig = upload(None).reacting([Pause]).start();
    rig.head(200).data("a").feed("body").end_feed();
    assert_eq!((rig.uploaded(), rig.body()), ("body", vec![]));
    assert_eq!(rig.resume().body(), b"a");
}
