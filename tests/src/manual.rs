//! The manual's pages, so that `cargo test` compiles their snippets.

#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(feature = "cookies")]
#[doc = include_str!("../../docs/cookies.md")]
mod cookies {}

#[doc = include_str!("../../docs/driver.md")]
mod driver {}

#[doc = include_str!("../../docs/guide.md")]
mod guide {}

#[doc = include_str!("../../docs/hooks.md")]
mod hooks {}

#[doc = include_str!("../../docs/http2.md")]
mod http2 {}

#[doc = include_str!("../../docs/lanes.md")]
mod lanes {}

#[doc = include_str!("../../docs/migrating.md")]
mod migrating {}

#[cfg(feature = "multipart")]
#[doc = include_str!("../../docs/multipart.md")]
mod multipart {}

#[doc = include_str!("../../docs/pool.md")]
mod pool {}

#[doc = include_str!("../../docs/proxies.md")]
mod proxies {}

#[doc = include_str!("../../docs/relaying.md")]
mod relaying {}

#[doc = include_str!("../../docs/settings-file.md")]
mod settings_file {}

#[doc = include_str!("../../docs/stopping.md")]
mod stopping {}

#[doc = include_str!("../../docs/streams.md")]
mod streams {}

#[doc = include_str!("../../docs/tail-latency.md")]
mod tail_latency {}

#[doc = include_str!("../../docs/testing.md")]
mod testing {}

#[doc = include_str!("../../docs/tls.md")]
mod tls {}

#[doc = include_str!("../../docs/troubleshooting.md")]
mod troubleshooting {}

#[doc = include_str!("../../docs/upgrades.md")]
mod upgrades {}
