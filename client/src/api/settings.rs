//! The settings that a client and a lane both have, and the methods that set them.

use std::sync::Arc;

use http::header::{AUTHORIZATION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::client::Client;
use crate::config::tls::{TlsConfig, TlsSlot};
use crate::config::{Config, DefaultHeaders, Proxy};
use crate::message::{BaseUrl, Error, ErrorKind, RouteUrl, Url, headers};

pub(super) struct Settings {
    /// Its `tls`, `proxy`, `headers` and `base_url` are set at the end, from the fields below.
    pub(super) config: Config,
    pub(super) tls: Option<TlsConfig>,
    /// A mocked client does not, and so gets no `tls` by default.
    pub(super) shakes_hands: bool,
    pub(super) proxy: Option<Proxy>,
    pub(super) base_url: Option<Url>,
    /// Those that were set here, and not inherited.
    headers: HeaderMap,
    pub(super) routes: RouteSettings,
}

/// What is set once the client or lane exists.
#[derive(Default)]
pub(super) struct RouteSettings {
    pub(super) limits: Vec<(RouteUrl, usize)>,
    pub(super) min_idle: Vec<(RouteUrl, usize)>,
}

impl Settings {
    pub(super) fn new(config: Config) -> Self {
        let (headers, routes) = (HeaderMap::new(), RouteSettings::default());
        Self { config, tls: None, shakes_hands: true, proxy: None, base_url: None, headers, routes }
    }

    pub(super) fn inheriting(client: &Config) -> Self {
        Self { proxy: Some(client.proxy.clone()), ..Self::new(client.for_lane()) }
    }

    pub(super) fn add_header(&mut self, name: HeaderName, value: HeaderValue) -> Result<(), Error> {
        refuse_framing(&name)?;
        headers::add(&mut self.headers, name, value)
    }

    #[cfg(feature = "serde")]
    pub(super) fn replace_headers(&mut self, later: &HeaderMap) -> Result<(), Error> {
        later.keys().try_for_each(refuse_framing)?;
        headers::replace(&mut self.headers, later)
    }

    /// This reads the system's roots and the proxy variables, unless a setting takes their place.
    pub(super) fn finish_for_client(mut self) -> Result<(Config, RouteSettings), Error> {
        self.take_base_url()?;
        // It is never sent, and so must not come back in a lane that lacks the login.
        #[cfg(feature = "digest")]
        if self.config.options.hooks().is_some_and(|hooks| hooks.digest.is_some()) {
            self.headers.remove(AUTHORIZATION);
        }
        let Self { mut config, tls, shakes_hands, proxy, headers, routes, .. } = self;
        config.tls = match tls {
            Some(tls) => TlsSlot::new(Ok(tls)),
            None if shakes_hands => TlsSlot::new(TlsConfig::builder().build()),
            None => TlsSlot::unneeded(),
        };
        config.proxy = proxy.unwrap_or_else(Proxy::from_env);
        config.headers = default_headers(headers, &config)?;
        Ok((config, routes))
    }

    pub(super) fn finish_for_lane(
        mut self,
        client: &Config,
    ) -> Result<(Config, RouteSettings), Error> {
        self.take_base_url()?;
        let Self { mut config, tls, proxy, headers: own, routes, .. } = self;
        // Such a lane is somebody else to the server, or has another server.
        let has_own_secret = own.keys().any(|name| is_secret(&own, name));
        let is_apart = has_own_secret || tls.is_some() || config.unix_socket != client.unix_socket;
        if is_apart {
            config.options.separate_credentials();
            #[cfg(feature = "digest")]
            config.options.drop_inherited_digest(&client.options);
        }
        #[cfg(feature = "cookies")]
        config.options.separate_cookies(&client.options, is_apart);
        if let Some(tls) = tls {
            config.tls = TlsSlot::new(Ok(tls));
        }
        config.proxy = proxy.unwrap_or(config.proxy);

        let mut all = client.headers.to_map();
        headers::replace(&mut all, &own)?;
        // A client with a base gives its secrets to that server alone, and so does its lane.
        if let (Some(first), Some(base)) = (&client.base_url, &config.base_url)
            && !first.is_origin_of(base.url())
        {
            let is_bound = |name: &&HeaderName| **name == HOST || is_secret(&all, name);
            let bound = all.keys().filter(is_bound).filter(|name| !own.contains_key(*name));
            for name in Vec::from_iter(bound.cloned()) {
                all.remove(name);
            }
            if let Some(inherited) = client.options.hooks() {
                config.options.change_hooks(|hooks| hooks.distrust_inherited(inherited));
            }
        }
        config.headers = default_headers(all, &config)?;
        Ok((config, routes))
    }

    /// The base's credentials become a default header, so that they go wherever its secrets do.
    fn take_base_url(&mut self) -> Result<(), Error> {
        let Some(mut url) = self.base_url.take() else { return Ok(()) };
        if self.config.https_only && !url.is_https() {
            return Err(invalid("base_url", "is plain HTTP, and `https_only` is set".into()));
        }
        if let Some(credentials) = url.take_credentials() {
            self.imply_header(&AUTHORIZATION, credentials)?;
        }
        self.config.base_url = Some(Arc::new(BaseUrl::new(url)));
        Ok(())
    }

    fn imply_header(&mut self, name: &HeaderName, value: HeaderValue) -> Result<(), Error> {
        if !self.headers.contains_key(name) {
            self.headers.try_insert(name, value).map_err(headers::too_many_headers)?;
        }
        Ok(())
    }
}

impl RouteSettings {
    pub(super) fn apply(self, client: &Client) -> Result<(), Error> {
        for (url, limit) in self.limits {
            client.set_route_limit(url, Some(limit))?;
        }
        for (url, count) in self.min_idle {
            client.set_min_idle(url, count)?;
        }
        Ok(())
    }
}

fn refuse_framing(name: &HeaderName) -> Result<(), Error> {
    if matches!(*name, CONTENT_LENGTH | TRANSFER_ENCODING) {
        let why = format!("cannot be `{name}`, which depends on the body");
        return Err(invalid("default_header", why));
    }
    Ok(())
}

fn default_headers(map: HeaderMap, config: &Config) -> Result<Arc<DefaultHeaders>, Error> {
    Ok(Arc::new(if config.standard_headers {
        DefaultHeaders::with_standard(map)?
    } else {
        DefaultHeaders::new(map)
    }))
}

/// `Proxy-Authorization` is for the proxy, whatever the server.
fn is_secret(headers: &HeaderMap, name: &HeaderName) -> bool {
    name != http::header::PROXY_AUTHORIZATION
        && (headers::is_credential(name.as_ref()) || headers::is_secret(headers, name))
}

pub(super) fn invalid(setting: &'static str, why: String) -> Error {
    Error::new(ErrorKind::InvalidConfig, format!("`{setting}` {why}")).with_setting(setting)
}

/// Defines the setters for a builder that has a `try_edit` over [`Settings`].
macro_rules! shared_setters {
    ($builder:ident) => {
        const _: () = {
            use std::path::Path;
            use std::time::Duration;

            use http::header::USER_AGENT;
            use http::{HeaderMap, HeaderName, HeaderValue};

            use crate::config::tls::TlsConfig;
            use crate::config::{Hedge, MOST_STREAMS, Protocol, Proxy, Replay, Retry};
            use crate::message::{IntoUrl, RouteUrl, headers};

            /// Requests. Each can set most of these for itself.
            impl $builder {
                /// Lets requests give a path in place of a URL, as in `client.get("orders?id=7")`.
                ///
                /// The path is added to the whole of the base's, with one `/` between them, and the
                /// base's query comes before the request's. `user:password@` becomes a default
                /// `Authorization` header.
                ///
                /// No text leads to another server: a path with `..` or a leading `//` is refused,
                /// and so is a whole URL with another scheme, host or port. A parsed
                /// [`Url`](crate::Url) may be on any server, where it goes without the secrets
                /// among the default headers.
                pub fn base_url(self, url: impl IntoUrl) -> Self {
                    let url = url.into_url().map_err(|error| {
                        let message = format!("`base_url`: {}", error.message());
                        error.with_message(message).with_setting("base_url")
                    });
                    self.try_edit(move |it| url.map(|url| it.base_url = Some(url)))
                }

                /// Limits each whole request, from sending to the end of the body, over all
                /// redirects and retries. By default a request whose response is collected has 5
                /// minutes, and one whose response is streamed has no limit.
                pub fn timeout(self, timeout: Duration) -> Self {
                    self.edit(move |it| it.config.options.timeout = Some(timeout))
                        .not_zero("timeout", timeout)
                }

                /// How long a request waits for a connection to become free. A request for which a
                /// connection is being opened waits for that dial's result instead. The default is
                /// 30 s.
                pub fn lease_timeout(self, timeout: Duration) -> Self {
                    self.edit(move |it| it.config.options.lease_timeout = timeout)
                        .not_zero("lease_timeout", timeout)
                }

                /// Limits name lookup, connect, tunnel and TLS handshake together. The default is
                /// 10 s.
                pub fn connect_timeout(self, timeout: Duration) -> Self {
                    self.edit(move |it| it.config.connect_timeout = timeout)
                        .not_zero("connect_timeout", timeout)
                }

                /// How long the server may neither send nor take a byte before the request fails.
                /// The default is 30 s.
                pub fn read_timeout(self, timeout: Duration) -> Self {
                    self.edit(move |it| it.config.options.read_timeout = timeout)
                        .not_zero("read_timeout", timeout)
                }

                /// How long the caller may leave a streamed response's full buffer unread, or an
                /// upload unfed, while it holds a connection. The default is 60 s.
                pub fn stall_timeout(self, timeout: Duration) -> Self {
                    self.edit(move |it| it.config.options.stall_timeout = timeout)
                        .not_zero("stall_timeout", timeout)
                }

                /// The largest response body, counted after decompression. By default a collected
                /// one may have 256 MiB, and a streamed one has no limit.
                pub fn max_body_size(self, bytes: u64) -> Self {
                    self.edit(move |it| it.config.options.max_body_size = Some(bytes))
                        .not_zero("max_body_size", bytes)
                }

                /// How many redirects to follow. With zero, a redirect is the response. The default
                /// is 10.
                pub fn max_redirects(self, count: u32) -> Self {
                    self.edit(move |it| it.config.options.max_redirects = count)
                }

                /// Whether a redirect's hop has a `Referer` with the URL that it came from, in place
                /// of any that you have set. The default is false.
                ///
                /// Another origin is shown only the scheme, host and port, and so is the same one
                /// if the URL is longer than 4,096 bytes.
                pub fn referer(self, enabled: bool) -> Self {
                    self.edit(move |it| it.config.options.referer = enabled)
                }

                /// Which requests may be written a second time when a reused connection dies before
                /// any of the response has come. The default is the idempotent ones.
                pub fn replay(self, policy: Replay) -> Self {
                    self.edit(move |it| it.config.options.replay = policy)
                }

                /// Tries a request again after a failure that may pass, as [`Retry`] describes. By
                /// default, and with `None`, no request is retried.
                pub fn retry(self, retry: impl Into<Option<Retry>>) -> Self {
                    let retry = retry.into();
                    self.try_edit(move |it| it.config.options.set_retry(retry))
                }

                /// Sends a copy of a request whose answer is late, as [`Hedge`] describes. By
                /// default, and with `None`, no request is hedged.
                pub fn hedge(self, hedge: impl Into<Option<Hedge>>) -> Self {
                    let hedge = hedge.into();
                    self.edit(move |it| it.config.options.set_hedge(hedge))
                }

                /// Whether to ask for, and undo, the compressions whose Cargo features are on. The
                /// default is true.
                pub fn decompress(self, enabled: bool) -> Self {
                    self.edit(move |it| it.config.options.decompress = enabled)
                }

                /// Sends a header with each request that has none of its name.
                ///
                /// A lane's takes the place of its client's of that name.
                ///
                /// After a redirect to another origin, `Authorization`, `Cookie` and values marked
                /// sensitive are left out. A name that is given twice is treated as in
                /// [`RequestBuilder::header`](crate::RequestBuilder::header).
                ///
                /// `User-Agent`, `Accept: */*` and `Connection: keep-alive` are sent unless they
                /// are set, or [`standard_headers`](Self::standard_headers) is off.
                pub fn default_header(
                    self,
                    name: impl TryInto<HeaderName>,
                    value: impl TryInto<HeaderValue>,
                ) -> Self {
                    let header = headers::checked(name, value);
                    self.try_edit(move |it| {
                        header.and_then(|(name, value)| it.add_header(name, value))
                    })
                }

                /// As [`default_header`](Self::default_header), for a secret such as an API key.
                /// Like `Authorization`, it follows no redirect to another origin, and with a
                /// [`base_url`](Self::base_url) goes to that server alone.
                pub fn secret_default_header(
                    self,
                    name: impl TryInto<HeaderName>,
                    value: impl TryInto<HeaderValue>,
                ) -> Self {
                    match headers::checked(name, value) {
                        Ok((name, mut value)) => {
                            value.set_sensitive(true);
                            self.default_header(name, value)
                        }
                        Err(error) => self.refuse(Some(error)),
                    }
                }

                /// Whether the client adds `User-Agent`, `Accept`, `Connection` and
                /// `Accept-Encoding` where you have not set them. The default is true.
                ///
                /// Without them a request has only your headers, `Host`, and the field that frames
                /// its body.
                pub fn standard_headers(self, enabled: bool) -> Self {
                    self.edit(move |it| it.config.standard_headers = enabled)
                }

                /// Whether header names go out as `Content-Type` and not as `content-type`, for a
                /// server that wrongly depends on that. HTTP/2 allows only lower case. The default
                /// is false.
                pub fn title_case_headers(self, enabled: bool) -> Self {
                    self.edit(move |it| it.config.title_case = enabled)
                }

                /// Sends each of `headers` with every request that has none of its name, by the
                /// rules of [`default_header`](Self::default_header).
                pub fn default_headers(self, headers: HeaderMap) -> Self {
                    headers
                        .iter()
                        .fold(self, |builder, (name, value)| builder.default_header(name, value))
                }

                /// Sets the `User-Agent` header. The default is `moorline/` and the version.
                pub fn user_agent(self, value: impl TryInto<HeaderValue>) -> Self {
                    self.default_header(USER_AGENT, value)
                }
            }

            /// Routes and their connections.
            impl $builder {
                /// Gives the route of `url` its own limit, in place of
                /// [`max_per_route`](Self::max_per_route).
                pub fn route_limit(self, url: impl IntoUrl, limit: usize) -> Self {
                    let url = RouteUrl::new(url);
                    self.try_edit(move |it| url.map(|url| it.routes.limits.push((url, limit))))
                        .not_zero("route_limit", limit)
                }

                /// Keeps `count` idle connections ready on the route of `url`, as far as the limits
                /// allow, and replaces each before it expires. While dials fail, they are retried
                /// with backoff.
                ///
                /// In a lane this also reserves `count` of the `max_total` for the route.
                pub fn min_idle(self, url: impl IntoUrl, count: usize) -> Self {
                    let url = RouteUrl::new(url);
                    self.try_edit(move |it| url.map(|url| it.routes.min_idle.push((url, count))))
                }

                /// The longest that a connection stays idle. A server's shorter
                /// `Keep-Alive: timeout` wins, less a margin. The default is 20 s, as middleboxes
                /// often drop a flow silently at 30 s.
                pub fn idle_timeout(self, timeout: Duration) -> Self {
                    self.edit(move |it| it.config.idle_timeout = timeout)
                        .not_zero("idle_timeout", timeout)
                }

                /// The age after which a connection is not leased again, so that a busy pool
                /// notices DNS changes. The default is 5 minutes.
                ///
                /// Each connection gets up to a fifth less, so that they do not all expire
                /// together, and one that is in use is replaced ahead of time.
                pub fn connection_ttl(self, ttl: Duration) -> Self {
                    self.edit(move |it| it.config.connection_ttl = ttl)
                        .not_zero("connection_ttl", ttl)
                }
            }

            /// The way to a server.
            impl $builder {
                /// Sets which servers the client trusts, and which certificate it shows them. The
                /// default trusts the system's roots, and shows none.
                /// [`Client::set_tls`](crate::Client::set_tls) replaces it later.
                pub fn tls(self, config: TlsConfig) -> Self {
                    self.edit(move |it| it.tls = Some(config))
                }

                /// Whether to refuse every `http` URL. The default is false.
                pub fn https_only(self, enabled: bool) -> Self {
                    self.edit(move |it| it.config.https_only = enabled)
                }

                /// Speaks HTTP/1.1 to every server, and offers none HTTP/2.
                ///
                /// By default an `https` server chooses between the two in the TLS handshake, and
                /// `http` is HTTP/1.1. [`RequestBuilder::version`](crate::RequestBuilder::version)
                /// wins over this.
                pub fn http1_only(self) -> Self {
                    self.edit(move |it| it.config.protocol = Protocol::Http1)
                }

                /// Speaks HTTP/2 to every server, also without TLS, as gRPC servers expect. A
                /// request to a server that speaks only HTTP/1 fails.
                ///
                /// Through a proxy, `http` URLs then go by a tunnel as `https` ones do.
                pub fn http2_prior_knowledge(self) -> Self {
                    self.edit(move |it| it.config.protocol = Protocol::Http2)
                }

                /// The most requests that share one HTTP/2 connection, however many the server
                /// allows. Further ones get another connection.
                ///
                /// A lower number spreads the load over more of a balancer's backends, and one lost
                /// connection fails fewer requests. The default is 256, which a higher number
                /// counts as.
                pub fn http2_max_streams(self, count: usize) -> Self {
                    let most = count.min(MOST_STREAMS as usize) as u32;
                    self.edit(move |it| it.config.max_streams = most)
                        .not_zero("http2_max_streams", count)
                }

                /// Sends a `PING` on an HTTP/2 connection that has a request and has heard nothing
                /// for `interval`. By default, and with `Duration::MAX`, none is sent.
                ///
                /// With no answer, the connection takes no new request after 1 s, and fails those
                /// that it has after 15 s more. An answer extends no timeout. If a gRPC server says
                /// `too_many_pings`, the route's later connections have twice the interval.
                pub fn http2_keep_alive_interval(self, interval: Duration) -> Self {
                    let unless_never = (interval != Duration::MAX).then_some(interval);
                    self.edit(move |it| it.config.ping_interval = unless_never)
                        .not_zero("http2_keep_alive_interval", interval)
                }

                /// Whether [`http2_keep_alive_interval`](Self::http2_keep_alive_interval) also holds
                /// for a connection with no request. That one still closes at its
                /// [`idle_timeout`](Self::idle_timeout). The default is false.
                pub fn http2_keep_alive_while_idle(self, enabled: bool) -> Self {
                    self.edit(move |it| it.config.pings_while_idle = enabled)
                }

                /// Sets the proxy for the schemes and [hosts](Proxy::only) that `proxy` is for, and
                /// leaves what an earlier call set for others. [`Proxy::none`] clears all.
                ///
                /// A client on which this is never called has [`Proxy::from_env`]. To keep the
                /// variables beside a proxy of your own, pass that first.
                pub fn proxy(self, proxy: Proxy) -> Self {
                    self.edit(move |it| it.proxy.get_or_insert_with(Proxy::none).update(proxy))
                }

                /// Connects to this Unix domain socket, whatever the URL or a redirect says, and
                /// uses no proxy. The URL still gives `Host`, and whether to use TLS.
                pub fn unix_socket(self, path: impl AsRef<Path>) -> Self {
                    let path = path.as_ref().into();
                    self.edit(move |it| it.config.unix_socket = Some(path))
                }
            }

            impl $builder {
                fn edit(self, edit: impl FnOnce(&mut Settings) + Send + Sync + 'static) -> Self {
                    self.try_edit(move |settings| {
                        edit(settings);
                        Ok(())
                    })
                }

                fn not_zero<T: Default + PartialEq>(self, setting: &'static str, value: T) -> Self {
                    self.refuse((value == T::default()).then(|| Error::zero(setting)))
                }

                #[cfg(feature = "serde")]
                pub(super) fn replace_headers(self, headers: HeaderMap) -> Self {
                    self.try_edit(move |it| it.replace_headers(&headers))
                }

                pub(super) fn refuse(self, error: Option<Error>) -> Self {
                    self.try_edit(move |_| error.map_or(Ok(()), Err))
                }
            }
        };
    };
}
pub(super) use shared_setters;
