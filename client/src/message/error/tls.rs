//! rustls's errors in plain words: the cause, and then the cure.

use std::borrow::Cow;
use std::{fmt, io};

use rustls::pki_types::{ServerName, UnixTime};
use rustls::{AlertDescription, CertificateError, InvalidMessage, OtherError, PeerIncompatible};
use x509_cert::der::DateTime;

use super::{Error, ErrorKind};

/// A reason to refuse a certificate, for which rustls has no error or a less exact one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CertificateRefusal {
    Rejected,
    SignedByLeaf,
    SignedByNamesake,
    OnlyCommonName,
}

impl fmt::Display for CertificateRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rejected => {
                "the server's certificate, or its issuer, is in a `TRUSTED CERTIFICATE` block whose \
                 settings rule out servers; the server needs another, or the block must go"
            }
            Self::SignedByLeaf => {
                "the server's certificate was signed by a trusted certificate that is not an \
                 authority's; reissue the signer with CA:TRUE, or trust the server's own certificate"
            }
            Self::SignedByNamesake => {
                "the server's certificate names an issuer whose key does not verify it: the issuer \
                 was made anew, or has an RSA key under 2048 bits; trust the issuer's current \
                 certificate, or the server's own"
            }
            Self::OnlyCommonName => {
                "the server's certificate has the host only as its common name (CN), for which an \
                 authority cannot vouch; reissue it with a subjectAltName, or trust that very \
                 certificate"
            }
        })
    }
}

impl std::error::Error for CertificateRefusal {}

/// The rustls error stays as the source, for programs to match on.
pub(crate) fn tls_error(cause: &rustls::Error) -> Error {
    let mut cause = cause.clone();
    // The names are the peer's text, and the source's `Display` prints them too.
    if let rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext {
        presented,
        ..
    }) = &mut cause
    {
        *presented = presented.iter().filter_map(|name| host_in(name)).map(printable).collect();
    }
    explain(&cause).with_source(cause)
}

/// A failure of TLS, or of the socket under it, before the handshake is done.
pub(crate) fn handshake_error(cause: io::Error) -> Error {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match cause.kind() {
        UnexpectedEof | ConnectionReset | BrokenPipe => failure(
            "the server closed the connection during the TLS handshake; check that this port \
             speaks TLS 1.2 or 1.3 and not plain HTTP, and see the server's log",
        )
        .with_source(cause),
        _ => Error::from_io(ErrorKind::Tls, "the TLS handshake failed", cause),
    }
}

/// Makes a failure of TLS that of the proxy. The cures that name a setting are for an origin.
pub(crate) fn blame_proxy(error: Error) -> Error {
    if error.kind() != ErrorKind::Tls {
        return error;
    }
    let cure = error.setting().map_or("", |_| "; `Proxy::tls` takes the settings for a proxy");
    let message = format!("TLS with the proxy failed: {}{cure}", error.message());
    error.edit(|details| {
        details.kind = ErrorKind::Proxy;
        details.message = message.into();
        details.setting = Some("proxy");
    })
}

fn explain(cause: &rustls::Error) -> Error {
    use rustls::Error::*;
    failure(match cause {
        InvalidCertificate(why) => return certificate(why),
        AlertReceived(description) => return alert(*description),
        InvalidCertRevocationList(_) => {
            return unchecked(
                "has an issuer that did not sign the revocation list in its name, or may not sign \
                 one; give the list of that very issuer",
            );
        }
        General(text) => return failure(format!("TLS failed: {}", printable(text))),
        Other(other) => return failure(format!("TLS failed: {}", printable(&other.0.to_string()))),
        InvalidMessage(
            self::InvalidMessage::InvalidContentType | self::InvalidMessage::UnknownProtocolVersion,
        ) => {
            "the server's answer is not TLS, so this port may speak plain HTTP; use `http://`, or \
             the server's TLS port"
        }
        InvalidMessage(
            self::InvalidMessage::HandshakePayloadTooLarge
            | self::InvalidMessage::CertificatePayloadTooLarge,
        ) => "the server's TLS handshake has a message over 64 KiB; it must send a shorter chain",
        PeerIncompatible(
            self::PeerIncompatible::ServerDoesNotSupportTls12Or13
            | self::PeerIncompatible::ServerTlsVersionIsDisabledByOurConfig,
        ) => NO_COMMON_VERSION,
        PeerIncompatible(_) | NoApplicationProtocol => {
            "the server lacks a TLS feature or algorithm that this client needs; update the \
             server's TLS library or settings"
        }
        NoCertificatesPresented => "the server showed no certificate; it must be given one",
        DecryptError => CORRUPTED,
        InappropriateMessage { .. }
        | InappropriateHandshakeMessage { .. }
        | InvalidMessage(_)
        | PeerMisbehaved(_)
        | PeerSentOversizedRecord => {
            "the server sent a message that breaks the rules of TLS; check the server, and any \
             proxy or firewall on the way"
        }
        FailedToGetCurrentTime => {
            "TLS needs the time, and cannot read it; set this machine's clock"
        }
        FailedToGetRandomBytes => {
            "TLS needs random bytes, and the system gave none; allow this process `getrandom`"
        }
        _ => "TLS failed on this side; check the config that was given to `TlsConfig::from_rustls`",
    })
}

fn certificate(why: &CertificateError) -> Error {
    use CertificateError::*;
    let fault = match why {
        Other(other) => return other_certificate_error(other),
        UnknownIssuer => {
            return untrusted(
                "the server's certificate is not signed by a trusted authority; trust its \
                 authority or the certificate itself, or have the server send its whole chain",
            );
        }
        NotValidForNameContext { expected, presented } => return misnamed(expected, presented),
        ExpiredContext { time, not_after } => &format!(
            "expired at {}; renew it, or correct this machine's clock, which says {}",
            date(*not_after),
            date(*time)
        ),
        NotValidYetContext { time, not_before } => &format!(
            "is not valid until {}; wait, or correct this machine's clock, which says {}",
            date(*not_before),
            date(*time)
        ),
        Expired | NotValidYet => "is outside its dates; renew it, or correct this machine's clock",
        NotValidForName => "is for another host; use a name that it lists, or reissue it",
        BadEncoding => MALFORMED,
        BadSignature => {
            "does not verify the signature that came with it; the server must use the \
             certificate's own key, and an RSA key needs at least 2048 bits"
        }
        UnsupportedSignatureAlgorithmContext { .. }
        | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "uses a weak or unsupported algorithm, such as SHA-1; reissue it with SHA-256, and an \
             RSA, P-256 or P-384 key"
        }
        InvalidPurpose | InvalidPurposeContext { .. } => NOT_FOR_SERVERS,
        UnhandledCriticalExtension => CRITICAL_EXTENSION,
        Revoked => "has been revoked, or one in its chain has; the server needs a new one",
        UnknownRevocationStatus => {
            return unchecked(
                "is covered by no revocation list, or one in its chain is not; give each issuer's \
                 list, or set `allow_unknown_revocation_status`",
            );
        }
        ExpiredRevocationList | ExpiredRevocationListContext { .. } => {
            return unchecked(
                "is covered by a revocation list that has expired; give each issuer's latest, or \
                 correct this machine's clock",
            );
        }
        InvalidOcspResponse => {
            "came with an invalid OCSP response; the server must fetch a new one"
        }
        _ => "was refused by the verifier in your rustls config; check what that one accepts",
    };
    faulty_certificate(fault)
}

fn other_certificate_error(OtherError(other): &OtherError) -> Error {
    use webpki::Error::*;
    match other.downcast_ref::<CertificateRefusal>() {
        Some(CertificateRefusal::Rejected) => return failure(other.to_string()),
        Some(_) => return untrusted(other.to_string()),
        None => {}
    }
    let Some(why) = other.downcast_ref::<webpki::Error>() else {
        return faulty_certificate(&format!("was refused: {}", printable(&other.to_string())));
    };
    faulty_certificate(match why {
        CaUsedAsEndEntity => {
            return untrusted(
                "the server's certificate is self-signed or an authority's (CA:TRUE), and is not \
                 one of the trusted; trust that very certificate, as the server has it now",
            );
        }
        UnsupportedCertVersion => {
            return untrusted(
                "the server's certificate is X.509 version 1, for which an authority cannot \
                 vouch; reissue it with a subjectAltName, or trust that very certificate",
            );
        }
        EndEntityUsedAsCa => {
            "was signed by a certificate that is not an authority's; reissue the signer with CA:TRUE"
        }
        NameConstraintViolation => {
            "has a name that its authority may not sign; reissue it without, or from another"
        }
        PathLenConstraintViolated => {
            "has more intermediates than its authority allows; reissue it from a higher one"
        }
        MaximumNameConstraintComparisonsExceeded
        | MaximumPathBuildCallsExceeded
        | MaximumPathDepthExceeded
        | MaximumSignatureChecksExceeded => {
            "has a chain too long or tangled to check; the server must send only what is needed"
        }
        UnsupportedCriticalExtension => CRITICAL_EXTENSION,
        EmptyEkuExtension => NOT_FOR_SERVERS,
        _ => MALFORMED,
    })
}

fn misnamed(host: &ServerName<'_>, names: &[String]) -> Error {
    let host = host.to_str();
    let shown = names[..names.len().min(NAMES_SHOWN)].join("\", \"");
    let listed = match names.len().saturating_sub(NAMES_SHOWN) {
        _ if names.is_empty() => {
            let fault = format!("lists no host; reissue it with {host} in its subjectAltName");
            return faulty_certificate(&fault);
        }
        0 => format!("\"{shown}\""),
        more => format!("\"{shown}\" and {more} more"),
    };
    let kind = if host.parse::<std::net::IpAddr>().is_ok() { "IP" } else { "DNS" };
    faulty_certificate(&format!(
        "is for {listed}, not for the host {host}; use one of its names in the URL, or reissue it \
         with {kind}:{host} in its subjectAltName"
    ))
}

fn alert(description: AlertDescription) -> Error {
    use AlertDescription::*;
    let text = match description {
        CertificateRequired | NoCertificate => {
            "the server demands a client certificate, and got none; give one that it accepts"
        }
        BadCertificate | CertificateUnknown => {
            "the server refused the client certificate, or the lack of one; give one that it accepts"
        }
        UnknownCA => {
            "the server does not trust the client certificate's issuer; give the whole chain, or \
             a certificate from an authority that it trusts"
        }
        CertificateExpired => {
            "the server says that the client certificate has expired or is not valid yet; give a \
             current one"
        }
        CertificateRevoked => {
            "the server says that the client certificate is revoked; give a new one"
        }
        UnsupportedCertificate => {
            "the server does not take this kind of client certificate; give one that is meant for \
             clients (clientAuth)"
        }
        HandshakeFailure => {
            "the server refused the TLS handshake; it may demand a client certificate, not serve \
             this host name, or have only old ciphers, and its log will say which"
        }
        InsufficientSecurity => {
            "the server demands stronger ciphers than were offered; compare its TLS settings with \
             rustls's"
        }
        ProtocolVersion | InappropriateFallback => NO_COMMON_VERSION,
        UnrecognisedName => {
            "the server has no certificate for this host name; use a name that it serves in the URL"
        }
        NoApplicationProtocol => {
            "the server speaks none of the versions of HTTP that were offered (ALPN); check the \
             port, and which versions the server allows"
        }
        AccessDenied => "the server's access rules refuse this client; ask who runs it for access",
        DecryptError => {
            "the server could not verify a signature; check that it trusts the current issuer of \
             any client certificate"
        }
        BadRecordMac | DecryptionFailed => CORRUPTED,
        InternalError => {
            "the server failed in TLS, as some do when they have no certificate for the host \
             name; see its log"
        }
        CloseNotify | UserCanceled => "the server gave up the TLS handshake; see its log",
        _ => "the server did not accept a TLS message; see its log, and check any proxy on the way",
    };
    let error = failure(format!("{text} (TLS alert {})", u8::from(description)));
    match description {
        CertificateRequired
        | NoCertificate
        | BadCertificate
        | CertificateUnknown
        | UnknownCA
        | CertificateExpired
        | CertificateRevoked
        | UnsupportedCertificate => error.with_setting("identity_pem"),
        _ => error,
    }
}

fn failure(message: impl Into<Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::Tls, message)
}

fn untrusted(message: impl Into<Cow<'static, str>>) -> Error {
    failure(message).with_setting("add_roots_pem")
}

/// The revocation lists do not tell whether the certificate is good.
fn unchecked(fault: &str) -> Error {
    faulty_certificate(fault).with_setting("add_crls_pem")
}

fn faulty_certificate(fault: &str) -> Error {
    failure(format!("the server's certificate {fault}"))
}

/// webpki hands over a certificate's names in their `Debug` form. A common name comes bare.
fn host_in(name: &str) -> Option<&str> {
    let between = |start, end| name.strip_prefix(start)?.strip_suffix(end);
    let is_no_host = ["DirectoryName", "UniformResourceIdentifier(", "Unsupported("]
        .iter()
        .any(|start| name.starts_with(start));
    between("DnsName(\"", "\")").or(between("IpAddress(", ")")).or((!is_no_host).then_some(name))
}

/// Keeps foreign text short and on one line, and keeps it from steering a terminal.
fn printable(text: &str) -> String {
    let kept = String::from_iter(text.chars().take(CHARACTERS_SHOWN));
    kept.escape_debug().to_string().replace("\\'", "'")
}

fn date(time: UnixTime) -> String {
    let date = DateTime::from_unix_duration(std::time::Duration::from_secs(time.as_secs()));
    date.unwrap_or(DateTime::INFINITY).to_string()
}

const NO_COMMON_VERSION: &str = "the server and this client have no TLS version in common; the \
    server must offer TLS 1.2 or 1.3, and `min_version` or a rustls config of your own must allow it";
const CORRUPTED: &str = "TLS data was changed on its way; try again, and check the network and any \
    proxy or firewall on the way";
const MALFORMED: &str = "is malformed, or one in its chain is; reissue it";
const NOT_FOR_SERVERS: &str = "is not meant for a server; reissue it with serverAuth in its \
    extendedKeyUsage";
const CRITICAL_EXTENSION: &str = "has a critical extension that this client does not know; reissue \
    it without";

/// A shared certificate can list hundreds.
const NAMES_SHOWN: usize = 5;
/// The longest DNS name.
const CHARACTERS_SHOWN: usize = 253;
