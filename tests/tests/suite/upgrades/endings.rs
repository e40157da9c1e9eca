//! Half-closes, drops, failures and shutdowns.

use std::sync::mpsc;
use std::time::Duration;

use moorline::{Error, ErrorKind, Upload};
use moorline_tests::{
    Gate, Launch, MIB, ROOMY, SHORT, assert_no_busy_loop, assert_same, background, builder, client,
    eventually, noise, process, scenario,
};

use super::consumers::{Call, expect, recorder};
use super::*;

/// A server that reads to the end once `gate` is open, and the wait for what it has read.
fn collecting(server: ServerBuilder, gate: &Gate) -> (Server, impl Fn() -> Vec<u8> + use<>) {
    let ((sender, receiver), gate) = (mpsc::channel(), gate.clone());
    let server = switching(server.receive_buffer(16 * KIB), move |mut peer| {
        peer.wait_for(&gate)?;
        // Input that is unread at a close has the kernel reset the connection.
        peer.send(noise(2 * MIB))?;
        sender.send(rest_of(&mut peer)).map_err(io::Error::other)
    });
    (server, move || receiver.recv_timeout(PATIENCE).unwrap())
}

fn kind_within(error: io::Error) -> ErrorKind {
    error.downcast::<Error>().unwrap().kind()
}

#[test]
fn the_server_answers_after_our_half_close() {
    for server in plain_and_secure() {
        let server = switching(server, |mut peer| {
            let question = rest_of(&mut peer);
            peer.send(question.to_ascii_uppercase())?;
            peer.close()
        });
        let mut stream = open(ask(&client(), &server));
        stream.write_all(b"question").unwrap();
        stream.finish();
        assert_eq!(stream.write(b"more").unwrap_err().kind(), io::ErrorKind::BrokenPipe);
        assert_eq!(rest_of(&mut stream), b"QUESTION");
    }
}

#[test]
fn we_write_on_after_the_servers_half_close() {
    for (server, has_tls) in plain_and_secure().into_iter().zip([false, true]) {
        let (sender, received) = mpsc::channel();
        let server = switching(server, move |mut peer| {
            if has_tls {
                peer.tls().send_close_notify();
                peer.flush()?;
            }
            peer.half_close()?;
            sender.send(rest_of(&mut peer)).map_err(io::Error::other)
        });
        let mut stream = open(ask(&client(), &server));
        assert_eq!(rest_of(&mut stream), b"");
        stream.write_all(&noise(2 * MIB)).unwrap();
        drop(stream);
        assert_same(&received.recv_timeout(PATIENCE).unwrap(), &noise(2 * MIB));
    }
}

#[test]
fn what_was_written_arrives_although_the_stream_and_the_client_are_dropped() {
    scenario(|| {
        for server in plain_and_secure() {
            let gate = Gate::new();
            let (server, received) = collecting(server, &gate);
            open(ask(&client(), &server)).write_all(&noise(400 * KIB)).unwrap();
            gate.open();
            assert_same(&received(), &noise(400 * KIB));
        }
    });
}

#[test]
fn writing_goes_on_without_a_reader() {
    let server = switching(plain(), echo);
    let (reader, mut writer) = open(ask(&client(), &server)).split();
    drop(reader);
    writer.write_all(&noise(32 * MIB)).unwrap();
    writer.flush().unwrap();
}

#[test]
fn a_dropped_stream_closes_its_socket_whatever_the_server_does() {
    fn talk_for_ever(mut peer: Peer) -> io::Result<()> {
        loop {
            peer.drip("chatter", SHORT / 10)?;
        }
    }

    scenario(|| {
        let client = builder().read_timeout(ROOMY).launch();
        for (talk, length) in
            [(Peer::stall as fn(_) -> _, 0), (Peer::stall, 400), (talk_for_ever, 400)]
        {
            let (gate, keep) = (Gate::new(), Gate::new());
            let (has_switched, is_kept) = (gate.clone(), keep.clone());
            let server = switching(plain().receive_buffer(16 * KIB), move |peer| {
                // The server's descriptor stays, so that the count shows only the client's.
                let _socket = peer.socket().try_clone()?;
                has_switched.open();
                _ = talk(peer);
                is_kept.wait();
                Ok(())
            });
            let mut stream = open(ask(&client, &server));
            stream.write_all(&noise(length * KIB)).unwrap();
            gate.wait();
            let before = process::descriptors();
            drop(stream);
            eventually(|| process::descriptors() < before);
            keep.open();
        }
    });
}

#[test]
fn a_stream_at_rest_costs_no_processor_time() {
    scenario(|| {
        let server = switching(plain(), |mut peer| peer.half_close().and_then(|()| peer.stall()));
        let (quiet, client) = (switching(plain(), Peer::stall), client());
        let mut streams = [&server, &quiet, &quiet].map(|server| open(ask(&client, server)));
        assert_eq!(rest_of(&mut streams[0]), b"");
        streams[1].finish();
        assert_no_busy_loop();
    });
}

#[test]
fn a_reset_fails_both_directions_behind_what_had_come() {
    let server = switching(plain(), |mut peer| {
        peer.send("last")?;
        peer.read_exact(&mut [0])?;
        peer.reset()
    });
    let (mut stream, mut bytes) = (open(ask(&client(), &server)), Vec::new());
    stream.write_all(b"x").unwrap();
    let error = stream.read_to_end(&mut bytes).unwrap_err();
    assert_eq!((&bytes[..], error.kind()), (&b"last"[..], io::ErrorKind::ConnectionReset));
    assert_eq!(kind_within(stream.write(b"x").unwrap_err()), ErrorKind::ConnectionClosed);
    assert_eq!(server.accepts(), 1);
}

#[test]
fn writes_to_a_server_that_has_closed_fail() {
    let server = switching(plain(), Peer::close);
    let mut stream = open(ask(&client(), &server));
    assert_eq!(rest_of(&mut stream), b"");
    let error = stream.write_all(&noise(32 * MIB)).unwrap_err();
    assert_eq!(kind_within(error), ErrorKind::ConnectionClosed);
}

/// A loop that goes on after `TimedOut` would otherwise spin on a dead connection.
#[cfg(target_os = "linux")]
#[test]
fn a_connection_that_the_kernel_gives_up_is_not_taken_for_a_calls_timeout() {
    let server = switching(plain().receive_buffer(16 * KIB), Peer::stall);
    let mut stream = open(ask(&builder().tcp_user_timeout(SHORT).launch(), &server));
    let errors =
        [stream.write_all(&noise(32 * MIB)).unwrap_err(), stream.read(&mut [0]).unwrap_err()];
    for error in errors {
        assert_eq!(error.kind(), io::ErrorKind::ConnectionAborted, "{error}");
        assert_eq!(kind_within(error), ErrorKind::ConnectionClosed);
    }
}

/// A server that reads to the end once `gate` is open, and the wait for how that reading ends.
fn judging(gate: &Gate) -> (Server, impl Fn() -> Result<usize, io::ErrorKind> + use<>) {
    let ((sender, receiver), gate) = (mpsc::channel(), gate.clone());
    let server = switching(plain().receive_buffer(16 * KIB), move |peer| {
        gate.wait();
        let end = peer.socket().try_clone()?.read_to_end(&mut Vec::new());
        sender.send(end.map_err(|error| error.kind())).map_err(io::Error::other)
    });
    (server, move || receiver.recv_timeout(PATIENCE).unwrap())
}

#[test]
fn a_stream_that_the_grace_cuts_short_is_no_clean_end_to_the_server() {
    let (gate, client) = (Gate::new(), client());
    let (server, end) = judging(&gate);
    let mut stream = open(ask(&client, &server));
    stream.set_write_timeout(SHORT);
    stream.write_all(&noise(32 * MIB)).unwrap_err();
    client.shutdown(Duration::ZERO).unwrap();
    gate.open();
    assert_eq!(end(), Err(io::ErrorKind::ConnectionReset));
}

#[test]
fn an_upload_that_fails_or_is_cancelled_is_no_clean_end_to_the_server() {
    for kind in [ErrorKind::Upload, ErrorKind::Cancelled] {
        let (gate, (sender, outgoing)) = (Gate::new(), Upload::channel(None));
        let ((server, end), (consumer, calls)) = (judging(&gate), recorder(None, false));
        let handle = ask(&client(), &server).send_upgrade_to(outgoing, consumer).unwrap();
        expect(&calls, [Call::Head(101)]);
        match kind {
            ErrorKind::Upload => sender.abort("the disk has failed"),
            _ => handle.cancel(),
        }
        expect(&calls, [Call::End(Err(kind))]);
        gate.open();
        assert_eq!(end(), Err(io::ErrorKind::ConnectionReset), "{kind:?}");
    }
}

#[test]
fn tls_that_is_cut_is_no_clean_end() {
    let server = switching(plain().tls(AUTHORITY.server().tls()), Peer::cut);
    let error = open(ask(&client(), &server)).read(&mut [0]).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
}

#[test]
fn a_shutdown_ends_a_stream_at_once_and_sends_what_was_written() {
    scenario(|| {
        let (gate, client) = (Gate::new(), client());
        let (server, received) = collecting(plain(), &gate);
        let (mut reader, mut writer) = open(ask(&client, &server)).split();
        writer.write_all(&noise(400 * KIB)).unwrap();
        let shutdown = background(move || client.shutdown(Duration::MAX));
        assert_eq!(kind_within(reader.read(&mut [0]).unwrap_err()), ErrorKind::Shutdown);
        assert_eq!(kind_within(writer.write(b"x").unwrap_err()), ErrorKind::Shutdown);
        gate.open();
        assert_same(&received(), &noise(400 * KIB));
        shutdown().unwrap();
    });
}

#[test]
fn a_switch_during_a_shutdown_does_not_hold_it() {
    let (gate, client) = (Gate::new(), client());
    let may_answer = gate.clone();
    let server = plain().start(move |mut peer| {
        peer.request()?;
        peer.wait_for(&may_answer)?;
        peer.send(SWITCH)?;
        peer.stall()
    });
    let pending = ask(&client, &server).send_upgrade();
    let mut shutdown = client.begin_shutdown(Duration::MAX);
    gate.open();
    let mut stream = success(pending).switched().unwrap().into_body();
    shutdown.wait_timeout(PATIENCE).unwrap().unwrap();
    assert_eq!(kind_within(stream.read(&mut [0]).unwrap_err()), ErrorKind::Shutdown);
}
