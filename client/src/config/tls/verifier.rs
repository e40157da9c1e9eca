//! Judging a server's certificate.
//!
//! One that is among the trusted certificates, byte for byte, needs no issuer. Any other goes
//! through rustls's own checks. Either way the names, the dates and the handshake's signature count.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    WebPkiServerVerifier, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    CertificateDer, ServerName, SubjectPublicKeyInfoDer, TrustAnchor, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, DigitallySignedStruct, Error, OtherError, PeerMisbehaved, RootCertStore,
    SignatureScheme,
};

use super::certificate::{Certificate, Fields};
use super::revocation::Revocation;
use crate::message::{self, CertificateRefusal};

pub(super) struct Verifier {
    /// Every trusted certificate, for a server that shows one of them as its own.
    known: HashMap<Vec<u8>, Known>,
    /// The trusted certificates that may vouch for others,
    authorities: RootCertStore,
    /// and those that may not.
    leaves: RootCertStore,
    /// No chain may have the key of one of these in it.
    rejected: RootCertStore,
    /// Checks a chain against the revocation lists, if there are any.
    revocation: Option<Arc<WebPkiServerVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(super) fn new(
        roots: Vec<Certificate>,
        revocation: Revocation,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self, message::Error> {
        let (rejected, trusted): (Vec<_>, _) = roots.into_iter().partition(|it| it.is_rejected);
        let mut verifier = Self {
            known: HashMap::new(),
            authorities: RootCertStore::empty(),
            leaves: RootCertStore::empty(),
            rejected: rejected.into_iter().map(|root| root.anchor).collect(),
            revocation: None,
            algorithms: provider.signature_verification_algorithms,
        };
        for root in trusted {
            verifier.trust(root);
        }
        verifier.revocation = revocation.into_verifier(&verifier.authorities, provider)?;
        Ok(verifier)
    }

    fn trust(&mut self, Certificate { der, anchor, .. }: Certificate) {
        if self.has_rejected_key(&anchor) || self.known.contains_key(der.as_ref()) {
            return;
        }
        let key = webpki::spki_for_anchor(&anchor);
        // Some old roots break rules of encoding that matter only for a server's own certificate.
        let Ok(fields) = Fields::read(&der) else { return self.authorities.roots.push(anchor) };
        if fields.may_sign() {
            self.authorities.roots.push(anchor);
        } else {
            self.leaves.roots.push(anchor);
        }
        self.known.insert(der.to_vec(), Known { fields, key });
    }

    fn has_rejected_key(&self, anchor: &TrustAnchor<'_>) -> bool {
        let key = &anchor.subject_public_key_info;
        self.rejected.roots.iter().any(|rejected| rejected.subject_public_key_info == *key)
    }

    fn is_rejected(&self, der: &CertificateDer<'_>) -> bool {
        !self.rejected.is_empty()
            && webpki::anchor_from_trusted_cert(der).is_ok_and(|it| self.has_rejected_key(&it))
    }

    fn verify_chain(
        &self,
        leaf: &ParsedCertificate<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let verify = |roots| {
            verify_server_cert_signed_by_trust_anchor(
                leaf,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )
        };
        // The further attempts only find the words for the failure.
        verify(&self.authorities).map_err(|error| match error {
            _ if verify(&self.rejected).is_ok() => CertificateRefusal::Rejected.into(),
            _ if verify(&self.leaves).is_ok() => CertificateRefusal::SignedByLeaf.into(),
            Error::InvalidCertificate(CertificateError::BadSignature) => {
                CertificateRefusal::SignedByNamesake.into()
            }
            error => error,
        })
    }

    /// The key of a trusted X.509 v1 certificate, from which rustls cannot read it.
    fn version_1_key(&self, der: &CertificateDer<'_>) -> Option<&SubjectPublicKeyInfoDer<'static>> {
        let known = self.known.get(der.as_ref())?;
        known.fields.is_version_1.then_some(&known.key)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(known) = self.known.get(der.as_ref()) {
            known.verify(der, host, now)?;
            return Ok(ServerCertVerified::assertion());
        }
        if self.is_rejected(der) {
            return Err(CertificateRefusal::Rejected.into());
        }
        let leaf = ParsedCertificate::try_from(der)?;
        let mut usable = intermediates.to_vec();
        usable.retain(|der| !self.is_rejected(der));
        self.verify_chain(&leaf, &usable, now)?;
        verify_server_name(&leaf, host).map_err(|error| match Fields::read(der) {
            Ok(fields) if !fields.lists_hosts && fields.has_common_name_of(host) => {
                CertificateRefusal::OnlyCommonName.into()
            }
            _ => error,
        })?;
        // rustls checks lists only along with a whole chain, whose faults have better words above.
        match &self.revocation {
            Some(revocation) => revocation.verify_server_cert(der, &usable, host, &[], now),
            None => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.version_1_key(der) {
            Some(key) => verify_tls12_with_raw_key(message, key, signed, &self.algorithms),
            None => crypto::verify_tls12_signature(message, der, signed, &self.algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.version_1_key(der) {
            Some(key) => {
                crypto::verify_tls13_signature_with_raw_key(message, key, signed, &self.algorithms)
            }
            None => crypto::verify_tls13_signature(message, der, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").finish_non_exhaustive()
    }
}

struct Known {
    fields: Fields,
    key: SubjectPublicKeyInfoDer<'static>,
}

impl Known {
    fn verify(
        &self,
        der: &CertificateDer<'_>,
        host: &ServerName<'_>,
        time: UnixTime,
    ) -> Result<(), Error> {
        let Fields { not_before, not_after, .. } = self.fields;
        if time < not_before {
            return Err(CertificateError::NotValidYetContext { time, not_before }.into());
        }
        if time > not_after {
            return Err(CertificateError::ExpiredContext { time, not_after }.into());
        }
        if !self.fields.is_for_servers {
            return Err(CertificateError::InvalidPurpose.into());
        }
        if !self.fields.is_version_1 {
            // Parsing refuses a critical extension that rustls does not know.
            let parsed = ParsedCertificate::try_from(der)?;
            if self.fields.lists_hosts {
                return verify_server_name(&parsed, host);
            }
        }
        // As in curl, the common name counts only if `subjectAltName` lists no host.
        if self.fields.has_common_name_of(host) {
            return Ok(());
        }
        let presented = Vec::from_iter(self.fields.common_name());
        Err(CertificateError::NotValidForNameContext { expected: host.to_owned(), presented }
            .into())
    }
}

/// rustls has this only for TLS 1.3. In TLS 1.2 a scheme does not fix the curve, so it can stand
/// for several algorithms.
fn verify_tls12_with_raw_key(
    message: &[u8],
    key: &SubjectPublicKeyInfoDer<'_>,
    signed: &DigitallySignedStruct,
    supported: &WebPkiSupportedAlgorithms,
) -> Result<HandshakeSignatureValid, Error> {
    let key =
        webpki::RawPublicKeyEntity::try_from(key).map_err(|_| CertificateError::BadEncoding)?;
    let (_, algorithms) = supported
        .mapping
        .iter()
        .find(|(scheme, _)| *scheme == signed.scheme)
        .ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
    if algorithms.iter().any(|&it| key.verify_signature(it, message, signed.signature()).is_ok()) {
        Ok(HandshakeSignatureValid::assertion())
    } else {
        Err(CertificateError::BadSignature.into())
    }
}

impl From<CertificateRefusal> for Error {
    fn from(refusal: CertificateRefusal) -> Self {
        CertificateError::Other(OtherError(Arc::new(refusal))).into()
    }
}
