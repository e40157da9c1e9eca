//! A client's certificate chain and its key. Whether the certificate is good is for the server to
//! judge.

use rustls::crypto::KeyProvider;
use rustls::sign::CertifiedKey;

use super::certificate::{Certificate, Fields};
use super::pem;

pub(super) fn from_pem(
    chain_pem: &[u8],
    key_pem: &[u8],
    keys: &dyn KeyProvider,
) -> Result<CertifiedKey, String> {
    let read_chain = |pem| pem::certificates(pem).into_iter().collect::<Result<Vec<_>, _>>();
    let (chain, key) = match (read_chain(chain_pem), pem::key(key_pem)) {
        (Ok(chain), Ok(key)) => (chain, key),
        (Err(_), Err(_)) if read_chain(key_pem).is_ok() => {
            return Err("the arguments are swapped; give the chain first, and then the key".into());
        }
        (Err(mistake), _) => return Err(format!("cannot use the chain: {mistake}")),
        (_, Err(mistake)) => return Err(format!("cannot use the key: {mistake}")),
    };
    let key = keys.load_private_key(key).map_err(|_| UNSUPPORTED_KEY)?;

    let public_key = key.public_key().ok_or(UNSUPPORTED_KEY)?;
    let mut links = Vec::from_iter(chain.into_iter().map(Link::new));
    let has_key = |link: &Link| webpki::spki_for_anchor(&link.certificate.anchor) == public_key;
    let position = links.iter().position(has_key).ok_or(FOREIGN_KEY)?;
    let leaf = links.remove(position);
    if position > 0 && leaf.is_authority() && links.iter().any(|link| leaf.has_issued(link)) {
        return Err(AUTHORITYS_KEY.into());
    }
    let chain = in_order(leaf, links).into_iter().map(|link| link.certificate.der);
    Ok(CertifiedKey::new(chain.collect(), key))
}

/// Puts each certificate's issuer behind it, as TLS 1.2 demands. Any others follow as they came.
fn in_order(leaf: Link, mut others: Vec<Link>) -> Vec<Link> {
    let mut chain = vec![leaf];
    while let Some(last) = chain.last()
        && let Some(issuer) = others.iter().position(|other| other.has_issued(last))
    {
        chain.push(others.remove(issuer));
    }
    chain.extend(others);
    chain
}

struct Link {
    certificate: Certificate,
    /// A certificate whose fields are too odd to read is still sent.
    fields: Option<Fields>,
}

impl Link {
    fn new(certificate: Certificate) -> Self {
        Self { fields: Fields::read(&certificate.der).ok(), certificate }
    }

    fn is_authority(&self) -> bool {
        self.fields.as_ref().is_some_and(|fields| fields.is_authority == Some(true))
    }

    fn has_issued(&self, other: &Self) -> bool {
        match (&self.fields, &other.fields) {
            (Some(ours), Some(theirs)) => ours.subject == theirs.issuer,
            _ => false,
        }
    }
}

const UNSUPPORTED_KEY: &str = "the key is damaged, or of a kind that is not supported; use RSA of \
    2048 to 8192 bits, ECDSA on P-256, P-384 or P-521, or Ed25519";
const FOREIGN_KEY: &str = "the key does not match any certificate in the chain; give the key with \
    which the certificate was requested";
const AUTHORITYS_KEY: &str = "the key does not match the client's certificate, but that of the \
    authority which signed it; give the client's own key";
