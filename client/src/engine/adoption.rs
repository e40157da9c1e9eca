//! A dial's socket on its IO reactor, from its arrival until it joins the pool or is closed.

use std::time::Instant;

use moorline_pool::{ConnectionId, Home};
use moorline_reactor::{Connected, Token};

use super::connection::Connection;
use super::exchange::Step;
use super::opening::Opening;
use super::verdicts::Verdict;
use super::worker::{Context, Worker};
use crate::message::{Error, ErrorKind};

impl Worker {
    /// Returns `None`, and closes the socket, if its dial has ended meanwhile.
    pub(super) fn adopt(
        &mut self,
        cx: &mut Context,
        id: ConnectionId,
        socket: Connected,
    ) -> Result<Option<Token>, Error> {
        let engine = &self.engine;
        let Some(route) = engine.dials.route(id) else { return Ok(None) };
        let opening = Opening::new(engine, id, &route, socket.deadline());
        let connection =
            Connection::new(id, route, socket.peer(), opening, engine.config.idle_timeout);
        let token = (cx.sockets.insert(socket, connection))
            .map_err(|error| Error::from_io(ErrorKind::Connect, "cannot poll", error))?;
        if !engine.dials.add_opening(id, Home { owner: self.index, handle: token }) {
            cx.close(token);
            return Ok(None);
        }
        Ok(Some(token))
    }

    pub(super) fn drive_opening(&mut self, cx: &mut Context, token: Token) {
        let Some((transport, connection)) = cx.sockets.get_mut(token) else { return };
        let Some((opening, route)) = connection.opening() else { return };
        match opening.advance(self, route, transport, &mut cx.buffer) {
            Ok(Step::Done) => return self.open(cx, token),
            Ok(Step::Yield) => cx.schedule.requeue(token),
            Ok(Step::Wait) => {}
            Err(error) => return self.fail_opening(cx, token, error),
        }
        cx.schedule.timer_by(token, opening.next_timeout());
    }

    pub(super) fn expire_opening(&mut self, cx: &mut Context, token: Token, now: Instant) {
        let Some((_, connection)) = cx.sockets.get_mut(token) else { return };
        let Some((opening, _)) = connection.opening() else { return };
        if opening.has_timed_out(now) {
            return self.fail_opening(cx, token, self.engine.connect_timeout());
        }
        self.drive_opening(cx, token);
    }

    pub(super) fn fail_opening(&mut self, cx: &mut Context, token: Token, error: Error) {
        self.note_refusal(cx, token);
        let Some(mut connection) = cx.close(token) else { return };
        let (id, peer) = (connection.id, connection.peer);
        let Some((opening, route)) = connection.opening() else { return };
        match opening.judge(route, &error) {
            Some(outcome) => self.engine.set_dial_back(id, peer, outcome, error),
            None => self.engine.fail_dial(id, error),
        }
    }

    /// Call this before a close. If the server has refused our certificate, the route's next dials
    /// wait for its verdict, even if this one did not.
    pub(super) fn note_refusal(&self, cx: &mut Context, token: Token) {
        if let Some((transport, connection)) = cx.sockets.get_mut(token)
            && transport.is_refused()
        {
            self.engine.verdicts.note(&connection.route, Verdict::Refused);
        }
    }

    /// The opening has finished, so the connection joins the pool, unless its dial has ended.
    fn open(&mut self, cx: &mut Context, token: Token) {
        let Some((transport, connection)) = cx.sockets.get_mut(token) else { return };
        let (id, route, now) = (connection.id, &connection.route, Instant::now());
        let home = Home { owner: self.index, handle: token };
        let Some(marks) = self.engine.finish_dial(id, home, connection.peer) else {
            cx.close(token);
            return;
        };
        log::debug!(
            "connection {id} to {route} opened on moorline-io-{}{}{}",
            self.index,
            connection.peer.map(|peer| format!(", peer {peer}")).unwrap_or_default(),
            if transport.is_resumed() { ", TLS session resumed" } else { "" },
        );
        connection.finish_opening(marks, self.engine.meters.connection(route), now);
        cx.schedule.timer_by(token, self.engine.add_connection(id, home, now));
        if transport.is_readable() {
            cx.schedule.requeue(token);
        }
    }
}
