//! The TLS identity of a client or lane, which can be replaced while it runs.
//!
//! A route names the slot and not its content, so that limits and queues outlast a replacement.

use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::sign::CertifiedKey;

use super::TlsConfig;
use crate::message::{Error, ErrorKind};

pub(crate) struct TlsSlot {
    content: Mutex<Content>,
    /// The slot began with an identity, so a request need not take the lock to look for one.
    began_filled: bool,
    /// That of the first identity. It is part of each route, so it must never change.
    offers_http2: bool,
}

enum Content {
    /// `in_use` is `given`, but for the sessions that it can resume.
    Own { given: TlsConfig, in_use: InUse },
    /// A lane has whatever its client has.
    Inherited(Arc<TlsSlot>),
    /// A lack of roots or of a provider fails HTTPS only.
    Missing(Error),
}

#[derive(Clone)]
struct InUse {
    whole: TlsConfig,
    /// It is kept, because rustls resumes only the sessions that were made with the same resolver.
    anonymous: TlsConfig,
}

impl InUse {
    fn new(whole: TlsConfig) -> Self {
        let mut config = whole.to_rustls();
        config.client_auth_cert_resolver = Arc::new(NoCertificate);
        Self { whole, anonymous: TlsConfig::from_rustls(config) }
    }
}

impl TlsSlot {
    pub(crate) fn new(first: Result<TlsConfig, Error>) -> Arc<Self> {
        let began_filled = first.is_ok();
        let offers_http2 = first.as_ref().map_or(true, TlsConfig::offers_http2);
        let own = |given: TlsConfig| Content::Own { in_use: InUse::new(given.clone()), given };
        let content = Mutex::new(first.map_or_else(Content::Missing, own));
        Arc::new(Self { content, began_filled, offers_http2 })
    }

    /// For a client that shakes no hands, and so needs neither roots nor a provider.
    pub(crate) fn unneeded() -> Arc<Self> {
        let error = Error::new(ErrorKind::Tls, "TLS is not set up");
        let content = Mutex::new(Content::Missing(error));
        Arc::new(Self { content, began_filled: true, offers_http2: false })
    }

    pub(crate) fn inheriting(client: &Arc<Self>) -> Arc<Self> {
        let content = Mutex::new(Content::Inherited(client.clone()));
        Arc::new(Self { content, ..**client })
    }

    #[inline]
    pub(crate) fn check_filled(&self) -> Result<(), Error> {
        if self.began_filled { Ok(()) } else { self.current().map(drop) }
    }

    pub(crate) fn offers_http2(&self) -> bool {
        self.offers_http2
    }

    /// What a handshake that begins now is to use.
    pub(crate) fn current(&self) -> Result<TlsConfig, Error> {
        self.in_use().map(|in_use| in_use.whole)
    }

    /// Like [`current`](Self::current), but it shows no client certificate.
    pub(crate) fn current_anonymous(&self) -> Result<TlsConfig, Error> {
        self.in_use().map(|in_use| in_use.anonymous)
    }

    fn in_use(&self) -> Result<InUse, Error> {
        match &*self.content.lock() {
            Content::Own { in_use, .. } => Ok(in_use.clone()),
            Content::Inherited(client) => client.in_use(),
            Content::Missing(error) => Err(error.clone()),
        }
    }

    pub(crate) fn holds(&self, config: &TlsConfig) -> bool {
        match &*self.content.lock() {
            Content::Own { given, .. } => given == config,
            Content::Inherited(client) => client.holds(config),
            Content::Missing(_) => false,
        }
    }

    pub(crate) fn is_inherited(&self) -> bool {
        matches!(*self.content.lock(), Content::Inherited(_))
    }

    /// Returns what was there. Its drop may run the user's code.
    pub(crate) fn replace(&self, given: TlsConfig) -> impl Sized + use<> {
        let in_use = InUse::new(without_sessions(&given));
        mem::replace(&mut *self.content.lock(), Content::Own { given, in_use })
    }
}

/// A config may share its store of sessions with an earlier one, or be that very one with a resolver
/// that now has another certificate. rustls resumes a session only with the resolver that it was made
/// with, which it tells by its address.
fn without_sessions(config: &TlsConfig) -> TlsConfig {
    let mut config = config.to_rustls();
    config.client_auth_cert_resolver = Arc::new(Forwarder(config.client_auth_cert_resolver));
    TlsConfig::from_rustls(config)
}

#[derive(Debug)]
struct Forwarder(Arc<dyn ResolvesClientCert>);

impl ResolvesClientCert for Forwarder {
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.0.resolve(issuers, schemes)
    }

    fn only_raw_public_keys(&self) -> bool {
        self.0.only_raw_public_keys()
    }

    fn has_certs(&self) -> bool {
        self.0.has_certs()
    }
}

#[derive(Debug)]
struct NoCertificate;

impl ResolvesClientCert for NoCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}
