//! Integers that start in the low bits of a byte (RFC 7541 5.1).

use super::{Error, Prefix};

#[inline]
pub(super) fn encode(out: &mut Vec<u8>, prefix: Prefix, value: usize) {
    let Some(mut rest) = value.checked_sub(prefix.mask.into()) else {
        out.push(prefix.mark | value as u8);
        return;
    };
    out.push(prefix.mark | prefix.mask);
    while rest >= 0x80 {
        out.push(0x80 | rest as u8);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// Takes at most five bytes. They hold over 2²⁸, which is above every limit and cannot overflow.
#[inline]
pub(super) fn decode(input: &mut &[u8], prefix: Prefix) -> Result<usize, Error> {
    let mut value = usize::from(input.split_off_first().ok_or(Error::Truncated)? & prefix.mask);
    if value < prefix.mask.into() {
        return Ok(value);
    }
    for shift in [0, 7, 14, 21] {
        let byte = input.split_off_first().ok_or(Error::Truncated)?;
        value += usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(value);
        }
    }
    Err(Error::Integer)
}
