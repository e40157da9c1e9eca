//! Makes a unary gRPC call, the standard health check, with no gRPC or protobuf library.
//!
//! A call is a POST over HTTP/2. Each message in either body has a prefix of five bytes, and the
//! call's status comes in the trailers. For a streaming call, make the body an `Upload::channel`,
//! and read the response with `Body::chunk` while you send.

use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::time::Duration;

use lexopt::prelude::*;
use moorline::http::{HeaderMap, Version};
use moorline::{Client, RequestBuilder, ResponseExt};
use moorline_examples::{Outcome, exit_status, start_health_server};

const USAGE: &str = "\
Usage: grpc [--service NAME] [URL]

Asks the gRPC server at URL, such as http://127.0.0.1:50051, for its health or for that of one
service. The exit status is 1 unless the answer is SERVING.

With no URL, it asks an embedded loopback server.";

const TIMEOUT: Duration = Duration::from_secs(10);
/// The usual limit of gRPC libraries.
const LARGEST_MESSAGE: u64 = 4 << 20;
/// A byte that says whether the message is compressed, and four for its length.
const PREFIX: u64 = 5;

fn main() -> ExitCode {
    exit_status(run())
}

fn run() -> Outcome {
    let (mut service, mut url) = (String::new(), None);
    let mut arguments = lexopt::Parser::from_env();
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("service") => service = arguments.value()?.string()?,
            Short('h') | Long("help") => return Ok(writeln!(io::stdout(), "{USAGE}")?),
            Value(value) if url.is_none() => url = Some(value.string()?),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let url = url.map_or_else(start_health_server, Ok)?;

    let health = check_health(&Client::new()?, &url, &service)?;
    writeln!(io::stdout(), "{health}")?;
    if health == "SERVING" { Ok(()) } else { Err("the server is not serving".into()) }
}

/// Calls `Check`, whose two messages have one field each: a service's name, and its status.
pub(crate) fn check_health(client: &Client, url: &str, service: &str) -> Outcome<&'static str> {
    let reply = unary_call(client, url, "grpc.health.v1.Health/Check", &first_field(service))?;
    // 0x08 is protobuf's tag for a number in field 1.
    Ok(match reply[..] {
        [0x08, 1, ..] => "SERVING",
        [0x08, 2, ..] => "NOT_SERVING",
        _ => "UNKNOWN",
    })
}

/// Sends one message, and returns the one that answers it.
fn unary_call(client: &Client, url: &str, method: &str, message: &[u8]) -> Outcome<Vec<u8>> {
    let response = request(client, url, method)
        .timeout(TIMEOUT)
        .header("grpc-timeout", format!("{}m", TIMEOUT.as_millis()))
        .body(frame(message)?)
        .send_streaming()
        .wait()?;
    let (head, mut body) = response.error_for_status()?.into_parts();

    let mut framed = Vec::new();
    body.by_ref().take(PREFIX + LARGEST_MESSAGE + 1).read_to_end(&mut framed)?;
    if framed.len() as u64 > PREFIX + LARGEST_MESSAGE {
        return Err(format!("the response is over {LARGEST_MESSAGE} bytes").into());
    }
    // A call that fails at once has no trailers, and its status is in the head.
    check_status(body.trailers().unwrap_or(&head.headers))?;
    unframe(&framed).map(Vec::from)
}

/// The head of any call. Demanding HTTP/2 makes it work on plain `http` too.
pub(crate) fn request(client: &Client, url: &str, method: &str) -> RequestBuilder {
    client
        .post(format!("{}/{method}", url.trim_end_matches('/')))
        .version(Version::HTTP_2)
        .header("content-type", "application/grpc")
        .header("te", "trailers")
}

fn check_status(fields: &HeaderMap) -> Outcome {
    let field = |name| fields.get(name).and_then(|value| value.to_str().ok());
    match (field("grpc-status"), field("grpc-message")) {
        (Some("0"), _) => Ok(()),
        (Some(code), Some(message)) => Err(format!("gRPC status {code}: {message}").into()),
        (Some(code), None) => Err(format!("gRPC status {code}").into()),
        (None, _) => Err("the response has no `grpc-status`; is this a gRPC server?".into()),
    }
}

pub(crate) fn frame(message: &[u8]) -> Outcome<Vec<u8>> {
    let length = u32::try_from(message.len())?.to_be_bytes();
    Ok([&[0], &length[..], message].concat())
}

fn unframe(framed: &[u8]) -> Outcome<&[u8]> {
    match *framed {
        [0, a, b, c, d, ref message @ ..]
            if u32::from_be_bytes([a, b, c, d]) as usize == message.len() =>
        {
            Ok(message)
        }
        _ => Err("the response is not one uncompressed message".into()),
    }
}

/// A protobuf message with `text` in field 1. A real program would generate this, as with `prost`.
fn first_field(text: &str) -> Vec<u8> {
    if text.is_empty() {
        return Vec::new();
    }
    // After the tag comes the length, seven bits to a byte, with the top bit set while more follow.
    let (mut message, mut length) = (vec![0x0a], text.len());
    while length >= 0x80 {
        message.push(length as u8 | 0x80);
        length >>= 7;
    }
    message.push(length as u8);
    message.extend(text.as_bytes());
    message
}
