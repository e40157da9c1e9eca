//! Request bodies of every kind, when all goes well.

use std::fs::File;
use std::io::{Cursor, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};
use std::{io, thread};

use bytes::Bytes;
use http::{HeaderMap, Method};
use http_body::Frame;
use moorline::Upload;
use moorline_tests::{
    Fetch, Frames, Gate, KIB, Launch, MIB, PATIENCE, Progress, ReadWith, Server, assert_same,
    background, block_on, builder, client, data, echo, eventually, last_request, metered, ms,
    noise, ok, redirect_as_asked, secure_echo, wait_for_timer,
};

/// The framing header of the last request, as `name: value`.
fn framing(server: &Server) -> String {
    let request = last_request(server);
    let is_framing =
        |line: &&str| line.starts_with("content-length") || line.starts_with("transfer-");
    request.head.lines().filter(is_framing).collect()
}

/// Echoes a body, which it leaves unread until the gate is open.
fn gated_echo() -> (Server, Gate) {
    let gate = Gate::new();
    let go_on = gate.clone();
    let server = Server::builder().receive_buffer(64 * KIB).start(move |mut peer| {
        let mut request = peer.head()?;
        peer.wait_for(&go_on)?;
        peer.read_body(&mut request)?;
        peer.ok(&request.body)
    });
    (server, gate)
}

#[test]
fn bytes_of_any_size_arrive_whole_on_one_connection() {
    for server in [echo(), secure_echo()] {
        let client = client();
        for length in [0, 1, 16 * KIB, 16 * KIB + 1, 512 * KIB + 1, 3 * MIB] {
            let content = noise(length);
            assert_same(client.put(server.url("/")).body(content.clone()).fetch().body(), &content);
            assert_eq!(framing(&server), format!("content-length: {length}"));
        }
        assert_eq!(server.accepts(), 1);
    }
}

#[test]
fn bytes_are_shared_while_they_are_sent_and_let_go_afterwards() {
    let (server, gate) = gated_echo();
    let client = builder().send_buffer_size(64 * KIB).launch();
    let owner: Arc<[u8]> = noise(2 * MIB).to_vec().into();
    let pending = client.put(server.url("/")).body(Bytes::from_owner(owner.clone())).send();
    eventually(|| server.requests().len() == 1);
    assert_eq!(Arc::strong_count(&owner), 2);

    gate.open();
    assert_same(block_on(pending).unwrap().body(), &owner);
    eventually(|| Arc::strong_count(&owner) == 1);
}

#[test]
fn a_sender_waits_while_the_server_does_not_read() {
    for blocking in [true, false] {
        let ((server, gate), content) = (gated_echo(), noise(6 * MIB));
        let client = builder().send_buffer_size(64 * KIB).launch();
        let ((mut sender, upload), taken) = (Upload::channel(None), Progress::default());
        let pending = client.post(server.url("/")).body(upload).send();
        let (source, count) = (content.clone(), taken.clone());
        let feed = background(move || {
            for piece in source.chunks(32 * KIB).map(|piece| source.slice_ref(piece)) {
                let sent = if blocking {
                    sender.send_blocking(piece)
                } else {
                    block_on(sender.send(piece))
                };
                sent.unwrap();
                count.add(32 * KIB);
            }
            sender.finish();
        });
        assert!(taken.at_rest() < 2 * MIB);

        gate.open();
        feed();
        assert_same(block_on(pending).unwrap().body(), &content);
    }
}

#[test]
fn a_sender_that_pauses_trips_no_read_timeout() {
    let (server, (mut sender, upload)) = (echo(), Upload::channel(None));
    let client = builder().io_threads(1).launch();
    let pending = client.post(server.url("/")).read_timeout(ms(600)).body(upload).send();
    eventually(|| server.requests().len() == 1);
    wait_for_timer(&client, ms(600));
    block_on(sender.send("late")).unwrap();
    sender.finish();
    assert_eq!(block_on(pending).unwrap().body(), "late");
}

#[test]
fn a_sender_that_has_reached_its_length_may_be_dropped() {
    let (server, (mut sender, upload)) = (echo(), Upload::channel(Some(4)));
    block_on(sender.send("four")).unwrap();
    drop(sender);
    assert_eq!(client().post(server.url("/")).body(upload).fetch().body(), "four");
}

#[test]
fn a_reader_is_not_read_far_ahead_of_the_server() {
    let ((server, gate), taken) = (gated_echo(), Progress::default());
    let (mut source, count) = (Cursor::new(noise(6 * MIB)), taken.clone());
    let reader = ReadWith(move |into: &mut [u8]| source.read(into).inspect(|&n| count.add(n)));
    let client = builder().send_buffer_size(64 * KIB).launch();
    let pending = client.put(server.url("/")).body(Upload::from_reader(reader, None)).send();
    assert!(taken.at_rest() < 2 * MIB);
    gate.open();
    assert_same(block_on(pending).unwrap().body(), &noise(6 * MIB));
}

#[test]
fn a_reader_blocks_its_own_thread_and_no_reactor() {
    let (server, client) = (echo(), builder().io_threads(1).launch());
    let (gate, (names, name)) = (Gate::new(), mpsc::channel());
    let go_on = gate.clone();
    let reader = ReadWith(move |_: &mut [u8]| {
        names.send(thread::current().name().map(str::to_owned)).unwrap();
        go_on.wait();
        Ok(0)
    });
    let pending = client.post(server.url("/")).body(Upload::from_reader(reader, None)).send();
    assert_eq!(name.recv_timeout(PATIENCE).unwrap().unwrap(), "moorline-upload");
    assert_eq!(client.post(server.url("/")).body("beside").fetch().body(), "beside");
    gate.open();
    assert_eq!(block_on(pending).unwrap().body(), "");
}

#[test]
fn a_reader_is_read_only_once_its_request_has_a_connection() {
    let server = Server::builder().receive_buffer(64 * KIB).start(|peer| peer.stall());
    let client = builder().max_total(1).launch();
    let taken = [(); 3].map(|()| Progress::default());
    let _uploads = taken.clone().map(|count| {
        let endless = ReadWith(move |into: &mut [u8]| {
            count.add(into.len());
            Ok(into.len())
        });
        client.put(server.url("/")).body(Upload::from_reader(endless, None)).send()
    });
    taken[0].at_rest();
    assert_eq!((taken[1].now(), taken[2].now(), client.stats().pending), (0, 0, 2));
}

#[test]
fn an_interrupted_read_is_tried_again() {
    let mut interruption = Some(io::ErrorKind::Interrupted);
    let first =
        ReadWith(move |_: &mut [u8]| interruption.take().map_or(Ok(0), |it| Err(it.into())));
    let (server, upload) = (echo(), Upload::from_reader(first.chain(&b"after"[..]), None));
    assert_eq!(client().post(server.url("/")).body(upload).fetch().body(), "after");
}

#[test]
fn a_file_is_sent_from_its_position_with_its_length() {
    let (server, client) = (echo(), client());
    for (position, expected) in [(0, "skip, send"), (6, "send"), (10, ""), (99, "")] {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"skip, send").unwrap();
        file.seek(SeekFrom::Start(position)).unwrap();
        let response = client.put(server.url("/")).body(Upload::from_file(file).unwrap()).fetch();
        assert_eq!(response.body(), expected);
        assert_eq!(framing(&server), format!("content-length: {}", expected.len()));
    }
}

#[test]
fn a_directory_is_refused_before_any_request() {
    let directory = tempfile::tempdir().unwrap();
    let error = Upload::from_file(File::open(directory.path()).unwrap()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::IsADirectory);
}

/// A gateway gets one of these with each GET that it passes on.
#[test]
fn an_http_body_that_is_empty_is_no_body() {
    let server = Server::replying(redirect_as_asked);
    let upload = Upload::from_body(Frames([].into(), Some(0)));
    assert_eq!(client().get(server.url("/302?/end")).body(upload).fetch().body(), "arrived");
    assert_eq!(framing(&server), "");
}

#[test]
fn a_download_can_be_passed_on_as_an_upload_on_one_reactor() {
    let content = noise(3 * MIB);
    let ((source, _), sink) = (metered(Server::builder(), content.clone()), echo());
    let client = builder().io_threads(1).launch();
    let download = client.get(source.url("/")).stream();
    assert_same(client.put(sink.url("/")).body(download).fetch().body(), &content);
    assert_eq!(framing(&sink), format!("content-length: {}", content.len()));
}

#[test]
fn any_method_can_carry_a_body() {
    let (server, client) = (Server::replying(|_| ok("")), client());
    for method in [Method::GET, Method::DELETE, "PROPFIND".parse().unwrap()] {
        client.request(method.clone(), server.url("/")).body("query").fetch();
        let request = last_request(&server);
        assert_eq!((request.method, &request.body[..]), (method, &b"query"[..]));
    }
}

mod http1 {
    use super::*;

    const IN_CHUNKS: &str = "transfer-encoding: chunked";

    #[test]
    fn a_channel_is_sent_by_length_or_in_chunks() {
        let (server, client) = (echo(), client());
        for (length, expected) in [(Some(6), "content-length: 6"), (None, IN_CHUNKS)] {
            let (mut sender, upload) = Upload::channel(length);
            block_on(sender.send("one")).unwrap();
            let pending = client.post(server.url("/")).body(upload).send();
            background(move || {
                // An empty piece must not be taken for the last chunk.
                sender.send_blocking("").unwrap();
                sender.send_blocking("two").unwrap();
                sender.finish();
            })();
            assert_eq!(block_on(pending).unwrap().body(), "onetwo");
            assert_eq!(framing(&server), expected);
        }
        assert_eq!(server.accepts(), 1);
    }

    #[test]
    fn each_piece_of_a_channel_leaves_without_waiting_for_the_next() {
        let heard = Gate::new();
        let tell = heard.clone();
        let server = Server::start(move |mut peer| {
            peer.head()?;
            let mut chunk = [0; 10];
            peer.read_exact(&mut chunk)?;
            assert_eq!(&chunk, b"5\r\nfirst\r\n");
            tell.open();
            peer.stall()
        });
        let (mut sender, upload) = Upload::channel(None);
        let _pending = client().post(server.url("/")).body(upload).send();
        block_on(sender.send("first")).unwrap();
        heard.wait();
    }

    #[test]
    fn a_reader_is_sent_by_length_or_in_chunks() {
        let (server, client) = (secure_echo(), client());
        for length in [0, 1, MIB + 1] {
            for (stated, expected) in [
                (Some(length as u64), format!("content-length: {length}")),
                (None, IN_CHUNKS.into()),
            ] {
                let upload = Upload::from_reader(Cursor::new(noise(length)), stated);
                assert_same(
                    client.post(server.url("/")).body(upload).fetch().body(),
                    &noise(length),
                );
                assert_eq!(framing(&server), expected);
            }
        }
        assert_eq!(server.accepts(), 1);
    }

    #[test]
    fn a_pipe_is_sent_in_chunks() {
        let (server, (reader, mut writer)) = (echo(), io::pipe().unwrap());
        writer.write_all(b"piped").unwrap();
        drop(writer);
        let upload = Upload::from_file(OwnedFd::from(reader).into()).unwrap();
        assert_eq!(client().put(server.url("/")).body(upload).fetch().body(), "piped");
        assert_eq!(framing(&server), IN_CHUNKS);
    }

    #[test]
    fn an_http_body_is_sent_with_its_trailers() {
        const WIRE: &str = "2\r\nab\r\n1\r\nc\r\n0\r\nx-sum: 3\r\n\r\n";
        let server = Server::start(|mut peer| {
            peer.head()?;
            let mut wire = [0; WIRE.len()];
            peer.read_exact(&mut wire)?;
            peer.ok(wire)
        });
        let trailers = HeaderMap::from_iter([("x-sum".parse().unwrap(), 3.into())]);
        let frames = [data("ab"), data(""), data("c"), Ok(Frame::trailers(trailers))];
        let upload = Upload::from_body(Frames(frames.into(), None));
        assert_eq!(client().post(server.url("/")).body(upload).fetch().body(), WIRE);
    }

    #[test]
    fn a_framing_header_chooses_the_framing() {
        let (server, client) = (echo(), client());
        let stream = Upload::from_reader(&b"four"[..], None);
        let by_length = client.post(server.url("/")).header("Content-Length", 4).body(stream);
        assert_eq!(by_length.fetch().body(), "four");
        assert_eq!(framing(&server), "content-length: 4");

        let in_chunks = client.post(server.url("/")).header("Transfer-Encoding", "chunked");
        assert_eq!(in_chunks.body("four").fetch().body(), "four");
        assert_eq!(framing(&server), IN_CHUNKS);
    }
}
