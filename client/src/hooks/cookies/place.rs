//! A URL, as the rules for cookies see it.

use std::net::IpAddr;

use crate::message::{Url, ends_in_a_number};

pub(super) struct Place<'a> {
    pub(super) host: &'a str,
    /// A public suffix and one more label. An address has none, nor has a public suffix itself.
    pub(super) registered_domain: Option<&'a str>,
    /// As it is sent. Only the server knows what a `..` or a `\` in it means.
    pub(super) path: &'a str,
    /// The path of a cookie that names none (RFC 6265 5.1.4).
    pub(super) folder: &'a str,
    /// Whether `Secure` cookies may come from here and go here. As in browsers, loopback counts.
    pub(super) is_secure: bool,
}

impl<'a> Place<'a> {
    pub(super) fn of(url: &'a Url) -> Self {
        let (host, target) = (url.host(), url.path_and_query());
        let path = target.split_once('?').map_or(target, |(path, _)| path);
        let is_loopback =
            || host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        Self {
            host,
            registered_domain: if is_address(host) { None } else { psl::domain_str(host) },
            path,
            folder: &path[..path.rfind('/').unwrap_or_default().max(1)],
            is_secure: url.is_https() || is_loopback(),
        }
    }

    /// The widest domain that can share cookies with this host.
    pub(super) fn site(&self) -> &'a str {
        self.registered_domain.unwrap_or(self.host)
    }
}

pub(super) fn is_address(host: &str) -> bool {
    host.contains(':') || ends_in_a_number(host)
}

/// Whether `name` is `domain` or one of its subdomains (RFC 6265 5.1.3).
pub(super) fn is_in_domain(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Whether `path` is `folder` or lies under it (RFC 6265 5.1.4).
pub(super) fn is_in_folder(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || folder.ends_with('/'))
}
