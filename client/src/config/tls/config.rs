//! The TLS settings, and their builder.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, KeyLogFile, SupportedProtocolVersion};

use super::certificate::Certificate;
use super::provider::provider;
use super::revocation::Revocation;
use super::verifier::Verifier;
use super::{identity, roots};
use crate::config::Protocol;
use crate::message::{Error, ErrorKind, tls_error};

/// A TLS identity: the trusted roots, any client certificate, and a cache of sessions to resume.
///
/// Connections are shared only between clones of one value. So build it once and clone it: a new
/// value for each request would mean a new connection for each.
///
/// ```no_run
/// use std::fs;
///
/// use moorline::tls::TlsConfig;
///
/// let tls = TlsConfig::builder()
///     .add_roots_pem(fs::read("ca.pem")?)
///     .identity_pem(fs::read("client.pem")?, fs::read("client.key")?)
///     .build()?;
/// let client = moorline::Client::builder().tls(tls).build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct TlsConfig(Arc<ClientConfig>);

impl TlsConfig {
    /// Starts to build a config, from the system's roots and no client certificate.
    pub fn builder() -> TlsConfigBuilder {
        TlsConfigBuilder {
            system_roots: true,
            roots: Vec::new(),
            revocation: Revocation::default(),
            identity: None,
            min_version: Version::Tls12,
            logs_keys: false,
            error: None,
        }
    }

    /// Uses `config` as it is. HTTP/2 is negotiated if its `alpn_protocols` lists `h2`.
    ///
    /// Its verifier and its certificate resolver run on a reactor, so they must not block.
    pub fn from_rustls(config: impl Into<Arc<ClientConfig>>) -> Self {
        Self(config.into())
    }

    /// The config, and the names to offer by ALPN.
    pub(crate) fn for_handshake(&self, protocol: Protocol) -> (Arc<ClientConfig>, Vec<Vec<u8>>) {
        let mut names = self.0.alpn_protocols.clone();
        match protocol {
            Protocol::Negotiated => {}
            Protocol::Http1 => {
                let had_http2 = self.offers_http2();
                names.retain(|name| name != ALPN_HTTP2);
                if had_http2 && names.is_empty() {
                    names.push(ALPN_HTTP1.to_vec());
                }
            }
            Protocol::Http2 => names = vec![ALPN_HTTP2.to_vec()],
        }
        (self.0.clone(), names)
    }

    pub(super) fn to_rustls(&self) -> ClientConfig {
        ClientConfig::clone(&self.0)
    }

    pub(crate) fn offers_http2(&self) -> bool {
        self.0.alpn_protocols.iter().any(|name| name == ALPN_HTTP2)
    }
}

impl PartialEq for TlsConfig {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for TlsConfig {}

impl Hash for TlsConfig {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for TlsConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsConfig").finish_non_exhaustive()
    }
}

/// Builds a [`TlsConfig`]. Any mistake is reported by [`build`](Self::build).
#[must_use]
pub struct TlsConfigBuilder {
    system_roots: bool,
    roots: Vec<Certificate>,
    revocation: Revocation,
    identity: Option<CertifiedKey>,
    min_version: Version,
    logs_keys: bool,
    error: Option<Error>,
}

impl TlsConfigBuilder {
    /// Whether to trust the system's roots, which `SSL_CERT_FILE` and `SSL_CERT_DIR` replace.
    /// Without them, only the roots added here are trusted.
    pub fn system_roots(mut self, trust: bool) -> Self {
        self.system_roots = trust;
        self
    }

    /// Adds every certificate in this PEM text to the trusted roots.
    ///
    /// An authority's certificate vouches for those that it signed. A server's own certificate,
    /// self-signed or not, is trusted when the server shows exactly that one, for the names and
    /// dates in it. A `TRUSTED CERTIFICATE` block that rules out servers takes trust away.
    pub fn add_roots_pem(mut self, pem: impl AsRef<[u8]>) -> Self {
        match roots::from_pem(pem.as_ref()) {
            Ok(roots) => self.roots.extend(roots),
            Err(mistake) => self.note("add_roots_pem", &mistake),
        }
        self
    }

    /// Adds one certificate in DER to the trusted roots. The certificate is trusted by the rules of
    /// [`add_roots_pem`](Self::add_roots_pem).
    pub fn add_root_der(mut self, der: impl Into<Vec<u8>>) -> Self {
        match roots::from_der(&der.into()) {
            Ok(root) => self.roots.push(root),
            Err(mistake) => self.note("add_root_der", &mistake),
        }
        self
    }

    /// Adds every certificate revocation list (CRL) in this PEM text.
    ///
    /// Once there is a list, each certificate of a server's chain needs a current one from its issuer,
    /// and must not be on it. Of an issuer's lists the newest counts. What you have added as a root
    /// is not checked. No list is ever fetched: give new ones to
    /// [`Client::set_tls`](crate::Client::set_tls) before these expire.
    pub fn add_crls_pem(mut self, pem: impl AsRef<[u8]>) -> Self {
        if let Err(mistake) = self.revocation.add_pem(pem.as_ref()) {
            self.note("add_crls_pem", &mistake);
        }
        self
    }

    /// Adds one certificate revocation list in DER, by the rules of
    /// [`add_crls_pem`](Self::add_crls_pem).
    pub fn add_crl_der(mut self, der: impl Into<Vec<u8>>) -> Self {
        if let Err(mistake) = self.revocation.add_der(der.into().into()) {
            self.note("add_crl_der", &mistake);
        }
        self
    }

    /// Whether to accept a certificate that none of the [revocation lists](Self::add_crls_pem) covers,
    /// as when you have lists for your own authority and trust the system's too. A list that has
    /// expired is still refused. The default is false.
    pub fn allow_unknown_revocation_status(mut self, allow: bool) -> Self {
        self.revocation.allows_unknown_status = allow;
        self
    }

    /// Presents this certificate chain, which may be in any order, when a server asks for one. The
    /// key is an unencrypted PKCS #8, PKCS #1 or SEC1 key. If one file holds both, give it twice.
    pub fn identity_pem(mut self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        let read = |provider: Arc<CryptoProvider>| {
            identity::from_pem(chain.as_ref(), key.as_ref(), provider.key_provider)
        };
        match provider().map(read) {
            Ok(Ok(identity)) => self.identity = Some(identity),
            Ok(Err(mistake)) => self.note("identity_pem", &mistake),
            Err(missing) => self.error = self.error.or(Some(missing)),
        }
        self
    }

    /// Refuses a server that has only older versions of TLS. The default is 1.2.
    pub fn min_version(mut self, version: Version) -> Self {
        self.min_version = version;
        self
    }

    /// Whether to append each session's secrets to the file that `SSLKEYLOGFILE` names at
    /// [`build`](Self::build), for a tool such as Wireshark. The default is false, whatever that
    /// variable says. If it is unset, or the file cannot be opened, nothing is written.
    ///
    /// This is for debugging: whoever reads the file can decrypt the traffic, and reactors write it.
    pub fn sslkeylogfile(mut self, enabled: bool) -> Self {
        self.logs_keys = enabled;
        self
    }

    /// Builds the config, or reports the first mistake. This reads the system's roots from disk, so
    /// do not call it on a reactor.
    pub fn build(self) -> Result<TlsConfig, Error> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let provider = provider()?;
        let roots = roots::gather(self.roots, self.system_roots)?;
        let verifier = Verifier::new(roots, self.revocation, &provider)?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(self.min_version.and_later())
            .map_err(|cause| tls_error(&cause))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match self.identity {
            Some(identity) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![ALPN_HTTP2.to_vec(), ALPN_HTTP1.to_vec()];
        config.resumption = Resumption::in_memory_sessions(SESSIONS);
        if self.logs_keys {
            config.key_log = Arc::new(KeyLogFile::new());
        }
        Ok(TlsConfig(Arc::new(config)))
    }

    fn note(&mut self, setting: &'static str, mistake: &str) {
        let error = Error::new(ErrorKind::InvalidConfig, format!("`{setting}`: {mistake}"));
        self.error.get_or_insert(error.with_setting(setting));
    }
}

impl fmt::Debug for TlsConfigBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsConfigBuilder")
            .field("system_roots", &self.system_roots)
            .field("roots", &self.roots.len())
            .field("has_identity", &self.identity.is_some())
            .field("min_version", &self.min_version)
            .field("logs_keys", &self.logs_keys)
            .finish_non_exhaustive()
    }
}

/// A version of TLS, for [`TlsConfigBuilder::min_version`]. None before 1.2 is ever spoken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Version {
    /// TLS 1.2.
    Tls12,
    /// TLS 1.3.
    Tls13,
}

impl Version {
    fn and_later(self) -> &'static [&'static SupportedProtocolVersion] {
        static FROM_1_3: &[&SupportedProtocolVersion] = &[&rustls::version::TLS13];
        match self {
            Self::Tls12 => rustls::DEFAULT_VERSIONS,
            Self::Tls13 => FROM_1_3,
        }
    }
}

pub(crate) const ALPN_HTTP2: &[u8] = b"h2";
pub(crate) const ALPN_HTTP1: &[u8] = b"http/1.1";
/// rustls keeps eight for each name, so this is 256 servers. Its default is 32.
const SESSIONS: usize = 2048;
