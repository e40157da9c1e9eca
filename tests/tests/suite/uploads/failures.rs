//! Sources that fail. The server must never take what it got for a whole request.

use std::error::Error as _;
use std::io;
use std::io::{Read, Write};

use moorline::{Delivery, Error, ErrorKind, Upload};
use moorline_tests::{
    Fetch, Frames, KIB, Launch, MIB, PollWith, Progress, Protocol, ReadWith, Refusing, Server,
    background, block_on, builder, client, data, echo, eventually, in_pieces, ms, noise, ok,
    settled,
};

/// Sends `upload`, and checks that it fails, is broken off and leaves the client usable.
#[track_caller]
fn failure_of(upload: Upload) -> Error {
    let whole = Progress::default();
    let count = whole.clone();
    let server = Server::replying(move |_| {
        count.add(1);
        ok("whole")
    });
    let client = builder().io_threads(1).max_total(1).launch();
    client.get(server.url("/")).fetch();

    let error = client.put(server.url("/")).body(upload).fail();
    server.wait_for_break();
    assert_eq!(whole.now(), 1, "the server got a whole upload");
    assert_eq!((server.accepts(), settled(&client).available), (1, Protocol::either(0, 1)));
    assert_eq!(client.get(server.url("/")).fetch().body(), "whole");
    error
}

#[test]
fn a_source_of_another_length_than_stated_fails() {
    let exactly_one_read = 64 * KIB;
    for (actual, stated) in
        [(3, 4), (5, 4), (0, 1), (1, 0), (MIB, MIB + 1), (exactly_one_read + 1, exactly_one_read)]
    {
        let reader = io::repeat(b'x').take(actual as u64);
        let error = failure_of(Upload::from_reader(reader, Some(stated as u64)));
        assert_eq!(error.kind(), ErrorKind::Upload);
        assert!(error.to_string().contains(&format!("stated {stated} bytes")), "{error}");
    }
}

#[test]
fn a_file_that_shrinks_or_grows_after_it_was_measured_fails() {
    for length in [2, 9] {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(b"four").unwrap();
        let upload = Upload::from_file(file.reopen().unwrap()).unwrap();
        file.as_file().set_len(length).unwrap();
        assert_eq!(failure_of(upload).kind(), ErrorKind::Upload);
    }
}

#[test]
fn a_readers_error_is_the_source_of_the_failure() {
    for length in [None, Some(4), Some(5)] {
        let broken = ReadWith(|_: &mut [u8]| Err(io::ErrorKind::StorageFull.into()));
        let error = failure_of(Upload::from_reader(b"four".chain(broken), length));
        assert_eq!((error.kind(), error.delivery()), (ErrorKind::Upload, Delivery::MaybeSent));
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::StorageFull);
    }
}

#[test]
fn a_reader_that_panics_fails_its_request() {
    let reader = ReadWith(|_: &mut [u8]| panic!("on purpose"));
    assert_eq!(failure_of(Upload::from_reader(reader, None)).kind(), ErrorKind::Upload);
}

#[test]
fn an_http_body_that_fails_fails_its_request() {
    let frames = Frames([data("part"), Err(io::Error::other("no more"))].into(), None);
    assert_eq!(failure_of(Upload::from_body(frames)).source().unwrap().to_string(), "no more");
}

#[test]
fn an_http_body_that_panics_on_the_reactor_fails_its_request_alone() {
    let error = failure_of(Upload::from_body(PollWith(|| panic!("on purpose"))));
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Panicked, Delivery::MaybeSent));
}

#[test]
fn a_download_that_is_cut_is_not_passed_on_as_a_whole_upload() {
    let source = Server::start(|mut peer| {
        peer.request()?;
        peer.send(in_pieces(200, &[], ["part"]).unfinished())
    });
    let download = client().get(source.url("/")).stream();
    assert_eq!(failure_of(download.into()).kind(), ErrorKind::Upload);
}

#[test]
fn a_sender_that_is_dropped_early_fails_the_request() {
    for length in [None, Some(10)] {
        let (mut sender, upload) = Upload::channel(length);
        block_on(sender.send("part")).unwrap();
        drop(sender);
        assert_eq!(failure_of(upload).kind(), ErrorKind::Upload);
    }
}

#[test]
fn an_abort_fails_the_request_even_after_the_last_byte() {
    let (mut sender, upload) = Upload::channel(Some(4));
    block_on(sender.send("four")).unwrap();
    sender.abort("bad checksum");
    assert_eq!(failure_of(upload).source().unwrap().to_string(), "bad checksum");
}

#[test]
fn a_sender_that_is_held_and_never_used_is_a_stall() {
    let (server, client, (mut sender, upload)) = (echo(), client(), Upload::channel(None));
    let error = client.post(server.url("/")).stall_timeout(ms(50)).body(upload).fail();
    assert_eq!((error.kind(), error.setting()), (ErrorKind::Stalled, Some("stall_timeout")));
    eventually(|| block_on(sender.send("late")).is_err());
    assert_eq!(settled(&client).available, Protocol::either(0, 1));
}

#[test]
fn a_waiting_sender_is_released_when_the_request_fails() {
    let (refusing, (mut sender, upload)) = (Refusing::new(), Upload::channel(None));
    block_on(sender.send(noise(MIB))).unwrap();
    let waiting = background(move || sender.send_blocking("more"));
    assert_eq!(client().post(refusing.url("/")).body(upload).fail().kind(), ErrorKind::Connect);
    assert_eq!(waiting().unwrap_err().kind(), ErrorKind::Upload);
}

#[test]
fn a_server_that_stops_reading_is_a_read_timeout() {
    let server = Server::builder().receive_buffer(64 * KIB).start(|peer| peer.stall());
    let endless = Upload::from_reader(io::repeat(0), None);
    let error = client().put(server.url("/")).read_timeout(ms(200)).body(endless).fail();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::ReadTimeout, Delivery::MaybeSent));
}
