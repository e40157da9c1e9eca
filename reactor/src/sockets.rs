//! An IO reactor's slab of sockets.

use std::io;
use std::num::NonZeroU64;

use mio::Registry;
use mio::event::Event;
use slab::Slab;

use crate::{Connected, Transport};

/// Names one socket of one reactor. It is never given to another, even when the slot is reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub(crate) key: usize,
    /// Never zero, so that an `Option` of a serial or of a token takes no more room.
    pub(crate) serial: NonZeroU64,
}

/// The sockets of an IO reactor, each with its handler's state `S`.
#[derive(Debug)]
pub struct Sockets<S> {
    slots: Slab<Slot<S>>,
    next_serial: NonZeroU64,
    registry: Registry,
}

impl<S> Sockets<S> {
    pub(crate) fn new(registry: Registry) -> Self {
        Self { slots: Slab::new(), next_serial: NonZeroU64::MIN, registry }
    }

    /// Adopts a socket, and registers it once for both directions and for life.
    pub fn insert(&mut self, socket: Connected, state: S) -> io::Result<Token> {
        let transport = Transport::new(socket);
        transport.register(&self.registry, mio::Token(self.slots.vacant_key()))?;
        let serial = self.next_serial;
        self.next_serial = serial.saturating_add(1);
        Ok(Token { key: self.slots.insert(Slot { serial, transport, state }), serial })
    }

    /// The socket and its state, unless it has been closed.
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
        let Slot { transport, state, .. } = self.slots.remove(token.key);
        transport.close(&self.registry);
        Some(state)
    }

    pub(crate) fn token(&self, key: usize) -> Option<Token> {
        self.slots.get(key).map(|slot| Token { key, serial: slot.serial })
    }

    pub(crate) fn handle_event(&mut self, key: usize, event: &Event) -> Option<Token> {
        let slot = self.slots.get_mut(key)?;
        slot.transport.handle_event(event);
        Some(Token { key, serial: slot.serial })
    }
}

#[derive(Debug)]
struct Slot<S> {
    serial: NonZeroU64,
    transport: Transport,
    state: S,
}
