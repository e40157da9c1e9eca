//! Files as request bodies: sent again, in ranges, and when they are not what they seem.

use std::error::Error as _;
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io};

use moorline::{ErrorKind, Upload};
use moorline_tests::{
    Fetch, Gate, KIB, Launch, MIB, Server, assert_same, block_on, builder, client, echo,
    eventually, last_request, noise, ok, redirect, redirect_as_asked,
};

/// It is dated far back, so that a write shows whatever the grain of the file system's clock.
fn file_with(content: &[u8]) -> File {
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(content, 0).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    file
}

#[test]
fn a_file_follows_a_307_that_comes_early_or_late() {
    let content = noise(6 * MIB);
    for reads_first in [false, true] {
        let target = echo();
        let location = target.url("/");
        let first = Server::start(move |mut peer| {
            if reads_first { peer.request() } else { peer.head() }?;
            peer.send(redirect(307, &location))?;
            peer.stall()
        });
        let mut file = file_with(&content);
        file.seek(SeekFrom::Start(5)).unwrap();
        let request = client().put(first.url("/")).body(Upload::from_file(file).unwrap());
        assert_same(request.fetch().body(), &content[5..]);
    }
}

#[test]
fn a_file_is_replayed_after_a_stale_connection() {
    let server = Server::start(|mut peer| {
        let request = peer.request()?;
        peer.ok(&request.body)?;
        peer.request().map(drop)
    });
    let client = client();
    client.get(server.url("/warm")).fetch();
    let upload = Upload::from_file(file_with(&noise(MIB))).unwrap();
    assert_same(client.put(server.url("/file")).body(upload).fetch().body(), &noise(MIB));
    assert_eq!(server.targets(), ["/warm", "/file", "/file"]);
}

#[test]
fn clones_of_a_request_send_the_whole_file_side_by_side() {
    let (server, upload) = (echo(), Upload::from_file(file_with(&noise(2 * MIB))).unwrap());
    let request = client().put(server.url("/")).body(upload);
    for pending in [(); 3].map(|()| request.try_clone().unwrap().send()) {
        assert_same(block_on(pending).unwrap().body(), &noise(2 * MIB));
    }
    assert_same(request.fetch().body(), &noise(2 * MIB));
}

#[test]
fn an_empty_file_has_a_length_and_can_be_sent_again() {
    let (server, upload) = (Server::replying(redirect_as_asked), Upload::from_file(file_with(b"")));
    let response = client().put(server.url("/308?/end")).body(upload.unwrap()).fetch();
    assert_eq!(response.body(), "arrived");
    assert_eq!(last_request(&server).header("content-length"), Some("0"));
}

#[test]
fn ranges_of_one_file_are_sent_side_by_side_with_their_lengths() {
    let (server, client, content) = (echo(), client(), noise(MIB));
    let file = Arc::new(file_with(&content));
    let ranges = [0..1, 1..300_000, 300_000..MIB, 7..7, MIB..MIB, 0..MIB];
    let sent = ranges.clone().map(|range| {
        let part = Upload::from_file_range(file.clone(), range.start as u64..range.end as u64);
        client.put(server.url("/")).body(part.unwrap()).send()
    });
    for (range, pending) in ranges.into_iter().zip(sent) {
        assert_same(block_on(pending).unwrap().body(), &content[range]);
    }
    assert!(server.requests().iter().all(|request| request.header("content-length").is_some()));
    assert_eq!((&*file).stream_position().unwrap(), 0);
}

#[test]
fn a_range_that_the_file_does_not_have_is_refused() {
    let backwards = std::ops::Range { start: 3, end: 2 };
    for (file, range) in [
        (file_with(b"four"), 0..5),
        (file_with(b"four"), backwards),
        (File::open("/proc/version").unwrap(), 0..0),
        (File::open("/dev/zero").unwrap(), 0..0),
    ] {
        let error = Upload::from_file_range(file, range).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
    }
}

#[test]
fn a_file_that_lies_about_its_size_is_sent_as_it_reads() {
    let (server, client) = (echo(), client());
    for path in ["/proc/version", "/sys/devices/system/cpu/online"] {
        let (file, content) = (File::open(path).unwrap(), fs::read(path).unwrap());
        assert_ne!(file.metadata().unwrap().len(), content.len() as u64);
        let request = client.put(server.url("/")).body(Upload::from_file(file).unwrap());
        assert_eq!(request.fetch().body(), &content);
    }
}

#[test]
fn a_file_that_is_written_to_during_its_upload_never_arrives() {
    let changes: [fn(&File); 3] = [
        |file| file.write_all_at(b"new", 0).unwrap(),
        |file| file.set_len(5 * MIB as u64).unwrap(),
        |file| file.write_all_at(b"more", 6 * MIB as u64).unwrap(),
    ];
    for change in changes {
        let (changed, whole) = (Gate::new(), Gate::new());
        let (go_on, tell) = (changed.clone(), whole.clone());
        let server = Server::builder().receive_buffer(64 * KIB).start(move |mut peer| {
            let mut request = peer.head()?;
            peer.wait_for(&go_on)?;
            peer.read_body(&mut request)?;
            tell.open();
            peer.ok("")
        });
        let file = file_with(&noise(6 * MIB));
        let upload = Upload::from_file(file.try_clone().unwrap()).unwrap();
        let client = builder().send_buffer_size(64 * KIB).launch();
        let pending = client.put(server.url("/")).body(upload).send();
        eventually(|| server.requests().len() == 1);
        change(&file);
        changed.open();

        let error = block_on(pending).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Upload);
        assert!(error.source().unwrap().to_string().contains("was written to"));
        server.wait_for_break();
        assert!(!whole.is_open());
    }
}

#[test]
fn a_second_attempt_never_sends_other_bytes_than_the_first() {
    let file = Arc::new(file_with(b"first"));
    let upload = Upload::from_file_range(file.clone(), 0..4).unwrap();
    let server = Server::replying(move |request| {
        file.write_all_at(b"other", 0).unwrap();
        redirect_as_asked(request)
    });
    let error = client().put(server.url("/307?/end")).body(upload).fail();
    assert_eq!(error.kind(), ErrorKind::Upload);
}

#[test]
fn a_file_may_be_renamed_replaced_or_removed_meanwhile() {
    let mut named = tempfile::NamedTempFile::new().unwrap();
    named.write_all(b"kept").unwrap();
    let upload = Upload::from_file(named.reopen().unwrap()).unwrap();
    named.close().unwrap();
    let server = Server::replying(|request| ok(&request.body));
    assert_eq!(client().put(server.url("/")).body(upload).fetch().body(), "kept");
}
