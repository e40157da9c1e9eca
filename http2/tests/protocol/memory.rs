//! What the warm path allocates, and what an idle connection holds.

use std::iter;

use allocation_counter::measure;
use moorline_http2::*;

use crate::transcript::{epoch, request};
use crate::wire::*;

const IN_FLIGHT: u32 = 64;

/// The server's answers to one batch. Each inserts into the table, as nginx's do.
fn answers(batch: u32) -> Vec<u8> {
    let answer = |place| {
        let stream = 2 * (batch * IN_FLIGHT + place) + 1;
        [
            block(stream, b"\x88\x5c\x03128\x40\x03x-a\x82\x1c\x64", false),
            data(stream, [0; 128], true),
        ]
    };
    (0..IN_FLIGHT).flat_map(answer).flatten().collect()
}

/// Sends a batch of uploads, and reads `answers` in pieces that cut frames of every kind.
fn exchange(client: &mut Connection, scratch: &mut Scratch, answers: &[u8]) {
    for place in 0..IN_FLIGHT {
        let id = [b'a' + place as u8 % 26; 16];
        let fields = || [RequestField::new("accept", "*/*"), RequestField::new("x-id", &id)];
        client.open_stream(&request("POST", BodyLength::Known(100)), fields, 0, scratch).unwrap();
    }
    while let Some((stream, _)) = client.poll_writable() {
        assert_eq!(client.send_data(stream, &[0; 100], true), 100);
    }
    client.handle_transmitted(client.poll_transmit().unwrap().len(), scratch);
    for mut input in answers.chunks(101) {
        while let Some(received) = client.handle_input(&mut input, scratch, epoch()) {
            if let Part::Data(data) = received.part {
                client.release_capacity(received.stream, data.len());
            }
        }
    }
    assert_eq!(client.open_streams(), 0);
}

fn connect(scratch: &mut Scratch) -> Connection {
    let mut client = Connection::new(&Config::default(), epoch());
    let preface = [settings(&[]), grant(0, 1 << 30)].concat();
    assert!(client.handle_input(&mut &preface[..], scratch, epoch()).is_none());
    assert_eq!(iter::from_fn(|| client.poll_event()).count(), 1);
    client.handle_transmitted(client.poll_transmit().unwrap().len(), scratch);
    client
}

#[test]
fn warm_requests_and_responses_allocate_nothing() {
    let mut scratch = Scratch::default();
    let mut client = connect(&mut scratch);
    let batches: Vec<_> = (0..100).map(answers).collect();
    let mut run = |batches: &[Vec<u8>]| {
        measure(|| batches.iter().for_each(|batch| exchange(&mut client, &mut scratch, batch)))
    };
    assert_ne!(run(&batches[..50]).count_total, 0);
    assert_eq!(run(&batches[50..]).count_total, 0);
}

#[test]
fn an_idle_connection_holds_no_buffer() {
    let held = |batches| {
        let mut idle = None;
        let heap = measure(|| {
            let mut scratch = Scratch::default();
            let client = idle.insert(connect(&mut scratch));
            (0..batches).for_each(|batch| exchange(client, &mut scratch, &answers(batch)));
        });
        size_of::<Connection>() + heap.bytes_current as usize
    };
    assert!(held(0) <= 1024, "{}", held(0));
    // What stays is the two HPACK tables, and the room for its most streams at once.
    assert!(held(20) <= 16 * 1024, "{}", held(20));
}
