//! The `tower` feature.

use std::future::poll_fn;

use http::{Request, Response};
use moorline::{Body, Error, ErrorKind, Upload};
use moorline_tests::{
    Frames, Launch, Server, block_on, builder, client, data, echo, eventually, last_request,
    read_all, settled,
};
use tower_service::Service;

/// Calls a service under the bounds that middleware such as a buffer or a retry puts on it.
fn call<B, S>(mut service: S, request: Request<B>) -> Result<Response<Body>, Error>
where
    S: Service<Request<B>, Response = Response<Body>, Error = Error, Future: Send + 'static>,
    S: Clone + Send + Sync + 'static,
{
    block_on(poll_fn(|cx| service.poll_ready(cx)))?;
    block_on(service.call(request))
}

#[test]
fn a_call_has_the_clients_defaults_and_its_pool() {
    let (server, client) = (echo(), builder().default_header("X-Team", "7").launch());
    let post = || Request::post(server.url("/")).header("X-Call", "1");
    let frames = Upload::from_body(Frames([data("bo"), data("dy")].into(), Some(4)));
    for request in [post().body("body".into()), post().body(frames)] {
        let mut response = call(client.clone(), request.unwrap()).unwrap();
        assert_eq!(read_all(response.body_mut()).0, b"body");
        let seen = last_request(&server);
        assert_eq!((seen.header("x-team"), seen.header("x-call")), (Some("7"), Some("1")));
    }
    assert_eq!(server.accepts(), 1);
}

#[test]
fn a_uri_without_an_origin_is_the_calls_error() {
    let error = call(client(), Request::get("/only/a/path").body(()).unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidUrl);
}

mod http1 {
    use super::*;

    #[test]
    fn dropping_the_future_cancels_as_a_timeout_layer_needs() {
        let server = Server::start(|mut peer| peer.request().and_then(|_| peer.wait_for_close()));
        let mut client = client();
        let future = client.call(Request::get(server.url("/")).body(()).unwrap());
        eventually(|| server.requests().len() == 1);
        drop(future);
        eventually(|| server.open() == 0);
        assert_eq!(settled(&client).available, 0);
    }
}
