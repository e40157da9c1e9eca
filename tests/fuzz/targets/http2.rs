//! Any frames, mixed with any calls, end each stream exactly once, and the same whole as in pieces.

#![no_main]

#[path = "../../../http2/tests/protocol/transcript.rs"]
mod transcript;

use libfuzzer_sys::fuzz_target;

use crate::transcript::Transcript;

fuzz_target!(|input: &[u8]| {
    let Some((&cut, script)) = input.split_first() else { return };
    assert_eq!(Transcript::of(script, usize::from(cut) + 1), Transcript::of(script, usize::MAX));
});
