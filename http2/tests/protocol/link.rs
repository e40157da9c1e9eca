//! A connection whose server and clock are the test.

use std::collections::HashMap;
use std::iter;
use std::time::{Duration, Instant};

use moorline_http2::*;

use crate::transcript::{epoch, request};
use crate::wire::{self, PREFACE, Pairs, Sent, text};

pub(crate) struct Link {
    pub(crate) client: Connection,
    pub(crate) scratch: Scratch,
    pub(crate) now: Instant,
    pub(crate) encoder: loona_hpack::Encoder<'static>,
    pub(crate) decoder: loona_hpack::Decoder<'static>,
    /// How many bytes the client is given at a time.
    pub(crate) piece: usize,
    responses: HashMap<StreamId, Response>,
}

/// All that has come on one stream.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Response {
    pub(crate) interim: Vec<u16>,
    pub(crate) status: u16,
    pub(crate) fields: Pairs,
    pub(crate) body_length: Option<u64>,
    pub(crate) body: Vec<u8>,
    pub(crate) trailers: Pairs,
    /// What was left of the stream when the response became whole.
    pub(crate) end: Option<Remaining>,
}

/// Runs `test` with the server's bytes whole, and cut in several ways.
pub(crate) fn in_pieces(test: impl Fn(&mut Link)) {
    for piece in [usize::MAX, 1, 2, 7, 10] {
        test(&mut Link { piece, ..Link::new(&[]) });
    }
}

impl Link {
    /// A connection on which nothing has been read or written.
    pub(crate) fn cold(config: &Config) -> Self {
        Self {
            client: Connection::new(config, epoch()),
            scratch: Scratch::default(),
            now: epoch(),
            encoder: loona_hpack::Encoder::new(),
            decoder: loona_hpack::Decoder::new(),
            piece: usize::MAX,
            responses: HashMap::new(),
        }
    }

    /// A connection whose prefaces are through.
    pub(crate) fn new(settings: &[(u16, u32)]) -> Self {
        Self::with(&Config::default(), settings)
    }

    pub(crate) fn with(config: &Config, settings: &[(u16, u32)]) -> Self {
        let mut link = Self::cold(config);
        link.feed(wire::settings(settings));
        assert_eq!(link.sent().last(), Some(&Sent::SettingsAck));
        assert!(matches!(link.events()[..], [Event::StreamLimit(_)]));
        link
    }

    pub(crate) fn try_open(
        &mut self,
        head: &RequestHead<'_>,
        fields: &[(&str, &str)],
    ) -> Result<StreamId, OpenError> {
        let fields = || fields.iter().map(|&(name, value)| RequestField::new(name, value));
        self.client.open_stream(head, fields, 0, &mut self.scratch)
    }

    /// Opens a stream, and writes all that is queued.
    pub(crate) fn open(&mut self, method: &str, body: BodyLength) -> StreamId {
        let stream = self.try_open(&request(method, body), &[]).unwrap();
        let Some(Sent::Fields { stream: number, .. }) = self.sent().pop() else {
            panic!("no head")
        };
        assert_eq!(number, stream.number());
        stream
    }

    pub(crate) fn get(&mut self) -> StreamId {
        self.open("GET", BodyLength::None)
    }

    pub(crate) fn post(&mut self) -> StreamId {
        self.open("POST", BodyLength::Unknown)
    }

    /// Offers an endless body to each stream in turn, until none is taken. Returns the DATA frames.
    pub(crate) fn upload(&mut self) -> Vec<(u32, usize)> {
        let mut frames = Vec::new();
        loop {
            while let Some((stream, room)) = self.client.poll_writable() {
                assert_eq!(self.client.send_data(stream, &[0; 20_000], false), room);
            }
            let before = frames.len();
            frames.extend(self.sent().into_iter().filter_map(|sent| match sent {
                Sent::Data { stream, length, .. } => Some((stream, length)),
                _ => None,
            }));
            if frames.len() == before {
                return frames;
            }
        }
    }

    pub(crate) fn uploaded(&mut self) -> usize {
        self.upload().iter().map(|&(_, length)| length).sum()
    }

    /// Gives the client bytes from the server. It releases no capacity.
    pub(crate) fn feed(&mut self, wire: impl AsRef<[u8]>) {
        let owned = |fields: Fields<'_>| {
            let pair = |field: Field<'_>| {
                assert!(fields.bytes()[field.value_offset..].starts_with(field.value));
                (text(field.name), text(field.value))
            };
            fields.iter().map(pair).collect()
        };
        for mut input in wire.as_ref().chunks(self.piece) {
            while let Some(received) =
                self.client.handle_input(&mut input, &mut self.scratch, self.now)
            {
                let response = self.responses.entry(received.stream).or_default();
                assert_eq!(response.end, None, "{received:?} came after the end");
                match received.part {
                    Part::Interim(head) => response.interim.push(head.status),
                    Part::Head(head) => {
                        response.status = head.status;
                        response.fields = owned(head.fields);
                        response.body_length = head.body_length;
                    }
                    Part::Data(data) => response.body.extend_from_slice(data),
                    Part::Trailers(fields) => response.trailers = owned(fields),
                }
                response.end = Some(received.remaining).filter(|&it| it != Remaining::Response);
            }
            assert!(input.is_empty());
        }
    }

    pub(crate) fn encode(&mut self, fields: &[(&str, &str)]) -> Vec<u8> {
        self.encoder.encode(fields.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())))
    }

    pub(crate) fn feed_fields(&mut self, stream: StreamId, fields: &[(&str, &str)], ends: bool) {
        let block = self.encode(fields);
        self.feed(wire::block(stream.number(), &block, ends));
    }

    pub(crate) fn feed_data(&mut self, stream: StreamId, data: impl AsRef<[u8]>, ends: bool) {
        self.feed(wire::data(stream.number(), data, ends));
    }

    pub(crate) fn response(&self, stream: StreamId) -> Response {
        self.responses.get(&stream).cloned().unwrap_or_default()
    }

    /// The response, which must be whole and have ended its stream.
    #[track_caller]
    pub(crate) fn whole(&self, stream: StreamId) -> Response {
        let response = self.response(stream);
        assert_eq!(response.end, Some(Remaining::Nothing));
        response
    }

    pub(crate) fn events(&mut self) -> Vec<Event> {
        iter::from_fn(|| self.client.poll_event()).collect()
    }

    /// Writes all that is queued.
    pub(crate) fn sent(&mut self) -> Vec<Sent> {
        let bytes = self.client.poll_transmit().unwrap_or_default().to_vec();
        self.client.handle_transmitted(bytes.len(), &mut self.scratch);
        wire::parse(bytes.strip_prefix(PREFACE).unwrap_or(&bytes), &mut self.decoder)
    }

    pub(crate) fn cancel(&mut self, stream: StreamId) {
        self.client.reset(stream, self.now);
    }

    /// Lets time pass, and fires each timer when it is due.
    pub(crate) fn wait(&mut self, time: Duration) {
        self.now += time;
        while let Some(due) = self.client.next_timeout().filter(|&due| due <= self.now) {
            self.client.handle_timeout(due);
            assert_ne!(self.client.next_timeout(), Some(due));
        }
    }

    /// Nothing has gone wrong, and the connection carries another request.
    #[track_caller]
    pub(crate) fn assert_healthy(&mut self) {
        assert_eq!(self.events(), []);
        let stream = self.get();
        self.feed_fields(stream, &[(":status", "203"), ("x-next", "fine")], true);
        assert_eq!(self.whole(stream).fields, wire::pairs(&[("x-next", "fine")]));
    }

    /// The stream alone has failed.
    #[track_caller]
    pub(crate) fn assert_failed(&mut self, stream: StreamId, error: impl Into<StreamError>) {
        assert_eq!(self.events(), [failed(stream, error, Reach::MaybeProcessed)]);
        assert_eq!(self.response(stream).end, None);
    }

    #[track_caller]
    pub(crate) fn assert_closed(&mut self, error: impl Into<ConnectionError>) {
        assert_eq!(self.events().pop(), Some(Event::Closed(error.into())));
        assert_eq!((self.client.open_streams(), self.client.takes_streams()), (0, false));
    }
}

pub(crate) fn failed(stream: StreamId, error: impl Into<StreamError>, reach: Reach) -> Event {
    Event::Failed { stream, error: error.into(), reach }
}

/// The least windows, so that tests reach their edges.
pub(crate) fn small_windows() -> Config {
    Config { stream_window: 65_535, connection_window: 65_535, ..Config::default() }
}
