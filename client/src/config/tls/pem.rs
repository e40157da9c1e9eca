//! PEM text, as editors, exports, `cat` and environment variables leave it.
//!
//! rustls's reader passes over a block whose label it does not know, or whose marker does not begin
//! a line. So the blocks are found here, and rustls decodes each one.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};

use super::certificate::Certificate;
use super::mistake::Mistake;

/// The certificates in `pem`, with a mistake in the place of each that cannot be read. It is never
/// empty.
pub(super) fn certificates(pem: &[u8]) -> Vec<Result<Certificate, Mistake>> {
    let blocks = blocks(pem);
    let mut found = Vec::new();
    for block in &blocks {
        match block.kind {
            Kind::Certificate => found.push(block.certificate()),
            Kind::Pkcs7 => found.push(Err(Mistake::Pkcs7)),
            Kind::Pkcs12 => found.push(Err(Mistake::Pkcs12)),
            Kind::Damaged => found.push(Err(Mistake::Damaged { block: block.number })),
            Kind::RevocationList => {
                log::warn!(
                    "PEM block {} is a revocation list, which only `add_crls_pem` takes",
                    block.number
                );
            }
            Kind::Unknown => {
                log::warn!("PEM block {} has an unknown label, and is not used", block.number);
            }
            // These often share a file with certificates.
            Kind::Key | Kind::EncryptedKey | Kind::SshKey => {}
            Kind::PublicKey | Kind::Request | Kind::Parameters => {}
        }
    }
    if found.is_empty() {
        found.push(Err(missing("certificate", &blocks, pem)));
    }
    found
}

/// The first private key in `pem`.
pub(super) fn key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, Mistake> {
    let blocks = blocks(pem);
    let first = |kind| blocks.iter().find(|block| block.kind == kind);
    if let Some(key) = first(Kind::Key) {
        return key.decode_as(&key.label);
    }
    if first(Kind::EncryptedKey).is_some() {
        return Err(Mistake::EncryptedKey);
    }
    if let Some(damaged) = first(Kind::Damaged) {
        return Err(Mistake::Damaged { block: damaged.number });
    }
    Err(missing("private key", &blocks, pem))
}

/// The revocation lists in `pem`, of which there is at least one.
pub(super) fn revocation_lists(
    pem: &[u8],
) -> Result<Vec<CertificateRevocationListDer<'static>>, Mistake> {
    let blocks = blocks(pem);
    let mut found = Vec::new();
    for block in &blocks {
        match block.kind {
            Kind::RevocationList => found.push(block.decode_as(&block.label)?),
            Kind::Damaged => return Err(Mistake::Damaged { block: block.number }),
            _ => {}
        }
    }
    if found.is_empty() {
        return Err(missing("revocation list", &blocks, pem));
    }
    Ok(found)
}

pub(super) fn is_pem(bytes: &[u8]) -> bool {
    !blocks(bytes).is_empty()
}

fn missing(wanted: &'static str, blocks: &[Block], pem: &[u8]) -> Mistake {
    let is_telling = |block: &&Block| block.kind != Kind::Parameters;
    match blocks.iter().find(is_telling).or(blocks.first()) {
        Some(block) => Mistake::Missing { wanted, found: block.kind.description() },
        None => Mistake::from_other_format(pem),
    }
}

fn blocks(pem: &[u8]) -> Vec<Block> {
    // A byte order mark selects UTF-16, which Windows PowerShell writes.
    let (text, ..) = encoding_rs::UTF_8.decode(pem);
    let mut blocks = Vec::new();
    for (index, piece) in text.split(BEGIN).enumerate() {
        let has_begun = index > 0;
        if has_begun {
            blocks.push(Block::parse(blocks.len() + 1, piece));
        }
        // Any further end marker has lost its beginning.
        if piece.matches(END).count() > usize::from(has_begun) {
            blocks.push(Block::damaged(blocks.len() + 1));
        }
    }
    blocks
}

struct Block {
    /// Its place in the text, from 1. Errors give this, since they must not quote a key.
    number: usize,
    kind: Kind,
    label: String,
    base64: String,
}

impl Block {
    /// `text` is what follows a begin marker, up to the next one.
    fn parse(number: usize, text: &str) -> Self {
        let Some((label, body)) = label_and_body(text) else { return Self::damaged(number) };
        // OpenSSL's older encryption keeps the label, and adds this header (RFC 1421).
        let kind = if body.contains("Proc-Type:") { Kind::EncryptedKey } else { Kind::of(label) };
        // Variables, JSON and `.env` files spell out their line ends, and JSON may escape a slash.
        let mut base64 = body.replace("\\n", " ").replace("\\r", " ");
        base64.retain(|character| !character.is_whitespace() && character != '\\');
        Self { number, kind, label: label.to_owned(), base64 }
    }

    fn damaged(number: usize) -> Self {
        Self { number, kind: Kind::Damaged, label: String::new(), base64: String::new() }
    }

    fn certificate(&self) -> Result<Certificate, Mistake> {
        let der: CertificateDer<'_> = self.decode_as("CERTIFICATE")?;
        let certificate = match self.label.as_str() {
            "TRUSTED CERTIFICATE" => Certificate::with_trust_settings(&der),
            _ => Certificate::new(&der),
        };
        // Windows puts a certificate's label on PKCS #7 and #12 as well.
        certificate.ok_or_else(|| match Mistake::from_other_format(&der) {
            container @ (Mistake::Pkcs7 | Mistake::Pkcs12) => container,
            _ => Mistake::Damaged { block: self.number },
        })
    }

    fn decode_as<T: PemObject>(&self, label: &str) -> Result<T, Mistake> {
        let strict = format!("{BEGIN} {label}{DASHES}\n{}\n{END} {label}{DASHES}\n", self.base64);
        // rustls's error is dropped, since it can quote a line of a key.
        T::from_pem_slice(strict.as_bytes()).map_err(|_| Mistake::Damaged { block: self.number })
    }
}

fn label_and_body(text: &str) -> Option<(&str, &str)> {
    let (label, rest) = text.split_once(DASHES)?;
    let (body, rest) = rest.split_once(END)?;
    let (end_label, _) = rest.split_once(DASHES)?;
    (label == end_label).then_some((label.trim(), body))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Certificate,
    Key,
    EncryptedKey,
    SshKey,
    PublicKey,
    Request,
    RevocationList,
    Parameters,
    Pkcs7,
    Pkcs12,
    Unknown,
    Damaged,
}

impl Kind {
    /// The labels are those of RFC 7468, and OpenSSL's own.
    fn of(label: &str) -> Self {
        match label {
            "CERTIFICATE" | "TRUSTED CERTIFICATE" => Self::Certificate,
            "X509 CERTIFICATE" | "X.509 CERTIFICATE" => Self::Certificate,
            "PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY" => Self::Key,
            "ENCRYPTED PRIVATE KEY" => Self::EncryptedKey,
            "OPENSSH PRIVATE KEY" => Self::SshKey,
            "PUBLIC KEY" | "RSA PUBLIC KEY" => Self::PublicKey,
            "CERTIFICATE REQUEST" | "NEW CERTIFICATE REQUEST" => Self::Request,
            "X509 CRL" => Self::RevocationList,
            "EC PARAMETERS" | "DH PARAMETERS" => Self::Parameters,
            "PKCS7" | "PKCS #7 SIGNED DATA" | "CMS" | "CERTIFICATE CHAIN" => Self::Pkcs7,
            "PKCS12" => Self::Pkcs12,
            _ => Self::Unknown,
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Certificate => "a certificate",
            Self::Key | Self::EncryptedKey => "a private key",
            Self::SshKey => "a key in OpenSSH's format",
            Self::PublicKey => "a public key",
            Self::Request => "a request for a certificate (CSR), which is yet to be signed",
            Self::RevocationList => "a revocation list",
            Self::Parameters => "a key's parameters",
            Self::Pkcs7 => "a PKCS #7 bundle of certificates",
            Self::Pkcs12 => "a PKCS #12 archive",
            Self::Unknown | Self::Damaged => "a block with an unknown label",
        }
    }
}

const BEGIN: &str = "-----BEGIN";
const END: &str = "-----END";
const DASHES: &str = "-----";
