//! Bytes of a regular file, which can be read any number of times.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

/// The bytes that are still to be read. Reads name their offset, so clones do not disturb each
/// other, nor the file's position.
///
/// It ends in an error if the file is no longer as it was measured. So a body is never a mix of two
/// versions, and a second attempt never differs from the first.
#[derive(Clone)]
pub(crate) struct FileRange {
    file: Arc<File>,
    unread: Range<u64>,
    measured: Version,
}

impl FileRange {
    pub(crate) fn new(file: Arc<File>, metadata: &Metadata, range: Range<u64>) -> Self {
        Self { file, unread: range, measured: Version::of(metadata) }
    }

    pub(crate) fn length(&self) -> u64 {
        self.unread.end - self.unread.start
    }

    fn check_end(&self) -> io::Result<()> {
        if Version::of(&self.file.metadata()?) != self.measured {
            return Err(io::Error::other(
                "the file was written to after its `Upload` was made; \
                 send a copy of it, or use `Upload::from_reader`",
            ));
        }
        let is_short = !self.unread.is_empty();
        let was_read_to_its_size = self.unread.end == self.measured.size;
        if is_short || (was_read_to_its_size && self.file.read_at(&mut [0], self.unread.end)? > 0) {
            return Err(io::Error::other(format!(
                "the file does not hold the {} bytes that its size says; \
                 use `Upload::from_reader`, with no length",
                self.measured.size
            )));
        }
        Ok(())
    }
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.length().min(buffer.len() as u64) as usize;
        let length = self.file.read_at(&mut buffer[..wanted], self.unread.start)?;
        self.unread.start += length as u64;
        if length == 0 && !buffer.is_empty() {
            self.check_end()?;
        }
        Ok(length)
    }
}

/// What a write changes. The time of the last status change is left out, since a rename or an
/// unlink moves it too.
#[derive(Clone, Copy, PartialEq)]
struct Version {
    size: u64,
    modified: (i64, i64),
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        Self { size: metadata.len(), modified: (metadata.mtime(), metadata.mtime_nsec()) }
    }
}

/// Whether `file` is a regular file whose size is that of its content.
///
/// The kernel makes up the files of `/proc`, `/sys` and the like as they are read, and gives them a
/// size of nothing or of one page. Their file systems have no storage, wherever they are mounted.
/// A trial read would tell as well, but it could block, or use up what it read.
pub(crate) fn has_true_size(file: &File, metadata: &Metadata) -> io::Result<bool> {
    if !metadata.is_file() {
        return Ok(false);
    }
    if metadata.blocks() > 0 || metadata.len() > LARGEST_PAGE {
        return Ok(true);
    }
    Ok(nix::sys::statvfs::fstatvfs(file)?.blocks() > 0)
}

const LARGEST_PAGE: u64 = 64 * 1024;
