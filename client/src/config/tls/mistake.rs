//! What can be wrong with a file of certificates or keys, and how to put it right.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// No variant holds any of the input, which may be a key.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Mistake {
    Empty,
    NotPem,
    Base64OfPem,
    Base64WithoutMarkers,
    DerCertificate,
    DerKey,
    Pkcs7,
    Pkcs12,
    JavaKeystore,
    Damaged { block: usize },
    Missing { wanted: &'static str, found: &'static str },
    EncryptedKey,
}

impl Mistake {
    /// Tells what was given in the place of PEM text. The guess chooses only the advice.
    pub(super) fn from_other_format(bytes: &[u8]) -> Self {
        if bytes.trim_ascii().is_empty() {
            return Self::Empty;
        }
        if let Some(binary) = Self::from_binary(bytes) {
            return binary;
        }
        let mut base64 = bytes.to_vec();
        base64.retain(|byte| !byte.is_ascii_whitespace());
        match STANDARD.decode(base64) {
            Ok(inner) if super::pem::is_pem(&inner) => Self::Base64OfPem,
            Ok(inner) if Self::from_binary(&inner).is_some() => Self::Base64WithoutMarkers,
            _ => Self::NotPem,
        }
    }

    fn from_binary(bytes: &[u8]) -> Option<Self> {
        const INTEGER: u8 = 0x02;
        const OBJECT_IDENTIFIER: u8 = 0x06;
        const SEQUENCE: u8 = 0x30;

        let first_field = match bytes {
            [0xfe, 0xed, 0xfe, 0xed, ..] => return Some(Self::JavaKeystore),
            // The low bits count the further bytes of the length.
            [SEQUENCE, length @ 0x80..=0xff, rest @ ..] => {
                rest.get(usize::from(length & 0x7f)..)?
            }
            [SEQUENCE, _, rest @ ..] => rest,
            _ => return None,
        };
        match first_field {
            [INTEGER, 1, 3, ..] => Some(Self::Pkcs12),
            [INTEGER, 1, 0 | 1, ..] => Some(Self::DerKey),
            [OBJECT_IDENTIFIER, ..] => Some(Self::Pkcs7),
            // An encrypted key begins with the name of its algorithm.
            [SEQUENCE, 0..0x80, OBJECT_IDENTIFIER, ..] => Some(Self::DerKey),
            [SEQUENCE, ..] => Some(Self::DerCertificate),
            _ => None,
        }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "it is empty; check the file or variable that it came from",
            Self::NotPem => {
                "it is not PEM text, which has a line like `-----BEGIN CERTIFICATE-----`; give \
                 the contents of a PEM file, not its path"
            }
            Self::Base64OfPem => {
                "it is PEM text that was encoded in base64 once more; decode it, as with `base64 -d`"
            }
            Self::Base64WithoutMarkers => {
                "it is base64 without the `-----BEGIN` and `-----END` lines of PEM text; put them back"
            }
            Self::DerCertificate => {
                "it is a certificate in binary form (DER), not PEM text; convert it with \
                 `openssl x509 -inform der -in FILE`"
            }
            Self::DerKey => {
                "it is a private key in binary form (DER), not PEM text; convert it with \
                 `openssl pkey -inform der -in FILE`"
            }
            Self::Pkcs7 => {
                "it holds a PKCS #7 bundle (.p7b); take the certificates out with \
                 `openssl pkcs7 -print_certs -in FILE`, adding `-inform der` if the file is binary"
            }
            Self::Pkcs12 => {
                "it is a PKCS #12 archive (.p12 or .pfx); convert it to PEM text with \
                 `openssl pkcs12 -nodes -in FILE`"
            }
            Self::JavaKeystore => {
                "it is a Java keystore; print its certificates as PEM text with `keytool -list -rfc`, \
                 or for a key convert it with `keytool -importkeystore` and `openssl pkcs12 -nodes`"
            }
            Self::EncryptedKey => {
                "it is encrypted with a passphrase; decrypt it with `openssl pkey -in FILE`"
            }
            Self::Damaged { block } => {
                return write!(
                    f,
                    "block {block} of the PEM text is damaged or cut short; copy it again, from its \
                     `-----BEGIN` line to its `-----END` line"
                );
            }
            Self::Missing { wanted, found } => {
                return write!(f, "it holds no {wanted}, but {found}; give the {wanted}'s PEM file");
            }
        })
    }
}
