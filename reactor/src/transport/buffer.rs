//! The memory that reads go to.

use std::fmt;

use bytes::BytesMut;

use crate::Lender;

/// The memory that reads go to. A reactor has one for all its sockets.
pub struct ReadBuffer {
    /// What the socket gave.
    pub(super) wire: Lender,
    /// Under two layers of TLS, what the outer layer decrypted: the inner layer's records.
    pub(super) inner_records: BytesMut,
    /// What the innermost layer of TLS decrypted.
    pub(super) plaintext: Lender,
}

impl ReadBuffer {
    /// Input of this length fills half a buffer, so it may be [lent](crate::Transport::lend_input).
    pub const WORTH_LENDING: usize = READ_BYTES / 2;

    /// Gives up the memory that is kept for further loans.
    pub fn forget_loans(&mut self) {
        self.wire.forget_loans();
        self.plaintext.forget_loans();
    }
}

impl Default for ReadBuffer {
    fn default() -> Self {
        let plaintext = Lender::new(READ_BYTES + CARRIED_OVER);
        Self { wire: Lender::new(READ_BYTES), inner_records: BytesMut::new(), plaintext }
    }
}

impl fmt::Debug for ReadBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadBuffer").finish_non_exhaustive()
    }
}

/// Large enough that a bulk transfer costs few calls, and small enough to stay in the L2 cache.
const READ_BYTES: usize = 256 * 1024;
/// Each layer of TLS may have most of a record from the read before.
const CARRIED_OVER: usize = 2 * 16 * 1024;
