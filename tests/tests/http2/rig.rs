//! A client and a mock server together, and requests whose two ends a test holds.

use std::cell::Cell;
use std::ops::Deref;

use bytes::Bytes;
use http::{Method, Response, Version};
use moorline::{Client, ClientBuilder, Error, Pending, Proxy, RequestBuilder};
use moorline_tests::{AUTHORITY, Audited, Gate, assert_same, failure, noise, success};

use crate::mock::{Link, Origin, Script, Stream};

/// The default choice of version, and one reactor, so that load opens no connection for another.
pub(crate) fn negotiating() -> ClientBuilder {
    Client::builder().io_threads(1).proxy(Proxy::none()).tls(AUTHORITY.trust())
}

pub(crate) fn knowing() -> ClientBuilder {
    negotiating().http2_prior_knowledge()
}

pub(crate) struct Rig {
    pub(crate) client: Audited,
    pub(crate) origin: Origin,
    paths: Cell<usize>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::scripted(Script::default())
    }

    pub(crate) fn scripted(script: Script) -> Self {
        Self::with(if script.tls.is_some() { negotiating() } else { knowing() }, script)
    }

    pub(crate) fn with(client: ClientBuilder, script: Script) -> Self {
        Self { client: Audited::new(client), origin: Origin::start(script), paths: Cell::new(0) }
    }

    /// A request for a path of its own, which the test is to answer.
    pub(crate) fn request(&self, method: Method) -> (RequestBuilder, String) {
        let path = self.new_path("/held");
        (self.client.request(method, self.origin.url(&path)), path)
    }

    /// Sends a request after `change`, and waits for its head to arrive.
    #[track_caller]
    pub(crate) fn open(
        &self,
        method: Method,
        change: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Call {
        let (pending, stream) = self.open_by(method, |request| change(request).send());
        Call { pending, stream }
    }

    /// Like [`open`](Self::open), for any way to send.
    #[track_caller]
    pub(crate) fn open_by<T>(
        &self,
        method: Method,
        send: impl FnOnce(RequestBuilder) -> T,
    ) -> (T, Stream) {
        let (request, path) = self.request(method);
        (send(request), self.origin.take(&path))
    }

    #[track_caller]
    pub(crate) fn get(&self) -> Call {
        self.open(Method::GET, |request| request)
    }

    /// Its body is `noise(length)`.
    #[track_caller]
    pub(crate) fn post(&self, length: usize) -> Call {
        self.open(Method::POST, |request| request.body(noise(length)))
    }

    /// Sends POSTs that the server answers by itself.
    pub(crate) fn burst(&self, count: usize, length: usize) -> Burst {
        let send = |_| {
            let path = self.new_path("/auto");
            (self.client.post(self.origin.url(&path)).body(noise(length)).send(), path)
        };
        Burst((0..count).map(send).collect())
    }

    /// Has one request served. Returns its connection, with all settings in force.
    #[track_caller]
    pub(crate) fn warm(&self) -> Link {
        let call = self.get();
        let link = call.link.clone();
        call.serve();
        link.sync();
        link
    }

    /// The call succeeds, and its connection carries the next request.
    #[track_caller]
    pub(crate) fn succeeds(&self, call: Call) -> Response<Bytes> {
        let link = call.link.clone();
        let response = call.succeed();
        assert_eq!(self.warm(), link, "the connection is kept");
        response
    }

    /// The call fails by no timeout, and the next request succeeds.
    #[track_caller]
    pub(crate) fn fails(&self, call: Call) -> Error {
        let error = call.fail();
        assert!(!error.is_timeout(), "{error}");
        self.warm();
        error
    }

    /// Blocks the reactor in a callback until the gate is opened, so that events pile up.
    pub(crate) fn block_reactor(&self) -> Gate {
        let (entered, release) = (Gate::new(), Gate::new());
        let gates = (entered.clone(), release.clone());
        let block = move |_| {
            gates.0.open();
            gates.1.wait();
        };
        self.client.get(self.origin.url("/auto")).send_then(block).unwrap();
        entered.wait();
        release
    }

    fn new_path(&self, prefix: &str) -> String {
        format!("{prefix}/{}/", self.paths.replace(self.paths.get() + 1))
    }
}

/// A request that has arrived.
pub(crate) struct Call {
    pub(crate) pending: Pending<Response<Bytes>>,
    pub(crate) stream: Stream,
}

impl Call {
    /// The response, which must be exactly what the server has sent.
    #[track_caller]
    pub(crate) fn succeed(self) -> Response<Bytes> {
        let (response, sent) = (success(self.pending), self.stream.record());
        assert_eq!(
            (response.version(), response.status().as_u16()),
            (Version::HTTP_2, sent.status)
        );
        assert_same(response.body(), &sent.download);
        response
    }

    #[track_caller]
    pub(crate) fn serve(self) -> Response<Bytes> {
        self.reply();
        self.succeed()
    }

    #[track_caller]
    pub(crate) fn fail(self) -> Error {
        failure(self.pending)
    }

    /// Waits for the request to arrive once more.
    #[track_caller]
    pub(crate) fn again(self, origin: &Origin) -> Self {
        Self { stream: origin.take(self.record().path()), pending: self.pending }
    }
}

impl Deref for Call {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        &self.stream
    }
}

pub(crate) struct Burst(Vec<(Pending<Response<Bytes>>, String)>);

impl Burst {
    /// Each request gets its own answer.
    #[track_caller]
    pub(crate) fn succeed(self) {
        for (pending, path) in self.0 {
            assert_eq!(success(pending).body(), &path);
        }
    }
}
