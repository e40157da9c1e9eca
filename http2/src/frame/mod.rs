//! Frames (RFC 9113 4 and 6): the server's are read, and ours are queued.

mod output;
mod reader;

use std::borrow::Cow;

pub(crate) use output::Output;
pub(crate) use reader::Reader;

use crate::settings::Settings;
use crate::{ErrorCode, GoAway};

/// The most payload in a frame, in both directions. It is the protocol's default and its least.
pub(crate) const MAX_PAYLOAD: usize = 16_384;

/// What the server has sent.
pub(crate) enum Frame<'i> {
    Data(Data<'i>),
    /// A whole field block. It is owned if it had to be gathered.
    Block {
        stream: u32,
        block: Cow<'i, [u8]>,
        ends_stream: bool,
    },
    Control(Control),
}

/// As much of a DATA frame as has arrived.
pub(crate) struct Data<'i> {
    pub(crate) stream: u32,
    /// The sizes of the whole frame, with its first piece only.
    pub(crate) start: Option<DataSizes>,
    pub(crate) bytes: &'i [u8],
    /// Whether the frame has END_STREAM.
    pub(crate) ends_stream: bool,
    pub(crate) is_last_piece: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct DataSizes {
    /// What flow control counts, which includes the padding.
    pub(crate) payload: u32,
    pub(crate) content: u32,
}

/// A frame that carries no part of a response.
pub(crate) enum Control {
    Reset {
        stream: u32,
        code: ErrorCode,
    },
    Settings(Settings),
    Ping([u8; 8]),
    GoAway {
        last_stream: u32,
        notice: GoAway,
    },
    WindowUpdate {
        stream: u32,
        increment: u32,
    },
    /// An acknowledgement, a priority, an extension, or a part of an unfinished block.
    Ignored,
}

#[derive(Clone, Copy)]
struct Header {
    length: usize,
    kind: u8,
    flags: u8,
    stream: u32,
}

impl Header {
    const SIZE: usize = 9;

    #[inline]
    fn parse(bytes: &[u8; Self::SIZE]) -> Self {
        let &[high, middle, low, kind, flags, stream @ ..] = bytes;
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        Self { length, kind, flags, stream: u31(stream) }
    }

    #[inline]
    fn to_bytes(self) -> [u8; Self::SIZE] {
        let [_, high, middle, low] = (self.length as u32).to_be_bytes();
        let [a, b, c, d] = self.stream.to_be_bytes();
        [high, middle, low, self.kind, self.flags, a, b, c, d]
    }

    #[inline]
    fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// A number without the reserved bit before it.
#[inline]
fn u31(bytes: [u8; 4]) -> u32 {
    u32::from_be_bytes(bytes) & (u32::MAX >> 1)
}

mod kind {
    pub(super) const DATA: u8 = 0x0;
    pub(super) const HEADERS: u8 = 0x1;
    pub(super) const PRIORITY: u8 = 0x2;
    pub(super) const RST_STREAM: u8 = 0x3;
    pub(super) const SETTINGS: u8 = 0x4;
    pub(super) const PUSH_PROMISE: u8 = 0x5;
    pub(super) const PING: u8 = 0x6;
    pub(super) const GOAWAY: u8 = 0x7;
    pub(super) const WINDOW_UPDATE: u8 = 0x8;
    pub(super) const CONTINUATION: u8 = 0x9;
}

mod flag {
    pub(super) const ACK: u8 = 0x1;
    pub(super) const END_STREAM: u8 = 0x1;
    pub(super) const END_HEADERS: u8 = 0x4;
    pub(super) const PADDED: u8 = 0x8;
    pub(super) const PRIORITY: u8 = 0x20;
}
