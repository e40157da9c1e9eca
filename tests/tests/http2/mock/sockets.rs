//! The server's threads: one accepts, and each connection has a reader and a writer.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::mem;
use std::net::Shutdown;
use std::sync::Arc;
use std::thread;

use moorline_tests::{dawdle, ms};
use parking_lot::Mutex;
use rustls::ServerConnection;
use socket2::Socket;

use super::{Link, Script, Session, Shared};

/// Serves until the listener is shut down, and then ends every connection.
pub(super) fn accept(listener: &Socket, shared: &Arc<Shared>, script: &Script) {
    thread::scope(|scope| {
        while let Ok((socket, _)) = listener.accept() {
            // A Unix socket has no such option.
            _ = socket.set_tcp_nodelay(true);
            let socket = Arc::new(socket);
            let index = shared.change(|sessions| {
                let mut session = Session::new(script.clone(), Arc::downgrade(&socket));
                session.is_mute = script.starts_mute && sessions.is_empty();
                sessions.push(session);
                sessions.len() - 1
            });
            let link = Link { shared: shared.clone(), index };
            scope.spawn(move || {
                let _closer = Closer(&link);
                _ = serve(&socket, &link, script);
            });
        }
        for session in shared.sessions.lock().iter_mut() {
            session.is_closed = true;
            session.socket.upgrade().map(|socket| socket.shutdown(Shutdown::Both));
        }
        shared.changed.notify_all();
    });
}

/// Marks a connection as closed, also when an assertion has failed.
struct Closer<'a>(&'a Link);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.with(|session| session.is_closed = true);
    }
}

fn serve(mut socket: &Socket, link: &Link, script: &Script) -> io::Result<()> {
    let mut tls = script.tls.clone().map(|config| ServerConnection::new(config).unwrap());
    if let Some(tls) = &mut tls {
        if script.speaks_early {
            tls.writer().write_all(&link.with(|session| mem::take(&mut session.outbox)))?;
        }
        while tls.is_handshaking() {
            tls.complete_io(&mut socket)?;
        }
        link.with(|session| session.has_client_certificate = tls.peer_certificates().is_some());
        if tls.alpn_protocol() == Some(b"http/1.1") {
            return echo_in_http1(rustls::Stream::new(tls, &mut socket));
        }
        tls.set_buffer_limit(None);
    }
    let tls = tls.map(Mutex::new);
    thread::scope(|scope| {
        let _closer = Closer(link);
        scope.spawn(|| {
            if write(socket, tls.as_ref(), link).is_err() {
                // A reader that is at work meets the end by itself, after what is left to read.
                link.with(|session| session.is_closed |= session.is_deaf);
            }
        });
        read(socket, tls.as_ref(), link)
    })
}

fn read(mut socket: &Socket, tls: Option<&Mutex<ServerConnection>>, link: &Link) -> io::Result<()> {
    let pause = link.with(|session| session.script.read_pause);
    let (mut buffer, mut length) = (vec![0; if pause.is_some() { 1 << 13 } else { 1 << 16 }], 0);
    loop {
        let bytes = match tls {
            Some(tls) => decrypt(&mut tls.lock(), &buffer[..length])?,
            None => buffer[..length].to_vec(),
        };
        link.when(|session| (!session.is_deaf).then(|| session.handle_input(&bytes)))?;
        if let Some(pause) = pause {
            dawdle(pause);
        }
        length = socket.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
    }
}

fn decrypt(tls: &mut ServerConnection, mut records: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        // It fails with `WouldBlock` once it has taken all that there is.
        _ = tls.reader().read_to_end(&mut bytes);
        if records.is_empty() || tls.read_tls(&mut records)? == 0 {
            return Ok(bytes);
        }
        tls.process_new_packets().map_err(io::Error::other)?;
    }
}

fn write(
    mut socket: &Socket,
    tls: Option<&Mutex<ServerConnection>>,
    link: &Link,
) -> io::Result<()> {
    loop {
        let (mut bytes, is_last, is_bytewise) = link.when(|session| {
            let is_due = !session.is_mute && (!session.outbox.is_empty() || session.is_hanging_up);
            is_due.then(|| {
                (
                    mem::take(&mut session.outbox),
                    session.is_hanging_up,
                    session.script.writes_single_bytes,
                )
            })
        })?;
        if let Some(mut tls) = tls.map(Mutex::lock) {
            tls.writer().write_all(&mem::take(&mut bytes))?;
            while tls.wants_write() {
                tls.write_tls(&mut bytes)?;
            }
        }
        if is_bytewise {
            for byte in bytes {
                socket.write_all(&[byte])?;
                dawdle(ms(1));
            }
        } else {
            socket.write_all(&bytes)?;
        }
        if is_last {
            return socket.shutdown(Shutdown::Write);
        }
    }
}

fn echo_in_http1(stream: impl Read + Write) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let (mut line, mut length) = (String::new(), 0);
        while line != "\r\n" {
            line.clear();
            if stream.read_line(&mut line)? == 0 {
                return Ok(());
            }
            if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
                length = value.trim().parse().expect("a length");
            }
        }
        let mut body = vec![0; length];
        stream.read_exact(&mut body)?;
        write!(stream.get_mut(), "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n")?;
        stream.get_mut().write_all(&body)?;
        stream.get_mut().flush()?;
    }
}
