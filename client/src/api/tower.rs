//! The client as a tower service.

use std::task::{Context, Poll};

use http::{Request, Response};

use super::client::Client;
use super::pending::Pending;
use super::upload::Upload;
use crate::message::Error;
use crate::recipient::Body;

/// Sends each request, and yields its response at the head, with a [`Body`] to read. A request body
/// that does not convert into an [`Upload`] goes through [`Upload::pump`].
///
/// The service is always ready: the pool has its own queue, and refuses a request when that is
/// full.
impl<B: Into<Upload>> tower_service::Service<Request<B>> for Client {
    type Response = Response<Body>;
    type Error = Error;
    type Future = Pending<Response<Body>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        self.prepare(request).send_streaming()
    }
}
