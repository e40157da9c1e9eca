//! Fetches URLs through one pool, or sends a burst to a server of its own and says what happened.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use lexopt::prelude::*;
use moorline::{Client, ClientBuilder, Error, ResponseExt};
use moorline_examples::{Outcome, Server, exit_status, read_settings};

const USAGE: &str = "\
Usage: fetch [--config FILE] [--io-threads N] [URL]...

Fetches the URLs side by side. Bodies go to standard output, in order, and a line about each goes to
standard error. The exit status is 1 if any fails or is answered with 4xx or 5xx.

FILE holds the client's settings in TOML, as examples/fetch.toml does. --io-threads overrides it.

With no URL, it sends a burst of requests to an embedded loopback server.";

const REQUESTS: usize = 10_000;
const IN_FLIGHT: usize = 8;

fn main() -> ExitCode {
    exit_status(run())
}

fn run() -> Outcome {
    let (mut builder, mut io_threads, mut urls) = (Client::builder(), None, Vec::new());
    let mut arguments = lexopt::Parser::from_env();
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("config") => {
                builder = builder.settings(&read_settings(Path::new(&arguments.value()?))?)
            }
            Long("io-threads") => io_threads = Some(arguments.value()?.parse()?),
            Short('h') | Long("help") => return Ok(writeln!(io::stdout(), "{USAGE}")?),
            Value(url) => urls.push(url.string()?),
            _ => return Err(argument.unexpected().into()),
        }
    }
    if let Some(count) = io_threads {
        builder = builder.io_threads(count);
    }
    if urls.is_empty() { burst(builder) } else { fetch(&builder.build()?, &urls) }
}

fn fetch(client: &Client, urls: &[String]) -> Outcome {
    // `send` starts a request, so all are under way before the first is waited for.
    let requests: Vec<_> = urls.iter().map(|url| client.get(url.as_str()).send()).collect();

    let (mut out, mut failures) = (io::stdout().lock(), 0);
    for (number, request) in (1..).zip(requests) {
        match request.wait().and_then(ResponseExt::error_for_status) {
            Ok(response) => {
                let (status, bytes, info) = (response.status(), response.body(), response.info());
                let time = info.timings.total();
                eprintln!("URL {number}: {status}, {} bytes in {time:.1?}", bytes.len());
                out.write_all(bytes)?;
                out.flush()?;
            }
            Err(error) => {
                eprintln!("URL {number}: {error}");
                failures += 1;
            }
        }
    }
    match failures {
        0 => Ok(()),
        _ => Err(format!("{failures} of {} failed", urls.len()).into()),
    }
}

fn burst(builder: ClientBuilder) -> Outcome {
    let url = Server::start(|exchange| exchange.ok("hello\n"))?.url("/hello");
    let client = builder.build()?;

    let start = Instant::now();
    let mut latencies = send_all(&client, &url)?;
    let elapsed = start.elapsed();

    latencies.sort_unstable();
    let [p50, p99, max] = [50, 99, 100].map(|rank| latencies[(latencies.len() - 1) * rank / 100]);
    let counters = client.stats().counters;
    let reuse = 100.0 * counters.reuses as f64 / counters.requests as f64;

    let mut out = io::stdout().lock();
    writeln!(out, "GET {url} (an embedded server), {IN_FLIGHT} in flight\n")?;
    writeln!(out, "requests     {} in {elapsed:.1?}", counters.requests)?;
    writeln!(out, "connections  {} opened", counters.dials - counters.failed_dials)?;
    writeln!(out, "reuse        {} requests ({reuse:.2}%) needed no handshake", counters.reuses)?;
    writeln!(out, "latency      p50 {p50:.1?}, p99 {p99:.1?}, max {max:.1?}")?;
    Ok(())
}

/// Keeps `IN_FLIGHT` requests going from this one thread, and returns how long each took.
fn send_all(client: &Client, url: &str) -> Result<Vec<Duration>, Error> {
    let mut unsent = (0..REQUESTS).map(|_| client.get(url).send());
    let mut in_flight: VecDeque<_> = unsent.by_ref().take(IN_FLIGHT).collect();
    let mut latencies = Vec::with_capacity(REQUESTS);
    while let Some(request) = in_flight.pop_front() {
        latencies.push(request.wait()?.info().timings.total());
        in_flight.extend(unsent.next());
    }
    Ok(latencies)
}
