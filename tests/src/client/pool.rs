//! What the pool of a client holds.

use moorline::{Client, CloseReason, Lease, Stats};

use crate::{Server, block_on, eventually};

/// `[leased, available, pending, connecting]`.
pub fn gauges(stats: &Stats) -> [usize; 4] {
    [stats.leased, stats.available, stats.pending, stats.connecting]
}

/// How many connections have been closed, for each reason that has come up.
pub fn closes(client: &Client) -> Vec<(CloseReason, u64)> {
    client.stats().counters.closes.iter().collect()
}

/// Waits until nothing is leased or pending.
#[track_caller]
pub fn settled(client: &Client) -> Stats {
    eventually(|| matches!(client.stats(), Stats { leased: 0, pending: 0, .. }));
    client.stats()
}

/// Waits until nothing is leased, pending or connecting.
#[track_caller]
pub fn at_rest(client: &Client) {
    eventually(|| matches!(gauges(&client.stats()), [0, _, 0, 0]));
}

/// A lease on a connection to `server`.
#[track_caller]
pub fn lease(client: &Client, server: &Server) -> Lease {
    block_on(client.lease(server.url("/")).acquire()).unwrap()
}
