//! How a [`Peer`] speaks HTTP/2: on one stream at a time.

use std::io::{self, BufRead, BufReader, Write};
use std::mem;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{Peer, Stream};
use crate::{Inflow, Multiplexer, Part, Reply, Request};

#[derive(Debug)]
pub(super) struct Http2 {
    streams: Multiplexer,
    /// The stream of the latest head.
    current: Option<u32>,
    is_for_head: bool,
    /// What is left of the length that the latest reply states.
    length_left: Option<usize>,
    /// The handler has been told that the client has reset the current stream.
    is_abandoned: bool,
}

impl Peer {
    /// Gives `streams` what the client has sent, after waiting at most `limit` for anything to
    /// come. Fails if the client has closed.
    pub fn feed(&mut self, streams: &mut Multiplexer, limit: Duration) -> io::Result<()> {
        feed(&mut self.stream, streams, limit)
    }

    /// Whether the next request comes in HTTP/2, as opposed to a `CONNECT` that goes before it.
    pub(super) fn begin_http2(&mut self) -> io::Result<bool> {
        if self.http2.is_none() && self.stream.fill_buf()?.starts_with(b"PRI") {
            self.http2 = Some(Http2 {
                streams: Multiplexer::new(1, self.server.upload_window),
                current: None,
                is_for_head: false,
                length_left: None,
                is_abandoned: false,
            });
        }
        Ok(self.http2.is_some())
    }

    pub(super) fn http2_head(&mut self) -> io::Result<Request> {
        let http2 = self.http2();
        http2.is_abandoned = false;
        if let Some(id) = http2.current.take() {
            http2.streams.release(id);
        }
        loop {
            let http2 = self.http2();
            if let Some((id, request)) = http2.streams.next_request() {
                (http2.current, http2.is_for_head) = (Some(id), request.method == "HEAD");
                return Ok(request);
            }
            self.trade_frames(Duration::MAX)?;
        }
    }

    pub(super) fn read_http2_body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (streams, id) = self.current_stream();
            let (taken, inflow) = (streams.take_body(id, buffer.len()), streams.inflow(id));
            if !taken.is_empty() || inflow == Inflow::Whole {
                buffer[..taken.len()].copy_from_slice(&taken);
                // If the client has gone, the next read says so.
                let _ = self.send_frames();
                return Ok(taken.len());
            }
            self.check_wanted()?;
            self.trade_frames(Duration::MAX)?;
        }
    }

    pub(super) fn send_http2_reply(&mut self, reply: &Reply) -> io::Result<()> {
        let http2 = self.http2();
        let id = http2.current.expect("a request to answer");
        if reply.is_closing {
            http2.streams.go_away(id, 0);
        }
        http2.length_left = reply.length_left();
        let parts = reply.http2(http2.is_for_head);
        self.send_parts(parts)
    }

    pub(super) fn send_http2_data(&mut self, data: &[u8]) -> io::Result<()> {
        let left = &mut self.http2().length_left;
        *left = left.map(|left| left - data.len());
        let end = (*left == Some(0)).then_some(Part::End);
        self.send_parts([Part::Data(Bytes::copy_from_slice(data))].into_iter().chain(end))
    }

    pub(super) fn send_parts(&mut self, parts: impl IntoIterator<Item = Part>) -> io::Result<()> {
        let (streams, id) = self.current_stream();
        streams.send(id, parts);
        self.send_frames()?;
        while self.http2().streams.has_unsent(id) {
            self.trade_frames(Duration::MAX)?;
        }
        self.check_wanted()
    }

    /// Answers PINGs and looks for a reset, as a server does while it is at work on a request.
    pub(super) fn attend(&mut self) -> io::Result<()> {
        if self.http2.is_none() {
            return Ok(());
        }
        // As in HTTP/1, a close goes unnoticed until the next read or write.
        let _ = self.trade_frames(Duration::ZERO);
        self.check_wanted()
    }

    pub(super) fn discard_http2_input(&mut self) -> io::Result<()> {
        loop {
            if let Some(id) = self.http2().current {
                self.http2().streams.take_body(id, usize::MAX);
            }
            self.check_wanted()?;
            if self.trade_frames(Duration::MAX).is_err() {
                return Ok(());
            }
        }
    }

    /// The peer for the next call of the handler, if this call has ended because of a reset.
    pub(super) fn take_successor(&mut self) -> Option<Self> {
        let http2 = self.http2.take_if(|http2| http2.is_abandoned)?;
        let spent = Stream { socket: self.stream.get_ref().socket.clone(), tls: None };
        Some(Self {
            stream: mem::replace(&mut self.stream, BufReader::with_capacity(0, spent)),
            http2: Some(Http2 { is_abandoned: false, ..http2 }),
            server: self.server.clone(),
            successors: self.successors.clone(),
            ..*self
        })
    }

    /// Fails if the client has reset the current stream.
    fn check_wanted(&mut self) -> io::Result<()> {
        let http2 = self.http2();
        let Some(id) = http2.current.take_if(|&mut id| http2.streams.is_reset(id)) else {
            return Ok(());
        };
        http2.streams.release(id);
        http2.is_abandoned = true;
        Err(io::Error::other("the client has reset the stream"))
    }

    fn trade_frames(&mut self, limit: Duration) -> io::Result<()> {
        // A write to a client that has closed fails, but what it sent before can still be read.
        let _ = self.send_frames();
        let streams = &mut self.http2.as_mut().expect("HTTP/2").streams;
        let fed = feed(&mut self.stream, streams, limit);
        self.server.resets.fetch_add(streams.take_resets(), SeqCst);
        if let Err(error) = &fed {
            let is_breach = error.get_ref().is_some_and(|it| !it.is::<rustls::Error>());
            assert!(error.kind() != io::ErrorKind::InvalidData || !is_breach, "sent: {error}");
        }
        fed?;
        let _ = self.send_frames();
        Ok(())
    }

    fn send_frames(&mut self) -> io::Result<()> {
        let output = self.http2().streams.take_output();
        self.write_all(&output)?;
        self.flush()
    }

    fn current_stream(&mut self) -> (&mut Multiplexer, u32) {
        let http2 = self.http2();
        (&mut http2.streams, http2.current.expect("a request"))
    }

    fn http2(&mut self) -> &mut Http2 {
        self.http2.as_mut().expect("a connection that speaks HTTP/2")
    }
}

fn feed(
    stream: &mut BufReader<Stream>,
    streams: &mut Multiplexer,
    limit: Duration,
) -> io::Result<()> {
    let socket = stream.get_ref().socket.clone();
    // TLS may hold bytes of which the socket knows nothing, so a read comes before the wait.
    for wait in [Duration::ZERO, limit] {
        if !wait.is_zero() {
            let limit = Timespec::try_from(wait).ok();
            let _ = poll(&mut [PollFd::new(&*socket, PollFlags::IN)], limit.as_ref());
        }
        socket.set_nonblocking(true)?;
        let filled = stream.fill_buf().map(<[u8]>::len);
        socket.set_nonblocking(false)?;
        match filled {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(length) => {
                let handled = streams.handle_input(stream.buffer());
                stream.consume(length);
                return handled;
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
