//! TLS settings: which servers to trust, and which certificate to show them.
//!
//! Start at [`TlsConfig`]. This is the only module whose API has rustls types.

mod certificate;
mod config;
mod identity;
mod mistake;
mod pem;
mod provider;
mod revocation;
mod roots;
mod slot;
mod verifier;

pub(crate) use self::config::{ALPN_HTTP1, ALPN_HTTP2};
pub(crate) use self::slot::TlsSlot;
pub use config::{TlsConfig, TlsConfigBuilder, Version};
pub use rustls;

pub use crate::message::CertificateChain;
