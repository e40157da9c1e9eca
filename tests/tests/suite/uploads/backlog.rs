//! How much of an upload over HTTP/2 is past overtaking by the connection's other requests.

use std::io::Write;
use std::net::TcpListener;
use std::task::Poll;

use http_body::Frame;
use moorline::Upload;
use moorline_tests::{
    KIB, Launch, PollWith, Progress, background, builder, eventually, loopback, noise,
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
