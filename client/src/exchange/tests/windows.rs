//! A long zstd body on a reactor whose memory for windows is taken.

use super::rig::{Part, Rig, STALL, TICK, assert_blames, get};
use crate::exchange::decompress::{Room, WINDOW_MEMORY};
use crate::message::ErrorKind;

/// Returns the memory that others hold too.
fn receive_while_crowded(plain: &[u8]) -> (Rig, Room) {
    let mut rig = get().start();
    let others = rig.scratch.windows.reserve(WINDOW_MEMORY).unwrap();
    rig.receive([Part::Head(200, &[("content-encoding", "zstd")], None)]);
    rig.data(zstd::encode_all(plain, 3).unwrap()).end();
    (rig, others)
}

fn long_body() -> Vec<u8> {
    b"0123456789".repeat(200_000)
}

#[test]
fn a_long_wait_for_a_window_is_blamed_on_the_reactor() {
    let (mut rig, _others) = receive_while_crowded(&long_body());
    let error = rig.error_after(STALL);
    assert_blames(&error, ErrorKind::OutOfResources, "io_threads", "no memory to decompress");
}

#[test]
fn a_body_goes_on_when_a_window_is_free_and_gives_it_back() {
    let (mut rig, others) = receive_while_crowded(&long_body());
    assert!(rig.pass(STALL - TICK).is_running());
    drop(others);
    rig.drive().finished();
    assert!(rig.body() == long_body());
    assert!(rig.scratch.windows.reserve(WINDOW_MEMORY).is_some());
}

#[test]
fn a_short_body_needs_no_window() {
    let (rig, _others) = receive_while_crowded(b"short");
    rig.finished();
    assert_eq!(rig.body(), b"short");
}
