//! The frames of HTTP/2 (RFC 9113 4 and 6).

use std::io;

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::server::message::malformed;

#[derive(Debug)]
pub(super) struct Frame {
    pub(super) kind: u8,
    pub(super) flags: u8,
    pub(super) stream: u32,
    pub(super) payload: Bytes,
}

impl Frame {
    pub(super) fn new(kind: u8, flags: u8, stream: u32, payload: impl Into<Bytes>) -> Self {
        Self { kind, flags, stream, payload: payload.into() }
    }

    /// A frame without flags whose payload is 32-bit numbers.
    pub(super) fn of_numbers(kind: u8, stream: u32, numbers: &[u32]) -> Self {
        Self::new(kind, 0, stream, Vec::from_iter(numbers.iter().flat_map(|it| it.to_be_bytes())))
    }

    pub(super) fn of_settings(settings: &[(u16, u32)]) -> Self {
        let mut payload = Vec::new();
        for &(name, value) in settings {
            payload.put_u16(name);
            payload.put_u32(value);
        }
        Self::new(SETTINGS, 0, 0, payload)
    }

    /// Takes the first frame off `input`, if all of it is there.
    pub(super) fn take(input: &mut BytesMut) -> io::Result<Option<Self>> {
        let Some(mut header) = input.get(..HEADER_SIZE) else { return Ok(None) };
        let length = header.get_uint(3) as usize;
        let (kind, flags, stream) = (header.get_u8(), header.get_u8(), header.get_u32());
        if length > LARGEST_PAYLOAD {
            return Err(malformed("a frame that is too large"));
        }
        Ok((input.len() >= HEADER_SIZE + length).then(|| {
            input.advance(HEADER_SIZE);
            Self::new(kind, flags, stream, input.split_to(length))
        }))
    }

    pub(super) fn append_to(&self, output: &mut Vec<u8>) {
        output.put_uint(self.payload.len() as u64, 3);
        output.put_slice(&[self.kind, self.flags]);
        output.put_u32(self.stream);
        output.put_slice(&self.payload);
    }

    pub(super) fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The payload of a frame that is one number.
    pub(super) fn number(&self) -> io::Result<u32> {
        Ok(u32::from_be_bytes(self.payload[..].try_into().map_err(malformed)?))
    }
}

pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HEADER_SIZE: usize = 9;
pub(super) const LARGEST_PAYLOAD: usize = 16_384;
pub(super) const DEFAULT_WINDOW: u32 = 65_535;

pub(super) const DATA: u8 = 0;
pub(super) const HEADERS: u8 = 1;
pub(super) const RST_STREAM: u8 = 3;
pub(super) const SETTINGS: u8 = 4;
pub(super) const PING: u8 = 6;
pub(super) const GOAWAY: u8 = 7;
pub(super) const WINDOW_UPDATE: u8 = 8;
pub(super) const CONTINUATION: u8 = 9;

pub(super) const END_STREAM: u8 = 1;
pub(super) const ACK: u8 = 1;
pub(super) const END_HEADERS: u8 = 4;

pub(super) const MAX_CONCURRENT_STREAMS: u16 = 3;
pub(super) const INITIAL_WINDOW_SIZE: u16 = 4;
