//! Talks to a WebSocket server. moorline dials, shakes hands and carries the bytes, and tungstenite
//! makes frames of them.

use std::io::{self, Write};
use std::net::TcpListener;
use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use lexopt::prelude::*;
use moorline::{Client, Upgraded};
use moorline_examples::{Outcome, exit_status};
use tungstenite::handshake::client::generate_key;
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::Role;
use tungstenite::{Message, WebSocket};

const USAGE: &str = "\
Usage: websocket [URL]

Sends three messages to the server at URL, which starts with ws:// or wss://, and prints an answer
to each.

With no URL, it talks to an embedded loopback server that echoes.";

const TIMEOUT: Duration = Duration::from_secs(10);

fn main() -> ExitCode {
    exit_status(run())
}

fn run() -> Outcome {
    let mut url = None;
    let mut arguments = lexopt::Parser::from_env();
    while let Some(argument) = arguments.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(writeln!(io::stdout(), "{USAGE}")?),
            Value(value) if url.is_none() => url = Some(value.string()?),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let url = url.map_or_else(start_echo_server, Ok)?;

    let mut socket = connect(&Client::new()?, &url)?;
    for text in ["bowline", "cleat hitch", "sheet bend"] {
        let start = Instant::now();
        socket.send(Message::text(text))?;
        let answer = next_message(&mut socket)?;
        writeln!(io::stdout(), "{answer} came back in {:.1?}", start.elapsed())?;
    }
    close(socket)
}

/// The opening handshake (RFC 6455 4.1).
pub(crate) fn connect(client: &Client, url: &str) -> Outcome<WebSocket<Upgraded>> {
    let key = generate_key();
    let request = client
        .get(url)
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", &key)
        .timeout(TIMEOUT);
    let (head, mut stream) = request.send_upgrade().wait()?.switched()?.into_parts();
    let proof = derive_accept_key(key.as_bytes());
    if head.headers.get("sec-websocket-accept").is_none_or(|accept| *accept != proof) {
        return Err("the server's `Sec-WebSocket-Accept` does not match the key".into());
    }
    for (name, expected) in [("upgrade", "websocket"), ("connection", "upgrade")] {
        let lines = head.headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
        if !lines
            .flat_map(|line| line.split(','))
            .any(|it| it.trim().eq_ignore_ascii_case(expected))
        {
            return Err(format!("the server's answer lacks `{name}: {expected}`").into());
        }
    }
    for name in ["sec-websocket-extensions", "sec-websocket-protocol"] {
        if head.headers.get(name).is_some_and(|choice| !choice.is_empty()) {
            return Err(format!("the server has chosen a `{name}` that was not offered").into());
        }
    }
    stream.set_read_timeout(TIMEOUT);
    Ok(WebSocket::from_raw_socket(stream, Role::Client, None))
}

/// Skips pings, which tungstenite answers by itself.
pub(crate) fn next_message(socket: &mut WebSocket<Upgraded>) -> Outcome<Message> {
    loop {
        match socket.read()? {
            Message::Ping(_) | Message::Pong(_) => {}
            Message::Close(_) => return Err("the server has closed the WebSocket".into()),
            message => return Ok(message),
        }
    }
}

/// The closing handshake (RFC 6455 7.1.2).
pub(crate) fn close(mut socket: WebSocket<Upgraded>) -> Outcome {
    socket.close(None)?;
    while !socket.read()?.is_close() {}
    Ok(())
}

/// Serves one connection, and returns its URL.
fn start_echo_server() -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("ws://{}/", listener.local_addr()?);
    thread::spawn(move || echo(&listener).ok());
    Ok(url)
}

fn echo(listener: &TcpListener) -> Outcome {
    let mut socket = tungstenite::accept(listener.accept()?.0)?;
    loop {
        if let message @ (Message::Text(_) | Message::Binary(_)) = socket.read()? {
            socket.send(message)?;
        }
    }
}
