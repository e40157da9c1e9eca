//! Our frames, gathered in one buffer for all streams until they are written.

use std::mem;

use super::{Header, MAX_PAYLOAD, flag, kind};
use crate::scratch::BufferCache;
use crate::{ErrorCode, Flood, MAX_QUEUED_UPLOAD_BYTES, MAX_UNSENT_ANSWERS};

pub(crate) struct Output {
    queued: Vec<u8>,
    /// How many bytes have been written. Positions count from the first byte of the connection.
    written: u64,
    /// The answers queued since none was waiting, and the position after the last of them.
    answers: usize,
    answers_end: u64,
}

impl Output {
    /// Starts with the client's preface (RFC 9113 3.4).
    pub(crate) fn new(settings: &[u8]) -> Self {
        let queued = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
        let mut output = Self { queued, written: 0, answers: 0, answers_end: 0 };
        output.settings(settings);
        output
    }

    #[inline]
    pub(crate) fn queued(&self) -> &[u8] {
        &self.queued
    }

    /// The position of the next frame.
    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.written + self.queued.len() as u64
    }

    #[inline]
    pub(crate) fn has_room_for_uploads(&self) -> bool {
        self.queued.len() < MAX_QUEUED_UPLOAD_BYTES
    }

    pub(crate) fn handle_written(&mut self, bytes: usize) {
        self.queued.drain(..bytes);
        self.written += bytes as u64;
        if self.written >= self.answers_end {
            self.answers = 0;
        }
    }

    /// Drops all from `position` on, unless some of it was written. Returns whether none was.
    pub(crate) fn withdraw_from(&mut self, position: u64) -> bool {
        let Some(kept) = position.checked_sub(self.written) else { return false };
        self.queued.truncate(kept as usize);
        true
    }

    pub(crate) fn clear(&mut self) {
        self.queued.clear();
    }

    #[inline]
    pub(crate) fn borrow_memory(&mut self, buffers: &mut BufferCache) {
        buffers.provide(&mut self.queued);
    }

    pub(crate) fn return_memory(&mut self, buffers: &mut BufferCache) {
        if self.queued.is_empty() {
            buffers.put(mem::take(&mut self.queued));
        }
    }

    /// Queues the field block that `encode` appends, in as many frames as it needs.
    #[inline]
    pub(crate) fn block(
        &mut self,
        stream: u32,
        ends_stream: bool,
        encode: impl FnOnce(&mut Vec<u8>),
    ) {
        let start = self.queued.len();
        let block_start = start + Header::SIZE;
        self.queued.extend_from_slice(&[0; Header::SIZE]);
        encode(&mut self.queued);

        let length = self.queued.len() - block_start;
        let mut flags = if ends_stream { flag::END_STREAM } else { 0 };
        if length <= MAX_PAYLOAD {
            flags |= flag::END_HEADERS;
        } else {
            let rest = self.queued.split_off(block_start + MAX_PAYLOAD);
            self.continuations(stream, &rest);
        }
        let header = Header { length: length.min(MAX_PAYLOAD), kind: kind::HEADERS, flags, stream };
        self.queued[start..block_start].copy_from_slice(&header.to_bytes());
    }

    pub(crate) fn data(&mut self, stream: u32, data: &[u8], ends_stream: bool) {
        self.frame(kind::DATA, if ends_stream { flag::END_STREAM } else { 0 }, stream, data);
    }

    pub(crate) fn reset(&mut self, stream: u32, code: ErrorCode) {
        self.frame(kind::RST_STREAM, 0, stream, &code.0.to_be_bytes());
    }

    pub(crate) fn settings(&mut self, payload: &[u8]) {
        self.frame(kind::SETTINGS, 0, 0, payload);
    }

    pub(crate) fn ping(&mut self) {
        self.frame(kind::PING, 0, 0, &[0; 8]);
    }

    /// The last stream that we name is 0, since the server opens none.
    pub(crate) fn go_away(&mut self, code: ErrorCode) {
        self.frame(kind::GOAWAY, 0, 0, &u64::from(code.0).to_be_bytes());
    }

    pub(crate) fn window_update(&mut self, stream: u32, increment: u32) {
        self.frame(kind::WINDOW_UPDATE, 0, stream, &increment.to_be_bytes());
    }

    pub(crate) fn answer_settings(&mut self) -> Result<(), Flood> {
        self.answer(kind::SETTINGS, flag::ACK, &[])
    }

    pub(crate) fn answer_ping(&mut self, payload: [u8; 8]) -> Result<(), Flood> {
        self.answer(kind::PING, flag::ACK, &payload)
    }

    /// Returns the connection's credit for DATA.
    pub(crate) fn answer_data(&mut self, increment: u32) -> Result<(), Flood> {
        self.answer(kind::WINDOW_UPDATE, 0, &increment.to_be_bytes())
    }

    /// Queues a frame that the server can cause at will.
    fn answer(&mut self, kind: u8, flags: u8, payload: &[u8]) -> Result<(), Flood> {
        if self.answers == MAX_UNSENT_ANSWERS {
            return Err(Flood::UnsentAnswers);
        }
        self.frame(kind, flags, 0, payload);
        self.answers += 1;
        self.answers_end = self.position();
        Ok(())
    }

    #[cold]
    fn continuations(&mut self, stream: u32, rest: &[u8]) {
        let mut fragments = rest.chunks(MAX_PAYLOAD).peekable();
        while let Some(fragment) = fragments.next() {
            let flags = if fragments.peek().is_none() { flag::END_HEADERS } else { 0 };
            self.frame(kind::CONTINUATION, flags, stream, fragment);
        }
    }

    fn frame(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let header = Header { length: payload.len(), kind, flags, stream };
        self.queued.extend_from_slice(&header.to_bytes());
        self.queued.extend_from_slice(payload);
    }
}
