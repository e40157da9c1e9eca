//! The `br` coding.
//!
//! One call of the decoder can fill its whole window, from a few bytes of input and whatever the
//! size of the output buffer. Its allocator is the only place where that can be prevented.

use std::io;

use brotli_decompressor::{
    Allocator, BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc,
};

use super::codec::{Codec, Progress};
use super::windows::SMALL_WINDOW;

pub(super) struct Brotli(BrotliState<WindowAllocator, StandardAlloc, StandardAlloc>);

impl Brotli {
    /// The strict form refuses the large-window extension, with which a peer could claim 1 GiB.
    pub(super) fn new() -> Self {
        let heap = StandardAlloc::default();
        Self(BrotliState::new_strict(WindowAllocator::default(), heap, heap))
    }
}

impl Codec for Brotli {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress> {
        let (mut read, mut written) = (0, 0);
        let result = BrotliDecompressStream(
            &mut input.len(),
            &mut read,
            input,
            &mut output.len(),
            &mut written,
            output,
            &mut 0,
            &mut self.0,
        );
        match result {
            BrotliResult::ResultFailure if self.is_outgrown() => Ok(Progress::default()),
            BrotliResult::ResultFailure => Err(io::Error::other("invalid brotli data")),
            BrotliResult::ResultSuccess => Ok(Progress { read, written, is_at_end: true }),
            _ => Ok(Progress { read, written, is_at_end: false }),
        }
    }

    fn window(&self) -> usize {
        match self.0.window_bits {
            0 => 1 << LARGEST_WINDOW_BITS,
            bits => 1 << bits,
        }
    }

    fn allow_whole_window(&mut self) {
        self.0.alloc_u8.allows_large = true;
    }

    fn is_outgrown(&self) -> bool {
        self.0.alloc_u8.has_refused
    }
}

#[derive(Default)]
struct WindowAllocator {
    allows_large: bool,
    has_refused: bool,
}

impl Allocator<u8> for WindowAllocator {
    type AllocatedMemory = <StandardAlloc as Allocator<u8>>::AllocatedMemory;

    fn alloc_cell(&mut self, length: usize) -> Self::AllocatedMemory {
        // A window is a power of two, and is allocated with a few hundred bytes more.
        if length >= 2 * SMALL_WINDOW && !self.allows_large {
            self.has_refused = true;
            return Self::AllocatedMemory::default();
        }
        StandardAlloc::default().alloc_cell(length)
    }

    fn free_cell(&mut self, _: Self::AllocatedMemory) {}
}

/// RFC 7932 9.1. It is assumed until the stream has named its own.
const LARGEST_WINDOW_BITS: u32 = 24;
