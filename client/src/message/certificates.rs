//! The certificates that an origin showed.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;

/// The certificates that a server sent in its handshake, in DER: its own, and then any others in the
/// order in which they came. Clones share them.
///
/// ```no_run
/// use moorline::ResponseExt;
///
/// # let client = moorline::Client::new()?;
/// let response = client.get("https://example.com/").send().wait()?;
/// if let Some(chain) = &response.info().server_certificates {
///     let own: &[u8] = &chain[0];
/// }
/// # Ok::<(), moorline::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct CertificateChain(
    /// It is never empty. The box keeps the pointer thin, since every request has room for one.
    Arc<Box<[CertificateDer<'static>]>>,
);

impl CertificateChain {
    pub(crate) fn new(certificates: &[CertificateDer<'static>]) -> Option<Self> {
        (!certificates.is_empty()).then(|| Self(Arc::new(certificates.into())))
    }
}

impl Deref for CertificateChain {
    type Target = [CertificateDer<'static>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl fmt::Debug for CertificateChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CertificateChain").field("len", &self.len()).finish_non_exhaustive()
    }
}
