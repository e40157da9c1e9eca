//! An IO reactor, and what it does in one turn.

use std::cell::Cell;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};
use std::{fmt, io};

use mio::Registry;

use crate::poller::{EVENTS_PER_POLL, Poller};
use crate::timers::earliest;
use crate::{ReadBuffer, Schedule, Sender, Sockets, Token};

/// What an IO reactor does with its sockets. No method may block.
///
/// In each turn the reactor calls `handle_ready`, `handle_timer` and `handle_message`, each a
/// bounded number of times and in that order, and then `end_turn`. So a socket's news is seen
/// before a message can put the socket to use, and before a timer can call it silent.
pub trait Handler {
    /// What other threads post to the reactor.
    type Message: Send + 'static;
    /// What the handler keeps with each socket.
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
    /// The sockets' timers, and the run queue.
    pub schedule: Schedule,
    /// The one read buffer that the sockets share.
    pub buffer: ReadBuffer,
    unwatched_since: Instant,
    is_stopped: bool,
}

impl<S> Context<S> {
    /// How long what is read at `now` may have waited for the reactor. That is the time since the
    /// poll before last, less the time spent waiting for news.
    pub fn lag(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.unwatched_since)
    }

    /// Closes the socket and returns its state, unless it was closed before.
    pub fn close(&mut self, token: Token) -> Option<S> {
        let state = self.sockets.close(token)?;
        self.schedule.timers.cancel(token.key);
        Some(state)
    }

    /// Makes this turn the last. Sockets and messages that are left are dropped with the reactor.
    pub fn stop(&mut self) {
        self.is_stopped = true;
    }
}

/// An IO reactor that has its mailbox, and no handler yet.
///
/// The two steps let each handler hold the [`Sender`] of every reactor, its own included.
#[derive(Debug)]
pub struct IoReactor<M> {
    poller: Poller<M>,
    registry: Registry,
}

impl<M: Send + 'static> IoReactor<M> {
    /// A reactor, and the way to reach it.
    pub fn new() -> io::Result<(Self, Sender<M>)> {
        let (poller, sender) = Poller::new()?;
        let registry = poller.registry().try_clone()?;
        Ok((Self { poller, registry }, sender))
    }

    /// Makes the reactor ready to be turned. With nothing to do, a turn spins for `busy_poll`
    /// before it sleeps.
    pub fn with_handler<H: Handler<Message = M>>(
        self,
        handler: H,
        busy_poll: Duration,
    ) -> Reactor<H> {
        let polled_at = Instant::now();
        let cx = Context {
            sockets: Sockets::new(self.registry),
            schedule: Schedule::default(),
            buffer: ReadBuffer::default(),
            unwatched_since: polled_at,
            is_stopped: false,
        };
        let (poller, waiting_since) = (self.poller, Cell::new(None));
        Reactor { poller, cx, handler, busy_poll, polled_at, waiting_since, handler_has_work: true }
    }
}

/// The descriptor of the `Poll`, to sleep on after [`Reactor::prepare_to_sleep`].
impl<M> AsFd for IoReactor<M> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.registry.as_fd()
    }
}

/// An IO reactor with its handler. Nothing happens on it except during a [`turn`](Self::turn).
///
/// Dropping it closes its mailbox and its sockets.
pub struct Reactor<H: Handler> {
    poller: Poller<H::Message>,
    cx: Context<H::State>,
    handler: H,
    busy_poll: Duration,
    polled_at: Instant,
    /// When the wait for news began, in a turn or on the descriptor, if there is one since the last poll.
    waiting_since: Cell<Option<Instant>>,
    /// What `end_turn` last returned. A new handler has not been asked, and so may have work.
    handler_has_work: bool,
}

impl<H: Handler> Reactor<H> {
    /// Waits for something to do, and gives the handler one bounded round of events, timers and
    /// messages. Returns false once the handler has called [`Context::stop`].
    ///
    /// The wait lasts at most `timeout`, rounded up to a millisecond, and `None` sets no limit. A
    /// turn may end sooner with nothing done.
    pub fn turn(&mut self, timeout: Option<Duration>) -> bool {
        self.turn_unless(timeout, || false)
    }

    /// As [`turn`](Self::turn), but it does not wait once the caller `has_work`. Another thread that
    /// makes that true must then call [`Sender::wake`].
    pub fn turn_unless(&mut self, timeout: Option<Duration>, has_work: impl Fn() -> bool) -> bool {
        if self.cx.is_stopped {
            return false;
        }
        self.wait(timeout, has_work);
        // Timers go by this time. After a slow handler, a later one would call a socket silent
        // whose data has come meanwhile.
        let now = Instant::now();
        let waited = self.waiting_since.take().map_or(Duration::ZERO, |since| now - since);
        self.cx.unwatched_since = self.polled_at + waited;
        self.polled_at = now;
        // Likewise a later message waits for the next poll, which may have news of its socket.
        let messages = self.poller.waiting_messages().min(MESSAGES_PER_TURN);

        self.queue_ready_sockets();
        if self.cx.schedule.timers.next_timeout().is_some_and(|time| time <= now) {
            self.queue_all_ready_sockets();
        }

        let Self { cx, handler, .. } = self;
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
        self.end_turn(messages);
        !self.cx.is_stopped
    }

    /// Does only the end of a turn, with no poll: the messages, and `end_turn`. The handler acts on
    /// what the last poll said of its sockets. Returns how many messages there were.
    pub fn handle_messages(&mut self) -> usize {
        let messages = self.poller.waiting_messages().min(MESSAGES_PER_TURN);
        self.end_turn(messages);
        messages
    }

    /// When the last turn's poll ended.
    pub fn polled_at(&self) -> Instant {
        self.polled_at
    }

    /// Whether a message waits.
    pub fn has_messages(&self) -> bool {
        self.poller.waiting_messages() > 0
    }

    /// Whether the last turn has left work undone, apart from timers and messages.
    pub fn is_behind(&self) -> bool {
        // Events that are left in the kernel raise no new edge for whoever watches our descriptor.
        self.has_work() || self.poller.is_full()
    }

    /// Has a message make the reactor's descriptor readable, until [`end_sleep`](Self::end_sleep).
    /// Returns how long the caller may sleep on that before the next turn.
    pub fn prepare_to_sleep(&self) -> Option<Duration> {
        self.poller.sleep_flag().raise();
        if self.is_behind() || self.has_messages() {
            return Some(Duration::ZERO);
        }
        let now = self.begin_wait();
        Some(self.cx.schedule.timers.next_timeout()?.saturating_duration_since(now))
    }

    /// Saves senders the wake-up that [`prepare_to_sleep`](Self::prepare_to_sleep) asked for.
    pub fn end_sleep(&self) {
        self.poller.sleep_flag().lower();
    }

    fn has_work(&self) -> bool {
        // A stop in `handle_messages` is still to be reported by a turn.
        self.handler_has_work || !self.cx.schedule.runnable.is_empty() || self.cx.is_stopped
    }

    fn end_turn(&mut self, messages: usize) {
        for _ in 0..messages {
            let Some(message) = self.poller.next_message() else { break };
            self.handler.handle_message(&mut self.cx, message);
        }
        self.handler_has_work = self.handler.end_turn(&mut self.cx);
    }

    fn wait(&mut self, timeout: Option<Duration>, caller_has_work: impl Fn() -> bool) {
        if self.has_work() || timeout == Some(Duration::ZERO) {
            return self.poller.check();
        }
        let now = self.begin_wait();
        // A timeout beyond the clock's range is no limit.
        let limit = timeout.and_then(|timeout| now.checked_add(timeout));
        let deadline = earliest([limit, self.cx.schedule.timers.next_timeout()]);
        self.poller.wait(deadline, self.busy_poll, caller_has_work);
    }

    /// Returns the time.
    fn begin_wait(&self) -> Instant {
        let now = Instant::now();
        self.waiting_since.set(self.waiting_since.get().or(Some(now)));
        now
    }

    /// Keys become tokens before any handler runs, so an event cannot reach a socket that has taken
    /// over the slot since.
    fn queue_ready_sockets(&mut self) {
        for (key, event) in self.poller.events() {
            if let Some(token) = self.cx.sockets.handle_event(key, event) {
                self.cx.schedule.requeue(token);
            }
        }
    }

    /// Polls for every event so far, so that no timer calls a socket silent that has news. The turn's
    /// own poll may have been full, or cut short by a signal, as when the process was stopped.
    fn queue_all_ready_sockets(&mut self) {
        // The kernel hands events out oldest first, so this ends although new ones keep coming.
        for _ in 0..=self.cx.sockets.len() / EVENTS_PER_POLL {
            self.poller.check();
            self.queue_ready_sockets();
            if !self.poller.is_full() {
                break;
            }
        }
    }
}

impl<H: Handler> fmt::Debug for Reactor<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reactor").field("sockets", &self.cx.sockets.len()).finish_non_exhaustive()
    }
}

// What is over these budgets is due or in the mailbox, so the next turn does not sleep.
const TIMERS_PER_TURN: usize = 256;
const MESSAGES_PER_TURN: usize = 256;
