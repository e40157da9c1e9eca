//! What the decoders of all codings have in common.

use std::io;

use crate::config::coding::Coding;

pub(super) trait Codec: Send {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress>;

    /// The most memory that this stream's past output can come to take. gzip's 32 KiB count as none.
    fn window(&self) -> usize {
        0
    }

    /// Lets the codec take its whole window at once, as that has been reserved.
    fn allow_whole_window(&mut self) {}

    /// Whether the codec needed more than a small window at once. It is then of no further use.
    fn is_outgrown(&self) -> bool {
        false
    }
}

#[derive(Default)]
pub(super) struct Progress {
    pub(super) read: usize,
    pub(super) written: usize,
    /// The stream may end here.
    pub(super) is_at_end: bool,
}

pub(super) fn new(coding: Coding) -> Box<dyn Codec> {
    match coding {
        #[cfg(feature = "gzip")]
        Coding::Gzip => Box::<super::flate::Gzip>::default(),
        #[cfg(feature = "gzip")]
        Coding::Deflate => Box::<super::flate::Deflate>::default(),
        #[cfg(feature = "brotli")]
        Coding::Brotli => Box::new(super::brotli::Brotli::new()),
        #[cfg(feature = "zstd")]
        Coding::Zstd => Box::new(super::zstandard::Zstd::new()),
    }
}
