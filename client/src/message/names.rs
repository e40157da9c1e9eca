//! Remembers the header names that servers send, since each unusual one costs an allocation.

use foldhash::HashMap;
use http::HeaderName;
use http::header::InvalidHeaderName;

/// Names, by their bytes as they came.
#[derive(Default)]
pub(crate) struct NameCache(HashMap<Box<[u8]>, HeaderName>);

impl NameCache {
    pub(super) fn parse(&mut self, text: &[u8]) -> Result<HeaderName, InvalidHeaderName> {
        if let Some(name) = self.0.get(text) {
            return Ok(name.clone());
        }
        let name = HeaderName::from_bytes(text)?;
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
