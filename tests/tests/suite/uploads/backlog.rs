//! The part of an upload that has left the client, and waits in the kernel.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::task::Poll;

use http_body::Frame;
use moorline::{ErrorKind, Proxy, Upload};
use moorline_tests::{
    KIB, Launch, PATIENCE, PollWith, Progress, Protocol, background, builder, eventually, failure,
    loopback, ms, noise,
};
use socket2::SockRef;

#[test]
fn an_http2_upload_to_a_slow_link_puts_little_ahead_of_other_requests() {
    // SETTINGS and WINDOW_UPDATE for windows of a gigabyte, so that only TCP holds the upload back.
    const WIDE_OPEN: &[u8] = b"\0\0\x06\x04\0\0\0\0\0\0\x04\x40\0\0\0\
        \0\0\x04\x08\0\0\0\0\0\x40\0\0\0";
    let listener = TcpListener::bind(loopback(1, 0)).unwrap();
    SockRef::from(&listener).set_recv_buffer_size(16 * KIB).unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());

    let (taken, piece) = (Progress::default(), noise(16 * KIB));
    let counted = taken.clone();
    let endless = PollWith(move || {
        counted.add(piece.len());
        Poll::Ready(Some(Ok(Frame::data(piece.clone()))))
    });
    let client = builder().http2_prior_knowledge().launch();
    let _upload = client.post(url).body(Upload::from_body(endless)).send();
    let mut unread = background(move || listener.accept().unwrap().0)();
    unread.write_all(WIDE_OPEN).unwrap();

    // The first windows alone let 64 KiB through.
    eventually(|| taken.now() > 96 * KIB);
    let taken = taken.at_rest();
    assert!(taken < 320 * KIB, "{} KiB", taken / KIB);
}

#[test]
fn what_the_kernel_holds_of_a_cancelled_http1_upload_is_not_sent_after_the_close() {
    const LENGTH: usize = 400 * KIB;
    for drain_timeout in [ms(0), ms(50)] {
        let listener = TcpListener::bind(loopback(1, 0)).unwrap();
        SockRef::from(&listener).set_recv_buffer_size(16 * KIB).unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let client = Protocol::Http1.client().proxy(Proxy::none());
        let client = client.drain_timeout(drain_timeout).launch();
        let upload = client.post(url).body(noise(LENGTH)).send();
        let mut slow = background(move || listener.accept().unwrap().0)();
        slow.set_read_timeout(Some(PATIENCE)).unwrap();
        slow.peek(&mut [0]).unwrap();

        upload.handle().unwrap().cancel();
        assert_eq!(failure(upload).kind(), ErrorKind::Cancelled);
        eventually(|| client.stats().connections == 0);
        let mut received = Vec::new();
        let end = slow.read_to_end(&mut received).map_err(|error| error.kind());
        assert_eq!(end, Err(std::io::ErrorKind::ConnectionReset));
        assert!(received.len() < LENGTH / 2, "{} KiB", received.len() / KIB);
    }
}
