//! The protocol's numbers, and frames as bytes.

pub(crate) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
pub(crate) const HEADER_LENGTH: usize = 9;
pub(crate) const LARGEST_PAYLOAD: usize = 16_384;
pub(crate) const LAST_ID: u32 = (1 << 31) - 1;

// Types.
pub(crate) const DATA: u8 = 0;
pub(crate) const HEADERS: u8 = 1;
pub(crate) const PRIORITY: u8 = 2;
pub(crate) const RST_STREAM: u8 = 3;
pub(crate) const SETTINGS: u8 = 4;
pub(crate) const PUSH_PROMISE: u8 = 5;
pub(crate) const PING: u8 = 6;
pub(crate) const GOAWAY: u8 = 7;
pub(crate) const WINDOW_UPDATE: u8 = 8;
pub(crate) const CONTINUATION: u8 = 9;

// Flags.
pub(crate) const ACK: u8 = 1;
pub(crate) const END_STREAM: u8 = 1;
pub(crate) const END_HEADERS: u8 = 4;
pub(crate) const PADDED: u8 = 8;
pub(crate) const HAS_PRIORITY: u8 = 0x20;

// Settings.
pub(crate) const TABLE_SIZE: u16 = 1;
pub(crate) const ENABLE_PUSH: u16 = 2;
pub(crate) const MAX_STREAMS: u16 = 3;
pub(crate) const WINDOW: u16 = 4;
pub(crate) const MAX_HEAD_SIZE: u16 = 6;

// Error codes.
pub(crate) const NO_ERROR: u32 = 0;
pub(crate) const INTERNAL_ERROR: u32 = 2;
pub(crate) const REFUSED_STREAM: u32 = 7;
pub(crate) const CANCEL: u32 = 8;
pub(crate) const ENHANCE_YOUR_CALM: u32 = 11;
pub(crate) const HTTP_1_1_REQUIRED: u32 = 13;

pub(crate) fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

pub(crate) fn padded(kind: u8, flags: u8, stream: u32, payload: &[u8], padding: u8) -> Vec<u8> {
    frame(kind, flags | PADDED, stream, &[&[padding], payload, &vec![0; padding.into()]].concat())
}

/// The big-endian number in `bytes`.
pub(super) fn number(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u32::from(byte))
}

/// For each field of a block, whether it is a literal that may never be indexed (RFC 7541 6.2.3).
pub(super) fn never_indexed(mut block: &[u8]) -> Vec<bool> {
    let mut marks = Vec::new();
    while let Some(&first) = block.first() {
        let strings = match first {
            0x80.. => take_integer(&mut block, 7).map(|_| 0),
            0x40.. => take_integer(&mut block, 6).map(|name| 1 + usize::from(name == 0)),
            0x20.. => {
                take_integer(&mut block, 5);
                continue;
            }
            _ => take_integer(&mut block, 4).map(|name| 1 + usize::from(name == 0)),
        };
        for _ in 0..strings.expect("a whole field") {
            let length = take_integer(&mut block, 7).expect("a whole string");
            block = &block[length..];
        }
        marks.push(first >> 4 == 1);
    }
    marks
}

/// RFC 7541 5.1.
fn take_integer(block: &mut &[u8], prefix_bits: u32) -> Option<usize> {
    let full = (1 << prefix_bits) - 1;
    let mut value = usize::from(*block.split_off_first()?) & full;
    let (mut has_more, mut shift) = (value == full, 0);
    while has_more {
        let byte = *block.split_off_first()?;
        value += usize::from(byte & 0x7f) << shift;
        (has_more, shift) = (byte >= 0x80, shift + 7);
    }
    Some(value)
}
