//! Remembers the header names that servers send, since each unusual one costs an allocation.

use foldhash::HashMap;
use http::HeaderName;
use http::header::InvalidHeaderName;

use super::headers::is_credential;

/// Names, by their bytes as they came.
#[derive(Default)]
pub(crate) struct NameCache(HashMap<Box<[u8]>, Name>);

#[derive(Clone)]
pub(super) struct Name {
    pub(super) parsed: HeaderName,
    pub(super) is_credential: bool,
}

impl NameCache {
    #[inline]
    pub(super) fn parse(&mut self, text: &[u8]) -> Result<Name, InvalidHeaderName> {
        match self.0.get(text) {
            Some(name) => Ok(name.clone()),
            None => self.learn(text),
        }
    }

    #[cold]
    fn learn(&mut self, text: &[u8]) -> Result<Name, InvalidHeaderName> {
        let parsed = HeaderName::from_bytes(text)?;
        let name = Name { is_credential: is_credential(parsed.as_ref()), parsed };
        if text.len() <= LONGEST_NAME {
            if self.0.len() == MOST_NAMES {
                self.0.clear();
            }
            self.0.insert(text.into(), name.clone());
        }
        Ok(name)
    }
}

// A server that never repeats a name can fill about 100 KiB.
const MOST_NAMES: usize = 448;
const LONGEST_NAME: usize = 64;
