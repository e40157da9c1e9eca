//! Flow-control credit (RFC 9113 6.9).

use crate::Violation;

/// The size of every window until it is changed.
pub(crate) const INITIAL_WINDOW: u32 = 65_535;
pub(crate) const MAX_WINDOW: u32 = (1 << 31) - 1;

/// How much we may send. SETTINGS can take a stream's window below zero (RFC 9113 6.9.2).
pub(crate) struct SendWindow(i64);

impl SendWindow {
    #[inline]
    pub(crate) fn new(size: u32) -> Self {
        Self(size.into())
    }

    #[inline]
    pub(crate) fn available(&self) -> usize {
        usize::try_from(self.0).unwrap_or(0)
    }

    pub(crate) fn spend(&mut self, bytes: usize) {
        self.0 -= bytes as i64;
    }

    /// Applies a WINDOW_UPDATE.
    pub(crate) fn grant(&mut self, increment: u32) -> Result<(), Violation> {
        if increment == 0 {
            return Err(Violation::EmptyGrant);
        }
        self.shift(increment.into())
    }

    pub(crate) fn shift(&mut self, change: i64) -> Result<(), Violation> {
        if self.0 + change > MAX_WINDOW.into() {
            return Err(Violation::WindowOverflow);
        }
        self.0 += change;
        Ok(())
    }
}

/// How much the server may send. Each byte of `size` is held, released, or the server's to use.
pub(crate) struct ReceiveWindow {
    size: u32,
    /// Bytes that have arrived, and that the caller still has.
    held: u32,
    /// Bytes that the caller is done with, and that the server has not been told of.
    released: u32,
}

impl ReceiveWindow {
    #[inline]
    pub(crate) fn new(size: u32) -> Self {
        Self { size, held: 0, released: 0 }
    }

    #[inline]
    pub(crate) fn receive(&mut self, bytes: u32) -> Result<(), Violation> {
        if bytes > self.size - self.held - self.released {
            return Err(Violation::WindowExceeded);
        }
        self.held += bytes;
        Ok(())
    }

    /// Returns the increment of a WINDOW_UPDATE, once a quarter of the window has gathered. So a
    /// small response costs none, and a large one keeps three quarters of the window in flight.
    #[inline]
    pub(crate) fn release(&mut self, bytes: usize) -> Option<u32> {
        let bytes = self.held.min(u32::try_from(bytes).unwrap_or(u32::MAX));
        self.held -= bytes;
        self.released += bytes;
        (self.released >= self.size / 4).then(|| std::mem::take(&mut self.released))
    }
}
