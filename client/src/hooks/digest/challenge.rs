//! Finds the Digest challenge in a 401 (RFC 7616 3.3).

use std::iter;

use http_auth::digest::{Algorithm, Qop};
use http_auth::{ChallengeParser, ChallengeRef, DigestClient, ParamValue};

/// The first that we can answer, as servers list theirs by preference, or `None` if there is none.
/// It fails with a reason if there are some and we can answer none.
pub(super) fn choose<'a>(
    values: impl Iterator<Item = &'a [u8]>,
) -> Result<Option<DigestClient>, &'static str> {
    let mut outcome = Ok(None);
    for text in values.flat_map(from_each_digest).take(MOST_CHALLENGES) {
        let text = String::from_utf8_lossy(text);
        match ChallengeParser::new(&text)
            .next()
            .and_then(Result::ok)
            .ok_or(MALFORMED)
            .and_then(accept)
        {
            Ok(client) => return Ok(Some(client)),
            Err(why) => outcome = Err(why),
        }
    }
    outcome
}

/// The rest of a field from each Digest challenge in it. `http_auth` would not get past another
/// scheme's token, as in `Negotiate abc==`.
fn from_each_digest(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    let starts = iter::once(0).chain(memchr::memchr_iter(b',', value).map(|comma| comma + 1));
    starts.map(|start| value[start..].trim_ascii_start()).filter(|rest| {
        rest.get(..SCHEME.len()).is_some_and(|start| start.eq_ignore_ascii_case(SCHEME))
    })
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
    // Such an answer names no algorithm, and has no nonce of ours (RFC 2069).
    if client.rfc2069_compat() && (client.session() || client.algorithm() != Algorithm::Md5) {
        return Err(NO_QOP);
    }
    // For `auth-int`, `http_auth` hashes the body where the RFC has the body's hash.
    if client.qop() & Qop::Auth { Ok(client) } else { Err(PROTECTION) }
}

const SCHEME: &[u8] = b"digest ";
/// More than there are algorithms. Each may be read to the end of its field.
const MOST_CHALLENGES: usize = 16;
const ALGORITHMS: [&str; 6] =
    ["MD5", "MD5-sess", "SHA-256", "SHA-256-sess", "SHA-512-256", "SHA-512-256-sess"];

const MALFORMED: &str = "it is malformed, or is not ASCII";
const ALGORITHM: &str = "its algorithm is none of MD5, SHA-256 and SHA-512-256";
const PARAMETERS: &str = "it needs one `realm`, one `nonce`, and `auth` in any `qop`";
const PROTECTION: &str = "it demands `qop=auth-int`";
const NO_QOP: &str = "it has no `qop`, which any algorithm but MD5 needs";
