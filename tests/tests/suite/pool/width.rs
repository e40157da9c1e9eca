//! Under HTTP/2 a sustained load uses every reactor, and every address of its host.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::net::SocketAddr;
use std::sync::Arc;

use moorline::{Client, ResponseExt};
use moorline_tests::{
    Launch, Mode, Peer, Protocol, Refusing, Server, builder, eventually, ip, loopback, ms, outlast,
    thread_name,
};
use parking_lot::Mutex;

#[test]
fn callbacks_that_keep_sending_are_spread_over_reactors_and_addresses() {
    for (reactors, addresses) in [(3, 1), (1, 3), (2, 2), (1, 1)] {
        let reactors = Mode::reactors(reactors);
        let reserved = Refusing::new();
        let port = reserved.address().port();
        let start = |host| Protocol::Http1.server().at(loopback(host, port)).start(answer_all);
        let servers = Vec::from_iter((2..2 + addresses).map(start));
        let client = builder()
            .http2_prior_knowledge()
            .http2_max_streams(usize::MAX)
            .io_threads(reactors)
            .resolve("wide.test", (2..2 + addresses).map(ip))
            .launch();
        let tally = Arc::new(Tally::default());
        for _ in 0..64 {
            keep_sending(client.clone(), format!("http://wide.test:{port}/"), tally.clone());
        }

        let width = reactors.max(addresses.into());
        eventually(|| tally.lock().len() == width);
        // A connection too many would have been opened by then.
        outlast(ms(600));
        tally.lock().clear();
        eventually(|| tally.lock().values().filter(|&&answers| answers > 1000).count() == width);

        let (threads, peers): (HashSet<_>, HashSet<_>) = tally.lock().keys().cloned().unzip();
        assert_eq!((threads.len(), peers.len()), (reactors, servers.len()));
        assert_eq!(servers.iter().map(Server::accepts).sum::<usize>(), width);
        client.shutdown(ms(0)).unwrap();
    }
}

/// How many answers each reactor has had from each address.
type Tally = Mutex<HashMap<(String, SocketAddr), usize>>;

/// Sends each request from the callback of the last, until the client is shut down.
fn keep_sending(client: Client, url: String, tally: Arc<Tally>) {
    _ = client.get(&url).send_then(move |result| {
        if let Ok(response) = result {
            *tally.lock().entry((thread_name(), response.info().peer.unwrap())).or_default() += 1;
            keep_sending(client, url, tally);
        }
    });
}

/// Answers each HEADERS frame with an empty 200, with no limit on streams.
fn answer_all(mut peer: Peer) -> io::Result<()> {
    const HEADERS: u8 = 1;
    const SETTINGS: u8 = 4;
    const ACK: u8 = 1;
    const END_STREAM_AND_HEADERS: u8 = 5;
    const STATUS_200: u8 = 0x88;

    peer.read_exact(&mut [0; 24])?;
    peer.send(vec![0, 0, 0, SETTINGS, 0, 0, 0, 0, 0])?;
    loop {
        let mut head = [0; 9];
        peer.read_exact(&mut head)?;
        let [high, middle, low, kind, flags, stream @ ..] = head;
        peer.read_exact(&mut vec![0; u32::from_be_bytes([0, high, middle, low]) as usize])?;
        if kind == HEADERS {
            let head = [0, 0, 1, HEADERS, END_STREAM_AND_HEADERS];
            peer.send([&head[..], &stream, &[STATUS_200]].concat())?;
        } else if kind == SETTINGS && flags != ACK {
            peer.send(vec![0, 0, 0, SETTINGS, ACK, 0, 0, 0, 0])?;
        }
    }
}
