//! The clients that tests start from.

use std::io;
use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use moorline::tls::{TlsConfig, TlsConfigBuilder};
use moorline::{Client, ClientBuilder, Proxy};

use crate::{Audited, Authority, Gate, Launch, Protocol, dawdle, ip};

/// The one authority that [`builder`] trusts.
pub static AUTHORITY: LazyLock<Authority> = LazyLock::new(Authority::new);

/// A client with the settings of [`builder`].
pub fn client() -> Client {
    builder().launch()
}

/// Like [`client()`], and [`Audited`] when it is dropped.
pub fn audited() -> Audited {
    Audited::new(builder())
}

/// Settings that are the same on any machine: the [`Protocol`] under test, two reactors, trust in
/// [`AUTHORITY`] and no proxy. `origin.test` is on loopback, and no other name is found.
pub fn builder() -> ClientBuilder {
    builder_with_environment().proxy(Proxy::none())
}

/// Like [`builder`], but it reads the proxy variables.
pub fn builder_with_environment() -> ClientBuilder {
    common_settings()
        .resolver(|_: &str| io::Result::<Vec<IpAddr>>::Err(io::ErrorKind::NotFound.into()))
        .resolve("origin.test", [ip(1)])
}

/// Like [`builder`], but it asks the system's resolver. Give it no name but `localhost`.
pub fn builder_with_system_resolver() -> ClientBuilder {
    common_settings().proxy(Proxy::none())
}

fn common_settings() -> ClientBuilder {
    Protocol::under_test().client().io_threads(2).tls(AUTHORITY.trust())
}

/// TLS settings that trust `authority` alone.
pub fn trusting(authority: &Authority) -> TlsConfigBuilder {
    TlsConfig::builder().system_roots(false).add_roots_pem(authority.pem())
}

/// A client whose resolver takes `time` for every dial, and answers 127.0.0.1.
pub fn slow_to_dial(time: Duration) -> ClientBuilder {
    builder().dns_cache_time(Duration::ZERO).resolver(move |_: &str| {
        dawdle(time);
        Ok(vec![ip(1)])
    })
}

/// A client whose dials wait in the resolver until `gate` opens.
pub fn dialing_after(gate: &Gate) -> ClientBuilder {
    let gate = gate.clone();
    builder().resolver(move |_: &str| {
        gate.wait();
        Ok(vec![ip(1)])
    })
}
