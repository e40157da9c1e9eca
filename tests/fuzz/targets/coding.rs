//! Any compressed body decodes without a panic, and the same whole as in pieces.

#![no_main]

mod mocked;

use libfuzzer_sys::fuzz_target;
use moorline::ErrorKind;
use moorline::testing::Reply;

/// Each with what may go before the input, so that an empty corpus gets past the magic numbers.
const CODINGS: [(&str, &[u8]); 8] = [
    ("gzip", b""),
    ("gzip", b"\x1f\x8b\x08\0\0\0\0\0\0\x03"),
    ("deflate", b""),
    ("deflate", b"\x78\x9c"),
    ("br", b""),
    ("zstd", b"\x28\xb5\x2f\xfd"),
    ("br, deflate", b""),
    ("deflate, zstd", b"\x28\xb5\x2f\xfd"),
];

fuzz_target!(|input: &[u8]| {
    let [coding, cut, rest @ ..] = input else { return };
    let (coding, start) = CODINGS[usize::from(*coding) % CODINGS.len()];
    let body = [start, rest].concat();

    mocked::with_client(|client, driver, mock| {
        let mut fetch = |piece_length| {
            let head = Reply::new(200).header("content-encoding", coding);
            let reply = body.chunks(piece_length).fold(head, |reply, it| reply.piece(it.to_vec()));
            mock.expect("GET", "/v2/", reply);
            match driver.block_on(client.get("").send()) {
                Ok(response) => Some(response.into_body()),
                // A body can be both damaged and too large, and either may show first.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Decode | ErrorKind::BodyTooLarge) =>
                {
                    None
                }
                Err(error) => panic!("{error}"),
            }
        };
        assert!(fetch(usize::MAX) == fetch(usize::from(*cut) + 1));
    });
});
