//! The settings, as the engine reads them.

pub(crate) mod coding;
mod default_headers;
mod extras;
mod hedge;
mod lane;
mod proxy;
mod retry;
pub mod tls;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Version;

pub(crate) use self::default_headers::{Asked, DefaultHeaders, says};
use self::extras::Extras;
pub use self::hedge::Hedge;
pub(crate) use self::hedge::HedgeDelay;
pub(crate) use self::lane::{InLane, Lane, LaneKeeper};
pub use self::proxy::Proxy;
#[cfg(feature = "socks")]
pub(crate) use self::proxy::SocksVersion;
pub(crate) use self::proxy::{ProxyKind, ProxyServer, ProxyTls};
pub use self::retry::{Retry, Verdict};
use self::tls::{TlsConfig, TlsSlot};
use crate::message::{BaseUrl, Error, ErrorKind, ResponseHead};

/// What is fixed once a client or lane is built.
#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) connect_timeout: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) connection_ttl: Duration,
    pub(crate) validate_after: Duration,
    pub(crate) drain_timeout: Duration,
    pub(crate) drain_limit: u64,
    pub(crate) keep_alive: Option<KeepAliveStrategy>,
    pub(crate) tls: Arc<TlsSlot>,
    pub(crate) headers: Arc<DefaultHeaders>,
    pub(crate) base_url: Option<Arc<BaseUrl>>,
    /// Whether the client adds headers of its own, which nobody has set.
    pub(crate) standard_headers: bool,
    pub(crate) title_case: bool,
    pub(crate) https_only: bool,
    pub(crate) protocol: Protocol,
    pub(crate) max_streams: u32,
    /// After how much silence an HTTP/2 connection sends a PING.
    pub(crate) ping_interval: Option<Duration>,
    pub(crate) pings_while_idle: bool,
    pub(crate) proxy: Proxy,
    pub(crate) unix_socket: Option<Arc<Path>>,
    /// What each request starts with.
    pub(crate) options: Options,
}

impl Config {
    /// What a lane starts with.
    pub(crate) fn for_lane(&self) -> Self {
        Self { tls: TlsSlot::inheriting(&self.tls), ..self.clone() }
    }

    /// The settings that hold in `lane`, if these are the client's.
    #[inline]
    pub(crate) fn in_lane<'a>(&'a self, lane: Option<&'a Lane>) -> &'a Self {
        lane.map_or(self, |lane| &lane.config)
    }
}

/// Which version of HTTP a connection speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Protocol {
    /// HTTP/2 if the server chooses it in the TLS handshake, and otherwise HTTP/1.1.
    Negotiated,
    Http1,
    Http2,
}

impl TryFrom<Version> for Protocol {
    type Error = Error;

    fn try_from(version: Version) -> Result<Self, Error> {
        match version {
            Version::HTTP_11 => Ok(Self::Http1),
            Version::HTTP_2 => Ok(Self::Http2),
            _ => {
                let message =
                    format!("a request can be sent in HTTP/1.1 or HTTP/2, and not in {version:?}");
                Err(Error::new(ErrorKind::InvalidRequest, message).with_setting("version"))
            }
        }
    }
}

pub(crate) type KeepAliveStrategy =
    Arc<dyn Fn(&ResponseHead<'_>) -> Option<Duration> + Send + Sync>;

/// What each request can set for itself.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// `None` leaves it to the way in which the response is taken, and so does `max_body_size`.
    pub(crate) timeout: Option<Duration>,
    pub(crate) deadline: Option<Instant>,
    pub(crate) lease_timeout: Duration,
    pub(crate) read_timeout: Duration,
    pub(crate) stall_timeout: Duration,
    pub(crate) max_body_size: Option<u64>,
    pub(crate) max_redirects: u32,
    pub(crate) referer: bool,
    pub(crate) replay: Replay,
    pub(crate) decompress: bool,
    /// Boxed, as few requests have any.
    pub(crate) routing: Option<Box<Routing>>,
    pub(crate) extras: Option<Arc<Extras>>,
    pub(crate) lane: Option<Arc<Lane>>,
}

impl Options {
    pub(crate) fn in_lane(&self) -> InLane<'_> {
        InLane(self.lane.as_deref())
    }

    #[inline]
    pub(crate) fn own_tls(&self) -> Option<&TlsConfig> {
        self.routing.as_ref()?.tls.as_ref()
    }

    /// Whether the request or its lane expects the server to be silent for long, as in a long poll.
    /// A `read_timeout` that holds for the whole `client` says that of no request.
    #[inline]
    pub(crate) fn expects_long_silence(&self, client: &Config) -> bool {
        self.read_timeout > READ_TIMEOUT && self.read_timeout > client.options.read_timeout
    }

    pub(crate) fn routing_mut(&mut self) -> &mut Routing {
        self.routing.get_or_insert_default()
    }

    /// Applies a request's proxy setting, after its client's and its own earlier ones.
    pub(crate) fn update_proxy(&mut self, client: &Config, later: Proxy) {
        self.routing_mut().proxy.get_or_insert_with(|| client.proxy.clone()).update(later);
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            timeout: None,
            deadline: None,
            lease_timeout: Duration::from_secs(30),
            read_timeout: READ_TIMEOUT,
            stall_timeout: Duration::from_secs(60),
            max_body_size: None,
            max_redirects: 10,
            referer: false,
            replay: Replay::default(),
            decompress: true,
            routing: None,
            extras: None,
            lane: None,
        }
    }
}

/// A request's own say in which connections it may use.
#[derive(Clone, Debug, Default)]
pub(crate) struct Routing {
    pub(crate) tls: Option<TlsConfig>,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) unix_socket: Option<Arc<Path>>,
    pub(crate) protocol: Option<Protocol>,
    pub(crate) state_token: Option<StateToken>,
    /// A proxy must not read the request, even if that is plain HTTP/1.1.
    pub(crate) needs_tunnel: bool,
}

/// It often names a user, so `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct StateToken(pub(crate) Arc<str>);

impl std::fmt::Debug for StateToken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("StateToken")
    }
}

/// Which requests may be written a second time.
///
/// A server may close an idle connection just as a request is written to it. The request is then
/// replayed, once and on a new connection, if this setting allows it, its body can be sent again,
/// and nothing came but the close or a parting 408. A request of which nothing was written is always
/// served again, and so is one that an HTTP/2 server has declined to take.
///
/// Each retry, and each hop of a redirect, has its own replay. The setting also says which requests
/// a [`Retry`] may repeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replay {
    /// Only GET, HEAD, PUT, DELETE, OPTIONS, TRACE and QUERY are replayed.
    #[default]
    Idempotent,
    /// Any method is replayed, because the caller knows that the request is safe to repeat.
    Always,
    /// No request is replayed. A redirect that would repeat a request that is not idempotent is not
    /// followed, and is the response.
    Never,
}

/// The whole request's limit when the response is collected: a dripping server must let go.
pub(crate) const COLLECTED_TIMEOUT: Duration = Duration::from_secs(5 * 60);
pub(crate) const COLLECTED_BODY_SIZE: u64 = 256 * 1024 * 1024;
/// However many a server allows. This bounds what one lost packet delays, and what one close fails.
pub(crate) const MOST_STREAMS: u32 = 256;
const READ_TIMEOUT: Duration = Duration::from_secs(30);
