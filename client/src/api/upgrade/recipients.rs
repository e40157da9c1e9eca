//! The reactor's end of an upgrade, for each of the two ways to send one.

use std::mem;
use std::sync::Arc;

use http::Response;

use super::receipt::{Grip, Receipt};
use super::{ReadHalf, Upgrade, Upgraded, WriteHalf};
use crate::api::pending::Promise;
use crate::api::upload::Upload;
use crate::message::{Error, Payload, ResponseHead};
use crate::recipient::{Collector, Consumer, Feeder, Streamer};
use crate::request::{Arrival, BufferCache, Finished, Flow, Recipient, Switcher};

/// Makes an [`Upgrade`]: a switch is streamed, and a refusal collected.
pub(super) struct Upgrader {
    /// It is there until the head.
    promise: Option<Promise<Upgrade>>,
    /// It is there from the head.
    body: Option<Box<dyn Recipient>>,
    is_switch: bool,
    outgoing: Payload,
    /// How many bytes of `outgoing` the wire has taken.
    taken: u64,
    receipt: Arc<Receipt>,
}

impl Upgrader {
    pub(super) fn new(promise: Promise<Upgrade>) -> Self {
        Self {
            promise: Some(promise),
            body: None,
            is_switch: false,
            outgoing: Payload::default(),
            taken: 0,
            receipt: Arc::default(),
        }
    }

    fn open_stream(
        &mut self,
        head: &ResponseHead<'_>,
        arrival: Arrival<'_>,
    ) -> Result<Response<Upgraded>, Error> {
        let grip = Arc::new(Grip { receipt: self.receipt.clone(), handle: arrival.handle.clone() });
        let (streamer, response) = Streamer::open(head, arrival, u64::MAX)?;
        let (sender, outgoing) = Upload::channel(None);
        self.body = Some(Box::new(streamer));
        self.outgoing = outgoing.0;
        Ok(response.map(|body| Upgraded {
            writer: WriteHalf::new(sender, body.info_at_head().clone(), grip.clone()),
            reader: ReadHalf::new(body, grip),
        }))
    }

    fn end_body(&mut self, result: Result<Finished, Error>) {
        if let Some(body) = &mut self.body {
            body.end(result);
        }
    }
}

impl Recipient for Upgrader {
    fn collects(&self) -> bool {
        !self.is_switch
    }

    fn head(&mut self, head: &ResponseHead<'_>, arrival: Arrival<'_>) -> Result<Flow, Error> {
        if self.is_switch {
            let response = self.open_stream(head, arrival)?;
            if let Some(promise) = self.promise.take() {
                promise.send(Ok(Upgrade::Switched(response)));
            }
            return Ok(Flow::Continue);
        }
        let Some(promise) = self.promise.take() else { return Ok(Flow::Cancel) };
        let collector = Collector::new(|result| promise.send(result.map(Upgrade::Refused)));
        self.body.insert(Box::new(collector)).head(head, arrival)
    }

    fn data(&mut self, data: &[u8], buffers: &mut BufferCache) -> Flow {
        self.body.as_mut().map_or(Flow::Cancel, |body| body.data(data, buffers))
    }

    fn end(&mut self, result: Result<Finished, Error>) {
        if let Err(error) = &result {
            self.receipt.fail(error);
            if let Some(promise) = self.promise.take() {
                promise.send(Err(error.clone()));
            }
        }
        self.end_body(result);
    }

    fn as_switcher(&mut self) -> Option<&mut dyn Switcher> {
        Some(self)
    }
}

impl Switcher for Upgrader {
    fn expect_switch(&mut self) {
        self.is_switch = true;
    }

    fn take_outgoing(&mut self) -> Payload {
        mem::take(&mut self.outgoing)
    }

    fn note_sent(&mut self, bytes: u64, is_flushed: bool) {
        self.taken += bytes;
        if is_flushed {
            self.receipt.set_sent(self.taken);
        }
    }

    fn fail_writing(&mut self, error: &Error) {
        self.receipt.fail(error);
    }

    fn fail_reading(&mut self, error: &Error) {
        self.end_body(Err(error.clone()));
    }

    fn half_closed(&mut self, finished: Finished) -> bool {
        self.end_body(Ok(finished));
        true
    }

    fn is_dropped(&self) -> bool {
        self.receipt.is_dropped()
    }
}

/// Feeds a [`Consumer`], and has what is to be sent after a switch.
pub(super) struct DuplexFeeder<C> {
    feeder: Feeder<C>,
    outgoing: Payload,
}

impl<C> DuplexFeeder<C> {
    pub(super) fn new(outgoing: Payload, consumer: C) -> Self {
        Self { feeder: Feeder::new(consumer), outgoing }
    }
}

impl<C: Consumer> Recipient for DuplexFeeder<C> {
    fn head(&mut self, head: &ResponseHead<'_>, arrival: Arrival<'_>) -> Result<Flow, Error> {
        self.feeder.head(head, arrival)
    }

    fn data(&mut self, data: &[u8], buffers: &mut BufferCache) -> Flow {
        self.feeder.data(data, buffers)
    }

    fn end(&mut self, result: Result<Finished, Error>) {
        self.feeder.end(result);
    }

    fn as_switcher(&mut self) -> Option<&mut dyn Switcher> {
        Some(self)
    }
}

impl<C: Consumer> Switcher for DuplexFeeder<C> {
    fn take_outgoing(&mut self) -> Payload {
        mem::take(&mut self.outgoing)
    }

    fn half_closed(&mut self, _: Finished) -> bool {
        self.feeder.half_closed()
    }
}
