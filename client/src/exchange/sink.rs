//! From the server: the head, decompression, the size limit, and the recipient's pauses.

use std::mem;
use std::time::Instant;

use bytes::Bytes;
use http::HeaderMap;

use super::decompress::Decompressor;
use super::hedge::{HeldHead, is_poor};
use super::keeping::{Keeping, MOST_KEPT};
use super::lasting::Lasting;
use super::switch::Switch;
use super::{DecodeQueue, Exchange, Scratch, Windows};
use crate::message::body_fields::is_about_coded_bytes;
use crate::message::{
    Decompressed, Delivery, Error, Fields, Head, OwnedHead, Phase, ResponseHead, header_map,
};
use crate::policy::next::{Circumstances, Next, Resend};
use crate::policy::upgrade;
use crate::request::{Bid, BufferCache, KeptResponse, Request};
use crate::sync::contain;

/// What an exchange wants of the response. This is the whole of back-pressure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interest {
    /// The next part.
    Wants,
    /// A call of `decompress`, and no input before that.
    Decompresses,
    /// Nothing until the recipient resumes, or a race is decided. The wire keeps what comes.
    Paused,
    /// Nothing until the reactor serves this queue. The wire keeps what comes.
    Queued(DecodeQueue),
    /// Nothing, since the response leads to another request. The wire may throw the rest away.
    Discards,
    /// Nothing, since the recipient has all of it.
    Complete,
}

pub(super) struct Sink {
    stage: Stage,
    pace: Pace,
    /// How many more bytes of body may be delivered.
    allowance: u64,
    decompressor: Option<Box<Decompressor>>,
    queue: Option<DecodeQueue>,
    trailers: Option<Box<HeaderMap>>,
    /// Takes the response in the recipient's place, if the request is to wait and go again.
    keeping: Option<Box<Keeping>>,
    /// Nobody will read the response, so the request is given up once its upload has ended.
    is_unread: bool,
}

enum Stage {
    AwaitingHead {
        had_interim: bool,
    },
    /// The head waits for the recipient, which another attempt has or may yet have.
    Held(Box<HeldHead>),
    Body,
    /// The last byte has come, and the decompressor has yet to finish.
    Flushing,
    Complete,
    /// The response leads to another request, and the recipient sees none of it.
    Superseded(Resend),
}

/// Whether the recipient takes data now.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    Flowing,
    Paused,
}

/// What a sink leaves behind.
pub(super) enum Outcome {
    Trailers(Option<Box<HeaderMap>>),
    Resend(Resend),
}

impl Exchange {
    pub(crate) fn interest(&self) -> Interest {
        let sink = &self.sink;
        match (&sink.stage, sink.queue) {
            (Stage::Complete, _) => Interest::Complete,
            (Stage::Superseded(_), _) => Interest::Discards,
            (Stage::Held(_), _) => Interest::Paused,
            _ if sink.pace == Pace::Paused => Interest::Paused,
            (_, Some(queue)) => Interest::Queued(queue),
            (Stage::Flushing, None) => Interest::Decompresses,
            _ if sink.decompressor.as_ref().is_some_and(|it| it.has_work()) => {
                Interest::Decompresses
            }
            _ => Interest::Wants,
        }
    }

    /// The status of the final response, once it has come.
    pub(crate) fn status(&self) -> Option<u16> {
        self.request.common.trace.status
    }

    /// Whether the request that is to follow takes this connection for dead.
    pub(crate) fn calls_for_replay(&self) -> bool {
        matches!(self.sink.stage, Stage::Superseded(Resend::Replay))
    }

    /// Some bytes of a response have come, or the wire goes on with some that it had kept.
    pub(crate) fn handle_input(&mut self, now: Instant) {
        // A server that talks and does not read must not keep a stream that nobody holds.
        if self.is_closing() {
            return;
        }
        self.last_activity = now;
        self.reach(Delivery::ResponseBegun);
        self.source.drop_kept();
        let trace = &mut self.request.common.trace;
        if trace.phase() == Phase::FirstByte {
            trace.enter(Phase::Body, now);
        }
    }

    pub(crate) fn handle_interim(&mut self, head: &Head<'_>) -> Result<(), Error> {
        self.sink.stage = Stage::AwaitingHead { had_interim: true };
        if head.status == 100 {
            self.source.proceed();
        }
        self.request.show_interim(head)
    }

    /// `is_closing` says that the server has closed the connection behind the response, or will.
    pub(crate) fn handle_head(
        &mut self,
        head: &Head<'_>,
        is_closing: bool,
        scratch: &mut Scratch,
        now: Instant,
    ) -> Result<(), Error> {
        let circumstances = Circumstances {
            reused: self.attempt.reused,
            expected_continue: self.asked.wait_for_continue,
            body_was_held_back: self.source.waits_for_continue(),
            had_interim: matches!(self.sink.stage, Stage::AwaitingHead { had_interim: true }),
            is_closing,
        };
        if self.request.is_switched_by(head.status) {
            // The stream follows the request's body, so nothing in this head may cut that.
            self.source.proceed();
        } else {
            self.heed_answer(matches!(head.status, 200..300), head.fields);
        }
        let trace = &mut self.request.common.trace;
        if trace.phase() != Phase::Body {
            trace.enter(Phase::Body, now);
        }
        trace.status = Some(head.status);
        self.request.show_head(head)?;

        let is_poor = is_poor(head.status);
        #[cfg(feature = "digest")]
        let is_poor = is_poor || self.request.is_answer_refused(head.status);
        if let Some(watch) = self.watch.take() {
            watch.stop(!is_poor, now);
        }
        if self.request.bid(if is_poor { Bid::Poor } else { Bid::Firm }) {
            return self.follow_rules(head, circumstances, &mut scratch.buffers, now);
        }
        self.sink.stage = Stage::Held(Box::new(HeldHead {
            head: OwnedHead::new(head),
            circumstances,
            is_whole: false,
        }));
        Ok(())
    }

    pub(super) fn holds_head(&self) -> bool {
        matches!(self.sink.stage, Stage::Held(_))
    }

    /// Goes on with the head that is held, if there is one and `bid` gets it the recipient.
    pub(super) fn bid_again(&mut self, bid: Bid, now: Instant) -> Result<(), Error> {
        if !self.holds_head() || !self.request.bid(bid) {
            return Ok(());
        }
        let Stage::Held(held) = mem::replace(&mut self.sink.stage, Stage::Body) else {
            unreachable!("it has just been found to hold one");
        };
        self.last_activity = now;
        self.follow_rules(&held.head.head(), held.circumstances, &mut BufferCache::default(), now)?;
        if held.is_whole {
            self.handle_end();
        }
        Ok(())
    }

    fn follow_rules(
        &mut self,
        head: &Head<'_>,
        circumstances: Circumstances,
        buffers: &mut BufferCache,
        now: Instant,
    ) -> Result<(), Error> {
        match self.request.handle_head(head, circumstances, now) {
            Next::Deliver if self.request.is_switched_by(head.status) => {
                self.deliver_switch(head, buffers, now)
            }
            Next::Deliver => self.deliver_head(head, buffers, now),
            Next::Fail(error) => Err(error),
            Next::Resend(resend) if resend.waits() => {
                self.keep_head(head, resend, now);
                Ok(())
            }
            Next::Resend(resend) => {
                self.sink.stage = Stage::Superseded(resend);
                Ok(())
            }
        }
    }

    /// Call this only while the exchange [`Wants`](Interest::Wants) it. All of `data` is taken.
    pub(crate) fn handle_data(&mut self, data: &[u8], scratch: &mut Scratch) -> Result<(), Error> {
        match &mut self.sink.decompressor {
            Some(decompressor) => decompressor.push(data),
            None => self.deliver(data, &mut scratch.buffers)?,
        }
        Ok(())
    }

    pub(crate) fn handle_trailers(
        &mut self,
        fields: Fields<'_>,
        scratch: &mut Scratch,
    ) -> Result<(), Error> {
        self.heed_answer(true, fields);
        let is_decompressed = self.sink.decompressor.is_some();
        let kept = fields.iter().filter(|field| !(is_decompressed && is_about_coded_bytes(field)));
        let trailers =
            header_map(kept, &Bytes::copy_from_slice(fields.bytes), &mut scratch.buffers.names)?;
        self.sink.trailers = (!trailers.is_empty()).then(|| Box::new(trailers));
        Ok(())
    }

    /// The response has ended. If nothing is left to decompress, a pause then needs no resume.
    pub(crate) fn handle_end(&mut self) {
        match &mut self.sink.stage {
            Stage::Body if self.sink.decompressor.is_some() => self.sink.stage = Stage::Flushing,
            Stage::Body => self.sink.stage = Stage::Complete,
            Stage::Held(held) => held.is_whole = true,
            _ => {}
        }
    }

    /// Decompresses for as long as that is the exchange's [`interest`](Self::interest).
    pub(crate) fn decompress(&mut self, scratch: &mut Scratch) -> Result<(), Error> {
        while self.interest() == Interest::Decompresses {
            self.decompress_step(scratch)?;
        }
        Ok(())
    }

    /// Has the exchange wait for its share of the reactor's decoding, or with `None` go on.
    pub(crate) fn set_queue(&mut self, queue: Option<DecodeQueue>) {
        self.sink.queue = queue;
    }

    /// Moves from the queue for windows to the heavy one, if there is memory. Returns whether it did.
    pub(crate) fn reserve_window(&mut self, windows: &Windows) -> bool {
        let decompressor =
            self.sink.decompressor.as_mut().expect("only a decompressor needs a window");
        let Some(room) = windows.reserve(decompressor.missing_room()) else { return false };
        decompressor.add_room(room);
        self.sink.queue = Some(DecodeQueue::Heavy);
        true
    }

    /// Lets the upload go on or cuts it, by the `fields` of a head or of trailers.
    ///
    /// An error means that the server wants no more of the body (RFC 9112 9.5). After a success it
    /// may be reading on, and stopping would lose the user's data. gRPC answers 200 whatever
    /// happens, and says with a status of its own that the call is over.
    fn heed_answer(&mut self, is_success: bool, fields: Fields<'_>) {
        if !self.is_sending() {
            return;
        }
        if is_success && fields.values("grpc-status").next().is_none() {
            self.source.proceed();
        } else {
            self.cut_upload();
        }
    }

    fn deliver_head(
        &mut self,
        head: &Head<'_>,
        buffers: &mut BufferCache,
        now: Instant,
    ) -> Result<(), Error> {
        let is_uploading = self.is_sending();
        let (request, sink) = (&mut *self.request, &mut self.sink);
        sink.stage = Stage::Body;
        // For the record that a streamed response gets now. The end of the exchange has the last word.
        request.common.trace.info.upload_cut = self.source.is_cut();
        if self.source.is_cut() {
            // This lets go of whoever feeds the body, who may be the one to read the response next.
            let body = mem::take(&mut request.message.body);
            contain("dropping a request's body", || drop(body));
        }
        self.choose_decompressor(head)?;
        self.lasting.handle_head(head.body_length.is_none() && !self.request.collects(), now);
        let (request, sink) = (&mut *self.request, &mut self.sink);
        let decompressed = sink.decompressor.as_ref().map(|_| Decompressed::new(head));
        let head = ResponseHead::new(head, decompressed.as_ref());
        if head.body_length().is_some_and(|length| length > sink.allowance) {
            return Err(Error::body_too_large(request.max_body_size()));
        }
        if !request.deliver_head(&head, is_uploading, buffers, now)? {
            sink.pace = Pace::Paused;
        }
        Ok(())
    }

    /// What follows this head is no body, so nothing that is said of one holds.
    #[cold]
    fn deliver_switch(
        &mut self,
        head: &Head<'_>,
        buffers: &mut BufferCache,
        now: Instant,
    ) -> Result<(), Error> {
        upgrade::check_protocol(&mut self.request.message, head)?;
        self.switch = Some(Switch::default());
        self.lasting = Lasting::No;
        self.sink.stage = Stage::Body;
        self.sink.allowance = u64::MAX;
        self.request.begin_switch();
        let head = Head { body_length: None, ..*head };
        if !self.request.deliver_head(&ResponseHead::new(&head, None), false, buffers, now)? {
            self.sink.pace = Pace::Paused;
        }
        Ok(())
    }

    fn keep_head(&mut self, head: &Head<'_>, resend: Resend, now: Instant) {
        self.cut_upload();
        let is_too_long = head.body_length.is_some_and(|length| length > MOST_KEPT);
        if is_too_long || self.choose_decompressor(head).is_err() {
            self.sink.stage = Stage::Superseded(resend);
            return;
        }
        self.sink.stage = Stage::Body;
        self.sink.allowance = MOST_KEPT;
        self.sink.keeping = Some(Keeping::new(head, resend, self.deadline(), now));
    }

    fn choose_decompressor(&mut self, head: &Head<'_>) -> Result<(), Error> {
        let common = &mut self.request.common;
        if common.options.decompress && head.body_length != Some(0) {
            self.sink.decompressor = Decompressor::for_response(head, &self.asked.accepted)?;
        }
        common.trace.info.decompressed = self.sink.decompressor.is_some();
        Ok(())
    }

    /// Does one step, finishes the body, or joins the queue in which it must wait for a step.
    fn decompress_step(&mut self, scratch: &mut Scratch) -> Result<(), Error> {
        let sink = &mut self.sink;
        let decompressor = sink.decompressor.as_mut().expect("only a decompressor has steps");
        if !decompressor.has_work() {
            decompressor.finish()?;
            sink.decompressor = None;
            sink.stage = Stage::Complete;
            return Ok(());
        }
        sink.queue = match decompressor.missing_room() {
            0 => scratch.budget.queue_for_step(decompressor.has_large_window()),
            _ => Some(DecodeQueue::Window),
        };
        if sink.queue.is_some() {
            return Ok(());
        }
        let start = scratch.budget.begin_step();
        let data = decompressor.step(&mut scratch.decompressed)?;
        scratch.budget.charge_step(start, data.len());
        self.deliver(data, &mut scratch.buffers)?;
        if self.sink.pace == Pace::Paused
            && scratch.windows.are_crowded()
            && let Some(decompressor) = &mut self.sink.decompressor
        {
            decompressor.release_window();
        }
        Ok(())
    }

    fn deliver(&mut self, data: &[u8], buffers: &mut BufferCache) -> Result<(), Error> {
        let left = self.sink.allowance.checked_sub(data.len() as u64);
        self.sink.allowance =
            left.ok_or_else(|| Error::body_too_large(self.request.max_body_size()))?;
        if let Some(keeping) = &mut self.sink.keeping {
            keeping.response.body.extend_from_slice(data);
        } else if self.is_switched() && self.sink.is_unread {
            // The server may not read on before it is rid of this.
        } else if !data.is_empty() && !self.request.deliver_data(data, buffers)? {
            self.sink.pace = Pace::Paused;
            self.lasting.note_pause(true);
        }
        Ok(())
    }
}

impl Sink {
    pub(super) fn new(max_body_size: u64) -> Self {
        Self {
            stage: Stage::AwaitingHead { had_interim: false },
            pace: Pace::Flowing,
            allowance: max_body_size,
            decompressor: None,
            queue: None,
            trailers: None,
            keeping: None,
            is_unread: false,
        }
    }

    /// Returns whether the recipient had paused.
    pub(super) fn resume(&mut self) -> bool {
        mem::replace(&mut self.pace, Pace::Flowing) == Pace::Paused
    }

    pub(super) fn leave_unread(&mut self) {
        self.is_unread = true;
    }

    pub(super) fn is_unread(&self) -> bool {
        self.is_unread
    }

    /// When a response that is being kept stops holding its retry up.
    pub(super) fn keeps_until(&self) -> Option<Instant> {
        Some(self.keeping.as_ref()?.until)
    }

    /// A response that has been kept whole goes to `request`.
    pub(super) fn into_outcome(self, request: &mut Request) -> Outcome {
        if let Some(keeping) = self.keeping {
            if let Stage::Complete = self.stage {
                request.keep_as_fallback(Ok(KeptResponse {
                    trailers: self.trailers,
                    ..keeping.response
                }));
            }
            return Outcome::Resend(keeping.resend);
        }
        match self.stage {
            Stage::Superseded(resend) => Outcome::Resend(resend),
            _ => Outcome::Trailers(self.trailers),
        }
    }
}
