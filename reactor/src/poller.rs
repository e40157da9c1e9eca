//! A `Poll` with a mailbox: where every reactor waits.

use std::io;
use std::sync::Arc;
use std::task::{self, Wake};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use mio::event::Event;
use mio::{Events, Poll, Registry, Waker};
use parking_lot::RwLock;

use crate::wakeup::SleepFlag;

/// Posts messages to a reactor from any thread.
///
/// Posting never blocks. The mailbox has no bound of its own, so senders must have one.
#[derive(Debug)]
pub struct Sender<M> {
    queue: crossbeam_channel::Sender<M>,
    bell: Arc<Bell>,
}

impl<M> Sender<M> {
    /// Posts `message`, and wakes the reactor if it sleeps. If the reactor has ended, the message
    /// is dropped.
    pub fn send(&self, message: M) {
        if self.queue.send(message).is_ok() {
            self.wake();
        }
    }

    /// Posts `message`, and leaves it to the caller to [`wake`](Self::wake) the reactor. A reactor
    /// that is woken for the first of many messages may take the sender's core for each.
    pub fn send_quietly(&self, message: M) {
        _ = self.queue.send(message);
    }

    /// Wakes the reactor if it sleeps. Call this after adding work that it looks for before a sleep.
    pub fn wake(&self) {
        self.bell.wake_by_ref();
    }

    /// A waker that calls [`wake`](Self::wake).
    pub fn waker(&self) -> task::Waker {
        self.bell.clone().into()
    }
}

impl<M> Clone for Sender<M> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), bell: self.bell.clone() }
    }
}

#[derive(Debug)]
struct Bell {
    asleep: SleepFlag,
    /// The waker is taken when the reactor ends, so that a sender that lives on holds no descriptor.
    waker: RwLock<Option<Waker>>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.asleep.claim_wake_up()
            && let Some(waker) = &*self.waker.read()
            && let Err(error) = waker.wake()
        {
            log::error!("cannot wake a reactor: {error}");
        }
    }
}

#[derive(Debug)]
pub(crate) struct Poller<M> {
    poll: Poll,
    events: Events,
    mailbox: Receiver<M>,
    bell: Arc<Bell>,
}

impl<M> Poller<M> {
    pub(crate) fn new() -> io::Result<(Self, Sender<M>)> {
        let poll = Poll::new()?;
        let waker = RwLock::new(Some(Waker::new(poll.registry(), WAKER)?));
        let bell = Arc::new(Bell { asleep: SleepFlag::default(), waker });
        let (queue, mailbox) = crossbeam_channel::unbounded();
        let events = Events::with_capacity(EVENTS_PER_POLL);
        Ok((Self { poll, events, mailbox, bell: bell.clone() }, Sender { queue, bell }))
    }

    pub(crate) fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    /// Collects the events that are ready now.
    pub(crate) fn check(&mut self) {
        poll(&mut self.poll, &mut self.events, Some(Duration::ZERO));
    }

    /// Waits for an event, a message or `deadline`, and spins for up to `spin` before it sleeps.
    /// The wait may end early. It also ends once `has_work`, which [`Sender::wake`] announces.
    pub(crate) fn wait(
        &mut self,
        deadline: Option<Instant>,
        spin: Duration,
        has_work: impl Fn() -> bool,
    ) {
        if !spin.is_zero() && self.spin(deadline, spin, &has_work) {
            return;
        }
        let timeout = deadline.map(|at| at.saturating_duration_since(Instant::now()));
        let slept = self.bell.asleep.sleep_unless(
            || !self.mailbox.is_empty() || has_work(),
            || poll(&mut self.poll, &mut self.events, timeout),
        );
        if slept.is_none() {
            self.check();
        }
    }

    pub(crate) fn sleep_flag(&self) -> &SleepFlag {
        &self.bell.asleep
    }

    /// The socket events of the last `check` or `wait`, each with its token's value.
    pub(crate) fn events(&self) -> impl Iterator<Item = (usize, &Event)> {
        self.events.iter().filter(|event| event.token() != WAKER).map(|e| (e.token().0, e))
    }

    /// Whether the last `check` or `wait` may have left events in the kernel.
    pub(crate) fn is_full(&self) -> bool {
        self.events.iter().count() == EVENTS_PER_POLL
    }

    pub(crate) fn waiting_messages(&self) -> usize {
        self.mailbox.len()
    }

    pub(crate) fn next_message(&self) -> Option<M> {
        self.mailbox.try_recv().ok()
    }

    /// Polls without sleeping for up to `spin`. Returns whether there is something to do.
    fn spin(
        &mut self,
        deadline: Option<Instant>,
        spin: Duration,
        has_work: impl Fn() -> bool,
    ) -> bool {
        let start = Instant::now();
        loop {
            self.check();
            let now = Instant::now();
            let is_due = deadline.is_some_and(|deadline| now >= deadline);
            if is_due || !self.events.is_empty() || !self.mailbox.is_empty() || has_work() {
                return true;
            }
            if now - start >= spin {
                return false;
            }
        }
    }
}

impl<M> Drop for Poller<M> {
    fn drop(&mut self) {
        self.bell.waker.write().take();
    }
}

fn poll(poll: &mut Poll, events: &mut Events, timeout: Option<Duration>) {
    match poll.poll(events, timeout) {
        Ok(()) => {}
        // A signal came. The caller's next turn works out a new timeout.
        Err(error) if error.kind() == io::ErrorKind::Interrupted => events.clear(),
        Err(error) => panic!("polling fails only if another owner closed our descriptor: {error}"),
    }
}

const WAKER: mio::Token = mio::Token(usize::MAX);
/// Further events wait in the kernel, so that timers and messages get their turn.
pub(crate) const EVENTS_PER_POLL: usize = 256;
