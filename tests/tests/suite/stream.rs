//! The `stream` feature.

use std::error::Error as _;
use std::io;
use std::rc::Rc;

use futures_util::{StreamExt, stream};
use moorline::{Body, ErrorKind, Upload};
use moorline_tests::{
    Fetch, MIB, Server, assert_same, beginning, block_on, client, echo, last_request, noise, ok,
};

#[test]
fn a_large_body_goes_out_and_comes_back_as_streams() {
    let (server, client, content) = (echo(), client(), noise(3 * MIB));
    for length in [None, Some(content.len() as u64)] {
        let pieces = Vec::from_iter(content.chunks(10_000).map(|it| io::Result::Ok(it.to_vec())));
        let upload = Upload::from_stream(stream::iter(pieces), length);
        let pending = client.put(server.url("/")).body(upload).send_streaming();
        let body: Body = block_on(pending).unwrap().into_body();
        let received: Vec<_> = block_on(body.map(Result::unwrap).collect());
        assert_same(&received.concat(), &content);
        let stated = length.map(|it| it.to_string());
        assert_eq!(last_request(&server).header("content-length"), stated.as_deref());
    }
}

#[test]
fn a_pumped_stream_need_not_be_send() {
    let (server, client, text) = (echo(), client(), Rc::new("four"));
    let pieces =
        stream::iter([0..2, 2..2, 2..4]).map(|range| io::Result::Ok(text[range].to_owned()));
    let (pump, upload) = Upload::pump_stream(pieces, Some(4));
    let pending = client.put(server.url("/")).body(upload).send();
    block_on(pump);
    assert_eq!(block_on(pending).unwrap().body(), "four");
    assert_eq!(last_request(&server).header("content-length"), Some("4"));
}

#[test]
fn a_stream_that_fails_or_has_another_length_fails_its_request() {
    let (server, client) = (Server::replying(|_| ok("")), client());
    let send = |pieces: Vec<io::Result<&'static str>>, length| {
        client.put(server.url("/")).body(Upload::from_stream(stream::iter(pieces), length)).fail()
    };
    let error = send(vec![Ok("four"), Err(io::Error::other("no more"))], None);
    assert_eq!(error.kind(), ErrorKind::Upload);
    assert_eq!(error.source().unwrap().to_string(), "no more");
    for length in [3, 5] {
        assert_eq!(send(vec![Ok("four")], Some(length)).kind(), ErrorKind::Upload);
    }
}

#[test]
fn a_body_that_fails_yields_its_error_once_and_ends() {
    let (server, client) = (
        Server::start(|mut peer| {
            peer.request()?;
            peer.send(beginning(10, "cut"))
        }),
        client(),
    );
    let mut body = block_on(client.get(server.url("/")).send_streaming()).unwrap().into_body();
    assert_eq!(block_on(body.next()).unwrap().unwrap(), "cut");
    assert!(block_on(body.next()).unwrap().is_err());
    assert!(block_on(body.next()).is_none());
    assert!(block_on(body.chunk()).is_err());
}
