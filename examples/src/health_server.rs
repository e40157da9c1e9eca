//! Just enough of a gRPC server for the `grpc` example: it answers every call with `SERVING`.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;

/// Starts the server on a free port of 127.0.0.1, and returns its URL. It serves one connection.
pub fn start_health_server() -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || serve(&listener.accept()?.0));
    Ok(url)
}

fn serve(mut socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    socket.read_exact(&mut [0; PREFACE_LENGTH])?;
    send(socket, SETTINGS, 0, 0, &[])?;
    loop {
        let mut header = [0; 9];
        socket.read_exact(&mut header)?;
        let [a, b, c, kind, flags, stream @ ..] = header;
        let (length, stream) = (u32::from_be_bytes([0, a, b, c]), u32::from_be_bytes(stream));
        io::copy(&mut socket.take(length.into()), &mut io::sink())?;
        match (kind, flags) {
            (SETTINGS, 0) => send(socket, SETTINGS, ACK, 0, &[])?,
            (DATA, END_STREAM) => answer(socket, stream)?,
            _ => {}
        }
    }
}

fn answer(socket: &TcpStream, stream: u32) -> io::Result<()> {
    let head = [literal(":status", "200"), literal("content-type", "application/grpc")].concat();
    send(socket, HEADERS, END_HEADERS, stream, &head)?;
    send(socket, DATA, 0, stream, SERVING)?;
    send(socket, HEADERS, END_HEADERS | END_STREAM, stream, &literal("grpc-status", "0"))
}

/// A field in HPACK's plainest form, which holds up to 126 bytes of each part (RFC 7541 6.2.2).
fn literal(name: &str, value: &str) -> Vec<u8> {
    [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
}

fn send(mut socket: &TcpStream, kind: u8, flags: u8, stream: u32, data: &[u8]) -> io::Result<()> {
    let length = (data.len() as u32).to_be_bytes();
    socket.write_all(&[&length[1..], &[kind, flags], &stream.to_be_bytes(), data].concat())
}

/// A health check's answer, behind its prefix.
const SERVING: &[u8] = &[0, 0, 0, 0, 2, 0x08, 1];
const PREFACE_LENGTH: usize = 24;

// The kinds of frame, and their flags (RFC 9113 6).
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const ACK: u8 = 1;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
