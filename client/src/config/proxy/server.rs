//! One proxy: where it is, what it speaks and how to log in, as its URL tells.

use std::fmt;

use http::header::PROXY_AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;

#[cfg(feature = "socks")]
use super::socks::{Socks, SocksVersion};
use crate::config::tls::TlsConfig;
use crate::message::headers::basic_credentials;
use crate::message::{Error, ErrorKind, Url, is_scheme};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ProxyServer {
    /// Only its host and port count.
    pub(crate) url: Url,
    pub(crate) kind: ProxyKind,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum ProxyKind {
    Http {
        /// What is meant for the proxy, its login included. No name occurs twice.
        headers: Vec<(HeaderName, HeaderValue)>,
        /// It is there for an `https` proxy.
        tls: Option<ProxyTls>,
    },
    #[cfg(feature = "socks")]
    Socks(Socks),
}

/// The settings of the handshake with a proxy.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum ProxyTls {
    /// Those that the client or lane has at the time of each dial, without its certificate.
    Clients,
    Own(TlsConfig),
}

impl ProxyServer {
    /// `http_port` is the port of an `http` proxy that names none. `subject` begins any error.
    pub(super) fn parse(text: &str, http_port: u16, subject: &str) -> Result<Self, Error> {
        let unusable = |why: &str| {
            Error::new(ErrorKind::Proxy, format!("{subject} cannot be used: {why}"))
                .with_setting("proxy")
        };
        let (scheme, rest) = split_scheme(text.trim()).map_err(unusable)?;
        let (kind, default_port) = kind_and_port(scheme, http_port).map_err(|it| unusable(&it))?;
        let (user_info, address) = split_user_info(rest).map_err(unusable)?;
        let url = Url::parse_with_port(&format!("http://{address}"), Some(default_port))
            .map_err(|error| unusable(error.message()))?;
        let mut server = Self { url, kind };
        if !user_info.is_empty() {
            let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
            let [user, password] =
                [user, password].map(|it| Vec::from_iter(percent_decode_str(it)));
            server.log_in(&user, &password).map_err(|error| unusable(error.message()))?;
        }
        Ok(server)
    }

    pub(super) fn log_in(&mut self, user: &[u8], password: &[u8]) -> Result<(), Error> {
        #[cfg(feature = "socks")]
        if let ProxyKind::Socks(socks) = &mut self.kind {
            return socks.log_in(user, password);
        }
        self.set_header(PROXY_AUTHORIZATION, basic_credentials(user, password)?)
    }

    pub(super) fn set_header(&mut self, name: HeaderName, value: HeaderValue) -> Result<(), Error> {
        match &mut self.kind {
            ProxyKind::Http { headers, .. } => {
                headers.retain(|(earlier, _)| *earlier != name);
                headers.push((name, value));
            }
            #[cfg(feature = "socks")]
            ProxyKind::Socks(_) => {
                let message = "a SOCKS proxy takes no header; log in to it with `basic_auth`";
                return Err(Error::new(ErrorKind::Proxy, message).with_setting("proxy"));
            }
        }
        Ok(())
    }

    pub(super) fn replace_tls(&mut self, config: &TlsConfig) {
        if let ProxyKind::Http { tls: Some(tls), .. } = &mut self.kind {
            *tls = ProxyTls::Own(config.clone());
        }
    }

    pub(crate) fn tls(&self) -> Option<&ProxyTls> {
        match &self.kind {
            ProxyKind::Http { tls, .. } => tls.as_ref(),
            #[cfg(feature = "socks")]
            ProxyKind::Socks(_) => None,
        }
    }

    pub(crate) fn headers(&self) -> &[(HeaderName, HeaderValue)] {
        match &self.kind {
            ProxyKind::Http { headers, .. } => headers,
            #[cfg(feature = "socks")]
            ProxyKind::Socks(_) => &[],
        }
    }

    pub(crate) fn has_header(&self, name: &HeaderName) -> bool {
        self.headers().iter().any(|(own, _)| own == name)
    }

    pub(crate) fn speaks_http(&self) -> bool {
        matches!(self.kind, ProxyKind::Http { .. })
    }

    /// Whether the proxy is to be given the origin's address, and not its name.
    pub(crate) fn needs_address(&self) -> bool {
        match &self.kind {
            ProxyKind::Http { .. } => false,
            #[cfg(feature = "socks")]
            ProxyKind::Socks(socks) => !socks.takes_names,
        }
    }

    /// Whether the protocol has room for an IPv6 address.
    pub(crate) fn takes_ipv6(&self) -> bool {
        match &self.kind {
            ProxyKind::Http { .. } => true,
            #[cfg(feature = "socks")]
            ProxyKind::Socks(socks) => socks.version == SocksVersion::Five,
        }
    }
}

impl fmt::Debug for ProxyServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = match &self.kind {
            ProxyKind::Http { tls: None, .. } => "",
            ProxyKind::Http { tls: Some(_), .. } => "https://",
            #[cfg(feature = "socks")]
            ProxyKind::Socks(socks) => &format!("{}://", socks.scheme()),
        };
        write!(f, "{scheme}{}", self.url.host_and_port())
    }
}

/// One of the known schemes, and what follows it.
fn split_scheme(text: &str) -> Result<(&'static str, &str), &'static str> {
    if let Some(rest) = text.strip_prefix("//") {
        return Ok(("http", rest));
    }
    let Some((before, rest)) = text.split_once(":/") else { return Ok(("http", text)) };
    // Other text may be a user's name or part of a password, and so is never shown.
    match KNOWN_SCHEMES.into_iter().find(|known| before.eq_ignore_ascii_case(known)) {
        Some(scheme) => Ok((scheme, rest.trim_start_matches('/'))),
        None if is_scheme(before) && rest.starts_with('/') => {
            Err("its scheme is none of http, https, socks5h, socks5, socks4a and socks4")
        }
        None => Ok(("http", text)),
    }
}

fn kind_and_port(scheme: &str, http_port: u16) -> Result<(ProxyKind, u16), String> {
    match scheme {
        "http" => Ok((ProxyKind::Http { headers: Vec::new(), tls: None }, http_port)),
        "https" => Ok((ProxyKind::Http { headers: Vec::new(), tls: Some(ProxyTls::Clients) }, 443)),
        #[cfg(feature = "socks")]
        _ => Ok((ProxyKind::Socks(Socks::of_scheme(scheme)), super::socks::PORT)),
        #[cfg(not(feature = "socks"))]
        _ => Err(format!("its scheme is `{scheme}`, which needs moorline's Cargo feature `socks`")),
    }
}

/// A proxy's URL has no use for a path, so all before the last `@` is the user and password.
fn split_user_info(text: &str) -> Result<(&str, &str), &'static str> {
    let (user_info, address) = text.rsplit_once('@').unwrap_or(("", text));
    let may_be_path = !user_info.contains(':') && user_info.contains(['/', '?', '#']);
    let authority = address.split(['/', '?', '#']).next().unwrap_or_default();
    // Lists of proxies are often written as `host:port:user:password`.
    let has_further_fields = authority.matches(':').count() > 1 && !address.starts_with('[');
    if may_be_path || has_further_fields {
        return Err("it is not clear which part is the host: write it as \
                    scheme://user:password@host:port, with an IPv6 address in brackets");
    }
    if user_info.bytes().any(|byte| byte.is_ascii_control()) {
        return Err("its user or password holds a control character");
    }
    Ok((user_info, address))
}

const KNOWN_SCHEMES: [&str; 7] =
    ["http", "https", "socks", "socks4", "socks4a", "socks5", "socks5h"];
