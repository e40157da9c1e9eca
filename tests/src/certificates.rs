//! Certificates made for one test.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use moorline::tls::TlsConfig;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyIdMethod, KeyPair, RevokedCertParams, SigningKey,
    date_time_ymd,
};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ALL_VERSIONS, RootCertStore, ServerConfig, SupportedProtocolVersion};
use x509_cert::der::asn1::{Any, BitString};
use x509_cert::der::{Decode, Encode};

/// A certificate authority that nobody trusts until told to.
#[derive(Debug)]
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// An authority with a key and a name of its own.
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    /// Like [`new`](Self::new), after a `change` to what its certificate says.
    pub fn with(change: impl FnOnce(&mut CertificateParams)) -> Self {
        let mut params = authority_params();
        change(&mut params);
        Self(CertifiedIssuer::self_signed(params, key()).expect("a root certificate"))
    }

    /// An authority that this one vouches for.
    pub fn intermediate(&self) -> Self {
        Self(CertifiedIssuer::signed_by(authority_params(), key(), &self.0).expect("a certificate"))
    }

    /// Its own certificate and key, as `openssl req -x509` gives them to a server.
    pub fn identity(&self) -> Identity {
        Identity { certificate_pem: self.pem(), key_pem: self.0.key().serialize_pem() }
    }

    /// `identity` as X.509 version 1, which has no extensions. This authority must be its issuer.
    pub fn version_1(&self, identity: &Identity) -> Identity {
        let mut parts = Vec::<Any>::from_der(&identity.certificate()).expect("a certificate");
        let fields: Vec<Any> = parts[0].decode_as().expect("its signed fields");
        // From the serial number to the public key.
        let signed = fields[1..7].to_vec().to_der().expect("DER");
        let signature = self.0.key().sign(&signed).expect("a signature");
        parts[0] = Any::from_der(&signed).expect("DER");
        parts[2] =
            Any::encode_from(&BitString::from_bytes(&signature).expect("bits")).expect("DER");
        let block = pem::Pem::new("CERTIFICATE", parts.to_der().expect("DER"));
        Identity { certificate_pem: pem::encode(&block), key_pem: identity.key_pem.clone() }
    }

    /// A revocation list in PEM that names `revoked`, and is current in these `years`.
    pub fn revoking(&self, revoked: &[&Identity], years: Range<i32>) -> String {
        let this_update = date_time_ymd(years.start, 1, 1);
        let entry = |identity: &&Identity| {
            let parsed = x509_cert::Certificate::from_der(&identity.certificate()).expect("DER");
            RevokedCertParams {
                serial_number: parsed.tbs_certificate().serial_number().as_bytes().to_vec().into(),
                revocation_time: this_update,
                reason_code: None,
                invalidity_date: None,
            }
        };
        let params = CertificateRevocationListParams {
            this_update,
            next_update: date_time_ymd(years.end, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: revoked.iter().map(entry).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        params.signed_by(&self.0).and_then(|list| list.pem()).expect("a revocation list")
    }

    /// Its certificate as PEM.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Client settings that trust this authority alone. Each call makes another TLS identity.
    pub fn trust(&self) -> TlsConfig {
        TlsConfig::builder()
            .system_roots(false)
            .add_roots_pem(self.pem())
            .build()
            .expect("a valid root")
    }

    /// A store that holds its certificate alone.
    pub fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).expect("a valid root");
        roots
    }

    /// A good server identity for `localhost`, `127.0.0.1` and `::1`.
    pub fn server(&self) -> Identity {
        self.server_named(LOCAL_NAMES)
    }

    /// A good server identity for these DNS names and IP addresses.
    pub fn server_named(&self, names: &[&str]) -> Identity {
        self.issue(params("test server", names), ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// Like [`server`](Self::server), but it expired in 2001.
    pub fn expired(&self) -> Identity {
        let mut params = params("expired test server", LOCAL_NAMES);
        params.not_after = date_time_ymd(2001, 1, 1);
        self.issue(params, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A server identity that has `name` as its common name, and no other.
    pub fn server_called(&self, name: &str) -> Identity {
        self.issue(params(name, &[]), ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// A server identity that is good for `elsewhere.test` only.
    pub fn misnamed(&self) -> Identity {
        self.server_named(&["elsewhere.test"])
    }

    /// A client identity with the common name `name`.
    pub fn client(&self, name: &str) -> Identity {
        self.issue(params(name, &[]), ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(&self, mut params: CertificateParams, purpose: ExtendedKeyUsagePurpose) -> Identity {
        params.extended_key_usages = vec![purpose];
        let key = key();
        let certificate = params.signed_by(&key, &self.0).expect("a leaf certificate");
        Identity { certificate_pem: certificate.pem(), key_pem: key.serialize_pem() }
    }
}

impl Default for Authority {
    fn default() -> Self {
        Self::new()
    }
}

/// A leaf certificate with its key.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The certificate, and any of its chain behind it.
    pub certificate_pem: String,
    /// The key, in PKCS #8.
    pub key_pem: String,
}

impl Identity {
    /// The certificate, as rustls takes it.
    pub fn certificate(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(self.certificate_pem.as_bytes()).expect("a PEM certificate")
    }

    /// The same, with the certificate of `authority` added to its chain.
    pub fn followed_by(mut self, authority: &Authority) -> Self {
        self.certificate_pem += &authority.pem();
        self
    }

    /// The key, as rustls takes it.
    pub fn key(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes()).expect("a PEM key")
    }

    /// Settings for a server that shows this identity, in TLS 1.2 and 1.3.
    pub fn tls(&self) -> Arc<ServerConfig> {
        self.server_config(ALL_VERSIONS, WebPkiClientVerifier::no_client_auth())
    }

    /// Like [`tls`](Self::tls), in one version only.
    pub fn tls_only(&self, version: &'static SupportedProtocolVersion) -> Arc<ServerConfig> {
        self.server_config(&[version], WebPkiClientVerifier::no_client_auth())
    }

    /// Like [`tls`](Self::tls), but clients must show a certificate from `authority`.
    pub fn tls_requiring_clients_of(&self, authority: &Authority) -> Arc<ServerConfig> {
        let verifier =
            WebPkiClientVerifier::builder_with_provider(authority.roots().into(), provider());
        self.server_config(ALL_VERSIONS, verifier.build().expect("a verifier"))
    }

    /// Like [`tls`](Self::tls), but clients may show a certificate from `authority`.
    pub fn tls_inviting_clients_of(&self, authority: &Authority) -> Arc<ServerConfig> {
        let verifier =
            WebPkiClientVerifier::builder_with_provider(authority.roots().into(), provider());
        self.server_config(
            ALL_VERSIONS,
            verifier.allow_unauthenticated().build().expect("a verifier"),
        )
    }

    fn server_config(
        &self,
        versions: &[&'static SupportedProtocolVersion],
        clients: Arc<dyn ClientCertVerifier>,
    ) -> Arc<ServerConfig> {
        let chain = CertificateDer::pem_slice_iter(self.certificate_pem.as_bytes());
        let chain = chain.collect::<Result<_, _>>().expect("PEM certificates");
        let key = aws_lc_rs::sign::any_supported_type(&self.key()).expect("a supported key");
        // Unchecked, so that a test can serve a certificate that rustls would refuse.
        let shown = SingleCertAndKey::from(CertifiedKey::new(chain, key));
        ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(versions)
            .expect("supported versions")
            .with_client_cert_verifier(clients)
            .with_cert_resolver(Arc::new(shown))
            .into()
    }
}

fn authority_params() -> CertificateParams {
    static SERIAL: AtomicUsize = AtomicUsize::new(1);
    let mut params =
        params(&format!("test authority {}", SERIAL.fetch_add(1, Ordering::Relaxed)), &[]);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

fn key() -> KeyPair {
    KeyPair::generate().expect("a key")
}

fn params(common_name: &str, names: &[&str]) -> CertificateParams {
    let names: Vec<_> = names.iter().map(|&name| name.to_owned()).collect();
    let mut params = CertificateParams::new(names).expect("valid names");
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

const LOCAL_NAMES: &[&str] = &["localhost", "127.0.0.1", "::1"];
