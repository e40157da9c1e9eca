//! Finds frames in input that is cut anywhere, and checks their syntax.
//!
//! DATA is lent as it arrives, and never copied. Any other frame is copied only if it is cut, and a
//! field block also if it has several frames.

use std::borrow::Cow;
use std::mem;

use super::{Control, Data, DataSizes, Frame, Header, MAX_PAYLOAD, flag, kind, u31};
use crate::scratch::BufferCache;
use crate::settings::Settings;
use crate::{
    ConnectionError, ErrorCode, Flood, GoAway, MAX_BLOCK_BYTES, MAX_CONTINUATIONS, Violation,
};

#[derive(Default)]
pub(crate) struct Reader {
    state: State,
    has_preface: bool,
    /// The start of a header or of a payload that is cut.
    cut: Vec<u8>,
    block: Option<OpenBlock>,
}

/// What comes next in the input.
#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Header,
    Payload(Header),
    PadLength(Header),
    Content {
        header: Header,
        left: usize,
        padding: usize,
    },
    Padding(usize),
}

/// A field block whose last frame is still to come.
struct OpenBlock {
    first: Header,
    bytes: Vec<u8>,
    continuations: usize,
}

impl Reader {
    /// Takes the next frame off `input`. Returns `None` when all of `input` is used.
    #[inline]
    pub(crate) fn read<'i>(
        &mut self,
        input: &mut &'i [u8],
        buffers: &mut BufferCache,
    ) -> Result<Option<Frame<'i>>, ConnectionError> {
        while !input.is_empty() {
            match self.state {
                State::Header => {
                    let Some(header) = self.read_header(input, buffers) else { break };
                    self.check(header)?;
                    if header.kind != kind::DATA {
                        return self.read_payload(header, input, buffers);
                    }
                    if !header.has(flag::PADDED) {
                        return Ok(Some(self.start_data(header, header.length, 0, input)));
                    }
                    if header.length == 0 {
                        return Err(Violation::FrameSize.into());
                    }
                    self.state = State::PadLength(header);
                }
                State::Payload(header) => return self.read_payload(header, input, buffers),
                State::PadLength(header) => {
                    let padding = usize::from(take(input, 1)[0]);
                    let content =
                        header.length.checked_sub(1 + padding).ok_or(Violation::Padding)?;
                    return Ok(Some(self.start_data(header, content, padding, input)));
                }
                State::Content { header, left, padding } => {
                    return Ok(Some(Frame::Data(self.read_content(header, left, padding, input))));
                }
                State::Padding(left) => self.skip_padding(left - take(input, left).len()),
            }
        }
        Ok(None)
    }

    /// What the end of the input means, if the server has not announced it.
    pub(crate) fn error_at_eof(&self) -> ConnectionError {
        if self.has_preface { ConnectionError::Closed } else { ConnectionError::ClosedAtStart }
    }

    #[inline]
    fn read_header(&mut self, input: &mut &[u8], buffers: &mut BufferCache) -> Option<Header> {
        if self.cut.is_empty()
            && let Some((header, rest)) = input.split_first_chunk()
        {
            *input = rest;
            return Some(Header::parse(header));
        }
        let gathered = self.gather(Header::SIZE, input, buffers)?;
        let header = gathered.first_chunk().map(Header::parse);
        buffers.put(gathered);
        header
    }

    /// Adds input to what is cut, and returns it all once it has `length` bytes.
    #[cold]
    fn gather(
        &mut self,
        length: usize,
        input: &mut &[u8],
        buffers: &mut BufferCache,
    ) -> Option<Vec<u8>> {
        buffers.provide(&mut self.cut);
        self.cut.extend_from_slice(take(input, length - self.cut.len()));
        (self.cut.len() == length).then(|| mem::take(&mut self.cut))
    }

    /// Refuses whatever the header alone shows to be wrong, without waiting for the payload.
    #[inline]
    fn check(&mut self, header: Header) -> Result<(), ConnectionError> {
        if !self.has_preface {
            if header.to_bytes().starts_with(b"HTTP/") {
                return Err(ConnectionError::Http1);
            }
            if header.kind != kind::SETTINGS || header.has(flag::ACK) {
                return Err(ConnectionError::NotHttp2);
            }
            self.has_preface = true;
        }
        if header.length > MAX_PAYLOAD {
            return Err(Violation::FrameSize.into());
        }
        let continued = (header.kind == kind::CONTINUATION).then_some(header.stream);
        if continued != self.block.as_ref().map(|block| block.first.stream) {
            return Err(Violation::BrokenBlock.into());
        }
        match (header.kind, header.stream) {
            (kind::PUSH_PROMISE, _) => Err(Violation::Push.into()),
            (kind::DATA | kind::HEADERS | kind::PRIORITY | kind::RST_STREAM, 0)
            | (kind::SETTINGS | kind::PING | kind::GOAWAY, 1..) => {
                Err(Violation::WrongStream.into())
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn start_data<'i>(
        &mut self,
        header: Header,
        content: usize,
        padding: usize,
        input: &mut &'i [u8],
    ) -> Frame<'i> {
        let start = Some(DataSizes { payload: header.length as u32, content: content as u32 });
        Frame::Data(Data { start, ..self.read_content(header, content, padding, input) })
    }

    #[inline]
    fn read_content<'i>(
        &mut self,
        header: Header,
        left: usize,
        padding: usize,
        input: &mut &'i [u8],
    ) -> Data<'i> {
        let bytes = take(input, left);
        let left = left - bytes.len();
        if left == 0 {
            self.skip_padding(padding);
        } else {
            self.state = State::Content { header, left, padding };
        }
        Data {
            stream: header.stream,
            start: None,
            bytes,
            ends_stream: header.has(flag::END_STREAM),
            is_last_piece: left == 0,
        }
    }

    #[inline]
    fn skip_padding(&mut self, left: usize) {
        self.state = if left == 0 { State::Header } else { State::Padding(left) };
    }

    #[inline]
    fn read_payload<'i>(
        &mut self,
        header: Header,
        input: &mut &'i [u8],
        buffers: &mut BufferCache,
    ) -> Result<Option<Frame<'i>>, ConnectionError> {
        if self.cut.is_empty()
            && let Some(payload) = input.split_off(..header.length)
        {
            self.state = State::Header;
            if header.kind == kind::HEADERS && header.has(flag::END_HEADERS) {
                return Ok(Some(whole_block(header, Cow::Borrowed(fragment(header, payload)?))));
            }
            return self.parse(header, payload, buffers).map(Some);
        }
        let Some(payload) = self.gather(header.length, input, buffers) else {
            self.state = State::Payload(header);
            return Ok(None);
        };
        self.state = State::Header;
        let frame = self.parse(header, &payload, buffers);
        buffers.put(payload);
        frame.map(Some)
    }

    fn parse(
        &mut self,
        header: Header,
        payload: &[u8],
        buffers: &mut BufferCache,
    ) -> Result<Frame<'static>, ConnectionError> {
        let (mut block, fragment) = match self.block.take() {
            Some(block) => (OpenBlock { continuations: block.continuations + 1, ..block }, payload),
            None if header.kind == kind::HEADERS => {
                let block = OpenBlock { first: header, bytes: Vec::new(), continuations: 0 };
                (block, fragment(header, payload)?)
            }
            None => return Ok(Frame::Control(control(header, payload)?)),
        };
        if block.continuations > MAX_CONTINUATIONS {
            return Err(Flood::Continuations.into());
        }
        if block.bytes.len() + fragment.len() > MAX_BLOCK_BYTES {
            return Err(Flood::BlockBytes.into());
        }
        buffers.provide(&mut block.bytes);
        block.bytes.extend_from_slice(fragment);
        if header.has(flag::END_HEADERS) {
            return Ok(whole_block(block.first, Cow::Owned(block.bytes)));
        }
        self.block = Some(block);
        Ok(Frame::Control(Control::Ignored))
    }
}

#[inline]
fn whole_block(first: Header, block: Cow<'_, [u8]>) -> Frame<'_> {
    Frame::Block { stream: first.stream, block, ends_stream: first.has(flag::END_STREAM) }
}

/// The payload of HEADERS without its padding and priority.
#[inline]
fn fragment(header: Header, mut payload: &[u8]) -> Result<&[u8], Violation> {
    let mut padding = 0;
    if header.has(flag::PADDED) {
        padding = usize::from(*payload.split_off_first().ok_or(Violation::FrameSize)?);
    }
    if header.has(flag::PRIORITY) {
        payload.split_off(..PRIORITY_SIZE).ok_or(Violation::FrameSize)?;
    }
    let length = payload.len().checked_sub(padding).ok_or(Violation::Padding)?;
    Ok(&payload[..length])
}

fn control(header: Header, payload: &[u8]) -> Result<Control, Violation> {
    let stream = header.stream;
    Ok(match header.kind {
        kind::PRIORITY => exactly::<PRIORITY_SIZE>(payload).map(|_| Control::Ignored)?,
        kind::RST_STREAM => {
            Control::Reset { stream, code: ErrorCode(u32::from_be_bytes(exactly(payload)?)) }
        }
        kind::SETTINGS if header.has(flag::ACK) => {
            exactly::<0>(payload).map(|_| Control::Ignored)?
        }
        kind::SETTINGS => Control::Settings(Settings::parse(payload)?),
        kind::PING if header.has(flag::ACK) => exactly::<8>(payload).map(|_| Control::Ignored)?,
        kind::PING => Control::Ping(exactly(payload)?),
        kind::GOAWAY => {
            let (last_stream, rest) = payload.split_first_chunk().ok_or(Violation::FrameSize)?;
            let (code, debug_data) = rest.split_first_chunk().ok_or(Violation::FrameSize)?;
            let notice = GoAway::new(ErrorCode(u32::from_be_bytes(*code)), debug_data);
            Control::GoAway { last_stream: u31(*last_stream), notice }
        }
        kind::WINDOW_UPDATE => Control::WindowUpdate { stream, increment: u31(exactly(payload)?) },
        _ => Control::Ignored,
    })
}

fn exactly<const N: usize>(payload: &[u8]) -> Result<[u8; N], Violation> {
    payload.try_into().map_err(|_| Violation::FrameSize)
}

/// Takes up to `most` bytes off `input`.
#[inline]
fn take<'i>(input: &mut &'i [u8], most: usize) -> &'i [u8] {
    let (taken, rest) = input.split_at(most.min(input.len()));
    *input = rest;
    taken
}

const PRIORITY_SIZE: usize = 5;
