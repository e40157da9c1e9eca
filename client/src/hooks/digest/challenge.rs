//! Finds the Digest challenge in a 401 (RFC 7616 3.3).

use http_auth::digest::Qop;
use http_auth::{ChallengeParser, ChallengeRef, DigestClient, ParamValue};

/// The first that we can answer, as servers list theirs by preference, or `None` if there is none.
/// It fails with a reason if there are some and we can answer none.
pub(super) fn choose<'a>(
    values: impl Iterator<Item = &'a [u8]>,
) -> Result<Option<DigestClient>, &'static str> {
    let mut outcome = Ok(None);
    for value in values {
        let text = String::from_utf8_lossy(value);
        for challenge in ChallengeParser::new(&text) {
            let usable = match challenge {
                Ok(challenge) if is_digest(challenge.scheme) => accept(challenge),
                Err(_) if text.split([' ', ',']).any(is_digest) => Err(MALFORMED),
                _ => continue,
            };
            match usable {
                Ok(client) => return Ok(Some(client)),
                Err(why) => outcome = Err(why),
            }
        }
    }
    outcome
}

fn is_digest(scheme: &str) -> bool {
    scheme.eq_ignore_ascii_case("digest")
}

fn accept(mut challenge: ChallengeRef<'_>) -> Result<DigestClient, &'static str> {
    // Servers write the algorithm in any letter case, and `http_auth` knows only one.
    for (name, value) in &mut challenge.params {
        if name.eq_ignore_ascii_case("algorithm") {
            let known = ALGORITHMS.iter().find(|it| it.eq_ignore_ascii_case(value.as_escaped()));
            *value = known.and_then(|it| ParamValue::try_from_escaped(it).ok()).ok_or(ALGORITHM)?;
        }
    }
    let client = DigestClient::try_from(&challenge).map_err(|_| PARAMETERS)?;
    // For `auth-int`, `http_auth` hashes the body where the RFC has the body's hash.
    if client.qop() & Qop::Auth { Ok(client) } else { Err(PROTECTION) }
}

const ALGORITHMS: [&str; 6] =
    ["MD5", "MD5-sess", "SHA-256", "SHA-256-sess", "SHA-512-256", "SHA-512-256-sess"];

const MALFORMED: &str = "it is malformed, or is not ASCII";
const ALGORITHM: &str = "its algorithm is none of MD5, SHA-256 and SHA-512-256";
const PARAMETERS: &str = "it needs one `realm`, one `nonce`, and `auth` in any `qop`";
const PROTECTION: &str = "it demands `qop=auth-int`";
