//! Plays any bytes as a script for a server and a caller, and records what the connection does.
//! The fuzzer shares this file.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use moorline_http2::*;

#[allow(clippy::disallowed_methods, reason = "an `Instant` has no other source")]
pub(crate) fn epoch() -> Instant {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    *EPOCH
}

pub(crate) fn request(method: &str, body: BodyLength) -> RequestHead<'_> {
    RequestHead { method, scheme: "https", authority: b"example.com", path: b"/a", body }
}

/// It must not depend on how the server's bytes were cut.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Transcript {
    /// For each stream, its parts in order.
    pub(crate) responses: BTreeMap<u32, Vec<u8>>,
    pub(crate) events: Vec<Event>,
    pub(crate) output: Vec<u8>,
    pub(crate) whole_responses: usize,
}

impl Transcript {
    /// Panics if a stream does not end exactly once, or if its parts are out of order.
    pub(crate) fn of(mut script: &[u8], piece: usize) -> Self {
        let config = Config { stream_window: 0, connection_window: 0, ..Config::default() };
        let mut player = Player {
            client: Connection::new(&config, epoch()),
            scratch: Scratch::default(),
            now: epoch(),
            piece,
            open: BTreeMap::new(),
            transcript: Self::default(),
        };
        if script.split_off_first() != Some(&0) {
            player.feed_frame(4, 0, 0, &[]);
        }
        while let Some(&[action, a, b, c]) = script.split_off(..4) {
            player.act(action, [a, b, c], &mut script);
        }
        player.client.handle_eof();
        player.drain();
        assert!(player.open.is_empty());
        assert!(matches!(player.transcript.events.last(), Some(Event::Closed(_))));
        player.transcript
    }
}

struct Player {
    client: Connection,
    scratch: Scratch,
    now: Instant,
    piece: usize,
    open: BTreeMap<u32, Open>,
    transcript: Transcript,
}

struct Open {
    id: StreamId,
    has_head: bool,
    is_whole: bool,
    body_left: Option<u64>,
}

impl Player {
    fn act(&mut self, action: u8, [a, b, c]: [u8; 3], script: &mut &[u8]) {
        let chosen = self.open.values().nth(usize::from(a) % self.open.len().max(1));
        let chosen = chosen.map(|open| open.id);
        let number = chosen.map_or(0, StreamId::number);
        let size = usize::from(b) * 64;
        let mut payload = || script.split_off(..usize::from(c).min(script.len())).unwrap();
        match (action % 32, chosen) {
            (0, _) => self.feed(payload()),
            (1, _) => self.feed_frame(a % 11, b, u32::from(a / 11), payload()),
            (2, Some(_)) => self.feed_frame(1, b, number, payload()),
            (3, Some(_)) => self.feed_frame(1, 4 | b & 1, number, &[b"\x88", payload()].concat()),
            (4..=7, Some(_)) => {
                let heads: [&[u8]; 4] =
                    [b"\x88", b"\x88\x5c\x0232", b"\x08\x03103", b"\x40\x01a\x01b"];
                self.feed_frame(1, 4 | b & 1, number, heads[usize::from(c) % 4]);
            }
            (8..=11, Some(_)) => self.feed_frame(0, c & 9, number, &vec![c / 8; size + 32]),
            (12, Some(_)) => self.feed_frame(3, 0, number, &[0, 0, 0, b % 14]),
            (13, _) => self.feed_frame(4, 0, 0, &[0, [1, 3, 4, 6][usize::from(a) % 4], 0, 0, b, c]),
            (14, _) => self.feed_frame(8, 0, number * u32::from(c % 2), &[0, 0, b, 1]),
            (15, _) if b >= 240 => self.feed_frame(7, 0, 0, &[0, 0, 0, c, 0, 0, 0, b % 16]),
            (16, Some(stream)) => {
                self.client.reset(stream, self.now);
                self.open.remove(&number);
            }
            (17, Some(stream)) => self.client.release_capacity(stream, size),
            (18, Some(stream)) => self.client.resume_upload(stream),
            (19..=21, _) => {
                if let Some((stream, room)) = self.client.poll_writable() {
                    self.upload(stream, size.min(room), c % 4);
                }
            }
            (22, _) => {
                self.now += Duration::from_millis(u64::from(b) * 20);
                self.client.handle_timeout(self.now);
            }
            (23..=25, _) => self.drain(),
            _ => self.open_stream(b),
        }
    }

    fn open_stream(&mut self, choice: u8) {
        let head = match choice % 4 {
            0 => request("HEAD", BodyLength::None),
            1 => request("POST", BodyLength::Unknown),
            _ => request("GET", BodyLength::None),
        };
        let value = "v".repeat(choice.into());
        let fields = || [RequestField::new("x", &value)];
        if let Ok(id) = self.client.open_stream(&head, fields, 0, &mut self.scratch) {
            let open = Open { id, has_head: false, is_whole: false, body_left: None };
            assert!(self.open.insert(id.number(), open).is_none());
        }
    }

    fn upload(&mut self, stream: StreamId, size: usize, ending: u8) {
        assert_eq!(self.client.send_data(stream, &vec![0; size], ending == 0), size);
        if ending == 1 {
            self.client.send_trailers(stream, [RequestField::new("x", "end")]);
        }
        if ending <= 1 && self.open[&stream.number()].is_whole {
            self.open.remove(&stream.number());
        }
    }

    fn drain(&mut self) {
        while let Some(event) = self.client.poll_event() {
            if let Event::Failed { stream, .. } | Event::UploadStopped(stream) = event {
                let open = self.open.remove(&stream.number()).expect("a stream ends once");
                assert_eq!(open.is_whole, matches!(event, Event::UploadStopped(_)));
            }
            self.transcript.events.push(event);
        }
        assert_eq!(self.client.open_streams(), self.open.len());
        let bytes = self.client.poll_transmit().unwrap_or_default();
        self.transcript.output.extend_from_slice(bytes);
        self.client.handle_transmitted(bytes.len(), &mut self.scratch);
    }

    fn feed_frame(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let [.., high, low] = payload.len().to_be_bytes();
        self.feed(&[&[0, high, low, kind, flags], &stream.to_be_bytes()[..], payload].concat());
    }

    fn feed(&mut self, wire: &[u8]) {
        for mut input in wire.chunks(self.piece) {
            while let Some(received) =
                self.client.handle_input(&mut input, &mut self.scratch, self.now)
            {
                let number = received.stream.number();
                let open = self.open.get_mut(&number).expect("only an open stream has parts");
                open.record(received, self.transcript.responses.entry(number).or_default());
                self.transcript.whole_responses += usize::from(open.is_whole);
                if received.remaining == Remaining::Nothing {
                    self.open.remove(&number);
                }
            }
        }
    }
}

impl Open {
    fn record(&mut self, received: Received<'_>, log: &mut Vec<u8>) {
        assert!(!self.is_whole);
        assert_eq!(self.has_head, matches!(received.part, Part::Data(_) | Part::Trailers(_)));
        self.is_whole = received.remaining != Remaining::Response;
        let mut log_fields = |fields: Fields<'_>| {
            for field in fields.iter() {
                assert!(!field.value.iter().any(|byte| b"\0\r\n".contains(byte)));
                log.extend([field.name, b": ", field.value, b"\n"].concat());
            }
        };
        match received.part {
            Part::Interim(head) => log.extend(head.status.to_be_bytes()),
            Part::Head(head) => {
                log_fields(head.fields);
                log.extend(head.status.to_be_bytes());
                self.has_head = true;
                self.body_left = head.body_length;
            }
            Part::Data(data) => {
                assert!(self.is_whole || !data.is_empty());
                log.extend(data);
                self.body_left =
                    self.body_left.map(|left| left.checked_sub(data.len() as u64).unwrap());
            }
            Part::Trailers(fields) => log_fields(fields),
        }
        if self.is_whole {
            assert!(self.has_head && self.body_left.unwrap_or(0) == 0);
            log.extend(b"end");
        }
    }
}
