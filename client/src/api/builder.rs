//! The client's settings.

use std::collections::HashMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use moorline_pool::{BudgetSettings, Limits, ReuseOrder};
use moorline_reactor::{DialConfig, Resolver, SocketOptions, Spawner, SystemResolver, ThreadRole};

use super::client::Client;
use super::driver::Driver;
use super::hooks::hook_setters;
use super::lane::LaneBuilder;
use super::settings::{Settings, invalid, shared_setters};
use crate::config::tls::TlsSlot;
use crate::config::{Config, MOST_STREAMS, Options, Protocol, Proxy};
use crate::engine::{self, Engine, Life, Setup};
use crate::message::{Error, ResponseHead, parse_name};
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
    settings: Settings,
    lanes: Vec<(String, LaneBuilder)>,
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
        self,
        start_engine: impl FnOnce(Config, Setup) -> Result<(Arc<Engine>, T), Error>,
    ) -> Result<(Client, T), Error> {
        if let Some(error) = self.error {
            return Err(error);
        }
        check_keepalive(&self.setup.dial.socket)?;
        let (config, routes) = self.settings.finish_for_client()?;
        let (engine, driver) = start_engine(config, self.setup)?;
        let client = Client::start(engine);
        routes.apply(&client)?;
        for (name, lane) in self.lanes {
            lane.build(&client, &name, Life::AsLongAsTheClient)?;
        }
        Ok((client, driver))
    }

    /// The number of IO reactors, the threads that serve connections and run callbacks. The default
    /// is 2, or 1 on one core, and the most is 1,024.
    pub fn io_threads(mut self, count: usize) -> Self {
        self.setup.io_threads = Some(count);
        self.not_zero("io_threads", count).at_most("io_threads", count, MOST_IO_THREADS)
    }

    /// How long a reactor with nothing to do spins before it sleeps. Spinning saves the wake-up,
    /// and costs a core for each busy reactor. The default is zero.
    pub fn busy_poll(mut self, time: Duration) -> Self {
        self.setup.busy_poll = time;
        self
    }

    /// Runs `hook` on each IO reactor as it starts, with its index. Use it to pin the thread.
    /// [`on_each_thread`](Self::on_each_thread) covers the other threads too.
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

    /// Has `mock` answer every request in the server's place, on all lanes.
    ///
    /// The client opens no socket, looks up no name, and reads no proxy variable or system root. Above
    /// its connections it is the real one, with its pool, timeouts, redirects, retries and threads.
    #[cfg(feature = "testing")]
    pub fn mock(mut self, mock: &super::testing::Mock) -> Self {
        self.setup.mock = Some(mock.clone());
        self.settings.proxy.get_or_insert_with(Proxy::none);
        self.settings.shakes_hands = false;
        self
    }

    fn at_most<T: Ord + fmt::Display>(self, setting: &'static str, value: T, most: T) -> Self {
        self.refuse((value > most).then(|| invalid(setting, format!("must be at most {most}"))))
    }

    fn only_on_linux(self, setting: &'static str) -> Self {
        let is_missing = !cfg!(target_os = "linux");
        self.refuse(is_missing.then(|| invalid(setting, "works only on Linux".into())))
    }

    fn try_edit(mut self, edit: impl FnOnce(&mut Settings) -> Result<(), Error>) -> Self {
        let edited = edit(&mut self.settings);
        self.error = self.error.or(edited.err());
        self
    }
}

shared_setters!(ClientBuilder);
hook_setters!(ClientBuilder);

/// The pool.
impl ClientBuilder {
    /// The most requests in flight, idle connections and dials over all routes. Under HTTP/1.1 that
    /// is the most connections, and under HTTP/2 each request on a shared one counts. The default
    /// is 200.
    pub fn max_total(mut self, limit: usize) -> Self {
        self.setup.limits.max_total = limit;
        self.not_zero("max_total", limit)
    }

    /// The limit for one route, counted as for [`max_total`](Self::max_total). A route is a scheme,
    /// host and port, with its proxy, TLS identity and lane. The default is 50.
    pub fn max_per_route(mut self, limit: usize) -> Self {
        self.setup.limits.max_per_route = limit;
        self.not_zero("max_per_route", limit)
    }

    /// The most requests that may wait for a connection. Each lane may have as many again. The
    /// default is 10,000.
    ///
    /// A further request is refused, unless another route of its lane has at least two more waiting:
    /// then that route's newest request fails in its place.
    pub fn max_pending(mut self, limit: usize) -> Self {
        self.setup.limits.max_pending = limit;
        self.not_zero("max_pending", limit)
    }

    /// Gives the client a [lane](Client::lane) with settings of its own, for as long as it runs. What
    /// `settings` leaves unset is the client's, whether that is set before this call or after it.
    /// A second call with the same name adds to the first.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let client = moorline::Client::builder()
    ///     .base_url("https://venue.example.com/v2/")
    ///     .lane("cancel", |lane| lane.timeout(Duration::from_millis(50)).max_per_route(4))
    ///     .build()?;
    /// let cancels = client.lane("cancel");
    /// # Ok::<(), moorline::Error>(())
    /// ```
    pub fn lane(
        mut self,
        name: impl Into<String>,
        settings: impl FnOnce(LaneBuilder) -> LaneBuilder,
    ) -> Self {
        let name = name.into();
        let earlier = self.lanes.iter().position(|(other, _)| *other == name);
        let lane = earlier.map_or_else(LaneBuilder::new, |index| self.lanes.remove(index).1);
        self.lanes.push((name, settings(lane)));
        self
    }

    /// Bounds each route's retries and hedges together, so that an outage cannot multiply the load.
    ///
    /// Each request that may be retried or hedged earns its route `ratio` extra attempts when it
    /// ends, unless its own first retry was refused. A route starts with `reserve` attempts, saves
    /// up no more, and has them all again after 10 s in which it wanted none. A request that is the
    /// only one to fail since then gets all its retries. The defaults are 0.15 and 8.
    ///
    /// A retry after a failed lookup or connect is free, since nothing has reached the server.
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

    /// Lets `strategy` choose a connection's idle life from each response that allows reuse. Zero
    /// closes the connection, and `None` leaves it to `idle_timeout`. It runs on a reactor.
    pub fn keep_alive(
        mut self,
        strategy: impl Fn(&ResponseHead<'_>) -> Option<Duration> + Send + Sync + 'static,
    ) -> Self {
        self.settings.config.keep_alive = Some(Arc::new(strategy));
        self
    }

    /// How long a connection may be idle before it is checked, with one read, ahead of its next
    /// request. Zero checks every time. The default is 2 s.
    pub fn validate_after_inactivity(mut self, time: Duration) -> Self {
        self.settings.config.validate_after = time;
        self
    }

    /// How long to go on reading a response that nobody wants, to keep its connection. Zero always
    /// closes the connection, and so does a server that has been silent for four times as long. The
    /// default is 100 ms.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.settings.config.drain_timeout = timeout;
        self
    }

    /// The most bytes to read of a response that nobody wants, to keep its connection. The default
    /// is 64 KiB. The loser of a [`Hedge`](crate::Hedge) may have 128 times as many.
    pub fn drain_limit(mut self, bytes: u64) -> Self {
        self.settings.config.drain_limit = bytes;
        self
    }
}

/// Names and sockets.
impl ClientBuilder {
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
        let why = match parse_name(host.trim()) {
            Ok(name) if !addresses.is_empty() => {
                self.setup.dial.overrides.insert(name.to_ascii_lowercase(), addresses);
                return self;
            }
            Err(error) if !host.is_ascii() => format!("cannot take its host: {}", error.message()),
            _ => "needs a host name without a port, and an address".into(),
        };
        self.refuse(Some(invalid(setting, why)))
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

    /// The time between the probes of [`tcp_keepalive`](Self::tcp_keepalive), which must be set too.
    /// It is rounded up to seconds. The default is that setting's time.
    pub fn tcp_keepalive_interval(mut self, interval: Duration) -> Self {
        self.setup.dial.socket.keepalive_interval = Some(interval);
        self.not_zero("tcp_keepalive_interval", interval)
    }

    /// How many probes of [`tcp_keepalive`](Self::tcp_keepalive), which must be set too, may go
    /// unanswered before the connection fails. The default is the system's, and the most is 127.
    pub fn tcp_keepalive_retries(mut self, count: u32) -> Self {
        self.setup.dial.socket.keepalive_retries = Some(count);
        self.not_zero("tcp_keepalive_retries", count).at_most(
            "tcp_keepalive_retries",
            count,
            MOST_KEEPALIVE_RETRIES,
        )
    }

    /// How long what was sent may go unacknowledged, or wait for the server's window, before the
    /// connection fails (`TCP_USER_TIMEOUT`). By default the kernel decides.
    ///
    /// It also takes the place of [`tcp_keepalive_retries`](Self::tcp_keepalive_retries). Only Linux
    /// has it, and elsewhere [`build`](Self::build) fails.
    pub fn tcp_user_timeout(mut self, timeout: Duration) -> Self {
        self.setup.dial.socket.user_timeout = (timeout != Duration::MAX).then_some(timeout);
        self.not_zero("tcp_user_timeout", timeout).only_on_linux("tcp_user_timeout")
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

    /// Connects through this network interface or VRF, such as `eth1` (`SO_BINDTODEVICE`). Dials fail
    /// while there is none of the name. Name lookups are not bound to it.
    ///
    /// Only Linux has this, and elsewhere [`build`](Self::build) fails.
    pub fn interface(mut self, name: impl AsRef<str>) -> Self {
        let name = name.as_ref().trim();
        // The kernel would cut the name short, and takes an empty one for any interface.
        let is_valid = (1..libc::IFNAMSIZ).contains(&name.len()) && !name.contains('\0');
        let why = || format!("must be a name of 1 to {} bytes, such as `eth1`", libc::IFNAMSIZ - 1);
        self.setup.dial.socket.interface = Some(name.to_owned());
        self.refuse((!is_valid).then(|| invalid("interface", why()))).only_on_linux("interface")
    }
}

impl Default for ClientBuilder {
    fn default() -> Self {
        let setup = Setup {
            io_threads: None,
            busy_poll: Duration::ZERO,
            on_thread_start: None,
            limits: Limits { max_total: 200, max_per_route: 50, max_pending: 10_000 },
            reuse_order: ReuseOrder::default(),
            budget: BudgetSettings::default(),
            #[cfg(feature = "testing")]
            mock: None,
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
            tls: TlsSlot::unneeded(),
            headers: Arc::default(),
            base_url: None,
            standard_headers: true,
            title_case: false,
            https_only: false,
            protocol: Protocol::Negotiated,
            max_streams: MOST_STREAMS,
            ping_interval: None,
            pings_while_idle: false,
            proxy: Proxy::none(),
            unix_socket: None,
            options: Options::default(),
        };
        Self { setup, settings: Settings::new(config), lanes: Vec::new(), error: None }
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

/// Without probes, what is said of them would be ignored.
fn check_keepalive(socket: &SocketOptions) -> Result<(), Error> {
    let setting = match socket {
        SocketOptions { keepalive: Some(_), .. } => return Ok(()),
        SocketOptions { keepalive_interval: Some(_), .. } => "tcp_keepalive_interval",
        SocketOptions { keepalive_retries: Some(_), .. } => "tcp_keepalive_retries",
        _ => return Ok(()),
    };
    Err(invalid(setting, "needs `tcp_keepalive`, which turns the probes on".into()))
}

/// Linux refuses more (`MAX_TCP_KEEPCNT`).
const MOST_KEEPALIVE_RETRIES: u32 = 127;
/// Far above any use, and low enough that a mistaken value fails at once.
const MOST_IO_THREADS: usize = 1024;
