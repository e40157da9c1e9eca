//! A response that comes before the request has left whole, or that leads to another request.

use super::rig::{HEAD, Part, READ, STALL, get, post, upload};
use crate::config::Replay;
use crate::message::ErrorKind;
use crate::policy::next::Resend;
use crate::policy::tests::{bytes, ms};

const fn redirect(status: u16) -> Part {
    Part::Head(status, &[("location", "/next")], None)
}

#[test]
fn after_a_success_the_upload_goes_on_and_the_end_waits_for_it() {
    for status in [200, 202, 299] {
        let mut rig = upload(None).start();
        assert!(rig.feed("a").head(status).data("yes").end().is_running());
        assert_eq!(rig.body(), b"yes");
        assert!(!rig.feed("b").end_feed().finished().info.upload_cut);
        assert_eq!(rig.uploaded(), "ab");
    }
}

#[test]
fn an_upload_that_fails_after_a_whole_success_fails_the_request() {
    let answered = || {
        let mut rig = upload(Some(4)).start();
        rig.feed("a").head(200).end();
        rig
    };
    assert_eq!(answered().end_feed().error().kind(), ErrorKind::Upload);
    assert_eq!(answered().error_after(STALL).kind(), ErrorKind::Stalled);
    assert_eq!(answered().hang_up().error().kind(), ErrorKind::ConnectionClosed);
}

#[test]
fn any_other_status_cuts_the_upload_and_frees_its_source_at_once() {
    for status in [300, 401, 413, 503] {
        let mut rig = upload(None).start();
        assert!(rig.feed("a").head(status).source.is_let_go());
        assert!(rig.feed("b").data("no").end().finished().info.upload_cut);
        assert_eq!((rig.status(), rig.uploaded(), rig.body()), (Some(status), "a", b"no".into()));
    }
}

#[test]
fn after_a_cut_it_is_the_server_that_is_waited_for() {
    assert_eq!(upload(None).start().head(413).error_after(READ).kind(), ErrorKind::ReadTimeout);
}

#[test]
fn an_error_after_the_whole_request_cuts_nothing() {
    assert!(!post(bytes("body")).start().head(500).end().finished().info.upload_cut);
}

#[test]
fn continue_or_a_success_releases_the_body_and_another_interim_does_not() {
    for release in [Part::Interim(100), Part::Head(200, &[], None)] {
        let mut rig = post(bytes("body")).expecting_continue().start();
        assert_eq!(rig.receive([Part::Interim(103)]).uploaded(), "");
        assert_eq!(rig.receive([release]).uploaded(), "body");
    }
}

#[test]
fn a_refusal_leaves_a_body_that_was_held_back_unread() {
    let mut rig = upload(None).expecting_continue().start();
    rig.feed("body").head(401).pass(ms(2000));
    assert!(rig.source.is_let_go() && !rig.source.was_polled());
    assert!(rig.end().finished().info.upload_cut);
}

#[test]
fn a_417_has_a_body_that_was_held_back_sent_without_expect() {
    let mut rig = upload(None).with(|it| it.replay = Replay::Never).expecting_continue().start();
    assert!(matches!(rig.head(417).data("no").end().resend(), Resend::WithoutExpect));
    assert!(!rig.source.is_let_go() && !rig.source.was_polled());
}

#[test]
fn a_417_is_the_response_if_the_request_cannot_go_again() {
    let plans = [
        post(bytes("body")),
        upload(None).expecting_continue(),
        post(bytes("body")).with(|it| it.replay = Replay::Never).expecting_continue(),
    ];
    for plan in plans {
        let mut rig = plan.start();
        rig.pass(ms(1000)).head(417).end().finished();
        assert_eq!(rig.status(), Some(417));
    }
}

#[test]
fn a_redirect_cuts_the_upload_and_its_body_reaches_nobody() {
    let mut rig = post(bytes("body")).with_room(HEAD.len() + 1).start();
    rig.receive([redirect(307)]).take(100).data("moved").end();
    assert!(matches!(rig.resend(), Resend::Redirect(_)));
    assert_eq!((rig.uploaded(), rig.body()), ("b", vec![]));
}

#[test]
fn a_redirect_is_followed_although_its_body_is_lost() {
    let mut rig = get().start();
    rig.receive([redirect(302)]).pass(READ + STALL).hang_up();
    assert!(matches!(rig.resend(), Resend::Redirect(_)));
}

#[test]
fn the_deadline_ends_a_request_whose_redirect_is_being_discarded() {
    let mut rig = get().with(|it| it.timeout = Some(ms(50))).start();
    assert_eq!(rig.receive([redirect(302)]).error_after(ms(50)).kind(), ErrorKind::Timeout);
}

#[test]
fn a_redirect_that_needs_a_spent_stream_is_the_response() {
    let mut rig = upload(None).start();
    rig.feed("a").receive([redirect(307)]).data("moved").end().finished();
    assert_eq!((rig.status(), rig.body()), (Some(307), b"moved".into()));
}
