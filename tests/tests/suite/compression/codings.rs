//! The codings that this build has, each with a compressor.

use std::io::Read;

#[derive(Clone, Copy, Debug)]
pub(super) struct Coding {
    /// As in `Content-Encoding`.
    pub(super) name: &'static str,
    pub(super) compress: fn(&[u8]) -> Vec<u8>,
    /// Whether streams that follow each other are one body.
    pub(super) has_members: bool,
    pub(super) has_checksum: bool,
}

pub(super) const CODINGS: &[Coding] = &[
    #[cfg(feature = "gzip")]
    Coding { name: "gzip", compress: gzip, has_members: true, has_checksum: true },
    #[cfg(feature = "gzip")]
    Coding {
        name: "deflate",
        compress: |bytes| all(flate2::read::ZlibEncoder::new(bytes, flate2::Compression::fast())),
        has_members: false,
        has_checksum: true,
    },
    // Without zlib's wrapper, as some servers send it.
    #[cfg(feature = "gzip")]
    Coding {
        name: "deflate",
        compress: |bytes| {
            all(flate2::read::DeflateEncoder::new(bytes, flate2::Compression::fast()))
        },
        has_members: false,
        has_checksum: false,
    },
    #[cfg(feature = "brotli")]
    Coding {
        name: "br",
        compress: |bytes| all(brotli::CompressorReader::new(bytes, 1 << 16, 1, 22)),
        has_members: false,
        has_checksum: false,
    },
    #[cfg(feature = "zstd")]
    Coding {
        name: "zstd",
        compress: |bytes| {
            let mut encoder = zstd::stream::read::Encoder::new(bytes, 1).unwrap();
            encoder.include_checksum(true).unwrap();
            all(encoder)
        },
        has_members: true,
        has_checksum: true,
    },
];

/// With the optional fields that the `gzip` program writes.
#[cfg(feature = "gzip")]
pub(super) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let header = flate2::GzBuilder::new().filename("page.html").comment("a comment");
    all(header.read(bytes, flate2::Compression::fast()))
}

pub(super) fn all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}
