//! The headers that one request has of its own.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::headers::{self, too_many_headers};
use super::packed::{Header, Packed};
use super::{Error, IntoHeaderName, IntoHeaderValue};

/// They stay packed for as long as each has a new name. Whatever must merge or remove one works on
/// the map, by the rules in [`headers`].
#[derive(Clone)]
pub(crate) enum RequestHeaders {
    Packed(Packed),
    Map(HeaderMap),
}

impl RequestHeaders {
    /// Checks a header that the user gave, and [`add`](headers::add)s it.
    #[inline]
    pub(crate) fn add(
        &mut self,
        name: impl IntoHeaderName,
        value: impl IntoHeaderValue,
        is_secret: bool,
    ) -> Result<(), Error> {
        if let (Some(name), Some(value)) = (name.as_name_bytes(), value.as_value_bytes())
            && self.pack(name, value, is_secret)
        {
            return Ok(());
        }
        let (name, value) = headers::checked(name, value)?;
        self.add_checked(name, value, is_secret)
    }

    /// Gives `name` this one value.
    pub(crate) fn set(&mut self, name: HeaderName, value: HeaderValue) -> Result<(), Error> {
        if self.pack(name.as_ref(), value.as_bytes(), value.is_sensitive()) {
            return Ok(());
        }
        self.as_map_mut().try_insert(name, value).map(drop).map_err(too_many_headers)
    }

    /// Takes the values of `later`, in place of those that it has under the same names.
    pub(crate) fn replace(&mut self, later: HeaderMap) -> Result<(), Error> {
        if self.is_empty() {
            *self = Self::Map(later);
            return Ok(());
        }
        headers::replace(self.as_map_mut(), &later)
    }

    pub(crate) fn as_map_mut(&mut self) -> &mut HeaderMap {
        match self {
            Self::Map(map) => map,
            Self::Packed(packed) => {
                *self = Self::Map(packed.to_map());
                self.as_map_mut()
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::Packed(packed) => packed.is_empty(),
            Self::Map(map) => map.is_empty(),
        }
    }

    /// The first value of `name`.
    #[inline]
    pub(crate) fn get(&self, name: &HeaderName) -> Option<&[u8]> {
        match self {
            Self::Packed(packed) if packed.is_empty() => None,
            Self::Packed(packed) => packed.get(name.as_ref()),
            Self::Map(map) => map.get(name).map(HeaderValue::as_bytes),
        }
    }

    #[inline]
    pub(crate) fn contains(&self, name: &HeaderName) -> bool {
        self.get(name).is_some()
    }

    pub(crate) fn for_each<'a>(&'a self, visit: impl FnMut(Header<'a>)) {
        match self {
            Self::Packed(packed) => packed.iter().for_each(visit),
            Self::Map(map) => map.iter().map(Header::from).for_each(visit),
        }
    }

    fn add_checked(
        &mut self,
        name: HeaderName,
        mut value: HeaderValue,
        is_secret: bool,
    ) -> Result<(), Error> {
        value.set_sensitive(is_secret || value.is_sensitive());
        if self.pack(name.as_ref(), value.as_bytes(), value.is_sensitive()) {
            return Ok(());
        }
        headers::add(self.as_map_mut(), name, value)
    }

    fn pack(&mut self, name: &[u8], value: &[u8], is_sensitive: bool) -> bool {
        match self {
            Self::Packed(packed) => packed.push(name, value, is_sensitive),
            Self::Map(_) => false,
        }
    }
}

impl Default for RequestHeaders {
    fn default() -> Self {
        Self::Packed(Packed::default())
    }
}

/// Shows names only, as values may be secret.
impl std::fmt::Debug for RequestHeaders {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut list = f.debug_list();
        self.for_each(|header| _ = list.entry(&super::ascii(header.name)));
        list.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Sent = Vec<(Vec<u8>, Vec<u8>, bool)>;

    fn sent(headers: &RequestHeaders) -> Sent {
        let mut sent = Sent::new();
        headers.for_each(|it| sent.push((it.name.to_vec(), it.value.to_vec(), it.is_sensitive)));
        sent
    }

    #[test]
    fn any_headers_give_what_a_header_map_would() {
        let (long_name, long_value) = ("n".repeat(256), "v".repeat(1 << 16));
        let odd_names = ["Cookie", "cookie", "AUTHORIZATION", "a.b", "a b", "é", "", &long_name];
        let odd_values = ["", " a\tb ", "a\r\nb: c", "\0", "\x7f", "é", "a=1; b=2", &long_value];
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut packed = RequestHeaders::default();
            let mut mapped = RequestHeaders::Map(HeaderMap::new());
            for _ in 0..random.usize(..48) {
                let mut pick = |odd: [&str; 8]| match odd.get(random.usize(..120)) {
                    Some(&text) => text.to_owned(),
                    None => format!("{}-{}", random.alphabetic(), random.u8(..20)),
                };
                let (name, value, is_secret) = (pick(odd_names), pick(odd_values), random.bool());
                let [first, second] = [&mut packed, &mut mapped]
                    .map(|it| it.add(&name, &value, is_secret).map_err(|error| error.to_string()));
                assert_eq!(first, second, "seed {seed}");
                if let Ok(name) = name.parse() {
                    assert_eq!(packed.get(&name), mapped.get(&name), "seed {seed}");
                }
            }
            assert_eq!(sent(&packed), sent(&mapped), "seed {seed}");
        }
    }
}
