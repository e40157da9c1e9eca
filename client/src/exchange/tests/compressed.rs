//! Pauses, limits and waits while a body is decompressed.

use std::io::Read;

use flate2::Compression;
use flate2::read::GzEncoder;

use super::fakes::Reaction::{Cancel, Continue, Pause};
use super::rig::{Part, READ, STALL, get};
use crate::message::ErrorKind;

pub(super) const GZIP_HEAD: Part = Part::Head(200, &[("content-encoding", "gzip")], None);

/// A body that takes several steps and more than one slice to decompress, and its gzip.
pub(super) fn long_body() -> (Vec<u8>, Vec<u8>) {
    let plain = Vec::from_iter(0..=250).repeat(1600);
    let mut coded = Vec::new();
    GzEncoder::new(&plain[..], Compression::fast()).read_to_end(&mut coded).unwrap();
    (plain, coded)
}

#[test]
fn a_pause_stops_decompression_although_the_response_has_ended() {
    let (plain, coded) = long_body();
    let mut rig = get().reacting([Continue, Pause, Pause]).start();
    let first = rig.receive([GZIP_HEAD]).data(coded).end().body().len();
    let second = rig.resume().body().len();
    assert!(0 < first && first < second && second < plain.len());
    assert!(rig.resume().finished().info.decompressed);
    assert!(rig.body() == plain);
}

#[test]
fn a_pause_during_decompression_can_stall_or_be_cancelled() {
    let (_, coded) = long_body();
    let mut rig = get().reacting([Continue, Pause]).start();
    let error = rig.receive([GZIP_HEAD]).data(&coded).end().error_after(STALL);
    assert_eq!(error.kind(), ErrorKind::Stalled);

    let mut rig = get().reacting([Continue, Cancel]).start();
    assert_eq!(rig.receive([GZIP_HEAD]).data(&coded).end().error().kind(), ErrorKind::Cancelled);
}

#[test]
fn a_pause_does_not_hide_that_the_body_is_cut_short() {
    let (_, coded) = long_body();
    let mut rig = get().reacting([Continue, Pause]).start();
    rig.receive([GZIP_HEAD]).data(&coded[..coded.len() - 1]).end().resume();
    assert_eq!(rig.error().kind(), ErrorKind::Decode);
}

#[test]
fn a_wait_for_the_reactor_is_blamed_on_nobody() {
    let (plain, coded) = long_body();
    let mut rig = get().start();
    rig.is_reactor_busy = true;
    assert!(rig.receive([GZIP_HEAD]).data(coded).pass(READ + STALL).body().len() < plain.len());
    rig.is_reactor_busy = false;
    rig.end().finished();
    assert!(rig.body() == plain);
}

#[test]
fn the_size_limit_counts_decompressed_bytes() {
    let (plain, coded) = long_body();
    let receive = |limit: usize| {
        let mut rig = get().with(|it| it.max_body_size = Some(limit as u64)).start();
        rig.receive([GZIP_HEAD]).data(&coded).end();
        rig
    };
    receive(plain.len()).finished();
    assert_eq!(receive(plain.len() - 1).error().kind(), ErrorKind::BodyTooLarge);
}
