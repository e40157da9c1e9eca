//! The client, end to end over loopback sockets, by subject. It is one program, because linking
//! takes most of the time that a build of the tests does.
//!
//! A test of HTTP/1's own bytes, or of how it keeps and gives up connections, is in a module called
//! `http1`. The others are for any [`Protocol`](moorline_tests::Protocol).

mod cancelling;
#[cfg(any(feature = "brotli", feature = "gzip", feature = "zstd"))]
mod compression;
mod dialing;
#[cfg(feature = "serde")]
mod from_file;
mod hedges;
mod hooks;
mod http1;
mod lanes;
mod leases;
mod lifecycle;
mod observability;
mod pool;
mod proxies;
mod reactors;
mod redirects;
mod relaying;
mod replay;
mod requests;
mod responses;
mod retries;
mod steering;
#[cfg(feature = "stream")]
mod stream;
#[cfg(feature = "testing")]
mod testing;
mod timeouts;
mod tls;
mod upgrades;
mod uploads;
