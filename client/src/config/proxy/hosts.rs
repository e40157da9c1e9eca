//! The hosts that a proxy is for, or is not for, written as in `no_proxy`.
//!
//! No standard defines the list, so it takes the forms of curl, Go, Python's requests and ureq.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net};

use crate::message::{Url, parse_name};

#[derive(Clone, Debug, Default)]
pub(crate) struct HostList {
    entries: Vec<Entry>,
}

impl HostList {
    /// As in other clients, an entry that has none of the forms matches no host.
    pub(super) fn add(&mut self, list: &str) {
        self.entries.extend(split(list).filter_map(Entry::parse));
    }

    /// For a list in which a slip would let a request bypass its proxy. The error does not quote the
    /// entry, which may be a URL with a password.
    pub(super) fn check(list: &str) -> Result<(), String> {
        let is_slip = |text| Entry::parse(text).is_none_or(|entry| !entry.hosts.can_match());
        match split(list).position(is_slip) {
            Some(index) => {
                Err(format!("entry {} is no name, pattern, address or range", index + 1))
            }
            None if split(list).next().is_none() => Err("it is empty".to_owned()),
            None => Ok(()),
        }
    }

    pub(crate) fn covers(&self, url: &Url) -> bool {
        let host = url.host();
        let host = host.strip_suffix('.').unwrap_or(host);
        let address = host.parse().ok().map(|address: IpAddr| address.to_canonical());
        self.entries.iter().any(|entry| {
            entry.port.is_none_or(|port| port == url.port()) && entry.hosts.contain(host, address)
        })
    }
}

fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ';']).flat_map(str::split_whitespace)
}

#[derive(Clone, Debug)]
struct Entry {
    hosts: Hosts,
    port: Option<u16>,
}

impl Entry {
    fn parse(text: &str) -> Option<Self> {
        let (hosts, port) = match text.rsplit_once(':') {
            // Without brackets, what follows the last colon of an IPv6 address is part of it.
            Some((hosts, _)) if hosts.contains(':') && !hosts.ends_with(']') => (text, ""),
            Some((hosts, port)) if !port.contains('*') => (hosts, port),
            _ => (text, ""),
        };
        let port = if port.is_empty() { None } else { Some(port.parse().ok()?) };
        let hosts = Hosts::parse(&to_ascii(hosts)?.replace(['[', ']'], "").to_ascii_lowercase())?;
        Some(Self { hosts, port })
    }
}

#[derive(Clone, Debug)]
enum Hosts {
    /// A name and its subdomains.
    Domain(String),
    Network(IpNet),
    /// Text in which each `*` stands for any run of characters.
    Pattern(String),
    /// A pattern such as `10.*`, which is not meant for the name `10.example.com`.
    AddressPattern(String),
}

impl Hosts {
    fn parse(text: &str) -> Option<Self> {
        let name = text.trim_matches('.');
        if let Ok(network) = name.parse().or_else(|_| name.parse::<IpAddr>().map(IpNet::from)) {
            return Some(Self::Network(to_canonical(network)));
        }
        let is_numeric = text.starts_with(|first: char| first.is_ascii_digit())
            && text.contains('.')
            && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'*'));
        Some(match (is_numeric, text.contains('*')) {
            (true, true) => Self::AddressPattern(text.to_owned()),
            (true, false) if text.ends_with('.') => Self::AddressPattern(format!("{text}*")),
            // A slip such as `*.` must not turn the proxy off.
            (false, true) if name == "*" => Self::Pattern(text.to_owned()),
            (false, true) => Self::Pattern(text.trim_end_matches('.').to_owned()),
            (_, false) if name.is_empty() => return None,
            (_, false) => Self::Domain(name.to_owned()),
        })
    }

    fn can_match(&self) -> bool {
        let is_name = |name: &str| name.split('.').all(|label| parse_name(label).is_ok());
        match self {
            Self::Domain(name) => {
                let is_broken_address = name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
                is_name(name) && !is_broken_address
            }
            Self::Pattern(pattern) if pattern.contains(':') => {
                pattern.bytes().all(|byte| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'*'))
            }
            Self::Pattern(pattern) => is_name(&pattern.replace('*', "a")),
            Self::AddressPattern(pattern) => {
                let is_octet =
                    |part: &str| part.replace('*', "").parse::<u8>().is_ok() || part == "*";
                pattern.split('.').count() <= 4 && pattern.split('.').all(is_octet)
            }
            Self::Network(_) => true,
        }
    }

    /// A name is never resolved to be compared with a range, and an address is no one's subdomain.
    fn contain(&self, host: &str, address: Option<IpAddr>) -> bool {
        match (self, address) {
            (Self::Domain(domain), None) => {
                host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }
            (Self::Network(network), Some(address)) => network.contains(&address),
            (Self::Pattern(pattern), _) | (Self::AddressPattern(pattern), Some(_)) => {
                fits(pattern, host)
            }
            _ => false,
        }
    }
}

/// Writes each label as a URL's host has it. A `*` can stand beside such a label, but not within it.
fn to_ascii(hosts: &str) -> Option<String> {
    let labels = hosts.split('.').map(|label| match label.is_ascii() {
        true => Some(label.into()),
        false => parse_name(label).ok(),
    });
    Some(labels.collect::<Option<Vec<_>>>()?.join("."))
}

/// An IPv4 range that is written as IPv6, such as `::ffff:10.0.0.0/104`, as IPv4.
fn to_canonical(network: IpNet) -> IpNet {
    let IpAddr::V4(address) = network.addr().to_canonical() else { return network };
    let host_bits = network.max_prefix_len() - network.prefix_len();
    let prefix = (Ipv4Addr::BITS as u8).checked_sub(host_bits);
    prefix.map_or(network, |prefix| Ipv4Net::new_assert(address, prefix).into())
}

fn fits(pattern: &str, host: &str) -> bool {
    let mut pieces = pattern.split('*');
    let (first, last) = (pieces.next().unwrap_or_default(), pieces.next_back().unwrap_or_default());
    let Some(middle) = host.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else {
        return false;
    };
    pieces.try_fold(middle, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}
