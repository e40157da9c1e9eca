//! When a second copy of a slow request is sent.

use std::time::Duration;

/// Sends a copy of a request whose answer is late, and takes whichever answers well first.
///
/// ```no_run
/// use std::time::Duration;
///
/// use moorline::{Client, Hedge, ResponseExt};
///
/// let client = Client::builder().hedge(Hedge::adaptive()).build()?;
/// let quote = client.get("https://example.com/quote");
/// let response = quote.hedge(Hedge::after(Duration::from_millis(5))).send().wait()?;
/// println!("the copy answered: {}", response.info().hedge_won);
/// # Ok::<(), moorline::Error>(())
/// ```
///
/// The delay counts from when the whole request has been written. The copy goes to another
/// connection, on another address if the host has one. It is sent only while no other request waits
/// for the route, and while the route's budget, which it shares with retries, allows.
///
/// The first head wins, unless its status is 408, 429 or a 5xx. Such a head, or an error, is the
/// result only if the other attempt does no better. The caller sees one response, and the loser's is
/// thrown away.
///
/// Only a request that is safe to repeat is hedged: its method is idempotent, or it has
/// [`Replay::Always`](crate::Replay::Always), and its body is bytes or a file. A request on a
/// [`Lease`](crate::Lease), or with [`Replay::Never`](crate::Replay::Never), never is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hedge(pub(crate) HedgeDelay);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HedgeDelay {
    Fixed(Duration),
    Adaptive,
}

impl Hedge {
    /// Sends the copy when the request has had no answer for `delay`.
    pub const fn after(delay: Duration) -> Self {
        Self(HedgeDelay::Fixed(delay))
    }

    /// Sends the copy when the request has waited longer than nearly all of its route's last 256
    /// did. The copies add at most 4.5% to the route's requests, and three at the start.
    pub const fn adaptive() -> Self {
        Self(HedgeDelay::Adaptive)
    }
}
