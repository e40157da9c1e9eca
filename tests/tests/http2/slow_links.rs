//! Servers that take uploads slowly, and say nothing meanwhile.

use std::time::Duration;

use http::Method;
use moorline::ErrorKind;
use moorline_tests::{Fetch, KIB, ROOMY, closes, failure, ms, noise, success};

use crate::mock::frame::*;
use crate::mock::{Link, Script};
use crate::rig::Rig;

/// Its windows are so wide that only TCP holds an upload back.
fn slow(read_pause: Duration, script: Script) -> (Rig, Link) {
    let rig = Rig::scripted(Script {
        settings: vec![(WINDOW, LAST_ID)],
        refills_streams: false,
        refills_connection: false,
        read_pause: Some(read_pause),
        ..script
    });
    let link = rig.warm();
    link.with(|session| session.grant(0, 1 << 30));
    link.sync();
    (rig, link)
}

#[test]
fn uploads_that_are_read_slowly_and_a_request_behind_them_do_not_time_out() {
    for script in [Script::default(), Script::secure()] {
        let (rig, _) = slow(ms(50), script);
        let send = |path: &str, length| {
            let request = rig.client.put(rig.origin.url(path)).read_timeout(ms(1000));
            request.body(noise(length)).send()
        };
        let uploads = Vec::from_iter((0..12).map(|_| send("/auto/large", 40 * KIB)));
        rig.origin.take("/auto/large").drain_to(1);
        success(send("/auto/small", 10));
        uploads.into_iter().for_each(|upload| drop(success(upload)));
    }
}

#[test]
fn a_slow_upload_neither_keeps_a_neighbour_from_timing_out_nor_passes_for_silence() {
    // The PING that follows the timeout is then seconds behind.
    let (rig, _) = slow(ms(120), Script::default());
    let unanswered = rig.open(Method::GET, |request| request.read_timeout(ROOMY));
    let upload = rig.post(320 * KIB);
    let error = failure(unanswered.pending);
    assert!(error.to_string().contains("was silent"), "{error}");
    assert!(!upload.record().is_uploaded, "the timeout has waited for the upload");

    upload.reply();
    rig.succeeds(upload);
    assert_eq!(closes(&rig.client), []);
}

#[test]
fn a_server_that_has_stopped_reading_is_blamed_for_that() {
    let (rig, link) = slow(ms(50), Script::default());
    link.with(|session| session.is_deaf = true);
    let request = rig.client.put(rig.origin.url("/auto")).read_timeout(ROOMY);
    // All of it fits in the kernel.
    let error = request.body(noise(60 * KIB)).fail();
    assert_eq!(error.kind(), ErrorKind::ReadTimeout);
    assert!(error.to_string().contains("took no byte"), "{error}");
}
