//! Sending requests, and reading what comes of them.

use bytes::Bytes;
use http::Response;
use moorline::{
    Body, Delivery, Error, ErrorKind, Info, Pending, Phase, RequestBuilder, ResponseExt,
};

use crate::block_on;

/// Sending a request, with a bounded wait for its result.
pub trait Fetch {
    /// The result.
    fn try_fetch(self) -> Outcome;
    /// The response to a request that must succeed.
    fn fetch(self) -> Response<Bytes>;
    /// The record of a request that must succeed.
    fn succeed(self) -> Info;
    /// The error of a request that must fail.
    fn fail(self) -> Error;
    /// The streamed body of a request that must get a response.
    fn stream(self) -> Body;
    /// Has the connection closed after this request, so that the next one needs a dial.
    fn closing(self) -> Self;
}

impl Fetch for RequestBuilder {
    #[track_caller]
    fn try_fetch(self) -> Outcome {
        block_on(self.send())
    }

    #[track_caller]
    fn fetch(self) -> Response<Bytes> {
        self.try_fetch().unwrap()
    }

    #[track_caller]
    fn succeed(self) -> Info {
        self.fetch().info().clone()
    }

    #[track_caller]
    fn fail(self) -> Error {
        self.try_fetch().map(|response| response.status()).unwrap_err()
    }

    #[track_caller]
    fn stream(self) -> Body {
        block_on(self.send_streaming()).unwrap().into_body()
    }

    fn closing(self) -> Self {
        self.header("connection", "close")
    }
}

/// Waits for a request that must succeed.
#[track_caller]
pub fn success<T>(pending: Pending<T>) -> T {
    block_on(pending).expect("the request should succeed")
}

/// Waits for a request that must succeed, and returns its body.
#[track_caller]
pub fn text(pending: Pending<Response<Bytes>>) -> String {
    String::from_utf8_lossy(success(pending).body()).into_owned()
}

/// Waits for a request that must fail.
#[track_caller]
pub fn failure<T>(pending: Pending<T>) -> Error {
    block_on(pending).map(drop).expect_err("the request should fail")
}

/// Waits for requests that must all succeed.
#[track_caller]
pub fn finish(requests: Vec<Pending<Response<Bytes>>>) {
    for request in requests {
        block_on(request).unwrap();
    }
}

/// The number of the connection on which the request succeeds.
#[track_caller]
pub fn connection_of(request: RequestBuilder) -> u64 {
    request.succeed().connection_id.expect("a response has a connection")
}

/// What `body` still yields, and how it ends.
pub fn read_all(body: &mut Body) -> (Vec<u8>, Result<(), Error>) {
    let mut bytes = Vec::new();
    loop {
        match block_on(body.chunk()) {
            Ok(Some(chunk)) => bytes.extend_from_slice(&chunk),
            end => return (bytes, end.map(drop)),
        }
    }
}

/// What went wrong, when, and how far the request got.
pub fn verdict(error: &Error) -> (ErrorKind, Phase, Delivery) {
    (error.kind(), error.phase(), error.delivery())
}

/// The first error of type `T` among the sources of `error`.
pub fn cause<T: std::error::Error + 'static>(error: &Error) -> Option<&T> {
    let error: &dyn std::error::Error = error;
    std::iter::successors(error.source(), |error| error.source())
        .find_map(|error| error.downcast_ref())
}

/// What a callback is given.
pub type Outcome = Result<Response<Bytes>, Error>;
