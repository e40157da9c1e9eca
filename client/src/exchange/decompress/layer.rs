//! One coding of a body: its codec, and the input that waits for it.

use std::io;

use super::codec::{self, Codec, Progress};
use super::windows::SMALL_WINDOW;
use crate::config::coding::Coding;
use crate::message::{Error, ErrorKind};

pub(super) struct Layer {
    coding: Coding,
    pub(super) codec: Box<dyn Codec>,
    input: Vec<u8>,
    /// How much of `input` the codec has taken.
    used: usize,
    /// Bytes of input and of output, since the start of the body.
    pushed: u64,
    written: u64,
    /// The last step did something, so the next may too.
    has_work: bool,
    is_at_end: bool,
}

impl Layer {
    pub(super) fn new(coding: Coding) -> Self {
        Self {
            coding,
            codec: codec::new(coding),
            input: Vec::new(),
            used: 0,
            pushed: 0,
            written: 0,
            has_work: false,
            is_at_end: false,
        }
    }

    /// Starts again with a new codec and no input. Returns the input that has not been forgotten.
    pub(super) fn reset(&mut self) -> Vec<u8> {
        self.codec = codec::new(self.coding);
        (self.used, self.pushed, self.written) = (0, 0, 0);
        (self.has_work, self.is_at_end) = (false, false);
        std::mem::take(&mut self.input)
    }

    pub(super) fn push(&mut self, data: &[u8]) {
        self.input.extend_from_slice(data);
        self.pushed += data.len() as u64;
        self.has_work |= !data.is_empty();
    }

    pub(super) fn used_input(&self) -> usize {
        self.used
    }

    pub(super) fn forget_used_input(&mut self) {
        self.input.drain(..self.used);
        self.used = 0;
        // What was kept for a rewind is far more than a read brings.
        self.input.shrink_to(SMALL_WINDOW);
    }

    pub(super) fn has_work(&self) -> bool {
        self.has_work
    }

    pub(super) fn written(&self) -> u64 {
        self.written
    }

    /// Whether the stream is too long to be sure of fitting a small window.
    pub(super) fn is_long(&self) -> bool {
        self.pushed.max(self.written) > SMALL_WINDOW as u64
    }

    /// Decodes into `output`, from no more input than that is long. Returns how much it wrote.
    pub(super) fn step(&mut self, output: &mut [u8]) -> Result<usize, Error> {
        let input = &self.input[self.used..];
        let input = &input[..input.len().min(output.len())];
        let Progress { read, written, is_at_end } =
            self.codec.run(input, output).map_err(|cause| {
                let fault = match cause.kind() {
                    io::ErrorKind::Unsupported => "cannot be decoded",
                    _ => "is damaged",
                };
                let message = format!("the compressed response body {fault}: {cause}");
                Error::new(ErrorKind::Decode, message).with_source(cause)
            })?;
        self.used += read;
        self.written += written as u64;
        let made_progress = read + written > 0;
        if made_progress {
            self.is_at_end = is_at_end;
        } else if input.len() == output.len() && !self.codec.is_outgrown() {
            return Err(self.unfinished());
        }
        self.has_work = made_progress && (self.used < self.input.len() || written == output.len());
        Ok(written)
    }

    /// No more input will come. None at all is an empty body, whatever its coding.
    pub(super) fn finish(&self) -> Result<(), Error> {
        if self.pushed == 0 || (self.is_at_end && self.used == self.input.len()) {
            Ok(())
        } else {
            Err(self.unfinished())
        }
    }

    fn unfinished(&self) -> Error {
        let fault = if self.is_at_end { "has bytes after its end" } else { "is cut short" };
        Error::new(ErrorKind::Decode, format!("the compressed response body {fault}"))
    }
}
