//! Any run of field blocks is read as `loona-hpack` reads it, and its fields survive our encoder.

#![no_main]

use libfuzzer_sys::fuzz_target;
use moorline_http2::hpack::{Decoder, Encoder, Error, MAX_TABLE_SIZE};
use moorline_http2::{Fields, RequestField, Scratch};

fuzz_target!(|input: &[u8]| {
    let mut input = input;
    let mut scratch = Scratch::default();
    let mut decoder = Decoder::default();
    let mut oracle = loona_hpack::Decoder::new();
    oracle.set_max_allowed_table_size(MAX_TABLE_SIZE);
    let mut encoder = Encoder::default();
    let mut receiver = Decoder::default();

    while let Some(&[length, table_size]) = input.split_off(..2) {
        let Some(block) = input.split_off(..usize::from(length)) else { return };
        let (ours, theirs) = match (decoder.decode(block, &mut scratch), oracle.decode(block)) {
            (Ok(ours), Ok(theirs)) => (owned(ours), theirs),
            // The oracle has no limit, and lets the table change size after a field.
            (Err(_), Err(_)) | (Err(Error::TooLarge | Error::TableSize), Ok(_)) => return,
            // The oracle refuses a block that has nothing but changes of size.
            (Ok(ours), Err(_)) if ours.iter().len() == 0 => continue,
            (ours, theirs) => panic!("we read {ours:?}, and the oracle {theirs:?}"),
        };
        let trim = |(name, value): (_, Vec<u8>)| (name, value.trim_ascii().to_vec());
        assert_eq!(ours, theirs.into_iter().map(trim).collect::<Vec<_>>());

        let mut encoded = Vec::new();
        encoder.set_table_size(usize::from(table_size) * 32);
        encoder.start_block(&mut encoded);
        for (name, value) in &ours {
            encoder.encode(RequestField::new(name, value), &mut encoded);
        }
        assert_eq!(receiver.decode(&encoded, &mut scratch).map(owned), Ok(ours));
    }
});

fn owned(fields: Fields<'_>) -> Vec<(Vec<u8>, Vec<u8>)> {
    fields.iter().map(|field| (field.name.to_vec(), field.value.to_vec())).collect()
}
