//! Flow-control credit is conserved, whatever happens to the streams.
//!
//! The model is a server that keeps its own books. Frames reach it late, so its DATA crosses the
//! client's resets, and its SETTINGS cross the client's DATA.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use moorline_http2::*;

use crate::link::*;
use crate::seeded::for_each_seed;
use crate::transcript::request;
use crate::wire::*;

const SIZE: i64 = 65_535;

struct Model {
    link: Link,
    /// The server's frames that the client has not read.
    in_flight: VecDeque<Vec<u8>>,
    /// What the server may send, and what the client may.
    credit: i64,
    room: i64,
    initial_window: i64,
    unacknowledged_windows: VecDeque<i64>,
    streams: BTreeMap<u32, Books>,
}

struct Books {
    id: StreamId,
    /// Whether the server has read the request's head, and has not seen the stream end.
    is_open: bool,
    credit: i64,
    /// The server's grants, less the client's DATA.
    balance: i64,
    released: usize,
}

#[test]
fn no_credit_is_lost_or_made_up_in_either_direction() {
    for_each_seed(100, |rng| {
        let mut model = Model {
            link: Link::with(&small_windows(), &[]),
            in_flight: VecDeque::new(),
            credit: SIZE,
            room: SIZE,
            initial_window: SIZE,
            unacknowledged_windows: VecDeque::new(),
            streams: BTreeMap::new(),
        };
        model.open();
        for _ in 0..300 {
            model.step(rng);
        }
        model.settle();
        model.assert_uploads_used_all_credit();
        model.assert_all_credit_returns();
    });
}

impl Model {
    fn step(&mut self, rng: &mut Rng) {
        let number = *rng.choice(self.streams.keys().rev().take(6).collect::<Vec<_>>()).unwrap();
        let books = self.streams.get_mut(&number).unwrap();
        match rng.u8(..40) {
            0..3 => self.open(),
            3 => self.link.cancel(books.id),
            4..10 => {
                let held = self.link.response(books.id).body.len() - books.released;
                let bytes = rng.usize(..=held);
                books.released += bytes;
                self.link.client.release_capacity(books.id, bytes);
            }
            10..14 => self.upload(rng.usize(1..20_000)),
            14..18 => self.read_client(),
            18..23 => {
                let count = rng.usize(..=self.in_flight.len());
                self.in_flight.drain(..count).for_each(|frame| self.link.feed(frame));
            }
            23 => {
                let window = rng.choice([0, 7, 30_000, 100_000]).unwrap();
                self.unacknowledged_windows.push_back(window.into());
                self.in_flight.push_back(settings(&[(WINDOW, window)]));
            }
            24..27 => {
                let increment = rng.u32(1..40_000);
                self.room += i64::from(increment);
                self.in_flight.push_back(grant(0, increment));
            }
            _ if !books.is_open => {}
            27..29 => {
                let increment = rng.u32(1..40_000);
                books.balance += i64::from(increment);
                self.in_flight.push_back(grant(number, increment));
            }
            29 => {
                books.is_open = false;
                self.in_flight.push_back(reset(number, ErrorCode::INTERNAL_ERROR));
            }
            // A second head is malformed, and has the client reset the stream.
            30 if rng.bool() => self.in_flight.push_back(ok(number, false)),
            _ => {
                let padding = rng.bool().then(|| rng.u8(..));
                self.send_data(number, rng.usize(..16_000), padding);
            }
        }
    }

    fn open(&mut self) {
        if let Ok(id) = self.link.try_open(&request("POST", BodyLength::Unknown), &[]) {
            let books = Books { id, is_open: false, credit: SIZE, balance: 0, released: 0 };
            self.streams.insert(id.number(), books);
        }
    }

    fn upload(&mut self, size: usize) {
        if let Some((stream, room)) = self.link.client.poll_writable() {
            assert_eq!(self.link.client.send_data(stream, &vec![0; size], false), size.min(room));
        }
    }

    /// The server sends a frame, if its windows allow it.
    fn send_data(&mut self, number: u32, size: usize, padding: Option<u8>) {
        let frame = match padding {
            Some(padding) => padded(DATA, 0, number, &vec![0; size], padding),
            None => data(number, vec![0; size], false),
        };
        let cost = frame.len() as i64 - 9;
        let books = self.streams.get_mut(&number).unwrap();
        if cost <= self.credit.min(books.credit) {
            self.credit -= cost;
            books.credit -= cost;
            self.in_flight.push_back(frame);
        }
    }

    fn read_client(&mut self) {
        for sent in self.link.sent() {
            match sent {
                Sent::Fields { stream, .. } => {
                    self.streams.get_mut(&stream).unwrap().is_open = true;
                    self.in_flight.push_back(ok(stream, false));
                }
                Sent::Data { stream, length, .. } => {
                    let books = self.streams.get_mut(&stream).unwrap();
                    books.balance -= length as i64;
                    self.room -= length as i64;
                    assert!(self.room >= 0 && self.initial_window + books.balance >= 0);
                }
                Sent::Grant(0, increment) => {
                    self.credit += i64::from(increment);
                    assert!(self.credit <= SIZE);
                }
                Sent::Grant(stream, increment) => {
                    let books = self.streams.get_mut(&stream).unwrap();
                    books.credit += i64::from(increment);
                    let held = self.link.response(books.id).body.len() - books.released;
                    assert!(books.credit + held as i64 <= SIZE, "memory is bounded by the window");
                }
                Sent::Reset(stream, code) => {
                    assert_ne!(code, ErrorCode::FLOW_CONTROL_ERROR);
                    self.streams.get_mut(&stream).unwrap().is_open = false;
                }
                Sent::SettingsAck => {
                    self.initial_window = self.unacknowledged_windows.pop_front().unwrap();
                }
                Sent::Ping => {}
                other => panic!("{other:?}"),
            }
        }
    }

    /// Delivers and releases everything, and uploads all that the client will take.
    fn settle(&mut self) {
        loop {
            self.in_flight.drain(..).for_each(|frame| self.link.feed(frame));
            for books in self.streams.values_mut().filter(|books| books.is_open) {
                let received = self.link.response(books.id).body.len();
                self.link.client.release_capacity(books.id, received - books.released);
                books.released = received;
            }
            self.upload(MAX_PAYLOAD);
            if self.link.client.poll_transmit().is_none() {
                return;
            }
            self.read_client();
        }
    }

    fn assert_uploads_used_all_credit(&mut self) {
        // With a stream that wants it all, the connection's window must be used to the last byte.
        self.open();
        self.settle();
        let (&last, books) = self.streams.iter_mut().next_back().unwrap();
        books.balance += self.room + 1;
        self.in_flight.push_back(grant(last, self.room as u32 + 1));
        self.settle();
        assert_eq!(self.room, 0);

        self.room += 1 << 30;
        self.in_flight.push_back(grant(0, 1 << 30));
        self.settle();
        for books in self.streams.values().filter(|books| books.is_open) {
            assert!(self.initial_window + books.balance <= 0);
        }
    }

    /// Credit is gathered before it is returned. So each window is drawn on until that happens,
    /// and must then be whole.
    fn assert_all_credit_returns(&mut self) {
        let open = self.streams.iter().filter(|(_, books)| books.is_open);
        for number in open.map(|(&number, _)| number).collect::<Vec<_>>() {
            let mut were_whole = [false; 2];
            for _ in 0..5 {
                self.send_data(number, 4_000, None);
                self.settle();
                were_whole[0] |= self.credit == SIZE;
                were_whole[1] |= self.streams[&number].credit == SIZE;
            }
            assert_eq!(were_whole, [true; 2]);
        }
    }
}
