//! The server's state on one connection. It asserts that each frame from the client is legal.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Weak;
use std::time::Instant;

use loona_hpack::{Decoder, Encoder};
use socket2::Socket;

use super::Script;
use super::frame::*;

pub(crate) struct Session {
    pub(crate) script: Script,
    pub(crate) streams: BTreeMap<u32, Record>,
    pub(crate) outbox: Vec<u8>,
    pub(crate) encoder: Encoder<'static>,
    /// What the client may still send, and what the server may, on the whole connection.
    pub(crate) upload_window: i64,
    pub(crate) download_window: i64,
    /// The client's settings.
    pub(crate) theirs: Settings,
    /// The server's: those that are acknowledged, and then each version on its way.
    ours: VecDeque<Settings>,
    unanswered_pings: Vec<[u8; 8]>,
    /// When each of the client's PINGs came.
    pub(crate) pings: Vec<Instant>,
    /// The code of the client's GOAWAY.
    pub(crate) goodbye: Option<u32>,
    pub(crate) has_client_certificate: bool,
    /// The server has stopped writing.
    pub(crate) is_mute: bool,
    /// The server has stopped reading.
    pub(crate) is_deaf: bool,
    /// A FIN is to follow the outbox.
    pub(crate) is_hanging_up: bool,
    pub(crate) is_closed: bool,
    pub(super) socket: Weak<Socket>,
    last_id: u32,
    has_preface: bool,
    inbox: Vec<u8>,
    decoder: Decoder<'static>,
    /// The stream, flags and bytes of a field block that has not ended.
    block: Option<(u32, u8, Vec<u8>)>,
}

type Settings = BTreeMap<u16, u32>;

/// One arrival of a request, and the response to it so far.
#[derive(Clone, Default)]
pub(crate) struct Record {
    pub(crate) head: Block,
    pub(crate) upload: Vec<u8>,
    pub(crate) trailers: Option<Block>,
    pub(crate) is_uploaded: bool,
    /// The code of the client's RST_STREAM.
    pub(crate) reset: Option<u32>,
    pub(crate) status: u16,
    pub(crate) download: Vec<u8>,
    pub(crate) is_answered: bool,
    /// The server has said that the request never ran.
    pub(crate) is_disowned: bool,
    /// The test has been handed this stream.
    pub(super) is_taken: bool,
    is_dropped: bool,
    /// The WINDOW_UPDATEs of each side, less the DATA that it has been sent.
    upload_credit: i64,
    download_credit: i64,
}

/// A field block from the client.
#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    pub(crate) fields: Vec<(String, String)>,
    /// The names of the fields that were marked as never to be indexed.
    pub(crate) never_indexed: Vec<String>,
    pub(crate) encoded: Vec<u8>,
}

impl Block {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|field| field.0 == name).map(|field| field.1.as_str())
    }
}

impl Record {
    pub(crate) fn path(&self) -> &str {
        self.head.get(":path").unwrap_or_default()
    }

    pub(crate) fn is_open(&self) -> bool {
        !(self.reset.is_some() || self.is_dropped || (self.is_uploaded && self.is_answered))
    }
}

/// Towards the client.
impl Session {
    pub(super) fn new(script: Script, socket: Weak<Socket>) -> Self {
        let defaults = Settings::from([(MAX_STREAMS, LAST_ID), (WINDOW, 65_535)]);
        let first = script.settings.clone();
        let mut session = Self {
            script,
            streams: BTreeMap::new(),
            outbox: Vec::new(),
            encoder: Encoder::new(),
            upload_window: 65_535,
            download_window: 65_535,
            theirs: defaults.clone(),
            ours: VecDeque::from([defaults]),
            unanswered_pings: Vec::new(),
            pings: Vec::new(),
            goodbye: None,
            has_client_certificate: false,
            is_mute: false,
            is_deaf: false,
            is_hanging_up: false,
            is_closed: false,
            socket,
            last_id: LAST_ID,
            has_preface: false,
            inbox: Vec::new(),
            decoder: Decoder::new(),
            block: None,
        };
        session.settings(&first);
        session
    }

    pub(crate) fn stream(&mut self, id: u32) -> &mut Record {
        self.streams.get_mut(&id).expect("a stream that the client has opened")
    }

    pub(crate) fn send(&mut self, kind: u8, flags: u8, id: u32, payload: &[u8]) {
        self.outbox.extend(frame(kind, flags, id, payload));
    }

    pub(crate) fn settings(&mut self, values: &[(u16, u32)]) {
        let mut next = self.latest_settings().clone();
        next.extend(values.iter().copied());
        self.ours.push_back(next);
        let pair =
            |(id, value): &(u16, u32)| [&id.to_be_bytes()[..], &value.to_be_bytes()].concat();
        self.send(SETTINGS, 0, 0, &Vec::from_iter(values.iter().flat_map(pair)));
    }

    pub(crate) fn ping(&mut self, payload: u64) {
        self.unanswered_pings.push(payload.to_be_bytes());
        self.send(PING, 0, 0, &payload.to_be_bytes());
    }

    pub(super) fn is_all_acknowledged(&self) -> bool {
        self.unanswered_pings.is_empty() && self.ours.len() == 1
    }

    /// Stream 0 is the connection.
    pub(crate) fn grant(&mut self, id: u32, bytes: usize) {
        match id {
            0 => self.upload_window += bytes as i64,
            _ => self.stream(id).upload_credit += bytes as i64,
        }
        self.send(WINDOW_UPDATE, 0, id, &(bytes as u32).to_be_bytes());
    }

    pub(crate) fn go_away(&mut self, last_id: u32, code: u32) {
        self.go_away_saying(last_id, code, "restarting");
    }

    pub(crate) fn go_away_saying(&mut self, last_id: u32, code: u32, why: &str) {
        self.last_id = last_id;
        let payload = [&last_id.to_be_bytes()[..], &code.to_be_bytes(), why.as_bytes()].concat();
        self.send(GOAWAY, 0, 0, &payload);
        for (_, stream) in self.streams.range_mut(last_id + 1..) {
            (stream.is_dropped, stream.is_disowned) = (true, true);
        }
    }

    pub(crate) fn reset(&mut self, id: u32, code: u32) {
        let stream = self.stream(id);
        stream.is_dropped = true;
        stream.is_disowned = matches!(code, REFUSED_STREAM | HTTP_1_1_REQUIRED);
        self.send(RST_STREAM, 0, id, &code.to_be_bytes());
    }

    /// A field block, which must then be sent. It has no `:status` if `status` is `None`.
    pub(crate) fn encode(&mut self, id: u32, status: Option<u16>, fields: Fields<'_>) -> Vec<u8> {
        let stream = self.stream(id);
        stream.status = status.unwrap_or(stream.status);
        let status = status.map(|status| status.to_string());
        let all = status.iter().map(|status| (":status", &**status)).chain(fields.iter().copied());
        self.encoder.encode(all.map(|(name, value)| (name.as_bytes(), value.as_bytes())))
    }

    pub(crate) fn headers(&mut self, id: u32, status: Option<u16>, fields: Fields<'_>, flags: u8) {
        let block = self.encode(id, status, fields);
        self.stream(id).is_answered = flags & END_STREAM != 0;
        let mut pieces = block.chunks(LARGEST_PAYLOAD).peekable();
        let (mut kind, mut flags) = (HEADERS, flags);
        while let Some(piece) = pieces.next() {
            self.send(
                kind,
                if pieces.peek().is_none() { flags | END_HEADERS } else { flags },
                id,
                piece,
            );
            (kind, flags) = (CONTINUATION, 0);
        }
    }

    /// One frame, whatever the windows say.
    pub(crate) fn data(&mut self, id: u32, data: &[u8], flags: u8, padding: Option<u8>) {
        let bytes = match padding {
            Some(padding) => padded(DATA, flags, id, data, padding),
            None => frame(DATA, flags, id, data),
        };
        let cost = (bytes.len() - HEADER_LENGTH) as i64;
        self.download_window -= cost;
        self.outbox.extend(bytes);
        let stream = self.stream(id);
        stream.download_credit -= cost;
        stream.download.extend(data);
        stream.is_answered = flags & END_STREAM != 0;
    }

    /// A whole response, with the request's path as its body.
    pub(crate) fn reply(&mut self, id: u32, status: u16, fields: Fields<'_>) {
        let path = Vec::from_iter(self.stream(id).path().bytes().take(100));
        self.headers(id, Some(status), fields, 0);
        self.data(id, &path, END_STREAM, None);
    }

    /// How many bytes the client's windows allow on a stream.
    pub(crate) fn room(&self, id: u32) -> usize {
        let own = i64::from(self.theirs[&WINDOW]) + self.streams[&id].download_credit;
        own.min(self.download_window).max(0) as usize
    }

    fn latest_settings(&self) -> &Settings {
        self.ours.back().expect("the acknowledged settings stay")
    }

    /// A lowered limit binds the client once it is acknowledged.
    fn limit(&self, setting: u16) -> u32 {
        self.ours.iter().map(|settings| settings[&setting]).fold(0, u32::max)
    }
}

pub(crate) type Fields<'a> = &'a [(&'a str, &'a str)];

/// From the client.
impl Session {
    pub(super) fn handle_input(&mut self, bytes: &[u8]) {
        let mut inbox = mem::take(&mut self.inbox);
        inbox.extend(bytes);
        let mut rest = &inbox[..];
        if !self.has_preface && rest.len() >= PREFACE.len() + HEADER_LENGTH {
            rest = rest.strip_prefix(PREFACE).expect("the preface");
            assert_eq!(rest[3..5], [SETTINGS, 0], "SETTINGS comes first");
            self.has_preface = true;
        }
        while self.has_preface && rest.len() >= HEADER_LENGTH {
            let length = number(&rest[..3]) as usize;
            assert!(length <= LARGEST_PAYLOAD, "a frame of {length} bytes");
            let Some(frame) = rest.split_off(..HEADER_LENGTH + length) else { break };
            self.handle_frame(frame[3], frame[4], number(&frame[5..9]), &frame[HEADER_LENGTH..]);
        }
        self.inbox = rest.to_vec();
    }

    fn handle_frame(&mut self, kind: u8, flags: u8, id: u32, payload: &[u8]) {
        let unfinished = self.block.as_ref().map(|block| block.0);
        assert_eq!(unfinished, (kind == CONTINUATION).then_some(id), "a field block is unbroken");
        match (kind, flags & ACK != 0) {
            (HEADERS | CONTINUATION, _) => {
                self.block.get_or_insert((id, flags, Vec::new())).2.extend(payload);
                if let Some((_, first_flags, block)) =
                    self.block.take_if(|_| flags & END_HEADERS != 0)
                {
                    self.handle_block(id, block, first_flags & END_STREAM != 0);
                }
            }
            (DATA, is_last) => self.handle_data(id, payload, is_last),
            (SETTINGS, true) => {
                assert!(self.ours.len() > 1, "one acknowledgement for each SETTINGS");
                self.ours.pop_front();
            }
            (SETTINGS, false) => {
                let pairs = payload.chunks(6).map(|it| (number(&it[..2]) as u16, number(&it[2..])));
                self.theirs.extend(pairs);
                self.send(SETTINGS, ACK, 0, &[]);
            }
            (PING, true) => {
                let at = self.unanswered_pings.iter().position(|ping| ping == payload);
                self.unanswered_pings.remove(at.expect("one acknowledgement for each PING"));
            }
            (PING, false) => {
                self.pings.push(Instant::now());
                self.send(PING, ACK, 0, payload);
            }
            (WINDOW_UPDATE, _) if id == 0 => {
                self.download_window += i64::from(number(payload));
                assert!(self.download_window <= LAST_ID.into(), "the window overflows");
            }
            (WINDOW_UPDATE, _) => self.stream(id).download_credit += i64::from(number(payload)),
            (RST_STREAM, _) => {
                let earlier = self.stream(id).reset.replace(number(payload));
                assert_eq!(earlier, None, "one reset for each stream");
            }
            (GOAWAY, _) => self.goodbye = Some(number(&payload[4..8])),
            _ => panic!("a frame of type {kind}"),
        }
    }

    fn handle_block(&mut self, id: u32, encoded: Vec<u8>, is_last: bool) {
        let block = self.decode(encoded);
        if let Some(stream) = self.streams.get_mut(&id) {
            assert!(is_last, "trailers end the stream");
            stream.trailers = Some(block);
            return self.handle_data(id, &[], true);
        }
        assert!(id % 2 == 1 && self.streams.range(id..).next().is_none(), "ids are odd, and rise");
        let mut pseudo = Vec::from_iter(block.fields.iter().take(4).map(|field| &*field.0));
        pseudo.sort_unstable();
        assert_eq!(pseudo, [":authority", ":method", ":path", ":scheme"]);
        let open = self.streams.values().filter(|stream| stream.is_open()).count() as u32;
        assert!(open < self.limit(MAX_STREAMS), "stream {id} is over the limit");

        self.streams.insert(id, Record { head: block, ..Record::default() });
        (self.script.on_request)(self, id);
        if id > self.last_id {
            (self.stream(id).is_dropped, self.stream(id).is_disowned) = (true, true);
        } else if open >= self.latest_settings()[&MAX_STREAMS] {
            self.reset(id, REFUSED_STREAM);
        }
        self.handle_data(id, &[], is_last);
    }

    fn decode(&mut self, encoded: Vec<u8>) -> Block {
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).expect("text");
        let decoded = self.decoder.decode(&encoded).expect("valid HPACK");
        let fields = Vec::from_iter(decoded.into_iter().map(|it| (text(it.0), text(it.1))));
        for (name, _) in &fields {
            assert!(*name == name.to_lowercase() && !FORBIDDEN.contains(&&**name), "{name}");
        }
        let marked = fields.iter().zip(never_indexed(&encoded)).filter(|(_, is_marked)| *is_marked);
        let never_indexed = marked.map(|(field, _)| field.0.clone()).collect();
        Block { fields, never_indexed, encoded }
    }

    fn handle_data(&mut self, id: u32, data: &[u8], is_last: bool) {
        let (length, initial_window) = (data.len() as i64, i64::from(self.limit(WINDOW)));
        assert!(length <= self.upload_window, "DATA is over the connection's window");
        self.upload_window -= length;
        let stream = self.stream(id);
        assert!(!stream.is_uploaded && stream.reset.is_none(), "DATA after the stream's end");
        assert!(
            length <= (initial_window + stream.upload_credit).max(0),
            "over the stream's window"
        );
        stream.upload_credit -= length;
        stream.upload.extend(data);
        stream.is_uploaded = is_last;
        if let Some(stated) = stream.head.get("content-length").filter(|_| is_last) {
            assert_eq!(stated, stream.upload.len().to_string(), "content-length is true");
        }

        let (is_open, is_automatic) = (stream.is_open(), stream.path().starts_with("/auto"));
        if length > 0 && self.script.refills_connection {
            self.grant(0, data.len());
        }
        if length > 0 && self.script.refills_streams && is_open && !is_last {
            self.grant(id, data.len());
        }
        if is_last && is_open && is_automatic {
            self.reply(id, 200, &[]);
        }
    }
}

/// 8.2.2, and `host`, which `:authority` replaces.
const FORBIDDEN: [&str; 6] =
    ["connection", "host", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"];
