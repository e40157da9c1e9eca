//! Each rule on its own, and what the cases are made from.

use std::task::Poll;
use std::time::Duration;

use http::HeaderMap;

use crate::config::tls::{TlsConfig, TlsSlot};
use crate::config::{Config, Options, Protocol, Proxy};
use crate::message::{Message, Payload, RequestHeaders, Stream};

mod deadlines;
mod draft;
mod next;
mod pace;
mod proxy;
mod redirect;
mod replay;
mod retry;

pub(crate) const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) fn config(proxy: Proxy) -> Config {
    let tls = rustls::ClientConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let tls = tls.with_safe_default_protocol_versions().unwrap();
    let tls = tls.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth();
    Config {
        connect_timeout: Duration::MAX,
        idle_timeout: Duration::MAX,
        connection_ttl: Duration::MAX,
        validate_after: Duration::MAX,
        drain_timeout: ms(100),
        drain_limit: 1000,
        keep_alive: None,
        standard_headers: true,
        title_case: false,
        https_only: false,
        protocol: Protocol::Negotiated,
        max_streams: 1,
        ping_interval: None,
        pings_while_idle: false,
        tls: TlsSlot::new(Ok(TlsConfig::from_rustls(tls))),
        headers: Default::default(),
        base_url: None,
        proxy,
        unix_socket: None,
        options: Options::default(),
    }
}

pub(crate) type Fields<'a> = &'a [(&'a str, &'a str)];

pub(crate) fn headers(fields: Fields<'_>) -> HeaderMap {
    fields.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

pub(crate) fn message(method: &str, url: &str, fields: Fields<'_>, body: Payload) -> Message {
    let message = Message::new(method.parse().unwrap(), url.parse().unwrap());
    Message { headers: RequestHeaders::Map(headers(fields)), body, ..message }
}

pub(crate) fn bytes(text: &'static str) -> Payload {
    Payload::Bytes(text.into())
}

pub(crate) fn stream(length: Option<u64>) -> Payload {
    Payload::Stream(Box::new(Stream::new(length, |_| Poll::Pending)))
}

/// A stream that an attempt has taken.
pub(crate) fn spent_stream() -> Payload {
    let mut stream = Stream::new(None, |_| Poll::Pending);
    stream.open();
    Payload::Stream(Box::new(stream))
}
