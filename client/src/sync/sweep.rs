//! Lists whose entries die elsewhere, and are not taken out then.

/// Adds `entry`, after dropping the dead ones if the list is full. So the list stays within a few
/// times the most that have been alive, at a constant cost for each entry.
pub(crate) fn push_sweeping<T>(list: &mut Vec<T>, entry: T, is_alive: impl FnMut(&T) -> bool) {
    if list.len() == list.capacity() {
        list.retain(is_alive);
        list.reserve(list.len());
    }
    list.push(entry);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_living_stay_and_the_dead_do_not_pile_up() {
        let mut list = Vec::new();
        for entry in 0..10_000 {
            push_sweeping(&mut list, entry, |&other| other + 10 > entry);
            assert!(list.len() <= 40);
        }
        assert!(list.ends_with(&Vec::from_iter(9_990..10_000)));
    }
}
