//! The ways in which a SOCKS proxy can say no.

use std::error::Error as StdError;
use std::fmt;

use super::{Error, ErrorKind};

/// Why a SOCKS proxy opened no tunnel, as [`Error::socks_error`] tells it.
///
/// The numbers are the reply codes of RFC 1928, section 6, and from 91 those of SOCKS4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SocksError {
    /// The peer's answer is not in the version of SOCKS that the scheme names.
    NotSocks,
    /// The proxy takes no client without a login, and none was set.
    LoginRequired,
    /// The proxy refused the user or the password.
    LoginRefused,
    /// The proxy wants another way to log in than a password, such as GSSAPI.
    LoginNotSupported,
    /// 1: the proxy failed. Some say this of a name that they cannot resolve.
    GeneralFailure,
    /// 2: the proxy's rules forbid the connection.
    NotAllowed,
    /// 3: the proxy cannot reach the host's network.
    NetworkUnreachable,
    /// 4: the proxy cannot reach the host, or cannot resolve its name.
    HostUnreachable,
    /// 5: the host refused the proxy's connection.
    ConnectionRefused,
    /// 6: the proxy's connect timed out.
    TtlExpired,
    /// 7: the proxy makes no TCP connections.
    CommandNotSupported,
    /// 8: the proxy takes no names, or no addresses of this IP family.
    AddressTypeNotSupported,
    /// 91: a SOCKS4 proxy forbids the connection or cannot make it, and does not say which.
    Rejected,
    /// 92, 93: a SOCKS4 proxy could not confirm the user with an ident server on the client's host.
    IdentFailed,
    /// A reply code that the protocol does not assign, such as Tor has for onion services.
    Other(u8),
}

impl SocksError {
    /// Whether another try may fare better with the same settings.
    pub(crate) fn may_pass(self) -> bool {
        use SocksError::*;
        let is_unreachable = matches!(self, NetworkUnreachable | HostUnreachable | TtlExpired);
        is_unreachable || matches!(self, GeneralFailure | ConnectionRefused | Rejected)
    }

    /// Whether it is what a proxy without IPv6 says of each such address, whatever the host's state.
    pub(crate) fn may_be_of_ip_family(self) -> bool {
        matches!(self, Self::NetworkUnreachable | Self::AddressTypeNotSupported)
    }
}

impl fmt::Display for SocksError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self {
            Self::NotSocks => {
                return f.write_str(
                    "the proxy's answer is not SOCKS of that version; check its scheme and port",
                );
            }
            Self::Other(code) => &format!("refused the tunnel, with the unassigned code {code}"),
            Self::LoginRequired => "wants a login; give it a user and password",
            Self::LoginRefused => "refused the user or password",
            Self::LoginNotSupported => "wants another way to log in than a user and password",
            Self::GeneralFailure => "reports a general failure, as some do for an unknown name",
            Self::NotAllowed => "has a rule that forbids this connection",
            Self::NetworkUnreachable => "cannot reach the host's network",
            Self::HostUnreachable => "cannot reach the host, or cannot resolve its name",
            Self::ConnectionRefused => "says that the host refused the connection",
            Self::TtlExpired => "timed out on its way to the host (TTL expired)",
            Self::Rejected => "forbids this connection, or cannot reach the host",
            Self::IdentFailed => "could not confirm the user with an ident server",
            Self::CommandNotSupported => "does not support the CONNECT command",
            Self::AddressTypeNotSupported => {
                "does not support this kind of address; socks5h:// sends it a name, and socks5:// \
                 an IP address"
            }
        };
        write!(f, "the SOCKS proxy {what}")
    }
}

impl StdError for SocksError {}

impl From<SocksError> for Error {
    fn from(cause: SocksError) -> Self {
        use SocksError::*;
        let kind = match cause {
            NotSocks => ErrorKind::Protocol,
            LoginRequired | LoginRefused | LoginNotSupported | IdentFailed => ErrorKind::ProxyAuth,
            _ => ErrorKind::Proxy,
        };
        let error = Self::new(kind, cause.to_string()).with_source(cause);
        if cause.may_pass() { error } else { error.with_setting("proxy") }
    }
}

impl Error {
    /// Why a SOCKS proxy opened no tunnel, if it gave an answer.
    pub fn socks_error(&self) -> Option<SocksError> {
        self.source()?.downcast_ref().copied()
    }
}
