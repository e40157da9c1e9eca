//! A dial's socket on its IO reactor, from its arrival until it joins the pool or is closed.

use std::mem;
use std::time::Instant;

use moorline_pool::{ConnectionId, Home, Opened, Reached};
use moorline_reactor::{Connected, Findings, Token};

use super::connection::{Connection, Holder, Open, State};
use super::{Context, Worker};
use crate::message::{CertificateChain, Error, ErrorKind};
use crate::open::{Io, Opening, Progress, Verdict};
use crate::policy::deadlines;
use crate::sync::contain;
use crate::wire::Wire;

impl Worker {
    /// Closes the socket if its dial has ended meanwhile.
    pub(super) fn adopt(&mut self, cx: &mut Context, id: ConnectionId, socket: Connected) {
        let Some(route) = self.engine.dials.route(id) else { return };
        let destination = route.proxy().and_then(|_| self.engine.dials.destination(id));
        let state = State::Opening(Box::new(Opening::new(&route, &socket, destination)));
        let connection = Connection { id, route, peer: socket.peer(), state };
        let token = match cx.sockets.insert(socket, connection) {
            Ok(token) => token,
            Err(error) => {
                let error = Error::from_io(ErrorKind::Connect, "cannot poll", error);
                contain("failing a dial", || self.engine.fail_dial(id, error));
                return;
            }
        };
        if self.engine.dials.add_opening(id, Home { owner: self.index, handle: token }) {
            self.guarded(cx, token, |worker, cx| worker.drive_opening(cx, token));
        } else {
            cx.close(token);
        }
    }

    pub(super) fn drive_opening(&mut self, cx: &mut Context, token: Token) {
        let Some((transport, Connection { id, route, state: State::Opening(opening), .. })) =
            cx.sockets.get_mut(token)
        else {
            return;
        };
        let engine = &self.engine;
        let config = route.config(&engine.config);
        let mut io = Io {
            transport,
            buffer: &mut cx.buffer,
            route,
            config,
            lessons: &engine.lessons,
            handshakes_left: &mut self.handshakes_left,
            mark: &|phase, now| engine.dials.mark(*id, phase, now),
        };
        match opening.advance(&mut io) {
            Ok(Progress::Done) => return self.join_pool(cx, token),
            Ok(Progress::Yield) => cx.schedule.requeue(token),
            Ok(Progress::Wait) => {}
            Err(error) => return self.fail_opening(cx, token, error),
        }
        cx.schedule.timer_by(token, opening.next_timeout());
    }

    pub(super) fn expire_opening(&mut self, cx: &mut Context, token: Token, now: Instant) {
        if let Some((_, Connection { route, state: State::Opening(opening), .. })) =
            cx.sockets.get_mut(token)
            && opening.has_timed_out(now)
        {
            let error = opening.explain_timeout(self.engine.connect_timeout(route));
            return self.fail_opening(cx, token, error);
        }
        self.drive_opening(cx, token);
    }

    pub(super) fn fail_opening(&mut self, cx: &mut Context, token: Token, error: Error) {
        self.note_refusal(cx, token);
        let Some(Connection { id, route, peer, state: State::Opening(opening) }) = cx.close(token)
        else {
            return;
        };
        match opening.judge(&route, &error) {
            Some(outcome) => self.engine.dials.set_back(id, peer, outcome, error),
            None => self.engine.fail_dial(id, error),
        }
    }

    /// Call this before a close. If the server has refused our certificate, the route's next dials
    /// wait for its verdict, even if this one did not.
    pub(super) fn note_refusal(&self, cx: &mut Context, token: Token) {
        if let Some((transport, connection)) = cx.sockets.get_mut(token)
            && transport.is_refused()
        {
            self.engine
                .lessons
                .note(&connection.route, |lesson| lesson.verdict = Some(Verdict::Refused));
        }
    }

    /// The opening has finished. The socket is closed if its dial has ended without it.
    fn join_pool(&mut self, cx: &mut Context, token: Token) {
        let (transport, connection) = cx.sockets.get_mut(token).expect("it has just been opened");
        let (engine, id, route, now) =
            (&self.engine, connection.id, &connection.route, Instant::now());
        let home = Home { owner: self.index, handle: token };
        let Some(marks) = engine.finish_dial(id, home, connection.peer) else {
            cx.close(token);
            return;
        };
        let State::Opening(opening) = &mut connection.state else { return };
        let config = route.config(&engine.config);
        let wire = match opening.take_http2_input(route, transport) {
            #[cfg(feature = "testing")]
            _ if engine.mock.is_some() => {
                Wire::mocked(engine.mock.clone().expect("it has just been seen"), config, now)
            }
            Some(early) => {
                let lesson = engine.lessons.of(route);
                Wire::http2(early, lesson.stream_limit, lesson.ping_interval, config, now)
            }
            None => Wire::http1(config, now),
        };
        let is_http2 = matches!(wire, Wire::Http2(_));
        if is_http2 {
            transport.limit_unsent(HTTP2_UNSENT_BYTES);
        }
        log::debug!(
            "connection {id} to {route} opened on moorline-io-{}{}{}{}",
            self.index,
            connection.peer.map(|peer| format!(", peer {peer}")).unwrap_or_default(),
            if transport.is_resumed() { ", TLS session resumed" } else { "" },
            if is_http2 { ", HTTP/2" } else { "" },
        );
        let Findings { addresses, earlier } = mem::take(&mut opening.findings);
        let reached =
            connection.peer.map(|peer| Reached { peer, missed: &earlier, addresses: &addresses });
        // Dials take the addresses of one family in turn.
        let is_ipv4 = connection.peer.is_some_and(|peer| peer.is_ipv4());
        let in_family = addresses.iter().filter(|it| it.is_ipv4() == is_ipv4).count();
        let opened = Opened {
            home,
            capacity: wire.capacity(),
            width: in_family.min(MOST_ADDRESSES).max(engine.mailboxes.reactor_count()),
            ttl: deadlines::jittered(config.connection_ttl, fastrand::f64()),
            idle_life: config.idle_timeout,
        };
        // On a plain route, any TLS is the proxy's.
        let certificates = transport.server_certificates().filter(|_| route.is_https());
        connection.state = State::Open(Open {
            wire,
            holder: Holder::New(Box::new(marks)),
            meter: engine.meters.connection(route),
            certificates: certificates.and_then(CertificateChain::new),
            is_steered: false,
        });
        let next = engine.change_pool(|pool, actions| match reached {
            Some(reached) => pool.handle_dialed_to(id, opened, reached, now, actions),
            None => pool.handle_dialed(id, opened, now, actions),
        });
        cx.schedule.timer_by(token, next);
        // HTTP/2 has a preface to write, even if no request comes.
        if transport.is_readable() || is_http2 {
            cx.schedule.requeue(token);
        }
    }
}

/// A load is spread over at most this many of a host's addresses at a time, as each costs a
/// handshake and makes the others' writes smaller.
const MOST_ADDRESSES: usize = 8;

/// No request can overtake what an upload has put into the kernel, so that is kept short.
const HTTP2_UNSENT_BYTES: u32 = 64 * 1024;
