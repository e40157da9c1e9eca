//! Settings as plain data, for a file to hold. This lists the keys, and hands each to its builder.

mod table;
mod tree;
mod value;

use std::collections::BTreeMap;
use std::time::Duration;

use http::HeaderMap;

use self::table::table;
use self::value::NEVER;
pub use self::value::Secret;
use super::builder::ClientBuilder;
use super::lane::LaneBuilder;
use super::settings::invalid;
use crate::config::{Hedge, Proxy, Retry};
use crate::message::{Error, ErrorKind, RouteUrl, headers};

/// Defines the table for a builder: its own keys, and those that both builders have. Each key in
/// `plain` is a method of the builder that takes the key's value.
macro_rules! builder_table {
    (
        $(#[$meta:meta])* $name:ident for $builder:ident,
        plain { $($plain:tt)* } $($others:tt)*
    ) => {
        builder_table!(@all $(#[$meta])* $name for $builder, plain {
            $($plain)*
            max_per_route: usize,
            max_pending: usize,
            timeout: Duration,
            lease_timeout: Duration,
            connect_timeout: Duration,
            read_timeout: Duration,
            stall_timeout: Duration,
            refresh_timeout: Duration,
            idle_timeout: Duration,
            connection_ttl: Duration,
            max_body_size: u64,
            max_redirects: u32,
            referer: bool,
            http2_max_streams: usize,
            http2_keep_alive_interval: Duration,
            http2_keep_alive_while_idle: bool,
            https_only: bool,
            decompress: bool,
            standard_headers: bool,
            title_case_headers: bool,
            user_agent: String,
        } $($others)*);
    };
    (
        @all $(#[$meta:meta])* $name:ident for $builder:ident,
        plain { $($key:ident: $type:ty,)* } $($others:tt)*
    ) => {
        table! {
            $(#[$meta])* $name {
                $(
                    #[doc = concat!("The value for [`", stringify!($builder), "::", stringify!($key), "`].")]
                    $key: Option<$type>,
                )*
                /// The URL to which paths are added.
                base_url: Option<Secret>,
                /// The URL of the proxy for both schemes, or `"none"` to connect directly.
                proxy: Option<Secret>,
                /// The default headers, by name.
                headers: BTreeMap<String, Secret>,
                /// The default headers that are secret, such as an API key. Like `Authorization`,
                /// they do not follow a request to another server.
                secret_headers: BTreeMap<String, Secret>,
                /// When a request is tried again.
                retry: Option<RetrySettings>,
                /// When a copy of a late request is sent: after a duration, `"adaptive"` or `"never"`.
                hedge: Option<Hedge>,
                /// Whether to keep cookies in a new jar, which needs the `cookies` feature.
                cookie_store: Option<bool>,
                /// The routes that have settings of their own.
                routes: Vec<RouteSettings>,
                $($others)*
            }
        }

        impl $name {
            fn apply(&self, mut builder: $builder) -> $builder {
                $(if let Some(value) = &self.$key {
                    builder = builder.$key(value.to_owned());
                })*
                if let Some(url) = &self.base_url {
                    builder = builder.base_url(url.as_str());
                }
                builder = match self.proxy.as_ref().map(proxy) {
                    Some(Ok(proxy)) => builder.proxy(proxy),
                    unset => builder.refuse(unset.and_then(Result::err)),
                };
                builder = match header_map(&self.headers, &self.secret_headers) {
                    Ok(map) => builder.replace_headers(map),
                    Err(error) => builder.refuse(Some(error)),
                };
                if let Some(retry) = &self.retry {
                    builder = builder
                        .refuse(ambiguous_never("retry.first_backoff", retry.first_backoff))
                        .retry(retry.to_retry());
                }
                if let Some(hedge) = self.hedge {
                    builder = builder.hedge((hedge != Hedge::after(NEVER)).then_some(hedge));
                }
                #[cfg(feature = "cookies")]
                if let Some(enabled) = self.cookie_store {
                    builder = builder.cookie_store(enabled);
                }
                if self.cookie_store == Some(true) && !cfg!(feature = "cookies") {
                    let why = "needs moorline's `cookies` feature".into();
                    builder = builder.refuse(Some(invalid("cookie_store", why)));
                }
                for (index, route) in self.routes.iter().enumerate() {
                    builder = builder.refuse(route.check(index).err());
                    if let Some(limit) = route.route_limit {
                        builder = builder.route_limit(route.url.as_str(), limit);
                    }
                    if let Some(count) = route.min_idle {
                        builder = builder.min_idle(route.url.as_str(), count);
                    }
                }
                builder
            }
        }
    };
}

builder_table! {
    /// A client's settings as plain data, which serde reads and writes in any format that describes
    /// itself, such as TOML or JSON. [`ClientBuilder::settings`] applies them.
    ///
    /// ```
    /// let json = r#"{
    ///     "max_per_route": 20,
    ///     "timeout": "1.5s",
    ///     "routes": [{ "url": "https://db.example.com", "route_limit": 4 }]
    /// }"#;
    /// let settings: moorline::ClientSettings = serde_json::from_str(json)?;
    /// let client = moorline::Client::builder().settings(&settings).build()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// Every key may be left out. A duration is text with a unit, such as `"250ms"`, `"1.5s"` or
    /// `"2 min"`, or is `"never"`. Reading refuses an unknown key or a value of the wrong type, and
    /// `build` a value that cannot work. Either error names the key, and quotes no text.
    ClientSettings for ClientBuilder,
    plain {
        io_threads: usize,
        busy_poll: Duration,
        max_total: usize,
        validate_after_inactivity: Duration,
        drain_timeout: Duration,
        drain_limit: u64,
        dns_cache_time: Duration,
        tcp_keepalive: Duration,
        tcp_keepalive_interval: Duration,
        tcp_keepalive_retries: u32,
        tcp_user_timeout: Duration,
        interface: String,
    }
    /// The values for [`ClientBuilder::retry_budget`].
    retry_budget: Option<RetryBudgetSettings>,
    /// The lanes that have settings of their own, by name.
    lanes: BTreeMap<String, LaneSettings>,
}

builder_table! {
    /// One lane's part of [`ClientSettings`]. For a key that is left out, it has the client's value.
    LaneSettings for LaneBuilder,
    plain {}
}

table! {
    /// One route's part of [`ClientSettings`].
    RouteSettings {
        /// A URL on the route, or with a base URL a path that starts with `/`.
        url: Secret,
        /// The limit for [`ClientBuilder::route_limit`].
        route_limit: Option<usize>,
        /// The count for [`ClientBuilder::min_idle`].
        min_idle: Option<usize>,
    }
}

table! {
    /// A [`Retry`] as a part of [`ClientSettings`].
    RetrySettings {
        /// The count for [`Retry::times`]. Zero turns retries off.
        times: u32,
        /// The first duration for [`Retry::backoff`].
        first_backoff: Option<Duration>,
        /// The second duration for [`Retry::backoff`].
        longest_backoff: Option<Duration>,
        /// The limit for [`Retry::max_retry_after`].
        max_retry_after: Option<Duration>,
    }
}

table! {
    /// Each route's budget for retries and hedges, as a part of [`ClientSettings`].
    RetryBudgetSettings {
        /// How many extra attempts a request earns.
        ratio: f64,
        /// How many a route starts with, and can save up.
        reserve: u32,
    }
}

impl ClientBuilder {
    /// Makes each setting that `settings` has a value for, as a call of its method here would. So
    /// earlier calls give defaults for a file, and later ones override it. A header replaces the
    /// earlier ones of its name.
    pub fn settings(self, settings: &ClientSettings) -> Self {
        let mut builder = settings
            .apply(self)
            .refuse(ambiguous_never("busy_poll", settings.busy_poll))
            .refuse(ambiguous_never("dns_cache_time", settings.dns_cache_time));
        if let Some(budget) = &settings.retry_budget {
            builder = builder.retry_budget(budget.ratio, budget.reserve);
        }
        for (name, lane) in &settings.lanes {
            builder = builder.lane(name, |builder| lane.apply(builder));
        }
        builder
    }
}

impl RouteSettings {
    fn check(&self, index: usize) -> Result<(), Error> {
        let key = format!("routes[{index}].url");
        match RouteUrl::new(self.url.as_str()).map_err(|error| of_key(&key, error))? {
            // A bare host would be a path, and so name the route of the base URL.
            RouteUrl::Path(path) if !path.trim_start().starts_with('/') => {
                let why = "must start with http:// or https://, or with `/` for the `base_url`";
                Err(of_key(&key, Error::new(ErrorKind::InvalidUrl, why)))
            }
            _ => Ok(()),
        }
    }
}

impl RetrySettings {
    /// An end of the backoff that is left out gives way to the one that is set.
    fn to_retry(&self) -> Retry {
        let mut retry = Retry::times(self.times);
        let first = self.first_backoff;
        let longest =
            self.longest_backoff.unwrap_or(retry.longest_backoff.max(first.unwrap_or_default()));
        retry.first_backoff = first.unwrap_or(retry.first_backoff.min(longest));
        retry.longest_backoff = longest;
        retry.max_retry_after = self.max_retry_after.unwrap_or(retry.max_retry_after);
        retry
    }
}

/// "never" reads as "off" for a time that something lasts, where `Duration::MAX` is the very opposite.
fn ambiguous_never(key: &'static str, time: Option<Duration>) -> Option<Error> {
    let why = "is \"never\", which could mean none or endless: write 0, or a long duration";
    (time == Some(NEVER)).then(|| invalid(key, why.into()))
}

fn header_map(
    plain: &BTreeMap<String, Secret>,
    secret: &BTreeMap<String, Secret>,
) -> Result<HeaderMap, Error> {
    let mut map = HeaderMap::new();
    for (table, is_secret) in [(plain, false), (secret, true)] {
        for (name, value) in table {
            let (name, mut value) = headers::checked(name, value.as_str())?;
            value.set_sensitive(is_secret);
            headers::add(&mut map, name, value)?;
        }
    }
    Ok(map)
}

fn proxy(url: &Secret) -> Result<Proxy, Error> {
    if url.as_str().trim().eq_ignore_ascii_case("none") {
        return Ok(Proxy::none());
    }
    Proxy::all(url.as_str()).map_err(|error| of_key("proxy", error))
}

fn of_key(key: &str, error: Error) -> Error {
    let message = format!("`{key}`: {}", error.message());
    error.with_message(message)
}
