//! An IO reactor's slab of sockets.

use std::io;

use mio::event::Event;
use mio::{Interest, Registry};
use slab::Slab;

use crate::{Connected, Transport};

/// Names one socket of one reactor. It is never given to another, even when the slot is reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub(crate) key: usize,
    pub(crate) serial: u64,
}

/// The sockets of an IO reactor, each with its handler's state `S`.
#[derive(Debug)]
pub struct Sockets<S> {
    slots: Slab<Slot<S>>,
    last_serial: u64,
    registry: Registry,
}

impl<S> Sockets<S> {
    pub(crate) fn new(registry: Registry) -> Self {
        Self { slots: Slab::new(), last_serial: 0, registry }
    }

    /// Adopts a socket, and registers it once for both directions and for life.
    pub fn insert(&mut self, socket: Connected, state: S) -> io::Result<Token> {
        let mut transport = Transport::new(socket);
        let token = mio::Token(self.slots.vacant_key());
        self.registry.register(
            transport.source(),
            token,
            Interest::READABLE | Interest::WRITABLE,
        )?;
        self.last_serial += 1;
        let serial = self.last_serial;
        Ok(Token { key: self.slots.insert(Slot { serial, transport, state }), serial })
    }

    /// The socket and its state, unless it has been closed.
    #[inline]
    pub fn get_mut(&mut self, token: Token) -> Option<(&mut Transport, &mut S)> {
        let slot = self.slots.get_mut(token.key).filter(|slot| slot.serial == token.serial)?;
        Some((&mut slot.transport, &mut slot.state))
    }

    /// Whether no socket is open.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Every open socket.
    pub fn tokens(&self) -> Vec<Token> {
        self.slots.iter().map(|(key, slot)| Token { key, serial: slot.serial }).collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn close(&mut self, token: Token) -> Option<S> {
        self.get_mut(token)?;
        let Slot { mut transport, state, .. } = self.slots.remove(token.key);
        transport.say_goodbye();
        // Closing alone leaves it registered while a forked child holds the descriptor.
        if let Err(error) = self.registry.deregister(transport.source()) {
            log::warn!("cannot deregister a socket: {error}");
        }
        Some(state)
    }

    pub(crate) fn token(&self, key: usize) -> Option<Token> {
        self.slots.get(key).map(|slot| Token { key, serial: slot.serial })
    }

    #[inline]
    pub(crate) fn note(&mut self, key: usize, event: &Event) -> Option<Token> {
        let slot = self.slots.get_mut(key)?;
        slot.transport.note(event);
        Some(Token { key, serial: slot.serial })
    }
}

#[derive(Debug)]
struct Slot<S> {
    serial: u64,
    transport: Transport,
    state: S,
}
