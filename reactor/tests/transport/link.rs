//! A transport and its server on loopback, which take turns on the test's thread.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use moorline_reactor::{Context, Handler, Input, IoReactor, Reactor, Sender, Token, Transport};
use rustls::{ClientConfig, ServerConfig};

use crate::kit::{self, Job, PATIENCE, connect};
use crate::server::{ClientCertificate, Server, configs};

pub(crate) struct Link {
    pub(crate) client: Rc<RefCell<Client>>,
    pub(crate) server: Server,
    reactor: Reactor<Driver>,
    mailbox: Sender<Job<()>>,
    token: Token,
}

/// The transport's user.
#[derive(Default)]
pub(crate) struct Client {
    pub(crate) unsent: VecDeque<u8>,
    pub(crate) received: Vec<u8>,
    pub(crate) end: Option<io::Result<()>>,
    pub(crate) is_paused: bool,
}

impl Link {
    /// A connection with this many layers, whose handshakes have ended.
    pub(crate) fn new(layers: usize) -> Self {
        let [(socket, peer)] = connect();
        let client = Rc::<RefCell<Client>>::default();
        let (reactor, mailbox) = IoReactor::new().unwrap();
        let mut reactor = reactor.with_handler(Driver(client.clone()), Duration::ZERO);
        let token = kit::run(&mut reactor, &mailbox, |cx| cx.sockets.insert(socket, ()).unwrap());
        let mut link = Self { client, server: Server::new(peer), reactor, mailbox, token };
        for _ in 0..layers {
            link.add_layer();
        }
        link
    }

    pub(crate) fn add_layer(&mut self) {
        let host = ["outer.test", "inner.test"][self.server.layers.len()];
        self.begin_layer(host, configs(host, ClientCertificate::NotAsked), &[]);
        self.finish_handshake();
    }

    pub(crate) fn begin_layer(
        &mut self,
        host: &'static str,
        (client, server): (ClientConfig, ServerConfig),
        alpn: &[&str],
    ) {
        self.server.add_layer(server);
        let alpn = alpn.iter().map(|protocol| protocol.as_bytes().to_vec()).collect();
        self.with(move |transport| transport.start_tls(Arc::new(client), host, alpn)).unwrap();
        self.wake();
    }

    pub(crate) fn finish_handshake(&mut self) {
        self.until(|_, server| server.layers.iter().all(|layer| !layer.is_handshaking()));
        assert!(!self.with(|transport| transport.is_handshaking()));
    }

    pub(crate) fn with<R: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut Transport) -> R + Send + 'static,
    ) -> R {
        self.run(|cx, token| job(cx.sockets.get_mut(token).unwrap().0))
    }

    pub(crate) fn send(&mut self, bytes: &[u8]) {
        self.client.borrow_mut().unsent.extend(bytes);
        self.wake();
    }

    /// Has the client look at its transport in the next turn, although no event has come.
    pub(crate) fn wake(&mut self) {
        self.run(|cx, token| cx.schedule.requeue(token));
    }

    pub(crate) fn close(&mut self) {
        self.run(|cx, token| cx.close(token)).unwrap();
    }

    pub(crate) fn step(&mut self) {
        self.server.step();
        self.reactor.turn(Some(Duration::ZERO));
    }

    #[track_caller]
    pub(crate) fn until(&mut self, is_done: impl Fn(&Client, &Server) -> bool) {
        let start = Instant::now();
        while !is_done(&self.client.borrow(), &self.server) {
            assert!(start.elapsed() < PATIENCE, "stuck, with {:?}", self.client.borrow().end);
            self.step();
        }
    }

    /// What the client has read by the end of the stream, and how the stream ended.
    #[track_caller]
    pub(crate) fn read_to_end(&mut self) -> (Vec<u8>, Result<(), io::ErrorKind>) {
        self.until(|client, _| client.end.is_some());
        let client = self.client.borrow();
        let end = client.end.as_ref().unwrap();
        (client.received.clone(), end.as_ref().copied().map_err(io::Error::kind))
    }

    fn run<R: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut Context<()>, Token) -> R + Send + 'static,
    ) -> R {
        let token = self.token;
        kit::run(&mut self.reactor, &self.mailbox, move |cx| job(cx, token))
    }
}

/// Acts only on events and on what the transport says of its readiness, as a real handler does. So
/// a transport that loses track of its readiness gets stuck.
struct Driver(Rc<RefCell<Client>>);

impl Handler for Driver {
    type Message = Job<()>;
    type State = ();

    fn handle_ready(&mut self, cx: &mut Context<()>, token: Token) {
        let Some((transport, ())) = cx.sockets.get_mut(token) else { return };
        let client = &mut *self.0.borrow_mut();
        while client.end.is_none() && !client.is_paused && transport.is_readable() {
            match transport.read(&mut cx.buffer) {
                Ok(Input::Bytes(bytes)) => client.received.extend_from_slice(bytes),
                Ok(Input::End) => client.end = Some(Ok(())),
                Err(error) => client.end = Some(Err(error)),
            }
        }
        while client.end.is_none()
            && transport.flush().unwrap()
            && transport.is_writable()
            && !client.unsent.is_empty()
        {
            let (front, back) = client.unsent.as_slices();
            let length = transport.write(&[IoSlice::new(front), IoSlice::new(back)]).unwrap();
            client.unsent.drain(..length);
        }
    }

    fn handle_timer(&mut self, _: &mut Context<()>, _: Token, _: Instant) {}

    fn handle_message(&mut self, cx: &mut Context<()>, job: Job<()>) {
        job(cx);
    }

    fn end_turn(&mut self, _: &mut Context<()>) -> bool {
        false
    }
}
