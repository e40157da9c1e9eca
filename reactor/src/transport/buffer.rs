//! The memory that reads go to.

use std::fmt;

/// The memory that reads go to. A reactor has one for all its sockets.
pub struct ReadBuffer {
    /// What the socket gave.
    pub(super) wire: Box<[u8]>,
    /// Under two layers of TLS, what the outer layer decrypted: the inner layer's records.
    pub(super) inner_records: Vec<u8>,
    /// What the innermost layer of TLS decrypted.
    pub(super) plaintext: Vec<u8>,
}

impl Default for ReadBuffer {
    fn default() -> Self {
        Self { wire: vec![0; READ_BYTES].into(), inner_records: Vec::new(), plaintext: Vec::new() }
    }
}

impl fmt::Debug for ReadBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadBuffer").finish_non_exhaustive()
    }
}

/// Large enough that a bulk transfer costs few calls, and small enough to stay in the L2 cache.
const READ_BYTES: usize = 256 * 1024;
