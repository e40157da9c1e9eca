//! The limit on the size of a response's body.

use super::rig::{Part, Rig, assert_blames, get};
use crate::message::ErrorKind::BodyTooLarge;
use crate::policy::next::Resend;

fn limited_to(bytes: u64) -> Rig {
    get().with(|it| it.max_body_size = Some(bytes)).start()
}

#[test]
fn a_body_of_just_the_limit_is_delivered() {
    for length in [None, Some(4)] {
        let mut rig = limited_to(4);
        rig.receive([Part::Head(200, &[], length)]).data("ab").data("cd").end().finished();
        assert_eq!(rig.body(), b"abcd");
    }
}

#[test]
fn a_stated_length_over_the_limit_fails_before_the_head_is_delivered() {
    let mut rig = limited_to(4);
    let error = rig.receive([Part::Head(200, &[], Some(5))]).error();
    assert_blames(&error, BodyTooLarge, "max_body_size", "over the limit of 4 bytes");
    assert_eq!(rig.status(), None);
}

#[test]
fn no_byte_past_the_limit_is_delivered() {
    let mut rig = limited_to(4);
    let error = rig.head(200).data("ab").data("cd").data("e").error();
    assert_blames(&error, BodyTooLarge, "max_body_size", "over the limit of 4 bytes");
    assert_eq!(rig.body(), b"abcd");
}

#[test]
fn a_streamed_body_has_no_limit_unless_one_is_set() {
    let mut rig = get().start();
    assert!(rig.receive([Part::Head(200, &[], Some(u64::MAX))]).is_running());
}

#[test]
fn the_body_of_a_redirect_does_not_count() {
    let mut rig = limited_to(0);
    rig.receive([Part::Head(302, &[("location", "/next")], Some(5))]).data("moved").end();
    assert!(matches!(rig.resend(), Resend::Redirect(_)));
}
