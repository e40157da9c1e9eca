//! Sends batches of requests, in every way that the client offers.

use std::io::{Cursor, Read};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use http::{Method, Response};
use moorline::{
    Body, Client, Consumer, Error, Finished, Flow, Handle, Lease, Pending, RequestBuilder,
    ResponseHead, Retry, Upload, UploadSender,
};
use moorline_tests::{PATIENCE, block_on, block_on_within, ms};

use crate::ledger::{Ledger, Received};
use crate::plan::{BATCH, Cancel, Fault, Limit, Plan, Source, Way};

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) ledger: &'static Ledger,
    pub(crate) client: Client,
    /// The URL of each site, without a path.
    pub(crate) urls: Arc<[String]>,
}

/// Callbacks and consumers each hold one, so a batch is over when the last has been dropped. A
/// consumer that pauses sends its handle through it.
type Line = mpsc::Sender<Handle>;

impl Caller {
    /// Returns when each request of the batch has ended.
    pub(crate) fn send_batch(&self, first: usize) {
        let plans: Vec<_> = (first..first + BATCH).map(|id| self.ledger.plan(id)).collect();
        let (line, paused) = mpsc::channel();
        match plans[0].way {
            Way::Wait => self.await_each(plans, RequestBuilder::send, |plan, pending| {
                collect(self.ledger, plan, (!gives_up(plan)).then(|| pending.wait()));
            }),
            Way::Future => self.await_each(plans, RequestBuilder::send, |plan, pending| {
                let result = match gives_up(plan) {
                    true => block_on_within(Duration::from_micros(plan.dice().u64(..500)), pending),
                    false => Some(block_on(pending)),
                };
                collect(self.ledger, plan, result);
            }),
            Way::Streaming => {
                self.await_each(plans, RequestBuilder::send_streaming, |plan, pending| {
                    let mut got = Received::default();
                    let end = pending.wait().and_then(|response| stream(plan, response, &mut got));
                    self.ledger.complete(plan, &got, end.transpose());
                });
            }
            Way::Callback => plans.into_iter().for_each(|plan| self.call_back(plan, None, &line)),
            Way::Chain => plans.chunks(BATCH / 2).for_each(|chain| self.chain(chain, &line)),
            Way::Consumer => plans.into_iter().for_each(|plan| self.consume(plan, &line)),
            Way::Lease => self.on_lease(plans, &line),
        }
        drop(line);
        paused.iter().for_each(|handle| handle.resume());
    }

    fn await_each<T>(
        &self,
        plans: Vec<Plan>,
        send: fn(RequestBuilder) -> Pending<T>,
        finish: impl Fn(&Plan, Pending<T>),
    ) {
        let start = |plan| {
            let (request, feeder) = self.request(plan, None);
            let pending = send(request);
            self.follow_up(plan, pending.handle(), feeder);
            (plan, pending)
        };
        for (plan, pending) in Vec::from_iter(plans.iter().map(start)) {
            finish(plan, pending);
        }
    }

    fn call_back(&self, plan: Plan, lease: Option<&Lease>, line: &Line) {
        let line = line.clone();
        self.send_then(plan, lease, move || drop(line));
    }

    fn chain(&self, plans: &[Plan], line: &Line) {
        for (index, &plan) in plans.iter().enumerate() {
            let (caller, rest, line) = (self.clone(), plans[index + 1..].to_vec(), line.clone());
            if self.send_then(plan, None, move || caller.chain(&rest, &line)) {
                return;
            }
        }
    }

    /// Returns whether the request was admitted, so that `next` will be called.
    fn send_then(
        &self,
        plan: Plan,
        lease: Option<&Lease>,
        next: impl FnOnce() + Send + 'static,
    ) -> bool {
        let (ledger, (request, feeder)) = (self.ledger, self.request(&plan, lease));
        let sent = request.send_then(move |result| {
            let on_reactor = thread::current().name().is_some_and(|it| it.contains("moorline-io"));
            ledger.require(&plan, on_reactor, "its callback ran on another thread than a reactor");
            collect(ledger, &plan, Some(result));
            next();
        });
        self.admit(&plan, sent, feeder)
    }

    fn consume(&self, plan: Plan, line: &Line) {
        let (request, feeder) = self.request(&plan, None);
        let sent = request.send_to(Gatherer {
            ledger: self.ledger,
            plan,
            dice: plan.dice().fork(),
            line: line.clone(),
            handle: None,
            got: Received::default(),
        });
        self.admit(&plan, sent, feeder);
    }

    /// The lease is dropped while its requests are still in line.
    fn on_lease(&self, plans: Vec<Plan>, line: &Line) {
        let acquire = || self.client.lease(&self.urls[plans[0].site as usize]).acquire();
        let unwanted = plans[0].dice().bool().then(acquire);
        let wanted = acquire();
        drop(unwanted);
        let lease = wanted.wait();
        for plan in plans {
            match &lease {
                Ok(lease) => self.call_back(plan, Some(lease), line),
                Err(error) => collect(self.ledger, &plan, Some(Err(error.clone()))),
            }
        }
    }

    fn admit(
        &self,
        plan: &Plan,
        sent: Result<Handle, Error>,
        feeder: Option<UploadSender>,
    ) -> bool {
        let handle = sent.map_err(|error| collect(self.ledger, plan, Some(Err(error)))).ok();
        let is_admitted = handle.is_some();
        self.follow_up(plan, handle, feeder);
        is_admitted
    }

    fn follow_up(&self, plan: &Plan, handle: Option<Handle>, feeder: Option<UploadSender>) {
        if let Some(handle) = handle {
            self.ledger.arm_cancel(plan, handle);
        }
        if let Some(feeder) = feeder {
            // It fails if the request has ended, whose result is what counts.
            _ = feed(plan, feeder);
        }
    }

    fn request(
        &self,
        plan: &Plan,
        lease: Option<&Lease>,
    ) -> (RequestBuilder, Option<UploadSender>) {
        let directory = if plan.is_redirected { "/moved" } else { "" };
        let url = format!("{}{directory}/{}", self.urls[plan.site as usize], plan.id);
        let method = if plan.source.is_some() { Method::POST } else { Method::GET };
        let mut request = match lease {
            Some(lease) => lease.request(method, url),
            None => self.client.request(method, url),
        };
        request = match plan.limit {
            Some(Limit::Whole(time)) => request.timeout(time),
            Some(Limit::Lease(time)) => request.lease_timeout(time),
            None => request,
        };
        request = request.retry(Retry::times(plan.retries.into()).backoff(ms(1), ms(4)));
        request = request.hedge(plan.hedge).extension(*plan);
        if plan.needs_read_timeout() {
            request = request.read_timeout(ms(10));
        } else if plan.hedge.is_some() && plan.fault == Some(Fault::Stall) {
            // A loser's connection waits this long for the rest of its answer.
            request = request.read_timeout(PATIENCE / 4);
        }

        let Some(source) = plan.source else { return (request, None) };
        let body = plan.upload();
        let length = plan.dice().bool().then_some(body.len() as u64);
        match source {
            Source::Bytes => (request.body(body), None),
            Source::Reader => (request.body(Upload::from_reader(Cursor::new(body), length)), None),
            Source::Channel | Source::BrokenChannel => {
                let (feeder, upload) = Upload::channel(length);
                (request.body(upload), Some(feeder))
            }
        }
    }
}

fn gives_up(plan: &Plan) -> bool {
    plan.cancel == Some(Cancel::Implicitly)
}

fn feed(plan: &Plan, mut feeder: UploadSender) -> Result<(), Error> {
    let mut body = Bytes::from(plan.upload());
    feeder.send_blocking(body.split_to(body.len() / 2))?;
    // Gives the reactor a chance to run dry, so that it has to be woken.
    thread::yield_now();
    if plan.source == Some(Source::BrokenChannel) {
        feeder.abort("as planned");
    } else {
        feeder.send_blocking(body)?;
        feeder.finish();
    }
    Ok(())
}

fn collect(ledger: &Ledger, plan: &Plan, result: Option<Result<Response<Bytes>, Error>>) {
    let mut got = Received::default();
    let keep = |response: Response<Bytes>| {
        got = Received { id: Some(id_of(&response)), body: response.body().to_vec() };
    };
    let end = result.map(|result| result.map(keep));
    ledger.complete(plan, &got, end);
}

/// Returns `None` if the plan is to drop the body.
fn stream(plan: &Plan, response: Response<Body>, got: &mut Received) -> Result<Option<()>, Error> {
    got.id = Some(id_of(&response));
    let most = if gives_up(plan) { 2 } else { u64::MAX };
    match response.into_body().take(most).read_to_end(&mut got.body) {
        Ok(_) => Ok((!gives_up(plan)).then_some(())),
        Err(error) => Err(error.downcast().expect("the client's error")),
    }
}

fn id_of<B>(response: &Response<B>) -> Vec<u8> {
    response.headers().get("x-id").map(|id| id.as_bytes().to_vec()).unwrap_or_default()
}

/// A consumer that pauses at random.
struct Gatherer {
    ledger: &'static Ledger,
    plan: Plan,
    dice: Rng,
    line: Line,
    handle: Option<Handle>,
    got: Received,
}

impl Gatherer {
    fn flow(&mut self) -> Flow {
        if gives_up(&self.plan) && self.dice.bool() {
            return Flow::Cancel;
        }
        match (self.dice.u8(..8), &self.handle) {
            (0, Some(handle)) => self.line.send(handle.clone()).expect("a caller that waits"),
            (1, Some(handle)) => handle.resume(),
            _ => return Flow::Continue,
        }
        Flow::Pause
    }
}

impl Consumer for Gatherer {
    fn head(&mut self, head: &ResponseHead<'_>, handle: &Handle) -> Flow {
        let earlier = self.got.id.replace(head.header("x-id").unwrap_or_default().to_vec());
        self.ledger.require(&self.plan, earlier.is_none(), "its consumer got two heads");
        self.handle = Some(handle.clone());
        self.flow()
    }

    fn data(&mut self, data: &[u8]) -> Flow {
        self.got.body.extend_from_slice(data);
        self.flow()
    }

    fn end(self, result: Result<Finished, Error>) {
        self.ledger.complete(&self.plan, &self.got, Some(result.map(drop)));
    }
}
