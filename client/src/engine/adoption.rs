//! A dial's socket on its IO reactor, from its arrival until it joins the pool or is closed.

use std::time::Instant;

use moorline_pool::{ConnectionId, Home};
use moorline_reactor::{Connected, Token};

use super::connection::Connection;
use super::exchange::Step;
use super::opening::Opening;
use super::worker::{Context, Worker};
use crate::types::error::{Error, ErrorKind};

impl Worker {
    /// Returns `None`, and closes the socket, if its dial has ended meanwhile.
    pub(super) fn adopt(
        &mut self,
        cx: &mut Context,
        id: ConnectionId,
        socket: Connected,
    ) -> Result<Option<Token>, Error> {
        let engine = &self.engine;
        let Some((route, deadline)) = engine.dials.order(id) else { return Ok(None) };
        let opening = Opening::new(engine, id, &route, deadline);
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
        cx.schedule.timer_by(token, opening.deadline);
    }

    pub(super) fn expire_opening(&mut self, cx: &mut Context, token: Token, now: Instant) {
        let Some((_, connection)) = cx.sockets.get_mut(token) else { return };
        let Some((opening, _)) = connection.opening() else { return };
        match opening.deadline {
            Some(end) if end <= now => self.fail_opening(cx, token, self.engine.connect_timeout()),
            deadline => cx.schedule.timer_by(token, deadline),
        }
    }

    pub(super) fn fail_opening(&mut self, cx: &mut Context, token: Token, error: Error) {
        let Some(Connection { id, peer, .. }) = cx.close(token) else { return };
        // The address accepts and then fails, as a balancer with nothing behind it does.
        if let Some(peer) = peer
            && self.engine.dials.order(id).is_some()
        {
            self.engine.dialer.avoid(peer);
        }
        self.engine.fail_dial(id, error);
    }

    /// The opening has finished, so the connection joins the pool, unless its dial has ended.
    fn open(&mut self, cx: &mut Context, token: Token) {
        let Some((transport, connection)) = cx.sockets.get_mut(token) else { return };
        let (id, route, now) = (connection.id, &connection.route, Instant::now());
        let Some(marks) = self.engine.dials.finish(id) else {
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
        let home = Home { owner: self.index, handle: token };
        cx.schedule.timer_by(token, self.engine.add_connection(id, home, now));
        if transport.is_readable() {
            cx.schedule.requeue(token);
        }
    }
}
