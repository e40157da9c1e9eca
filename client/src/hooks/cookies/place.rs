//! A URL, as the rules for cookies see it.

use url::Host;

use crate::message::Url;

pub(super) struct Place {
    /// In the type that `cookie_store` matches against.
    pub(super) url: url::Url,
}

impl Place {
    /// There is none for a host that no browser would call, such as `a.1`.
    pub(super) fn of(url: &Url) -> Option<Self> {
        let without_query = url.as_str().split('?').next()?;
        let mut url: url::Url = without_query.parse().ok()?;
        // Each cookie of a response would copy the whole path, of which it can tell only the start.
        if let Some((start, rest)) = url.path().split_at_checked(LONGEST_PATH + 1) {
            url.set_path(&format!("{start}_{}", if rest.contains('/') { "/" } else { "" }));
        }
        Some(Self { url })
    }

    pub(super) fn host(&self) -> &str {
        self.url.host_str().expect("an HTTP URL has a host")
    }

    /// The widest domain that can share cookies with this host: a public suffix and one more label.
    /// An address, or a host that is itself a public suffix, is a site of its own.
    pub(super) fn site(&self) -> &str {
        self.registered_domain().unwrap_or(self.host())
    }

    pub(super) fn registered_domain(&self) -> Option<&str> {
        str::from_utf8(psl::domain(self.url.domain()?.as_bytes())?.as_bytes()).ok()
    }

    /// Whether `Secure` cookies may come from here and go here. As in browsers, loopback counts.
    pub(super) fn is_secure(&self) -> bool {
        self.url.scheme() == "https"
            || self.url.host().is_some_and(|host| match host {
                Host::Domain(name) => name == "localhost",
                Host::Ipv4(address) => address.is_loopback(),
                Host::Ipv6(address) => address.is_loopback(),
            })
    }
}

/// That of a cookie.
pub(super) const LONGEST_PATH: usize = 1024;
