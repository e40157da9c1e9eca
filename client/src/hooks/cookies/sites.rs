//! The cookies of a jar, by site, and which of them make room.
//!
//! Each call looks at the cookies of one site, and of one more if the jar is full.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use super::cookie::{Cookie, Refusal};
use super::place::Place;

pub(super) struct Sites {
    most_per_site: usize,
    most_in_all: usize,
    /// None is empty.
    by_name: HashMap<Arc<str>, Site>,
    /// The first gives up a cookie when the jar is full.
    by_rank: BTreeMap<Rank, Arc<str>>,
    count: usize,
    clock: Tick,
}

/// Counts the uses of sites, from 1. So no two have one rank, and a new site has nobody's.
type Tick = u64;

#[derive(Default)]
struct Site {
    /// In the order in which they are sent: by the length of their paths, and then oldest first.
    entries: Vec<Entry>,
    used: Tick,
}

struct Entry {
    cookie: Cookie,
    used: Tick,
}

/// Sites that have more than their share come first, so that a flood evicts itself. The others go
/// by disuse and not by size, or a jar full of stale small sites would have no room for a login.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    excess: Reverse<usize>,
    used: Tick,
}

impl Sites {
    pub(super) fn new(most_per_site: usize, most_in_all: usize) -> Self {
        let (by_name, by_rank) = Default::default();
        Self { most_per_site, most_in_all, by_name, by_rank, count: 0, clock: 0 }
    }

    /// Keeps a cookie from `place`. One that has expired only removes the one that it replaces.
    pub(super) fn insert(
        &mut self,
        cookie: Cookie,
        place: &Place,
        now: SystemTime,
    ) -> Result<(), Refusal> {
        let most = self.most_per_site;
        self.clock += 1;
        self.edit(place.site(), Some(self.clock), now, |site| {
            let inserted = site.insert(cookie, place);
            site.drop_expired(now);
            if site.entries.len() > most {
                site.evict();
            }
            inserted
        })?;
        if self.count > self.most_in_all
            && let Some(name) = self.by_rank.values().next().cloned()
        {
            let count = self.by_name[&name].entries.len();
            self.edit(&name, None, now, |site| {
                // A cookie that has expired may have made the room.
                if site.entries.len() == count {
                    site.evict();
                }
            });
        }
        Ok(())
    }

    /// Shows `visit` the cookies for `place`, which counts as their use.
    pub(super) fn visit(&mut self, place: &Place, now: SystemTime, mut visit: impl FnMut(&Cookie)) {
        self.clock += 1;
        self.edit(place.site(), Some(self.clock), now, |site| {
            for entry in site.entries.iter_mut().filter(|it| it.cookie.is_for(place)) {
                entry.used = site.used;
                visit(&entry.cookie);
            }
        });
    }

    pub(super) fn remove(&mut self, name: &[u8], place: &Place, now: SystemTime) {
        self.edit(place.site(), None, now, |site| {
            site.entries
                .retain(|Entry { cookie, .. }| *cookie.name != *name || !cookie.is_for(place));
        });
    }

    /// Includes those that have expired since their site's last use.
    pub(super) fn all(&self) -> impl Iterator<Item = &Cookie> {
        self.by_rank.values().flat_map(|name| &self.by_name[name].entries).map(|it| &it.cookie)
    }

    /// A table with these limits, and no cookies.
    pub(super) fn emptied(&self) -> Self {
        Self::new(self.most_per_site, self.most_in_all)
    }

    /// Lets `change` have the live cookies of a site, and keeps the count and the ranks true.
    fn edit<R>(
        &mut self,
        name: &str,
        used: Option<Tick>,
        now: SystemTime,
        change: impl FnOnce(&mut Site) -> R,
    ) -> R {
        let (key, site) = self.by_name.remove_entry(name).unzip();
        let mut site = site.unwrap_or_default();
        self.by_rank.remove(&site.rank());
        self.count -= site.entries.len();
        site.used = used.unwrap_or(site.used);
        site.drop_expired(now);
        let result = change(&mut site);
        self.count += site.entries.len();
        if !site.entries.is_empty() {
            // A site that has shrunk must not keep its memory outside the count.
            site.entries.shrink_to(4 * site.entries.len());
            let key = key.unwrap_or_else(|| name.into());
            self.by_rank.insert(site.rank(), key.clone());
            self.by_name.insert(key, site);
        }
        result
    }
}

impl Site {
    fn insert(&mut self, cookie: Cookie, place: &Place) -> Result<(), Refusal> {
        let is_shadowed = |it: &Entry| it.cookie.is_secure() && cookie.shadows(&it.cookie);
        if !place.is_secure && self.entries.iter().any(is_shadowed) {
            return Err("the URL is plain HTTP, and a `Secure` cookie has this name");
        }
        let new = Entry { cookie, used: self.used };
        match self.entries.iter_mut().find(|old| new.cookie.replaces(&old.cookie)) {
            Some(old) => *old = new,
            None => {
                let length = new.cookie.path().len();
                let at = self.entries.partition_point(|it| it.cookie.path().len() >= length);
                self.entries.insert(at, new);
            }
        }
        Ok(())
    }

    fn drop_expired(&mut self, now: SystemTime) {
        self.entries.retain(|entry| !entry.cookie.has_expired(now));
    }

    /// `Secure` cookies go last, so that plain HTTP cannot flood one out and then set its own.
    fn evict(&mut self) {
        let worth = |entry: &Entry| (entry.cookie.is_secure(), entry.used);
        let least = self.entries.iter().enumerate().min_by_key(|(_, entry)| worth(entry));
        if let Some((index, _)) = least {
            self.entries.remove(index);
        }
    }

    fn rank(&self) -> Rank {
        Rank { excess: Reverse(self.entries.len().saturating_sub(SHARE)), used: self.used }
    }
}

/// What RFC 6265 6.1 promises a domain.
const SHARE: usize = 50;
