//! The settings that only a SOCKS proxy has.

use crate::message::{Error, ErrorKind};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Socks {
    pub(crate) version: SocksVersion,
    /// Whether the proxy looks the origin's name up, and not the client.
    pub(crate) takes_names: bool,
    /// A user and a password.
    login: Option<[Box<[u8]>; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum SocksVersion {
    Four,
    Five,
}

impl Socks {
    /// `scheme` is one of those that start with `socks`.
    pub(super) fn of_scheme(scheme: &str) -> Self {
        let version =
            if scheme.starts_with("socks4") { SocksVersion::Four } else { SocksVersion::Five };
        Self { version, takes_names: !matches!(scheme, "socks4" | "socks5"), login: None }
    }

    pub(super) fn scheme(&self) -> &'static str {
        match (self.version, self.takes_names) {
            (SocksVersion::Four, false) => "socks4",
            (SocksVersion::Four, true) => "socks4a",
            (SocksVersion::Five, false) => "socks5",
            (SocksVersion::Five, true) => "socks5h",
        }
    }

    /// Version 5 puts each part behind a length of one byte (RFC 1929 2). Version 4 ends the user
    /// with a zero, and has no password.
    pub(super) fn log_in(&mut self, user: &[u8], password: &[u8]) -> Result<(), Error> {
        let refuse = |message| Err(Error::new(ErrorKind::Proxy, message).with_setting("proxy"));
        if user.len().max(password.len()) > usize::from(u8::MAX) {
            return refuse("a user or password for SOCKS cannot be longer than 255 bytes");
        }
        if self.version == SocksVersion::Four && user.contains(&0) {
            return refuse("a user for SOCKS4 cannot hold a zero byte");
        }
        self.login = Some([user.into(), password.into()]);
        Ok(())
    }

    pub(crate) fn login(&self) -> Option<[&[u8]; 2]> {
        self.login.as_ref().map(|[user, password]| [&**user, &**password])
    }
}

/// RFC 1928 3.
pub(super) const PORT: u16 = 1080;
