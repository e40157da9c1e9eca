//! HPACK alone, with `loona-hpack` as the oracle.

use std::collections::BTreeSet;

use fastrand::Rng;
use moorline_http2::hpack::{Decoder, Encoder, Error, MAX_TABLE_SIZE};
use moorline_http2::{RequestField, Scratch};

use crate::seeded::for_each_seed;

type Pair = (Vec<u8>, Vec<u8>);

fn decode(decoder: &mut Decoder, block: &[u8]) -> Result<Vec<Pair>, Error> {
    let mut scratch = Scratch::default();
    let fields = decoder.decode(block, &mut scratch)?;
    Ok(fields.iter().map(|field| (field.name.into(), field.value.into())).collect())
}

fn encode(encoder: &mut Encoder, fields: &[RequestField<'_>]) -> Vec<u8> {
    let mut block = Vec::new();
    encoder.start_block(&mut block);
    fields.iter().for_each(|&field| encoder.encode(field, &mut block));
    block
}

/// Fields from a small stock, so that many repeat, of sizes up to more than the table's.
fn random_fields(rng: &mut Rng) -> Vec<Pair> {
    let names = [":path", ":method", "accept", "cookie", "content-length", "a", "ab", "x-b", "x-c"];
    let field = |rng: &mut Rng| {
        let name = match rng.bool() {
            true => rng.choice(names).unwrap().into(),
            false => format!("x-{}", rng.u8(..30)),
        };
        let size = rng.choice([0, 1, 1, 2, 126, 127, 128, 300, 3_000, 4_061, 5_000]).unwrap();
        (name.into_bytes(), vec![rng.u8(b'a'..b'd'); size])
    };
    (0..rng.usize(1..12)).map(|_| field(rng)).collect()
}

#[test]
fn the_oracle_reads_what_we_encode_as_the_table_changes_size() {
    for_each_seed(50, |rng| {
        let mut encoder = Encoder::default();
        let mut oracle = loona_hpack::Decoder::new();
        oracle.set_max_allowed_table_size(MAX_TABLE_SIZE);
        for _ in 0..40 {
            while rng.u8(..8) == 0 {
                encoder.set_table_size(rng.usize(..2 * MAX_TABLE_SIZE));
            }
            let pairs = random_fields(rng);
            let fields: Vec<_> = (pairs.iter())
                .map(|(name, value)| RequestField { name, value, is_sensitive: rng.u8(..8) == 0 })
                .collect();
            assert_eq!(oracle.decode(&encode(&mut encoder, &fields)).unwrap(), pairs);
        }
    });
}

#[test]
fn we_read_what_the_oracle_encodes_as_the_table_changes_size() {
    for_each_seed(50, |rng| {
        let mut oracle = loona_hpack::Encoder::new();
        let mut decoder = Decoder::default();
        for _ in 0..40 {
            let mut block = Vec::new();
            while rng.u8(..8) == 0 {
                let size = rng.choice([0, 100, 1_000, MAX_TABLE_SIZE]).unwrap();
                oracle.set_max_table_size(size);
                loona_hpack::encoder::encode_integer_into(size, 5, 0x20, &mut block).unwrap();
            }
            let pairs = random_fields(rng);
            block.extend(oracle.encode(pairs.iter().map(|(name, value)| (&name[..], &value[..]))));
            assert_eq!(decode(&mut decoder, &block).unwrap(), pairs);
        }
    });
}

#[test]
fn the_static_table_is_the_oracles_in_both_directions() {
    for index in 1..=61 {
        let expected = loona_hpack::Decoder::new().decode(&[0x80 | index]).unwrap();
        assert_eq!(decode(&mut Decoder::default(), &[0x80 | index]).unwrap(), expected);
        let block =
            encode(&mut Encoder::default(), &[RequestField::new(&expected[0].0, &expected[0].1)]);
        assert_eq!(loona_hpack::Decoder::new().decode(&block).unwrap(), expected);
        assert!(block.len() <= 3);
    }
}

/// Decodes a Huffman string as a field's name, which is never trimmed.
fn huffman(string: &[u8]) -> Option<Vec<u8>> {
    let block = [&[0, 0x80 | string.len() as u8], string, &[0]].concat();
    decode(&mut Decoder::default(), &block).ok().map(|mut fields| fields.remove(0).0)
}

#[test]
fn every_huffman_word_is_read_as_the_oracle_reads_it() {
    let mut oracle = loona_hpack::huffman::HuffmanDecoder::new();
    let mut symbols = BTreeSet::new();
    // Each word is a run of ones and at most seven other bits.
    for length in 7..=30 {
        for tail in 0..128u32 {
            let bits = !(tail << (32 - length));
            let string = &bits.to_be_bytes()[..usize::div_ceil(length, 8)];
            let decoded = huffman(string);
            assert_eq!(decoded, oracle.decode(string).ok(), "{string:x?}");
            symbols.extend(decoded.into_iter().flatten());
        }
    }
    assert_eq!(symbols.len(), 256);
}

#[test]
fn random_huffman_strings_are_read_or_refused_as_the_oracle_does() {
    let mut oracle = loona_hpack::huffman::HuffmanDecoder::new();
    for_each_seed(300, |rng| {
        let string: Vec<_> =
            (0..30).map(|_| if rng.u8(..3) == 0 { 0xff } else { rng.u8(..) }).collect();
        for end in 0..=string.len() {
            assert_eq!(huffman(&string[..end]), oracle.decode(&string[..end]).ok());
        }
    });
}

#[test]
fn a_block_that_is_cut_inside_a_field_is_refused() {
    let long = [&b"\x10\x01k\x7f\x01"[..], &[b'v'; 128]].concat();
    let parts: [&[u8]; 5] =
        [b"\x3f\xe1\x1f", b"\x88", b"\x40\x03x-a\x82\x1c\x64", b"\x0f\x2f\x01b", &long];
    for (whole, part) in parts.iter().enumerate() {
        for cut in 1..=part.len() {
            let block = [&parts[..whole].concat(), &part[..cut]].concat();
            let expected = if cut == part.len() { Ok(whole) } else { Err(Error::Truncated) };
            assert_eq!(decode(&mut Decoder::default(), &block).map(|it| it.len()), expected);
        }
    }
}

#[test]
fn each_fault_in_a_block_has_its_error() {
    for (block, error) in [
        (&b"\x80"[..], Error::Index),
        (b"\xbe", Error::Index),
        (b"\x7e\x00", Error::Index),
        (b"\xff\xff\xff\xff\x7f", Error::Index),
        (b"\xff\x80\x80\x80\x80\x00", Error::Integer),
        (b"\x00\x7f\xff\xff\xff\x7f", Error::Truncated),
        (b"\x3f\xe2\x1f", Error::TableSize),
        (b"\x88\x20", Error::TableSize),
        // Eight bits of padding, padding with a zero, and EOS.
        (b"\x01\x81\xff", Error::Huffman),
        (b"\x01\x81\x1e", Error::Huffman),
        (b"\x01\x84\xff\xff\xff\xff", Error::Huffman),
    ] {
        assert_eq!(decode(&mut Decoder::default(), block), Err(error), "{block:x?}");
    }
}

#[test]
fn an_insertion_may_evict_the_entry_that_names_it_and_an_oversized_one_empties_the_table() {
    let mut decoder = Decoder::default();
    // The table has 40 bytes: room for one small entry.
    let fields = decode(&mut decoder, b"\x3f\x09\x40\x04name\x01a\x7e\x04full\xbe").unwrap();
    assert_eq!(fields[2], (b"name".into(), b"full".into()));
    assert_eq!(decode(&mut decoder, b"\x7e\x05large").unwrap()[0].1, b"large");
    assert_eq!(decode(&mut decoder, b"\xbe"), Err(Error::Index));
}

#[test]
fn secrets_are_never_indexed_even_if_a_table_has_them() {
    let mut encoder = Encoder::default();
    let key = RequestField::new("x-key", "secret");
    encode(&mut encoder, &[key]);
    for (field, expected) in [
        (RequestField { is_sensitive: true, ..key }, &b"\x10\x05x-key\x06secret"[..]),
        (RequestField::new("authorization", "secret"), b"\x1f\x08\x06secret"),
        (RequestField::new("proxy-authorization", "secret"), b"\x1f\x22\x06secret"),
        (RequestField::new("cookie", "secret"), b"\x1f\x11\x06secret"),
        (RequestField::new("cookie", ""), b"\x1f\x11\x00"),
    ] {
        assert_eq!(encode(&mut encoder, &[field, field]), expected.repeat(2));
    }
}

#[test]
fn repeated_fields_take_a_byte_each_however_many_unique_ones_pass() {
    let mut encoder = Encoder::default();
    let repeated = [RequestField::new("user-agent", "moorline"), RequestField::new("x-team", "a")];
    encode(&mut encoder, &repeated);
    for number in 0..1_000 {
        let unique = format!("{number:032}");
        let huge = unique.repeat(100);
        let passing = [("x-request-id", &unique), (":path", &unique), ("x-huge", &huge)];
        encode(&mut encoder, &passing.map(|(name, value)| RequestField::new(name, value)));
        assert_eq!(encode(&mut encoder, &repeated).len(), 2);
    }
}
