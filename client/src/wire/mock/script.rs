//! Which reply a request gets, and the record of the requests.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method};
use parking_lot::Mutex;

use super::received::Received;
use super::reply::Reply;
use super::target::{Target, describe};
use crate::message::{Error, ErrorKind};
use crate::sync::{block_for, catch, refuse_to_block, wake_soon};

/// Answers a client's requests from a script, in the place of every server, and records them.
///
/// Give it to [`ClientBuilder::mock`](crate::ClientBuilder::mock). Clones share the script, which may
/// grow at any time. A request gets the first of these that there is:
///
/// 1. the oldest unused reply from [`expect`](Self::expect) that matches;
/// 2. the newest reply from [`always`](Self::always) that matches;
/// 3. what the closure of [`otherwise`](Self::otherwise) returns;
/// 4. an error of [`ErrorKind::InvalidRequest`] that names the request and what was expected.
///
/// A target is a path, such as `/orders`, which matches on any host, or a whole URL. One without a
/// query matches any query. A method or target that is not valid panics.
#[derive(Clone, Default)]
pub struct Mock(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    expected: Vec<(Target, Reply)>,
    standing: Vec<(Target, Reply)>,
    responder: Option<Arc<Responder>>,
    records: Vec<Record>,
    /// The requests that had no reply, described.
    unexpected: Vec<String>,
    /// Who waits for a request to be whole.
    waiting: Vec<Waker>,
}

type Responder = dyn Fn(&Received) -> Option<Reply> + Send + Sync;

struct Record {
    request: Received,
    /// The body, until it is whole and goes into `request`.
    upload: Vec<u8>,
}

impl Mock {
    /// A mock that expects nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers one request for `target` with `reply`. Several for one target are used in order.
    #[track_caller]
    pub fn expect(&self, method: impl TryInto<Method>, target: &str, reply: Reply) -> &Self {
        let target = Target::new(method, target);
        self.0.lock().expected.push((target, reply));
        self
    }

    /// Answers any number of requests for `target` with `reply`.
    #[track_caller]
    pub fn always(&self, method: impl TryInto<Method>, target: &str, reply: Reply) -> &Self {
        let target = Target::new(method, target);
        self.0.lock().standing.push((target, reply));
        self
    }

    /// Lets `respond` answer each request that has no other reply, once its body is whole. After
    /// `None` the request is unexpected. The closure runs on a reactor, and must not block.
    pub fn otherwise(
        &self,
        respond: impl Fn(&Received) -> Option<Reply> + Send + Sync + 'static,
    ) -> &Self {
        let _earlier = self.0.lock().responder.replace(Arc::new(respond));
        self
    }

    /// The requests so far, in the order in which their heads came, each with its body so far.
    pub fn requests(&self) -> Vec<Received> {
        self.0.lock().records.iter().map(Record::snapshot).collect()
    }

    /// Blocks until `count` requests have come whole, and returns [`requests`](Self::requests). On the
    /// thread of a [`Driver`](crate::Driver), it turns that meanwhile.
    ///
    /// # Panics
    ///
    /// After 30 s, and on a reactor.
    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) -> Vec<Received> {
        if let Err(error) = refuse_to_block("wait_for_requests") {
            panic!("{error}");
        }
        let have_come = block_for(PATIENCE, |waker| {
            let mut state = self.0.lock();
            if state.records.iter().filter(|it| it.request.is_whole).count() >= count {
                return Poll::Ready(());
            }
            state.waiting.push(waker.clone());
            Poll::Pending
        });
        let requests = self.requests();
        assert!(
            have_come.is_some(),
            "in {PATIENCE:?} the mock has not had {count} whole requests, but {requests:#?}"
        );
        requests
    }

    /// Checks that the script has been followed.
    ///
    /// # Panics
    ///
    /// If a reply from [`expect`](Self::expect) is unused, or a request was unexpected.
    #[track_caller]
    pub fn verify(&self) {
        let state = self.0.lock();
        let unused =
            state.expected.iter().map(|(target, _)| format!("\n  never requested: {target}"));
        let unexpected =
            state.unexpected.iter().map(|request| format!("\n  not expected: {request}"));
        let breaches = String::from_iter(unused.chain(unexpected));
        drop(state);
        assert!(breaches.is_empty(), "the mock's script was not followed:{breaches}");
    }
}

/// What the wire calls.
impl Mock {
    pub(super) fn take_reply(&self, request: &Received) -> Option<Reply> {
        let mut state = self.0.lock();
        let is_for_it = |(target, _): &(Target, Reply)| target.matches(request);
        match state.expected.iter().position(is_for_it) {
            Some(index) => Some(state.expected.remove(index).1),
            None => state.standing.iter().rfind(|it| is_for_it(it)).map(|it| it.1.clone()),
        }
    }

    pub(super) fn has_responder(&self) -> bool {
        self.0.lock().responder.is_some()
    }

    pub(super) fn respond(&self, record: usize) -> Result<Reply, Error> {
        let state = self.0.lock();
        let (respond, request) = (state.responder.clone(), state.records[record].snapshot());
        drop(state);
        catch("a mock's closure", || respond?(&request))?.ok_or_else(|| self.refuse(record))
    }

    /// Notes that a request was unexpected, and returns its error.
    pub(super) fn refuse(&self, record: usize) -> Error {
        let mut state = self.0.lock();
        let Received { method, url, .. } = &state.records[record].request;
        let request = describe(method, url);
        let targets = state.expected.iter().chain(&state.standing).map(|it| it.0.to_string());
        let targets = Vec::from_iter(targets.take(MOST_LISTED));
        let known = if targets.is_empty() { "nothing".to_owned() } else { targets.join(", ") };
        let message = format!(
            "the mock has no reply for {request}, and has replies left for {known}: \
             add one with `Mock::expect`"
        );
        state.unexpected.push(request);
        Error::new(ErrorKind::InvalidRequest, message)
    }

    /// Returns the request's place among the records.
    pub(super) fn record(&self, request: Received) -> usize {
        let mut state = self.0.lock();
        state.records.push(Record { request, upload: Vec::new() });
        state.records.len() - 1
    }

    /// Returns the length of `data`.
    pub(super) fn record_data(&self, record: usize, data: &[u8]) -> Result<u64, Error> {
        let upload = &mut self.0.lock().records[record].upload;
        if upload.len() + data.len() > LARGEST_BODY {
            let message = format!(
                "the request body is over the {} MiB that a mock keeps: test with a smaller one",
                LARGEST_BODY >> 20
            );
            return Err(Error::new(ErrorKind::Upload, message));
        }
        upload.extend_from_slice(data);
        Ok(data.len() as u64)
    }

    pub(super) fn record_end(&self, record: usize, trailers: Option<HeaderMap>) {
        let mut state = self.0.lock();
        let Record { request, upload } = &mut state.records[record];
        request.body = std::mem::take(upload).into();
        request.trailers = trailers;
        request.is_whole = true;
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.into_iter().for_each(wake_soon);
    }
}

impl Record {
    fn snapshot(&self) -> Received {
        let mut request = self.request.clone();
        if !request.is_whole {
            request.body = Bytes::copy_from_slice(&self.upload);
        }
        request
    }
}

impl fmt::Debug for Mock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.0.lock();
        f.debug_struct("Mock")
            .field("expected", &state.expected.len())
            .field("requests", &state.records.len())
            .finish_non_exhaustive()
    }
}

/// Only a test that fails waits this long, however busy its machine.
const PATIENCE: Duration = Duration::from_secs(30);
/// An error lists no more targets, so that it can still be read.
const MOST_LISTED: usize = 12;
/// An upload without an end must fail its test, and not use up the machine's memory.
const LARGEST_BODY: usize = 1 << 30;
