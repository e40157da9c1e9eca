//! Proxy settings, and how they are read from the environment.

mod hosts;
mod server;
#[cfg(feature = "socks")]
mod socks;

use std::ffi::OsStr;
use std::sync::Arc;

use http::header::{self, PROXY_AUTHORIZATION};
use http::{HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, percent_encode};

use self::hosts::HostList;
pub(crate) use self::server::{ProxyKind, ProxyServer, ProxyTls};
#[cfg(feature = "socks")]
pub(crate) use self::socks::SocksVersion;
use super::tls::TlsConfig;
use crate::message::{Error, ErrorKind, headers};

/// Which requests go through which proxy.
///
/// A proxy's URL is `scheme://[user:password@]host[:port]`.
///
/// | Scheme | The proxy | Usual port |
/// |---|---|---|
/// | `http`, or none | is sent `http` requests in absolute form, and opens a `CONNECT` tunnel for `https` | 80 |
/// | `https` | does the same, over [TLS](Self::tls) | 443 |
/// | `socks5h`, `socks` | opens a SOCKS5 tunnel for both, and looks the host up | 1080 |
/// | `socks5` | does the same, but the client looks the host up | 1080 |
/// | `socks4a`, `socks4` | do as `socks5h` and `socks5` do, in SOCKS4 | 1080 |
///
/// SOCKS needs the Cargo feature `socks`. A scheme that cannot be used is an error, and never leads
/// to a direct connection.
///
/// The user and password run to the last `@`, and need no escapes, apart from `%25` for a `%` that
/// two hexadecimal digits follow.
///
/// Settings add up: a later one replaces only the schemes and [hosts](Self::only) that it is for, and
/// each keeps its own credentials and exceptions. A request's come after its client's.
///
/// ```
/// let proxy = moorline::Proxy::all("proxy.internal:3128")?.except(".internal, 10.0.0.0/8");
/// let builder = moorline::Client::builder().proxy(proxy);
/// # Ok::<(), moorline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Proxy {
    /// For each scheme, the last rule that is for a host decides.
    pub(crate) http: Vec<Arc<Rule>>,
    pub(crate) https: Vec<Arc<Rule>>,
    /// It is [`Proxy::none`], as opposed to an environment that names no proxy.
    clears_earlier: bool,
}

impl Proxy {
    /// Connects directly, whatever the environment or an earlier setting says.
    pub fn none() -> Self {
        Self { http: Vec::new(), https: Vec::new(), clears_earlier: true }
    }

    /// Sends both `http` and `https` requests through the proxy at `url`.
    pub fn all(url: &str) -> Result<Self, Error> {
        let rules = vec![Rule::new(Ok(ProxyServer::parse(url, HTTP_PORT, "the proxy")?))];
        Ok(Self { http: rules.clone(), https: rules, clears_earlier: false })
    }

    /// Sends only `http` requests through the proxy at `url`.
    pub fn http(url: &str) -> Result<Self, Error> {
        Ok(Self { https: Vec::new(), ..Self::all(url)? })
    }

    /// Sends only `https` requests through the proxy at `url`.
    pub fn https(url: &str) -> Result<Self, Error> {
        Ok(Self { http: Vec::new(), ..Self::all(url)? })
    }

    /// Reads the proxies from `http_proxy`, `https_proxy`, `all_proxy` and `no_proxy`, as a client
    /// does by default. These proxies never apply to a loopback host.
    ///
    /// Lower case wins over upper case. `HTTP_PROXY` is ignored under CGI, that is if
    /// `REQUEST_METHOD` is set, since a request can set it there. An `http` proxy without a port
    /// is on 1080, as in curl.
    pub fn from_env() -> Self {
        Self::from_variables(|name| std::env::var_os(name).map(|value| escape_non_utf8(&value)))
    }

    /// Logs in to the proxy, in place of any credentials in its URL: to an HTTP proxy by Basic
    /// authentication, and to a SOCKS5 proxy by RFC 1929, which allows 255 bytes for each. A SOCKS4
    /// proxy is sent the user alone.
    pub fn basic_auth(mut self, user: &str, password: &str) -> Result<Self, Error> {
        self.servers()
            .try_for_each(|server| server.log_in(user.as_bytes(), password.as_bytes()))?;
        Ok(self)
    }

    /// Logs in to the proxy with this `Proxy-Authorization` value, for a scheme other than Basic.
    /// This fails for a SOCKS proxy.
    pub fn authorization(self, value: impl TryInto<HeaderValue>) -> Result<Self, Error> {
        self.header(PROXY_AUTHORIZATION, value)
    }

    /// Sends the proxy a header with each `CONNECT` and each request that it forwards, in place of
    /// an earlier one of that name. No log line or `Debug` output shows the value.
    ///
    /// A proxy may pass it on to the origin of an `http` request. With [`https`](Self::https) it goes
    /// only in a `CONNECT`.
    ///
    /// A forwarded request's own header of that name wins, unless that is `Proxy-Authorization`. This
    /// fails for a SOCKS proxy, and for a header that addresses or frames a request, such as `Host`.
    pub fn header(
        mut self,
        name: impl TryInto<HeaderName>,
        value: impl TryInto<HeaderValue>,
    ) -> Result<Self, Error> {
        let (name, mut value) = headers::checked(name, value)?;
        if OF_THE_EXCHANGE.contains(&name) {
            let message = format!("a proxy cannot have a `{name}` header of its own");
            return Err(Error::new(ErrorKind::Proxy, message).with_setting("proxy"));
        }
        value.set_sensitive(true);
        self.servers().try_for_each(|server| server.set_header(name.clone(), value.clone()))?;
        Ok(self)
    }

    /// Sets the roots, and any client certificate, for the handshake with an `https` proxy. It has no
    /// effect on a proxy of another scheme.
    ///
    /// Without this call the proxy is checked by the TLS settings of the client or lane, and is shown
    /// no certificate. A request's own TLS settings are only ever for its origin.
    pub fn tls(mut self, config: TlsConfig) -> Self {
        self.servers().for_each(|server| server.replace_tls(&config));
        self
    }

    /// Adds hosts that are reached directly, in the form of `no_proxy`. Entries are set apart by
    /// commas, semicolons or white space, and letter case does not count.
    ///
    /// | Entry | Covers |
    /// |---|---|
    /// | `corp.example`, `.corp.example` | the name and its subdomains |
    /// | `*.corp.example`, `build-*`, `192.168.*` | what fits, with any text for each `*`, which must be in an ASCII label |
    /// | `10.1.2.3`, `fd00::1`, `10.0.0.0/8` | a URL that has such an address for its host |
    /// | `corp.example:8080`, `[fd00::1]:8080` | any of the above, on that port only |
    /// | `*` | every host |
    pub fn except(mut self, list: &str) -> Self {
        self.rules().for_each(|rule| rule.exceptions.add(list));
        self
    }

    /// Uses this proxy only for the hosts in `list`, and leaves all others to the earlier settings,
    /// or to a direct connection. A further call adds to the list.
    ///
    /// The entries are those of [`except`](Self::except), which still holds among these hosts. This
    /// fails if the list is empty or has an entry that no host can match, and for [`none`](Self::none).
    ///
    /// ```
    /// use moorline::{Client, Proxy};
    ///
    /// let builder = Client::builder()
    ///     .proxy(Proxy::all("egress.internal:3128")?)
    ///     .proxy(Proxy::all("partners.internal:3128")?.only(".bank.example, 10.9.0.0/16")?);
    /// # Ok::<(), moorline::Error>(())
    /// ```
    pub fn only(mut self, list: &str) -> Result<Self, Error> {
        let refuse = |message: String| Error::new(ErrorKind::Proxy, message).with_setting("proxy");
        if self.clears_earlier {
            let message = "`Proxy::none` is for every host; to reach some directly, use `except`";
            return Err(refuse(message.into()));
        }
        HostList::check(list)
            .map_err(|why| refuse(format!("a proxy's `only` list cannot be used: {why}")))?;
        self.rules().for_each(|rule| rule.only.get_or_insert_default().add(list));
        Ok(self)
    }

    /// Applies a setting that was made after this one.
    pub(crate) fn update(&mut self, later: Self) {
        if later.clears_earlier {
            *self = later;
            return;
        }
        for (rules, later) in [(&mut self.http, later.http), (&mut self.https, later.https)] {
            if later.iter().any(|rule| rule.only.is_none()) {
                rules.clear();
            }
            rules.extend(later);
        }
    }

    pub(crate) fn from_variables(read: impl Fn(&str) -> Option<String>) -> Self {
        let first = |names: &[&'static str]| {
            names.iter().find_map(|&name| {
                // Docker's `--env-file` leaves the quotes around a value.
                let value = read(name)?.trim().trim_matches(['"', '\'']).to_owned();
                (!value.is_empty()).then_some((name, value))
            })
        };
        let rule = |names: &[_]| {
            let (name, url) = first(names).or_else(|| first(&["all_proxy", "ALL_PROXY"]))?;
            let subject = format!("the proxy in {name}");
            Some(Rule::new(ProxyServer::parse(&url, CURL_DEFAULT_PORT, &subject)))
        };
        // A CGI server hands a request's `Proxy` header on as `HTTP_PROXY` (RFC 3875 4.1.18).
        let http = match read("REQUEST_METHOD") {
            Some(_) => rule(&["http_proxy"]),
            None => rule(&["http_proxy", "HTTP_PROXY"]),
        };
        let https = rule(&["https_proxy", "HTTPS_PROXY"]);
        let exceptions = first(&["no_proxy", "NO_PROXY"]).map(|(_, list)| list);
        Self { http: Vec::from_iter(http), https: Vec::from_iter(https), clears_earlier: false }
            .except(LOOPBACK)
            .except(&exceptions.unwrap_or_default())
    }

    fn servers(&mut self) -> impl Iterator<Item = &mut ProxyServer> {
        self.rules().flat_map(|rule| &mut rule.server).map(Arc::make_mut)
    }

    fn rules(&mut self) -> impl Iterator<Item = &mut Rule> {
        [&mut self.http, &mut self.https].into_iter().flatten().map(Arc::make_mut)
    }
}

/// A proxy, and the hosts that it is for.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    /// A variable that cannot be used fails only the requests that it is for.
    pub(crate) server: Result<Arc<ProxyServer>, Error>,
    /// `None` is every host.
    pub(crate) only: Option<HostList>,
    pub(crate) exceptions: HostList,
}

impl Rule {
    fn new(server: Result<ProxyServer, Error>) -> Arc<Self> {
        Arc::new(Self { server: server.map(Arc::new), only: None, exceptions: HostList::default() })
    }
}

/// A password in a legacy charset must reach the proxy byte for byte.
fn escape_non_utf8(value: &OsStr) -> String {
    let chunks = value.as_encoded_bytes().utf8_chunks();
    chunks
        .map(|chunk| {
            format!("{}{}", chunk.valid(), percent_encode(chunk.invalid(), &AsciiSet::EMPTY))
        })
        .collect()
}

/// These change what the client must do on the connection.
const OF_THE_EXCHANGE: [HeaderName; 6] = [
    header::HOST,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::CONNECTION,
    header::EXPECT,
    header::UPGRADE,
];
const HTTP_PORT: u16 = 80;
const CURL_DEFAULT_PORT: u16 = 1080;
const LOOPBACK: &str = "localhost, 127.0.0.0/8, ::1";
