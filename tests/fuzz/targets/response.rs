//! Any bytes decode without a panic, and the same whole as in pieces.

#![no_main]

#[path = "../../../http1/tests/codec/transcript.rs"]
mod transcript;

use libfuzzer_sys::fuzz_target;
use moorline_http1::RequestKind;

use crate::transcript::Transcript;

/// What may go before the input, so that an empty corpus reaches every part of a response at once.
const STARTS: [&[u8]; 5] = [
    b"",
    b"HTTP/1.1 ",
    b"HTTP/1.1 200 OK\r\n",
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n",
];
const REQUESTS: [RequestKind; 3] = [RequestKind::Other, RequestKind::Head, RequestKind::Connect];

fuzz_target!(|input: &[u8]| {
    let Some((&[start, request, cut], rest)) = input.split_first_chunk() else { return };
    let wire = [STARTS[usize::from(start) % STARTS.len()], rest].concat();
    let request = REQUESTS[usize::from(request) % REQUESTS.len()];

    let whole = Transcript::of(request, [&wire[..]]);
    assert_eq!(Transcript::of(request, wire.chunks(1)), whole);
    assert_eq!(Transcript::of(request, wire.chunks(usize::from(cut) + 2)), whole);
});
