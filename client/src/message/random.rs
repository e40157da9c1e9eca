//! Bytes that a peer must not be able to guess.

use super::{Error, ErrorKind};

pub(crate) fn random_bytes<const N: usize>(purpose: &str) -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| {
        let message = format!("the system gives no random bytes for {purpose}");
        Error::new(ErrorKind::OutOfResources, message).with_source(cause)
    })?;
    Ok(bytes)
}
