//! The static table (RFC 7541 appendix A). Indices start at 1.

use crate::fields::Name;

pub(super) const LENGTH: usize = 61;

/// What the table has of a field.
pub(super) enum Found {
    Field(usize),
    Name(usize),
    Nothing,
}

/// The name, the value and the kind of name at `index`, which is from 1 to [`LENGTH`].
#[inline]
pub(super) fn get(index: usize) -> (&'static [u8], &'static [u8], Name) {
    let (name, value) = FIELDS[index - 1];
    (name.as_bytes(), value.as_bytes(), NAMES[index - 1])
}

#[inline]
pub(super) fn find(name: &[u8], value: &[u8]) -> Found {
    let mut found = Found::Nothing;
    let mut candidates = BY_NAME_LENGTH.get(name.len()).copied().unwrap_or(0);
    while candidates != 0 {
        let index = candidates.trailing_zeros() as usize;
        candidates &= candidates - 1;
        let (its_name, its_value, _) = get(index);
        if its_name.last() == name.last() && its_name == name {
            if its_value == value {
                return Found::Field(index);
            }
            found = Found::Name(index);
        }
    }
    found
}

/// For each length, a bit for each index whose name is that long.
static BY_NAME_LENGTH: [u64; 28] = {
    let mut sets = [0; 28];
    let mut index = 1;
    while index <= LENGTH {
        sets[FIELDS[index - 1].0.len()] |= 1 << index;
        index += 1;
    }
    sets
};

static NAMES: [Name; LENGTH] = {
    let mut names = [Name::Ordinary; LENGTH];
    let mut place = 0;
    while place < LENGTH {
        names[place] = Name::of(FIELDS[place].0.as_bytes());
        place += 1;
    }
    names
};

static FIELDS: [(&str, &str); LENGTH] = [
    (":authority", ""),
    (":method", "GET"),
    (":method", "POST"),
    (":path", "/"),
    (":path", "/index.html"),
    (":scheme", "http"),
    (":scheme", "https"),
    (":status", "200"),
    (":status", "204"),
    (":status", "206"),
    (":status", "304"),
    (":status", "400"),
    (":status", "404"),
    (":status", "500"),
    ("accept-charset", ""),
    ("accept-encoding", "gzip, deflate"),
    ("accept-language", ""),
    ("accept-ranges", ""),
    ("accept", ""),
    ("access-control-allow-origin", ""),
    ("age", ""),
    ("allow", ""),
    ("authorization", ""),
    ("cache-control", ""),
    ("content-disposition", ""),
    ("content-encoding", ""),
    ("content-language", ""),
    ("content-length", ""),
    ("content-location", ""),
    ("content-range", ""),
    ("content-type", ""),
    ("cookie", ""),
    ("date", ""),
    ("etag", ""),
    ("expect", ""),
    ("expires", ""),
    ("from", ""),
    ("host", ""),
    ("if-match", ""),
    ("if-modified-since", ""),
    ("if-none-match", ""),
    ("if-range", ""),
    ("if-unmodified-since", ""),
    ("last-modified", ""),
    ("link", ""),
    ("location", ""),
    ("max-forwards", ""),
    ("proxy-authenticate", ""),
    ("proxy-authorization", ""),
    ("range", ""),
    ("referer", ""),
    ("refresh", ""),
    ("retry-after", ""),
    ("server", ""),
    ("set-cookie", ""),
    ("strict-transport-security", ""),
    ("transfer-encoding", ""),
    ("user-agent", ""),
    ("vary", ""),
    ("via", ""),
    ("www-authenticate", ""),
];
