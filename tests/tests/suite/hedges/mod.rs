//! Hedges: when a copy is sent, which attempt the caller gets, and what becomes of the other.

mod adaptive;
#[cfg(feature = "cookies")]
mod cookies;
mod endings;
mod losers;
mod outcomes;
mod sending;
mod waiting;

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use moorline::{Client, ClientBuilder, Hedge};
use moorline_tests::{Gate, Launch, Peer, Reply, Server, builder, eventually, ms, ok};

/// Settings under which a request that is not answered at once has a copy.
fn hedging() -> ClientBuilder {
    builder().hedge(Hedge::after(ms(5)))
}

fn client() -> Client {
    hedging().launch()
}

/// A server that lets `answer` deal with each request. It is told how many have come before, on any
/// connection. An error closes the connection.
fn scripted(answer: impl Fn(usize, &mut Peer) -> io::Result<()> + Send + Sync + 'static) -> Server {
    let arrivals = AtomicUsize::new(0);
    Server::start(move |mut peer| {
        loop {
            peer.request()?;
            answer(arrivals.fetch_add(1, SeqCst), &mut peer)?;
        }
    })
}

/// A server for a fresh client, whose first request is on the first connection and its copy on the
/// second, whichever is read first. `answer` gets 0 and 1 for those, and 2 for any other.
fn by_role(answer: impl Fn(usize, &mut Peer) -> io::Result<()> + Send + Sync + 'static) -> Server {
    Server::start(move |mut peer| {
        loop {
            let request = peer.request()?;
            answer(if request.earlier == 0 { request.connection.min(2) } else { 2 }, &mut peer)?;
        }
    })
}

/// A server that never answers the first request, and gives all others `reply`.
fn slow_once(reply: Reply) -> Server {
    by_role(move |role, peer| if role == 0 { hang(peer) } else { peer.send(reply.clone()) })
}

/// A server that holds the original and the copy until their gates open. Then each gets its reply, or
/// with `None` loses its connection.
fn gated(replies: [Option<Reply>; 2]) -> (Server, [Gate; 2]) {
    let gates = [Gate::new(), Gate::new()];
    let held = gates.clone();
    let server = by_role(move |role, peer| {
        let Some(gate) = held.get(role) else { return peer.send(ok("later")) };
        peer.wait_for(gate)?;
        match replies[role].clone() {
            Some(reply) => peer.send(reply),
            // A reused connection that dies without a byte would lead to a replay.
            None => peer.interim(103).and(Err(io::ErrorKind::Other.into())),
        }
    });
    (server, gates)
}

/// A server that answers two requests at once, with what `reply` makes of the number of their pair.
fn in_pairs(pairs: usize, reply: fn(usize) -> Reply) -> Server {
    let gates = Vec::from_iter((0..pairs).map(|_| Gate::new()));
    scripted(move |arrival, peer| {
        let pair = arrival / 2;
        if arrival % 2 == 1 {
            gates[pair].open();
        }
        gates[pair].wait();
        peer.send(reply(pair))
    })
}

fn hang(peer: &mut Peer) -> io::Result<()> {
    peer.wait_for(&Gate::new())
}

#[track_caller]
fn arrivals(server: &Server, count: usize) {
    eventually(|| server.requests().len() == count);
}

/// `[requests, hedges, hedges_won]`.
fn counts(client: &Client) -> [u64; 3] {
    let counters = client.stats().counters;
    [counters.requests, counters.hedges, counters.hedges_won]
}
