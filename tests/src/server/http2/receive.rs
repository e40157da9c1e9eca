//! What the client's frames do to a [`Multiplexer`].

use std::collections::VecDeque;
use std::io;

use bytes::Buf;

use super::frames::*;
use super::{Inflow, Multiplexer, Stream, fields};
use crate::server::message::malformed;

impl Multiplexer {
    /// Takes bytes from the client.
    pub fn handle_input(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.input.extend_from_slice(bytes);
        if !self.has_preface {
            if self.input.len() < PREFACE.len() && PREFACE.starts_with(&self.input) {
                return Ok(());
            }
            require(self.input.starts_with(PREFACE), "no preface of HTTP/2")?;
            self.input.advance(PREFACE.len());
            self.has_preface = true;
        }
        while let Some(frame) = Frame::take(&mut self.input)? {
            self.handle_frame(frame)?;
        }
        Ok(())
    }

    fn handle_frame(&mut self, frame: Frame) -> io::Result<()> {
        if let Some(first) = self.unfinished_block.take() {
            require((frame.kind, frame.stream) == (CONTINUATION, first.stream), "a cut block")?;
            let block = [first.payload, frame.payload].concat();
            let flags = first.flags | frame.flags;
            return self.handle_frame(Frame::new(HEADERS, flags, first.stream, block));
        }
        require(frame.kind == HEADERS || frame.stream <= self.last_opened, "an idle stream")?;
        match frame.kind {
            HEADERS if !frame.has(END_HEADERS) => self.unfinished_block = Some(frame),
            HEADERS => self.handle_headers(&frame)?,
            DATA => self.handle_data(&frame)?,
            RST_STREAM => {
                self.resets += 1;
                if let Some(stream) = self.streams.get_mut(&frame.stream)
                    && !stream.is_closed()
                {
                    stream.reset();
                }
            }
            SETTINGS if frame.has(ACK) => {
                let limit = self.announced_limits.pop_front();
                self.limit = limit.ok_or_else(|| malformed("an acknowledgement of nothing"))?;
            }
            SETTINGS => self.handle_settings(&frame.payload)?,
            PING => self.write(&Frame { flags: ACK, ..frame }),
            GOAWAY => {}
            WINDOW_UPDATE if frame.stream == 0 => raise(&mut self.credit, frame.number()?)?,
            WINDOW_UPDATE => {
                if let Some(stream) = self.streams.get_mut(&frame.stream) {
                    raise(&mut stream.credit, frame.number()?)?;
                }
            }
            kind => return Err(malformed(format!("a frame of type {kind}"))),
        }
        Ok(())
    }

    fn handle_headers(&mut self, frame: &Frame) -> io::Result<()> {
        let (id, fields) = (frame.stream, self.hpack.decode(&frame.payload)?);
        if id <= self.last_opened {
            require(frame.has(END_STREAM), "trailers that do not end their stream")?;
            return self.handle_body(id, &[], true);
        }
        require(id % 2 == 1, "a stream with an even id")?;
        self.last_opened = id;
        if id > self.last_accepted {
            return Ok(());
        }
        let open = self.streams.values().filter(|stream| !stream.is_closed()).count();
        require(open < self.limit as usize, "more streams than the limit")?;

        let request = fields::request(&fields)?;
        let length = request.header("content-length").map(str::parse).transpose();
        let stream = Stream {
            inflow: Inflow::Open,
            unread: Vec::new(),
            length_left: length.map_err(malformed)?,
            upload_credit: self.upload_window,
            unsent: VecDeque::new(),
            credit: self.initial_credit,
            is_answered: false,
            is_reset: false,
            is_released: false,
        };
        self.streams.insert(id, stream);
        self.arrivals.push_back((id, request));
        self.handle_body(id, &[], frame.has(END_STREAM))
    }

    fn handle_data(&mut self, frame: &Frame) -> io::Result<()> {
        if !frame.payload.is_empty() {
            self.write(&Frame::of_numbers(WINDOW_UPDATE, 0, &[frame.payload.len() as u32]));
        }
        self.handle_body(frame.stream, &frame.payload, frame.has(END_STREAM))
    }

    fn handle_body(&mut self, id: u32, data: &[u8], is_last: bool) -> io::Result<()> {
        // These may have been on their way when the server reset or ignored the stream.
        let Some(stream) = self.streams.get_mut(&id).filter(|it| it.inflow != Inflow::Cut) else {
            return Ok(());
        };
        require(stream.inflow == Inflow::Open, "a frame after the end of its request")?;
        require(data.len() <= stream.upload_credit as usize, "more than the window allows")?;
        stream.upload_credit -= data.len() as u32;
        if let Some(left) = &mut stream.length_left {
            require(data.len() as u64 <= *left, "a body longer than it states")?;
            *left -= data.len() as u64;
            require(*left == 0 || !is_last, "a body shorter than it states")?;
        }
        stream.unread.extend_from_slice(data);
        if is_last {
            stream.inflow = Inflow::Whole;
        }
        Ok(())
    }

    fn handle_settings(&mut self, payload: &[u8]) -> io::Result<()> {
        require(payload.len().is_multiple_of(6), "a cut setting")?;
        for mut setting in payload.chunks(6) {
            if setting.get_u16() == INITIAL_WINDOW_SIZE {
                let change = i64::from(setting.get_u32()) - self.initial_credit;
                self.initial_credit += change;
                self.streams.values_mut().for_each(|stream| stream.credit += change);
            }
        }
        self.write(&Frame::new(SETTINGS, ACK, 0, ""));
        Ok(())
    }
}

fn raise(credit: &mut i64, increment: u32) -> io::Result<()> {
    *credit += i64::from(increment);
    require(increment > 0 && *credit <= i32::MAX.into(), "a window update out of range")
}

fn require(holds: bool, otherwise: &str) -> io::Result<()> {
    if holds { Ok(()) } else { Err(malformed(otherwise)) }
}
