//! Whatever the order of events, the recipient gets a head at most once, no data during a pause, the
//! bytes in order, and exactly one end. The recorder watches the calls, and this the outcome.

use std::collections::HashSet;
use std::{env, thread};

use fastrand::Rng;

use super::fakes::Reaction;
use super::rig::{Part, Plan, READ, STALL, upload};
use crate::message::ErrorKind::{
    self, Cancelled, ConnectionClosed, Panicked, ReadTimeout, Stalled,
};

const UPLOAD: [&str; 3] = ["one ", "two ", "three"];

#[test]
fn every_order_of_events_keeps_the_promises_to_the_recipient() {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("MOORLINE_SEED").unwrap_or(1)..;
    let rounds = 1000 * number("MOORLINE_EFFORT").unwrap_or(1);
    let ends = HashSet::<_>::from_iter(seeds.take(rounds as usize).map(|seed| {
        // A panic prints the name of its thread.
        let named = thread::Builder::new().name(format!("MOORLINE_SEED={seed}"));
        named.spawn(move || play(&mut Rng::with_seed(seed))).unwrap().join().unwrap()
    }));
    let failures = [Cancelled, ConnectionClosed, Panicked, ReadTimeout, Stalled].map(Some);
    assert_eq!(ends, failures.into_iter().chain([None]).collect());
}

/// Returns how the request failed, if it did.
fn play(rng: &mut Rng) -> Option<ErrorKind> {
    let (status, body, parts) = response(rng);
    let (mut parts, mut pieces) = (parts.into_iter(), UPLOAD.into_iter());
    let mut rig = plan(rng).start();
    for _ in 0..rng.usize(..120) {
        match rng.u8(..100) {
            0..30 => rig.receive(parts.next()),
            30..50 => rig.take(rng.usize(..8)),
            50..65 => match pieces.next() {
                Some(piece) => rig.feed(piece),
                None => rig.end_feed(),
            },
            65..85 => rig.resume(),
            85..97 => rig.pass(READ.mul_f64(rng.f64() / 2.0)),
            97 if rig.status().is_some() => rig.drop_body(),
            98 => rig.cancel(),
            99 => rig.hang_up(),
            _ => rig.drive(),
        };
    }
    assert!(!rig.pass(2 * STALL).is_running(), "no timer ends the request");

    let (received, whole_upload) = (rig.body(), UPLOAD.concat());
    assert!(body.starts_with(&received) && whole_upload.starts_with(rig.uploaded()));
    let end = rig.record.lock().end.clone().expect("the recipient has had no end");
    if let Ok(finished) = &end {
        assert!(rig.status() == Some(status) && received == body);
        assert!(finished.info.upload_cut || rig.uploaded() == whole_upload);
        assert!(status != 200 || !finished.info.upload_cut, "an accepted upload was cut");
    }
    end.err().map(|error| error.kind())
}

fn plan(rng: &mut Rng) -> Plan {
    let reactions = Vec::from_iter((0..10).map(|_| match rng.u8(..60) {
        0 => Reaction::Cancel,
        1 => Reaction::Panic,
        2..25 => Reaction::Pause,
        _ => Reaction::Continue,
    }));
    let length = rng.bool().then_some(UPLOAD.concat().len() as u64);
    let plan = upload(length).with_room(rng.usize(..30)).reacting(reactions);
    if rng.bool() { plan.expecting_continue() } else { plan }
}

/// A status, a body, and the parts that they come in.
fn response(rng: &mut Rng) -> (u16, Vec<u8>, Vec<Part>) {
    let status = if rng.bool() { 200 } else { 413 };
    let plain = Vec::from_iter(0..rng.u8(..));
    let response = (status, Part::Head(status, &[], None), plain.clone(), plain);
    #[cfg(feature = "gzip")]
    let response = match rng.u8(..10) {
        0 => {
            let (plain, coded) = super::compressed::long_body();
            (200, super::compressed::GZIP_HEAD, plain, coded)
        }
        _ => response,
    };
    let (status, head, body, coded) = response;
    let mut parts =
        Vec::from_iter([103, 100].into_iter().filter(|_| rng.bool()).map(Part::Interim));
    parts.push(head);
    let size = coded.len() / rng.usize(1..6) + 1;
    parts.extend(coded.chunks(size).map(|chunk| Part::Data(chunk.to_vec())));
    parts.push(Part::End);
    (status, body, parts)
}
