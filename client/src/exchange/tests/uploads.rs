//! Streamed request bodies, and their stated length.

use std::error::Error as _;
use std::io;
use std::task::Waker;

use http_body::Frame;

use super::rig::{Rig, post, upload};
use crate::message::{Error, ErrorKind, Payload, Stream};
use crate::policy::tests::headers;

#[track_caller]
fn assert_refused(rig: &Rig, words: &str, uploaded: &str) {
    let error = rig.error();
    assert_eq!((error.kind(), rig.uploaded()), (ErrorKind::Upload, uploaded));
    assert!(error.to_string().contains(words), "{error}");
}

fn from_reader(length: Option<u64>) -> Rig {
    post(Payload::Stream(Box::new(Stream::from_reader(length, Box::new(io::empty()))))).start()
}

#[test]
fn the_piece_that_completes_a_body_waits_for_the_end_of_its_stream() {
    let mut rig = upload(Some(4)).start();
    assert_eq!(rig.feed("ab").feed("cd").feed("").uploaded(), "ab");
    assert_eq!(rig.end_feed().uploaded(), "abcd");
    assert!(rig.source.is_let_go());
    assert_eq!(rig.head(200).end().finished().info.attempts, 1);
}

#[test]
fn a_body_that_is_too_long_never_reaches_the_server_as_a_whole_one() {
    let words = "is longer than the stated 4 bytes";
    assert_refused(upload(Some(4)).start().feed("ab").feed("cde"), words, "ab");
    assert_refused(upload(Some(4)).start().feed("ab").feed("cd").feed("e"), words, "ab");
    assert_refused(upload(Some(0)).start().feed("a"), "is longer than the stated 0 bytes", "");
}

#[test]
fn a_body_that_is_too_short_fails_however_it_ends() {
    let words = "ended after 3 of the stated 4 bytes";
    assert_refused(upload(Some(4)).start().feed("abc").end_feed(), words, "abc");
    let trailers = Box::new(|| Some(Ok(Frame::trailers(headers(&[])))));
    assert_refused(upload(Some(4)).start().feed("abc").feed_step(trailers), words, "abc");
}

#[test]
fn trailers_end_the_body() {
    let mut rig = upload(None).start();
    rig.feed("a").feed_step(Box::new(|| Some(Ok(Frame::trailers(headers(&[("sum", "7")]))))));
    assert!(!rig.head(200).end().finished().info.upload_cut);
    assert_eq!(rig.link.trailers, Some(headers(&[("sum", "7")])));
}

#[test]
fn a_source_that_fails_is_the_cause_of_the_error() {
    let mut rig = upload(Some(2)).start();
    rig.feed("ab").feed_step(Box::new(|| Some(Err("the disk is gone".into()))));
    assert_refused(&rig, "the source of the request body failed", "");
    assert_eq!(rig.error().source().unwrap().to_string(), "the disk is gone");
}

#[test]
fn a_blocking_reader_is_sent_as_its_thread_reads_it() {
    let mut rig = from_reader(None);
    let pipe = rig.engine.read_ahead.lock().take().unwrap();
    pipe.push("ab".into());
    assert_eq!(rig.drive().uploaded(), "ab");
    pipe.end(Ok(()));
    assert!(!rig.head(200).end().finished().info.upload_cut);
}

#[test]
fn a_blocking_reader_that_fails_or_ends_early_fails_the_request() {
    let failure = Err(Error::source_failed("the disk is gone".into()));
    for (end, words) in [(failure, "source"), (Ok(()), "ended after 0 of the stated 4 bytes")] {
        let mut rig = from_reader(Some(4));
        rig.engine.read_ahead.lock().take().unwrap().end(end);
        assert_refused(rig.drive(), words, "");
    }
}

#[test]
fn a_cut_stops_the_thread_of_a_blocking_reader() {
    let mut rig = from_reader(None);
    let pipe = rig.engine.read_ahead.lock().take().unwrap();
    assert!(pipe.poll_closed(Waker::noop()).is_pending());
    rig.head(413);
    assert!(pipe.poll_closed(Waker::noop()).is_ready());
}
