//! A binary min-heap of slab keys that knows where each key is, so that an entry can be changed or
//! removed in logarithmic time and leaves nothing behind.
//!
//! A `BTreeSet` is about as fast, but allocates under the lock for every seventh request that
//! queues.

#[derive(Debug)]
pub(crate) struct Heap<P> {
    entries: Vec<(P, usize)>,
    /// For each key, its index in `entries`.
    positions: Vec<Option<u32>>,
}

impl<P: Copy + Ord> Heap<P> {
    /// The lowest priority and its key.
    pub(crate) fn peek(&self) -> Option<(P, usize)> {
        self.entries.first().copied()
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn contains(&self, key: usize) -> bool {
        self.positions.get(key).is_some_and(Option::is_some)
    }

    /// Adds, moves or, with `None`, removes `key`.
    pub(crate) fn set(&mut self, key: usize, priority: Option<P>) {
        let position = self.positions.get(key).copied().flatten().map(|at| at as usize);
        let moved = match (position, priority) {
            (None, None) => return,
            (None, Some(priority)) => {
                self.positions.resize(self.positions.len().max(key + 1), None);
                self.entries.push((priority, key));
                self.entries.len() - 1
            }
            (Some(at), Some(priority)) => {
                self.entries[at].0 = priority;
                at
            }
            (Some(at), None) => {
                self.positions[key] = None;
                self.entries.swap_remove(at);
                at
            }
        };
        if moved < self.entries.len() {
            self.sift(moved);
        }
    }

    fn sift(&mut self, mut at: usize) {
        let entry = self.entries[at];
        while at > 0 && entry < self.entries[(at - 1) / 2] {
            self.place(at, self.entries[(at - 1) / 2]);
            at = (at - 1) / 2;
        }
        while let Some(child) = (2 * at + 1..self.entries.len().min(2 * at + 3))
            .min_by_key(|&child| self.entries[child])
            .filter(|&child| self.entries[child] < entry)
        {
            self.place(at, self.entries[child]);
            at = child;
        }
        self.place(at, entry);
    }

    fn place(&mut self, at: usize, entry: (P, usize)) {
        self.entries[at] = entry;
        self.positions[entry.1] = Some(at as u32);
    }
}

impl<P> Default for Heap<P> {
    fn default() -> Self {
        Self { entries: Vec::new(), positions: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeded::for_each_seed;

    #[test]
    fn the_top_is_what_a_search_of_every_key_finds() {
        for_each_seed(20, |rng| {
            let (mut heap, mut model) = (Heap::default(), vec![None; rng.usize(1..70)]);
            for _ in 0..1000 {
                let (key, priority) = match (rng.u8(..4), heap.peek()) {
                    (0, Some((_, top))) => (top, None),
                    (1, _) => (rng.usize(..model.len()), None),
                    _ => (rng.usize(..model.len()), Some(rng.u8(..40))),
                };
                heap.set(key, priority);
                model[key] = priority;
                let present = || model.iter().zip(0..).filter_map(|(&at, key)| Some((at?, key)));
                assert_eq!(heap.peek(), present().min());
                assert_eq!(heap.len(), present().count());
                assert_eq!(heap.contains(key), priority.is_some());
            }
        });
    }
}
