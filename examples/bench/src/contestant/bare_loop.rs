//! The limit: what the kernel and rustls cost when the client does next to nothing.
//!
//! It writes fixed bytes, and checks the answer where it was read, knowing its length beforehand.
//! It runs only closed loops, against the benchmark's own servers.

use std::io::ErrorKind;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, ensure};
use memchr::memmem::Finder;
use mio::event::Event;
use mio::net::TcpStream;
use mio::{Events, Poll, Token};

use super::{Destination, Submit, bare_http2};
use crate::payload::{ACCEPT, Resource, USER_AGENT};
use crate::trial::{Job, Turn};
use crate::wire::Wire;

pub(super) fn start(job: &'static Job) -> Submit {
    let run = if job.trial.http2 { bare_http2::run } else { run };
    let (sender, turns) = mpsc::channel();
    thread::spawn(move || {
        let first_turns = turns.iter().take(job.trial.size).collect();
        run(job, first_turns).unwrap_or_else(|error| job.fail(error));
    });
    Box::new(move |turn| sender.send(turn).expect("the loop waits for all its turns"))
}

fn run(job: &'static Job, turns: Vec<Turn>) -> Result<()> {
    let (target, host) = (job.target(), job.authority());
    let mut bare = BareLoop {
        job,
        destination: Destination::resolve(job, &job.uri)?,
        poll: Poll::new()?,
        request: format!(
            "GET {target} HTTP/1.1\r\nhost: {host}\r\nuser-agent: {USER_AGENT}\r\n\
             accept: {ACCEPT}\r\n\r\n"
        ),
        blank_line: Finder::new("\r\n\r\n"),
        scratch: vec![0; 256 * 1024],
    };
    bare.run(turns)
}

struct BareLoop {
    job: &'static Job,
    destination: Destination,
    poll: Poll,
    request: String,
    blank_line: Finder<'static>,
    scratch: Vec<u8>,
}

impl BareLoop {
    fn run(&mut self, turns: Vec<Turn>) -> Result<()> {
        let lanes = turns.into_iter().enumerate().map(|(index, turn)| {
            Ok(Lane { wire: self.dial(Token(index))?, turn: Some(turn), sent: 0, received: None })
        });
        let mut lanes = lanes.collect::<Result<Vec<_>>>()?;
        let mut events = Events::with_capacity(1024);
        loop {
            match self.poll.poll(&mut events, None) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in &events {
                self.advance(&mut lanes[event.token().0], event)?;
            }
        }
    }

    fn advance(&mut self, lane: &mut Lane, event: &Event) -> Result<()> {
        let expected = &self.job.expected;
        if event.is_readable() {
            lane.wire.receive(&mut self.scratch, |mut bytes| {
                if lane.received.is_none() {
                    ensure!(bytes.starts_with(b"HTTP/1.1 200 "), "the status is not 200");
                    let head = self.blank_line.find(bytes).context("the head came in pieces")?;
                    bytes = &bytes[head + self.blank_line.needle().len()..];
                }
                let offset = lane.received.unwrap_or(0);
                lane.received = Some(offset + bytes.len());
                expected.piece(offset, bytes)
            })?;
        }

        if let Some(length) = lane.received.take_if(|length| Some(*length) == expected.length()) {
            lane.turn = lane.turn.take().and_then(|turn| turn.finish(expected.end(length)));
            lane.sent = 0;
            if self.job.trial.resource == Resource::Closing {
                lane.wire = self.dial(event.token())?;
                return Ok(());
            }
        } else {
            ensure!(!event.is_read_closed(), "the server closed the connection");
        }
        if lane.turn.is_some() {
            lane.sent += lane.wire.send(&self.request.as_bytes()[lane.sent..])?;
        }
        Ok(())
    }

    fn dial(&self, token: Token) -> Result<Wire> {
        let socket = TcpStream::connect(self.destination.address)?;
        let tls = self.destination.start_tls()?.map(Into::into);
        Ok(Wire::new(socket, tls, self.poll.registry(), token)?)
    }
}

struct Lane {
    wire: Wire,
    /// `None` once the trial is over.
    turn: Option<Turn>,
    sent: usize,
    /// How much of the body has come, once the head has.
    received: Option<usize>,
}
