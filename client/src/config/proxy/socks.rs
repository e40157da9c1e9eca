//! The settings that only a SOCKS5 proxy has.

use crate::message::{Error, ErrorKind};

/// Who looks the origin's name up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Lookup {
    Local,
    Remote,
}

/// A user and a password that each fit behind a length of one byte (RFC 1929 2).
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Login {
    user: Box<[u8]>,
    password: Box<[u8]>,
}

impl Login {
    pub(super) fn new(user: &[u8], password: &[u8]) -> Result<Self, Error> {
        if user.len().max(password.len()) > usize::from(u8::MAX) {
            let message = "a user or password for SOCKS5 cannot be longer than 255 bytes";
            return Err(Error::new(ErrorKind::Proxy, message).with_setting("proxy"));
        }
        Ok(Self { user: user.into(), password: password.into() })
    }

    pub(crate) fn parts(&self) -> [&[u8]; 2] {
        [&self.user, &self.password]
    }
}

/// RFC 1928 3.
pub(super) const PORT: u16 = 1080;
