//! The streamed uploads of the peers that run on tokio.

use std::fs::File;
use std::io;
use std::path::Path;

use bytes::Bytes;
use futures_channel::mpsc;
use futures_util::SinkExt;
use tokio_util::io::ReaderStream;

/// A channel that a task feeds, with as much room as moorline's has.
pub(super) fn channel(pieces: &'static [Bytes]) -> mpsc::Receiver<io::Result<Bytes>> {
    let (mut sender, receiver) = mpsc::channel(PIECES_OF_ROOM);
    tokio::spawn(async move {
        for piece in pieces {
            if sender.feed(Ok(piece.clone())).await.is_err() {
                break; // The request has ended, and its result says why.
            }
        }
    });
    receiver
}

/// A file's bytes and its length. The file is opened without the trip to tokio's blocking pool.
pub(super) fn file(path: &Path) -> io::Result<(ReaderStream<tokio::fs::File>, u64)> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    Ok((ReaderStream::with_capacity(file.into(), FILE_READ), length))
}

const PIECES_OF_ROOM: usize = 8;
/// Each read is a trip to another thread, so the default of 4 KiB would cost many times as much.
const FILE_READ: usize = 256 * 1024;
