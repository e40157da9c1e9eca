//! Certificate revocation lists (CRLs).

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateRevocationListDer;
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::{self, Decode, Reader, SliceReader};
use x509_cert::time::Time;

use super::mistake::Mistake;
use super::pem;
use crate::message::{Error, ErrorKind};

/// The lists that the user gave, and what holds for a certificate that none covers.
#[derive(Default)]
pub(super) struct Revocation {
    lists: Vec<List>,
    pub(super) allows_unknown_status: bool,
}

struct List {
    der: CertificateRevocationListDer<'static>,
    /// Since the Unix epoch.
    issued: Duration,
}

impl Revocation {
    pub(super) fn add_pem(&mut self, pem: &[u8]) -> Result<(), String> {
        let lists = pem::revocation_lists(pem).map_err(|mistake| match mistake {
            // A list begins as a certificate does.
            Mistake::DerCertificate => "it is DER, not PEM text; give it to `add_crl_der`".into(),
            _ => mistake.to_string(),
        })?;
        lists.into_iter().try_for_each(|list| self.add_der(list))
    }

    pub(super) fn add_der(
        &mut self,
        der: CertificateRevocationListDer<'static>,
    ) -> Result<(), String> {
        use webpki::Error::*;
        let mistake = match (webpki::OwnedCertRevocationList::from_der(&der), time_of_issue(&der)) {
            (Ok(_), Ok(issued)) => {
                self.lists.push(List { der, issued });
                return Ok(());
            }
            _ if pem::is_pem(&der) => "it is PEM text, not DER; give it to `add_crls_pem`",
            (
                Err(
                    UnsupportedDeltaCrl
                    | UnsupportedIndirectCrl
                    | UnsupportedRevocationReasonsPartitioning,
                ),
                _,
            ) => {
                "it is a delta, an indirect list or one for some reasons; give the issuer's full list"
            }
            _ => {
                "it is not a whole revocation list of version 2, with extensions and a next update; \
                 `openssl ca -gencrl` writes one if its config has a `crlnumber`"
            }
        };
        Err(mistake.to_owned())
    }

    /// What checks a chain from `authorities` against the lists, if there are any.
    pub(super) fn into_verifier(
        mut self,
        authorities: &RootCertStore,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Option<Arc<WebPkiServerVerifier>>, Error> {
        if self.lists.is_empty() {
            return Ok(None);
        }
        // webpki takes the first list that covers a certificate, so an old one would hide a newer.
        // Of two from the same second, the one that was added later counts.
        self.lists.reverse();
        self.lists.sort_by_key(|list| Reverse(list.issued));

        let roots = Arc::new(authorities.clone());
        let mut builder = WebPkiServerVerifier::builder_with_provider(roots, provider.clone())
            .with_crls(self.lists.into_iter().map(|list| list.der))
            .enforce_revocation_expiration();
        if self.allows_unknown_status {
            builder = builder.allow_unknown_revocation_status();
        }
        // The lists have been parsed, so only a lack of roots is left to fail.
        builder.build().map(Some).map_err(|cause| {
            let message = "revocation lists need an authority among the roots; add their issuer";
            let error = Error::new(ErrorKind::InvalidConfig, message);
            error.with_setting("add_roots_pem").with_source(cause)
        })
    }
}

/// `thisUpdate`, which webpki does not show (RFC 5280 5.1).
fn time_of_issue(list: &[u8]) -> der::Result<Duration> {
    let signed: AnyRef<'_> = SliceReader::new(AnyRef::from_der(list)?.value())?.decode()?;
    let mut fields = SliceReader::new(signed.value())?;
    for _field in ["version", "signature", "issuer"] {
        fields.tlv_bytes()?;
    }
    Ok(fields.decode::<Time>()?.to_unix_duration())
}
