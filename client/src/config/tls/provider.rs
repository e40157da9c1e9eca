//! Where the cryptography comes from.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

use crate::message::Error;

#[cfg(feature = "aws-lc-rs")]
pub(super) fn provider() -> Result<Arc<CryptoProvider>, Error> {
    use rustls::crypto::aws_lc_rs::{default_provider, kx_group};

    // With X25519 second, its key share comes free with the hybrid one.
    let kx_groups =
        vec![kx_group::X25519MLKEM768, kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Ok(Arc::new(CryptoProvider { kx_groups, ..default_provider() }))
}

#[cfg(not(feature = "aws-lc-rs"))]
pub(super) fn provider() -> Result<Arc<CryptoProvider>, Error> {
    const MISSING: &str = "TLS needs a rustls provider; turn on moorline's `aws-lc-rs` feature, or \
        call `install_default` on a provider before you build the client or its `TlsConfig`";

    let installed = CryptoProvider::get_default().cloned();
    installed.ok_or_else(|| Error::new(crate::message::ErrorKind::Tls, MISSING))
}
