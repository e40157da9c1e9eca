//! Each rule on its own, and what the cases are made from.

use std::task::Poll;
use std::time::Duration;

use http::HeaderMap;

use crate::config::tls::TlsConfig;
use crate::config::{Config, Options, Proxy};
use crate::message::{Message, Payload, Stream};

mod deadlines;
mod keep_alive;
mod proxy;
mod redirect;
mod replay;
mod request_head;

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn config(proxy: Proxy) -> Config {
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
        https_only: false,
        tls: Ok(TlsConfig::from_rustls(tls)),
        proxy,
        unix_socket: None,
        options: Options::default(),
    }
}

type Fields<'a> = &'a [(&'a str, &'a str)];

fn headers(fields: Fields<'_>) -> HeaderMap {
    fields.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

fn message(method: &str, url: &str, fields: Fields<'_>, body: Payload) -> Message {
    let message = Message::new(method.parse().unwrap(), url.parse().unwrap());
    Message { headers: headers(fields), body, ..message }
}

fn bytes(text: &'static str) -> Payload {
    Payload::Bytes(text.into())
}

fn stream(length: Option<u64>) -> Payload {
    Payload::Stream(Box::new(Stream::new(length, |_| Poll::Pending)))
}

/// A stream that an attempt has taken.
fn spent_stream() -> Payload {
    let mut stream = Stream::new(None, |_| Poll::Pending);
    stream.open();
    Payload::Stream(Box::new(stream))
}
