//! A certificate that the user gave, and the fields that rustls does not show.

use std::net::IpAddr;

use rustls::pki_types::{CertificateDer, ServerName, TrustAnchor, UnixTime};
use x509_cert::Version;
use x509_cert::der::asn1::{AnyRef, ObjectIdentifier};
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::oid::db::rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_SERVER_AUTH};
use x509_cert::der::{self, Decode, Reader, SliceReader, TagMode, TagNumber};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, SubjectAltName};
use x509_cert::name::Name;

/// A certificate of any X.509 version.
pub(super) struct Certificate {
    pub(super) der: CertificateDer<'static>,
    /// Its subject and public key.
    pub(super) anchor: TrustAnchor<'static>,
    /// Whether the trust settings beside it rule out servers.
    pub(super) is_rejected: bool,
}

impl Certificate {
    pub(super) fn new(der: &[u8]) -> Option<Self> {
        let der = CertificateDer::from(der).into_owned();
        let anchor = webpki::anchor_from_trusted_cert(&der).ok()?.to_owned();
        Some(Self { der, anchor, is_rejected: false })
    }

    /// Reads OpenSSL's `TRUSTED CERTIFICATE`: a certificate, and then any trust settings.
    pub(super) fn with_trust_settings(bytes: &[u8]) -> Option<Self> {
        let (_, settings) = AnyRef::from_der_partial(bytes).ok()?;
        let certificate = Self::new(bytes.strip_suffix(settings)?)?;
        let is_rejected = !settings.is_empty() && rejects_servers(settings).ok()?;
        Some(Self { is_rejected, ..certificate })
    }
}

/// The settings are OpenSSL's `X509_CERT_AUX`. It begins with two optional lists of purposes: the
/// only ones that are trusted, and those that are rejected.
fn rejects_servers(settings: &[u8]) -> der::Result<bool> {
    type Purposes = Option<Vec<ObjectIdentifier>>;
    let covers_servers = |purposes: Vec<ObjectIdentifier>| {
        purposes.contains(&ID_KP_SERVER_AUTH) || purposes.contains(&ANY_EXTENDED_KEY_USAGE)
    };
    let mut reader = SliceReader::new(AnyRef::from_der(settings)?.value())?;
    let trusted: Purposes = reader.decode()?;
    let rejected: Purposes = reader.context_specific(TagNumber(0), TagMode::Implicit)?;
    Ok(rejected.is_some_and(covers_servers) || !trusted.is_none_or(covers_servers))
}

/// What a certificate says of itself. Nothing here is verified.
#[derive(Debug)]
pub(super) struct Fields {
    pub(super) is_version_1: bool,
    pub(super) subject: Name,
    pub(super) issuer: Name,
    pub(super) not_before: UnixTime,
    pub(super) not_after: UnixTime,
    /// `CA:TRUE` or `CA:FALSE`, if it says either.
    pub(super) is_authority: Option<bool>,
    pub(super) is_for_servers: bool,
    /// Whether `subjectAltName` lists a DNS name or an IP address.
    pub(super) lists_hosts: bool,
}

impl Fields {
    pub(super) fn read(der: &[u8]) -> der::Result<Self> {
        let certificate = x509_cert::Certificate::from_der(der)?;
        let signed = certificate.tbs_certificate();
        let constraints = signed.get_extension::<BasicConstraints>()?;
        let purposes = signed.get_extension::<ExtendedKeyUsage>()?;
        let names = signed.get_extension::<SubjectAltName>()?;
        let is_host =
            |name: &_| matches!(name, GeneralName::DnsName(_) | GeneralName::IpAddress(_));
        let validity = signed.validity();
        Ok(Self {
            is_version_1: signed.version() == Version::V1,
            subject: signed.subject().clone(),
            issuer: signed.issuer().clone(),
            not_before: UnixTime::since_unix_epoch(validity.not_before.to_unix_duration()),
            not_after: UnixTime::since_unix_epoch(validity.not_after.to_unix_duration()),
            is_authority: constraints.map(|(_, constraints)| constraints.ca),
            is_for_servers: purposes.is_none_or(|(_, list)| list.0.contains(&ID_KP_SERVER_AUTH)),
            lists_hosts: names.is_some_and(|(_, list)| list.0.iter().any(is_host)),
        })
    }

    /// Whether it may vouch for other certificates. Old and home-made roots do not say.
    pub(super) fn may_sign(&self) -> bool {
        self.is_authority.unwrap_or(self.subject == self.issuer)
    }

    /// The subject's last common name, which is the most specific.
    pub(super) fn common_name(&self) -> Option<String> {
        let name = self.subject.iter().filter(|part| part.oid == COMMON_NAME).last()?;
        Some(String::from_utf8_lossy(name.value.value()).into_owned())
    }

    /// Whether the common name is that of `host`. A wildcard is the whole first label, stands for
    /// one label, and has at least two behind it (RFC 6125, section 6.4).
    pub(super) fn has_common_name_of(&self, host: &ServerName<'_>) -> bool {
        let Some(name) = self.common_name() else { return false };
        let host = match host {
            ServerName::DnsName(host) => host.as_ref().trim_end_matches('.'),
            ServerName::IpAddress(address) => return name.parse() == Ok(IpAddr::from(*address)),
            _ => return false,
        };
        let name = name.strip_suffix('.').unwrap_or(&name);
        match (name.strip_prefix("*."), host.split_once('.')) {
            (Some(domain), Some((_, parent))) => {
                domain.contains('.') && domain.eq_ignore_ascii_case(parent)
            }
            _ => name.eq_ignore_ascii_case(host),
        }
    }
}
