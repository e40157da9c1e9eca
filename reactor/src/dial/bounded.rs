//! Keeps the maps of names and addresses from growing with every host that was ever dialled.

use std::collections::HashMap;

/// If the map is full, its lower half by `rank` goes, so that the cost of each insert is constant.
pub(super) fn make_room<K, V, R: Ord + Copy>(map: &mut HashMap<K, V>, rank: impl Fn(&V) -> R) {
    if map.len() >= MOST_ENTRIES {
        let mut ranks = Vec::from_iter(map.values().map(&rank));
        let median = *ranks.select_nth_unstable(MOST_ENTRIES / 2).1;
        map.retain(|_, value| rank(value) > median);
    }
}

/// A map that has just lost half of its entries still serves 10,000 routes.
pub(super) const MOST_ENTRIES: usize = 24_576;
