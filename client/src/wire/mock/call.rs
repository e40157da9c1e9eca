//! One request to a mock: it is recorded piece by piece, and its reply is played step by step.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use http::{HeaderMap, Method, StatusCode};
use moorline_pool::CloseReason;

use super::fields::OwnedFields;
use super::received::Received;
use super::reply::{Reply, Step};
use super::script::Mock;
use crate::exchange::{Backlog, Exchange, Interest, Piece};
use crate::message::{Delivery, Error, list_items};
use crate::wire::{Event, Io, Slot, WRITES_PER_TURN, chosen_idle_life, follow_switch};

pub(super) struct Call {
    pub(super) slot: Slot,
    pub(super) exchange: Exchange,
    /// Why the connection must be closed afterwards, or else any idle life that was chosen for it.
    pub(super) verdict: Result<Option<Duration>, CloseReason>,
    mock: Mock,
    /// Its place among the mock's requests, unless it is scripted not to arrive.
    record: Option<usize>,
    /// What is left of the reply. It is `None` while the choice waits for the request's body.
    steps: Option<VecDeque<Step>>,
    /// The reply does not wait for the end of the request.
    is_early: bool,
    /// The worker knows that the exchange waits for its share of the decoding.
    is_queued: bool,
    /// A gate keeps no strong hold on it, since it leads to the engine, which holds the gate.
    waker: Arc<Waker>,
}

impl Call {
    pub(super) fn new(slot: Slot, exchange: Exchange, mock: Mock) -> Self {
        Self {
            slot,
            waker: Arc::new(exchange.waker()),
            exchange,
            verdict: Ok(None),
            mock,
            record: None,
            steps: None,
            is_early: false,
            is_queued: false,
        }
    }

    /// Takes the request's head. Fails if nothing in the script is for it.
    pub(super) fn begin(&mut self, io: &mut Io<'_>) -> Result<(), Error> {
        let head = self.exchange.head(io.route, io.config);
        let (request, asked) = Received::from_head(&head)?;
        self.exchange.handle_head_encoded(asked);
        if asked.close {
            self.verdict = Err(CloseReason::ClientDeclined);
        }
        let reply = self.mock.take_reply(&request);
        let arrives = reply.as_ref().is_none_or(Reply::lets_request_arrive);
        let has_reply = reply.is_some();
        if let Some(reply) = reply {
            self.follow(reply);
        }
        if !arrives {
            self.is_early = true;
            return Ok(());
        }

        let (record, now) = (*self.record.insert(self.mock.record(request)), Instant::now());
        self.exchange.handle_sent(1, Backlog::Empty, now);
        if !has_reply && !self.mock.has_responder() {
            return Err(self.mock.refuse(record));
        }
        if asked.wait_for_continue && !self.is_early {
            self.exchange.handle_input(now);
            self.exchange.handle_interim(&OwnedFields::default().head(StatusCode::CONTINUE))?;
        }
        Ok(())
    }

    pub(super) fn advance(&mut self, io: &mut Io<'_>) -> Result<(), Error> {
        if let Some(record) = self.record {
            self.take_upload(record, io)?;
            if self.steps.is_none() && self.exchange.is_sent() {
                self.follow(self.mock.respond(record)?);
            }
        }
        if self.is_early || !self.exchange.is_sending() || self.exchange.is_switched() {
            self.play(io)?;
        }
        if self.exchange.is_switched() {
            self.verdict = Err(CloseReason::Upgraded);
            follow_switch(self.slot, &mut self.exchange, io.events)?;
        }
        Ok(())
    }

    pub(super) fn is_done(&self) -> bool {
        let exchange = &self.exchange;
        exchange.is_done()
            || exchange.interest() == Interest::Discards
            || (exchange.is_switched() && exchange.is_unwanted())
    }

    pub(super) fn can_upload(&self) -> bool {
        self.record.is_some() && self.exchange.has_output()
    }

    /// The worker has taken the exchange out of its queue for decoding.
    pub(super) fn leave_queue(&mut self) {
        self.is_queued = false;
        self.exchange.handle_activity(Instant::now());
    }

    fn follow(&mut self, reply: Reply) {
        self.is_early = reply.is_early;
        self.steps = Some(reply.into_steps());
    }

    fn take_upload(&mut self, record: usize, io: &Io<'_>) -> Result<(), Error> {
        for _ in 0..WRITES_PER_TURN {
            let length = match self.exchange.poll_body(io.reads)? {
                Piece::Pending => break,
                Piece::Data(data) => self.mock.record_data(record, &data)?,
                Piece::End(data, trailers) => {
                    let length = self.mock.record_data(record, &data)?;
                    self.mock.record_end(record, trailers);
                    length
                }
            };
            self.exchange.handle_sent(length, Backlog::Empty, Instant::now());
        }
        Ok(())
    }

    /// Hands the exchange as much of the reply as it takes now.
    fn play(&mut self, io: &mut Io<'_>) -> Result<(), Error> {
        io.scratch.exchange.budget.begin_slice();
        loop {
            let Some(steps) = &mut self.steps else { return Ok(()) };
            match (self.exchange.interest(), steps.front()) {
                (Interest::Decompresses, _) => {
                    self.exchange.decompress(&mut io.scratch.exchange)?
                }
                (Interest::Queued(queue), _) => {
                    if !mem::replace(&mut self.is_queued, true) {
                        io.events.push_back(Event::AwaitsDecoding(queue, self.slot.number));
                    }
                    return Ok(());
                }
                (Interest::Complete | Interest::Discards, _)
                | (Interest::Paused, Some(Step::Data(_) | Step::Fail(_)))
                | (_, None) => return Ok(()),
                (_, Some(Step::Hold(gate))) if !gate.admits(&self.waker) => return Ok(()),
                _ => {
                    let step = steps.pop_front().expect("it has just been looked at");
                    self.take_step(step, io)?;
                }
            }
        }
    }

    fn take_step(&mut self, step: Step, io: &mut Io<'_>) -> Result<(), Error> {
        let (now, scratch) = (Instant::now(), &mut io.scratch.exchange);
        match step {
            Step::Hold(_) => Ok(()),
            Step::Head(status, headers) => self.give_head(status, &headers, io),
            Step::Data(data) => {
                self.exchange.handle_input(now);
                self.exchange.handle_data(&data, scratch)
            }
            Step::End(trailers) => {
                self.exchange.handle_trailers(OwnedFields::new(&trailers).fields(), scratch)?;
                self.exchange.handle_end();
                Ok(())
            }
            Step::Fail(error) => {
                if error.delivery() == Delivery::ResponseBegun {
                    self.exchange.handle_input(now);
                }
                Err(error)
            }
        }
    }

    fn give_head(
        &mut self,
        status: StatusCode,
        headers: &HeaderMap,
        io: &mut Io<'_>,
    ) -> Result<(), Error> {
        let (fields, now) = (OwnedFields::new(headers), Instant::now());
        let mut head = fields.head(status);
        head.version = super::version(io.route);
        if self.exchange.message().method == Method::HEAD || matches!(head.status, 204 | 304) {
            head.body_length = Some(0);
            self.steps = Some([Step::End(HeaderMap::new())].into());
        }
        let mut options = head.fields.values("connection").flat_map(list_items);
        let is_closing = options.any(|option| option.eq_ignore_ascii_case(b"close"));
        self.verdict = match chosen_idle_life(&head, io.config)? {
            _ if is_closing => Err(CloseReason::ServerDeclined),
            Some(Duration::ZERO) => Err(CloseReason::ClientDeclined),
            chosen => self.verdict.and(Ok(chosen)),
        };
        self.exchange.handle_input(now);
        // A parting 408 would be replayed or not, by whether its connection happened to be new.
        self.exchange.handle_head(&head, false, &mut io.scratch.exchange, now)
    }
}
