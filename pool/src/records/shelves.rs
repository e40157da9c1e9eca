//! A route's connections of one vacancy, sorted so that the best for a demand is found at once.

use foldhash::HashMap;

use super::{Connection, Outlook};
use crate::Types;
use crate::list::{Links, List};

/// Each list is in the order in which its connections were put there.
#[derive(Debug)]
pub(super) struct Shelves<T: Types> {
    pub(super) by_tag: HashMap<T::Tag, List>,
    /// Untagged connections, but for those in `replaced`.
    pub(super) by_owner: Vec<List>,
    pub(super) replaced: List,
    pub(super) len: usize,
}

impl<T: Types> Shelves<T> {
    #[inline(always)]
    pub(super) fn add(&mut self, links: &mut Links, key: usize, record: &Connection<T>) {
        links.push_back(self.shelf(record), key);
        self.len += 1;
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, links: &mut Links, key: usize, record: &Connection<T>) {
        self.len -= 1;
        let shelf = self.shelf(record);
        links.remove(shelf, key);
        if let Some(tag) = &record.tag
            && shelf.is_empty()
        {
            self.by_tag.remove(tag);
        }
    }

    #[inline(always)]
    fn shelf(&mut self, record: &Connection<T>) -> &mut List {
        if let Some(tag) = &record.tag {
            return self.by_tag.entry(tag.clone()).or_default();
        }
        if record.outlook == Outlook::Replaced {
            return &mut self.replaced;
        }
        let owner = record.home.expect("a connection with a vacancy has been dialled").owner;
        if owner >= self.by_owner.len() {
            self.by_owner.resize(owner + 1, List::default());
        }
        &mut self.by_owner[owner]
    }
}

impl<T: Types> Default for Shelves<T> {
    fn default() -> Self {
        Self { by_tag: HashMap::default(), by_owner: Vec::new(), replaced: List::default(), len: 0 }
    }
}
