//! A wire without framing or a socket, which drives one exchange.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use http::{HeaderMap, Version};

use super::fakes::{Engine, Feed, Reaction, Record, Recorder, Step};
use crate::config::{Asked, Options};
use crate::exchange::{Backlog, DecodeQueue, Ending, Exchange, Interest, Piece, Scratch};
use crate::message::{BodyLength, Error, ErrorKind, Fields, Head, Message, Payload};
use crate::policy::deadlines;
use crate::policy::next::Resend;
use crate::policy::tests as make;
use crate::request::{Common, Finished, Handle, Request};
use crate::sync::Mutex;

/// The two limits differ, so that the time of a failure shows which one ran.
pub(super) const READ: Duration = Duration::from_secs(10);
pub(super) const STALL: Duration = Duration::from_secs(25);
/// The smallest step of the clock.
pub(super) const TICK: Duration = Duration::from_nanos(1);
/// What every request's head is written as.
pub(super) const HEAD: &str = "head:";
pub(super) static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// A request that has not started.
pub(super) struct Plan {
    message: Message,
    options: Options,
    asked: Asked,
    feed: Feed,
    room: usize,
    reactions: VecDeque<Reaction>,
}

pub(super) fn get() -> Plan {
    Plan {
        message: make::message("GET", "http://shop.test/", &[], Payload::default()),
        options: Options { read_timeout: READ, stall_timeout: STALL, ..Options::default() },
        asked: Asked::default(),
        feed: Feed::default(),
        room: usize::MAX,
        reactions: VecDeque::new(),
    }
}

pub(super) fn post(body: Payload) -> Plan {
    let body_length = body.length().map_or(BodyLength::Unknown, BodyLength::Known);
    let message = make::message("POST", "http://shop.test/", &[], body);
    Plan { message: Message { body_length, ..message }, ..get() }
}

/// A POST whose body comes from [`Rig::feed`].
pub(super) fn upload(length: Option<u64>) -> Plan {
    let feed = Feed::default();
    let plan = post(feed.payload(length));
    Plan { feed, ..plan }
}

impl Plan {
    pub(super) fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self
    }

    pub(super) fn expecting_continue(mut self) -> Self {
        self.asked.wait_for_continue = true;
        self
    }

    /// The server takes only this many bytes, until [`Rig::take`].
    pub(super) fn with_room(self, room: usize) -> Self {
        Self { room, ..self }
    }

    pub(super) fn reacting(self, reactions: impl Into<VecDeque<Reaction>>) -> Self {
        Self { reactions: reactions.into(), ..self }
    }

    pub(super) fn start(self) -> Rig {
        let Self { message, options, asked, feed, room, reactions } = self;
        let (engine, now) = (Arc::new(Engine::default()), *START);
        let record = Arc::new(Mutex::new(Record { reactions, ..Record::default() }));
        let deadline = deadlines::of_request(&options, false, now);
        let common = Common::new(engine.clone(), options, deadline, now);
        let handle = common.handle.clone();
        let request = Request::new(common, message, Recorder(record.clone()));
        let mut exchange = Exchange::new(request, false, now);
        exchange.handle_head_encoded(asked);
        let link = Link { unwritten: HEAD.bytes().collect(), room, ..Link::default() };
        let mut rig = Rig {
            exchange: Some(exchange),
            resend: None,
            scratch: Scratch::new(|| *START),
            is_reactor_busy: false,
            now,
            link,
            record,
            handle,
            engine,
            source: feed,
        };
        rig.drive();
        rig
    }
}

/// Each method that makes something happen then drives the exchange as far as it will go.
pub(super) struct Rig {
    pub(super) exchange: Option<Exchange>,
    resend: Option<(Box<Request>, Resend)>,
    pub(super) scratch: Scratch,
    /// The queues for decoding are not served.
    pub(super) is_reactor_busy: bool,
    pub(super) now: Instant,
    pub(super) link: Link,
    pub(super) record: Arc<Mutex<Record>>,
    pub(super) handle: Handle,
    pub(super) engine: Arc<Engine>,
    pub(super) source: Feed,
}

/// The two directions of a connection.
#[derive(Default)]
pub(super) struct Link {
    unwritten: VecDeque<u8>,
    room: usize,
    written: Vec<u8>,
    pub(super) trailers: Option<HeaderMap>,
    /// Written bytes have not reached the server.
    pub(super) is_in_transit: bool,
    unread: VecDeque<Part>,
    has_ended: bool,
}

pub(super) enum Part {
    Interim(u16),
    Head(u16, make::Fields<'static>, Option<u64>),
    Data(Vec<u8>),
    Trailers(make::Fields<'static>),
    End,
}

/// What the server does.
impl Rig {
    pub(super) fn receive(&mut self, parts: impl IntoIterator<Item = Part>) -> &mut Self {
        self.link.unread.extend(parts);
        self.drive()
    }

    pub(super) fn head(&mut self, status: u16) -> &mut Self {
        self.receive([Part::Head(status, &[], None)])
    }

    pub(super) fn data(&mut self, data: impl AsRef<[u8]>) -> &mut Self {
        self.receive([Part::Data(data.as_ref().to_vec())])
    }

    pub(super) fn end(&mut self) -> &mut Self {
        self.receive([Part::End])
    }

    pub(super) fn take(&mut self, bytes: usize) -> &mut Self {
        self.link.room = self.link.room.saturating_add(bytes);
        self.drive()
    }

    pub(super) fn hang_up(&mut self) -> &mut Self {
        let error = Error::new(ErrorKind::ConnectionClosed, "the connection was lost");
        self.conclude(|exchange| exchange.handle_failure(error));
        self.drive()
    }
}

/// What the caller does.
impl Rig {
    pub(super) fn feed(&mut self, data: &'static str) -> &mut Self {
        self.source.push_data(data);
        self.drive()
    }

    pub(super) fn feed_step(&mut self, step: Step) -> &mut Self {
        self.source.push(step);
        self.drive()
    }

    pub(super) fn end_feed(&mut self) -> &mut Self {
        self.feed_step(Box::new(|| None))
    }

    pub(super) fn resume(&mut self) -> &mut Self {
        self.record.lock().is_paused = false;
        self.handle.resume();
        self.drive()
    }

    pub(super) fn cancel(&mut self) -> &mut Self {
        self.handle.cancel();
        self.drive()
    }

    pub(super) fn drop_body(&mut self) -> &mut Self {
        self.record.lock().is_dropped = true;
        self.handle.leave_unread();
        self.drive()
    }
}

/// What came of it.
impl Rig {
    pub(super) fn is_running(&self) -> bool {
        self.exchange.is_some()
    }

    /// What the server has had after the head.
    pub(super) fn uploaded(&self) -> &str {
        str::from_utf8(self.link.written.get(HEAD.len()..).unwrap_or_default()).unwrap()
    }

    pub(super) fn status(&self) -> Option<u16> {
        self.record.lock().status
    }

    pub(super) fn body(&self) -> Vec<u8> {
        self.record.lock().body.clone()
    }

    #[track_caller]
    pub(super) fn finished(&self) -> Finished {
        self.record.lock().end.clone().expect("the request has not ended").unwrap()
    }

    #[track_caller]
    pub(super) fn error(&self) -> Error {
        self.record.lock().end.clone().expect("the request has not ended").unwrap_err()
    }

    /// Why the request goes again, of which its recipient must know nothing.
    #[track_caller]
    pub(super) fn resend(&self) -> &Resend {
        assert!(self.status().is_none() && self.record.lock().end.is_none());
        &self.resend.as_ref().expect("the request does not go again").1
    }

    /// The error with which the request fails after exactly `time`.
    #[track_caller]
    pub(super) fn error_after(&mut self, time: Duration) -> Error {
        assert!(self.pass(time - TICK).is_running(), "it ended early: {:?}", self.error());
        self.pass(TICK).error()
    }
}

/// What the reactor does.
impl Rig {
    /// Fires each timer that the exchange asks for at its very time, and at the end a needless one.
    pub(super) fn pass(&mut self, time: Duration) -> &mut Self {
        let until = self.now + time;
        for _ in 0..MOST_STEPS {
            let due = self.exchange.as_ref().and_then(Exchange::next_timeout);
            let Some(due) = due.filter(|&due| due <= until) else {
                let was_running = self.is_running();
                self.fire_timer(until);
                assert_eq!(self.is_running(), was_running, "a limit had no timer");
                return self;
            };
            self.fire_timer(due.max(self.now));
        }
        panic!("a timer fires for ever");
    }

    /// It looks for signals before each step, so it needs no mail.
    pub(super) fn drive(&mut self) -> &mut Self {
        for _ in 0..MOST_STEPS {
            if let Some(Err(error)) = self.exchange.as_mut().map(|it| it.handle_signals(self.now)) {
                self.conclude(|exchange| exchange.give_up(error));
            }
            let can_go_on = self.step();
            assert_eq!(self.record.lock().breaches, [""; 0]);
            if !can_go_on {
                return self;
            }
        }
        panic!("the exchange never comes to rest");
    }

    fn fire_timer(&mut self, now: Instant) {
        self.now = now;
        let is_in_transit = self.link.is_in_transit;
        if let Some(exchange) = &mut self.exchange {
            exchange.poll_lasting(now);
        }
        if let Some(Err(error)) =
            self.exchange.as_mut().map(|it| it.handle_timeout(is_in_transit, now))
        {
            self.conclude(|exchange| exchange.give_up(error));
        }
        self.drive();
    }

    /// Returns whether another step may do more.
    fn step(&mut self) -> bool {
        let Some(exchange) = &mut self.exchange else { return false };
        let (link, scratch) = (&mut self.link, &mut self.scratch);
        let has_read =
            link.write(exchange, &self.engine, self.now).and_then(|()| match exchange.interest() {
                Interest::Queued(_) if self.is_reactor_busy => Ok(false),
                Interest::Queued(queue) => Ok(serve(queue, exchange, scratch)),
                _ => link.read(exchange, scratch, self.now),
            });
        let is_drained = exchange.interest() == Interest::Discards && link.has_ended;
        match has_read {
            Err(error) => self.conclude(|exchange| exchange.handle_failure(error)),
            Ok(_) if exchange.is_done() => self.conclude(Exchange::finish),
            Ok(_) if is_drained => self.conclude(Exchange::finish),
            Ok(_) if exchange.is_unwanted() => self.conclude(|it| it.give_up(Error::cancelled())),
            Ok(has_read) => return has_read || (exchange.has_output() && !link.is_blocked()),
        }
        false
    }

    fn conclude(&mut self, end: impl FnOnce(Exchange) -> Ending) {
        match self.exchange.take().map(end) {
            Some(Ending::Answered { request, trailers, at }) => request.succeed(trailers, at),
            Some(Ending::Resend(request, resend)) => self.resend = Some((request, resend)),
            Some(Ending::Failed(request, error, attempt)) => {
                self.resend = request.handle_failure(error, attempt, self.now);
            }
            None => {}
        }
    }
}

/// Returns whether the exchange could leave `queue`.
fn serve(queue: DecodeQueue, exchange: &mut Exchange, scratch: &mut Scratch) -> bool {
    if queue == DecodeQueue::Window {
        return exchange.reserve_window(&scratch.windows);
    }
    scratch.budget.renew(Some(queue));
    exchange.set_queue(None);
    true
}

impl Link {
    fn is_blocked(&self) -> bool {
        self.room == 0 && !self.unwritten.is_empty()
    }

    fn write(
        &mut self,
        exchange: &mut Exchange,
        engine: &Engine,
        now: Instant,
    ) -> Result<(), Error> {
        if !exchange.is_sending() {
            return Ok(());
        }
        if self.unwritten.is_empty() {
            match exchange.poll_body(engine)? {
                Piece::Data(data) => self.unwritten.extend(&data),
                Piece::End(data, trailers) => {
                    self.unwritten.extend(&data);
                    self.trailers = trailers;
                }
                Piece::Pending => {}
            }
        }
        let count = self.unwritten.len().min(self.room);
        self.room -= count;
        self.written.extend(self.unwritten.drain(..count));
        let backlog = if self.unwritten.is_empty() { Backlog::Empty } else { Backlog::Unwritten };
        exchange.handle_sent(count as u64, backlog, now);
        Ok(())
    }

    /// Hands on one part, or decompresses. Returns whether there was anything to do.
    fn read(
        &mut self,
        exchange: &mut Exchange,
        scratch: &mut Scratch,
        now: Instant,
    ) -> Result<bool, Error> {
        let interest = exchange.interest();
        if interest == Interest::Decompresses {
            exchange.handle_input(now);
            scratch.budget.begin_slice();
            return exchange.decompress(scratch).map(|()| true);
        }
        let is_taken = matches!(interest, Interest::Wants | Interest::Discards)
            || matches!(self.unread.front(), Some(Part::End));
        let Some(part) = is_taken.then(|| self.unread.pop_front()).flatten() else {
            return Ok(false);
        };
        exchange.handle_input(now);
        self.has_ended = matches!(part, Part::End);
        match part {
            _ if interest == Interest::Discards => {}
            Part::Interim(status) => with_fields(&[], |fields| {
                let (version, body_length) = (Version::HTTP_11, Some(0));
                exchange.handle_interim(&Head {
                    status,
                    version,
                    fields,
                    body_length,
                    keep_alive_timeout: None,
                })
            })?,
            Part::Head(status, fields, body_length) => with_fields(fields, |fields| {
                let version = Version::HTTP_11;
                let head = Head { status, version, fields, body_length, keep_alive_timeout: None };
                exchange.handle_head(&head, false, scratch, now)
            })?,
            Part::Data(data) => exchange.handle_data(&data, scratch)?,
            Part::Trailers(fields) => {
                with_fields(fields, |it| exchange.handle_trailers(it, scratch))?
            }
            Part::End => exchange.handle_end(),
        }
        Ok(true)
    }
}

fn with_fields<R>(fields: make::Fields<'_>, take: impl FnOnce(Fields<'_>) -> R) -> R {
    let mut bytes = Vec::new();
    let mut append = |text: &str| {
        bytes.extend_from_slice(text.as_bytes());
        bytes.len() - text.len()..bytes.len()
    };
    let spans = Vec::from_iter(fields.iter().map(|(name, value)| (append(name), append(value))));
    take(Fields { bytes: &bytes, spans: &spans })
}

#[track_caller]
pub(super) fn assert_blames(error: &Error, kind: ErrorKind, setting: &str, words: &str) {
    assert_eq!((error.kind(), error.setting()), (kind, Some(setting)), "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

/// Far more than any test needs, so that a loop fails and does not hang.
const MOST_STEPS: usize = 10_000;
