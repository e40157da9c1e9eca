//! A connected socket, and what is known of its readiness.

use std::io::{self, IoSlice, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Interest, Registry};

use super::Input;
use crate::send_queue;

/// A non-blocking TCP or Unix socket. It never blocks, so no call on it is ever interrupted.
#[derive(Debug)]
pub(super) struct Socket {
    /// It is `None` for a [detached](crate::Connected::detached) connection.
    stream: Option<socket2::Socket>,
    is_readable: bool,
    is_writable: bool,
    /// The end of the stream is queued behind any data, and will raise no further event.
    is_ending: bool,
    traffic: u32,
}

impl Socket {
    pub(super) fn new(stream: Option<socket2::Socket>) -> Self {
        Self { stream, is_readable: false, is_writable: true, is_ending: false, traffic: 0 }
    }

    pub(super) fn register(&self, registry: &Registry, token: mio::Token) -> io::Result<()> {
        let Some(stream) = &self.stream else { return Ok(()) };
        let interest = Interest::READABLE | Interest::WRITABLE;
        registry.register(&mut SourceFd(&stream.as_raw_fd()), token, interest)
    }

    pub(super) fn deregister(&self, registry: &Registry) -> io::Result<()> {
        let Some(stream) = &self.stream else { return Ok(()) };
        registry.deregister(&mut SourceFd(&stream.as_raw_fd()))
    }

    /// An event's close and error flags are hints. They lead to a call, whose result is what counts.
    pub(super) fn handle_event(&mut self, event: &Event) {
        self.is_ending |= event.is_read_closed() || event.is_error();
        self.is_readable |= event.is_readable() || self.is_ending;
        self.is_writable |= event.is_writable() || event.is_write_closed() || event.is_error();
    }

    /// TLS has ended or failed. No event will tell of that, so the socket must ask to be read.
    pub(super) fn handle_end_of_tls(&mut self) {
        self.is_ending = true;
        self.is_readable = true;
    }

    /// Reads once, into `buffer`.
    pub(super) fn receive<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<Input<'a>> {
        let Some(length) = unless_blocked(self.stream()?.read(buffer))? else {
            self.is_readable = false;
            return Ok(Input::Bytes(&[]));
        };
        // A short read has emptied the socket, which saves the read that would say so.
        self.is_readable = length == buffer.len() || self.is_ending;
        if length == 0 {
            return Ok(Input::End);
        }
        self.count_traffic();
        Ok(Input::Bytes(&buffer[..length]))
    }

    pub(super) fn end_writing(&self) -> io::Result<()> {
        self.stream()?.shutdown(Shutdown::Write)
    }

    pub(super) fn limit_unsent(&self, bytes: u32) {
        if let Some(stream) = &self.stream {
            send_queue::limit_unsent(stream, bytes);
        }
    }

    pub(super) fn reset_on_close(&self) -> io::Result<()> {
        self.stream()?.set_linger(Some(Duration::ZERO))
    }

    pub(super) fn send_queue_length(&self) -> io::Result<usize> {
        send_queue::length(self.stream()?.as_fd())
    }

    pub(super) fn is_readable(&self) -> bool {
        self.is_readable
    }

    pub(super) fn is_writable(&self) -> bool {
        self.is_writable
    }

    pub(super) fn is_ending(&self) -> bool {
        self.is_ending
    }

    pub(super) fn traffic(&self) -> u32 {
        self.traffic
    }

    fn stream(&self) -> io::Result<&socket2::Socket> {
        self.stream.as_ref().ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    fn count_traffic(&mut self) {
        self.traffic = self.traffic.wrapping_add(1);
    }
}

/// Every write has `MSG_NOSIGNAL`, since SIGPIPE kills a program that has not set it aside.
impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        let result = match parts {
            [only] => self.stream()?.send_with_flags(only, libc::MSG_NOSIGNAL),
            _ => self.stream()?.send_vectored_with_flags(parts, libc::MSG_NOSIGNAL),
        };
        self.is_writable =
            !matches!(&result, Err(error) if error.kind() == io::ErrorKind::WouldBlock);
        if result.is_ok() {
            self.count_traffic();
        }
        result
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}
