//! A test's hold on one connection, and on one stream.

use std::net::Shutdown;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use moorline_tests::eventually;

use super::frame::{END_STREAM, LARGEST_PAYLOAD};
use super::{Fields, Record, Session, Shared};

/// The server's end of a connection.
#[derive(Clone)]
pub(crate) struct Link {
    pub(super) shared: Arc<Shared>,
    pub(super) index: usize,
}

impl Link {
    /// The frames that one call queues leave together.
    pub(crate) fn with<T>(&self, act: impl FnOnce(&mut Session) -> T) -> T {
        self.shared.change(|sessions| act(&mut sessions[self.index]))
    }

    #[track_caller]
    pub(crate) fn until(&self, holds: impl Fn(&Session) -> bool) {
        self.shared.until(|sessions| holds(&sessions[self.index]).then_some(()));
    }

    /// For the server's own threads: waits until `found` yields, and fails once the connection is closed.
    pub(super) fn when<T>(
        &self,
        mut found: impl FnMut(&mut Session) -> Option<T>,
    ) -> io::Result<T> {
        let found = self.shared.until_or(None, |sessions| match &mut sessions[self.index] {
            Session { is_closed: true, .. } => Some(None),
            session => found(session).map(Some),
        });
        found.flatten().ok_or(io::ErrorKind::NotConnected.into())
    }

    /// Returns once the client has handled all that was sent, and acknowledged what it must.
    #[track_caller]
    pub(crate) fn sync(&self) {
        self.with(|session| session.ping(u64::MAX));
        self.until(|session| session.is_all_acknowledged() || session.is_closed);
        assert!(self.with(|session| session.is_all_acknowledged()), "the client has closed");
    }

    /// Returns once the server also has what the client sent in reaction.
    #[track_caller]
    pub(crate) fn settle(&self) {
        self.sync();
        self.sync();
    }

    #[track_caller]
    pub(crate) fn settings(&self, values: &[(u16, u32)]) {
        self.with(|session| session.settings(values));
        self.sync();
    }

    pub(crate) fn go_away(&self, last_id: u32, code: u32) {
        self.with(|session| session.go_away(last_id, code));
    }

    pub(crate) fn raw(&self, bytes: &[u8]) {
        self.with(|session| session.outbox.extend(bytes));
    }

    /// Sends what is queued and then a FIN, with no TLS `close_notify`.
    pub(crate) fn hang_up(&self) {
        self.with(|session| session.is_hanging_up = true);
    }

    /// Closes with a TCP reset.
    pub(crate) fn abort(&self) {
        self.with(|session| {
            session.is_closed = true;
            let socket = session.socket.upgrade().expect("an open connection");
            socket.set_linger(Some(Duration::ZERO)).unwrap();
            socket.shutdown(Shutdown::Read).unwrap();
        });
    }

    /// Waits until the server's socket is gone, so that the reset of an `abort` has been sent.
    pub(crate) fn wait_for_reset(&self) {
        eventually(|| self.with(|session| session.socket.strong_count() == 0));
    }

    #[track_caller]
    pub(crate) fn wait_for_close(&self) {
        self.until(|session| session.is_closed);
    }

    /// Repeats `unit` until the client closes, which it must do within 48 MiB.
    #[track_caller]
    pub(crate) fn flood(&self, unit: &[u8]) {
        let batch = unit.repeat((1 << 16) / unit.len() + 1);
        for _ in 0..(48 << 20) / batch.len() {
            self.raw(&batch);
            self.until(|session| session.outbox.is_empty() || session.is_closed);
            if self.with(|session| session.is_closed) {
                return;
            }
        }
        panic!("the client has put up with the whole flood");
    }
}

impl PartialEq for Link {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "connection {}", self.index)
    }
}

/// The server's end of a stream.
#[derive(Clone)]
pub(crate) struct Stream {
    pub(crate) link: Link,
    pub(crate) id: u32,
}

impl Stream {
    pub(crate) fn record(&self) -> Record {
        self.link.with(|session| session.stream(self.id).clone())
    }

    #[track_caller]
    pub(crate) fn until(&self, holds: impl Fn(&Record) -> bool) {
        self.link.until(|session| holds(&session.streams[&self.id]));
    }

    /// Waits for the end of the request.
    #[track_caller]
    pub(crate) fn drain(&self) {
        self.until(|record| record.is_uploaded);
    }

    #[track_caller]
    pub(crate) fn drain_to(&self, length: usize) {
        self.until(|record| record.upload.len() >= length);
    }

    /// Waits for the client's RST_STREAM, and returns its code.
    #[track_caller]
    pub(crate) fn wait_for_reset(&self) -> u32 {
        self.until(|record| record.reset.is_some());
        self.record().reset.unwrap()
    }

    pub(crate) fn head(&self, status: u16, fields: Fields<'_>) {
        self.link.with(|session| session.headers(self.id, Some(status), fields, 0));
    }

    /// A response that ends with its head.
    pub(crate) fn only_head(&self, status: u16, fields: Fields<'_>) {
        self.link.with(|session| session.headers(self.id, Some(status), fields, END_STREAM));
    }

    pub(crate) fn trailers(&self, fields: Fields<'_>) {
        self.link.with(|session| session.headers(self.id, None, fields, END_STREAM));
    }

    /// Sends part of the body, as the client's windows allow.
    #[track_caller]
    pub(crate) fn data(&self, bytes: impl AsRef<[u8]>) {
        self.send_body(bytes.as_ref(), 0);
    }

    /// Sends the last of the body.
    #[track_caller]
    pub(crate) fn end(&self, bytes: impl AsRef<[u8]>) {
        self.send_body(bytes.as_ref(), END_STREAM);
    }

    /// Waits for the end of the request, and answers with its path.
    #[track_caller]
    pub(crate) fn reply(&self) {
        self.drain();
        self.link.with(|session| session.reply(self.id, 200, &[]));
    }

    pub(crate) fn grant(&self, bytes: usize) {
        self.link.with(|session| session.grant(self.id, bytes));
    }

    pub(crate) fn reset(&self, code: u32) {
        self.link.with(|session| session.reset(self.id, code));
    }

    #[track_caller]
    fn send_body(&self, mut rest: &[u8], last_flags: u8) {
        loop {
            self.link.until(|session| rest.is_empty() || session.room(self.id) > 0);
            self.link.with(|session| {
                let length = rest.len().min(session.room(self.id)).min(LARGEST_PAYLOAD);
                let piece = rest.split_off(..length).unwrap();
                session.data(self.id, piece, if rest.is_empty() { last_flags } else { 0 }, None);
            });
            if rest.is_empty() {
                return;
            }
        }
    }
}
