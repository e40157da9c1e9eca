//! Frames as a server writes and reads them. It shares no code with the crate.

use moorline_http2::ErrorCode;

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

pub(crate) const END_STREAM: u8 = 0x1;
pub(crate) const ACK: u8 = 0x1;
pub(crate) const END_HEADERS: u8 = 0x4;
pub(crate) const PADDED: u8 = 0x8;
pub(crate) const HAS_PRIORITY: u8 = 0x20;

pub(crate) const TABLE_SIZE: u16 = 1;
pub(crate) const ENABLE_PUSH: u16 = 2;
pub(crate) const STREAM_LIMIT: u16 = 3;
pub(crate) const WINDOW: u16 = 4;
pub(crate) const FRAME_SIZE: u16 = 5;
pub(crate) const HEAD_LIMIT: u16 = 6;

pub(crate) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
pub(crate) const MAX_PAYLOAD: usize = 16_384;
pub(crate) const MAX_U31: u32 = (1 << 31) - 1;

pub(crate) fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

pub(crate) fn padded(kind: u8, flags: u8, stream: u32, payload: &[u8], padding: u8) -> Vec<u8> {
    frame(kind, flags | PADDED, stream, &[&[padding], payload, &vec![0; padding.into()]].concat())
}

pub(crate) fn data(stream: u32, bytes: impl AsRef<[u8]>, ends: bool) -> Vec<u8> {
    frame(DATA, ends.into(), stream, bytes.as_ref())
}

/// HEADERS with the first fragment, and CONTINUATION with each other one.
pub(crate) fn fragments(stream: u32, fragments: &[&[u8]], ends: bool) -> Vec<u8> {
    let mut wire = Vec::new();
    for (place, fragment) in fragments.iter().enumerate() {
        let (kind, flags) = if place == 0 { (HEADERS, ends.into()) } else { (CONTINUATION, 0) };
        let last = if place + 1 == fragments.len() { END_HEADERS } else { 0 };
        wire.extend(frame(kind, flags | last, stream, fragment));
    }
    wire
}

pub(crate) fn block(stream: u32, block: &[u8], ends: bool) -> Vec<u8> {
    if block.is_empty() {
        return fragments(stream, &[block], ends);
    }
    fragments(stream, &block.chunks(MAX_PAYLOAD).collect::<Vec<_>>(), ends)
}

/// A head that has the status 200 and nothing else.
pub(crate) fn ok(stream: u32, ends: bool) -> Vec<u8> {
    block(stream, b"\x88", ends)
}

pub(crate) fn settings(values: &[(u16, u32)]) -> Vec<u8> {
    let entry = |(key, value): &(u16, u32)| [&key.to_be_bytes()[..], &value.to_be_bytes()].concat();
    frame(SETTINGS, 0, 0, &values.iter().flat_map(entry).collect::<Vec<_>>())
}

pub(crate) fn reset(stream: u32, code: ErrorCode) -> Vec<u8> {
    frame(RST_STREAM, 0, stream, &code.0.to_be_bytes())
}

pub(crate) fn grant(stream: u32, increment: u32) -> Vec<u8> {
    frame(WINDOW_UPDATE, 0, stream, &increment.to_be_bytes())
}

pub(crate) fn ping(flags: u8) -> Vec<u8> {
    frame(PING, flags, 0, b"12345678")
}

pub(crate) fn go_away(last: u32, code: ErrorCode, text: &[u8]) -> Vec<u8> {
    frame(GOAWAY, 0, 0, &[&last.to_be_bytes(), &code.0.to_be_bytes(), text].concat())
}

pub(crate) type Pairs = Vec<(String, String)>;

pub(crate) fn pairs(fields: &[(&str, &str)]) -> Pairs {
    fields.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// A frame of the client's, or a whole field block.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Sent {
    Fields { stream: u32, fields: Pairs, ends: bool },
    Data { stream: u32, length: usize, ends: bool },
    Reset(u32, ErrorCode),
    Settings(Vec<(u16, u32)>),
    SettingsAck,
    Ping,
    PingAck(Vec<u8>),
    GoAway(ErrorCode),
    Grant(u32, u32),
}

/// Reads whole frames, and panics if they are not well-formed.
pub(crate) fn parse(mut wire: &[u8], decoder: &mut loona_hpack::Decoder<'_>) -> Vec<Sent> {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte));
    let next = |wire: &mut &[u8]| {
        let header = wire.split_off(..9).unwrap();
        let payload = wire.split_off(..number(&header[..3]) as usize).unwrap();
        assert!(payload.len() <= MAX_PAYLOAD);
        (header[3], header[4], number(&header[5..]), payload.to_vec())
    };
    let mut sent = Vec::new();
    while !wire.is_empty() {
        let (kind, mut flags, stream, mut payload) = next(&mut wire);
        let ends = flags & END_STREAM != 0;
        sent.push(match (kind, flags, stream, payload.len()) {
            (DATA, 0 | END_STREAM, 1.., length) => Sent::Data { stream, length, ends },
            (HEADERS, _, 1.., _) => {
                while flags & END_HEADERS == 0 {
                    let (kind, more_flags, continued, more) = next(&mut wire);
                    assert_eq!(
                        (kind, more_flags & !END_HEADERS, continued),
                        (CONTINUATION, 0, stream)
                    );
                    flags = more_flags;
                    payload.extend(more);
                }
                let fields = decoder.decode(&payload).unwrap();
                let fields = fields.iter().map(|(name, value)| (text(name), text(value))).collect();
                Sent::Fields { stream, fields, ends }
            }
            (RST_STREAM, 0, 1.., 4) => Sent::Reset(stream, ErrorCode(number(&payload))),
            (SETTINGS, ACK, 0, 0) => Sent::SettingsAck,
            (SETTINGS, 0, 0, _) => Sent::Settings(
                payload.chunks(6).map(|it| (number(&it[..2]) as u16, number(&it[2..6]))).collect(),
            ),
            (PING, 0, 0, 8) => Sent::Ping,
            (PING, ACK, 0, 8) => Sent::PingAck(payload),
            (GOAWAY, 0, 0, 8) if payload[..4] == [0; 4] => {
                Sent::GoAway(ErrorCode(number(&payload[4..])))
            }
            (WINDOW_UPDATE, 0, _, 4) if number(&payload) > 0 => {
                Sent::Grant(stream, number(&payload))
            }
            other => panic!("a client does not send {other:?}"),
        });
    }
    sent
}
