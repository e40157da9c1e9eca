//! Keep-alive PINGs.

use std::time::{Duration, Instant};

use http::Method;
use moorline::{ClientBuilder, CloseReason, ErrorKind};
use moorline_tests::{ROOMY, SHORT, closes, eventually, ms, outlast};

use crate::mock::frame::{ENHANCE_YOUR_CALM, LAST_ID, NO_ERROR};
use crate::mock::{Link, Script};
use crate::rig::{Rig, knowing};

const INTERVAL: Duration = ms(40);

fn pinging() -> ClientBuilder {
    knowing().http2_keep_alive_interval(INTERVAL)
}

fn pings(link: &Link) -> usize {
    link.with(|session| session.pings.len())
}

#[test]
fn pings_are_sent_only_if_asked_for_and_only_during_a_request() {
    for (client, is_asked) in [
        (knowing(), false),
        (pinging().http2_keep_alive_interval(Duration::MAX), false),
        (pinging(), true),
    ] {
        let rig = Rig::with(client, Script::default());
        let call = rig.get();
        let link = call.link.clone();
        outlast(SHORT);
        link.until(|session| !is_asked || session.pings.len() >= 2);
        call.serve();
        link.sync();
        let during = pings(&link);
        assert_eq!(during > 0, is_asked);

        outlast(SHORT);
        link.sync();
        assert_eq!(pings(&link), during);
    }
    let error = knowing().http2_keep_alive_interval(Duration::ZERO).build().unwrap_err();
    assert_eq!(error.setting(), Some("http2_keep_alive_interval"));
}

#[test]
fn answered_pings_extend_neither_the_idle_timeout_nor_the_read_timeout() {
    let client = pinging().http2_keep_alive_while_idle(true).idle_timeout(ROOMY);
    let rig = Rig::with(client, Script::default());
    let call = rig.open(Method::GET, |request| request.read_timeout(ROOMY));
    let link = call.link.clone();
    assert_eq!(call.fail().kind(), ErrorKind::ReadTimeout);

    let before = pings(&link);
    link.wait_for_close();
    assert!(before >= 2 && pings(&link) >= before + 3, "{before}, then {}", pings(&link));
    assert_eq!(link.with(|session| session.goodbye), Some(NO_ERROR));
    eventually(|| closes(&rig.client) == [(CloseReason::IdleTimeout, 1)]);
}

#[test]
fn a_ping_finds_a_dead_idle_connection_before_a_request_does() {
    let client = pinging().http2_keep_alive_while_idle(true).idle_timeout(Duration::MAX);
    let rig = Rig::with(client, Script::default());
    let dead = rig.warm();
    dead.with(|session| session.is_mute = true);
    eventually(|| closes(&rig.client) == [(CloseReason::PresumedDead, 1)]);
    assert_ne!(rig.warm(), dead);
}

#[test]
fn each_too_many_pings_doubles_the_interval_of_later_connections() {
    let rig = Rig::with(pinging(), Script::default());
    for factor in [1, 2, 4, 8] {
        let start = Instant::now();
        let call = rig.get();
        call.link.until(|session| session.pings.len() >= 2);
        let second = call.link.with(|session| session.pings[1]);
        assert!(second - start >= 2 * factor * INTERVAL, "{:?} at {factor}", second - start);

        call.link
            .with(|session| session.go_away_saying(LAST_ID, ENHANCE_YOUR_CALM, "too_many_pings"));
        call.serve();
    }
    assert_eq!(rig.origin.accepts(), 4);
}
