//! Which requests may share a connection.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use moorline_reactor::Target;
use smallvec::SmallVec;

use super::proxy;
use crate::config::tls::TlsConfig;
use crate::config::{Config, InLane, Lane, Options, Protocol, ProxyServer, ProxyTls};
use crate::message::{Error, ErrorKind, Url, ascii, host_and_port};

/// The pool's key. Making one for a usual request allocates nothing and touches no counter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    host: SmallVec<[u8; 64]>,
    pub(crate) port: u16,
    pub(crate) security: Security,
    pub(crate) via: Via,
    /// It is `Negotiated` only if a handshake will offer both versions.
    pub(crate) protocol: Protocol,
    /// Its requests are plain HTTP/1.1 and go through a proxy, which must not read them.
    hides_from_proxy: bool,
    /// The client's setting, for the pool to plan the first dials by.
    pub(crate) max_streams: u32,
    pub(crate) lane: Option<Arc<Lane>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Security {
    Plain,
    /// With the TLS identity that the client or lane has at the time of each dial.
    Tls,
    /// With the request's own.
    OwnTls(TlsConfig),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Via {
    Direct,
    Proxy(Arc<ProxyServer>),
    Unix(Arc<Path>),
}

/// One step in opening a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Shake hands with the proxy.
    ProxyTls,
    /// Ask the proxy for a tunnel.
    Tunnel,
    /// Shake hands with the origin.
    Tls,
}

impl Route {
    pub(crate) fn new(url: &Url, options: &Options, client: &Config) -> Result<Self, Error> {
        let config = client.in_lane(options.lane.as_deref());
        let own = options.routing.as_deref();
        let security = match options.own_tls() {
            _ if !url.is_https() && config.https_only => {
                let message = "the URL is plain HTTP, and the client allows only HTTPS";
                return Err(Error::new(ErrorKind::InvalidUrl, message).with_setting("https_only"));
            }
            _ if !url.is_https() => Security::Plain,
            Some(own) if config.tls.holds(own) => Security::Tls,
            Some(own) => Security::OwnTls(own.clone()),
            None => config.tls.check_filled().map(|()| Security::Tls)?,
        };
        let socket = own.and_then(|own| own.unix_socket.as_ref()).or(config.unix_socket.as_ref());
        let via = match socket {
            Some(path) => Via::Unix(path.clone()),
            None => proxy::choose(proxy::settings(options, config), url)?
                .map_or(Via::Direct, Via::Proxy),
        };
        let offers_http2 = match &security {
            Security::Plain => false,
            Security::Tls => config.tls.offers_http2(),
            Security::OwnTls(own) => own.offers_http2(),
        };
        let protocol = match own.and_then(|own| own.protocol).unwrap_or(config.protocol) {
            Protocol::Negotiated if !offers_http2 => Protocol::Http1,
            protocol => protocol,
        };
        let hides_from_proxy = own.is_some_and(|own| own.needs_tunnel)
            && !url.is_https()
            && matches!(&via, Via::Proxy(proxy) if proxy.speaks_http());
        Ok(Self {
            host: SmallVec::from_slice(url.host_bytes()),
            port: url.port(),
            security,
            via,
            protocol,
            hides_from_proxy,
            max_streams: config.max_streams,
            lane: options.lane.clone(),
        })
    }

    /// The settings of the route's lane, or else those of its client.
    #[inline]
    pub(crate) fn config<'a>(&'a self, client: &'a Config) -> &'a Config {
        client.in_lane(self.lane.as_deref())
    }

    /// Whether `options` name a TLS config that was the client's when the route was worked out, and has
    /// been replaced since.
    pub(crate) fn has_outlived_tls_of(&self, options: &Options, client: &Config) -> bool {
        options.own_tls().is_some_and(|own| {
            self.security == Security::Tls && !self.config(client).tls.holds(own)
        })
    }

    pub(crate) fn differs_only_in_identity(&self, other: &Self) -> bool {
        self.is_https() == other.is_https()
            && *other == Self { security: other.security.clone(), ..self.clone() }
    }

    pub(crate) fn is_https(&self) -> bool {
        self.security != Security::Plain
    }

    /// The setting that has tied the route to one version, or that would.
    pub(crate) fn protocol_setting(&self, config: &Config) -> &'static str {
        match (self.protocol, config.protocol) {
            (Protocol::Http2, Protocol::Http2) => "http2_prior_knowledge",
            (Protocol::Http1, Protocol::Http1) => "http1_only",
            _ => "version",
        }
    }

    pub(crate) fn host(&self) -> &str {
        ascii(&self.host)
    }

    pub(crate) fn host_and_port(&self) -> String {
        host_and_port(self.host(), self.port)
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.is_https() { "https" } else { "http" }
    }

    /// The TLS identity of a route whose [`plan`](Self::plan) has a handshake.
    pub(crate) fn tls(&self, config: &Config) -> Result<TlsConfig, Error> {
        match &self.security {
            Security::OwnTls(own) => Ok(own.clone()),
            Security::Plain | Security::Tls => config.tls.current(),
        }
    }

    /// Whether a handshake of the route takes its settings from the client or lane.
    pub(crate) fn uses_tls_slot(&self) -> bool {
        self.security == Security::Tls || self.proxy_tls() == Some(&ProxyTls::Clients)
    }

    fn proxy_tls(&self) -> Option<&ProxyTls> {
        self.proxy()?.tls()
    }

    /// What must be done on a socket to the [`first_hop`](Self::first_hop), in order, before it can
    /// carry requests.
    pub(crate) fn plan(&self) -> &'static [Step] {
        match (self.proxy_tls(), self.tunnelling_proxy(), self.is_https()) {
            (None, None, false) => &[],
            (None, None, true) => &[Step::Tls],
            (None, Some(_), false) => &[Step::Tunnel],
            (None, Some(_), true) => &[Step::Tunnel, Step::Tls],
            (Some(_), None, _) => &[Step::ProxyTls],
            (Some(_), Some(_), false) => &[Step::ProxyTls, Step::Tunnel],
            (Some(_), Some(_), true) => &[Step::ProxyTls, Step::Tunnel, Step::Tls],
        }
    }

    pub(crate) fn proxy(&self) -> Option<&ProxyServer> {
        match &self.via {
            Via::Proxy(server) => Some(server),
            Via::Direct | Via::Unix(_) => None,
        }
    }

    /// The proxy that reads the requests, as opposed to one that only carries a tunnel.
    pub(crate) fn forwarding_proxy(&self) -> Option<&ProxyServer> {
        self.proxy().filter(|proxy| !self.needs_tunnel(proxy))
    }

    pub(crate) fn tunnelling_proxy(&self) -> Option<&ProxyServer> {
        self.proxy().filter(|proxy| self.needs_tunnel(proxy))
    }

    /// A proxy can read plain HTTP/1 at most.
    fn needs_tunnel(&self, proxy: &ProxyServer) -> bool {
        self.is_https()
            || self.protocol == Protocol::Http2
            || !proxy.speaks_http()
            || self.hides_from_proxy
    }

    pub(crate) fn origin(&self) -> Target {
        Target::Tcp { host: self.host().to_owned(), port: self.port }
    }

    /// What the socket connects to.
    pub(crate) fn first_hop(&self) -> Target {
        match &self.via {
            Via::Direct => self.origin(),
            Via::Proxy(server) => {
                Target::Tcp { host: server.url.host().to_owned(), port: server.url.port() }
            }
            Via::Unix(path) => Target::Unix(path.to_path_buf()),
        }
    }
}

/// Leaves out what can tell only a few routes apart, since each request hashes its own.
impl Hash for Route {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.host);
        state.write_u16(self.port);
        if matches!(self.security, Security::OwnTls(_))
            || self.via != Via::Direct
            || self.lane.is_some()
        {
            (&self.security, &self.via, &self.lane).hash(state);
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme(), self.host_and_port())?;
        match &self.via {
            Via::Direct => {}
            Via::Proxy(server) => write!(f, " via proxy {server:?}")?,
            // Quoted and escaped, so that a path cannot forge a log line.
            Via::Unix(path) => write!(f, " via socket {path:?}")?,
        }
        if let Security::OwnTls(_) = self.security {
            f.write_str(" with a request's own TLS config")?;
        }
        InLane(self.lane.as_deref()).fmt(f)
    }
}
