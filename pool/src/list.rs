//! Doubly linked lists of slab keys: order is kept, and any member leaves in constant time.
//!
//! A lease and its release take a dozen of these steps. Inlining them, and the steps of
//! `Connections` around them, takes about a quarter off the time of the pair.

/// The ends of one list. Its links are in a [`Links`], which many lists may share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct List {
    front: u32,
    back: u32,
    len: u32,
}

impl List {
    #[inline]
    pub(crate) fn front(&self) -> Option<usize> {
        key(self.front)
    }

    #[inline]
    pub(crate) fn back(&self) -> Option<usize> {
        key(self.back)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl Default for List {
    fn default() -> Self {
        Self { front: NONE, back: NONE, len: 0 }
    }
}

/// One pair of links for each key. A key is in at most one of the lists that share them.
#[derive(Debug, Default)]
pub(crate) struct Links(Vec<Link>);

impl Links {
    #[inline(always)]
    pub(crate) fn push_back(&mut self, list: &mut List, key: usize) {
        self.insert(list, key, Link { previous: list.back, next: NONE });
    }

    #[inline]
    pub(crate) fn push_front(&mut self, list: &mut List, key: usize) {
        self.insert(list, key, Link { previous: NONE, next: list.front });
    }

    /// `next` must be in `list`.
    pub(crate) fn insert_before(&mut self, list: &mut List, key: usize, next: usize) {
        self.insert(list, key, Link { previous: self.0[next].previous, next: next as u32 });
    }

    /// `key` must be in `list`.
    #[inline(always)]
    pub(crate) fn remove(&mut self, list: &mut List, key: usize) {
        let Link { previous, next } = self.0[key];
        *self.next_of(list, previous) = next;
        *self.previous_of(list, next) = previous;
        list.len -= 1;
    }

    pub(crate) fn iter(&self, list: &List) -> impl Iterator<Item = usize> {
        std::iter::successors(list.front(), |&member| key(self.0[member].next))
    }

    pub(crate) fn iter_back(&self, list: &List) -> impl Iterator<Item = usize> {
        std::iter::successors(list.back(), |&member| key(self.0[member].previous))
    }

    #[inline(always)]
    fn insert(&mut self, list: &mut List, key: usize, link: Link) {
        if key >= self.0.len() {
            self.grow(key);
        }
        self.0[key] = link;
        let key = key as u32;
        *self.next_of(list, link.previous) = key;
        *self.previous_of(list, link.next) = key;
        list.len += 1;
    }

    #[cold]
    fn grow(&mut self, key: usize) {
        assert!(key < NONE as usize, "memory runs out before 2^32 entries");
        self.0.resize(key + 1, Link { previous: NONE, next: NONE });
    }

    #[inline(always)]
    fn next_of<'a>(&'a mut self, list: &'a mut List, member: u32) -> &'a mut u32 {
        key(member).map_or(&mut list.front, |member| &mut self.0[member].next)
    }

    #[inline(always)]
    fn previous_of<'a>(&'a mut self, list: &'a mut List, member: u32) -> &'a mut u32 {
        key(member).map_or(&mut list.back, |member| &mut self.0[member].previous)
    }
}

#[derive(Clone, Copy, Debug)]
struct Link {
    previous: u32,
    next: u32,
}

#[inline]
fn key(raw: u32) -> Option<usize> {
    (raw != NONE).then_some(raw as usize)
}

const NONE: u32 = u32::MAX;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeded::for_each_seed;

    #[test]
    fn lists_that_share_links_behave_like_vectors() {
        for_each_seed(20, |rng| {
            let mut links = Links::default();
            let mut lists = [(); 3].map(|()| (List::default(), Vec::new()));
            for _ in 0..500 {
                let key = rng.usize(..24);
                let holder = lists.iter().position(|(_, model)| model.contains(&key));
                let (list, model) = &mut lists[holder.unwrap_or(rng.usize(..3))];
                let at = rng.usize(..=model.len());
                if holder.is_some() {
                    links.remove(list, key);
                    model.retain(|&member| member != key);
                } else {
                    match model.get(at) {
                        _ if at == 0 && rng.bool() => links.push_front(list, key),
                        Some(&next) => links.insert_before(list, key, next),
                        None => links.push_back(list, key),
                    }
                    model.insert(at, key);
                }
                for (list, model) in &lists {
                    assert_eq!(&links.iter(list).take(25).collect::<Vec<_>>(), model);
                    assert_eq!(list.front(), model.first().copied());
                    assert_eq!(list.back(), model.last().copied());
                    assert_eq!((list.len(), list.is_empty()), (model.len(), model.is_empty()));
                }
            }
        });
    }
}
