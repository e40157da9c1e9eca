//! The payload of SETTINGS (RFC 9113 6.5).

use crate::frame::MAX_PAYLOAD;
use crate::window::MAX_WINDOW;
use crate::{MAX_HEAD_BYTES, Violation};

/// What one of the server's frames changes. Of a repeated setting the last value counts.
#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) table_size: Option<TableSize>,
    pub(crate) stream_limit: Option<u32>,
    pub(crate) stream_window: Option<u32>,
    pub(crate) head_limit: Option<u32>,
}

/// The HPACK table has to pass through the least size on its way to the last (RFC 7541 4.2).
#[derive(Clone, Copy)]
pub(crate) struct TableSize {
    pub(crate) least: u32,
    pub(crate) last: u32,
}

impl Settings {
    pub(crate) fn parse(payload: &[u8]) -> Result<Self, Violation> {
        let (entries, []) = payload.as_chunks::<6>() else { return Err(Violation::FrameSize) };
        let mut settings = Self::default();
        for &[high, low, value @ ..] in entries {
            let value = u32::from_be_bytes(value);
            match u16::from_be_bytes([high, low]) {
                HEADER_TABLE_SIZE => {
                    let least = settings.table_size.map_or(value, |size| size.least.min(value));
                    settings.table_size = Some(TableSize { least, last: value });
                }
                ENABLE_PUSH if value != 0 => return Err(Violation::Push),
                MAX_CONCURRENT_STREAMS => settings.stream_limit = Some(value),
                INITIAL_WINDOW_SIZE if value > MAX_WINDOW => return Err(Violation::WindowOverflow),
                INITIAL_WINDOW_SIZE => settings.stream_window = Some(value),
                // Otherwise it is ignored: larger frames would only hold up other streams.
                MAX_FRAME_SIZE if !(MAX_PAYLOAD as u32..1 << 24).contains(&value) => {
                    return Err(Violation::Setting);
                }
                MAX_HEADER_LIST_SIZE => settings.head_limit = Some(value),
                _ => {}
            }
        }
        Ok(settings)
    }
}

/// The payload of our first SETTINGS.
pub(crate) fn ours(stream_window: u32) -> Vec<u8> {
    let mut payload = Vec::new();
    for (setting, value) in [
        (ENABLE_PUSH, 0),
        (INITIAL_WINDOW_SIZE, stream_window),
        (MAX_HEADER_LIST_SIZE, MAX_HEAD_BYTES as u32),
    ] {
        payload.extend_from_slice(&setting.to_be_bytes());
        payload.extend_from_slice(&value.to_be_bytes());
    }
    payload
}

const HEADER_TABLE_SIZE: u16 = 0x1;
const ENABLE_PUSH: u16 = 0x2;
const MAX_CONCURRENT_STREAMS: u16 = 0x3;
const INITIAL_WINDOW_SIZE: u16 = 0x4;
const MAX_FRAME_SIZE: u16 = 0x5;
const MAX_HEADER_LIST_SIZE: u16 = 0x6;
