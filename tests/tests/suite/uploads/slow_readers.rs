//! Servers that take an upload slowly, while most of it waits in the kernel's send queue.

use std::io;
use std::io::Read;
use std::time::Instant;

use moorline::{ErrorKind, ResponseExt, Upload};
use moorline_tests::{
    Fetch, KIB, Launch, MIB, Peer, Scratch, Server, ServerBuilder, builder, client, https, ms,
    noise,
};

/// Reads `length` bytes at about 160 kB a second.
fn read_slowly(peer: &mut Peer, length: usize) -> io::Result<()> {
    for _ in 0..length / PIECE {
        peer.read_exact(&mut [0; PIECE])?;
        peer.delay(ms(50))?;
    }
    Ok(())
}

const PIECE: usize = 8 * KIB;
const LENGTH: usize = 512 * KIB;

/// What its own kernel has taken the client cannot see, so that is kept small.
fn slow_server(server: ServerBuilder) -> Server {
    server.receive_buffer(16 * KIB).start(|mut peer| {
        peer.head()?;
        read_slowly(&mut peer, LENGTH)?;
        peer.ok("read")
    })
}

#[test]
fn a_server_that_reads_steadily_is_not_silent() {
    let tls = https();
    let client = builder().read_timeout(ms(1500)).send_buffer_size(MIB).launch();
    let servers = [Server::builder(), Server::builder(), tls].map(slow_server);
    let reader = Upload::from_reader(io::repeat(0).take(LENGTH as u64), Some(LENGTH as u64));
    let uploads = [noise(LENGTH).into(), reader, noise(LENGTH).into()];
    let sent = servers.iter().zip(uploads).map(|(to, body)| client.put(to.url("/")).body(body));
    for pending in Vec::from_iter(sent.map(|request| request.send())) {
        assert_eq!(pending.wait().unwrap().body(), "read");
    }
}

#[test]
fn a_server_that_reads_steadily_from_a_unix_socket_is_not_silent() {
    let scratch = Scratch::new();
    let path = scratch.path().join("slow.sock");
    let _server = slow_server(Server::builder().unix(&path));
    let client = builder().unix_socket(path).send_buffer_size(MIB).launch();
    let request = client.put("http://daemon.test/").read_timeout(ms(1200));
    assert_eq!(request.body(noise(LENGTH)).fetch().body(), "read");
}

#[test]
fn a_server_that_stops_reading_midway_times_out_after_one_read_timeout() {
    let (stops, stopped) = std::sync::mpsc::channel();
    let server = Server::builder().receive_buffer(16 * KIB).start(move |mut peer| {
        peer.head()?;
        read_slowly(&mut peer, 128 * KIB)?;
        stops.send(Instant::now()).unwrap();
        peer.stall()
    });
    let error = client().put(server.url("/")).read_timeout(ms(2000)).body(noise(MIB)).fail();
    assert_eq!(error.kind(), ErrorKind::ReadTimeout);
    assert!(error.to_string().contains("took no byte for 2s"), "{error}");
    // A look only when the time is up would take two timeouts.
    assert!(stopped.recv().unwrap().elapsed() < ms(3000));
}

/// TLS takes a piece whole even if the socket is full, which leaves the source with nothing to give.
#[test]
fn a_full_socket_under_tls_is_not_blamed_on_the_source() {
    let server = https().receive_buffer(4 * KIB);
    let server = server.start(|peer| peer.stall());
    let client = builder().send_buffer_size(4 * KIB).launch();
    let (mut sender, upload) = Upload::channel(None);
    sender.send_blocking(noise(48 * KIB)).unwrap();
    let request = client.put(server.url("/")).read_timeout(ms(200)).stall_timeout(ms(5000));
    assert_eq!(request.body(upload).fail().kind(), ErrorKind::ReadTimeout);
}

mod http1 {
    use super::*;

    #[test]
    fn a_server_that_has_said_yes_and_will_close_gets_the_rest_while_it_reads() {
        let server = Server::builder().receive_buffer(16 * KIB).start(|mut peer| {
            peer.head()?;
            peer.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")?;
            read_slowly(&mut peer, 320 * KIB)?;
            peer.wait_for_close()
        });
        let response = client().put(server.url("/")).body(noise(8 * MIB)).fetch();
        assert!(!response.info().upload_cut);
    }
}
