//! What clients and servers agree on: paths, bodies and request headers.

use std::io::{self, Read, Write};
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Every contestant sends `Host` and these two, because reqwest cannot be made to drop `Accept`.
/// moorline alone also sends `Connection: keep-alive`, as it does by default.
pub(crate) const USER_AGENT: &str = "moorline-bench";
pub(crate) const ACCEPT: &str = "*/*";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Resource {
    Small,
    Large,
    /// Answered with `Connection: close`.
    Closing,
    /// Answered after 20 ms.
    Delayed,
    /// One request in a hundred is answered after 50 ms.
    SometimesLate,
    /// Held until as many requests wait as the query says, so each needs its own connection.
    Gathered,
    /// Answered by one of 50 workers after 50 ms, and queued while all are busy.
    Limited,
}

impl Resource {
    pub(crate) const ALL: [Self; 7] = [
        Self::Small,
        Self::Large,
        Self::Closing,
        Self::Delayed,
        Self::SometimesLate,
        Self::Gathered,
        Self::Limited,
    ];

    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Small => "/small",
            Self::Large => "/large",
            Self::Closing => "/closing",
            Self::Delayed => "/delayed",
            Self::SometimesLate => "/sometimes-late",
            Self::Gathered => "/gathered",
            Self::Limited => "/limited",
        }
    }

    pub(crate) fn body(self) -> Vec<u8> {
        letters(if self == Self::Large { 1 << 20 } else { 128 })
    }
}

/// A body too big to keep: it is made as it is read, and checked as it is written.
pub(crate) struct Bulk {
    length: u64,
    position: u64,
    slow_since: Option<Instant>,
}

impl Bulk {
    /// The most that one call moves.
    pub(crate) const PIECE: usize = 64 * 1024;

    pub(crate) fn new(length: u64, slow: bool) -> Self {
        LazyLock::force(&CYCLE);
        Self { length, position: 0, slow_since: slow.then(Instant::now) }
    }

    /// Reads `source` to its end, and fails unless it held exactly this body.
    pub(crate) fn verify(mut self, source: impl Read) -> io::Result<()> {
        io::copy(&mut io::BufReader::with_capacity(Self::PIECE, source), &mut self)?;
        if self.position < self.length {
            return Err(io::Error::other(format!("the body ends after {} bytes", self.position)));
        }
        Ok(())
    }

    fn advance(&mut self, most: usize) -> &'static [u8] {
        if let Some(start) = self.slow_since {
            let due = start + Duration::from_secs_f64(self.position as f64 / SLOW_BYTES_PER_SECOND);
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        let count = (self.length - self.position).min(most.min(Self::PIECE) as u64);
        let offset = (self.position % PERIOD as u64) as usize;
        self.position += count;
        &CYCLE[offset..][..count as usize]
    }
}

impl Read for Bulk {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.advance(buffer.len()).read(buffer)
    }
}

impl Write for Bulk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let expected = self.advance(bytes.len());
        if expected.is_empty() || !bytes.starts_with(expected) {
            return Err(io::Error::other(format!("the body is wrong near byte {}", self.position)));
        }
        Ok(expected.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The same random letters in every process, so that bytes out of place are noticed.
fn letters(count: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(0);
    (0..count).map(|_| random.u8(b'a'..=b'z')).collect()
}

/// Well below what loopback carries, so the fast side has to be held back all the way.
const SLOW_BYTES_PER_SECOND: f64 = 400.0 * 1024.0 * 1024.0;
/// A prime, so that a lost or repeated buffer cannot line up with the pattern.
const PERIOD: usize = 65_537;
static CYCLE: LazyLock<Vec<u8>> = LazyLock::new(|| letters(PERIOD).repeat(2));

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_bulk_body_passes() {
        const LENGTH: u64 = 200_000;
        let verify = |bytes: &[u8]| Bulk::new(LENGTH, false).verify(bytes);
        let mut body = Vec::new();
        Bulk::new(LENGTH + 1, false).read_to_end(&mut body).unwrap();
        assert!(verify(&body).is_err(), "too long");
        body.pop();
        verify(&body).unwrap();
        assert!(verify(&body[..body.len() - 1]).is_err(), "too short");
        body[150_000] ^= 1;
        assert!(verify(&body).is_err(), "one bit wrong");
    }
}
