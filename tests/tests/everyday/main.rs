//! A service's everyday HTTP, end to end: bodies, routes, redirects, and the Cargo features.

#[cfg(any(feature = "brotli", feature = "gzip", feature = "zstd"))]
mod compression;
mod consumers;
mod early_answers;
mod early_bodies;
mod follow_ups;
#[cfg(feature = "json")]
mod json;
mod pem;
mod proxies;
mod proxy_settings;
mod proxy_variables;
mod redirect_credentials;
mod redirects;
mod refused_consumers;
mod repeated_headers;
mod requests;
mod responses;
mod slow_readers;
mod streaming;
mod support;
mod tinyproxy;
mod tls;
#[cfg(feature = "tower")]
mod tower;
mod unix;
mod upload_failures;
mod upload_files;
mod upload_pump;
mod upload_threads;
mod uploads;
mod urls;
