//! The server's side of a case: it plays each request's actions, and notes what the client did
//! wrong.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use moorline_tests::{Gate, Peer, Request, ms};
use parking_lot::Mutex;

use crate::case::{Action, Step};

pub(crate) struct Stage {
    pub(crate) parts: Vec<Part>,
    /// The index of the request that the client is performing.
    pub(crate) current: AtomicUsize,
    pub(crate) faults: Mutex<Vec<String>>,
}

/// One request of the case, and how far it has come.
pub(crate) struct Part {
    pub(crate) step: Step,
    pub(crate) arrivals: AtomicUsize,
    /// Opens when the client has its result.
    pub(crate) reported: Gate,
    /// Opens when the server has played the actions.
    pub(crate) played: Gate,
}

impl Stage {
    pub(crate) fn new(steps: Vec<Step>) -> Self {
        let part = |step| Part {
            step,
            arrivals: AtomicUsize::new(0),
            reported: Gate::new(),
            played: Gate::new(),
        };
        Self {
            parts: steps.into_iter().map(part).collect(),
            current: AtomicUsize::new(0),
            faults: Mutex::default(),
        }
    }

    pub(crate) fn fault(&self, index: usize, fault: impl std::fmt::Display) {
        self.faults.lock().push(format!("request {}: {fault}", index + 1));
    }

    pub(crate) fn converse(&self, peer: Peer) -> io::Result<()> {
        self.exchanges(peer).inspect_err(|error| {
            if error.kind() == io::ErrorKind::InvalidData {
                self.fault(
                    self.current.load(SeqCst),
                    format_args!("expected a well-formed request, got {error}"),
                );
            }
        })
    }

    fn exchanges(&self, peer: Peer) -> io::Result<()> {
        let port = peer.socket().local_addr()?.as_socket().expect("a TCP socket").port();
        let mut open = Some(peer);
        while let Some(mut peer) = open {
            let request = peer.head()?;
            let index = self.identify(&request);
            self.parts[index].arrivals.fetch_add(1, SeqCst);
            self.check_head(index, &request, port);
            let played = self.play(index, &request, peer);
            self.parts[index].played.open();
            open = played?;
        }
        Ok(())
    }

    /// Which request this is: the current one, unless it is a late repeat of another.
    fn identify(&self, request: &Request) -> usize {
        let current = self.current.load(SeqCst);
        let fits = |&index: &usize| self.parts[index].step.request_line == request_line(request);
        [current].into_iter().chain(0..self.parts.len()).find(fits).unwrap_or(current)
    }

    fn check_head(&self, index: usize, request: &Request, port: u16) {
        let (step, line) = (&self.parts[index].step, request_line(request));
        if line != step.request_line {
            self.fault(
                index,
                format_args!("expected {:?} on the wire, got {line:?}", step.request_line),
            );
        }
        if request.headers.len() >= MAX_FIELDS
            || request.head.lines().any(|line| line.len() + 2 > MAX_LINE)
        {
            self.fault(index, "expected a head that common servers accept, got a larger one");
        }
        if step.fresh && request.earlier > 0 {
            self.fault(index, "expected a new connection, got a reused one");
        }
        for (name, value) in &step.headers {
            let wanted = Vec::from_iter(
                (!value.is_empty()).then(|| value.replace("{port}", &port.to_string())),
            );
            let values = request.headers.get_all(name).iter();
            let actual: Vec<_> = values
                .map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase())
                .collect();
            if actual != wanted {
                self.fault(
                    index,
                    format_args!("expected header {name} = {wanted:?}, got {actual:?}"),
                );
            }
        }
    }

    /// Returns the peer if its connection stays open.
    fn play(&self, index: usize, request: &Request, mut peer: Peer) -> io::Result<Option<Peer>> {
        let Part { step, reported, .. } = &self.parts[index];
        if request.header("expect").is_some_and(|value| value.eq_ignore_ascii_case("100-continue"))
        {
            peer.send("HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        for action in step.reused.as_ref().filter(|_| request.earlier > 0).unwrap_or(&step.serve) {
            match action {
                Action::Send(bytes) => peer.send(bytes)?,
                Action::Bytewise(bytes) => peer.drip(bytes, ms(2))?,
                Action::Repeat { count, gap, bytes } => {
                    (0..*count)
                        .try_for_each(|_| peer.send(bytes).and_then(|()| peer.delay(*gap)))?;
                }
                Action::Sleep(time) => peer.delay(*time)?,
                Action::HalfClose => peer.half_close()?,
                Action::Idle => peer.wait_for(reported)?,
                Action::Drain => {
                    let length = peer.copy_body(request, &mut OnlyX)?;
                    if length != step.body as u64 {
                        self.fault(
                            index,
                            format_args!("expected {} body bytes, got {length}", step.body),
                        );
                    }
                }
                Action::Close => return peer.close().map(|()| None),
                Action::Reset => return peer.reset().map(|()| None),
                Action::Stall => return peer.stall().map(|()| None),
            }
        }
        Ok(Some(peer))
    }
}

fn request_line(request: &Request) -> &str {
    request.head.lines().next().unwrap_or_default()
}

/// Takes a request body, and refuses any byte that the client was not given, such as the start of
/// the next request.
struct OnlyX;

impl io::Write for OnlyX {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        static XS: [u8; 8192] = [b'x'; 8192];
        if bytes.chunks(XS.len()).all(|chunk| XS.starts_with(chunk)) {
            Ok(bytes.len())
        } else {
            Err(io::Error::new(io::ErrorKind::InvalidData, "a body byte other than 'x'"))
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

const MAX_FIELDS: usize = 100;
const MAX_LINE: usize = 8192;
