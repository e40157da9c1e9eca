//! A panic in the user's code fails one stream.

use http::Method;
use moorline::{ErrorKind, Upload};
use moorline_tests::{PollWith, ReadWith, consume, failure};

use crate::mock::Script;
use crate::rig::{Rig, knowing};

#[test]
fn a_panic_in_a_consumer_or_a_callback_spares_the_streams_in_the_same_read() {
    let rig = Rig::new();
    let before = rig.get();
    let ((_, report), consumed) =
        rig.open_by(Method::GET, |request| consume(request, || panic!("in a consumer")));
    let (_, called) =
        rig.open_by(Method::GET, |request| request.send_then(|_| panic!("in a callback")).unwrap());
    let after = rig.get();
    before.link.with(|session| {
        session.reply(before.id, 200, &[]);
        session.headers(consumed.id, Some(200), &[], 0);
        session.data(consumed.id, b"one", 0, None);
        session.data(consumed.id, b"two", 0, None);
        session.reply(called.id, 200, &[]);
        session.reply(after.id, 200, &[]);
    });
    assert_eq!(report.get().unwrap_err().kind(), ErrorKind::Panicked);
    consumed.wait_for_reset();
    before.succeed();
    rig.succeeds(after);
}

#[test]
fn a_panic_in_a_bodys_source_fails_its_stream_alone() {
    let rig = Rig::new();
    let neighbour = rig.get();
    for (upload, kind) in [
        (Upload::from_body(PollWith(|| panic!("in a body"))), ErrorKind::Panicked),
        (
            Upload::from_reader(ReadWith(|_: &mut [u8]| panic!("in a reader")), None),
            ErrorKind::Upload,
        ),
    ] {
        let (pending, stream) = rig.open_by(Method::POST, |request| request.body(upload).send());
        assert_eq!(failure(pending).kind(), kind);
        stream.wait_for_reset();
        assert!(!stream.record().is_uploaded);
    }
    neighbour.reply();
    rig.succeeds(neighbour);
}

#[test]
fn a_panic_in_the_keep_alive_strategy_fails_its_stream_alone() {
    let client = knowing().keep_alive(|head| {
        assert_ne!(head.status(), 418, "in a strategy");
        None
    });
    let rig = Rig::with(client, Script::default());
    let (neighbour, call) = (rig.post(0), rig.post(0));
    call.only_head(418, &[]);
    assert_eq!(call.fail().kind(), ErrorKind::Panicked);
    neighbour.serve();
}
