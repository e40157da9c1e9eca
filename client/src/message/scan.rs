//! Tests every byte of a short text.

/// Whether all bytes pass `test`, which must have no branch.
///
/// The compiler vectorises a plain loop too, but leaves the last 31 bytes to a scalar one, and most
/// names and values are no longer. Here the last block overlaps the one before.
#[inline]
pub(super) fn all_bytes(text: &[u8], test: impl Fn(u8) -> bool) -> bool {
    let all = |block: &[u8]| block.iter().fold(true, |so_far, &byte| so_far & test(byte));
    if let Some(last) = text.last_chunk::<16>() {
        return text.as_chunks::<16>().0.iter().all(|block| all(block)) && all(last);
    }
    match (text.first_chunk::<8>(), text.last_chunk::<8>()) {
        (Some(first), Some(last)) => all(first) & all(last),
        _ => all(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_byte_is_found_at_every_place_of_every_length() {
        for length in 0..70 {
            let mut text = vec![b'a'; length];
            assert!(all_bytes(&text, |byte| byte == b'a'));
            for place in 0..length {
                text[place] = b'\n';
                assert!(!all_bytes(&text, |byte| byte == b'a'), "{place} of {length}");
                text[place] = b'a';
            }
        }
    }
}
