//! The sync model: moorline's own pool and codec, driven by a thread for each request.
//!
//! Sockets block, and a thread that finds no connection sleeps on a `Condvar`. It yields the same
//! `Response<Bytes>`, so the threading is what differs. It has no timers, replays or redirects,
//! and does not watch idle connections, all of which is in its favour. A thread gives up its own
//! wait at its deadline, and dials when the pool asks it to.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use moorline_http1::encode::{self, BodyFraming};
use moorline_http1::{Decoder, Event, Fields, Framing, RequestKind, Scratch};
use moorline_pool::{
    Action, CloseReason, ConnectionId, Demand, Entry, Grant, Home, IdleTerms, Leased, Limits,
    Opened, Pool, ReuseOrder, Types,
};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustls::StreamOwned;
use slab::Slab;

use super::{Destination, Submit, threads};
use crate::payload::{ACCEPT, USER_AGENT};
use crate::trial::{Job, Outcome, Turn, authority};
use crate::workload::Load;

pub(super) fn start(job: &'static Job) -> Result<Submit> {
    let size = job.trial.peer_limit();
    let max_per_route = if job.trial.load.is_pressure() { DEFAULT_MAX_PER_ROUTE } else { size };
    let limits = Limits { max_total: size, max_per_route, max_pending: size };
    let hosts = job.uris().map(|uri| Ok((authority(uri), Destination::resolve(job, uri)?)));
    let pool = Pool::new(limits, ReuseOrder::NewestFirst);
    let client = Arc::new(Client {
        job,
        hosts: hosts.collect::<Result<_>>()?,
        state: Mutex::new(State { pool, streams: Slab::new() }),
    });
    threads::start(job, move || {
        let (mut lessee, mut codec) = (Lessee::new(client.clone()), Codec::new());
        Ok(move |turn: &Turn| {
            let Some((grant, mut stream)) = lessee.lease(turn)? else {
                ensure!(job.trial.load.timeout().is_some(), "the pool failed a request");
                return Ok(Outcome::Failed);
            };
            let exchanged = codec.exchange(job, &mut stream);
            let is_reusable = matches!(exchanged, Ok((_, true)));
            lessee.release(grant, is_reusable.then_some(stream))?;
            match exchanged {
                Ok((response, _)) => {
                    job.expected.head(response.status(), response.headers())?;
                    job.expected.body(response.body())
                }
                Err(error) if is_timeout(&error) => Ok(Outcome::TimedOut),
                Err(error) => Err(error),
            }
        })
    })
}

struct Client {
    job: &'static Job,
    /// Each with its route in the pool.
    hosts: Vec<(&'static str, Destination)>,
    state: Mutex<State>,
}

impl Client {
    fn dial(&self, route: &str) -> Result<Box<dyn Stream>> {
        let host = self.hosts.iter().find(|(name, _)| *name == route);
        let (_, destination) = host.context("the pool asked for an unknown route")?;
        let socket = match self.job.trial.load {
            Load::Pressure(pressure) => {
                TcpStream::connect_timeout(&destination.address, pressure.timeout())?
            }
            _ => TcpStream::connect(destination.address)?,
        };
        socket.set_nodelay(true)?;
        if let Some(timeout) = self.job.trial.load.timeout() {
            socket.set_read_timeout(Some(timeout))?;
        }
        Ok(match destination.start_tls()? {
            Some(tls) => Box::new(StreamOwned::new(tls, socket)),
            None => Box::new(socket),
        })
    }
}

struct State {
    pool: Pool<Blocking>,
    /// A stream is out of its slot while a thread uses it.
    streams: Slab<Option<Box<dyn Stream>>>,
}

type Lease = (Grant<usize>, Box<dyn Stream>);

/// One thread's dealings with the pool.
struct Lessee {
    client: Arc<Client>,
    seat: Arc<Seat>,
    actions: Vec<Action<Blocking>>,
}

impl Lessee {
    fn new(client: Arc<Client>) -> Self {
        Self { client, seat: Arc::default(), actions: Vec::new() }
    }

    /// `None` if the pool fails the request, or its deadline passes.
    fn lease(&mut self, turn: &Turn) -> Result<Option<Lease>> {
        let Self { client, seat, actions } = self;
        let (entry, lease_timeout, deadline) = (Entry::New, Duration::MAX, turn.deadline());
        let demand = Demand {
            tag: None,
            avoid: None,
            earns_budget: false,
            near: None,
            entry,
            exclusive: false,
            lease_timeout,
            deadline,
        };
        let (route, now) = (client.hosts[turn.host()].0, Instant::now());

        let mut state = client.state.lock();
        let leased = state.pool.lease(&route, demand, seat.clone(), now, actions);
        if !actions.is_empty() {
            MutexGuard::unlocked(&mut state, || carry_out(client, actions))?;
        }
        let grant = match leased {
            Leased::Granted(grant, _) => Some(grant),
            Leased::Queued(waiter) => MutexGuard::unlocked(&mut state, || {
                if deadline.is_some_and(|deadline| !seat.is_served_by(deadline)) {
                    let cancelled =
                        client.state.lock().pool.cancel(waiter, Instant::now(), actions);
                    // Otherwise another thread has the pool's answer, and is about to serve it.
                    if cancelled.is_some() {
                        seat.serve(None);
                    }
                    carry_out(client, actions)?;
                }
                anyhow::Ok(seat.wait())
            })?,
            Leased::Refused(..) => None,
        };
        let Some(grant) = grant else { return Ok(None) };
        let stream = state.streams[grant.home.handle].take();
        Ok(Some((grant, stream.context("the pool granted one connection twice")?)))
    }

    /// Without a stream, the connection has been closed.
    fn release(&mut self, grant: Grant<usize>, stream: Option<Box<dyn Stream>>) -> Result<()> {
        let (Self { client, actions, .. }, now) = (self, Instant::now());
        let mut state = client.state.lock();
        if stream.is_some() {
            state.streams[grant.home.handle] = stream;
            let terms = IdleTerms { life: IDLE_LIFE, nearly_spent: false };
            state.pool.release(grant.lease, terms, now, actions);
        } else {
            state.streams.remove(grant.home.handle);
            state.pool.remove(grant.connection, CloseReason::Unreusable, now, actions);
        }
        drop(state);
        carry_out(client, actions)
    }
}

/// Does what the pool asked for, on the calling thread and without the lock.
fn carry_out(client: &Client, actions: &mut Vec<Action<Blocking>>) -> Result<()> {
    // A dial blocks, so whoever can be served at once is served first.
    let is_quick = |action: &Action<Blocking>| !matches!(action, Action::Dial(..));
    while !actions.is_empty() {
        let action = actions.remove(actions.iter().position(is_quick).unwrap_or(0));
        match action {
            Action::Grant(grant, seat) => seat.serve(Some(grant)),
            Action::Dial(id, route, _) => open(client, id, route, actions)?,
            Action::Close(home, _) => {
                let stream = client.state.lock().streams.remove(home.handle);
                drop(stream);
            }
            Action::Fail(_, seat) => seat.serve(None),
            Action::Abort(_)
            | Action::Timer(_)
            | Action::Warm(_)
            | Action::Due(_)
            | Action::DropRoute(_)
            | Action::DropError(()) => {}
        }
    }
    Ok(())
}

fn open(
    client: &Client,
    id: ConnectionId,
    route: &str,
    actions: &mut Vec<Action<Blocking>>,
) -> Result<()> {
    let (dialed, now) = (client.dial(route), Instant::now());
    let mut state = client.state.lock();
    match dialed {
        Ok(stream) => {
            let home = Home { owner: 0, handle: state.streams.insert(Some(stream)) };
            let opened =
                Opened { home, capacity: 1, width: 1, ttl: Duration::MAX, idle_life: IDLE_LIFE };
            state.pool.handle_dialed(id, opened, now, actions);
        }
        Err(error) if is_timeout(&error) => state.pool.handle_dial_failed(id, (), now, actions),
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Where a thread waits for a connection. Each has its own, so a grant wakes only its taker.
#[derive(Debug, Default)]
struct Seat {
    /// The pool's answer once there is one, which may be that it has no connection to give.
    answer: Mutex<Option<Option<Grant<usize>>>>,
    served: Condvar,
}

impl Seat {
    fn serve(&self, grant: Option<Grant<usize>>) {
        *self.answer.lock() = Some(grant);
        self.served.notify_one();
    }

    fn is_served_by(&self, deadline: Instant) -> bool {
        let mut answer = self.answer.lock();
        self.served.wait_while_until(&mut answer, |answer| answer.is_none(), deadline);
        answer.is_some()
    }

    fn wait(&self) -> Option<Grant<usize>> {
        let mut answer = self.answer.lock();
        self.served.wait_while(&mut answer, |answer| answer.is_none());
        answer.take().expect("waited until there was one")
    }
}

/// One thread's buffers.
struct Codec {
    request: Vec<u8>,
    input: Vec<u8>,
    scratch: Scratch,
}

impl Codec {
    fn new() -> Self {
        // Zeroed pages take no memory until a read reaches them.
        Self { request: Vec::new(), input: vec![0; 256 * 1024], scratch: Scratch::default() }
    }

    /// Returns the response, and whether the connection can be used again.
    fn exchange(&mut self, job: &Job, stream: &mut impl Stream) -> Result<(Response<Bytes>, bool)> {
        let request = &mut self.request;
        request.clear();
        encode::request_line(request, "GET", job.target().as_bytes());
        encode::field(request, "host", job.authority().as_bytes());
        encode::field(request, "user-agent", USER_AGENT.as_bytes());
        encode::field(request, "accept", ACCEPT.as_bytes());
        encode::end_head(request, BodyFraming::None);
        stream.write_all(request)?;

        let mut decoder = Decoder::new(RequestKind::Other);
        let (mut response, mut is_reusable) = (Response::new(Vec::new()), false);
        let mut unread = 0..0;
        loop {
            let (used, event) = decoder.decode(&self.input[unread.clone()], &mut self.scratch)?;
            unread.start += used;
            match event {
                Event::NeedMore => {
                    unread = 0..stream.read(&mut self.input)?;
                    if unread.is_empty() {
                        decoder.handle_eof()?;
                    }
                }
                Event::Head(head) => {
                    *response.status_mut() = head.status.try_into()?;
                    *response.headers_mut() = header_map(head.fields)?;
                    is_reusable = head.reuse.is_ok();
                    if let Framing::Length(length) = head.framing {
                        response.body_mut().try_reserve_exact(length.try_into()?)?;
                    }
                }
                Event::Data(data) => response.body_mut().extend_from_slice(data),
                Event::Interim(_) | Event::Trailers(_) => {}
                Event::End => {
                    ensure!(unread.is_empty(), "bytes follow the response");
                    return Ok((response.map(Bytes::from), is_reusable));
                }
            }
        }
    }
}

/// The values share one copy of the head.
fn header_map(fields: Fields<'_>) -> Result<HeaderMap> {
    let bytes = Bytes::copy_from_slice(fields.bytes());
    let mut headers = HeaderMap::with_capacity(fields.iter().len());
    for field in fields.iter() {
        let value = bytes.slice(field.value_offset..field.value_offset + field.value.len());
        headers.append(HeaderName::from_bytes(field.name)?, HeaderValue::from_maybe_shared(value)?);
    }
    Ok(headers)
}

/// A blocking socket reports its read timeout as `WouldBlock`.
fn is_timeout(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    matches!(kind, Some(ErrorKind::WouldBlock | ErrorKind::TimedOut))
}

trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

#[derive(Debug)]
struct Blocking;

impl Types for Blocking {
    type Route = &'static str;
    type Tag = ();
    type Waiter = Arc<Seat>;
    type Handle = usize;
    /// A dial that fails other than by its timeout ends the trial.
    type Error = ();
}

/// As in moorline's client.
const DEFAULT_MAX_PER_ROUTE: usize = 50;
const IDLE_LIFE: Duration = Duration::from_secs(20);
