//! The certificates that an origin showed, and how a connection hands them to its requests.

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

/// A connection's chain, with clones of it that were made ahead.
///
/// Responses are dropped on the callers' threads, which takes the reference count's cache line there.
/// By cloning in batches, the reactor fetches that line once for each batch, not for each request.
pub(crate) struct ChainSupply {
    chain: CertificateChain,
    clones: Vec<CertificateChain>,
}

impl ChainSupply {
    pub(crate) fn new(certificates: &[CertificateDer<'static>]) -> Option<Box<Self>> {
        (!certificates.is_empty()).then(|| {
            let chain = CertificateChain(Arc::new(certificates.into()));
            Box::new(Self { chain, clones: Vec::with_capacity(BATCH) })
        })
    }

    #[inline]
    pub(crate) fn take(&mut self) -> CertificateChain {
        self.clones.pop().unwrap_or_else(|| {
            self.clones.resize(BATCH, self.chain.clone());
            self.chain.clone()
        })
    }
}

/// The clones take 256 bytes, which is little beside the certificates.
const BATCH: usize = 32;
