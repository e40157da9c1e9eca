//! Proxy settings, and how they are read from the environment.

use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;

use http::HeaderValue;
use http::header::PROXY_AUTHORIZATION;
use percent_encoding::{AsciiSet, percent_encode, utf8_percent_encode};

use super::no_proxy::NoProxy;
use crate::message::headers::{self, basic_credentials};
use crate::message::{Error, ErrorKind, Url, is_scheme};

/// Which requests go through which HTTP proxy.
///
/// `http` URLs are sent to the proxy in absolute form, and `https` URLs through a `CONNECT` tunnel.
/// A proxy's URL is `http://[user:password@]host[:port]`, where `http://` may be left out and
/// the port is 80 unless given. Any other scheme is an error, and never leads to a direct connection.
/// The user and password run to the last `@`, and need no escapes, apart from `%25` for a `%` that
/// two hexadecimal digits follow.
///
/// Settings add up: a later one replaces only the schemes that it has a proxy for, and each keeps
/// its own credentials and exceptions. A request's come after its client's.
///
/// ```
/// let proxy = moorline::Proxy::all("proxy.internal:3128")?.except(".internal, 10.0.0.0/8");
/// let builder = moorline::Client::builder().proxy(proxy);
/// # Ok::<(), moorline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Proxy {
    pub(crate) http: Option<Arc<Rule>>,
    pub(crate) https: Option<Arc<Rule>>,
    /// It is [`Proxy::none`], as opposed to an environment that names no proxy.
    clears_earlier: bool,
}

impl Proxy {
    /// Connects directly, whatever the environment or an earlier setting says.
    pub fn none() -> Self {
        Self { http: None, https: None, clears_earlier: true }
    }

    /// Sends both `http` and `https` requests through the proxy at `url`.
    pub fn all(url: &str) -> Result<Self, Error> {
        let rule = Some(Rule::new(Ok(ProxyServer::parse(url, None, "the proxy")?)));
        Ok(Self { http: rule.clone(), https: rule, clears_earlier: false })
    }

    /// Sends only `http` requests through the proxy at `url`.
    pub fn http(url: &str) -> Result<Self, Error> {
        Ok(Self { https: None, ..Self::all(url)? })
    }

    /// Sends only `https` requests through the proxy at `url`.
    pub fn https(url: &str) -> Result<Self, Error> {
        Ok(Self { http: None, ..Self::all(url)? })
    }

    /// Reads the proxies from `http_proxy`, `https_proxy`, `all_proxy` and `no_proxy`, as a client
    /// does by default. These proxies never apply to a loopback host.
    ///
    /// Lower case wins over upper case. `HTTP_PROXY` is ignored under CGI, that is if
    /// `REQUEST_METHOD` is set, since a request can set it there. A proxy without a port is on
    /// 1080, as in curl.
    pub fn from_env() -> Self {
        Self::from_variables(|name| std::env::var_os(name).map(|value| escape_non_utf8(&value)))
    }

    /// Logs in to the proxy with Basic authentication, in place of any credentials in its URL.
    pub fn basic_auth(self, user: &str, password: &str) -> Result<Self, Error> {
        self.authorization(basic_credentials(user.as_bytes(), password.as_bytes())?)
    }

    /// Logs in to the proxy with this `Proxy-Authorization` value, for a scheme other than Basic.
    pub fn authorization(mut self, value: impl TryInto<HeaderValue>) -> Result<Self, Error> {
        let (_, mut credentials) = headers::checked(PROXY_AUTHORIZATION, value)?;
        credentials.set_sensitive(true);
        for server in self.rules().flat_map(|rule| &mut rule.server) {
            Arc::make_mut(server).credentials = Some(credentials.clone());
        }
        Ok(self)
    }

    /// Adds hosts that are reached directly, in the form of `no_proxy`. Entries are set apart by
    /// commas, semicolons or white space, and letter case does not count.
    ///
    /// | Entry | Covers |
    /// |---|---|
    /// | `corp.example`, `.corp.example` | the name and its subdomains |
    /// | `*.corp.example`, `build-*`, `192.168.*` | what fits, with any text for each `*` |
    /// | `10.1.2.3`, `fd00::1`, `10.0.0.0/8` | a URL that has such an address for its host |
    /// | `corp.example:8080`, `[fd00::1]:8080` | any of the above, on that port only |
    /// | `*` | every host |
    pub fn except(mut self, list: &str) -> Self {
        self.rules().for_each(|rule| rule.exceptions.add(list));
        self
    }

    /// Applies a setting that was made after this one.
    pub(crate) fn update(&mut self, later: Self) {
        if later.clears_earlier {
            *self = later;
        } else {
            self.http = later.http.or(self.http.take());
            self.https = later.https.or(self.https.take());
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
            Some(Rule::new(ProxyServer::parse(&url, Some(CURL_DEFAULT_PORT), &subject)))
        };
        // A CGI server hands a request's `Proxy` header on as `HTTP_PROXY` (RFC 3875 4.1.18).
        let http = match read("REQUEST_METHOD") {
            Some(_) => rule(&["http_proxy"]),
            None => rule(&["http_proxy", "HTTP_PROXY"]),
        };
        let https = rule(&["https_proxy", "HTTPS_PROXY"]);
        let exceptions = first(&["no_proxy", "NO_PROXY"]).map(|(_, list)| list);
        Self { http, https, clears_earlier: false }
            .except(LOOPBACK)
            .except(&exceptions.unwrap_or_default())
    }

    fn rules(&mut self) -> impl Iterator<Item = &mut Rule> {
        [&mut self.http, &mut self.https].into_iter().flatten().map(Arc::make_mut)
    }
}

/// The proxy for one scheme.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    /// A variable that cannot be used fails only the requests that it is for.
    pub(crate) server: Result<Arc<ProxyServer>, Error>,
    pub(crate) exceptions: NoProxy,
}

impl Rule {
    fn new(server: Result<Arc<ProxyServer>, Error>) -> Arc<Self> {
        Arc::new(Self { server, exceptions: NoProxy::default() })
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ProxyServer {
    pub(crate) url: Url,
    /// The value of `Proxy-Authorization`.
    pub(crate) credentials: Option<HeaderValue>,
}

impl ProxyServer {
    fn parse(text: &str, default_port: Option<u16>, subject: &str) -> Result<Arc<Self>, Error> {
        let unusable = |why: &str| {
            Error::new(ErrorKind::Proxy, format!("{subject} cannot be used: {why}"))
                .with_setting("proxy")
        };
        let rest = without_scheme(text.trim()).map_err(|why| unusable(&why))?;
        // A proxy's URL has no use for a path, so all before the last `@` is the user and password.
        let (user_info, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let may_be_path = !user_info.contains(':') && user_info.contains(['/', '?', '#']);
        let authority = address.split(['/', '?', '#']).next().unwrap_or_default();
        // Lists of proxies are often written as `host:port:user:password`.
        let has_further_fields = authority.matches(':').count() > 1 && !address.starts_with('[');
        if may_be_path || has_further_fields {
            return Err(unusable(
                "it is not clear which part is the host: write it as http://user:password@host:port, \
                 with an IPv6 address in brackets",
            ));
        }
        let user_info = utf8_percent_encode(user_info, ENDS_USER_INFO);
        let mut url = Url::parse_with_port(&format!("http://{user_info}@{address}"), default_port)
            .map_err(|error| unusable(error.message()))?;
        Ok(Arc::new(Self { credentials: url.take_credentials(), url }))
    }
}

impl fmt::Debug for ProxyServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url.host_and_port())
    }
}

/// What follows the scheme, if there is one and it is `http`.
fn without_scheme(text: &str) -> Result<&str, String> {
    if let Some(rest) = text.strip_prefix("//") {
        return Ok(rest);
    }
    let Some((before, rest)) = text.split_once(":/") else { return Ok(text) };
    // Other text may be a user's name or part of a password, and so is never shown.
    match KNOWN_SCHEMES.into_iter().find(|known| before.eq_ignore_ascii_case(known)) {
        Some("http") => Ok(rest.trim_start_matches('/')),
        Some(other) => Err(format!("its scheme is `{other}`, and only http is supported")),
        None if is_scheme(before) && rest.starts_with('/') => {
            Err("its scheme is unknown: start it with http://".to_owned())
        }
        None => Ok(text),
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

const KNOWN_SCHEMES: [&str; 7] =
    ["http", "https", "socks", "socks4", "socks4a", "socks5", "socks5h"];
/// What one URL parser or another takes for the end of `user:password`.
const ENDS_USER_INFO: &AsciiSet = &AsciiSet::EMPTY.add(b'/').add(b'?').add(b'#').add(b'\\');
const CURL_DEFAULT_PORT: u16 = 1080;
const LOOPBACK: &str = "localhost, 127.0.0.0/8, ::1";
