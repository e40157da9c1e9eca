//! The loop of an IO thread.

use std::io;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::poller::{EVENTS_PER_POLL, Poller};
use crate::{ReadBuffer, Schedule, Sender, Sockets, Token};

/// What an IO reactor does with its sockets. No method may block.
///
/// In each turn the reactor calls `handle_ready`, `handle_timer` and `handle_message`, each a
/// bounded number of times and in that order, and then `end_turn`. So a socket's news is seen
/// before a message can put the socket to use, and before a timer can call it silent.
pub trait Handler {
    /// What other threads post to it.
    type Message: Send + 'static;
    /// What it keeps with each socket.
    type State;

    /// The socket may have become readable or writable, or it was requeued. The socket may also
    /// have been closed earlier in this turn.
    fn handle_ready(&mut self, cx: &mut Context<Self::State>, token: Token);

    /// The socket's timer has fired, and is no longer set.
    fn handle_timer(&mut self, cx: &mut Context<Self::State>, token: Token, now: Instant);

    /// A message has come.
    fn handle_message(&mut self, cx: &mut Context<Self::State>, message: Self::Message);

    /// Returns whether the handler has work of its own left, so that the reactor must not sleep.
    fn end_turn(&mut self, cx: &mut Context<Self::State>) -> bool;
}

/// What a [`Handler`] works with. The fields are public so that they can be borrowed apart.
#[derive(Debug)]
pub struct Context<S> {
    /// The reactor's sockets.
    pub sockets: Sockets<S>,
    /// Their timers, and the run queue.
    pub schedule: Schedule,
    /// The one read buffer that they share.
    pub buffer: ReadBuffer,
    stopped: bool,
}

impl<S> Context<S> {
    /// Closes the socket and returns its state, unless it was closed before.
    pub fn close(&mut self, token: Token) -> Option<S> {
        let state = self.sockets.close(token)?;
        self.schedule.timers.cancel(token.key);
        Some(state)
    }

    /// Ends the thread after this turn. Sockets and messages that are left are dropped.
    pub fn stop(&mut self) {
        self.stopped = true;
    }
}

/// An IO reactor that has its mailbox, and no thread yet.
#[derive(Debug)]
pub struct IoReactor<M> {
    poller: Poller<M>,
}

impl<M: Send + 'static> IoReactor<M> {
    /// A reactor, and the way to reach it.
    pub fn new() -> io::Result<(Self, Sender<M>)> {
        Poller::new().map(|(poller, sender)| (Self { poller }, sender))
    }

    /// Starts the thread `moorline-io-{index}`, which calls `handler` first. With nothing to do it
    /// spins for `busy_poll`, and then sleeps.
    pub fn spawn<H: Handler<Message = M>>(
        self,
        index: usize,
        busy_poll: Duration,
        handler: impl FnOnce() -> H + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let registry = self.poller.registry().try_clone()?;
        thread::Builder::new().name(format!("moorline-io-{index}")).spawn(move || {
            let mut handler = handler();
            let mut cx = Context {
                sockets: Sockets::new(registry),
                schedule: Schedule::default(),
                buffer: ReadBuffer::default(),
                stopped: false,
            };
            self.run(&mut handler, &mut cx, busy_poll);
        })
    }

    fn run<H: Handler<Message = M>>(
        mut self,
        handler: &mut H,
        cx: &mut Context<H::State>,
        busy_poll: Duration,
    ) {
        let mut has_work = true;
        while !cx.stopped {
            match has_work || !cx.schedule.runnable.is_empty() {
                true => self.poller.check(),
                false => self.poller.wait(cx.schedule.timers.next(), busy_poll),
            }
            // Timers go by this time. After a slow handler, a later one would call a socket silent
            // whose data has come meanwhile.
            let now = Instant::now();
            // Likewise a later message waits for the next poll, which may have news of its socket.
            let messages = self.poller.waiting_messages().min(MESSAGES_PER_TURN);

            self.note_events(cx);
            if cx.schedule.timers.next().is_some_and(|time| time <= now) {
                self.note_all_events(cx);
            }
            for _ in 0..cx.schedule.runnable.len() {
                let Some(token) = cx.schedule.pop_runnable() else { break };
                handler.handle_ready(cx, token);
            }

            for _ in 0..TIMERS_PER_TURN {
                let Some(key) = cx.schedule.timers.pop_due(now) else { break };
                if let Some(token) = cx.sockets.token(key) {
                    handler.handle_timer(cx, token, now);
                }
            }

            for _ in 0..messages {
                let Some(message) = self.poller.next_message() else { break };
                handler.handle_message(cx, message);
            }
            has_work = handler.end_turn(cx);
        }
    }

    /// Keys become tokens before any handler runs, so an event cannot reach a socket that has taken
    /// over the slot since.
    #[inline]
    fn note_events<S>(&self, cx: &mut Context<S>) {
        for (key, event) in self.poller.events() {
            if let Some(token) = cx.sockets.note(key, event) {
                cx.schedule.requeue(token);
            }
        }
    }

    /// Collects every event so far, so that no timer calls a socket silent that has news. The turn's
    /// own poll may have been full, or cut short by a signal, as when the process was stopped.
    fn note_all_events<S>(&mut self, cx: &mut Context<S>) {
        // The kernel hands events out oldest first, so this ends although new ones keep coming.
        for _ in 0..=cx.sockets.len() / EVENTS_PER_POLL {
            self.poller.check();
            self.note_events(cx);
            if !self.poller.is_full() {
                break;
            }
        }
    }
}

// What is over these budgets is due or in the mailbox, so the next turn does not sleep.
const TIMERS_PER_TURN: usize = 256;
const MESSAGES_PER_TURN: usize = 256;
