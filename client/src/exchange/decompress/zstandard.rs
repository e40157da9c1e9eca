//! The `zstd` coding.

use std::io;

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer, get_error_name};

use super::codec::{Codec, Progress};

pub(super) struct Zstd(DCtx<'static>);

impl Zstd {
    pub(super) fn new() -> Self {
        let mut context = DCtx::create();
        let limit = DParameter::WindowLogMax(LARGEST_WINDOW_BITS);
        context.set_parameter(limit).expect("a new context takes any valid limit");
        Self(context)
    }
}

impl Codec for Zstd {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress> {
        let (mut input, mut output) = (InBuffer::around(input), OutBuffer::around(output));
        let result = self.0.decompress_stream(&mut output, &mut input);
        let wanted = result.map_err(failure)?;
        Ok(Progress { read: input.pos(), written: output.pos(), is_at_end: wanted == 0 })
    }

    /// The context allocates its window at a frame's start, and touches it only as it writes.
    fn window(&self) -> usize {
        self.0.sizeof()
    }
}

/// zstd returns its error codes negated.
fn failure(code: usize) -> io::Error {
    if code.wrapping_neg() != ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge as usize {
        return io::Error::other(get_error_name(code));
    }
    let limit = (1 << LARGEST_WINDOW_BITS) >> 20;
    let why = format!(
        "its zstd window is over the {limit} MiB that HTTP allows; have the server \
         use a smaller one, or set `decompress(false)`"
    );
    io::Error::new(io::ErrorKind::Unsupported, why)
}

/// 8 MiB, the most that the `zstd` content coding may use (RFC 9659).
const LARGEST_WINDOW_BITS: u32 = 23;
