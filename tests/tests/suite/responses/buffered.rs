//! A streamed body as a `BufRead`.

use std::io::{BufRead, Read};

use http_body::Body as _;
use moorline::{Error, ErrorKind};
use moorline_tests::{
    Fetch, MIB, SHORT, Server, assert_same, beginning, block_on, client, dawdle, in_pieces, noise,
    ok, settled,
};

#[test]
fn lines_are_whole_however_the_body_is_cut() {
    let server = Server::replying(|_| in_pieces(200, &[], ["on", "e\ntw", "o\n\nthree"]));
    let lines = client().get(server.url("/")).stream().lines();
    assert_eq!(Vec::from_iter(lines.map(Result::unwrap)), ["one", "two", "", "three"]);
}

#[test]
fn any_mix_of_the_ways_to_read_loses_nothing() {
    let (sent, client) = (noise(2 * MIB), client());
    let copy = sent.clone();
    let server = Server::replying(move |_| ok(&copy));
    let (mut body, mut got) = (client.get(server.url("/")).stream(), Vec::new());
    let mut random = fastrand::Rng::with_seed(1);
    while got.len() < MIB {
        let most = random.usize(..5000);
        match random.u8(..20) {
            0 => got.extend(block_on(body.chunk()).unwrap().unwrap()),
            1..10 => _ = Read::take(&mut body, most as u64).read_to_end(&mut got).unwrap(),
            _ => {
                let buffer = body.fill_buf().unwrap();
                let taken = most.min(buffer.len());
                got.extend_from_slice(&buffer[..taken]);
                body.consume(taken);
            }
        }
        assert_eq!(body.remaining(), Some((sent.len() - got.len()) as u64));
    }
    body.fill_buf().unwrap();
    got.extend(block_on(body.bytes()).unwrap());
    assert_same(&got, &sent);
}

#[test]
fn the_buffer_is_no_copy_and_counts_as_unread() {
    let (server, client) = (Server::replying(|_| ok("rope")), client());
    let mut body = client.get(server.url("/")).stream();
    settled(&client);
    let start = body.fill_buf().unwrap().as_ptr();
    assert_eq!((body.is_end_stream(), body.size_hint().exact()), (false, Some(4)));
    assert_eq!(block_on(body.chunk()).unwrap().unwrap().as_ptr(), start);
}

#[test]
fn a_cut_body_gives_its_lines_and_then_an_error() {
    let server = Server::start(|mut peer| {
        peer.request()?;
        peer.send(beginning(100, "one\ntw"))?;
        peer.close()
    });
    let mut lines = client().get(server.url("/")).stream().lines();
    assert_eq!(lines.next().unwrap().unwrap(), "one");
    let error = lines.next().unwrap().unwrap_err().downcast::<Error>().unwrap();
    assert_eq!(error.kind(), ErrorKind::ConnectionClosed);
}

#[test]
fn a_reader_that_works_slowly_through_its_buffer_has_not_stalled() {
    let (server, client) = (Server::replying(|_| ok(vec![0; 16 * MIB])), client());
    let mut body = client.get(server.url("/")).stall_timeout(4 * SHORT).stream();
    for _ in 0..60 {
        body.fill_buf().unwrap();
        body.consume(1);
        dawdle(SHORT / 10);
    }
    assert_eq!(std::io::copy(&mut body, &mut std::io::sink()).unwrap(), 16 * MIB as u64 - 60);
}
