//! Decodes Huffman strings (RFC 7541 5.2), up to two symbols for each look into a table.
//!
//! The code is canonical: its words count up in the order of length and then of symbol. So all
//! tables follow from the lengths, and are made at compile time.

use super::Error;

/// Appends the string that `input` encodes.
pub(super) fn decode(mut input: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
    let mut end = out.len();
    // A step always writes two bytes, even if only one counts.
    out.resize(end + input.len() * 8 / SHORTEST as usize + 2, 0);
    let room = out.as_mut_slice();
    // The next `count` bits of the input, from the top down, and then zeros.
    let mut bits = 0u64;
    let mut count = 0;
    loop {
        if count < 32 {
            if let Some((word, rest)) = input.split_first_chunk() {
                bits |= u64::from(u32::from_be_bytes(*word)) << (32 - count);
                count += 32;
                input = rest;
            } else {
                while let Some(&byte) = input.split_off_first() {
                    bits |= u64::from(byte) << (56 - count);
                    count += 8;
                }
            }
        }
        let mut step = STEPS[(bits >> (64 - STEP_BITS)) as usize];
        if u32::from(step.bits) > count {
            // The word is a long one, or the input is about to end.
            let is_padding = count < 8 && bits.leading_ones() == count;
            if is_padding {
                out.truncate(end);
                return Ok(());
            }
            let (symbol, length) = first_symbol(bits);
            if length > count || symbol == EOS {
                return Err(Error::Huffman);
            }
            step = Step { symbols: [symbol as u8, 0], symbol_count: 1, bits: length as u8 };
        }
        room[end..end + 2].copy_from_slice(&step.symbols);
        end += usize::from(step.symbol_count);
        bits <<= step.bits;
        count -= u32::from(step.bits);
    }
}

/// The symbol whose word is at the top of `bits`, and the length of that word.
const fn first_symbol(bits: u64) -> (u16, u32) {
    let mut length = SHORTEST;
    // The first word of this length, and how many shorter ones there are.
    let mut first_word = 0;
    let mut shorter = 0;
    loop {
        let rank = (bits >> (64 - length)) as usize - first_word;
        let words = CODE.words_of_length[length as usize];
        // Every string of 30 bits starts with a word, so this ends the loop.
        if rank < words {
            return (CODE.symbols[shorter + rank], length);
        }
        first_word = (first_word + words) << 1;
        shorter += words;
        length += 1;
    }
}

/// The whole words at the start of [`STEP_BITS`] bits.
#[derive(Clone, Copy)]
struct Step {
    symbols: [u8; 2],
    symbol_count: u8,
    /// How many bits they take, or `u8::MAX` if there is no whole word.
    bits: u8,
}

/// Two of the common symbols fit 12 bits, and the table of 16 KiB still fits the first cache.
const STEP_BITS: u32 = 12;

static STEPS: [Step; 1 << STEP_BITS] = {
    let mut steps = [Step { symbols: [0; 2], symbol_count: 0, bits: u8::MAX }; 1 << STEP_BITS];
    let mut index = 0;
    while index < steps.len() {
        let bits = (index as u64) << (64 - STEP_BITS);
        let (first, first_length) = first_symbol(bits);
        let (second, second_length) = first_symbol(bits << first_length);
        let symbols = [first as u8, second as u8];
        let both_lengths = first_length + second_length;
        if both_lengths <= STEP_BITS {
            steps[index] = Step { symbols, symbol_count: 2, bits: both_lengths as u8 };
        } else if first_length <= STEP_BITS {
            steps[index] = Step { symbols, symbol_count: 1, bits: first_length as u8 };
        }
        index += 1;
    }
    steps
};

struct Code {
    /// The symbols in the order of their words.
    symbols: [u16; LENGTHS.len()],
    words_of_length: [usize; LONGEST as usize + 1],
}

static CODE: Code = {
    let mut code = Code { symbols: [0; LENGTHS.len()], words_of_length: [0; LONGEST as usize + 1] };
    let mut placed = 0;
    let mut length = SHORTEST;
    while length <= LONGEST {
        let mut symbol = 0;
        while symbol < LENGTHS.len() {
            if LENGTHS[symbol] == length {
                code.symbols[placed] = symbol as u16;
                code.words_of_length[length as usize] += 1;
                placed += 1;
            }
            symbol += 1;
        }
        length += 1;
    }
    code
};

const EOS: u16 = 256;
const SHORTEST: u32 = 5;
const LONGEST: u32 = 30;

/// The length of each symbol's word (RFC 7541 appendix B).
#[rustfmt::skip]
const LENGTHS: [u32; 257] = [
    13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28,
    28, 28, 28, 28, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 28,
     6, 10, 10, 12, 13,  6,  8, 11, 10, 10,  8, 11,  8,  6,  6,  6,
     5,  5,  5,  6,  6,  6,  6,  6,  6,  6,  7,  8, 15,  6, 12, 10,
    13,  6,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,
     7,  7,  7,  7,  7,  7,  7,  7,  8,  7,  8, 13, 19, 13, 14,  6,
    15,  5,  6,  5,  6,  5,  6,  6,  6,  5,  7,  7,  6,  6,  6,  5,
     6,  7,  6,  5,  5,  6,  7,  7,  7,  7,  7, 15, 11, 14, 13, 28,
    20, 22, 20, 20, 22, 22, 22, 23, 22, 23, 23, 23, 23, 23, 24, 23,
    24, 24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24,
    22, 21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22, 23, 23,
    21, 21, 22, 21, 23, 22, 23, 23, 20, 22, 22, 22, 23, 22, 22, 23,
    26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26, 27, 27, 26, 24, 25,
    19, 21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27,
    20, 24, 20, 21, 22, 21, 21, 23, 22, 22, 25, 25, 24, 24, 26, 23,
    26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26,
    30,
];
