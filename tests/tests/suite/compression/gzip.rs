//! gzip as servers send it, and as a bomb.

use std::io::Write;
use std::sync::mpsc;
use std::sync::mpsc::Sender;

use flate2::Compression;
use flate2::write::GzEncoder;
use moorline::{Consumer, Error, ErrorKind, Finished, Flow};
use moorline_tests::{
    Fetch, Gate, KIB, Launch, MIB, PATIENCE, Progress, Server, block_on, builder, catch_up, client,
    eventually, read_all, scenario, settled,
};

use super::codings::{all, gzip};
use super::{TEXT, decoded, in_chunks, serving};

#[test]
fn its_other_spellings_and_zero_padding_are_understood() {
    for name in ["GZIP", "x-gzip", "identity, gzip"] {
        assert_eq!(decoded(name, gzip(TEXT)).unwrap().body(), TEXT);
    }
    assert_eq!(decoded("gzip", [gzip(TEXT), vec![0; 512]].concat()).unwrap().body(), TEXT);
}

#[test]
fn a_newline_after_a_checksum_is_padding_too() {
    let zlib = all(flate2::read::ZlibEncoder::new(TEXT, Compression::fast()));
    for padding in ["\n", "\r\n", "\0\0 \n"] {
        for (name, body) in [("gzip", gzip(TEXT)), ("deflate", zlib.clone())] {
            let padded = [&body, padding.as_bytes()].concat();
            assert_eq!(decoded(name, padded).unwrap().body(), TEXT);
        }
    }
}

#[test]
fn deflate_without_its_header_may_keep_a_checksum_that_is_right() {
    let headless = all(flate2::read::ZlibEncoder::new(TEXT, Compression::fast())).split_off(2);
    let wire = in_chunks("deflate", &headless, 1);
    let server = Server::replying(move |_| wire.clone());
    assert_eq!(client().get(server.url("/")).fetch().body(), TEXT);

    let cut = headless[..headless.len() - 1].to_vec();
    let wrong = [&cut[..], &[!headless[cut.len()]]].concat();
    for body in [cut, wrong] {
        assert_eq!(decoded("deflate", body).unwrap_err().kind(), ErrorKind::Decode);
    }
}

#[test]
fn an_event_that_was_flushed_is_delivered_before_the_next() {
    let server = Server::start(|mut peer| {
        peer.request()?;
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(b"data: 1\n\n")?;
        encoder.flush()?;
        peer.send(in_chunks("gzip", encoder.get_ref(), KIB).unfinished())?;
        peer.stall()
    });
    let mut body = client().get(server.url("/")).stream();
    assert_eq!(block_on(body.chunk()).unwrap().unwrap(), "data: 1\n\n");
}

/// Counts a body. At its first bytes it holds the reactor until another answer is waiting.
struct Bomb {
    begun: Gate,
    other_has_answered: Gate,
    decoded: Progress,
    end: Sender<Option<ErrorKind>>,
}

impl Consumer for Bomb {
    fn data(&mut self, data: &[u8]) -> Flow {
        self.begun.open();
        self.other_has_answered.wait();
        self.decoded.add(data.len());
        Flow::Continue
    }

    fn end(self, result: Result<Finished, Error>) {
        self.end.send(result.err().map(|error| error.kind())).unwrap();
    }
}

/// Sends 64 MiB of zeros against `limit`, beside a small request on the same reactor. Returns how
/// much had been decoded when the small one ended.
fn decoded_before_a_small_answer(limit: usize) -> usize {
    let (begun, other_has_answered, decoded) = (Gate::new(), Gate::new(), Progress::default());
    let bomb = serving("gzip", gzip(&vec![0; MIB]).repeat(64));
    let gates = (begun.clone(), other_has_answered.clone());
    let small = Server::start(move |mut peer| {
        peer.request()?;
        peer.wait_for(&gates.0)?;
        peer.ok("small")?;
        gates.1.open();
        peer.stall()
    });
    let client = builder().io_threads(1).launch();
    let ((at_small_end, so_far), count) = (mpsc::channel(), decoded.clone());
    let callback =
        move |result: Result<_, _>| at_small_end.send(result.map(|_| count.now())).unwrap();
    client.get(small.url("/")).send_then(callback).unwrap();
    eventually(|| small.requests().len() == 1);

    let (end, ended) = mpsc::channel();
    let consumer = Bomb { begun, other_has_answered, decoded: decoded.clone(), end };
    client.get(bomb.url("/")).max_body_size(limit as u64).send_to(consumer).unwrap();
    assert_eq!(ended.recv_timeout(PATIENCE).unwrap(), Some(ErrorKind::BodyTooLarge));
    assert!((limit - 128 * KIB..=limit).contains(&decoded.now()), "{decoded:?}");
    settled(&client);
    so_far.recv_timeout(PATIENCE).unwrap().unwrap()
}

#[test]
fn a_bomb_ends_at_the_limit_and_a_request_beside_it_succeeds() {
    scenario(|| assert!(decoded_before_a_small_answer(MIB) <= MIB));
}

#[test]
fn decoding_gives_way_to_other_connections() {
    let decoded = decoded_before_a_small_answer(8 * MIB);
    assert!(decoded <= 2 * MIB, "the small answer waited for {decoded} bytes");
}

mod http1 {
    use super::*;

    #[test]
    fn a_last_chunk_that_comes_after_the_end_of_the_gzip_costs_no_connection() {
        scenario(|| {
            let client = builder().io_threads(1).launch();
            let observed = client.clone();
            let server = Server::start(move |mut peer| {
                loop {
                    peer.request()?;
                    peer.send(in_chunks("gzip", &gzip(TEXT), KIB).unfinished())?;
                    catch_up(&observed);
                    peer.send("0\r\n\r\n")?;
                }
            });
            for _ in 0..5 {
                assert_eq!(client.get(server.url("/")).fetch().body(), TEXT);
                assert_eq!(read_all(&mut client.get(server.url("/")).stream()).0, TEXT);
            }
            assert_eq!((server.accepts(), settled(&client).available), (1, 1));
        });
    }
}
