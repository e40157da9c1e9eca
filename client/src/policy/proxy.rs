//! Which proxy, if any, a URL goes through.

use std::sync::Arc;

use crate::config::{Config, Options, Proxy, ProxyServer};
use crate::message::{Error, Url};

/// A request's own settings began as a copy of its client's.
pub(crate) fn settings<'a>(options: &'a Options, config: &'a Config) -> &'a Proxy {
    options.routing.as_ref().and_then(|own| own.proxy.as_ref()).unwrap_or(&config.proxy)
}

pub(crate) fn choose(proxy: &Proxy, url: &Url) -> Result<Option<Arc<ProxyServer>>, Error> {
    let rules = if url.is_https() { &proxy.https } else { &proxy.http };
    let rule = rules.iter().rfind(|rule| rule.only.as_ref().is_none_or(|only| only.covers(url)));
    let rule = rule.filter(|rule| !rule.exceptions.covers(url));
    rule.map(|rule| rule.server.clone()).transpose()
}
