//! Many heavy responses on one reactor: its time for decoding, and its memory for windows.

use std::sync::mpsc;
use std::sync::mpsc::Sender;

use moorline::{Client, Consumer, Error, Finished, Flow};
use moorline_tests::{
    Answer, CHUNKED, Fetch, Gate, KIB, Launch, MIB, PATIENCE, Progress, Reply, Server, assert_same,
    builder, echo, eventually, noise, read_all, response, settled,
};

use super::codings::{CODINGS, Coding};
use super::{TEXT, serving};

fn one_reactor() -> Client {
    builder().io_threads(1).max_per_route(200).launch()
}

/// Counts calls, and gives up when told.
struct Heavy {
    calls: Progress,
    begun: Option<Progress>,
    is_over: Gate,
}

impl Consumer for Heavy {
    fn data(&mut self, _: &[u8]) -> Flow {
        self.calls.add(1);
        self.begun.take().inspect(|begun| begun.add(1));
        if self.is_over.is_open() { Flow::Cancel } else { Flow::Continue }
    }

    fn end(self, _: Result<Finished, Error>) {}
}

/// Holds the reactor until its answer has been sent, and reports the others' calls from then on.
fn calls_before_a_small_answer(
    heavy: impl Answer + Clone + Send + Sync + 'static,
    small: Reply,
) -> usize {
    let (client, is_over) = (one_reactor(), Gate::new());
    let (calls, begun) = (Progress::default(), Progress::default());
    let (may_answer, has_answered) = (Gate::new(), Gate::new());
    let gates = (may_answer.clone(), has_answered.clone());
    let neighbour = Server::start(move |mut peer| {
        peer.request()?;
        peer.wait_for(&gates.0)?;
        peer.send(small.clone())?;
        gates.1.open();
        peer.stall()
    });
    let ((marks, marked), count) = (mpsc::channel(), calls.clone());
    let at_end: Sender<usize> = marks.clone();
    let callback = move |result: Result<http::Response<_>, _>| {
        assert_eq!(result.unwrap().body(), TEXT);
        at_end.send(count.now()).unwrap();
    };
    client.get(neighbour.url("/")).send_then(callback).unwrap();

    let server = Server::replying(move |_| heavy.clone());
    for _ in 0..HEAVY_ONES {
        let (calls, begun, is_over) = (calls.clone(), Some(begun.clone()), is_over.clone());
        client.get(server.url("/")).send_to(Heavy { calls, begun, is_over }).unwrap();
    }
    eventually(|| begun.now() == HEAVY_ONES);
    let (trigger, count) = (echo(), calls.clone());
    let hold = move |_| {
        may_answer.open();
        has_answered.wait();
        marks.send(count.now()).unwrap();
    };
    client.get(trigger.url("/")).send_then(hold).unwrap();

    let [before, after] = [(); 2].map(|()| marked.recv_timeout(PATIENCE).unwrap());
    eventually(|| calls.now() > after);
    is_over.open();
    settled(&client);
    after - before
}

#[test]
fn a_small_compressed_answer_waits_for_one_turn_however_many_bombs_there_are() {
    for Coding { name, compress, .. } in CODINGS.iter().filter(|coding| coding.has_members) {
        let coded = |body| response(200, &[("Content-Encoding", name)], body);
        let bomb = coded(compress(&vec![0; MIB]).repeat(256));
        let steps = calls_before_a_small_answer(bomb, coded(compress(TEXT)));
        // Four budgets of 16 steps, each with a slice to finish. One slice for each bomb makes 200.
        assert!(steps <= 80, "{name}: it waited for {steps} steps");
    }
}

/// Only brotli fills a window before it yields a byte, and has one of 16 MiB.
#[cfg(feature = "brotli")]
mod windows {
    use std::io::Read;

    use moorline::ErrorKind;
    use moorline_tests::{child, ms, process};

    use super::super::codings::all;
    use super::*;

    /// `length` zeros in one block, with the largest window.
    fn zeros(length: usize) -> Server {
        let (zeros, mut coded) = (vec![0; length], Vec::new());
        let settings =
            brotli::enc::BrotliEncoderParams { quality: 2, lgwin: 24, ..Default::default() };
        brotli::BrotliCompress(&mut &zeros[..], &mut coded, &settings).unwrap();
        serving("br", coded)
    }

    #[test]
    fn unread_bodies_give_their_windows_back_and_can_be_read_in_any_order() {
        child::isolated(|| {
            let (server, client) = (zeros(5 * MIB), one_reactor());
            let before = process::resident_memory();
            let mut bodies = Vec::from_iter((0..40).map(|_| client.get(server.url("/")).stream()));
            for body in &mut bodies {
                body.read_exact(&mut [0]).unwrap();
            }
            let held = process::resident_memory().saturating_sub(before);
            assert!(held < 130 * MIB, "{} MiB are held", held / MIB);
            for mut body in bodies.into_iter().rev().step_by(10) {
                let (rest, end) = read_all(&mut body);
                end.unwrap();
                assert_same(&rest, &vec![0; 5 * MIB - 1]);
            }
        });
    }

    #[test]
    fn a_body_that_gave_its_window_back_goes_on_at_the_right_byte() {
        let content = noise(50 * KIB).repeat(70);
        let body = all(brotli::CompressorReader::new(&content[..], 1 << 16, 2, 24));
        let (server, client) = (serving("br", body), one_reactor());
        let mut bodies = Vec::from_iter((0..8).map(|_| client.get(server.url("/")).stream()));
        for expected in content.chunks(700 * KIB) {
            for body in &mut bodies {
                let mut piece = vec![0; expected.len()];
                body.read_exact(&mut piece).unwrap();
                assert_same(&piece, expected);
            }
        }
    }

    #[test]
    fn past_512_mib_of_windows_a_long_body_waits_and_a_short_one_does_not() {
        let (long, short, client) = (zeros(4 * MIB), zeros(100 * KIB), one_reactor());
        let mut holders = Vec::from_iter((0..32).map(|_| {
            let mut body = client.get(long.url("/")).stream();
            body.read_exact(&mut vec![0; 2 * MIB + 1]).unwrap();
            body
        }));
        assert_eq!(client.get(short.url("/")).fetch().body().len(), 100 * KIB);
        let error = client.get(long.url("/")).stall_timeout(ms(100)).fail();
        assert_eq!(error.kind(), ErrorKind::OutOfResources, "{error}");

        let mut waiter = client.get(long.url("/")).stream();
        holders.pop();
        assert_eq!(read_all(&mut waiter).0.len(), 4 * MIB);
    }
}

#[test]
fn many_long_bodies_at_once_all_arrive() {
    let content = noise(KIB).repeat(1500);
    for Coding { name, compress, .. } in CODINGS {
        let (server, client) = (serving(name, compress(&content)), one_reactor());
        for pending in Vec::from_iter((0..30).map(|_| client.get(server.url("/")).send())) {
            assert_same(moorline_tests::success(pending).body(), &content);
        }
    }
}

const HEAVY_ONES: usize = 50;

mod http1 {
    use super::*;

    #[test]
    fn a_small_answer_waits_for_one_turn_however_many_bodies_of_tiny_chunks_there_are() {
        let chunks = [CHUNKED, &"1\r\nx\r\n".repeat(300_000)].concat();
        let calls = calls_before_a_small_answer(chunks, response(200, &[], TEXT));
        assert!(calls <= 45_000, "it waited for {calls} chunks");
    }
}
