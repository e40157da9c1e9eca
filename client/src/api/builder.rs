//! The client's settings.

use std::collections::HashMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use moorline_pool::{BudgetSettings, Limits, ReuseOrder};
use moorline_reactor::{DialConfig, Resolver, SocketOptions, Spawner, SystemResolver, ThreadRole};

use super::client::Client;
use super::driver::Driver;
use crate::config::tls::TlsConfig;
use crate::config::{Config, Hedge, MOST_STREAMS, Options, Protocol, Proxy, Replay, Retry};
use crate::engine::{self, Engine, Setup};
use crate::message::{Error, ErrorKind, IntoUrl, ResponseHead, Url, headers};
use crate::sync::refuse_to_block;

/// The settings from which a [`Client`] is built.
///
/// Every setting has a default, and [`build`](Self::build) reports the first mistake. For every
/// timeout, `Duration::MAX` means never, and zero is refused.
///
/// ```
/// use std::time::Duration;
///
/// let client = moorline::Client::builder()
///     .max_per_route(20)
///     .timeout(Duration::from_secs(2))
///     .user_agent("billing/1.4")
///     .build()?;
/// # Ok::<(), moorline::Error>(())
/// ```
#[must_use = "no client exists until `build`"]
pub struct ClientBuilder {
    setup: Setup,
    /// Its `tls` and `proxy` are stand-ins, since the defaults are read only if they are needed.
    config: Config,
    tls: Option<TlsConfig>,
    proxy: Option<Proxy>,
    route_limits: Vec<(Url, usize)>,
    min_idle: Vec<(Url, usize)>,
    error: Option<Error>,
}

impl ClientBuilder {
    /// Builds the client and starts its threads, or reports the first mistake in the settings.
    ///
    /// Unless [`tls`](Self::tls) was set, this reads the system's root certificates. If there are
    /// none, only HTTPS requests fail.
    pub fn build(self) -> Result<Client, Error> {
        let (client, ()) = self.start(|config, setup| Ok((engine::start(config, setup)?, ())))?;
        Ok(client)
    }

    /// Builds a client whose one IO reactor is this thread, and the [`Driver`] with which to turn it.
    ///
    /// The client is the same as that of [`build`](Self::build), and any thread may use it. Only name
    /// lookups, connects and the reading of uploaded files keep threads of their own.
    /// [`io_threads`](Self::io_threads) must be 1 if it is set. In a callback this fails.
    pub fn build_driven(self) -> Result<(Client, Driver), Error> {
        refuse_to_block("build_driven")?;
        let too_many = self.setup.io_threads.filter(|&count| count > 1).map(|count| {
            let why = format!(
                "is {count}, but the caller's thread is a driven client's only IO reactor: \
                 leave it unset, or build a driven client on each thread"
            );
            invalid("io_threads", why)
        });
        self.refuse(too_many).start(|config, setup| {
            let (engine, reactor) = engine::start_driven(config, setup)?;
            Ok((engine, Driver::new(reactor)))
        })
    }

    fn start<T>(
        mut self,
        start_engine: impl FnOnce(Config, Setup) -> Result<(Arc<Engine>, T), Error>,
    ) -> Result<(Client, T), Error> {
        if let Some(error) = self.error {
            return Err(error);
        }
        self.config.tls = self.tls.map_or_else(|| TlsConfig::builder().build(), Ok);
        self.config.proxy = self.proxy.unwrap_or_else(Proxy::from_env);
        for (name, value) in &STANDARD_HEADERS {
            if !self.setup.headers.contains_key(name) {
                let value = HeaderValue::from_static(value);
                self.setup.headers.try_insert(name, value).map_err(headers::too_many_headers)?;
            }
        }
        let (engine, driver) = start_engine(self.config, self.setup)?;
        let client = Client::start(engine);
        for (url, limit) in self.route_limits {
            client.set_route_limit(url, Some(limit))?;
        }
        for (url, count) in self.min_idle {
            client.set_min_idle(url, count)?;
        }
        Ok((client, driver))
    }

    /// The number of IO reactors, the threads that serve connections and run callbacks. The default
    /// is 2, or 1 on one core, and the most is 1,024.
    pub fn io_threads(mut self, count: usize) -> Self {
        self.setup.io_threads = Some(count);
        let too_many = || invalid("io_threads", format!("must be at most {MOST_IO_THREADS}"));
        self.not_zero("io_threads", count).refuse((count > MOST_IO_THREADS).then(too_many))
    }

    /// How long a reactor with nothing to do spins before it sleeps. Spinning saves the wake-up,
    /// and costs a core for each busy reactor. The default is zero.
    pub fn busy_poll(mut self, time: Duration) -> Self {
        self.setup.busy_poll = time;
        self
    }

    /// Runs `hook` on each IO reactor as it starts, with its index. Use it to pin the thread.
    ///
    /// [`build_driven`](Self::build_driven) runs it on the calling thread, which is reactor 0.
    pub fn on_thread_start(mut self, hook: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.setup.on_thread_start = Some(Arc::new(hook));
        self
    }

    /// Runs `hook` first on every thread that the client starts, with the thread's role. Use it to set
    /// each one's cores or priority. It must not block.
    ///
    /// A thread inherits these from the one that starts it, with one exception on Linux. If the client
    /// is built on a thread that is pinned to one core, all but the IO reactors begin on the other cores
    /// of the process's oldest thread that has several, if one has.
    ///
    /// ```
    /// use moorline::ThreadRole;
    /// # fn pin_to(_: &[usize]) {}
    ///
    /// let builder = moorline::Client::builder().on_each_thread(|role| match role {
    ///     ThreadRole::Io(index) => pin_to(&[2 + index]),
    ///     _ => pin_to(&[0, 1]),
    /// });
    /// ```
    pub fn on_each_thread(mut self, hook: impl Fn(ThreadRole) + Send + Sync + 'static) -> Self {
        self.setup.watch_threads(hook);
        self
    }

    fn not_zero<T: Default + PartialEq>(self, setting: &'static str, value: T) -> Self {
        self.refuse((value == T::default()).then(|| Error::zero(setting)))
    }

    fn refuse(mut self, error: Option<Error>) -> Self {
        self.error = self.error.or(error);
        self
    }
}

/// The pool.
impl ClientBuilder {
    /// The most connections over all routes, dials included. The default is 200.
    pub fn max_total(mut self, limit: usize) -> Self {
        self.setup.limits.max_total = limit;
        self.not_zero("max_total", limit)
    }

    /// The most connections on one route, dials included. A route is a scheme, host and port, with
    /// its proxy and TLS identity. The default is 50.
    pub fn max_per_route(mut self, limit: usize) -> Self {
        self.setup.limits.max_per_route = limit;
        self.not_zero("max_per_route", limit)
    }

    /// The most requests that may wait for a connection. The default is 10,000.
    ///
    /// A further request is refused, unless another route has far more waiting: then that route's
    /// newest request fails in its place.
    pub fn max_pending(mut self, limit: usize) -> Self {
        self.setup.limits.max_pending = limit;
        self.not_zero("max_pending", limit)
    }

    /// Gives the route of `url` its own connection limit, in place of
    /// [`max_per_route`](Self::max_per_route).
    pub fn route_limit(mut self, url: impl IntoUrl, limit: usize) -> Self {
        let added = url.into_url().map(|url| self.route_limits.push((url, limit)));
        self.refuse(added.err()).not_zero("route_limit", limit)
    }

    /// Keeps `count` idle connections ready on the route of `url`, as far as the limits allow, and
    /// replaces each before it expires. While dials fail, they are retried with backoff.
    pub fn min_idle(mut self, url: impl IntoUrl, count: usize) -> Self {
        let added = url.into_url().map(|url| self.min_idle.push((url, count)));
        self.refuse(added.err())
    }

    /// Bounds each route's retries and hedges together, so that an outage cannot multiply the load.
    ///
    /// Each request that may be retried or hedged earns its route `ratio` extra attempts when it
    /// ends, unless its own first retry was refused. A route starts with `reserve` attempts, saves
    /// up no more, and has them all again after 10 s in which it wanted none. A request that is the
    /// only one to fail since then gets all its retries. The defaults are 0.15 and 8.
    pub fn retry_budget(mut self, ratio: f64, reserve: u32) -> Self {
        self.setup.budget = BudgetSettings { ratio, reserve };
        let why = format!(
            "needs a ratio of 0 or more and a reserve of 1 or more, not {ratio} and {reserve}"
        );
        let is_valid = ratio >= 0.0 && reserve > 0;
        self.refuse((!is_valid).then(|| invalid("retry_budget", why)))
    }

    /// Which idle connection is used first. The default is the newest.
    pub fn reuse_order(mut self, order: ReuseOrder) -> Self {
        self.setup.reuse_order = order;
        self
    }

    /// The longest that a connection stays idle. A server's shorter `Keep-Alive: timeout` wins,
    /// less a margin. The default is 20 s, as middleboxes often drop a flow silently at 30 s.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.config.idle_timeout = timeout;
        self.not_zero("idle_timeout", timeout)
    }

    /// Lets `strategy` choose a connection's idle life from each response that allows reuse. Zero
    /// closes the connection, and `None` leaves it to `idle_timeout`. It runs on a reactor.
    pub fn keep_alive(
        mut self,
        strategy: impl Fn(&ResponseHead<'_>) -> Option<Duration> + Send + Sync + 'static,
    ) -> Self {
        self.config.keep_alive = Some(Box::new(strategy));
        self
    }

    /// The age after which a connection is not leased again, so that a busy pool notices DNS
    /// changes. The default is 5 minutes.
    ///
    /// Each connection gets up to a fifth less, so that they do not all expire together, and one
    /// that is in use is replaced ahead of time.
    pub fn connection_ttl(mut self, ttl: Duration) -> Self {
        self.config.connection_ttl = ttl;
        self.not_zero("connection_ttl", ttl)
    }

    /// How long a connection may be idle before it is checked, with one read, ahead of its next
    /// request. Zero checks every time. The default is 2 s.
    pub fn validate_after_inactivity(mut self, time: Duration) -> Self {
        self.config.validate_after = time;
        self
    }

    /// How long to go on reading a response that nobody wants, to keep its connection. Zero always
    /// closes the connection, and so does a server that has been silent for four times as long. The
    /// default is 100 ms.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.config.drain_timeout = timeout;
        self
    }

    /// The most bytes to read of a response that nobody wants, to keep its connection. The default
    /// is 64 KiB.
    pub fn drain_limit(mut self, bytes: u64) -> Self {
        self.config.drain_limit = bytes;
        self
    }
}

/// Requests. Each can set these for itself, apart from `connect_timeout`.
impl ClientBuilder {
    /// Limits each whole request, from sending to the end of the body, over all redirects. By
    /// default a request whose response is collected has 5 minutes, and one whose response is
    /// streamed has no limit.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.config.options.timeout = Some(timeout);
        self.not_zero("timeout", timeout)
    }

    /// How long a request waits for a connection to become free. A request for which a connection
    /// is being opened waits for that dial's result instead. The default is 30 s.
    pub fn lease_timeout(mut self, timeout: Duration) -> Self {
        self.config.options.lease_timeout = timeout;
        self.not_zero("lease_timeout", timeout)
    }

    /// Limits name lookup, connect, tunnel and TLS handshake together. The default is 10 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.config.connect_timeout = timeout;
        self.not_zero("connect_timeout", timeout)
    }

    /// How long the server may neither send nor take a byte before the request fails. The default
    /// is 30 s.
    pub fn read_timeout(mut self, timeout: Duration) -> Self {
        self.config.options.read_timeout = timeout;
        self.not_zero("read_timeout", timeout)
    }

    /// How long the caller may leave a streamed response unread, or an upload unfed, while it holds
    /// a connection. The default is 60 s.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.config.options.stall_timeout = timeout;
        self.not_zero("stall_timeout", timeout)
    }

    /// The largest response body, counted after decompression. By default a collected one may have
    /// 256 MiB, and a streamed one has no limit.
    pub fn max_body_size(mut self, bytes: u64) -> Self {
        self.config.options.max_body_size = Some(bytes);
        self.not_zero("max_body_size", bytes)
    }

    /// How many redirects to follow. With zero, a redirect is the response. The default is 10.
    pub fn max_redirects(mut self, count: u32) -> Self {
        self.config.options.max_redirects = count;
        self
    }

    /// Which requests may be written a second time when a reused connection dies before any of the
    /// response has come. The default is the idempotent ones.
    pub fn replay(mut self, policy: Replay) -> Self {
        self.config.options.replay = policy;
        self
    }

    /// Tries a request again after a failure that may pass, as [`Retry`] describes. By default, and
    /// with `None`, no request is retried.
    pub fn retry(mut self, retry: impl Into<Option<Retry>>) -> Self {
        let set = self.config.options.set_retry(retry.into());
        self.refuse(set.err())
    }

    /// Sends a copy of a request whose answer is late, as [`Hedge`] describes. By default, and with
    /// `None`, no request is hedged.
    pub fn hedge(mut self, hedge: impl Into<Option<Hedge>>) -> Self {
        self.config.options.set_hedge(hedge.into());
        self
    }

    /// Whether to ask for, and undo, the compressions whose Cargo features are on. The default is
    /// true.
    pub fn decompress(mut self, enabled: bool) -> Self {
        self.config.options.decompress = enabled;
        self
    }

    /// Sends a header with each request that has none of its name.
    ///
    /// After a redirect to another origin, `Authorization`, `Cookie` and values marked sensitive
    /// are left out. A name that is given twice is treated as in
    /// [`RequestBuilder::header`](crate::RequestBuilder::header).
    ///
    /// `User-Agent`, `Accept: */*` and `Connection: keep-alive` are sent unless they are set.
    pub fn default_header(
        mut self,
        name: impl TryInto<HeaderName>,
        value: impl TryInto<HeaderValue>,
    ) -> Self {
        let added = headers::checked(name, value).and_then(|(name, value)| match name {
            CONTENT_LENGTH | TRANSFER_ENCODING => Err(invalid(
                "default_header",
                format!("cannot be `{name}`, which depends on the body"),
            )),
            _ => headers::add(&mut self.setup.headers, name, value),
        });
        self.refuse(added.err())
    }

    /// Sends each of `headers` with every request that has none of its name, by the rules of
    /// [`default_header`](Self::default_header).
    pub fn default_headers(self, headers: HeaderMap) -> Self {
        headers.iter().fold(self, |builder, (name, value)| builder.default_header(name, value))
    }

    /// Sets the `User-Agent` header. The default is `moorline/` and the version.
    pub fn user_agent(self, value: impl TryInto<HeaderValue>) -> Self {
        self.default_header(USER_AGENT, value)
    }
}

/// Reaching servers.
impl ClientBuilder {
    /// Sets which servers the client trusts, and which certificate it shows them. The default
    /// trusts the system's roots, and shows none.
    pub fn tls(mut self, config: TlsConfig) -> Self {
        self.tls = Some(config);
        self
    }

    /// Whether to refuse every `http` URL. The default is false.
    pub fn https_only(mut self, enabled: bool) -> Self {
        self.config.https_only = enabled;
        self
    }

    /// Speaks HTTP/1.1 to every server, and offers none HTTP/2.
    ///
    /// By default an `https` server chooses between the two in the TLS handshake, and `http` is
    /// HTTP/1.1. [`RequestBuilder::version`](crate::RequestBuilder::version) wins over this.
    pub fn http1_only(mut self) -> Self {
        self.config.protocol = Protocol::Http1;
        self
    }

    /// Speaks HTTP/2 to every server, also without TLS, as gRPC servers expect. A request to a server
    /// that speaks only HTTP/1 fails.
    ///
    /// Through a proxy, `http` URLs then go by a tunnel as `https` ones do.
    pub fn http2_prior_knowledge(mut self) -> Self {
        self.config.protocol = Protocol::Http2;
        self
    }

    /// The most requests that share one HTTP/2 connection, however many the server allows. Further
    /// ones get another connection.
    ///
    /// A lower number spreads the load over more of a balancer's backends, and one lost connection
    /// fails fewer requests. The default is 256, which a higher number counts as.
    pub fn http2_max_streams(mut self, count: usize) -> Self {
        self.config.max_streams = count.min(MOST_STREAMS as usize) as u32;
        self.not_zero("http2_max_streams", count)
    }

    /// Sets the proxy for each scheme that `proxy` has one for, and leaves what an earlier call set
    /// for another. [`Proxy::none`] clears both.
    ///
    /// A client on which this is never called has [`Proxy::from_env`]. To keep the variables beside
    /// a proxy of your own, pass that first.
    pub fn proxy(mut self, proxy: Proxy) -> Self {
        self.proxy.get_or_insert_with(Proxy::none).update(proxy);
        self
    }

    /// Connects to this Unix domain socket, whatever the URL or a redirect says, and uses no proxy.
    /// The URL still gives `Host`, and whether to use TLS.
    pub fn unix_socket(mut self, path: impl AsRef<Path>) -> Self {
        self.config.unix_socket = Some(path.as_ref().into());
        self
    }

    /// Looks names up with `resolver`, in place of the system's.
    pub fn resolver(mut self, resolver: impl Resolver) -> Self {
        self.setup.dial.resolver = Arc::new(resolver);
        self
    }

    /// Connects to `addresses` for `host`, and never looks that name up.
    pub fn resolve(self, host: &str, addresses: impl IntoIterator<Item: Into<IpAddr>>) -> Self {
        let addresses = addresses.into_iter().map(|ip| SocketAddr::new(ip.into(), 0));
        self.fix_addresses("resolve", host, addresses.collect())
    }

    /// As [`resolve`](Self::resolve), for addresses with ports of their own. Port 0 stands for the
    /// URL's. `Host` and TLS still use the URL's name and port.
    ///
    /// ```
    /// let replicas = [([10, 0, 0, 1], 8001), ([10, 0, 0, 1], 8002), ([10, 0, 0, 2], 8001)];
    /// let client = moorline::Client::builder().resolve_to_addrs("search", replicas).build()?;
    /// # Ok::<(), moorline::Error>(())
    /// ```
    pub fn resolve_to_addrs(
        self,
        host: &str,
        addresses: impl IntoIterator<Item: Into<SocketAddr>>,
    ) -> Self {
        self.fix_addresses(
            "resolve_to_addrs",
            host,
            addresses.into_iter().map(Into::into).collect(),
        )
    }

    fn fix_addresses(
        mut self,
        setting: &'static str,
        host: &str,
        addresses: Vec<SocketAddr>,
    ) -> Self {
        let host = host.trim().to_ascii_lowercase();
        let is_name = format!("http://{host}").parse().is_ok_and(|url: Url| url.host() == host);
        let error = (addresses.is_empty() || !is_name)
            .then(|| invalid(setting, "needs a host name without a port, and an address".into()));
        self.setup.dial.overrides.insert(host, addresses);
        self.refuse(error)
    }

    /// How long a name lookup's answer serves further dials. Zero asks each time. The default is 10
    /// s.
    ///
    /// Unless the time is zero, an older answer serves while the name's next lookup hangs.
    pub fn dns_cache_time(mut self, time: Duration) -> Self {
        self.setup.dial.cache_time = time;
        self
    }

    /// Whether sockets send small writes at once (`TCP_NODELAY`). The default is true.
    pub fn tcp_nodelay(mut self, enabled: bool) -> Self {
        self.setup.dial.socket.no_delay = enabled;
        self
    }

    /// Sends TCP keepalive probes after, and then every, `time` of silence, rounded up to seconds.
    /// The default is none.
    pub fn tcp_keepalive(mut self, time: Duration) -> Self {
        self.setup.dial.socket.keepalive = (time != Duration::MAX).then_some(time);
        self.not_zero("tcp_keepalive", time)
    }

    /// The size of each socket's send buffer (`SO_SNDBUF`). By default the kernel tunes it.
    pub fn send_buffer_size(mut self, bytes: usize) -> Self {
        self.setup.dial.socket.send_buffer = Some(bytes);
        self.not_zero("send_buffer_size", bytes)
    }

    /// The size of each socket's receive buffer (`SO_RCVBUF`). By default the kernel tunes it.
    pub fn recv_buffer_size(mut self, bytes: usize) -> Self {
        self.setup.dial.socket.receive_buffer = Some(bytes);
        self.not_zero("recv_buffer_size", bytes)
    }

    /// Connects from this address, and only to addresses of its IP family.
    pub fn local_address(mut self, address: impl Into<IpAddr>) -> Self {
        self.setup.dial.socket.local_address = Some(address.into());
        self
    }
}

impl Default for ClientBuilder {
    fn default() -> Self {
        let setup = Setup {
            io_threads: None,
            busy_poll: Duration::ZERO,
            on_thread_start: None,
            headers: HeaderMap::new(),
            limits: Limits { max_total: 200, max_per_route: 50, max_pending: 10_000 },
            reuse_order: ReuseOrder::default(),
            budget: BudgetSettings::default(),
            dial: DialConfig {
                resolver: Arc::new(SystemResolver),
                overrides: HashMap::new(),
                cache_time: Duration::from_secs(10),
                socket: SocketOptions::default(),
                spawner: Spawner::default(),
            },
        };
        let config = Config {
            connect_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(20),
            connection_ttl: Duration::from_secs(5 * 60),
            validate_after: Duration::from_secs(2),
            drain_timeout: Duration::from_millis(100),
            drain_limit: 64 * 1024,
            keep_alive: None,
            tls: Err(Error::new(ErrorKind::Tls, "TLS is not set up")),
            https_only: false,
            protocol: Protocol::Negotiated,
            max_streams: MOST_STREAMS,
            proxy: Proxy::none(),
            unix_socket: None,
            options: Options::default(),
        };
        let (route_limits, min_idle) = (Vec::new(), Vec::new());
        Self { setup, config, tls: None, proxy: None, route_limits, min_idle, error: None }
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("io_threads", &self.setup.io_threads)
            .field("limits", &self.setup.limits)
            .field("error", &self.error)
            .finish_non_exhaustive()
    }
}

fn invalid(setting: &'static str, why: String) -> Error {
    Error::new(ErrorKind::InvalidConfig, format!("`{setting}` {why}")).with_setting(setting)
}

static STANDARD_HEADERS: [(HeaderName, &str); 3] = [
    (USER_AGENT, concat!("moorline/", env!("CARGO_PKG_VERSION"))),
    (ACCEPT, "*/*"),
    // HTTP/1.1 implies it, but Apache httpd tells its `Keep-Alive` terms only if it is said.
    (CONNECTION, "keep-alive"),
];

/// Far above any use, and low enough that a mistaken value fails at once.
const MOST_IO_THREADS: usize = 1024;
