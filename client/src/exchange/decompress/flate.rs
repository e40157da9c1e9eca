//! The `gzip` and `deflate` codings.

use std::io;

use flate2::{Decompress, FlushDecompress, Status};
use zlib_rs::adler32::adler32;

use super::codec::{Codec, Progress};

/// Any number of members, each of which may be followed by padding.
#[derive(Default)]
pub(super) struct Gzip {
    member: Option<Decompress>,
    has_had_member: bool,
}

impl Codec for Gzip {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress> {
        if self.member.is_none() && self.has_had_member && input.first().is_none_or(is_padding) {
            return Ok(skip_padding(input));
        }
        self.has_had_member = true;
        let member = self.member.get_or_insert_with(|| Decompress::new_gzip(15));
        let progress = inflate(member, input, output)?;
        if progress.is_at_end {
            self.member = None;
        }
        Ok(progress)
    }
}

/// `deflate` means zlib's format, but some servers leave out its header (RFC 9110 8.4.1.2), with
/// or without the checksum at its end.
#[derive(Default)]
pub(super) enum Deflate {
    #[default]
    Unknown,
    Zlib(Decompress),
    Bare {
        stream: Decompress,
        checksum: u32,
    },
    AfterBare {
        checksum: u32,
    },
    Verified,
}

impl Codec for Deflate {
    fn run(&mut self, input: &[u8], output: &mut [u8]) -> io::Result<Progress> {
        match self {
            Self::Unknown => {
                let &[method, flags, ..] = input else { return Ok(Progress::default()) };
                let has_header =
                    method & 0x0f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31);
                *self = if has_header {
                    Self::Zlib(Decompress::new(true))
                } else {
                    Self::Bare { stream: Decompress::new(false), checksum: 1 }
                };
                self.run(input, output)
            }
            Self::Zlib(stream) => {
                let progress = inflate(stream, input, output)?;
                if progress.is_at_end {
                    *self = Self::Verified;
                }
                Ok(progress)
            }
            Self::Bare { stream, checksum } => {
                let progress = inflate(stream, input, output)?;
                *checksum = adler32(*checksum, &output[..progress.written]);
                if progress.is_at_end {
                    *self = Self::AfterBare { checksum: *checksum };
                }
                Ok(progress)
            }
            Self::AfterBare { checksum } if input.starts_with(&checksum.to_be_bytes()) => {
                *self = Self::Verified;
                Ok(Progress { read: size_of::<u32>(), written: 0, is_at_end: true })
            }
            Self::AfterBare { .. } => Ok(Progress::default()),
            Self::Verified => Ok(skip_padding(input)),
        }
    }
}

fn inflate(stream: &mut Decompress, input: &[u8], output: &mut [u8]) -> io::Result<Progress> {
    let (read_before, written_before) = (stream.total_in(), stream.total_out());
    let status = stream.decompress(input, output, FlushDecompress::None)?;
    Ok(Progress {
        read: (stream.total_in() - read_before) as usize,
        written: (stream.total_out() - written_before) as usize,
        is_at_end: status == Status::StreamEnd,
    })
}

fn skip_padding(input: &[u8]) -> Progress {
    let read = input.iter().take_while(|byte| is_padding(byte)).count();
    Progress { read, written: 0, is_at_end: true }
}

/// Archivers fill a block with zeros, and scripts end with a newline. Any other byte after a
/// checksum might be the damaged start of more data.
fn is_padding(byte: &u8) -> bool {
    *byte == 0 || byte.is_ascii_whitespace()
}
