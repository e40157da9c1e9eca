//! Node's http2 server, whose handlers control each stream.

use http::{HeaderMap, HeaderName, HeaderValue};
use moorline::{Delivery, ErrorKind, Upload};
use moorline_tests::{
    Daemon, Fetch, MIB, Scratch, assert_same, background, block_on, connection_of, eventually,
    noise, read_all, scenario, text,
};

use super::{Way, next_bytes};

/// A server that runs the JavaScript `handler` for each `stream`, and its URL. The handler is also
/// given the request's `path`, and the `count` of requests before this one.
fn start(handler: &str) -> (Daemon, String) {
    let mut scratch = Scratch::new();
    let address = scratch.reserve();
    let script = format!(
        "let requests = 0;
        require('node:http2').createServer().on('stream', (stream, headers) => {{
            const path = headers[':path'], count = requests++;
            stream.on('error', () => {{}});
            {handler}
        }}).listen({}, '{}');",
        address.port(),
        address.ip(),
    );
    (Daemon::start(scratch, "node", &["--eval", &script]), format!("http://{address}"))
}

#[test]
#[ignore = "needs Node"]
fn a_stream_carries_a_conversation_and_trailers_both_ways() {
    scenario(|| {
        let (_node, url) = start(
            "const trailers = new Promise(resolve => stream.on('trailers', resolve));
            stream.respond({}, { waitForTrailers: true });
            stream.on('wantTrailers', async () => stream.sendTrailers({ got: (await trailers).sent }));
            stream.pipe(stream);",
        );
        let (client, (mut sender, upload)) = (Way::PriorKnowledge.client(), Upload::channel(None));
        let mut body = client.post(&url).body(upload).stream();
        for line in (0..50).map(|number| format!("line {number}\n")) {
            block_on(sender.send(line.clone())).unwrap();
            assert_eq!(next_bytes(&mut body, line.len()), line.as_bytes());
        }
        let trailer = (HeaderName::from_static("sent"), HeaderValue::from(50));
        sender.finish_with_trailers(HeaderMap::from_iter([trailer]));
        assert!(matches!(read_all(&mut body), (rest, Ok(())) if rest.is_empty()));
        assert_eq!(body.trailers().unwrap()["got"], "50");
    });
}

#[test]
#[ignore = "needs Node"]
fn more_than_every_window_and_buffer_streams_both_ways_at_once() {
    scenario(|| {
        let (_node, url) = start("stream.respond(); stream.pipe(stream);");
        let (client, (mut sender, upload)) = (Way::PriorKnowledge.client(), Upload::channel(None));
        let contents = noise(32 * MIB);
        let mut body = client.post(&url).body(upload).stream();
        let pieces = Vec::from_iter(contents.chunks(50_000).map(|it| contents.slice_ref(it)));
        let sent = background(move || {
            pieces.into_iter().for_each(|piece| sender.send_blocking(piece).unwrap());
            sender.finish();
        });
        let (echo, end) = read_all(&mut body);
        end.unwrap();
        sent();
        assert_same(&echo, &contents);
    });
}

#[test]
#[ignore = "needs Node"]
fn a_reset_fails_one_request_with_its_code() {
    const INTERNAL_ERROR: u32 = 2;
    const ENHANCE_YOUR_CALM: u32 = 11;
    scenario(|| {
        let (_node, url) = start(
            "if (path == '/early') return stream.close(11);
            stream.respond();
            if (path == '/late') return stream.write('part', () => stream.destroy(new Error()));
            stream.end();",
        );
        let client = Way::PriorKnowledge.client();
        let connection = connection_of(client.get(&url));
        for (path, code, delivery) in [
            ("early", ENHANCE_YOUR_CALM, Delivery::MaybeSent),
            ("late", INTERNAL_ERROR, Delivery::ResponseBegun),
        ] {
            let error = client.post(format!("{url}/{path}")).body("order").fail();
            let outcome = (error.kind(), error.http2_code(), error.delivery());
            assert_eq!(outcome, (ErrorKind::Reset, Some(code), delivery), "{error}");
            assert_eq!(connection_of(client.get(&url)), connection);
        }
    });
}

#[test]
#[ignore = "needs Node"]
fn a_refused_post_is_sent_again() {
    scenario(|| {
        let (_node, url) =
            start("if (count == 0) return stream.close(7); stream.respond(); stream.pipe(stream);");
        assert_eq!(text(Way::PriorKnowledge.client().post(&url).body("order").send()), "order");
    });
}

#[test]
#[ignore = "needs Node"]
fn a_dropped_response_reaches_the_handler_as_a_cancel() {
    scenario(|| {
        let (node, url) = start(
            "stream.on('close', () => console.log('closed with code ' + stream.rstCode));
            stream.respond();",
        );
        let client = Way::PriorKnowledge.client();
        drop(client.get(&url).stream());
        eventually(|| node.output().contains("closed with code 8"));
        assert_eq!(client.stats().connections, 1);
    });
}
