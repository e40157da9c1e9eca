//! Bytes in both directions, and the ways to wait for them.

use std::io::{BufRead, ErrorKind};
use std::time::Duration;

use moorline::Proxy;
use moorline_tests::{
    Gate, Launch, MIB, Progress, SHORT, assert_same, background, block_on, builder, client,
    in_callback, ms, noise, ok, outlast,
};

use super::*;

#[test]
fn bytes_behind_the_head_are_not_lost() {
    for server in plain_and_secure() {
        let server = server.start(|mut peer| {
            peer.request()?;
            peer.send([SWITCH.as_bytes(), b"hello\n", &noise(2 * MIB)].concat())?;
            peer.close()
        });
        let (mut stream, mut line) = (open(ask(&client(), &server)), String::new());
        stream.read_line(&mut line).unwrap();
        assert_eq!(line, "hello\n");
        assert_same(&rest_of(&mut stream), &noise(2 * MIB));
    }
}

#[test]
fn two_threads_move_more_than_any_buffer_holds() {
    for server in plain_and_secure() {
        let server = switching(server, echo);
        let (mut reader, mut writer) = open(ask(&client(), &server)).split();
        let written = background(move || writer.write_all(&noise(24 * MIB)));
        assert_same(&rest_of(&mut reader), &noise(24 * MIB));
        written().unwrap();
    }
}

#[test]
fn a_task_sends_and_receives() {
    let server = switching(plain(), echo);
    let mut stream = open(ask(&client(), &server));
    block_on(async {
        stream.send("ping").await.unwrap();
        stream.flushed().await.unwrap();
        assert_eq!(stream.chunk().await.unwrap().unwrap(), "ping");
        stream.finish();
        assert_eq!(stream.chunk().await.unwrap(), None);
    });
}

#[cfg(feature = "futures-io")]
#[test]
fn a_stream_is_async_read_and_async_write() {
    use std::future::poll_fn;
    use std::pin::Pin;

    use futures_io::{AsyncRead, AsyncWrite};

    let server = switching(plain(), echo);
    let (mut stream, mut into) = (open(ask(&client(), &server)), [0; 3]);
    assert_eq!(block_on(poll_fn(|cx| Pin::new(&mut stream).poll_write(cx, b"ping"))).unwrap(), 4);
    block_on(poll_fn(|cx| Pin::new(&mut stream).poll_close(cx))).unwrap();
    for expected in [&b"pin"[..], b"g", b""] {
        let length = block_on(poll_fn(|cx| Pin::new(&mut stream).poll_read(cx, &mut into)));
        assert_eq!(&into[..length.unwrap()], expected);
    }
}

#[test]
fn a_reader_that_stops_holds_the_server_back() {
    let sent = Progress::default();
    let count = sent.clone();
    let server = switching(plain(), move |mut peer| {
        peer.socket().set_send_buffer_size(64 * KIB)?;
        for piece in noise(32 * MIB).chunks(16 * KIB) {
            peer.send(piece)?;
            count.add(piece.len());
        }
        Ok(())
    });
    let mut stream = open(ask(&client(), &server).stall_timeout(ms(10)));
    assert!(sent.at_rest() < 16 * MIB);
    assert_same(&rest_of(&mut stream), &noise(32 * MIB));
}

#[test]
fn a_server_that_stops_holds_the_writer_back() {
    let gate = Gate::new();
    let may_read = gate.clone();
    let server = switching(plain().receive_buffer(64 * KIB), move |mut peer| {
        peer.wait_for(&may_read)?;
        let length = io::copy(&mut peer, &mut io::sink())?;
        peer.send(length.to_string())
    });
    let mut stream = open(ask(&client(), &server).read_timeout(SHORT));
    stream.set_write_timeout(SHORT);
    let (piece, mut written) = (noise(MIB), 0);
    let error = loop {
        match stream.write(&piece) {
            Ok(length) => written += length,
            Err(error) => break error,
        }
        assert!(written < 16 * MIB);
    };
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert_eq!(stream.flush().unwrap_err().kind(), ErrorKind::TimedOut);

    gate.open();
    stream.set_write_timeout(PATIENCE);
    stream.flush().unwrap();
    stream.finish();
    assert_eq!(rest_of(&mut stream), written.to_string().as_bytes());
}

#[test]
fn no_limit_of_the_request_or_the_pool_ends_a_quiet_stream() {
    let server = switching(plain(), echo);
    let limit = ms(400);
    let settings = builder().timeout(limit).read_timeout(limit).stall_timeout(limit);
    let client = settings.idle_timeout(limit).connection_ttl(limit).launch();
    let mut stream = open(ask(&client, &server));
    outlast(2 * limit);
    assert_echoes(&mut stream);
}

#[test]
fn a_read_that_times_out_leaves_the_stream_as_it_was() {
    let server = switching(plain(), echo);
    let mut stream = open(ask(&client(), &server));
    for (timeout, kind) in [(ms(20), ErrorKind::TimedOut), (Duration::ZERO, ErrorKind::WouldBlock)]
    {
        stream.set_read_timeout(timeout);
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), kind);
    }
    stream.set_read_timeout(PATIENCE);
    assert_echoes(&mut stream);
}

#[test]
fn on_a_reactor_only_a_call_that_cannot_block_is_allowed() {
    let (server, client) = (switching(plain(), echo), client());
    let (mut reader, mut writer) = open(ask(&client, &server)).split();
    let other = plain().replying(|_| ok(""));
    let (_, refusal) =
        in_callback(client.get(other.url("/")).version(http::Version::HTTP_11), move |_| {
            let refusal = writer.write(b"no").unwrap_err();
            writer.set_write_timeout(Duration::ZERO);
            writer.write_all(b"yes").unwrap();
            refusal.downcast::<moorline::Error>().unwrap().kind()
        });
    assert_eq!(refusal.get(), moorline::ErrorKind::BlockingOnReactor);
    assert_eq!(rest_of(&mut reader), b"yes");
}

#[test]
fn on_its_drivers_thread_each_call_turns_the_reactor() {
    let gate = Gate::new();
    let has_arrived = gate.clone();
    let server = switching(plain(), move |mut peer| {
        peer.read_exact(&mut vec![0; 8 * MIB])?;
        has_arrived.open();
        echo(peer)
    });
    let (client, _driver) = Client::builder().proxy(Proxy::none()).build_driven().unwrap();
    let answer = ask(&client, &server).send_upgrade().wait().unwrap();
    let mut stream = answer.switched().unwrap().into_body();
    stream.write_all(&noise(8 * MIB)).unwrap();
    stream.flush().unwrap();
    // Nobody turns during this wait.
    gate.wait();
    assert_echoes(&mut stream);
    client.shutdown(Duration::MAX).unwrap();
    assert!(stream.read(&mut [0]).is_err());
}
