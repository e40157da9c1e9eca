//! Which content codings of a response are undone (RFC 9110 8.4 and 12.5.3).

use crate::message::{Error, ErrorKind, list_items};

/// The codings that this build can undo.
pub(crate) const ACCEPT_ENCODING: Option<&str> =
    match (cfg!(feature = "zstd"), cfg!(feature = "brotli"), cfg!(feature = "gzip")) {
        (false, false, false) => None,
        (false, false, true) => Some("gzip, deflate"),
        (false, true, false) => Some("br"),
        (false, true, true) => Some("br, gzip, deflate"),
        (true, false, false) => Some("zstd"),
        (true, false, true) => Some("zstd, gzip, deflate"),
        (true, true, false) => Some("zstd, br"),
        (true, true, true) => Some("zstd, br, gzip, deflate"),
    };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    #[cfg(feature = "gzip")]
    Gzip,
    #[cfg(feature = "gzip")]
    Deflate,
    #[cfg(feature = "brotli")]
    Brotli,
    #[cfg(feature = "zstd")]
    Zstd,
}

impl Coding {
    /// `None` for a coding that this build lacks.
    fn named(name: &[u8]) -> Option<Self> {
        let known = NAMES.iter().find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()));
        known.map(|&(_, coding)| coding)
    }
}

/// What the caller's own `Accept-Encoding` allows. Without one, every coding is accepted.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Accepted {
    is_stated: bool,
    /// What the header says of each coding that it names.
    named: [Option<bool>; 4],
    /// What `*` says of the rest.
    others: bool,
}

impl Accepted {
    /// Takes in one line of the header.
    pub(crate) fn read(&mut self, value: &[u8]) {
        self.is_stated = true;
        for item in list_items(value) {
            let mut parts = item.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
            let name = parts.next().unwrap_or_default();
            let is_accepted = !parts.any(is_zero_weight);
            if name == b"*" {
                self.others = is_accepted;
            } else if let Some(coding) = Coding::named(name) {
                self.named[coding as usize] = Some(is_accepted);
            }
        }
    }

    fn allows(&self, coding: Coding) -> bool {
        !self.is_stated || self.named[coding as usize].unwrap_or(self.others)
    }
}

/// The codings to undo, in that order, given the values of `Content-Encoding`.
///
/// There are none if any of them is unknown or was not accepted: the body then stays as it came.
pub(crate) fn to_undo<'a>(
    values: impl Iterator<Item = &'a [u8]>,
    accepted: &Accepted,
) -> Result<Vec<Coding>, Error> {
    let names = values.flat_map(list_items).filter(|name| !name.eq_ignore_ascii_case(b"identity"));
    let codings = names.map(|name| Coding::named(name).filter(|&coding| accepted.allows(coding)));
    let mut codings = codings.collect::<Option<Vec<_>>>().unwrap_or_default();
    if codings.len() > MOST_LAYERS {
        let count = codings.len();
        let message = format!(
            "the response body is compressed {count} times, and the limit is {MOST_LAYERS}"
        );
        return Err(Error::new(ErrorKind::Decode, message).with_setting("decompress"));
    }
    codings.reverse();
    Ok(codings)
}

fn is_zero_weight(parameter: &[u8]) -> bool {
    let Some((name, weight)) = str::from_utf8(parameter).ok().and_then(|it| it.split_once('='))
    else {
        return false;
    };
    name.trim().eq_ignore_ascii_case("q") && weight.trim().parse() == Ok(0.0_f32)
}

const NAMES: &[(&str, Coding)] = &[
    #[cfg(feature = "gzip")]
    ("gzip", Coding::Gzip),
    #[cfg(feature = "gzip")]
    ("x-gzip", Coding::Gzip),
    #[cfg(feature = "gzip")]
    ("deflate", Coding::Deflate),
    #[cfg(feature = "brotli")]
    ("br", Coding::Brotli),
    #[cfg(feature = "zstd")]
    ("zstd", Coding::Zstd),
];
/// Two come from a proxy that compresses again. curl, urllib3 and Node stop at five too.
const MOST_LAYERS: usize = 5;
