//! The `Body` of a success that comes while the upload is still under way.

use std::io::Read;
use std::time::Duration;

use http_body::Body as _;
use moorline::{Body, Client, ErrorKind, Upload, UploadSender};
use moorline_tests::{
    Answer, CHUNKED, Fetch, Gate, KIB, Launch, MIB, Server, assert_same, beginning, block_on,
    builder, catch_up, client, echo, eventually, last_request, ms, noise, ok, settled,
};

/// Sends `answer` at the request's head, reads the request, and says no more.
fn answering_early(answer: impl Answer + Clone + Send + Sync + 'static) -> Server {
    Server::start(move |mut peer| {
        let mut request = peer.head()?;
        peer.send(answer.clone())?;
        peer.read_body(&mut request)?;
        peer.wait_for_close()
    })
}

fn begin(client: &Client, server: &Server) -> (UploadSender, Body) {
    let (sender, upload) = Upload::channel(None);
    (sender, client.put(server.url("/")).read_timeout(Duration::MAX).body(upload).stream())
}

#[test]
fn a_body_claims_neither_its_end_nor_an_exact_size_while_its_upload_can_fail() {
    for content in ["", "accepted"] {
        let server = answering_early(ok(content));
        let (sender, mut body) = begin(&client(), &server);
        assert_eq!(body.size_hint().lower(), content.len() as u64);
        assert_eq!(body.size_hint().exact(), None);
        body.read_exact(&mut vec![0; content.len()]).unwrap();
        assert!(!body.is_end_stream());

        sender.abort("the disk is gone");
        eventually(|| server.open() == 0);
        assert!(!body.is_end_stream());
        assert_eq!(block_on(body.chunk()).unwrap_err().kind(), ErrorKind::Upload);
        assert_eq!((body.is_end_stream(), body.size_hint().exact()), (false, None));
    }
}

#[test]
fn a_body_claims_its_end_once_its_upload_has_succeeded() {
    let server = answering_early(ok(""));
    let (sender, body) = begin(&client(), &server);
    sender.finish();
    eventually(|| body.is_end_stream());
    assert_eq!(body.size_hint().exact(), Some(0));
}

#[test]
fn a_body_that_is_passed_on_passes_the_failure_of_its_upload_on() {
    let conversions: [fn(Body) -> Upload; 2] = [Upload::from, Upload::from_body];
    for (content, convert) in
        ["", "accepted"].into_iter().flat_map(|it| conversions.map(|f| (it, f)))
    {
        let (source, sink, client) = (answering_early(ok(content)), echo(), client());
        let (sender, body) = begin(&client, &source);
        let passed_on = client.put(sink.url("/")).body(convert(body)).send();
        sender.abort("the disk is gone");
        assert_eq!(block_on(passed_on).unwrap_err().kind(), ErrorKind::Upload);
    }
}

mod http1 {
    use super::*;

    #[test]
    fn a_body_that_is_dropped_during_its_upload_is_given_up_when_that_ends() {
        for (wire, length) in
            [(CHUNKED.into(), 4), (beginning(9, "").http1(), 4), (CHUNKED.into(), MIB)]
        {
            let (server, client) = (answering_early(wire), builder().io_threads(1).launch());
            let (mut sender, body) = begin(&client, &server);
            drop(body);
            // The drop is to be handled before the upload's end.
            catch_up(&client);
            sender.send_blocking(noise(length)).unwrap();
            sender.finish();

            assert_eq!(settled(&client).available, 0);
            eventually(|| server.open() == 0);
            assert_same(&last_request(&server).body, &noise(length));
        }
    }

    /// A byte that comes to a closed socket resets it, and what its kernel had not sent is lost.
    #[test]
    fn a_dropped_body_does_not_close_the_connection_on_the_tail_of_its_upload() {
        let whole = Gate::new();
        let tell = whole.clone();
        let server = Server::builder().receive_buffer(16 * KIB).start(move |mut peer| {
            peer.head()?;
            peer.send("HTTP/1.1 200 OK\r\n\r\n")?;
            for _ in 0..32 {
                peer.read_exact(&mut [0; 8 * KIB])?;
                // The client may be gone once this side's kernel has the last byte.
                _ = peer.send("progress\n");
                peer.delay(ms(5))?;
            }
            tell.open();
            peer.wait_for_close()
        });
        let client = builder().send_buffer_size(MIB).launch();
        drop(client.put(server.url("/")).body(noise(256 * KIB)).stream());
        whole.wait();
        settled(&client);
    }
}
